"""The Temporal workflows of a run: the run itself, which is its first part, and its later parts."""

from __future__ import annotations

import asyncio
import json
from datetime import timedelta
from itertools import chain
from typing import Any

from temporalio import workflow
from temporalio.exceptions import ChildWorkflowError

from skillway.authoring.context import Caller
from skillway.backends.temporal import messages
from skillway.backends.temporal.dispatcher import NO_SECRETS, ActivityDispatcher, HistoryJournal
from skillway.backends.temporal.messages import Job, PartResult, UpdateReply
from skillway.common.errors import UsageError
from skillway.common.status import RunError, RunStatus, StepStatus, StepSummary
from skillway.common.values import JsonObject
from skillway.interpreter.keys import ROOT_KEY, StepKey
from skillway.interpreter.requests import Verdict
from skillway.runs.authorization import Principal
from skillway.runs.backend import create_busy_error
from skillway.runs.codec import decode_event
from skillway.runs.decisions import OperatorDecision
from skillway.runs.driver import Driver, DriverOptions
from skillway.runs.events import RunFinished
from skillway.runs.ports import LoopClock
from skillway.runs.report import summarize_top_level_steps
from skillway.runs.result import Result, create_summary
from skillway.runs.reuse import RerunCache
from skillway.storage.events import EncodedEvent
from skillway.storage.records import FORMAT_VERSION, RunSummary

#: A later part replays all earlier events in its first workflow task.
_PART_TASK_TIMEOUT = timedelta(seconds=120)
_CANCELLATION = OperatorDecision(Verdict.CANCEL, "", Principal(Caller("Temporal", trusted=True)))


class _DriverWorkflow:
    def __init__(self) -> None:
        self._driver: Driver | None = None
        self._has_ended = False
        self._outcome: Result | BaseException | None = None
        #: The events of each part that this workflow has executed or awaited.
        self._journals: list[list[EncodedEvent]] = []

    def _create_driver(
        self, job: Job, journal: HistoryJournal, earlier: list[list[EncodedEvent]]
    ) -> Driver:
        run, cache = messages.decode_run(job), None
        plan = messages.compile_plan(job["plan"], job["signatures"], tuple(run.request.given))
        if rerun := run.request.rerun:
            related = [(run_id, map(decode_event, events)) for run_id, events in job["relatives"]]
            own_events = map(decode_event, chain(*earlier))
            cache = RerunCache(rerun, related, own_events, set(job["lost"]).__contains__)
        has_written = any("wrote" in payload for *_, payload in chain(*earlier))
        dispatcher = ActivityDispatcher(job, run, plan, journal, has_written)

        def handle_stop(outcome: Result | BaseException | None) -> None:
            dispatcher.cancel_timer()
            self._outcome = outcome

        # Format 1 histories have no timer commands for approvals.
        options = DriverOptions(cache, None, False, has_decision_timers=run.request.format > 1)
        clock, inputs = LoopClock(_get_time), run.request.inputs.values
        return Driver(
            run, plan, inputs, NO_SECRETS, journal, clock, dispatcher, handle_stop, options
        )

    async def _execute_part(
        self, job: Job, earlier: list[list[EncodedEvent]], timers: dict[str, float]
    ) -> PartResult:
        journal = HistoryJournal(messages.decode_run(job))
        self._journals.append(journal.events)
        try:
            driver = self._create_driver(job, journal, earlier)
            if earlier:
                driver.restore_history(map(decode_event, chain(*earlier)))
            # A new part is not a resumption, so group timeouts continue.
            start_times = driver.pending_state.wait_start_times
            start_times |= {StepKey.parse(key): time for key, time in timers.items()}
            driver.start()
            self._driver = driver
            while not driver.is_stopped:
                try:
                    await workflow.wait_condition(lambda: driver.is_stopped)
                except asyncio.CancelledError:
                    if workflow.cancellation_reason() is None:
                        raise
                    driver.submit_decisions([_CANCELLATION])
            if isinstance(self._outcome, BaseException):
                raise self._outcome
            result = {} if self._outcome is None else journal.encode_result(self._outcome)
            pending = driver.execution.pending
            timers = {str(key): time for key, time in start_times.items() if key in pending}
            return {"entries": journal.events, "result": result, "timers": timers}
        # Temporal would retry the workflow task for ever, and the run would never end.
        except Exception as error:
            result = _create_failure(job, "INTERNAL", f"the run's workflow raised {error!r}")
            return {"entries": journal.events, "result": result}
        finally:
            self._has_ended = True

    async def _await_driver(self) -> Driver | None:
        """None if this part has ended."""
        await workflow.wait_condition(lambda: self._has_ended or self._driver is not None)
        driver = self._driver
        return driver if driver and not (self._has_ended or driver.is_stopped) else None

    @workflow.update(name="hear")
    async def submit_decisions(self, decisions: list[list[Any]]) -> UpdateReply:
        if not (driver := await self._await_driver()):
            return {"moved": True}
        try:
            driver.submit_decisions(list(map(OperatorDecision.from_message, decisions)))
        except UsageError as error:
            return {"refusal": [error.message, error.code]}
        driver.expire_overdue_decisions()
        return {}

    @workflow.update(name="supersede")
    async def supersede_run(self, successor_id: str) -> UpdateReply:
        if not (driver := await self._await_driver()):
            return {"moved": True}
        run, status = driver.run, RunStatus.CANCELLED
        if not driver.is_idle:
            return {"refusal": [create_busy_error(run.id).message, "RUN_BUSY"]}
        driver.emit_event(RunFinished(ROOT_KEY, _get_time(), status))
        error = RunError("CANCELLED", f"rerun as {successor_id}", run.name)
        summary = create_summary(run, status, error=error)
        summary.steps = summarize_top_level_steps(driver.execution, driver.view)
        driver.stop(Result(summary))
        return {}

    @workflow.query(name="journal")
    def read_events(self, after: int) -> JsonObject:
        events = list(chain(*self._journals))
        return {"entries": events[after:], "count": len(events), "parts": len(self._journals)}

    @workflow.query(name="progress")
    def get_progress(self) -> dict[str, JsonObject]:
        return self._driver.get_progress({}) if self._driver else {}


