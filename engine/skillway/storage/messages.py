"""The inbox, for messages to runs, and the outbox, for messages that a commit must not lose."""

from __future__ import annotations

import time
from dataclasses import dataclass
from typing import Any

from skillway.common.values import encode_json
from skillway.storage.database import Repository


@dataclass(frozen=True)
class Message:
    number: int
    kind: str
    #: The recipient, such as a run's id.
    topic: str
    body: Any


class InboxRepository(Repository):
    def add_message(
        self, kind: str, topic: str, body: Any, message_id: str | None = None
    ) -> int | None:
        """The message's number, or None if a message of `kind` already had `message_id`."""
        cursor = self._database.execute(
            "INSERT OR IGNORE INTO inbox VALUES (NULL, ?, ?, ?, ?, NULL, ?)",
            (kind, topic, message_id, time.time(), encode_json(body)),
        )
        return cursor.lastrowid if cursor.rowcount else None

    def list_messages(self, kind: str) -> list[Message]:
        query = "SELECT number, topic, body FROM inbox WHERE kind = ? AND body IS NOT NULL"
        rows, decode = self._database.query(query, [kind]), self._database.decode_json
        return [Message(number, kind, topic, decode(body)) for number, topic, body in sorted(rows)]

    def is_pending(self, number: int) -> bool:
        query = "SELECT 1 FROM inbox WHERE number = ? AND body IS NOT NULL"
        return bool(self._database.query(query, [number]))

    def consume_message(self, number: int) -> bool:
        """True for exactly one caller."""
        execute = self._database.execute
        statement = "UPDATE inbox SET body = NULL WHERE number = ? AND body IS NOT NULL"
        is_consumed = bool(execute(statement, [number]).rowcount)
        execute("DELETE FROM inbox WHERE number = ? AND message_id IS NULL", [number])
        return is_consumed

    def delete_messages(self, kind: str, topic: str) -> None:
        statement = "DELETE FROM inbox WHERE kind = ? AND topic = ? AND body IS NOT NULL"
        self._database.execute(statement, (kind, topic))


class OutboxRepository(Repository):
    def add_message(self, kind: str, topic: str, body: Any, due: float) -> None:
        """Call it in the transaction whose effect the message announces."""
        row = (kind, topic, due, encode_json(body))
        self._database.execute("INSERT INTO outbox VALUES (NULL, ?, ?, ?, 0, ?)", row)

    def list_due_messages(self, now: float) -> list[Message]:
        query = "SELECT number, kind, topic, body FROM outbox WHERE due <= ? ORDER BY due, number"
        rows, decode = self._database.query(query, [now]), self._database.decode_json
        return [Message(number, kind, topic, decode(body)) for number, kind, topic, body in rows]

    def delete_message(self, number: int) -> None:
        self._database.execute("DELETE FROM outbox WHERE number = ?", [number])
