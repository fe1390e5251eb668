"""Text formatting of a run's timeline events."""

from __future__ import annotations

import json
from contextlib import suppress
from typing import Any

from skillway.cli.table_handles import format_table_size, is_table_handle
from skillway.common.formatting import format_json_preview
from skillway.interpreter import events as steps
from skillway.interpreter.keys import StepKey
from skillway.interpreter.requests import CallCancelled, CallFailed, CallSucceeded, DeadlineReached
from skillway.runs import events

_MAX_VALUE_WIDTH = 300
#: The key suffixes that an event's description makes redundant.
_IMPLIED_SUFFIXES = (("!approval",), ("!doubt",), ("!hold",), ("!delay",))


def format_event_key(key: StepKey) -> str:
    return str(key.parent if key[-1:] in _IMPLIED_SUFFIXES else key).replace("!", " ")


def summarize_value(value: Any) -> str:
    if isinstance(value, dict):
        value = {
            key: f"<{format_table_size(item)}>" if is_table_handle(item) else item
            for key, item in value.items()
        }
    return format_json_preview(value, _MAX_VALUE_WIDTH)


def format_event(event: events.Event) -> list[str]:
    match event:
        case events.CallFinished():
            return _format_call(event)
        case events.CallStarted(call=call):
            return [f"{call.skill} starts"]
        case steps.StepFinished(summary=step) if len(event.key) == 1:
            return [] if step.status == "ok" and step.attempts == 1 else [step.status]
        case steps.BranchFinished(used=used, cause=cause, note=note, error=error):
            detail = f"no answer: {error.message}" if error else str(note)
            return [f"fallback to {used} after {cause}", detail]
        case events.DecisionRequested(text=text):
            return [f"waits for a person: {text}"]
        case events.DecisionMade(result=decision):
            return [
                f"{decision.verdict}, by {decision.by}" if decision.by else "nobody decided in time"
            ]
        case events.RequestFinished(result=DeadlineReached(seconds)):
            return [f"{seconds:.3g}s have passed"]
        case events.CancelRequested(message=message):
            return [message]
        case steps.UndoSucceeded():
            return ["undone"]
        case steps.OutputRejected():
            return ['did not meet its "expect"']
    return []


def _format_call(event: events.CallFinished) -> list[str]:
    result, arguments = event.result, event.call.arguments
    # Truncated arguments remain text.
    with suppress(ValueError):
        arguments = json.loads(arguments)
    is_reused = isinstance(result, CallSucceeded) and result.reused_from
    duration = "reused" if is_reused else f"{result.seconds or 0:.3f}s"
    lines = [f"{event.call.skill} ({duration})", f"with: {summarize_value(arguments)}"]
    if isinstance(result, CallSucceeded):
        return [*lines, f"gave: {summarize_value(result.output)}"]
    if isinstance(result, CallFailed):
        return [*lines, f"{result.code}: {result.message}", *(result.traceback or "").splitlines()]
    return [*lines, "cancelled"] if isinstance(result, CallCancelled) else []
