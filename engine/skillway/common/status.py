"""The statuses of runs and steps, and the records that report them."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum

from skillway.common.records import Record
from skillway.common.values import JsonObject


class RunStatus(StrEnum):
    OK = "ok"
    DEGRADED = "degraded"
    FAILED = "failed"
    CANCELLED = "cancelled"
    WAITING = "waiting"
    RUNNING = "running"
    #: Derived, never stored: the run is stored as running, but no process owns it.
    INTERRUPTED = "interrupted"


SUCCEEDED = (RunStatus.OK, RunStatus.DEGRADED)
ENDED = (*SUCCEEDED, RunStatus.FAILED, RunStatus.CANCELLED)


class StepStatus(StrEnum):
    NOT_RUN = "not_run"
    RUNNING = "running"
    WAITING = "waiting"
    INTERRUPTED = "interrupted"
    OK = "ok"
    DEGRADED = "degraded"
    SKIPPED = "skipped"
    FAILED = "failed"
    CANCELLED = "cancelled"
    UNDOING = "undoing"
    UNDONE = "undone"


@dataclass(frozen=True, slots=True)
class RunError(Record):
    code: str
    message: str
    #: None if the call was rejected before a run existed.
    step: str | None

    def __str__(self) -> str:
        return f"{self.step}: {self.code}: {self.message}"


@dataclass(slots=True, unsafe_hash=True)
class StepSummary(Record):
    """Never mutated. It is not frozen because that triples the cost of creating one per step."""

    status: StepStatus
    confidence: float = 0.0
    attempts: int = 0
    seconds: float = 0.0

    def to_dict(self) -> JsonObject:
        return {
            "status": str(self.status),
            "confidence": self.confidence,
            "attempts": self.attempts,
            "seconds": self.seconds,
        }


@dataclass(frozen=True, slots=True)
class Usage(Record):
    """Language model consumption. `cost` is None unless every request had a price."""

    requests: int = 0
    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None
