"""The audit entries that no stored event implies: refusals, switches and pruned runs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from skillway.common.records import Record
from skillway.common.values import encode_json
from skillway.storage.database import Repository


@dataclass(frozen=True, slots=True)
class AuditEntry(Record):
    """It contains no arguments or outputs, so it can be retained longer than they are."""

    time: str
    who: str | None
    action: str
    #: A skill or a workflow.
    what: str | None
    #: A status, an error code or a verdict.
    outcome: str
    seconds: float | None = None
    run_id: str | None = None
    step: str | None = None
    #: The cause of a refusal.
    reason: str | None = None


@dataclass(frozen=True, slots=True)
class TimedEntry:
    timestamp: float
    entry: AuditEntry


def format_timestamp(timestamp: float) -> str:
    return datetime.fromtimestamp(timestamp).astimezone().isoformat(timespec="milliseconds")


def create_entry(
    timestamp: float, who: str | None, action: str, what: str | None, outcome: str, **fields: Any
) -> TimedEntry:
    entry = AuditEntry(format_timestamp(timestamp), who, action, what, str(outcome), **fields)
    return TimedEntry(timestamp, entry)


class AuditRepository(Repository):
    def add_entry(self, timed: TimedEntry) -> None:
        row = (timed.timestamp, encode_json(timed.entry.to_dict()))
        self._database.execute("INSERT INTO audit VALUES (?, ?)", row)

    def list_entries(self) -> Iterator[TimedEntry]:
        """Newest first, read one page at a time."""
        query = (
            "SELECT at, rowid, entry FROM audit WHERE (at, rowid) < (?, ?) "
            "ORDER BY at DESC, rowid DESC LIMIT 500"
        )
        position = (float("inf"), 0)
        while self._database.exists and (rows := self._database.query(query, position)):
            position = rows[-1][:2]
            for timestamp, _, text in rows:
                yield TimedEntry(timestamp, AuditEntry(**self._database.decode_json(text)))
