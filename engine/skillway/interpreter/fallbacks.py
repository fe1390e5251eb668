"""One item or round of a step: its preconditions, its action and its fallback branches."""

from __future__ import annotations

from typing import Any

from skillway.common.confidence import Degradation, get_confidence_tag
from skillway.common.values import JsonObject
from skillway.interpreter.actions import (
    evaluate_confidence,
    raise_injected_fault,
    run_action,
    select_case,
)
from skillway.interpreter.calls import CallOptions, require_approval
from skillway.interpreter.events import BranchFinished
from skillway.interpreter.frame import Frame
from skillway.interpreter.keys import ROOT_BRANCH
from skillway.interpreter.provenance import Provenance, create_degraded
from skillway.interpreter.requests import (
    EFFECT_TOPIC,
    OUTCOME_UNKNOWN,
    LastGoodLoaded,
    LastGoodValue,
    LoadLastGood,
    Prompt,
    SaveLastGood,
)
from skillway.interpreter.state import StepError, StepResult, StepState
from skillway.interpreter.undo_log import UndoLog
from skillway.language.expressions.evaluator import compile_path
from skillway.language.expressions.operations import MissingKeyError
from skillway.language.expressions.tree import format_path
from skillway.language.plan import (
    Action,
    CasesBody,
    FallbackBranch,
    LastGoodLookup,
    SkillCall,
    Step,
    ValueBody,
)

_DEFAULT_NOTES = {
    "last_good": "its last good value was used",
    "skip": "it was left out",
    "value": "a substitute value was used",
    "steps": "other steps stood in for it",
    "cases": "a substitute was used",
}


async def run_with_fallback(step: Step, frame: Frame, state: StepState | None = None) -> StepResult:
    options, action_frame = CallOptions(), frame
    if step.fallback:
        options.handles_unknown = any(OUTCOME_UNKNOWN in branch.errors for branch in step.fallback)
        action_frame = frame.copy()
        action_frame.steps_with_fallback += (step,)
    try:
        if step.min_confidence is not None or step.approval:
            await _check_preconditions(step, frame, options)
        result = await run_action(step.action, action_frame, options, state)
    except StepError as error:
        result = await _run_fallback(step, frame, error)
    if step.fallback and step.last_good_lookups and not result.provenance.degraded:
        await _save_last_good(step, frame, result)
    return result


def _resolve_cases(action: Action, frame: Frame) -> tuple[Action, Provenance]:
    """The action that would run after any `cases` are evaluated, and its input provenance."""
    while isinstance(action.body, CasesBody):
        action, frame = select_case(action.body, frame)
    return action, frame.join_provenance(action.data_dependencies)


def _collect_inputs(action: Action, frame: Frame) -> JsonObject:
    """A call's arguments or, for any other body, the values that it reads."""
    if isinstance(action.body, SkillCall):
        return dict(frame.render_value(action.body.arguments))
    values = {}
    for path in sorted(action.body.references, key=repr):
        try:
            values[format_path(path)] = compile_path(path)(frame.names)
        except MissingKeyError:
            continue
    return values


async def _check_preconditions(step: Step, frame: Frame, options: CallOptions) -> None:
    action, provenance = _resolve_cases(step.action, frame)
    if step.min_confidence is not None and provenance.confidence < step.min_confidence:
        confidences = provenance.confidence, step.min_confidence
        actual, required = (f"{get_confidence_tag(value)} ({value:g})" for value in confidences)
        message = f"its inputs have {actual} confidence; it needs {required}"
        raise frame.create_error("LOW_CONFIDENCE", message)
    if approval := step.approval:
        text, inputs = frame.render_text(approval.text), _collect_inputs(action, frame)
        signature = action.body.signature if isinstance(action.body, SkillCall) else None
        prompt = Prompt(frame.path, text, inputs, provenance, signature, approval.role)
        await require_approval(frame.key.with_suffix("approval"), prompt, frame, approval.timeout)
        options.approved_topics = frozenset({EFFECT_TOPIC})


