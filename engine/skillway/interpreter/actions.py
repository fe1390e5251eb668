"""A body with its inner modifiers: retry, timeout, expect, confidence and undo."""

from __future__ import annotations

from collections.abc import Awaitable
from dataclasses import replace
from functools import partial
from zlib import crc32

from skillway.common.confidence import parse_confidence
from skillway.common.errors import SkillError
from skillway.interpreter.calls import CallOptions, call_skill
from skillway.interpreter.events import OutputRejected, UndoFailed, UndoStarted, UndoSucceeded
from skillway.interpreter.frame import Frame
from skillway.interpreter.provenance import Provenance
from skillway.interpreter.requests import OUTCOME_UNKNOWN, Wait, WaitReason
from skillway.interpreter.scheduler import Scope, Timeout
from skillway.interpreter.state import Cancelled, StepError, StepResult, StepState
from skillway.interpreter.undo_log import UndoEntry, UndoLog
from skillway.language.plan import Action, CasesBody, RetryPolicy, SkillCall, StepGroup, ValueBody
from skillway.language.templates import Expression

_JITTER = 0.25


async def run_action(
    action: Action, frame: Frame, options: CallOptions, state: StepState | None = None
) -> StepResult:
    """Run `action` with its retries, counting the attempts in `state`."""
    retry, attempt_number, attempt_frame = action.retry, 1, frame
    if retry and OUTCOME_UNKNOWN in retry.errors:
        options.handles_unknown = True
    while True:
        if state:
            state.attempts += 1
        try:
            if frame.run.overrides:
                await raise_injected_fault(attempt_frame)
            return await _run_attempt(action, attempt_frame, options)
        except StepError as error:
            if (
                retry is None
                or attempt_number >= retry.attempts
                or error.code not in retry.errors
                or frame.scope.cancel_reason
                or (error.is_rejected and _has_matching_branch(error, frame))
            ):
                raise
            if frame.undo_log.forbids_repeating(accepts_unknown=OUTCOME_UNKNOWN in retry.errors):
                reason = 'a "once" call has happened and is not undone'
                error.notes.append(f'"{frame.label}" was not retried: {reason}.')
                raise
            backoff = _compute_backoff(retry, attempt_number, attempt_frame)
            delay = max(backoff, error.retry_after or 0)
        scheduler, key = frame.run.scheduler, attempt_frame.key.with_suffix("delay")
        wait = Wait(key, WaitReason.DELAY, delay, scheduler.now + delay)
        await scheduler.send_request(wait, frame.scope)
        attempt_number += 1
        attempt_frame = frame.create_child(frame.key.with_attempt(attempt_number))


async def raise_injected_fault(frame: Frame) -> None:
    overrides = frame.run.overrides
    if overrides and (selector := overrides.faults.find_selector(frame.key)):
        code = overrides.faults[selector]
        if overrides.delays_faults:
            wait = Wait(frame.key.with_suffix("fault"), WaitReason.DELAY, 0)
            await frame.run.scheduler.send_request(wait, frame.scope)
        raise frame.create_error(code, "this step was told to fail")


def _has_matching_branch(error: StepError, frame: Frame) -> bool:
    steps = frame.steps_with_fallback
    return any(branch.matches_code(error.code) for step in steps for branch in step.fallback)


def _compute_backoff(retry: RetryPolicy, attempt_number: int, frame: Frame) -> float:
    jitter = 1 + _JITTER * (crc32(f"{frame.run.id}{frame.key}".encode()) / 2**32)
    return min(retry.max_delay, retry.delay * 2.0 ** min(attempt_number - 1, 60) * jitter)


def _run_attempt(action: Action, frame: Frame, options: CallOptions) -> Awaitable[StepResult]:
    """Return the coroutine without awaiting it, saving one stack frame per step."""
    if action.timeout:
        options.timeout = min(action.timeout, options.timeout or action.timeout)
    if action.undo or action.expect or action.confidence is not None:
        return _run_and_validate(action, frame, options)
    return _run_body(action, frame, options)


async def _run_and_validate(action: Action, frame: Frame, options: CallOptions) -> StepResult:
    options.has_undo |= action.undo is not None
    options.reads_output |= any(path[0] == "output" for path in action.post_references)
    entries, start_index = frame.undo_log.entries, len(frame.undo_log.entries)
    result = await _run_body(action, frame, options)
    output_frame = frame.create_child(frame.key, output=result.output)
    output_frame.provenance = result.provenance
    if action.undo:
        has_once_effect = UndoLog(entries[start_index:]).has_once_effect
        compensate = partial(_run_undo, action.undo, output_frame)
        entries[start_index:] = [UndoEntry(has_once_effect, compensate)]
    try:
        if action.expect and not output_frame.evaluate_condition(action.expect):
            message = f"the output does not meet: {action.expect.text}"
            raise frame.create_error("INVALID_OUTPUT", message)
    except StepError:
        frame.run.scheduler.host.emit_event(OutputRejected(frame.key, frame.run.scheduler.now))
        await run_undos(UndoLog(entries[start_index:]), frame)
        raise
    if action.confidence is not None:
        note = output_frame.render_text(action.note) if action.note else None
        confidence = evaluate_confidence(action.confidence, output_frame)
        result.provenance &= Provenance(confidence, reason=note if confidence < 1 else None)
    return result


