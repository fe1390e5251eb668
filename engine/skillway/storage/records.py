"""The stored form of a run: its request and its summary. Field names are part of the format."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from skillway.authoring.context import Caller
from skillway.common.confidence import Degradation
from skillway.common.records import Record
from skillway.common.status import RunError, RunStatus, StepSummary, Usage
from skillway.common.values import JsonObject
from skillway.settings.stored_inputs import StoredInputs

FORMAT_VERSION = 2


@dataclass(frozen=True)
class Upstream(Record):
    """The earlier runs that produced the inputs (`fed_by`), and their joint provenance."""

    runs: Sequence[str] = ()
    confidence: float = 1.0
    degradations: Sequence[Degradation] = ()
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Rerun(Record):
    original: str
    #: The step named by `from_step`, and that step with its dependents.
    forced: str | None
    fresh: Sequence[str]


@dataclass
class RunRequest(Record):
    #: The requested name or workflow file. Both are None if the caller passed YAML text.
    target: str | None
    file: str | None
    #: With defaults filled in. `given` names the inputs that the caller passed.
    inputs: StoredInputs
    given: list[str]
    caller: Caller
    #: Whether the caller supplied the workflow, so that its literals are not trusted.
    is_foreign: bool
    #: ISO 8601, with the UTC offset of the machine that started it.
    started_at: str
    faults: dict[str, str]
    #: The reachable skills and workflows that were disabled at the start, with the reasons.
    disabled: dict[str, str]
    conversation: str | None
    fed_by: Upstream
    rerun: Rerun | None = None
    #: The format version under which the run started.
    format: int = FORMAT_VERSION

    def to_dict(self) -> JsonObject:
        degradations = [degradation.to_dict() for degradation in self.fed_by.degradations]
        return super().to_dict() | {
            "inputs": self.inputs.to_dict(),
            "caller": self.caller.to_dict(),
            "fed_by": self.fed_by.to_dict() | {"degradations": degradations},
            "rerun": self.rerun and self.rerun.to_dict(),
        }

    @classmethod
    def from_dict(cls, data: JsonObject) -> RunRequest:
        degradations = [Degradation(**item) for item in data["fed_by"]["degradations"]]
        decoded = {
            "inputs": StoredInputs(**data["inputs"]),
            "caller": Caller(**data["caller"]),
            "fed_by": Upstream(**data["fed_by"] | {"degradations": degradations}),
            "rerun": data["rerun"] and Rerun(**data["rerun"]),
            "format": data.get("format", 1),
        }
        return cls(**data | decoded)


@dataclass(frozen=True, slots=True)
class PendingDecision(Record):
    """An entry of a result's `waiting`."""

    step: str
    #: `approval` or `outcome_unknown`.
    reason: str
    text: str
    arguments: JsonObject
    skill: str | None
    degradations: list[JsonObject]
    role: str | None
    #: Whether `done` must include the call's output, because an expression reads it.
    needs_output: bool


@dataclass(frozen=True, slots=True)
class WaitRecord:
    decision: PendingDecision
    #: Both are None if the wait was migrated from format 1, or mirrored from Temporal.
    key: str | None = None
    deadline: float | None = None


@dataclass
class RunSummary:
    """A result without its outputs."""

    run_id: str | None
    name: str
    status: RunStatus
    started_at: str
    steps: dict[str, StepSummary] = field(default_factory=dict)
    error: RunError | None = None
    confidence: float = 0.0
    tag: str = "none"
    cleanup_errors: Sequence[RunError] = ()
    waits: Sequence[WaitRecord] = ()
    degradations: Sequence[Degradation] = ()
    notes: Sequence[str] = ()
    usage: Usage | None = None

    def to_dict(self) -> JsonObject:
        """Without `waits` and `usage`, which are stored separately."""
        return {
            "run_id": self.run_id,
            "name": self.name,
            "status": str(self.status),
            "confidence": self.confidence,
            "tag": self.tag,
            "error": self.error and self.error.to_dict(),
            "cleanup_errors": [error.to_dict() for error in self.cleanup_errors],
            "degradations": [degradation.to_dict() for degradation in self.degradations],
            "notes": list(self.notes),
            "steps": {step_id: step.to_dict() for step_id, step in self.steps.items()},
            "started_at": self.started_at,
        }

    @classmethod
    def from_dict(cls, data: JsonObject) -> RunSummary:
        return cls(
            data["run_id"],
            data["name"],
            RunStatus(data["status"]),
            data["started_at"],
            {step_id: StepSummary(**step) for step_id, step in data["steps"].items()},
            data["error"] and RunError(**data["error"]),
            data["confidence"],
            data["tag"],
            [RunError(**error) for error in data["cleanup_errors"]],
            [WaitRecord(PendingDecision(**wait)) for wait in data.get("waiting", ())],
            [Degradation(**degradation) for degradation in data["degradations"]],
            data["notes"],
        )


@dataclass
class RunRecord:
    id: str
    name: str
    start_time: float
    plan_digest: str
    request: RunRequest
    #: The id of the first run, if this is a rerun.
    family: str | None = None
    status: RunStatus = RunStatus.RUNNING
    #: The id of the engine that is executing it.
    owner: str | None = None
    #: Whether no caller awaits it, so that a server resumes it after a crash.
    is_unattended: bool = False
    #: Its primary key; 0 until it is stored.
    number: int = 0
    summary: RunSummary | None = None
    #: The passwords of URLs in its inputs, while this engine owns it.
    passwords: dict[str, str] = field(default_factory=dict, repr=False)

    @property
    def caller(self) -> Caller:
        return self.request.caller

    @property
    def expression_variables(self) -> dict[str, str]:
        """The value of `run` in expressions."""
        started_at = self.request.started_at
        return {"id": self.id, "started_at": started_at, "date": started_at[:10]}
