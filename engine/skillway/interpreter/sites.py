"""The sites of a plan: every step, branch, case and undo, with its key."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from skillway.interpreter.keys import ROOT_KEY, StepKey
from skillway.language.plan import (
    Action,
    Case,
    CasesBody,
    FallbackBranch,
    SkillCall,
    Step,
    StepGroup,
)
from skillway.language.workflow import Workflow


@dataclass(frozen=True, eq=False)
class Site:
    kind: Literal["step", "branch", "case", "undo"]
    #: Without item and attempt markers.
    key: StepKey
    step: Step
    #: None for a branch without a body.
    action: Action | None
    parent: Site | None
    branch: FallbackBranch | None = None
    case: Case | None = None

    @property
    def address(self) -> str:
        return self.key.address

    def iter_ancestors(self) -> Iterator[Site]:
        """This site, then each enclosing one."""
        yield self
        yield from self.parent.iter_ancestors() if self.parent else ()


def iter_sites(workflow: Workflow, *, follow_calls: bool) -> Iterator[Site]:
    def visit_step(step: Step, key: StepKey, parent: Site | None) -> Iterator[Site]:
        yield from visit_site(Site("step", key, step, step.action, parent))
        for number, branch in enumerate(step.fallback, 1):
            action = branch.handler if isinstance(branch.handler, Action) else None
            branch_key = key.with_branch(number)
            yield from visit_site(Site("branch", branch_key, step, action, parent, branch))

    def visit_site(site: Site) -> Iterator[Site]:
        key, step = site.key, site.step
        if site.kind != "step" or step.id:
            yield site
        if site.action is None:
            return
        body = site.action.body
        if isinstance(body, StepGroup):
            for step_id, inner_step in body.steps.items():
                yield from visit_step(inner_step, key.with_step(step_id), site)
        elif isinstance(body, CasesBody):
            for number, case in enumerate(body.cases, 1):
                case_key = key.with_case(number)
                yield from visit_site(Site("case", case_key, step, case.action, site, case=case))
        elif isinstance(body, SkillCall) and body.workflow and follow_calls:
            yield from visit_step(body.workflow.root, key.with_called_workflow(), site)
        if undo := site.action.undo:
            yield from visit_site(Site("undo", key.with_suffix("undo"), step, undo, site))

    return visit_step(workflow.root, ROOT_KEY, None)