def evaluate_confidence(confidence: float | Expression, frame: Frame) -> float:
    if not isinstance(confidence, Expression):
        return confidence
    try:
        return parse_confidence(frame.render_value(confidence))
    except ValueError as error:
        raise frame.create_error("EXPRESSION_ERROR", str(confidence.make_error(error))) from None


def select_case(cases: CasesBody, frame: Frame) -> tuple[Action, Frame]:
    """The first matching case, and a frame with the provenance of the evaluated conditions."""
    case_frame = frame.copy()
    for number, case in enumerate(cases.cases, 1):
        case_frame.key = frame.key.with_case(number)
        case_frame.provenance = case_frame.join_provenance(case.control_dependencies)
        if case.condition is None or frame.evaluate_condition(case.condition):
            break
    return case.action, case_frame


def _run_body(action: Action, frame: Frame, options: CallOptions) -> Awaitable[StepResult]:
    body = action.body
    if isinstance(body, CasesBody):
        # A copy, so that one case's options do not leak into the next attempt.
        return run_action(*select_case(body, frame), replace(options))
    provenance = (
        frame.join_provenance(action.data_dependencies)
        if action.data_dependencies
        else frame.provenance
    )
    if isinstance(body, SkillCall):
        overrides = frame.run.overrides
        if overrides and (reason := overrides.disabled.get(body.signature.name)):
            raise StepError("UNAVAILABLE", reason, frame.label, is_rejected=True)
        if provenance is not frame.provenance:
            frame = frame.copy()
            frame.provenance = provenance
        if body.workflow is None:
            return call_skill(body, frame, options)
    return _run_inline_body(body, frame, provenance, options.timeout)


async def _run_inline_body(
    body: SkillCall | StepGroup | ValueBody,
    frame: Frame,
    provenance: Provenance,
    timeout: float | None,
) -> StepResult:
    """Run a body that the interpreter evaluates itself: a value, a group or a workflow call."""
    overrides = frame.run.overrides
    if overrides and (selector := overrides.mocks.find_selector(frame.key)):
        return StepResult(overrides.mocks[selector], provenance)
    if isinstance(body, ValueBody):
        return StepResult(frame.render_value(body.template, check_size=True), provenance)
    result = await _run_composite(body, frame, timeout)
    return StepResult(result.output, provenance & result.provenance)


async def _run_composite(
    body: SkillCall | StepGroup, frame: Frame, timeout: float | None
) -> StepResult:
    run, inner = frame.run, frame.copy()
    # A separate log, so that an inner unknown outcome is not attributed to this step's own call.
    inner.undo_log = UndoLog()
    with Scope(run.scheduler, frame.scope) as inner.scope:
        timeout_error = None
        if timeout:
            message = f"{frame.label} took longer than {timeout:g}s"
            timeout_error = StepError("TIMEOUT", message, frame.label)
            on_timeout = partial(inner.scope.cancel, timeout_error)
            inner.scope.timeout = Timeout(run.scheduler, frame.key, timeout, on_timeout)
        try:
            if isinstance(body, StepGroup):
                return await run.run_group(body, inner)
            return await _call_workflow(body, inner)
        except Cancelled:
            is_timeout = inner.scope.cancel_reason is timeout_error
            if timeout_error and is_timeout and frame.scope.cancel_reason is None:
                raise timeout_error from None
            raise
        finally:
            if inner.undo_log.entries:
                frame.undo_log.entries.append(inner.undo_log)


async def _call_workflow(call: SkillCall, frame: Frame) -> StepResult:
    assert call.workflow is not None
    try:
        inputs = call.workflow.bind_inputs(frame.render_value(call.arguments))
    except SkillError as error:
        raise frame.create_error(error.code, error.message) from None
    frame.names = {"inputs": inputs, "run": frame.names["run"]}
    frame.key = frame.key.with_called_workflow()
    frame.workflow_stack += (call.signature,)
    return await frame.run.run_root(call.workflow.root, frame)


async def run_undos(undo_log: UndoLog, frame: Frame) -> None:
    """Undos are shielded from cancellation, and a failing one does not stop the others."""
    if undo_log.entries:
        scheduler = frame.run.scheduler
        await undo_log.undo(scheduler, Scope(scheduler, frame.scope, shielded=True))


async def _run_undo(undo: Action, output_frame: Frame, scope: Scope) -> bool:
    run, key, scheduler = output_frame.run, output_frame.key, output_frame.run.scheduler
    frame = output_frame.create_child(key.with_suffix("undo"))
    frame.scope, frame.undo_log = scope, UndoLog()
    frame.purpose, frame.steps_with_fallback = "undo", ()
    scheduler.host.emit_event(UndoStarted(key, scheduler.now))
    while run.unknown_outcome_count and output_frame.purpose != "undo":
        await frame.await_without_timeouts(scheduler.park_fiber(run.blocked_undos))
    try:
        await run_action(undo, frame, CallOptions())
    except StepError as error:
        run.cleanup_errors.append(error)
        scheduler.host.emit_event(UndoFailed(key, scheduler.now))
        return False
    run.undo_counts[key.identity] += 1
    scheduler.host.emit_event(UndoSucceeded(key, scheduler.now))
    return True
