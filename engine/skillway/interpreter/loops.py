"""A step's outer modifiers: `if`, `foreach` and `repeat`."""

from __future__ import annotations

from collections.abc import Awaitable
from itertools import takewhile

from skillway.common.values import describe_value
from skillway.interpreter.actions import run_action
from skillway.interpreter.calls import CallOptions
from skillway.interpreter.concurrency import run_concurrently
from skillway.interpreter.fallbacks import run_with_fallback
from skillway.interpreter.frame import Frame
from skillway.interpreter.provenance import MODEL_WRITTEN
from skillway.interpreter.scheduler import Scope
from skillway.interpreter.state import Cancelled, StepError, StepResult, StepState
from skillway.interpreter.undo_log import ConcurrentUndoLog, UndoLog
from skillway.language.expressions.evaluator import Variables
from skillway.language.plan import ForeachLoop, RepeatLoop, Step


def run_step(step: Step, frame: Frame, state: StepState) -> Awaitable[StepResult]:
    """`frame` belongs to this step, and is mutated."""
    if step.condition or step.loop:
        frame.provenance = frame.join_provenance(step.control_dependencies)
    for step_id in step.indirect_dependencies:
        if frame.visible_steps[step_id].provenance.model_written:
            frame.provenance &= MODEL_WRITTEN
    if step.condition and not frame.evaluate_condition(step.condition):
        return _skip_step(frame)
    if step.loop:
        return _run_foreach(step, step.loop, frame, state)
    return _run_item(step, frame, state)


async def _skip_step(frame: Frame) -> StepResult:
    return StepResult(None, frame.provenance, is_skipped=True)


def _run_item(step: Step, frame: Frame, state: StepState) -> Awaitable[StepResult]:
    if step.repeat:
        return _run_repeat(step, step.repeat, frame, state)
    if step.fallback or step.approval or step.min_confidence is not None:
        return run_with_fallback(step, frame, state)
    return run_action(step.action, frame, CallOptions(), state)


def _create_item_frame(frame: Frame, index: int, names: Variables) -> Frame:
    item_frame = frame.copy()
    item_frame.key = frame.key.with_item(index)
    item_frame.path += item_frame.key[-1]
    item_frame.names = frame.names | names
    item_frame.undo_log = UndoLog()
    return item_frame


def cancel_siblings(error: StepError, scope: Scope) -> StepError | None:
    """Cancel `scope` because of `error`. Returns `error` if it is the scope's first."""
    if scope.cancel_reason:
        return None
    scope.cancel(StepError("CANCELLED", f'step "{error.step}" failed', error.step))
    return error


async def _run_foreach(step: Step, loop: ForeachLoop, frame: Frame, state: StepState) -> StepResult:
    items = frame.render_value(loop.items)
    if type(items) is not list:
        message = f'"foreach" needs a list, not {describe_value(items)}'
        raise frame.create_error("EXPRESSION_ERROR", message)
    loop_result = StepResult([None] * len(items), frame.provenance)
    undo_log = ConcurrentUndoLog(concurrency=loop.concurrency)
    # Only results that add provenance are retained.
    results_to_join: dict[int, StepResult] = {}
    first_error: StepError | None = None
    state.item_count = len(items)

    async def run_index(index: int) -> None:
        nonlocal first_error
        names = {loop.item_name: items[index], "index": index}
        item_frame = _create_item_frame(frame, index, names)
        item_frame.scope = scope
        try:
            result = await _run_item(step, item_frame, state)
        except StepError as error:
            first_error = cancel_siblings(error, scope) or first_error
        except Cancelled:
            pass
        else:
            loop_result.output[index] = result.output
            state.finished_item_count += 1
            if result.provenance is not frame.provenance:
                results_to_join[index] = result
        if item_frame.undo_log.entries:
            undo_log.logs[index] = item_frame.undo_log

    with Scope(frame.run.scheduler, frame.scope) as scope:
        indexes = takewhile(lambda _: scope.cancel_reason is None, range(len(items)))
        concurrency = min(loop.concurrency, len(items))
        await run_concurrently(frame.run.scheduler, indexes, concurrency, run_index)
    if undo_log.logs:
        frame.undo_log.entries.append(undo_log)
    if first_error or state.finished_item_count < len(items):
        raise first_error or Cancelled
    state.failed_items = []
    for index, result in sorted(results_to_join.items()):
        loop_result.provenance &= result.provenance
        if result.error:
            error = result.error.to_dict()
            state.failed_items.append({"index": index, "item": items[index], "error": error})
    return loop_result


async def _run_repeat(step: Step, repeat: RepeatLoop, frame: Frame, state: StepState) -> StepResult:
    loop_result = StepResult([], frame.provenance)
    frame = frame.copy()
    frame.names = {name: value for name, value in frame.names.items() if name != "previous"}
    frame.is_output_read = True
    for index in range(repeat.max_iterations):
        if frame.scope.cancel_reason:
            raise Cancelled
        round_frame = _create_item_frame(frame, index, {"index": index})
        if index:
            round_frame.names["previous"] = loop_result.output[-1]
        if step.reads_previous:
            round_frame.provenance = loop_result.provenance
        try:
            result = await run_with_fallback(step, round_frame, state)
        finally:
            if round_frame.undo_log.entries:
                frame.undo_log.entries.append(round_frame.undo_log)
        loop_result.output.append(result.output)
        loop_result.provenance &= result.provenance
        loop_result.error = result.error or loop_result.error
        if _is_last_round(repeat, round_frame, result):
            return loop_result
    count = repeat.max_iterations
    message = f'"{repeat.until.text}" still did not hold after {count} rounds; raise "max"'
    raise frame.create_error("TOO_LARGE", message)


def _is_last_round(repeat: RepeatLoop, frame: Frame, result: StepResult) -> bool:
    try:
        return frame.create_child(frame.key, output=result.output).evaluate_condition(repeat.until)
    except StepError:
        # A skipped round has no output, such as a cursor, for the next round to use.
        if result.is_skipped:
            return True
        raise
