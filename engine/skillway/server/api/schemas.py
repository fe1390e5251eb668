"""Request bodies, which are validated, and response bodies, which only document the API."""

from __future__ import annotations

from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from skillway.common.confidence import Degradation
from skillway.common.errors import UsageError
from skillway.common.status import RunError, RunStatus, StepSummary
from skillway.language.findings import Finding, Source
from skillway.storage.records import PendingDecision

#: Bounded because no run can start while the engine compiles a workflow.
_MAX_WORKFLOW_LENGTH = 100_000


def validate_name(name: str) -> str:
    """Reject a client's `name` unless it is an identifier: the engine also accepts paths."""
    if name.endswith((".yaml", ".yml")) or not name.partition("@")[0].isidentifier():
        message = f'no skill or workflow is called "{name[:100]}"; give a name, not a file'
        raise UsageError(message, "NOT_FOUND")
    return name


class RequestBody(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class CheckRequest(RequestBody):
    name: str | None = Field(None, description="A skill or a workflow: NAME or NAME@VERSION.")
    yaml: str | None = Field(
        None, max_length=_MAX_WORKFLOW_LENGTH, description="A workflow's text, in place of a name."
    )

    @model_validator(mode="after")
    def _validate_target(self) -> Self:
        if (self.name is None) == (self.yaml is None):
            raise ValueError('give either "name" or "yaml"')
        return self

    def get_target(self) -> str | Source:
        if self.name is None:
            return Source("workflow.yaml", self.yaml or "")
        return validate_name(self.name)


class StartRequest(CheckRequest):
    inputs: dict[str, Any] | None = None
    run_id: str | None = Field(None, description="If this run exists, nothing is started.")
    fail: dict[str, str] | None = Field(
        None, description="Steps that are made to fail, each with a code. For the owner only."
    )


class ApproveRequest(RequestBody):
    step: str
    deny: bool = False


class ResumeRequest(RequestBody):
    """With nothing in it, an interrupted run is continued."""

    done: dict[str, Any] | list[str] = Field([], description="Calls that did happen.")
    failed: list[str] = Field([], description="Calls that did not happen.")
    repeat: list[str] = Field([], description="Calls to make again.")


class AskRequest(RequestBody):
    request: str
    conversation: str | None = Field(None, description="One to continue, or to start.")


class ContinueRequest(RequestBody):
    conversation: str


class PlanRequest(RequestBody):
    goal: str


class RunResult(BaseModel):
    """Read `status` before `outputs`: those of a `degraded` run are less than was asked for."""

    run_id: str
    name: str
    status: str = Field(json_schema_extra={"enum": list(map(str, RunStatus))})
    confidence: float
    tag: Literal["full", "high", "medium", "low", "none"]
    outputs: Any
    error: RunError | None
    cleanup_errors: list[RunError]
    waiting: list[PendingDecision]
    degradations: list[Degradation]
    notes: list[str]
    steps: dict[str, StepSummary]
    started_at: str


class ListedRun(RunResult):
    caller: str


class AskResponse(BaseModel):
    text: str
    status: Literal["ok", "degraded", "failed", "waiting"]
    confidence: float
    tag: str
    results: list[RunResult]
    degradations: list[Degradation]
    error: dict[str, Any] | None
    conversation: str


class ErrorDetail(BaseModel):
    code: str
    message: str
    step: None


class ErrorResponse(BaseModel):
    error: ErrorDetail
    findings: list[Finding]


RUN_RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {"model": RunResult, "description": "The run has ended, waits, or is interrupted."},
    202: {"model": RunResult, "description": "The run is stored, and is running."},
}
