"""Measure how often a model's plan passes the checker, and its similarity to a reference plan.

    python benchmarks/planning.py {one-shot,skillway}

Both approaches get the same candidates, retrieved from the full catalogue. `one-shot` requests the
plan in one unconstrained response. Set OPENAI_BASE_URL, OPENAI_API_KEY and SKILLWAY_MODEL first.
"""

from __future__ import annotations

import argparse
import os
import re
from collections import Counter
from typing import Any

from evals import CachingTransport, Case, normalize_value, read_jsonl, split_cases

from skillway import Agent, Caller, Engine, Skill, SkillError
from skillway.agent.argument_schemas import describe_fields
from skillway.agent.planning import Plan, create_plan
from skillway.agent.planning.draft import Call, OutputRef, Step, find_output_refs
from skillway.agent.planning.outline import find_candidates
from skillway.agent.planning.references import list_output_refs
from skillway.models.endpoint import OpenAIModel
from skillway.models.model import parse_json

SAMPLE_SIZE = 30
CALLER = Caller("benchmark")
#: The set's scoring rules count each of these groups as one skill.
EQUIVALENT_SKILLS = [
    ("translate_text", "get_translation"),
    ("find_song_lyrics", "get_song_lyrics"),
    ("generate_password", "generate_random_password"),
    ("create_event", "create_calendar_event"),
    ("calculate_loan_payment", "calculate_loan_emi", "calculate_mortgage_payment"),
]
CANONICAL_NAMES = {name: group[0] for group in EQUIVALENT_SKILLS for name in group}
ONE_SHOT_PROMPT = """\
Plan the steps that do the request with these skills. Reply with JSON only, such as:
{"steps": [{"id": "s1", "skill": "find_loan", "arguments": {"title": "Dune"}}, \
{"id": "s2", "skill": "renew_loan", "arguments": {"loan": "$s1.loan_id"}}]}
"$s1.loan_id" is the output loan_id of step s1.

Skills:
"""


def to_identifier(name: str) -> str:
    return re.sub(r"\W", "_", name)


def create_engine() -> Engine:
    skills = [
        Skill.from_schema(
            name=to_identifier(entry["name"]),
            description=entry["description"],
            input_schema=entry["inputs"],
            output_schema=entry["outputs"],
            execute=dict,
            effect="read",
        )
        for entry in read_jsonl("planning/catalogue.jsonl")
    ]
    return Engine(skills=skills, durable=False)


def plan_in_one_shot(agent: Agent, goal: str) -> tuple[Plan, str]:
    """Return the steps parsed before any error, which earn partial credit, and that error."""
    candidates = {
        signature.name: signature
        for signature in find_candidates(goal, agent.build_toolset(CALLER))
    }
    descriptions = [
        "\n".join([f"{name}: {signature.description}", *describe_fields(signature.input_schema)])
        + f"\nOutputs: {', '.join(signature.output_schema['properties'])}"
        for name, signature in candidates.items()
    ]
    messages = [
        {"role": "system", "content": ONE_SHOT_PROMPT + "\n\n".join(descriptions)},
        {"role": "user", "content": goal},
    ]
    text = agent.model.complete(messages, max_tokens=500).text
    steps: list[Step] = []
    try:
        for step in parse_json(text[text.find("{") : text.rfind("}") + 1])["steps"]:
            arguments = {
                name: resolve_link(value, steps) for name, value in step["arguments"].items()
            }
            steps.append(Step(step["id"], Call(candidates[step["skill"]], arguments)))
    except (KeyError, TypeError, AttributeError) as error:
        return Plan(goal, tuple(steps), {}), repr(error)
    return Plan(goal, tuple(steps), {}), ""


def resolve_link(value: Any, previous_steps: list[Step]) -> Any:
    for step in previous_steps:
        if str(value).startswith(f"${step.id}."):
            links_by_label = {link.label: link for link in list_output_refs(step)}
            return links_by_label.get(value) or OutputRef(step.id, tuple(value.split(".")[1:]), {})
    return value


def build_reference_steps(case: Case, engine: Engine) -> list[Step]:
    """Return the reference steps with only the scored arguments: links and stated values."""
    return [
        Step(
            step["id"],
            Call(
                engine.signature(to_identifier(step["skill"])),
                {
                    name: argument["value"]
                    if "value" in argument
                    else OutputRef(argument["from"], tuple(argument["output"].split(".")), {})
                    for name, argument in step["arguments"].items()
                    if argument.get("stated", True)
                },
            ),
        )
        for step in case["steps"]
    ]


