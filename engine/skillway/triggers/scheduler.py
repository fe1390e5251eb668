"""Fires each schedule exactly once per due time.

A firing is claimed in the store, then started, then confirmed. Any scheduler that finds an
unconfirmed claim completes it, which is idempotent because the run id is deterministic.
"""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import count
from math import inf

from skillway.common.durations import describe_duration
from skillway.common.errors import UsageError
from skillway.common.logs import MaskedLogger
from skillway.common.status import ENDED
from skillway.common.values import JsonObject
from skillway.engine import Engine
from skillway.storage.schedules import ScheduleRepository, ScheduleState
from skillway.triggers.schedule import Schedule

#: Sleep ignores the wall clock, which may be adjusted or suspended in the meantime.
_MAX_SLEEP_SECONDS = 5.0
#: As in cron, a larger backward jump of the clock is treated as a correction.
_CLOCK_RESET_SECONDS = 3 * 3600
#: The minimum `catch_up`: a firing that is at most this late counts as on time.
_GRACE_SECONDS = 60


class Scheduler:
    """Runs an engine's configured schedules. Raises UsageError for one that is invalid.

    Args:
        clock: Returns the Unix time.
        sleep: Waits for a number of seconds on `clock`.
    """

    def __init__(
        self,
        engine: Engine,
        *,
        clock: Callable[[], float] = time.time,
        sleep: Callable[[float], Awaitable[object]] = asyncio.sleep,
    ) -> None:
        self._engine, self._clock, self._sleep = engine, clock, sleep
        configs = engine.settings.schedules
        self._schedules = [Schedule(engine, name, config) for name, config in configs.items()]
        #: The (start, end) interval in which nothing is due, by schedule name.
        self._idle_intervals: dict[str, tuple[float, float]] = {}
        self._log = MaskedLogger(engine.mask, event="schedule")

    @cached_property
    def _store(self) -> ScheduleRepository:
        store = ScheduleRepository(self._engine.store.database)
        definitions = {
            name: f"{config.cron} {config.timezone}" if config.enabled else ""
            for name, config in self._engine.settings.schedules.items()
        }
        store.register_schedules(definitions, self._clock())
        return store

    async def run_forever(self) -> None:
        """Fire the schedules until cancelled. Started runs continue after that."""
        while True:
            await self.fire_due()
            now = self._clock()
            waits = (until - now for _, until in self._idle_intervals.values())
            await self._sleep(max(0, min([*waits, _MAX_SLEEP_SECONDS])))

    async def fire_due(self) -> None:
        """Start the runs that are due, without waiting for them to finish."""
        for schedule in self._schedules:
            now = self._clock()
            since, until = self._idle_intervals.get(schedule.name, (inf, inf))
            if since <= now < until:
                continue
            try:
                await self._process_schedule(self._store, schedule, now)
                until = next(schedule.iter_due_times(now), inf)
            except Exception as error:
                # No error, such as a full disk, may stop the loop that all schedules share.
                self._log.error('the schedule "%s" will try again: %s', schedule.name, error)
                until = now + _MAX_SLEEP_SECONDS
            self._idle_intervals[schedule.name] = now, until

    def list_schedules(self) -> list[JsonObject]:
        """Return each schedule as JSON, with its next due time and its last firing."""
        return [self._serialize_schedule(schedule) for schedule in self._schedules]

    def _serialize_schedule(self, schedule: Schedule) -> JsonObject:
        config, state, last = schedule.config, self._store.get_state(schedule.name), None
        due = next(schedule.iter_due_times(max(self._clock(), state.reached)), None)
        if state.due is not None:
            run_id = state.run_id if state.outcome == "started" else None
            last = {
                "due": schedule.format_time(state.due),
                "outcome": state.outcome,
                "note": state.note,
                "run_id": run_id,
                "status": self._get_run_status(run_id),
            }
        return {
            "name": schedule.name,
            "workflow": config.workflow,
            "cron": config.cron,
            "timezone": config.timezone,
            "enabled": config.enabled,
            "next": schedule.format_time(due) if due and config.enabled else None,
            "last": last,
        }

    async def _process_schedule(
        self, store: ScheduleRepository, schedule: Schedule, now: float
    ) -> None:
        while schedule.config.enabled:
            old = await asyncio.to_thread(store.get_state, schedule.name)
            if old.outcome == "starting":
                new = await self._start_firing(schedule, old, now)
            elif old.reached > now + _CLOCK_RESET_SECONDS:
                new = replace(old, reached=now)
            elif due := schedule.find_latest_due(old.reached, now):
                new = await asyncio.to_thread(self._claim_firing, schedule, old, due)
            else:
                return
            is_updated = await asyncio.to_thread(store.compare_and_set, schedule.name, old, new)
            if is_updated and (new.due, new.outcome) != (old.due, old.outcome):
                self._log_firing(schedule, new)

    def _claim_firing(self, schedule: Schedule, old: ScheduleState, due: int) -> ScheduleState:
        first, note = next(schedule.iter_due_times(old.reached), due), None
        if first < due:
            note = f"the times from {schedule.format_time(first)} until this one were missed"
        new = ScheduleState(due, due, "starting", note, old.run_id)
        status = None if schedule.config.overlap else self._get_run_status(old.run_id)
        if status is None or status in ENDED:
            return new
        if status == "interrupted" and old.run_id:
            # Its server died after this one started, so it would block the schedule forever.
            with suppress(UsageError):
                status = self._engine.resume(old.run_id, wait=False).status
        return replace(new, outcome="skipped", note=f"run {old.run_id} is still {status}")

    async def _start_firing(
        self, schedule: Schedule, claim: ScheduleState, now: float
    ) -> ScheduleState:
        assert claim.due is not None
        run_id, exists = await asyncio.to_thread(self._allocate_run_id, schedule, claim.due)
        if not exists and now - claim.due > max(_GRACE_SECONDS, schedule.config.catch_up):
            reason = f"it was {describe_duration(now - claim.due)} late, more than catch_up allows"
            note = f"{reason}; {claim.note}" if claim.note else reason
            return replace(claim, outcome="missed", note=note)
        workflow, inputs = schedule.config.workflow, schedule.inputs
        try:
            if not exists:
                await self._engine.astart(workflow, inputs, caller=schedule.caller, run_id=run_id)
        except UsageError as error:
            if error.code == "ENGINE_CLOSED":
                raise
            return replace(claim, outcome="failed", note=self._engine.mask(error.message))
        return replace(claim, outcome="started", run_id=run_id)

    def _allocate_run_id(self, schedule: Schedule, due: int) -> tuple[str, bool]:
        """Return the run id for the firing at `due`, and whether that run exists."""
        # Callers can choose run ids, so add a suffix if another caller has used this one.
        run_id, suffixes = schedule.get_run_id(due), count(2)
        while self._get_run_status(run_id) is not None:
            if self._engine.get_caller(run_id) == schedule.caller:
                return run_id, True
            run_id = f"{schedule.get_run_id(due)}.{next(suffixes)}"
        return run_id, False

    def _get_run_status(self, run_id: str | None) -> str | None:
        try:
            return self._engine.result(run_id).status if run_id else None
        except UsageError:
            return None

    def _log_firing(self, schedule: Schedule, state: ScheduleState) -> None:
        if state.due is None or state.outcome == "starting":
            return
        subject = f'the schedule "{schedule.name}", due at {schedule.format_time(state.due)}'
        self._log.log(
            logging.WARNING if state.note else logging.INFO,
            "; ".join(filter(None, [f"{subject}: {state.outcome}", state.note])),
            extra={"run_id": state.run_id, "status": state.outcome},
        )
