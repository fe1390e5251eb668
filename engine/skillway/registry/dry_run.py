"""Finding the errors that would stop a run, without calling any skill."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from skillway.common.errors import SkillError, UsageError
from skillway.common.status import RunStatus
from skillway.executor.arguments import apply_guards, prepare_call
from skillway.executor.permissions import check_permissions
from skillway.executor.preflight import GetDeclaration, check_configured
from skillway.executor.resources import Resources
from skillway.executor.run_context import RunContext
from skillway.interpreter.keys import ROOT_KEY
from skillway.interpreter.provenance import FULL
from skillway.interpreter.requests import CallSkill
from skillway.language import plan
from skillway.language.expressions.evaluator import Variables
from skillway.language.expressions.operations import ExpressionError
from skillway.language.plan import Action, CasesBody, References, SkillCall, Step, StepGroup
from skillway.runs.backend import Launch
from skillway.runs.result import Result, create_summary
from skillway.storage.artifacts import ArtifactStore


@dataclass
class _PredictedError:
    step: str
    error: SkillError
    #: Whether the run could still succeed, through a fallback or by not reaching the step.
    is_avoidable: bool = False


def check_launch(
    launch: Launch, artifacts: ArtifactStore, get_declaration: GetDeclaration
) -> Result:
    """A result whose notes are the avoidable errors. Raises UsageError for unavoidable ones."""
    run, workflow, settings = launch.run, launch.workflow, launch.settings
    inputs = run.request.inputs.reveal_values(settings.secrets, run.passwords)
    context = RunContext.from_run(run, workflow, settings, artifacts)
    checker = _PlanChecker(context, get_declaration, run.request.disabled)
    names = {"inputs": inputs, "run": run.expression_variables}
    errors = list(checker.check_step(workflow.root, "", names, is_first=True))
    try:
        check_permissions(settings, run.caller, workflow.signatures)
        if reason := run.request.disabled.get(run.name):
            raise SkillError("UNAVAILABLE", reason)
    except SkillError as error:
        errors = [_PredictedError(run.name, error)]
    lines = {settings.secrets.mask(f"{item.step}: {item.error}"): item for item in errors}
    if fatal := {line: item for line, item in lines.items() if not item.is_avoidable}:
        raise UsageError("\n".join(fatal), next(iter(fatal.values())).error.code)
    summary = create_summary(run, RunStatus.OK, workflow.group.steps)
    summary.run_id, summary.confidence, summary.tag, summary.notes = None, 1.0, "full", list(lines)
    return Result(summary)


@dataclass
class _PlanChecker:
    """`names` holds the variables that are known before the run: `run` and, mostly, `inputs`."""

    context: RunContext
    get_declaration: GetDeclaration
    disabled: dict[str, str]

    def check_step(
        self, step: Step, path: str, names: Variables, is_first: bool
    ) -> Iterator[_PredictedError]:
        if step.condition and _is_known(plan.collect_references(step.condition), names):
            with suppress(ExpressionError):
                if not step.condition.evaluate_condition(names):
                    return
        for item in self._check_action(step.action, path, names, is_first):
            item.is_avoidable |= any(b.matches_code(item.error.code) for b in step.fallback)
            yield item
        for branch_action in step.actions[1:]:
            for item in self._check_action(branch_action, path, names, is_first=False):
                item.is_avoidable = True
                yield item

    def _check_action(
        self, action: Action, path: str, names: Variables, is_first: bool
    ) -> Iterator[_PredictedError]:
        body = action.body
        if isinstance(body, StepGroup):
            for step_id, step in body.steps.items():
                is_root = is_first and body.graph.dependencies.get(step_id) == []
                yield from self.check_step(step, f"{path}/{step_id}".lstrip("/"), names, is_root)
        elif isinstance(body, CasesBody):
            for case in body.cases:
                yield from self._check_action(case.action, path, names, is_first=False)
        elif isinstance(body, SkillCall):
            try:
                yield from self._check_call(body, path, names, is_first)
            except ExpressionError as error:
                failure = SkillError("EXPRESSION_ERROR", str(error))
                yield _PredictedError(path, failure, is_avoidable=not is_first)
            except SkillError as error:
                yield _PredictedError(path, error)
        if action.undo:
            yield from self._check_action(action.undo, path, names, is_first=False)

    def _check_call(
        self, call: SkillCall, path: str, names: Variables, is_first: bool
    ) -> Iterator[_PredictedError]:
        if reason := self.disabled.get(call.signature.name):
            raise SkillError("UNAVAILABLE", reason)
        check_configured(self.context.settings, self.get_declaration, call)
        arguments = call.arguments.render(names) if _is_known(call.references, names) else None
        if workflow := call.workflow:
            inputs = {} if arguments is None else {"inputs": workflow.bind_inputs(arguments)}
            yield from self.check_step(
                workflow.root, path, inputs | {"run": names["run"]}, is_first
            )
        elif arguments is not None:
            request = CallSkill(ROOT_KEY, path, call, arguments, None, FULL)
            try:
                apply_guards(
                    request, self.context, *prepare_call(request, self.context, Resources())
                )
            except SkillError as error:
                # An earlier step may create the file.
                if is_first or error.code != "FILE_NOT_FOUND":
                    raise


def _is_known(references: References, names: Variables) -> bool:
    return all(path[0] in names or path[0] == "secrets" for path in references)
