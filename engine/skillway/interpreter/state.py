"""The results, errors and state of steps."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from skillway.common.confidence import get_confidence_tag
from skillway.common.status import RunError, StepStatus, StepSummary
from skillway.common.values import JsonObject
from skillway.interpreter.provenance import FULL, Provenance


@dataclass(eq=False)
class StepError(Exception):
    code: str
    message: str
    step: str
    retry_after: float | None = None
    #: Whether the call was not made because it is disabled or its circuit breaker is open.
    is_rejected: bool = False
    #: Why a retry or a matching branch did not recover from it.
    notes: list[str] = field(default_factory=list)

    def to_record(self) -> RunError:
        return RunError(self.code, self.message, self.step)

    def to_dict(self) -> JsonObject:
        return self.to_record().to_dict()


class Cancelled(Exception):
    """The enclosing scope was cancelled. It is no `StepError`, so nothing retries or hides it."""


@dataclass(slots=True)
class StepResult:
    """The result of a body, a branch or a step."""

    output: Any
    provenance: Provenance
    is_skipped: bool = False
    #: Set by a fallback branch: the error that it handled, what it used, and that value's age.
    error: StepError | None = None
    used: str | None = None
    age: float | None = None


@dataclass(slots=True)
class StepState:
    """The state of one step in one execution of its group."""

    status: StepStatus = StepStatus.NOT_RUN
    result: StepResult | None = None
    error: StepError | None = None
    attempts: int = 0
    start_time: float = 0.0
    #: For `foreach`: the items that a branch handled, and the loop's progress.
    failed_items: list[JsonObject] | None = None
    item_count: int = 0
    finished_item_count: int = 0

    @property
    def provenance(self) -> Provenance:
        return self.result.provenance if self.result else FULL

    def to_dict(self) -> JsonObject:
        """The value of `outcome.ID` in expressions."""
        result = self.result
        error = result.error if result else self.error
        return {
            "status": str(self.status),
            "confidence": result.provenance.confidence if result else 0.0,
            "tag": get_confidence_tag(result.provenance.confidence) if result else "none",
            "error": error and error.to_dict(),
            "used": result and result.used,
            "age": result and result.age,
            "failed": self.failed_items or [],
        }

    def to_summary(self, now: float) -> StepSummary:
        confidence = self.result.provenance.confidence if self.result else 0.0
        # Rounds to milliseconds several times faster than `round`.
        seconds = ((now - self.start_time) * 1000 + 0.5) // 1 / 1000
        return StepSummary(self.status, confidence, self.attempts, seconds)