def count_plan_elements(steps: list[Step], goal: str) -> dict[str, Counter[Any]]:
    """Count the skills, links and values in `steps`, ignoring step ids and order.

    A link that only forwards a value stated in `goal` counts as that value, in both plans.
    """
    calls = {step.id: step.call for step in steps}
    counts: dict[str, Counter[Any]] = {"skills": Counter(), "links": Counter(), "values": Counter()}
    for call in calls.values():
        target = call.signature.name
        counts["skills"][CANONICAL_NAMES.get(target, target)] += 1
        for name, value in call.arguments.items():
            if isinstance(value, OutputRef):
                forwarded = calls[value.step].arguments.get(value.path[-1], value)
                value = forwarded if str(forwarded).lower() in goal.lower() else value
            for link in find_output_refs(value):
                source = calls[link.step].signature.name
                output = ".".join(key for key in link.path if isinstance(key, str))
                endpoints = (
                    CANONICAL_NAMES.get(source, source),
                    CANONICAL_NAMES.get(target, target),
                )
                counts["links"][
                    endpoints
                    if {source, target} & {*CANONICAL_NAMES}
                    else (*endpoints, output, name)
                ] += 1
            if not find_output_refs(value):
                value = int(value) if isinstance(value, float) and value.is_integer() else value
                parameter_key = CANONICAL_NAMES.get(target) or (target, name)
                counts["values"][parameter_key, repr(normalize_value(value))] += 1
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("approach", choices=["one-shot", "skillway"])
    parser.add_argument("--develop", type=int, metavar="N", help="show N cases outside the sample")
    parser.add_argument("--first", type=int, metavar="N", help="only the sample's first N cases")
    options = parser.parse_args()
    evaluation_cases, development_cases = split_cases(
        read_jsonl("planning/requests.jsonl"), SAMPLE_SIZE
    )
    cases = (
        development_cases[: options.develop]
        if options.develop
        else evaluation_cases[: options.first]
    )

    transport, engine, totals = CachingTransport(), create_engine(), Counter[str]()
    agent = Agent(engine, OpenAIModel(os.environ, transport=transport))
    for case in cases:
        plan, error_message = Plan(case["request"], (), {}), ""
        try:
            if options.approach == "one-shot":
                plan, error_message = plan_in_one_shot(agent, plan.goal)
            else:
                plan = create_plan(engine, agent.model, agent.build_toolset(CALLER), plan.goal)
        except SkillError as error:
            error_message = error.message
        errors = [finding for finding in engine.check(plan.source) if finding.severity == "error"]
        passes = not error_message and not errors
        actual = count_plan_elements(list(plan.steps), plan.goal)
        expected = count_plan_elements(build_reference_steps(case, engine), plan.goal)
        extra = actual["skills"] - expected["skills"] or actual["links"] - expected["links"]
        is_exact = passes and not extra and all(actual[kind] >= expected[kind] for kind in expected)
        totals.update(passes=passes, exact=is_exact, repaired=plan.repairs > 0)
        for kind in expected:
            totals[f"{kind} correct"] += (actual[kind] & expected[kind]).total()
            totals[f"{kind} actual"] += actual[kind].total()
            totals[f"{kind} expected"] += expected[kind].total()
        print(case["id"], "exact" if is_exact else "passes" if passes else "fails", flush=True)
        if options.develop and not is_exact:
            print(f"  {plan.goal}\n  {error_message}")
            for kind in expected:
                surplus, missing = actual[kind] - expected[kind], expected[kind] - actual[kind]
                print(f"  {kind}: +{[*surplus]} -{[*missing]}")

    def compute_f1(kind: str) -> float:
        return (
            2 * totals[f"{kind} correct"] / (totals[f"{kind} actual"] + totals[f"{kind} expected"])
        )

    print(
        f"{options.approach}: of {len(cases)}, {totals['passes']} pass the checker "
        f"({totals['repaired']} after repairs) and {totals['exact']} are exact; "
        f"skill F1 {compute_f1('skills'):.2f}, link F1 {compute_f1('links'):.2f}, "
        f"stated values {totals['values correct']}/{totals['values expected']}; "
        f"{transport.format_cost(len(cases))}"
    )


if __name__ == "__main__":
    main()
