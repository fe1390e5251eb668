"""The `Journal` and `CallExecutor` inside a Temporal workflow. This code must be deterministic.

Temporal limits the size of a history, so a long run is split into parts. A part that has grown too
long dispatches no more calls, awaits the active ones, and stops. The next part replays its events.
"""

from __future__ import annotations

import asyncio
from collections import deque
from dataclasses import dataclass
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, CancelledError

from skillway.backends.temporal import messages
from skillway.backends.temporal.messages import Job, LastGoodMessage
from skillway.backends.temporal.payloads import MAX_INLINE_BYTES
from skillway.common.status import ENDED
from skillway.common.values import JsonObject, SecretTemplate, encode_json, map_strings
from skillway.interpreter.requests import (
    OUTCOME_UNKNOWN,
    CallCancelled,
    CallFailed,
    CallResult,
    CallSkill,
    CallSucceeded,
    LastGoodSaved,
    LoadLastGood,
    Request,
    RequestResult,
    SaveLastGood,
)
from skillway.language.workflow import Workflow
from skillway.runs.codec import STATE_KINDS, decode_call_result, decode_last_good, encode_event
from skillway.runs.driver import Driver
from skillway.runs.events import Event, create_result_event
from skillway.runs.result import Result
from skillway.settings.model import MAX_HISTORY_EVENTS
from skillway.settings.secrets import Secrets
from skillway.storage.events import EncodedEvent
from skillway.storage.records import RunRecord

#: Workers mask what they return, and a workflow knows no secret's value.
NO_SECRETS = Secrets({})
#: The executor enforces a call's timeout, and the heartbeat detects a lost worker.
_NO_TIMEOUT = timedelta(days=3650)
#: Temporal allows 2,000 pending activities, and 4 MB of payloads per workflow task.
_MAX_ACTIVE_CALLS, _MAX_ACTIVE_LOOKUPS, _MAX_TASK_BYTES = 500, 24, 2 * 2**20
_MAX_HISTORY_BYTES = 12 * 2**20
#: How long a part that is not full withholds calls in order to end.
_DRAIN_TIMEOUT = 3
#: A call during which this many workers were lost is assumed to be the cause.
_MAX_WORKER_LOSSES = 5


class HistoryJournal:
    """The events of one part. The history has made each durable before it is appended."""

    def __init__(self, run: RunRecord) -> None:
        self.events: list[EncodedEvent] = []
        self._request = run.request

    def append_event(self, event: Event) -> None:
        encoded = encode_event(event)
        # Callers have cached a format 1 run's events by index, so replay must not add any.
        if self._request.format > 1 or encoded[0] not in STATE_KINDS:
            self.events.append(encoded)

    def append_result(self, request: Request, result: RequestResult, time: float) -> None:
        self.append_event(create_result_event(request, result, time, NO_SECRETS))

    def commit(self, result: Result | None) -> None:
        """The memo shows what a run awaits even when no worker can answer a query."""
        if result is not None and result.status not in ENDED:
            workflow.upsert_memo({"state": self.encode_result(result)})

    def encode_result(self, result: Result) -> JsonObject:
        return dict(self._request.inputs.mask_placeholders(result.to_dict()))


@dataclass(eq=False)
class _ActivityCall:
    request: CallSkill
    driver: Driver
    has_started: bool = False
    is_cancelled: bool = False
    loss_count: int = 0
    activity: asyncio.Task[JsonObject] | None = None

    def cancel(self) -> None:
        self.is_cancelled = True
        # A protected call whose worker was lost may have taken effect, so it must complete.
        if not (self.request.is_protected and self.has_started):
            if self.activity:
                self.activity.cancel()
            else:
                self.driver.deliver_result(self.request, CallCancelled())

    def get_loss_result(self) -> CallResult | None:
        """The result after its worker was lost, or None to dispatch it again."""
        signature = self.request.call.signature
        if signature.effect == "once":
            message = "it may or may not have happened: its worker was lost during the call"
            return CallFailed(OUTCOME_UNKNOWN, message)
        if self.is_cancelled and not self.request.is_protected:
            return CallCancelled()
        if self.loss_count < _MAX_WORKER_LOSSES:
            return None
        message = f"{self.loss_count} workers were lost while they ran {signature.name}"
        return CallFailed("INTERNAL", f"{message}; see their logs")


