"""One attempt of a skill call, with the decisions that can precede and follow it."""

from __future__ import annotations

from dataclasses import dataclass

from skillway.common.confidence import Degradation
from skillway.interpreter.frame import Frame
from skillway.interpreter.keys import StepKey
from skillway.interpreter.provenance import MODEL_WRITTEN, create_degraded
from skillway.interpreter.requests import (
    OUTCOME_UNKNOWN,
    ApprovalRequired,
    CallCancelled,
    CallFailed,
    CallResult,
    CallSkill,
    CallSucceeded,
    Decision,
    Prompt,
    Verdict,
    Wait,
    WaitReason,
)
from skillway.interpreter.scheduler import Scope
from skillway.interpreter.state import Cancelled, StepError, StepResult
from skillway.interpreter.undo_log import UndoEntry
from skillway.language.plan import SkillCall


@dataclass(slots=True)
class CallOptions:
    """The settings that the enclosing modifiers apply to a call."""

    timeout: float | None = None
    has_undo: bool = False
    #: Whether the step's own retry or one of its branches names `OUTCOME_UNKNOWN`.
    handles_unknown: bool = False
    reads_output: bool = False
    #: An approval also applies to later attempts.
    approved_topics: frozenset[str] = frozenset()


async def call_skill(call: SkillCall, frame: Frame, options: CallOptions) -> StepResult:
    signature, run, key = call.signature, frame.run, frame.key
    arguments, is_once = frame.render_value(call.arguments), signature.effect == "once"
    generation = reissue_count = 0
    if run.undo_counts:
        generation = sum(run.undo_counts[outer] for outer in key.identity.iter_enclosing_keys())
    while True:
        request = CallSkill(
            key,
            frame.path,
            call,
            arguments,
            options.timeout or signature.timeout,
            frame.provenance,
            is_once or options.has_undo,
            frame.purpose,
            frame.workflow_stack,
            options.approved_topics,
            generation,
            frame.purpose != "undo" and (frame.is_output_read or options.reads_output),
        )
        result: CallResult | None = await run.scheduler.send_request(request, frame.scope)
        if is_once and isinstance(result, CallFailed) and result.code == OUTCOME_UNKNOWN:
            result = await _resolve_unknown_outcome(request, result, frame, options)
        if isinstance(result, CallSucceeded):
            if is_once:
                frame.undo_log.entries.append(UndoEntry(has_once_effect=True))
            provenance = frame.provenance
            if signature.model_written:
                provenance &= MODEL_WRITTEN
            for confidence, note in result.incomplete:
                reason = Degradation(frame.path, "INCOMPLETE", signature.name, confidence, note)
                provenance &= create_degraded(reason)
            return StepResult(result.output, provenance)
        if isinstance(result, CallFailed):
            code, message = result.code, result.message
            raise StepError(code, message, frame.path, result.retry_after, result.is_rejected)
        if isinstance(result, CallCancelled):
            raise Cancelled
        if isinstance(result, ApprovalRequired):
            prompt = Prompt(frame.path, result.prompt, arguments, frame.provenance, signature)
            await require_approval(key.with_suffix("hold"), prompt, frame)
            options.approved_topics |= {result.topic}
        reissue_count += 1
        key = frame.key.with_reissue(reissue_count)


async def _await_decision(wait: Wait, frame: Frame, scope: Scope | None) -> Decision:
    decision = await frame.await_without_timeouts(frame.run.scheduler.send_request(wait, scope))
    assert isinstance(decision, Decision)
    return decision


async def require_approval(
    key: StepKey, prompt: Prompt, frame: Frame, timeout: float | None = None
) -> None:
    wait = Wait(key, WaitReason.APPROVAL, timeout or None, prompt=prompt)
    decision, subject = await _await_decision(wait, frame, frame.scope), f'step "{frame.path}"'
    if decision.verdict is Verdict.EXPIRE:
        raise frame.create_error("APPROVAL_DENIED", f"approval for {subject} timed out")
    if decision.verdict is not Verdict.APPROVE:
        message = f'approval for {subject} was denied by "{decision.by}"'
        raise frame.create_error("APPROVAL_DENIED", message)


async def _resolve_unknown_outcome(
    request: CallSkill, result: CallFailed, frame: Frame, options: CallOptions
) -> CallResult | None:
    """The result to assume for a call that may have taken effect, or None to reissue it."""
    if options.handles_unknown:
        frame.undo_log.entries.append(UndoEntry(has_once_effect=True, is_outcome_unknown=True))
        return result
    run, signature = frame.run, request.call.signature
    prompt = Prompt(frame.path, result.message, request.arguments, frame.provenance, signature)
    prompt.needs_output = request.needs_output
    wait = Wait(request.key.with_suffix("doubt"), WaitReason.OUTCOME_UNKNOWN, prompt=prompt)
    run.unknown_outcome_count += 1
    # This wait has no scope, so it survives cancellation: what to undo depends on the decision.
    decision = await _await_decision(wait, frame, None)
    run.unknown_outcome_count -= 1
    while run.blocked_undos and not run.unknown_outcome_count:
        run.scheduler.schedule_fiber(run.blocked_undos.pop(0))
    if decision.verdict is Verdict.DONE:
        return CallSucceeded(decision.output)
    if decision.verdict is Verdict.FAILED:
        run.has_generated_error = True
        return CallFailed("NOT_DONE", f'"{decision.by}" reported that the call did not happen')
    return None