async def _run_fallback(step: Step, frame: Frame, error: StepError) -> StepResult:
    scheduler, label = frame.run.scheduler, frame.label
    for number, branch in enumerate(step.fallback, 1):
        if frame.scope.cancel_reason or not branch.matches_code(error.code):
            continue
        used, accepts_unknown = get_branch_label(branch), OUTCOME_UNKNOWN in branch.errors
        subject = f'The fallback of "{label}" to {used}'
        is_once = isinstance(branch.handler, Action) and branch.handler.effect == "once"
        if is_once and frame.undo_log.forbids_repeating(accepts_unknown=accepts_unknown):
            error.notes.append(f'{subject} was not tried: a "once" call has happened.')
            continue
        key = frame.key.with_branch(number)
        branch_frame = frame.create_child(key, error=error.to_dict())
        branch_frame.path = frame.path or ROOT_BRANCH
        try:
            result = await _run_branch(step, branch, branch_frame)
            output_frame = branch_frame.create_child(key, output=result.output)
            note = output_frame.render_text(branch.note) if branch.note else ""
            note = note.strip() or _format_default_note(frame, error, used)
            confidence = evaluate_confidence(branch.confidence, output_frame)
        except StepError as branch_error:
            error.notes.append(f"{subject} failed: {branch_error.code}: {branch_error.message}")
            record = branch_error.to_record()
            event = BranchFinished(key, scheduler.now, label, error.code, used, error=record)
            scheduler.host.emit_event(event)
            continue
        scheduler.host.emit_event(BranchFinished(key, scheduler.now, label, error.code, used, note))
        degradation = Degradation(label, error.code, used, confidence, note, result.age)
        result.provenance &= create_degraded(degradation)
        result.error, result.used = error, used
        return result
    raise error


def get_branch_label(branch: FallbackBranch) -> str:
    """The name of the skill that `branch` calls, or else its kind."""
    if not isinstance(branch.handler, Action):
        return "last_good" if branch.handler else "skip"
    body = branch.handler.body
    if isinstance(body, SkillCall):
        return body.signature.name
    return {ValueBody: "value", CasesBody: "cases"}.get(type(body), "steps")


def _format_default_note(frame: Frame, error: StepError, used: str) -> str:
    substitution = _DEFAULT_NOTES.get(used) or f"{used} stood in for it"
    kind = "Step" if frame.path else "Workflow"
    return f'{kind} "{frame.label}" failed with {error.code}, so {substitution}.'


async def _run_branch(step: Step, branch: FallbackBranch, frame: Frame) -> StepResult:
    if not isinstance(branch.handler, Action):
        await raise_injected_fault(frame)
    if branch.handler is None:
        return StepResult(None, frame.provenance, is_skipped=True)
    if isinstance(branch.handler, LastGoodLookup):
        return await _load_last_good(step, branch, branch.handler, frame)
    # A separate log, so that only the branch's own `once` calls can forbid its retry.
    outer_log, frame.undo_log = frame.undo_log, UndoLog()
    try:
        return await run_action(branch.handler, frame, CallOptions())
    finally:
        if frame.undo_log.entries:
            outer_log.entries.append(frame.undo_log)


def _build_cache_key(step: Step, last_good: LastGoodLookup, frame: Frame) -> list[Any]:
    location = [frame.workflow_stack[-1].name, step.static_path]
    if last_good.key:
        return [*location, "key", frame.render_value(last_good.key)]
    body = step.action.body
    body_id = body.signature.name if isinstance(body, SkillCall) else step.action.fingerprint
    return [*location, body_id, _collect_inputs(step.action, frame)]


async def _load_last_good(
    step: Step, branch: FallbackBranch, last_good: LastGoodLookup, frame: Frame
) -> StepResult:
    request = LoadLastGood(frame.key, _build_cache_key(step, last_good, frame), last_good.max_age)
    loaded = await frame.run.scheduler.send_request(request, frame.scope)
    assert isinstance(loaded, LastGoodLoaded)
    if (value := loaded.value) is None:
        raise frame.create_error("NOT_FOUND", "there is no last good value that is recent enough")
    # The value inherits the provenance of its cache key.
    if last_good.key:
        provenance = frame.join_provenance(branch.key_dependencies)
    else:
        provenance = _resolve_cases(step.action, frame)[1]
    provenance &= Provenance(value.confidence, model_written=value.model_written)
    return StepResult(value.output, provenance, age=loaded.age)


async def _save_last_good(step: Step, frame: Frame, result: StepResult) -> None:
    provenance = result.provenance
    value = LastGoodValue(result.output, provenance.confidence, provenance.model_written)
    for index, last_good in enumerate(step.last_good_lookups):
        if last_good.key or all(other.key for other in step.last_good_lookups[:index]):
            key = frame.key.with_suffix(f"keep{index}")
            request = SaveLastGood(key, _build_cache_key(step, last_good, frame), value)
            await frame.run.scheduler.send_request(request, None)
