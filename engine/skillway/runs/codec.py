"""The serialization of events and results, for the store, Temporal histories and the timeline.

Format 2 only adds kinds and fields to format 1, so one decoder reads both.
"""

from __future__ import annotations

from skillway.common.files import FileRef
from skillway.common.status import RunError, RunStatus, StepSummary, Usage
from skillway.common.values import JsonObject
from skillway.interpreter import events as steps
from skillway.interpreter import requests as results
from skillway.interpreter.keys import StepKey
from skillway.interpreter.requests import CallResult, Verdict, WaitReason
from skillway.runs import events
from skillway.runs.events import CallInfo, Event
from skillway.storage.events import EncodedEvent

#: The kinds that format 2 added. They drive the projection, and the timeline omits them.
STATE_KINDS = frozenset(
    ("step_started", "undo_started", "undo_failed", "decision_cancelled", "run_finished")
)
#: The kinds that `apply_event` reads.
VIEW_KINDS = (*STATE_KINDS, "step", "inner", "branch", "question", "decision", "undone")
_TYPES_WITHOUT_PAYLOAD: dict[str, type[steps.InterpreterEvent | events.DecisionCancelled]] = {
    "step_started": steps.StepStarted,
    "rejected": steps.OutputRejected,
    "undo_started": steps.UndoStarted,
    "undone": steps.UndoSucceeded,
    "undo_failed": steps.UndoFailed,
    "decision_cancelled": events.DecisionCancelled,
}
_KINDS_WITHOUT_PAYLOAD: dict[type, str] = {
    cls: kind for kind, cls in _TYPES_WITHOUT_PAYLOAD.items()
}


def encode_event(event: Event) -> EncodedEvent:
    key, time = "".join(event.key), event.time
    # The three events of an ordinary step come first.
    if type(event) is steps.StepStarted:
        return "step_started", key, time, {}
    if type(event) is events.CallFinished:
        return "call", key, time, encode_call_result(event.result, _encode_call(event.call))
    if type(event) is steps.StepFinished:
        return "step" if len(event.key) == 1 else "inner", key, time, event.summary.to_dict()
    if kind := _KINDS_WITHOUT_PAYLOAD.get(type(event)):
        return kind, key, time, {}
    payload: JsonObject
    match event:
        case events.CallStarted(call=call):
            kind, payload = "start", _encode_call(call)
        case events.DecisionRequested(call=call, reason=reason, text=text):
            kind, payload = "question", _encode_call(call) | {"reason": str(reason), "text": text}
        case events.DecisionMade(call=call, result=decision):
            payload = _encode_call(call) | {"verdict": str(decision.verdict), "by": decision.by}
            payload |= _drop_none(output=decision.output, reused=decision.is_reused or None)
            kind = "decision"
        case events.RequestFinished(result=results.DeadlineReached(seconds)):
            kind, payload = "sleep", {"seconds": seconds}
        case events.RequestFinished(result=results.LastGoodLoaded() as loaded):
            kind, payload = "recall", encode_last_good(loaded)
        case events.RequestFinished():
            kind, payload = "remember", {}
        case steps.BranchFinished(step=step, cause=cause, used=used, note=note, error=error):
            kind, payload = "branch", {"step": step, "cause": cause, "used": used}
            payload |= _drop_none(note=note, error=error and error.to_dict())
        case events.CancelRequested(message=message, by=by):
            kind, payload = "cancel", {"message": message, "by": by}
        case _:
            assert isinstance(event, events.RunFinished)
            kind, payload = "run_finished", {"status": str(event.status)}
    return kind, key, time, payload


