"""The driver of one run, on every backend.

It works in turns. A turn delivers the results that have arrived to the `Execution`, commits the
resulting events, and only then starts the new requests. So no work depends on a result that a
crash could lose.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice

from skillway.common.errors import StoreError
from skillway.common.status import ENDED, RunStatus, StepStatus
from skillway.common.values import JsonObject
from skillway.executor.run_context import CallProgress
from skillway.interpreter.events import BranchFinished, StepFinished, StepStarted
from skillway.interpreter.execution import Execution
from skillway.interpreter.keys import ROOT_KEY, StepKey
from skillway.interpreter.overrides import StepOverrides, StepPathMap
from skillway.interpreter.provenance import FULL, restore_provenance
from skillway.interpreter.requests import (
    OUTCOME_UNKNOWN,
    CallCancelled,
    CallFailed,
    CallSkill,
    CallSucceeded,
    DeadlineReached,
    Decision,
    LoadLastGood,
    Request,
    RequestResult,
    SaveLastGood,
    Verdict,
    Wait,
)
from skillway.language.workflow import Workflow
from skillway.runs import events
from skillway.runs.decisions import OperatorDecision, match_decisions
from skillway.runs.ports import CallExecutor, CallHandle, Cancellable, Clock, Journal, ResultCache
from skillway.runs.replay import PendingState, replay_events
from skillway.runs.report import build_result, describe_wait, summarize_top_level_steps
from skillway.runs.result import Result
from skillway.runs.view import RunView, apply_event
from skillway.settings.secrets import Secrets
from skillway.storage.records import RunRecord, WaitRecord

_INTERRUPTED = "it may or may not have happened: the run was interrupted during the call"


@dataclass(frozen=True)
class DriverOptions:
    cache: ResultCache | None = None
    #: Replaces the faults and the disabled skills of the run's request.
    overrides: StepOverrides | None = None
    #: Whether the driver stops when only decisions are pending, or stays resident.
    stops_when_suspended: bool = True
    #: Whether a timer expires an approval. If not, only `expire_overdue_decisions` does.
    has_decision_timers: bool = True


class Driver:
    def __init__(
        self,
        run: RunRecord,
        workflow: Workflow,
        inputs: JsonObject,
        secrets: Secrets,
        journal: Journal,
        clock: Clock,
        executor: CallExecutor,
        on_stop: Callable[[Result | BaseException | None], object],
        options: DriverOptions,
    ) -> None:
        """`on_stop` receives the run's result, the error that aborted it, or None from `stop`."""
        request, upstream, overrides = run.request, run.request.fed_by, options.overrides
        if not overrides and (request.faults or request.disabled):
            overrides = StepOverrides(StepPathMap(request.faults), disabled=request.disabled)
        fields = upstream.confidence, upstream.degradations, upstream.notes
        self.execution = Execution(
            workflow,
            self,
            inputs=inputs,
            run=run.expression_variables,
            now=run.start_time,
            overrides=overrides,
            provenance=restore_provenance(*fields) if upstream.runs else FULL,
        )
        self.run, self.view, self.pending_state = run, RunView(), PendingState()
        self._workflow, self._secrets, self._options = workflow, secrets, options
        self._journal, self._clock, self._executor = journal, clock, executor
        self._on_stop, self._cache = on_stop, options.cache
        self.is_stopped = self._is_live = self._is_restored = False
        self._is_in_turn = self._is_turn_scheduled = self._have_decisions_changed = False
        self._abort_error: BaseException | None = None
        #: Results, and cancellations of the run, that await the next turn.
        self.inbox: list[tuple[Request, RequestResult] | OperatorDecision] = []
        self._submitted: dict[StepKey, Request] = {}
        self._cancelled: list[Request] = []
        self._calls: dict[StepKey, CallHandle] = {}
        self._timers: dict[StepKey, Cancellable] = {}
        self._decisions: dict[StepKey, Wait] = {}
        self._commit_waiters: list[asyncio.Future[None]] = []

    # The interpreter's `Host`. It does nothing during a replay.

    def submit_request(self, request: Request) -> None:
        if self._is_live:
            self._submitted[request.key] = request

    def cancel_request(self, request: Request) -> None:
        if self._is_live:
            self._cancelled.append(request)

    def emit_event(self, event: events.Event) -> None:
        if self._is_live:
            if type(event) is BranchFinished:
                mask, error = self._secrets.mask_data, event.error
                event.note = mask(event.note)
                event.error = error and replace(error, message=mask(error.message))
            apply_event(self.view, event)
            self._journal.append_event(event)

    # The backend's interface.

    def restore_history(self, history: Iterable[events.Event]) -> None:
        """Replay `history`. Nothing is started or committed until `start`. Raises UsageError."""
        execution, now, remaining = self.execution, self._clock.get_time(), iter(history)
        first = list(islice(remaining, 1))
        # Without any event the first commit was lost, so its events must be emitted again.
        self._is_live = not first
        execution.start()
        self.pending_state = replay_events(self.run, execution, self.view, chain(first, remaining))
        self._is_live = self._is_restored = self._have_decisions_changed = True
        self._submitted = dict(execution.pending)
        # Format 1 has no StepStarted, and did not repeat the events of a lost first commit.
        for step_id, state in execution.state.top_level_steps.items():
            if state.status is not StepStatus.NOT_RUN and step_id not in self.view.steps:
                self.emit_event(StepStarted(key := ROOT_KEY.with_step(step_id), now))
                if state.status is not StepStatus.RUNNING:
                    self.emit_event(StepFinished(key, now, state.to_summary(state.start_time)))
        for key, request in list(self._submitted.items()):
            if isinstance(request, Wait) and request.prompt:
                self._decisions[key] = request
            elif key in self.pending_state.started_calls:
                assert isinstance(request, CallSkill)
                if request.call.signature.effect == "once":
                    self.inbox.append((request, CallFailed(OUTCOME_UNKNOWN, _INTERRUPTED)))
        self._process_inbox()

    def start(self) -> None:
        self._is_live = True
        try:
            if not self._is_restored:
                self.execution.start()
        except Exception as error:
            self.abort(error)
        self._run_turn()

    def submit_decisions(self, decisions: list[OperatorDecision]) -> None:
        """Accept all of `decisions`, or raise UsageError and accept none."""
        waits = [r for r in self.execution.pending.values() if isinstance(r, Wait) and r.prompt]
        pending = [self._describe_wait(wait).decision for wait in waits]
        accepted: list[tuple[Request, RequestResult] | OperatorDecision] = []
        indexes = match_decisions(decisions, pending, self.run.caller)
        for decision, index in zip(decisions, indexes, strict=True):
            if index is None or not (prompt := waits[index].prompt):
                accepted.append(decision)
            else:
                wait = waits[index]
                result = self._find_expiry(wait) or decision.to_result(prompt, self._secrets)
                accepted.append((wait, result))
        self.inbox += accepted
        self.schedule_turn()

    def expire_overdue_decisions(self) -> None:
        for wait in list(self._decisions.values()):
            self._request_decision(wait)

    @property
    def is_idle(self) -> bool:
        """Whether the run has ended, or is suspended on decisions."""
        return len(self.execution.pending) == len(self._decisions) and not self.inbox

    @property
    def has_active_calls(self) -> bool:
        return bool(self._calls)

    def get_progress(self, call_progress: Mapping[str, CallProgress]) -> dict[str, JsonObject]:
        """Each top-level step's summary, with a message and a fraction. Thread-safe."""
        steps, now = {}, self._clock.get_time()
        for step_id, summary in summarize_top_level_steps(self.execution, self.view).items():
            state, progress = self.execution.state.top_level_steps[step_id], CallProgress()
            if state.status is StepStatus.RUNNING:
                summary = replace(summary, seconds=now - state.start_time)
                progress = call_progress.get(step_id, progress)
                if total := state.item_count:
                    count = state.finished_item_count
                    progress = CallProgress(f"{count:,} of {total:,}", count / total)
            steps[step_id] = summary.to_dict() | progress._asdict()
        return steps

    def abort(self, error: BaseException) -> None:
        """Start nothing more, let protected calls finish, and leave the run to be resumed."""
        if self._abort_error is None and not self.is_stopped:
            self._abort_error = error
            for handle in [*self._timers.values(), *self._calls.values(), *self._commit_waiters]:
                handle.cancel()
            self.schedule_turn()

    def stop(self, outcome: Result | BaseException | None = None) -> None:
        self.is_stopped = True
        for timer in self._timers.values():
            timer.cancel()
        self._timers.clear()
        self._on_stop(outcome)

    # The executor's interface.

    async def record_start(self, request: CallSkill) -> None:
        """Return once the start of a protected call is committed."""
        if self._abort_error:
            raise asyncio.CancelledError
        call = events.describe_call(request, self._secrets)
        self.emit_event(events.CallStarted(request.key, self._clock.get_time(), call))
        self._commit_waiters.append(committed := asyncio.get_running_loop().create_future())
        self.schedule_turn()
        await committed

    def deliver_result(self, request: Request, result: RequestResult) -> None:
        self._timers.pop(request.key, None)
        call = self._calls.pop(request.key, None)
        if call and self._abort_error and not (type(result) is CallSucceeded and call.has_started):
            # `abort` caused this result, so it must not be replayed as the call's own.
            self.schedule_turn()
            return
        self.inbox.append((request, result))
        # Deferring the turn lets results share a commit, unless no other can arrive.
        if call and not (self._calls or self._is_in_turn):
            self._run_turn()
        else:
            self.schedule_turn()

    def schedule_turn(self) -> None:
        if not self._is_turn_scheduled:
            self._is_turn_scheduled = True
            self._clock.call_soon(self._run_scheduled_turn)

    # Turns.

    def _run_scheduled_turn(self) -> None:
        self._is_turn_scheduled = False
        self._run_turn()

    def _run_turn(self) -> None:
        if self.is_stopped:
            return
        self._is_in_turn = True
        try:
            self._process_inbox()
            if (error := self._abort_error) is None:
                self._commit_and_dispatch()
            elif not self._calls:
                is_resumable = isinstance(error, StoreError) and self.run.number
                self.stop(StoreError(str(error), self.run.id) if is_resumable else error)
        except Exception as turn_error:
            self.abort(turn_error)
        self._is_in_turn = False
        if self.inbox or (self._abort_error and not self._calls):
            self.schedule_turn()

    def _process_inbox(self) -> None:
        inbox, self.inbox, execution = self.inbox, [], self.execution
        for item in inbox:
            now = self._clock.get_time()
            if not isinstance(item, tuple):
                message = f"cancelled by {item.by.caller.id}"
                self.emit_event(events.CancelRequested(ROOT_KEY, now, message, item.by.caller.id))
                execution.cancel(message, now)
                continue
            request, result = item
            if request.key not in execution.pending:
                continue
            if type(result) is Decision:
                self._remove_decision(request.key)
                self.emit_event(events.create_result_event(request, result, now, self._secrets))
            else:
                self._journal.append_result(request, result, now)
            execution.deliver_result(request.key, result, now)

    def _commit_and_dispatch(self) -> None:
        submitted, self._submitted = self._submitted.values(), {}
        cancelled, self._cancelled, pending = self._cancelled, [], self.execution.pending
        for request in cancelled:
            self.pending_state.wait_start_times.pop(request.key, None)
            if self._remove_decision(request.key):
                self.emit_event(events.DecisionCancelled(request.key, self._clock.get_time()))
        for request in submitted:
            if type(request) is Wait and request.prompt and request.key in pending:
                self._request_decision(request)
        is_idle = self.is_idle
        result = self._build_result(is_idle) if is_idle or self._have_decisions_changed else None
        self._journal.commit(result)
        while self._commit_waiters:
            self._commit_waiters.pop(0).set_result(None)
        for request in cancelled:
            if handle := self._timers.pop(request.key, None) or self._calls.get(request.key):
                handle.cancel()
        if is_idle and (self.view.status in ENDED or self._options.stops_when_suspended):
            self.stop(result)
            return
        for request in submitted:
            if request.key in pending:
                self._dispatch_request(request)
        self._executor.finish_turn(self)

    def _build_result(self, is_idle: bool) -> Result:
        self._have_decisions_changed = False
        if status := self.execution.status:
            self.emit_event(events.RunFinished(ROOT_KEY, self._clock.get_time(), status))
        else:
            self.view.status = RunStatus.WAITING if is_idle else RunStatus.RUNNING
        waits = map(self._describe_wait, self._decisions.values())
        return build_result(self.run, self.execution, self.view, waits, self._secrets)

    # Requests.

    def _dispatch_request(self, request: Request) -> None:
        key, started_calls = request.key, self.pending_state.started_calls
        if type(request) is Wait:
            self._start_timer(request)
        # An interrupted call with an undo may have taken effect, so it is made despite a cancel.
        elif request.is_cancelled and key not in started_calls:
            self.deliver_result(request, CallCancelled())
        elif self._cache and (result := self._cache.find_result(request)):
            self.deliver_result(request, result)
        elif isinstance(request, CallSkill):
            call = self._calls[key] = self._executor.start_call(request, self)
            call.has_started = key in started_calls
        elif isinstance(request, LoadLastGood | SaveLastGood):
            self._timers[key] = asyncio.create_task(self._access_last_good(request))

    async def _access_last_good(self, request: LoadLastGood | SaveLastGood) -> None:
        try:
            self.deliver_result(request, await self._executor.access_last_good(request))
        except OSError as error:
            self.abort(StoreError(f"a last good value cannot be kept: {error}"))
        except Exception as error:
            self.abort(error)

    def _start_timer(self, wait: Wait) -> None:
        if wait.duration is None or (wait.prompt and not self._options.has_decision_timers):
            return
        now, start_times = self._clock.get_time(), self.pending_state.wait_start_times
        if wait.deadline is None:
            wait.deadline = start_times.setdefault(wait.key, now) + wait.duration
        result = Decision(Verdict.EXPIRE, None) if wait.prompt else DeadlineReached(wait.duration)
        callback = partial(self.deliver_result, wait, result)
        delay = min(wait.duration, wait.deadline - now)
        self._timers[wait.key] = self._clock.call_later(delay, callback)

    def _request_decision(self, wait: Wait) -> None:
        assert wait.prompt is not None
        self._decisions[wait.key], self._have_decisions_changed = wait, True
        if wait.key not in (start_times := self.pending_state.wait_start_times):
            now = start_times[wait.key] = self._clock.get_time()
            call = events.describe_call(wait.prompt, self._secrets)
            text = self._secrets.mask(wait.prompt.text)
            self.emit_event(events.DecisionRequested(wait.key, now, call, wait.reason, text))
        if result := self._find_expiry(wait) or (self._cache and self._cache.find_result(wait)):
            self.inbox.append((wait, result))
            self.schedule_turn()

    def _remove_decision(self, key: StepKey) -> bool:
        if is_pending := self._decisions.pop(key, None) is not None:
            self._have_decisions_changed = True
            if timer := self._timers.pop(key, None):
                timer.cancel()
        return is_pending

    def _find_expiry(self, wait: Wait) -> Decision | None:
        """Also sets the deadline, which counts from when the decision was first requested."""
        if wait.duration and (start := self.pending_state.wait_start_times.get(wait.key)):
            wait.deadline = start + wait.duration
        is_overdue = wait.deadline is not None and self._clock.get_time() > wait.deadline
        return Decision(Verdict.EXPIRE, None) if is_overdue else None

    def _describe_wait(self, wait: Wait) -> WaitRecord:
        return describe_wait(wait, self.run, self._workflow, self._secrets)
