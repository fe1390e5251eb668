"""The effect of each step's failure on a result.

No rule of the language is repeated here. Each row is a simulated run with a fault injected into
one step, in which every skill succeeds and every approval is granted.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

from skillway.authoring.context import Caller
from skillway.backends.memory.simulation import Simulation
from skillway.common.confidence import get_confidence_tag
from skillway.common.errors import UsageError
from skillway.common.records import Record
from skillway.common.values import JsonObject
from skillway.executor.attempt import SkillExecutor
from skillway.interpreter.events import BranchFinished, UndoSucceeded
from skillway.interpreter.execution import Execution
from skillway.interpreter.keys import ROOT_BRANCH, StepKey, parse_address
from skillway.interpreter.overrides import StepOverrides, StepPathMap
from skillway.interpreter.requests import (
    CallSkill,
    CallSucceeded,
    Decision,
    LastGoodLoaded,
    LastGoodSaved,
    LastGoodValue,
    LoadLastGood,
    Request,
    RequestResult,
    SaveLastGood,
    Verdict,
)
from skillway.interpreter.sites import Site, iter_sites
from skillway.language.expressions.tree import VariablePath
from skillway.language.plan import CasesBody, LastGoodLookup, SkillCall, collect_references
from skillway.language.templates import ObjectTemplate
from skillway.language.workflow import Workflow
from skillway.runs.backend import Launch
from skillway.settings.model import Settings
from skillway.settings.stored_inputs import StoredInputs
from skillway.storage.artifacts import ArtifactStore
from skillway.storage.records import RunRecord, RunRequest, Upstream
from skillway.testing.symbolic_plan import UNKNOWN, SymbolicExpression, make_symbolic

OUTAGE = "UNAVAILABLE"
#: Each row is a run, so the time is quadratic in the number of steps.
MAX_STEPS = 2000


@dataclass(frozen=True)
class DrillRow(Record):
    step: str
    cause: str
    status: str
    confidence: float
    tag: str
    #: False for a step that runs only after another has failed.
    reached: bool
    #: If the run fails, the error's `step` and `code`.
    error: dict[str, str] | None
    #: The branches that supply a value, each with `step`, `used` and `note`.
    branches: list[dict[str, str]]
    #: The outputs that are degraded or, if the run fails, missing.
    outputs: list[str]
    #: The side effects that happen and remain, each with `step`, `skill` and `effect`.
    effects: list[dict[str, str]]
    undone: list[dict[str, str]]
    #: The side effects of a fault-free run that do not happen.
    prevented: list[dict[str, str]]
    calls_skills: bool = False
    #: Whether the step calls a skill whose outage is enough to fail the run.
    single_point: bool = False
    #: The rows for further failures. The `also` of each describes that failure.
    otherwise: list[DrillRow] = field(default_factory=list)
    also: str | None = None

    def to_dict(self) -> JsonObject:
        return super().to_dict() | {"otherwise": [row.to_dict() for row in self.otherwise]}


@dataclass(frozen=True)
class _Effect(Record):
    step: str
    skill: str
    effect: str


class _Trial(StepPathMap[str]):
    """One simulated run. It is its own fault map and `ResultCache`, and records their use."""

    execution: Execution

    def __init__(self, faults: dict[str, str], last_good_values: dict[str, LastGoodValue]) -> None:
        super().__init__(faults)
        self.reached_faults: set[str] = set()
        #: The branches that supplied a value, by address.
        self.branches: dict[str, BranchFinished] = {}
        self.undone_keys: set[StepKey] = set()
        self._effects: dict[StepKey, _Effect] = {}
        self._last_good_values = last_good_values

    def __getitem__(self, selector: str) -> str:
        self.reached_faults.add(selector)
        return super().__getitem__(selector)

    def find_result(self, request: Request) -> RequestResult:
        if isinstance(request, CallSkill):
            skill = request.call.signature
            if skill.effect != "read" and request.purpose != "undo":
                step = parse_address(request.step)
                self._effects[request.key] = _Effect(step, skill.name, skill.effect)
            return CallSucceeded(UNKNOWN)
        if isinstance(request, SaveLastGood):
            self._last_good_values.setdefault(request.key.parent.address, request.value)
            return LastGoodSaved()
        if isinstance(request, LoadLastGood):
            value = self._last_good_values.get(request.key.parent.address)
            return LastGoodLoaded(value or LastGoodValue(UNKNOWN), 0)
        return Decision(Verdict.APPROVE, None)

    def list_effects(self, *, undone: bool) -> list[_Effect]:
        effects = (
            effect
            for key, effect in self._effects.items()
            if self.undone_keys.isdisjoint(key.iter_enclosing_keys()) != undone
        )
        return list(dict.fromkeys(effects))


class Drill:
    def __init__(
        self,
        workflow: Workflow,
        settings: Settings,
        executor: SkillExecutor,
        artifacts: ArtifactStore,
    ) -> None:
        """No skill is called, so `executor` and `artifacts` stay unused."""
        step_count = sum(site.kind == "step" for site in iter_sites(workflow, follow_calls=False))
        if step_count > MAX_STEPS:
            hint = "split it into workflows that call each other, and drill each"
            raise UsageError(f"a drill takes up to {MAX_STEPS:,} steps; {hint}", "TOO_LARGE")
        self._workflow = workflow = make_symbolic(workflow)
        values = dict.fromkeys(workflow.signature.parameters, UNKNOWN)
        inputs, caller = StoredInputs(values, None), Caller("drill", trusted=True)
        request = RunRequest(None, None, inputs, [], caller, False, "", {}, {}, None, Upstream())
        run = RunRecord("drill", workflow.signature.name, 0, "", request)
        launch = Launch(run, workflow, "", settings)
        self._create_simulation = partial(Simulation, launch, values, executor, artifacts)
        sites = iter_sites(workflow, follow_calls=True)
        self._branches = {site.address: site.branch for site in sites if site.branch}
        #: The fault-free run saves a last good value for each step that has such a branch.
        self._last_good_values: dict[str, LastGoodValue] = {}
        self._baseline = self._run_trial({})

    def list_rows(self) -> list[DrillRow]:
        rows: dict[tuple[str, str], DrillRow] = {}
        for site in iter_sites(self._workflow, follow_calls=False):
            if site.kind != "step":
                continue
            with _steer_cases(site) as is_steered:
                baseline = self._run_trial({}) if is_steered else self._baseline
                for cause in [OUTAGE, *(code for b in site.step.fallback for code in b.errors)]:
                    if not ((row := rows.get((site.address, cause))) and row.reached):
                        rows[site.address, cause] = self._build_row(site, cause, baseline)
        return list(rows.values())

    def _build_row(self, site: Site, cause: str, baseline: _Trial) -> DrillRow:
        trial, otherwise = self._run_trial(faults := {site.address: cause}), []
        row = self._evaluate_trial(site.address, cause, trial, baseline)
        if not row.reached and (prerequisites := _list_prerequisite_faults(site)):
            trial = self._run_trial(faults := prerequisites | faults)
            also = " and ".join(f"{step} has failed" for step in prerequisites if "~" not in step)
            otherwise.append(self._evaluate_trial(site.address, cause, trial, baseline, also))
        while address := _find_fallible_branch(site, trial):
            used = trial.branches[address].used
            also = "the fallback fails too" if used in ("steps", "cases") else f"{used} fails too"
            if isinstance(self._branches[address].handler, LastGoodLookup):
                also = "there is no last good value"
            trial = self._run_trial(faults := faults | {address: OUTAGE})
            otherwise.append(self._evaluate_trial(site.address, cause, trial, baseline, also))
        calls = any(isinstance(item.body, SkillCall) for item in site.step.action.walk_actions())
        is_single_point = calls and cause == OUTAGE and row.status == "failed"
        return replace(row, calls_skills=calls, single_point=is_single_point, otherwise=otherwise)

    def _run_trial(self, faults: dict[str, str]) -> _Trial:
        trial = _Trial(faults, self._last_good_values)
        # A real failure takes time, during which concurrent steps have their effects.
        simulation = self._create_simulation(trial, StepOverrides(trial, delays_faults=True))
        simulation.run_mocked()
        trial.execution = simulation.driver.execution
        for event in simulation.events:
            if isinstance(event, BranchFinished) and event.error is None:
                trial.branches[event.key.address] = event
            elif isinstance(event, UndoSucceeded):
                trial.undone_keys.add(event.key)
        return trial

    def _evaluate_trial(
        self, step: str, cause: str, trial: _Trial, baseline: _Trial, also: str | None = None
    ) -> DrillRow:
        result, error = trial.execution.result, trial.execution.error
        confidence = result.provenance.confidence if result else 0.0
        effects, undone = trial.list_effects(undone=False), trial.list_effects(undone=True)
        happened = {*effects, *undone}
        prevented = [item for item in baseline.list_effects(undone=False) if item not in happened]
        return DrillRow(
            step,
            cause,
            str(trial.execution.status),
            confidence,
            get_confidence_tag(confidence) if result else "none",
            step in trial.reached_faults,
            {"step": parse_address(error.step), "code": error.code} if error else None,
            list(map(_describe_branch, trial.branches.values())),
            self._list_affected_outputs(trial.execution),
            list(map(_Effect.to_dict, effects)),
            list(map(_Effect.to_dict, undone)),
            list(map(_Effect.to_dict, prevented)),
            also=also,
        )

    def _list_affected_outputs(self, execution: Execution) -> list[str]:
        outputs = self._workflow.group.outputs
        fields = outputs.fields if isinstance(outputs, ObjectTemplate) else {"outputs": outputs}
        if execution.result is None or execution.result.used:
            return list(fields)

        def is_affected(path: VariablePath) -> bool:
            if path[0] not in ("steps", "outcome"):
                return False
            state = execution.state.top_level_steps[path[1]]
            baseline_state = self._baseline.execution.state.top_level_steps[path[1]]
            return state.provenance.degraded or state.status != baseline_state.status

        return [k for k, v in fields.items() if any(map(is_affected, collect_references(v)))]


def _describe_branch(branch: BranchFinished) -> dict[str, str]:
    note = str(branch.note).replace(UNKNOWN, "…")
    return {"step": parse_address(branch.step), "used": branch.used, "note": note}


def _find_fallible_branch(site: Site, trial: _Trial) -> str | None:
    """The branch that handled the failure of `site` or an enclosing group, if it can fail."""
    owners = {ancestor.address for ancestor in site.iter_ancestors()} | {"", ROOT_BRANCH}
    for address, branch in trial.branches.items():
        if branch.used not in ("value", "skip") and branch.key.branch_owner.address in owners:
            return address
    return None


@contextmanager
def _steer_cases(site: Site) -> Iterator[bool]:
    """Assume that the cases before those containing `site` are false. Yields whether any exist."""
    conditions: list[SymbolicExpression] = []
    for ancestor in site.iter_ancestors():
        body = ancestor.parent.action.body if ancestor.parent and ancestor.parent.action else None
        if ancestor.case and isinstance(body, CasesBody):
            earlier = (case.condition for case in body.cases[: body.cases.index(ancestor.case)])
            conditions += [item for item in earlier if isinstance(item, SymbolicExpression)]
    for condition in conditions:
        condition.assumed = False
    yield bool(conditions)
    for condition in conditions:
        condition.assumed = True


def _list_prerequisite_faults(site: Site) -> dict[str, str]:
    """The faults that a run needs in order to reach a step inside a fallback branch."""
    faults = {}
    for ancestor in site.iter_ancestors():
        if ancestor.branch and ancestor.step.id:
            owner, index = ancestor.key.parent, ancestor.step.fallback.index(ancestor.branch)
            faults[owner.address] = next(iter(ancestor.branch.errors), OUTAGE)
            faults |= {owner.with_branch(number).address: OUTAGE for number in range(1, index + 1)}
    return faults