@workflow.defn(name=messages.RUN)
class RunWorkflow(_DriverWorkflow):
    @workflow.run
    async def run(self, job: Job) -> PartResult:
        """Returns the result with the events of all parts."""
        failure = await _run_preflight(job)
        part = PartResult(entries=[], result=failure or {})
        part = part if failure else await self._execute_part(job, [], {})
        self._has_ended = True
        while not part["result"]:
            part = await self._run_child_part(job, part["timers"])
        workflow.upsert_memo({"status": part["result"]["status"], "state": None, "part": None})
        await workflow.wait_condition(workflow.all_handlers_finished)
        return {"result": part["result"], "entries": list(chain(*self._journals))}

    async def _run_child_part(self, job: Job, timers: dict[str, float]) -> PartResult:
        name = f"{job['id']}~{len(self._journals) + 1}"
        workflow.upsert_memo({"part": name})
        try:
            # Each part's events are a separate argument, so that they are stored only once.
            part: PartResult = await workflow.execute_child_workflow(
                messages.PART,
                args=[job, timers, *self._journals],
                id=workflow.info().workflow_id.removesuffix(job["id"]) + name,
                task_timeout=_PART_TASK_TIMEOUT,
            )
        except ChildWorkflowError as error:
            message = f"its part {name} was terminated: {error.cause}"
            return {"entries": [], "result": _create_failure(job, "INTERNAL", message)}
        self._journals.append(part["entries"])
        return part


@workflow.defn(name=messages.PART)
class PartWorkflow(_DriverWorkflow):
    @workflow.run
    async def run(
        self, job: Job, timers: dict[str, float], *journals: list[EncodedEvent]
    ) -> PartResult:
        part = await self._execute_part(job, list(journals), timers)
        await workflow.wait_condition(workflow.all_handlers_finished)
        return part


def _get_time() -> float:
    return round(workflow.time(), 6)


async def _run_preflight(job: Job) -> JsonObject | None:
    """A failed result if the workers lack something that the run cannot do without."""
    if job["format"] > FORMAT_VERSION:
        message = "a newer skillway started this run; upgrade the workers"
        return _create_failure(job, "NOT_CONFIGURED", message)
    if job["refusal"]:
        return _create_failure(job, *job["refusal"])
    for queue, step, skill, secret_names in job["checks"]:
        error = await workflow.execute_activity(
            messages.CHECK,
            args=[skill, secret_names],
            task_queue=queue,
            start_to_close_timeout=timedelta(seconds=job["heartbeat"] + 10),
        )
        if error:
            return _create_failure(job, error[0], error[1], step)
    return None


def _create_failure(job: Job, code: str, message: str, step: str | None = None) -> JsonObject:
    """It does not decode the request, whose format may be unknown."""
    steps = dict.fromkeys(json.loads(job["plan"])["steps"], StepSummary(StepStatus.NOT_RUN))
    error, started_at = RunError(code, message, step or job["name"]), job["request"]["started_at"]
    summary = RunSummary(job["id"], job["name"], RunStatus.FAILED, started_at, steps, error)
    return Result(summary).to_dict()