def decode_event(encoded: EncodedEvent) -> Event:
    kind, key_text, time, payload = encoded
    key = StepKey.parse(key_text)
    match kind:
        case "call":
            result = decode_call_result(payload)
            return events.CallFinished(key, time, _decode_call(payload), result)
        case "step" | "inner":
            return steps.StepFinished(key, time, StepSummary(**payload))
        case "start":
            return events.CallStarted(key, time, _decode_call(payload))
        case "question":
            reason, text = WaitReason(payload["reason"]), payload["text"]
            return events.DecisionRequested(key, time, _decode_call(payload), reason, text)
        case "decision":
            verdict, output = Verdict(payload["verdict"]), payload.get("output")
            decision = results.Decision(verdict, payload["by"], output, "reused" in payload)
            return events.DecisionMade(key, time, _decode_call(payload), decision)
        case "sleep":
            return events.RequestFinished(key, time, results.DeadlineReached(payload["seconds"]))
        case "recall":
            return events.RequestFinished(key, time, decode_last_good(payload))
        case "remember":
            return events.RequestFinished(key, time, results.LastGoodSaved())
        case "branch":
            error = RunError(**payload["error"]) if "error" in payload else None
            fields = payload["step"], payload["cause"], payload["used"], payload.get("note")
            return steps.BranchFinished(key, time, *fields, error)
        case "cancel":
            return events.CancelRequested(key, time, payload["message"], payload["by"])
        case "run_finished":
            return events.RunFinished(key, time, RunStatus(payload["status"]))
    return _TYPES_WITHOUT_PAYLOAD[kind](key, time)  # type: ignore[call-arg]


def _drop_none(**fields: object) -> JsonObject:
    return {name: value for name, value in fields.items() if value is not None}


def _encode_call(call: CallInfo) -> JsonObject:
    payload = {
        "step": call.step,
        "skill": call.skill,
        "digest": call.digest,
        "arguments": call.arguments,
    }
    if call.purpose != "work":
        payload["purpose"] = call.purpose
    if call.is_once:
        payload["effect"] = "once"
    return payload


def _decode_call(payload: JsonObject) -> CallInfo:
    fields = payload["step"], payload["skill"], payload["digest"], payload["arguments"]
    return CallInfo(*fields, payload.get("purpose", "work"), "effect" in payload)


def encode_call_result(result: CallResult, payload: JsonObject) -> JsonObject:
    """Add the fields of `result` to `payload`, and return it."""
    if isinstance(result, results.CallSucceeded):
        payload["output"] = result.output
        if result.incomplete or result.files or result.usage or result.reused_from:
            payload |= _drop_none(
                wrote=list(result.written_paths) or None,
                files=[file.to_dict() for file in result.files] or None,
                incomplete=list(map(list, result.incomplete)) or None,
                usage=result.usage and result.usage.to_dict(),
                reused=result.reused_from,
            )
    elif isinstance(result, results.CallFailed):
        error = _drop_none(retry_after=result.retry_after, refused=result.is_rejected or None)
        payload["error"] = {"code": result.code, "message": result.message, **error}
        usage, inherited_from = result.usage and result.usage.to_dict(), result.inherited_from
        payload |= _drop_none(traceback=result.traceback, usage=usage, takes_over=inherited_from)
    elif isinstance(result, results.ApprovalRequired):
        payload["hold"] = [result.topic, result.prompt]
    else:
        payload["withdrawn"] = True
    if result.seconds is not None:
        payload["seconds"] = result.seconds
    return payload


def decode_call_result(payload: JsonObject) -> CallResult:
    get, seconds = payload.get, payload.get("seconds")
    usage = Usage(**payload["usage"]) if "usage" in payload else None
    if "output" in payload:
        written, incomplete = get("wrote", ()), list(map(tuple, get("incomplete", ())))
        files = [FileRef(**file) for file in get("files", ())] or list(map(FileRef, written))
        output, reused_from = payload["output"], get("reused")
        return results.CallSucceeded(
            output, incomplete, written, files, usage, reused_from, seconds
        )
    if error := get("error"):
        fields = error["code"], error["message"], error.get("retry_after"), "refused" in error
        return results.CallFailed(*fields, get("traceback"), usage, get("takes_over"), seconds)
    if hold := get("hold"):
        return results.ApprovalRequired(hold[0], hold[1], seconds)
    return results.CallCancelled(seconds)


def encode_last_good(loaded: results.LastGoodLoaded) -> JsonObject:
    return {"kept": loaded.value.to_dict(), "age": loaded.age} if loaded.value else {}


def decode_last_good(payload: JsonObject) -> results.LastGoodLoaded:
    value = results.LastGoodValue(**payload["kept"]) if payload else None
    return results.LastGoodLoaded(value, payload.get("age", 0.0))
