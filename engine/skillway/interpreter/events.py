"""The events that the interpreter emits. They need no result, and replay does not read them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

from skillway.common.status import RunError, StepSummary
from skillway.interpreter.keys import StepKey


@dataclass(slots=True)
class BaseEvent:
    key: StepKey
    time: float


@dataclass(slots=True)
class StepStarted(BaseEvent):
    """In a loop, emitted only for a step's first item and for retries."""


@dataclass(slots=True)
class StepFinished(BaseEvent):
    """In a loop, omitted for an item that neither fails, degrades nor has a new status."""

    summary: StepSummary


@dataclass(slots=True)
class BranchFinished(BaseEvent):
    """A fallback branch supplied a value (`note` is set) or failed (`error` is set)."""

    step: str
    cause: str
    used: str
    note: str | None = None
    error: RunError | None = None


@dataclass(slots=True)
class OutputRejected(BaseEvent):
    """The output did not satisfy `expect`."""


@dataclass(slots=True)
class UndoStarted(BaseEvent):
    """As in the next two events, `key` is that of the work being undone."""


@dataclass(slots=True)
class UndoSucceeded(BaseEvent):
    pass


@dataclass(slots=True)
class UndoFailed(BaseEvent):
    pass


InterpreterEvent: TypeAlias = (
    StepStarted
    | StepFinished
    | BranchFinished
    | OutputRejected
    | UndoStarted
    | UndoSucceeded
    | UndoFailed
)
