"""A group: its steps in dependency order, then its outputs or its undos, then `finally`."""

from __future__ import annotations

from functools import partial

from skillway.common.status import StepStatus
from skillway.interpreter.actions import run_undos
from skillway.interpreter.concurrency import run_in_dependency_order
from skillway.interpreter.events import StepFinished, StepStarted
from skillway.interpreter.frame import Frame
from skillway.interpreter.loops import cancel_siblings, run_step
from skillway.interpreter.provenance import join_provenances
from skillway.interpreter.scheduler import Scope
from skillway.interpreter.state import Cancelled, StepError, StepResult, StepState
from skillway.interpreter.undo_log import ConcurrentUndoLog, UndoLog
from skillway.language.plan import Step, StepGraph, StepGroup

# Python 3.11 takes 100 ns to look up an enum member, so those of an ordinary step are bound here.
_RUNNING, _OK = StepStatus.RUNNING, StepStatus.OK
_ALWAYS_EMITTED = (StepStatus.FAILED, StepStatus.DEGRADED)


async def run_group(group: StepGroup, frame: Frame) -> StepResult:
    return await _GroupRun(group, frame).run()


class _GroupRun:
    def __init__(self, group: StepGroup, outer: Frame) -> None:
        self._group = group
        self._frame = frame = outer.copy()
        self._states = {step_id: StepState() for step_id in group.steps}
        self._error: StepError | None = None
        self._deduplicates_events = outer.key.is_in_loop and not outer.key.is_retry
        if not outer.path:
            outer.run.top_level_steps.update(self._states)
        # The outer steps that it reads have all finished, so their state can be copied in.
        outer_states = {name: outer.visible_steps[name] for name in group.external_step_ids}
        frame.visible_steps = outer_states | self._states
        frame.names = outer.names | {"steps": {}, "outcome": {}}
        for step_id in group.external_step_ids:
            self._publish_step(step_id)

    async def run(self) -> StepResult:
        group, frame, states = self._group, self._frame, self._states.values()
        scheduler, outer_scope, output = frame.run.scheduler, frame.scope, None
        with Scope(scheduler, outer_scope) as frame.scope:
            await self._run_graph(group.graph)
        stop_reason = self._error or outer_scope.cancel_reason
        if not stop_reason:
            try:
                output = frame.render_value(group.outputs, check_size=True)
            except StepError as error:
                stop_reason = self._error = error
        if stop_reason:
            await run_undos(frame.undo_log, frame)
        if group.finally_graph.steps:
            frame.names = frame.names | {"error": stop_reason and stop_reason.to_dict()}
            frame.scope = Scope(scheduler, outer_scope, shielded=True)
            frame.purpose = "undo" if frame.purpose == "undo" else "finally"
            await self._run_graph(group.finally_graph)
            if stop_reason is None:
                self._error = next(filter(None, (state.error for state in states)), None)
        if self._error:
            raise self._error
        if stop_reason:
            raise Cancelled
        provenance = join_provenances(state.provenance for state in states)
        return StepResult(output, frame.provenance & provenance)

    async def _run_graph(self, graph: StepGraph) -> None:
        undo_log, frame = ConcurrentUndoLog(graph), self._frame
        work = partial(self._run_step, graph, undo_log)
        scheduler = frame.run.scheduler
        await run_in_dependency_order(scheduler, graph.dependencies, graph.dependents, work)
        if undo_log.logs:
            frame.undo_log.entries.append(undo_log)

    async def _run_step(self, graph: StepGraph, undo_log: ConcurrentUndoLog, step_id: str) -> None:
        if self._frame.scope.cancel_reason is not None:
            self._publish_step(step_id)
            return
        step, state, frame = graph.steps[step_id], self._states[step_id], self._frame.copy()
        frame.key = key = frame.key.with_step(step_id)
        frame.path = f"{frame.path}/{step_id}" if frame.path else step_id
        frame.undo_log = UndoLog()
        frame.is_output_read = step_id in self._group.referenced_outputs
        scheduler = frame.run.scheduler
        state.status, state.start_time = _RUNNING, scheduler.now
        if not (self._deduplicates_events and self._is_duplicate(step, state.status)):
            scheduler.host.emit_event(StepStarted(key, scheduler.now))
        try:
            result = state.result = await run_step(step, frame, state)
        except Cancelled:
            state.status = StepStatus.CANCELLED
        except StepError as error:
            state.status, state.error = StepStatus.FAILED, error
            if graph is self._group.finally_graph:
                frame.run.cleanup_errors.append(error)
            else:
                self._error = cancel_siblings(error, self._frame.scope) or self._error
        else:
            status = StepStatus.DEGRADED if result.provenance.degraded else _OK
            state.status = StepStatus.SKIPPED if result.is_skipped else status
        if not (self._deduplicates_events and self._is_duplicate(step, state.status)):
            now = scheduler.now
            scheduler.host.emit_event(StepFinished(key, now, state.to_summary(now)))
        if frame.undo_log.entries:
            undo_log.logs[step_id] = frame.undo_log
        self._publish_step(step_id)

    def _is_duplicate(self, step: Step, status: StepStatus) -> bool:
        """Whether an earlier item of the loop has emitted `status` for `step`."""
        emitted_statuses = self._frame.run.emitted_statuses
        if (step, status) in emitted_statuses:
            return status not in _ALWAYS_EMITTED
        emitted_statuses.add((step, status))
        return False

    def _publish_step(self, step_id: str) -> None:
        """Expose a finished step to expressions."""
        state, names = self._frame.visible_steps[step_id], self._frame.names
        if state.result and not state.result.is_skipped:
            names["steps"][step_id] = state.result.output
        if step_id in self._group.referenced_outcomes:
            names["outcome"][step_id] = state.to_dict()
