"""The state of an `Execution` as a `Result`, with secrets masked."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from skillway.common.confidence import Degradation, get_confidence_tag
from skillway.common.status import SUCCEEDED, RunError, RunStatus, StepSummary
from skillway.common.values import SecretTemplate, map_strings
from skillway.interpreter.execution import Execution
from skillway.interpreter.requests import Wait
from skillway.interpreter.state import StepError
from skillway.language.workflow import Workflow
from skillway.runs.result import Result, create_summary
from skillway.runs.view import RunView, summarize_steps
from skillway.settings.secrets import Secrets
from skillway.storage.records import PendingDecision, RunRecord, WaitRecord


def describe_wait(wait: Wait, run: RunRecord, workflow: Workflow, secrets: Secrets) -> WaitRecord:
    prompt = wait.prompt
    assert prompt is not None
    decision = PendingDecision(
        prompt.step,
        str(wait.reason),
        secrets.mask(prompt.text),
        map_strings(map_strings(prompt.arguments, str, SecretTemplate), secrets.mask),
        prompt.signature.name if prompt.signature else None,
        [degradation.to_dict() for degradation in prompt.provenance.list_degradations()],
        # An untrusted author of a plan could otherwise choose who approves its effects.
        None if run.request.is_foreign and not run.caller.trusted else prompt.role,
        prompt.needs_output and workflow.signature.kind != "skill",
    )
    return WaitRecord(decision, str(wait.key), wait.deadline)


def summarize_top_level_steps(execution: Execution, view: RunView) -> dict[str, StepSummary]:
    """Safe to call from another thread."""
    states = execution.state.top_level_steps
    steps = summarize_steps(view, list(states))
    # No event counts the attempts of an unfinished step.
    for step_id, step in steps.items() if execution.status is None else ():
        steps[step_id] = replace(step, attempts=states[step_id].attempts)
    return steps


def build_result(
    run: RunRecord,
    execution: Execution,
    view: RunView,
    waits: Iterable[WaitRecord],
    secrets: Secrets,
) -> Result:
    def mask_error(error: StepError) -> RunError:
        return RunError(error.code, secrets.mask(error.message), error.step)

    summary, provenance, outputs = create_summary(run, view.status), execution.provenance, None
    summary.steps, summary.waits = summarize_top_level_steps(execution, view), list(waits)
    if view.status not in (RunStatus.FAILED, RunStatus.CANCELLED):
        summary.confidence = provenance.confidence
        summary.tag = get_confidence_tag(provenance.confidence)
    if execution.result and view.status in SUCCEEDED:
        # This also copies them, so that no caller can mutate a workflow's defaults.
        outputs = secrets.mask_data(map_strings(execution.result.output, str, SecretTemplate))
    summary.cleanup_errors = list(map(mask_error, execution.state.cleanup_errors))
    degradations = (secrets.mask_data(item.to_dict()) for item in provenance.list_degradations())
    summary.degradations = [Degradation(**fields) for fields in degradations]
    summary.notes = secrets.mask_data(provenance.list_notes())
    if error := execution.error:
        summary.error = mask_error(error)
        summary.notes = [*summary.notes, *map(secrets.mask, error.notes)]
    return Result(summary, outputs)
