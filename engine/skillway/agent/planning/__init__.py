"""Planning: a model generates a workflow for a goal, and the checker validates it.

    plan = create_plan(engine, model, toolset, goal)
    engine.run(plan.source, caller=untrusted)

`toolset` contains what the caller may run, and `goal` must already have its secrets masked.
Planning runs no skill. It raises `SkillError`: `NOT_FOUND` if no skill applies, `INVALID_OUTPUT`
if the draft is still invalid after three repairs, or any error of the model.

    outline         the prompt for the list of steps, each a task and a skill
    arguments       the prompt for a step's arguments: literals or references to earlier outputs
    references      the available output references, and parsing them from the model's reply
    lineage         which table was derived from which
    draft           the intermediate representation of a plan
    parameters      converts literals to workflow inputs
    serialization   converts a draft to YAML, escaping the model's text
    planner         the generate-and-check loop
    plan            the result: `.yaml`, `.source`, `.notes`, `.save()`
"""

from skillway.agent.planning.plan import Plan
from skillway.agent.planning.planner import create_plan

__all__ = ["Plan", "create_plan"]
