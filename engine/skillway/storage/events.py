"""The repository of encoded events. Each commit of a run is one row."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from skillway.common.values import JsonObject, encode_json
from skillway.storage.database import Repository

#: Kind, key, time and payload.
EncodedEvent: TypeAlias = tuple[str, str, float, JsonObject]
_PAGE_SIZE = 500
_IN_RUN = "position BETWEEN ? AND ?"


@dataclass(slots=True)
class EventCursor:
    """The position after a commit, as the number of events and of timeline events before it."""

    event_count: int = 0
    timeline_count: int = 0


def _get_position_range(run_number: int) -> tuple[int, int]:
    return run_number << 32, ((run_number + 1) << 32) - 1


class EventRepository(Repository):
    def append_events(
        self, run_number: int, events: Sequence[EncodedEvent], end: EventCursor
    ) -> None:
        row = ((run_number << 32) + end.event_count, end.timeline_count, encode_json(events))
        self._database.execute("INSERT INTO events VALUES (?, ?, ?)", row)

    def find_cursor(self, run_number: int, max_timeline_count: int = 2**32) -> EventCursor:
        """The run's last cursor with at most `max_timeline_count` timeline events before it."""
        first, last = _get_position_range(run_number)
        rows = self._database.query(
            f"SELECT position - ?, timeline_count FROM events WHERE {_IN_RUN} "
            "AND timeline_count <= ? ORDER BY position DESC LIMIT 1",
            (first, first, last, max_timeline_count),
        )
        return EventCursor(*rows[0]) if rows else EventCursor()

    def read_events(
        self, run_number: int, after: EventCursor | None = None, kinds: Sequence[str] = ()
    ) -> Iterator[EncodedEvent]:
        """With `kinds`, only those events, and commits without one are not decoded."""
        position, last = _get_position_range(run_number)
        position += after.event_count if after else 0
        has_kind = " OR ".join(["instr(body, ?)"] * len(kinds)) or "1"
        while rows := self._database.query(
            f"SELECT position, body FROM events WHERE {_IN_RUN} AND ({has_kind}) "
            f"ORDER BY position LIMIT {_PAGE_SIZE}",
            (position + 1, last, *(f'["{kind}",' for kind in kinds)),
        ):
            position = rows[-1][0]
            for _, body in rows:
                events = self._database.decode_json(body)
                yield from (event for event in events if not kinds or event[0] in kinds)

    def delete_events(self, run_number: int) -> None:
        span = _get_position_range(run_number)
        self._database.execute(f"DELETE FROM events WHERE {_IN_RUN}", span)
