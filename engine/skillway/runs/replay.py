"""Restoring an `Execution` and a `RunView` from a run's events."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from skillway.common.errors import UsageError
from skillway.interpreter.execution import Execution
from skillway.interpreter.keys import StepKey
from skillway.interpreter.requests import CallSkill, Wait
from skillway.runs.events import (
    CallStarted,
    CancelRequested,
    DecisionRequested,
    Event,
    RequestFinished,
    ResultEvent,
    compute_digest,
)
from skillway.runs.view import RunView, apply_event
from skillway.storage.records import RunRecord

_REQUEST_EVENTS = ResultEvent | CallStarted | DecisionRequested


@dataclass
class PendingState:
    """What the events say about the requests that have no result yet."""

    started_calls: set[StepKey] = field(default_factory=set)
    wait_start_times: dict[StepKey, float] = field(default_factory=dict)


def replay_events(
    run: RunRecord, execution: Execution, view: RunView, events: Iterable[Event]
) -> PendingState:
    """Raises UsageError if `execution` does not make the recorded requests."""
    state = PendingState()
    for event in events:
        if not isinstance(event, _REQUEST_EVENTS):
            if isinstance(event, CancelRequested):
                execution.cancel(event.message, event.time)
            apply_event(view, event)
            continue
        if (request := execution.pending.get(event.key)) is None:
            raise _create_divergence_error(run, f'it would not reach "{event.key}" as before')
        subject = request.prompt if isinstance(request, Wait) else request
        if not isinstance(event, RequestFinished):
            assert subject is not None and hasattr(subject, "arguments")
            # Arguments can contain an error message that format 1 worded differently.
            may_differ = run.request.format == 1 and execution.state.has_generated_error
            if event.call.digest != compute_digest(subject.arguments) and not may_differ:
                reason = f'step "{event.call.step}" would get other arguments than before'
                raise _create_divergence_error(run, reason)
            if not isinstance(request, CallSkill):
                apply_event(view, event)
        if isinstance(event, CallStarted):
            state.started_calls.add(event.key)
        elif isinstance(event, DecisionRequested):
            state.wait_start_times[event.key] = event.time
        else:
            state.started_calls.discard(event.key)
            state.wait_start_times.pop(event.key, None)
            execution.deliver_result(event.key, event.result, event.time)
    return state


def _create_divergence_error(run: RunRecord, reason: str) -> UsageError:
    hint = f'restore the skills that it ran with, or start afresh with "skillway rerun {run.id}"'
    return UsageError(f"run {run.id} cannot be resumed: {reason}; {hint}", "REPLAY_DIFFERS")
