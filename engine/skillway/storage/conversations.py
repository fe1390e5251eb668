"""The repository of the agent's conversations."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime

from skillway.authoring.context import Caller
from skillway.common.errors import UsageError
from skillway.common.records import Record
from skillway.common.values import JsonObject, encode_json
from skillway.storage.database import Repository

_LIST_QUERY = """
    SELECT id, json_extract(caller, '$.id'), started_at, (
        SELECT json_extract(event, '$.text') FROM conversation_events
        WHERE conversation = id AND json_extract(event, '$.kind') = 'request'
        ORDER BY number LIMIT 1
    ) FROM conversations ORDER BY rowid DESC LIMIT ?
"""


@dataclass(frozen=True)
class ConversationSummary(Record):
    id: str
    caller: str
    started_at: str
    first_request: str | None


class ConversationRepository(Repository):
    def open_conversation(self, conversation_id: str, caller: Caller) -> list[JsonObject]:
        """The conversation's events. The first caller to use an id owns it."""
        now = datetime.now().astimezone().isoformat(timespec="seconds")
        row = (conversation_id, encode_json(caller.to_dict()), now)
        self._database.execute("INSERT OR IGNORE INTO conversations VALUES (?, ?, ?)", row)
        if self.get_owner(conversation_id).id != caller.id:
            message = f'conversation "{conversation_id}" belongs to another caller'
            raise UsageError(message, "PERMISSION_DENIED")
        query = "SELECT event FROM conversation_events WHERE conversation = ? ORDER BY number"
        rows = self._database.query(query, [conversation_id])
        return [self._database.decode_json(event) for (event,) in rows]

    def append_event(self, conversation_id: str, event: object) -> None:
        row = (conversation_id, encode_json(event))
        self._database.execute("INSERT INTO conversation_events VALUES (NULL, ?, ?)", row)

    def get_owner(self, conversation_id: str) -> Caller:
        query = "SELECT caller FROM conversations WHERE id = ?"
        for (caller,) in self._database.query(query, [conversation_id]):
            return Caller(**self._database.decode_json(caller))
        raise UsageError(f'there is no conversation "{conversation_id}"', "NOT_FOUND")

    def list_conversations(self, limit: int) -> list[ConversationSummary]:
        return [ConversationSummary(*row) for row in self._database.query(_LIST_QUERY, [limit])]
