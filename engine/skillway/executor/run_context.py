"""What the executor needs to know about the run that a call belongs to."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

from skillway.authoring.context import Caller
from skillway.common.logs import logger
from skillway.interpreter.keys import StepKey
from skillway.language.plan import SkillCall
from skillway.language.workflow import Workflow
from skillway.settings.model import Settings
from skillway.storage.artifacts import ArtifactStore
from skillway.storage.records import RunRecord


class CallProgress(NamedTuple):
    message: str = ""
    fraction: float | None = None


@dataclass
class RunContext:
    run_id: str
    caller: Caller
    conversation: str | None
    #: The snapshot under which the run started or resumed. A reload does not change it.
    settings: Settings
    artifacts: ArtifactStore
    secret_names: Sequence[str]
    #: Whether the caller supplied the workflow's text.
    is_foreign: bool
    get_authored_parameters: Callable[[SkillCall], Collection[str]]
    #: Whether the caller may read the artifacts of the run with this id.
    owns_run: Callable[[str], bool]
    #: Downloads a project file that the run wrote on another machine.
    fetch_file: Callable[[Path], object] | None = None
    #: A test case is not logged, and neither obeys nor affects circuit breakers.
    is_test: bool = False
    #: The latest `ctx.progress` of each top-level step.
    progress: dict[str, CallProgress] = field(default_factory=dict)

    @classmethod
    def from_run(
        cls,
        run: RunRecord,
        workflow: Workflow,
        settings: Settings,
        artifacts: ArtifactStore,
        owns_run: Callable[[str], bool] = lambda _: True,
    ) -> RunContext:
        request, get_authored = run.request, partial(get_authored_parameters, run, workflow)
        fields = run.id, run.caller, request.conversation, settings, artifacts, workflow.secrets
        return cls(*fields, request.is_foreign, get_authored, owns_run)

    def report_progress(self, key: StepKey, step: str, progress: CallProgress) -> None:
        self.progress[key.top_level_step] = progress
        extra = {"event": "progress", "run_id": self.run_id, "step": step}
        logger.debug("%s", progress.message, extra=extra)


def get_authored_parameters(run: RunRecord, workflow: Workflow, call: SkillCall) -> Collection[str]:
    """The parameters of `call` that are literals in an installed workflow, and thus trusted."""
    is_in_foreign_plan = run.request.is_foreign and call.location.source == workflow.source
    is_from_caller = is_in_foreign_plan or workflow.signature.kind == "skill"
    return () if is_from_caller else call.literal_parameters
