"""Generating a plan step by step, returning the checker's findings to the model for repair."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from skillway.agent.planning.arguments import ArgumentsPrompt
from skillway.agent.planning.draft import Step, make_unique_name
from skillway.agent.planning.outline import Task, find_candidates, request_tasks
from skillway.agent.planning.plan import Plan
from skillway.agent.structured_output import StructuredOutputClient
from skillway.agent.toolset import Toolset
from skillway.common.errors import SkillError
from skillway.models.model import Model

if TYPE_CHECKING:
    from skillway.engine import Engine

#: Per plan.
MAX_REPAIRS = 3


def create_plan(engine: Engine, model: Model, toolset: Toolset, goal: str) -> Plan:
    client = StructuredOutputClient(model, MAX_REPAIRS)
    candidates = find_candidates(goal, toolset)
    tasks = request_tasks(client, goal, candidates) if candidates else []
    if not tasks:
        raise SkillError("NOT_FOUND", 'no skills fit this goal; "skillway list" shows them all')
    pinned = {
        signature.name: signature.reference
        for signature in candidates
        if signature.version != engine.signature(signature.name).version
    }
    plan = Plan(goal, (), pinned)
    for task in tasks:
        plan = replace(plan, steps=(*plan.steps, _generate_step(engine, client, plan, task)))
    return replace(plan, repairs=client.repair_count)


def _generate_step(engine: Engine, client: StructuredOutputClient, plan: Plan, task: Task) -> Step:
    """Return the next step of `plan`. `plan` is valid, so any finding is about that step."""

    def validate_step(step: Step) -> Step:
        findings = engine.check(replace(plan, steps=(*plan.steps, step)).source)
        if errors := [finding.message for finding in findings if finding.severity == "error"]:
            raise SkillError("INVALID_OUTPUT", "; ".join(errors))
        return step

    id = make_unique_name(task.skill.name, {step.id for step in plan.steps})
    prompt = ArgumentsPrompt(plan.goal, task.description, task.skill, plan.steps)
    step = prompt.request_step(client, lambda call: validate_step(Step(id, call)))
    if not task.fallback:
        return step
    text = f"{task.description}, in the other way, since the first way has failed"
    prompt = ArgumentsPrompt(plan.goal, text, task.fallback, plan.steps)
    return prompt.request_step(client, lambda call: validate_step(replace(step, fallback=call)))
