"""The one form in which every interface reports a run."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from datetime import datetime
from functools import cached_property
from typing import Any, cast

from skillway.common.confidence import format_notice
from skillway.common.errors import ResultError
from skillway.common.status import SUCCEEDED, RunError, RunStatus, StepStatus, StepSummary
from skillway.common.values import JsonObject
from skillway.storage.records import RunRecord, RunSummary

RESULT_FIELDS = (
    *("run_id", "name", "status", "confidence", "tag", "outputs", "error", "cleanup_errors"),
    *("waiting", "degradations", "notes", "steps", "started_at"),
)


class Result:
    """How a run ended, or its current state."""

    def __init__(
        self, summary: RunSummary, outputs: Any | Callable[[], Any] = None, accept: float = 1.0
    ) -> None:
        """`outputs` is their value, or a function that loads it on first use."""
        self.summary, self._outputs, self._accept = summary, outputs, accept
        #: None only for an invalid call that is reported as a result.
        self.run_id = cast(str, summary.run_id)
        self.name, self.status = summary.name, str(summary.status)
        self.confidence, self.tag = summary.confidence, summary.tag
        self.started_at, self.error = summary.started_at, summary.error
        self.cleanup_errors = list(summary.cleanup_errors)
        self.degradations = list(summary.degradations)
        self.waiting = [wait.decision for wait in summary.waits]
        #: Notes on estimates, and on retries and branches that could not recover.
        self.notes = list(summary.notes)

    @classmethod
    def from_dict(cls, data: JsonObject, accept: float = 1.0) -> Result:
        return cls(RunSummary.from_dict(data), data["outputs"], accept)

    def with_accept(self, accept: float) -> Result:
        return self if accept == self._accept else Result(self.summary, self._outputs, accept)

    @property
    def accepted(self) -> bool:
        """Whether `outputs` can be read: the run is ok, or degraded no further than accepted."""
        is_acceptable = self.status == RunStatus.DEGRADED and self.confidence >= self._accept
        return is_acceptable or self.status == RunStatus.OK

    def load_outputs(self) -> Any:
        """The outputs, however degraded. None if there are none."""
        if callable(self._outputs):
            self._outputs = self._outputs()
        return self._outputs

    @property
    def outputs(self) -> Any:
        """Raises ResultError if there are none, or they are degraded below `accept`."""
        if self.accepted:
            return self.load_outputs()
        if self.status == RunStatus.DEGRADED:
            hint = f'Pass accept="{self.tag}" to use it all the same.'
            raise ResultError(" ".join([*self.notice, hint]), self)
        cause = self.error or "; ".join(f"{wait.step}: {wait.text}" for wait in self.waiting)
        message = f"run {self.run_id} has no outputs: its status is {self.status}"
        raise ResultError(f"{message} ({cause})" if cause else message, self)

    @property
    def notice(self) -> list[str]:
        """What a reader must be told about the outputs. Empty at full confidence."""
        if self.status not in SUCCEEDED:
            return []
        return format_notice(self.confidence, self.degradations, self.notes)

    @cached_property
    def steps(self) -> dict[str, StepSummary]:
        """Each `status` is a plain string, as in the JSON form."""
        return {name: StepSummary(**step.to_dict()) for name, step in self.summary.steps.items()}

    def to_dict(self) -> JsonObject:
        """The JSON form, which contains the outputs however degraded, beside their status."""
        data = self.summary.to_dict()
        data["outputs"], data["waiting"] = self.load_outputs(), [w.to_dict() for w in self.waiting]
        return {name: data[name] for name in RESULT_FIELDS}

    def __reduce__(self) -> tuple[Any, ...]:
        return Result, (self.summary, self.load_outputs(), self._accept)

    def __bool__(self) -> bool:
        """So that `if engine.run(…):` is false for a run that failed or is too degraded."""
        return self.accepted

    def __repr__(self) -> str:
        return f"<Result {self.run_id} of {self.name}: {self.status}, {self.tag} confidence>"


def create_summary(
    run: RunRecord, status: RunStatus, step_ids: Iterable[str] = (), error: RunError | None = None
) -> RunSummary:
    """A summary in which none of `step_ids` has run."""
    steps = {step_id: StepSummary(StepStatus.NOT_RUN) for step_id in step_ids}
    return RunSummary(run.id, run.name, status, run.request.started_at, steps, error)


def create_rejected_result(name: str, code: str, message: str) -> Result:
    """An invalid call as a result without a `run_id`, for a caller that handles only results."""
    now = datetime.now().astimezone().isoformat("T", "seconds")
    return Result(RunSummary(None, name, RunStatus.FAILED, now, {}, RunError(code, message, None)))
