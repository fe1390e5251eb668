"""The context of one unit of work, and the state that a run's frames share."""

from __future__ import annotations

from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from skillway.authoring.signature import Signature
from skillway.common.status import StepStatus
from skillway.interpreter.keys import StepKey
from skillway.interpreter.overrides import StepOverrides
from skillway.interpreter.provenance import Provenance
from skillway.interpreter.requests import Purpose
from skillway.interpreter.scheduler import Fiber, Scheduler, Scope
from skillway.interpreter.state import StepError, StepResult, StepState
from skillway.interpreter.undo_log import UndoLog
from skillway.language.expressions.evaluator import Variables
from skillway.language.expressions.operations import (
    ExpressionError,
    enforce_size_limit,
    measure_size,
)
from skillway.language.plan import Step, StepGroup
from skillway.language.templates import Expression, Template

T = TypeVar("T")


@dataclass(slots=True)
class RunState:
    id: str
    scheduler: Scheduler
    #: Injected because steps and groups are mutually recursive, and imports may not be.
    run_group: Callable[[StepGroup, Frame], Awaitable[StepResult]]
    run_root: Callable[[Step, Frame], Awaitable[StepResult]]
    overrides: StepOverrides | None
    top_level_steps: dict[str, StepState] = field(default_factory=dict)
    cleanup_errors: list[StepError] = field(default_factory=list)
    #: The statuses already emitted for each step inside a loop.
    emitted_statuses: set[tuple[Step, StepStatus]] = field(default_factory=set)
    undo_counts: Counter[StepKey] = field(default_factory=Counter)
    #: The number of calls whose outcome is unknown, and the undos that they block.
    unknown_outcome_count: int = 0
    blocked_undos: list[Fiber] = field(default_factory=list)
    #: Whether the interpreter has worded an error message, which arguments may now contain.
    has_generated_error: bool = False


@dataclass(slots=True)
class Frame:
    run: RunState
    key: StepKey
    #: The step's path as users see it, such as `each[3]/fetch`.
    path: str
    names: Variables
    visible_steps: dict[str, StepState]
    scope: Scope
    #: The provenance of the conditions and inputs that led here.
    provenance: Provenance
    undo_log: UndoLog
    workflow_stack: tuple[Signature, ...]
    purpose: Purpose = "work"
    #: Whether an expression reads the output of the enclosing step.
    is_output_read: bool = False
    #: The enclosing steps whose fallback branches can handle an error from here.
    steps_with_fallback: tuple[Step, ...] = ()

    def copy(self) -> Frame:
        # `dataclasses.replace` takes five times as long.
        return Frame(
            self.run,
            self.key,
            self.path,
            self.names,
            self.visible_steps,
            self.scope,
            self.provenance,
            self.undo_log,
            self.workflow_stack,
            self.purpose,
            self.is_output_read,
            self.steps_with_fallback,
        )

    def create_child(self, key: StepKey, **names: Any) -> Frame:
        """A copy with another `key`, and with `names` added to the expression scope."""
        frame = self.copy()
        frame.key = key
        if names:
            frame.names = self.names | names
        return frame

    @property
    def label(self) -> str:
        """The step's path or, at the top level, the workflow's name."""
        return self.path or self.workflow_stack[0].name

    def create_error(self, code: str, message: str) -> StepError:
        self.run.has_generated_error = True
        return StepError(code, message, self.label)

    def join_provenance(self, step_ids: Iterable[str]) -> Provenance:
        provenance = self.provenance
        for step_id in step_ids:
            result = self.visible_steps[step_id].result
            if result and result.provenance is not provenance:
                provenance &= result.provenance
        return provenance

    def render_value(self, template: Template, *, check_size: bool = False) -> Any:
        """Pass `check_size` for a step's output, so that it cannot double from step to step."""
        try:
            value = template.render(self.names)
            if check_size:
                enforce_size_limit(measure_size(value))
        except ExpressionError as error:
            raise self.create_error("EXPRESSION_ERROR", str(error)) from None
        return value

    def render_text(self, template: Template) -> str:
        value = self.render_value(template)
        return "" if value is None else str(value)

    def evaluate_condition(self, condition: Expression) -> bool:
        try:
            return condition.evaluate_condition(self.names)
        except ExpressionError as error:
            raise self.create_error("EXPRESSION_ERROR", str(error)) from None

    async def await_without_timeouts(self, awaitable: Awaitable[T]) -> T:
        """Await a person's decision with every enclosing timeout paused."""
        timeouts = self.scope.list_timeouts()
        for timeout in timeouts:
            timeout.pause()
        try:
            return await awaitable
        finally:
            for timeout in timeouts:
                timeout.resume()
