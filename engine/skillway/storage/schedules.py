"""The state of each schedule. It outlives pruned runs, and a project's servers share it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import astuple, dataclass
from typing import Literal

from skillway.storage.database import Repository

_COLUMNS = "reached, due, outcome, note, run_id"


@dataclass(frozen=True)
class ScheduleState:
    #: Due times up to this one have been handled.
    reached: float
    #: The last firing. While its outcome is `starting`, its run may not exist yet.
    due: int | None = None
    outcome: Literal["starting", "started", "skipped", "missed", "failed"] | None = None
    note: str | None = None
    #: The last run that was started, by that firing or an earlier one.
    run_id: str | None = None


class ScheduleRepository(Repository):
    def register_schedules(self, cron_expressions: Mapping[str, str], now: float) -> None:
        """A schedule that is new, or whose expression changed, has no due time before `now`."""
        with self._database.transaction(sync=True):
            for name, expression in cron_expressions.items():
                self._database.execute(
                    """INSERT INTO schedules (name, timetable, reached) VALUES (?, ?, ?)
                    ON CONFLICT (name) DO UPDATE
                    SET timetable = excluded.timetable, reached = max(reached, excluded.reached)
                    WHERE timetable != excluded.timetable""",
                    (name, expression, now),
                )

    def get_state(self, name: str) -> ScheduleState:
        query = f"SELECT {_COLUMNS} FROM schedules WHERE name = ?"
        return ScheduleState(*self._database.query(query, [name])[0])

    def compare_and_set(self, name: str, old: ScheduleState, new: ScheduleState) -> bool:
        """False if another server has changed the state since `old` was read."""
        cursor = self._database.execute(
            f"UPDATE schedules SET ({_COLUMNS}) = (?, ?, ?, ?, ?) "
            f"WHERE name = ? AND ({_COLUMNS}) IS (?, ?, ?, ?, ?)",
            (*astuple(new), name, *astuple(old)),
        )
        return bool(cursor.rowcount)
