"""Starting and resuming runs, so that each has one owner at a time."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace

from skillway.backends.local.executor import LocalCallExecutor
from skillway.backends.local.journal import SqliteJournal
from skillway.backends.local.ownership import RunOwnership
from skillway.common.errors import SkillwayError, UsageError
from skillway.common.logs import logger
from skillway.common.status import ENDED, RunStatus
from skillway.common.values import JsonObject
from skillway.executor.attempt import SkillExecutor
from skillway.executor.preflight import find_preflight_error, register_secrets
from skillway.executor.run_context import RunContext
from skillway.interpreter.keys import ROOT_KEY
from skillway.interpreter.requests import Verdict
from skillway.runs.backend import DECISION_MESSAGE, Backend, Launch, create_busy_error, notify_stop
from skillway.runs.decisions import OperatorDecision, match_decisions
from skillway.runs.driver import Driver, DriverOptions
from skillway.runs.events import RunFinished
from skillway.runs.ports import LoopClock
from skillway.runs.result import Result, create_summary
from skillway.runs.view import RunView
from skillway.storage.audit import TimedEntry
from skillway.storage.locks import OwnerLocks
from skillway.storage.records import RunRecord
from skillway.storage.store import Store

_POLL_INTERVAL = 0.1
_TIMER_POLL_INTERVAL = 0.5
_TIMER_RETRY_INTERVAL = 300
_CLOSE_TIMEOUT = 2


@dataclass
class _ActiveRun:
    driver: Driver
    context: RunContext
    stopped: asyncio.Future[Result]


class LocalBackend(Backend):
    def __init__(
        self,
        store: Store,
        locks: OwnerLocks | None,
        executor: SkillExecutor,
        restore_launch: Callable[[RunRecord, JsonObject], Launch],
    ) -> None:
        """`restore_launch` compiles a stored run's plan, and blocks."""
        super().__init__(store)
        self._locks, self._executor, self._restore_launch = locks, executor, restore_launch
        self._ownership = RunOwnership(store, locks)
        self._active_runs: dict[str, _ActiveRun] = {}
        self._inbox_task: asyncio.Task[None] | None = None
        self._timer_task: asyncio.Task[None] | None = None

    def _create_journal(self, launch: Launch) -> SqliteJournal:
        return SqliteJournal(self.store, self._ownership, launch)

    async def start_run(self, launch: Launch, *, persist: bool) -> Result:
        run, workflow, journal = launch.run, launch.workflow, self._create_journal(launch)
        # Any other run has a fresh id, and is stored with its first commit.
        if persist:
            with self.store.transaction():
                is_added = self._ownership.add_run(run, launch.plan)
            if not is_added:
                return self._get_existing_result(run)
        journal.listeners += self._notify_start(run, "run_started")
        try:
            get_declaration, step_ids = self._executor.skills.get_declaration, workflow.group.steps
            if error := find_preflight_error(launch.settings, run, workflow, get_declaration):
                summary = create_summary(run, RunStatus.FAILED, step_ids, error)
                return self._end_run(journal, Result(summary))
            active = self._create_active_run(launch, journal)
        except BaseException:
            journal.release()
            raise
        self._start_driver(active)
        if run.is_unattended:
            return Result(create_summary(run, RunStatus.RUNNING, step_ids))
        return await asyncio.shield(active.stopped)

    async def resume_run(
        self, run_id: str, decisions: list[OperatorDecision], *, wait: bool
    ) -> Result:
        starter = self.get_run(run_id).caller
        match_decisions([d for d in decisions if d.verdict is Verdict.CANCEL], [], starter)
        while (run := self._ownership.claim_run(run_id, is_unattended=not wait)) is None:
            if not decisions:
                raise create_busy_error(run_id)
            if active := self._active_runs.get(run_id):
                active.driver.submit_decisions(decisions)
                return await self._report_run(active, wait=wait)
            if await self._forward_decisions(run_id, decisions, wait=wait):
                return self.get_result(self.get_run(run_id))
        with ExitStack() as on_failure:
            on_failure.callback(self._ownership.release_run, run)
            if run.status in ENDED:
                match_decisions(decisions, [], starter, run.status)
                return self.get_result(run)
            plan = self.store.runs.get_plan(run)
            launch = await asyncio.to_thread(self._restore_launch, run, plan)
            journal = self._create_journal(launch)
            active = self._create_active_run(launch, journal)
            active.driver.restore_history(self.read_events(run))
            active.driver.submit_decisions(decisions)
            on_failure.pop_all()
        journal.listeners += self._notify_start(run, "run_resumed")
        self._start_driver(active)
        return await self._report_run(active, wait=wait)

    def _create_active_run(self, launch: Launch, journal: SqliteJournal) -> _ActiveRun:
        run, settings, store, cache = launch.run, launch.settings, self.store, None
        stopped: asyncio.Future[Result] = asyncio.get_running_loop().create_future()

        def owns_run(run_id: str) -> bool:
            if run_id == run.id or run_id in run.request.fed_by.runs:
                return True
            other = store.runs.find_run(run_id)
            return other is not None and other.caller == run.caller

        def handle_stop(outcome: Result | BaseException | None) -> None:
            del self._active_runs[run.id]
            if isinstance(outcome, Result):
                stopped.set_result(outcome)
                notify_stop(run, journal.listeners, outcome)
            elif outcome is not None:
                stopped.set_exception(outcome)
                # An unattended run has no caller to retrieve the exception.
                stopped.exception()
                journal.release()
                notify_stop(run, journal.listeners, None, outcome)

        register_secrets(settings, launch.workflow.secrets)
        if rerun := run.request.rerun:
            from skillway.runs.reuse import RerunCache

            related = [(other.id, self.read_events(other)) for other in self.list_related_runs(run)]
            own_events = self.read_events(run, ["call"])
            cache = RerunCache(rerun, related, own_events, store.artifacts.is_missing)
        context = RunContext.from_run(run, launch.workflow, settings, store.artifacts, owns_run)
        driver = Driver(
            run,
            launch.workflow,
            run.request.inputs.reveal_values(settings.secrets, run.passwords),
            settings.secrets,
            journal,
            LoopClock(_get_time),
            LocalCallExecutor(self._executor, context, store, journal.listeners),
            handle_stop,
            DriverOptions(cache),
        )
        return _ActiveRun(driver, context, stopped)

    def _start_driver(self, active: _ActiveRun) -> None:
        self._active_runs[active.driver.run.id] = active
        if self._locks and self._inbox_task is None:
            self._inbox_task = asyncio.create_task(self._poll_inbox())
        active.driver.start()

    async def _report_run(self, active: _ActiveRun, *, wait: bool) -> Result:
        if not wait:
            # The turn that commits the decisions is already scheduled, so it runs first.
            await asyncio.sleep(0)
        if wait or active.stopped.done():
            return await asyncio.shield(active.stopped)
        return self.get_result(self.get_run(active.driver.run.id))

    def _end_run(self, journal: SqliteJournal, result: Result) -> Result:
        """End a run that has no driver."""
        journal.append_event(RunFinished(ROOT_KEY, _get_time(), result.summary.status))
        journal.commit(result)
        notify_stop(journal.run, journal.listeners, result, result.error and result.error.message)
        return result

    async def join_run(self, run_id: str) -> Result:
        while not (active := self._active_runs.get(run_id)):
            if not self.is_running(run := self.get_run(run_id)):
                return self.get_result(run)
            await asyncio.sleep(_POLL_INTERVAL / 2)
        return await asyncio.shield(active.stopped)

    async def cancel_active_runs(self, run_id: str | None, decision: OperatorDecision) -> None:
        for active_id, active in self._active_runs.items():
            if run_id in (None, active_id):
                active.driver.submit_decisions([decision])

    async def supersede_run(self, run_id: str, successor: Launch) -> None:
        if (run := self._ownership.claim_run(run_id)) is None:
            raise create_busy_error(run_id)
        with ExitStack() as on_failure:
            on_failure.callback(self._ownership.release_run, run)
            if run.status not in ENDED:
                result = self.create_cancelled_result(run, f"rerun as {successor.run.id}")
                self._end_run(self._create_journal(replace(successor, run=run)), result)
                on_failure.pop_all()

    def list_active_run_ids(self) -> list[str]:
        return list(self._active_runs)

    def get_progress(self, run_id: str) -> dict[str, JsonObject] | None:
        active = self._active_runs.get(run_id)
        return active.driver.get_progress(active.context.progress) if active else None

    def is_running(self, run: RunRecord) -> bool:
        return self._ownership.is_owned(run)

    def load_view(self, run: RunRecord, status: RunStatus) -> RunView:
        if active := self._active_runs.get(run.id):
            return replace(active.driver.view, status=status)
        return super().load_view(run, status)

    def delete_runs(
        self,
        run_ids: Sequence[str],
        list_audit_entries: Callable[[RunRecord], Iterable[TimedEntry]],
    ) -> None:
        super().delete_runs(run_ids, list_audit_entries)
        if self._locks:
            self._locks.remove_stale_lock_files()

    async def start_timers(self) -> None:
        if self._timer_task is None:
            self._timer_task = asyncio.create_task(self._poll_deadlines())

    async def _poll_deadlines(self) -> None:
        """Resume each suspended run that is due. It polls, since any process can add a deadline."""
        retry_times: dict[str, float] = {}
        while True:
            now, run_ids = time.time(), []
            retry_times = {run_id: at for run_id, at in retry_times.items() if at > now}
            # Active runs report a failing store.
            with suppress(SkillwayError):
                run_ids = await asyncio.to_thread(self.store.runs.list_due_run_ids, now)
            for run_id in [run_id for run_id in run_ids if run_id not in retry_times]:
                try:
                    await self.resume_run(run_id, [], wait=False)
                # One damaged run must not stop the timers of the others.
                except Exception as error:
                    if getattr(error, "code", None) != "RUN_BUSY":
                        retry_times[run_id] = now + _TIMER_RETRY_INTERVAL
                        logger.warning("%s", error, extra={"run_id": run_id})
            await asyncio.sleep(_TIMER_POLL_INTERVAL)

    async def _poll_inbox(self) -> None:
        inbox = self.store.inbox
        while self._active_runs:
            await asyncio.sleep(_POLL_INTERVAL)
            # The runs report a failing store, and the sender reports a rejected decision.
            with suppress(SkillwayError):
                for message in inbox.list_messages(DECISION_MESSAGE):
                    active = self._active_runs.get(message.topic)
                    if active and inbox.consume_message(message.number):
                        decisions = map(OperatorDecision.from_message, message.body)
                        active.driver.submit_decisions(list(decisions))
        self._inbox_task = None

    async def _forward_decisions(
        self, run_id: str, decisions: list[OperatorDecision], *, wait: bool
    ) -> bool:
        """Enqueue `decisions` for the run's owner, and return whether it consumed them.

        If `wait` is true, block until the owner releases the run.
        """
        run, inbox = self.get_run(run_id), self.store.inbox
        waits = run.summary.waits if run.summary else ()
        match_decisions(decisions, [wait.decision for wait in waits], run.caller)
        body = [decision.to_message() for decision in decisions]
        number = inbox.add_message(DECISION_MESSAGE, run_id, body) or 0
        while self.is_running(self.get_run(run_id)) and (wait or inbox.is_pending(number)):
            await asyncio.sleep(_POLL_INTERVAL / 2)
        return not inbox.consume_message(number)

    async def await_active_runs(self, timeout: float | None = None) -> None:
        if futures := [active.stopped for active in self._active_runs.values()]:
            await asyncio.wait(futures, timeout=timeout)

    async def stop_runs(self) -> None:
        if self._timer_task:
            self._timer_task.cancel()
        error = UsageError("the engine was closed; the run can be resumed", "ENGINE_CLOSED")
        for active in list(self._active_runs.values()):
            active.driver.abort(error)
        await self.await_active_runs(_CLOSE_TIMEOUT)

    def close(self) -> None:
        super().close()
        if self._locks:
            self._locks.release()


def _get_time() -> float:
    """Whole microseconds, which serialize to fewer digits."""
    return time.time_ns() // 1000 / 1e6