class ActivityDispatcher:
    def __init__(
        self, job: Job, run: RunRecord, plan: Workflow, journal: HistoryJournal, has_written: bool
    ) -> None:
        """`has_written` is whether an earlier part wrote a project file."""
        self._job, self._run, self._plan, self._journal = job, run, plan, journal
        self._has_written, self._heartbeat = has_written, timedelta(seconds=job["heartbeat"])
        self._backlog: deque[_ActivityCall] = deque()
        self._active_count = self._task_bytes = self._task_id = 0
        self._lookups = asyncio.Semaphore(_MAX_ACTIVE_LOOKUPS)
        self._event_limit, self._is_draining = job["events_per_part"], False
        self._timer: asyncio.TimerHandle | None = None

    def start_call(self, request: CallSkill, driver: Driver) -> _ActivityCall:
        self._backlog.append(call := _ActivityCall(request, driver))
        return call

    async def access_last_good(self, request: LoadLastGood | SaveLastGood) -> RequestResult:
        run, mark = self._run, self._run.request.inputs.mark or "\0"
        # The mark differs between runs, and the cache key must not.
        key = map_strings(
            map_strings(request.cache_key, str, SecretTemplate), lambda s: s.replace(mark, "")
        )
        message = LastGoodMessage(identity=key, run_id=run.id, caller=run.caller.to_dict())
        if isinstance(request, LoadLastGood):
            message["max_age"] = request.max_age
        else:
            message["kept"] = request.value.to_dict()
        async with self._lookups:
            payload = await workflow.execute_activity(
                messages.LAST_GOOD,
                message,
                start_to_close_timeout=_NO_TIMEOUT,
                heartbeat_timeout=self._heartbeat,
                retry_policy=RetryPolicy(maximum_interval=timedelta(seconds=30)),
            )
        return decode_last_good(payload) if isinstance(request, LoadLastGood) else LastGoodSaved()

    def finish_turn(self, driver: Driver) -> None:
        info = workflow.info()
        event_count, size = info.get_current_history_length(), info.get_current_history_size()
        is_full = event_count >= MAX_HISTORY_EVENTS or size >= _MAX_HISTORY_BYTES
        if self._journal.events and (is_full or event_count >= self._event_limit):
            self._is_draining = True
            if self._active_count and not is_full:
                self._resume_after(driver, _DRAIN_TIMEOUT, self._job["events_per_part"] // 2 + 1)
        if not self._is_draining:
            self._dispatch_backlog(driver, event_count)
        elif not (self._active_count or driver.inbox):
            driver.stop()

    def cancel_timer(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _resume_after(self, driver: Driver, delay: float, extra_events: int = 0) -> None:
        def resume_dispatch() -> None:
            self._timer, self._is_draining = None, False
            if extra_events:
                self._event_limit = workflow.info().get_current_history_length() + extra_events
            driver.schedule_turn()

        self._timer = self._timer or asyncio.get_running_loop().call_later(delay, resume_dispatch)

    def _dispatch_backlog(self, driver: Driver, task_id: int) -> None:
        if task_id != self._task_id:
            self._task_id, self._task_bytes = task_id, 0
        while self._backlog and self._active_count < _MAX_ACTIVE_CALLS:
            if self._task_bytes > _MAX_TASK_BYTES:
                self._resume_after(driver, 0.01)
                return
            if not (call := self._backlog.popleft()).is_cancelled:
                self._start_activity(call)

    def _start_activity(self, call: _ActivityCall) -> None:
        request, signature = call.request, call.request.call.signature
        message = messages.pack_call(
            request, self._run, self._plan, self._job, has_written=self._has_written
        )
        self._task_bytes += min(len(encode_json(message)), MAX_INLINE_BYTES) + 500
        self._active_count += 1
        call.activity = workflow.start_activity(
            messages.CALL,
            message,
            task_queue=messages.get_task_queue(self._job["queue"], signature),
            start_to_close_timeout=_NO_TIMEOUT,
            heartbeat_timeout=self._heartbeat,
            # The interpreter does the retrying.
            retry_policy=RetryPolicy(maximum_attempts=1),
            cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
            summary=f"{request.step[-120:]}: {signature.name}",
        )
        call.activity.add_done_callback(lambda activity: self._finish_activity(call, activity))

    def _finish_activity(self, call: _ActivityCall, activity: asyncio.Task[JsonObject]) -> None:
        self._active_count, call.activity = self._active_count - 1, None
        error = None if activity.cancelled() else activity.exception()
        cause = error.cause if isinstance(error, ActivityError) else None
        result: CallResult | None
        if activity.cancelled() or isinstance(cause, CancelledError):
            result = CallCancelled()
        elif error:
            call.has_started, call.loss_count = True, call.loss_count + 1
            result = call.get_loss_result()
        else:
            result = decode_call_result(activity.result())
        # A worker that shuts down cancels calls that the run did not.
        if result is None or (isinstance(result, CallCancelled) and not call.is_cancelled):
            self._start_activity(call)
            return
        if isinstance(result, CallSucceeded):
            call.has_started = True
            self._has_written |= bool(result.written_paths)
        call.driver.deliver_result(call.request, result)
