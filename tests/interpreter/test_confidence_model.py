"""Random graphs with random faults, compared with a reference model of the confidence rules."""

import json
from dataclasses import dataclass

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skillway import Context, Engine, SkillError, skill
from skillway.language.findings import Source

CONFIDENCES = st.sampled_from([0.1, 0.2, 0.5, 0.7, 0.8])


@skill(effect="read")
async def report_confidence(
    ctx: Context, reads: list, fault: str = "", incomplete: float = 1
) -> float:
    if fault:
        raise SkillError(fault)
    if incomplete < 1:
        ctx.degrade(incomplete, "incomplete")
    return ctx.confidence


@pytest.fixture(scope="module")
def engine():
    with Engine(skills=[report_confidence], durable=False) as engine:
        yield engine


@st.composite
def graphs(draw):
    steps = {}
    for index in range(draw(st.integers(1, 7))):
        dependencies = (
            st.lists(st.sampled_from(list(steps)), max_size=2, unique=True)
            if steps
            else st.just([])
        )
        branch = st.fixed_dictionaries(
            {
                "kind": st.sampled_from(["skill", "value", "skip", "failing"]),
                "errors": st.sampled_from([[], ["TIMEOUT"], ["LOW_CONFIDENCE", "NOT_FOUND"]]),
                "confidence": CONFIDENCES,
                "reads": dependencies,
            }
        )
        steps[f"s{index}"] = {
            "reads": draw(dependencies),
            "needs": draw(dependencies),
            "if": draw(st.none() | st.tuples(dependencies, st.booleans())),
            "form": draw(st.sampled_from(["call", "call", "foreach", "group"])),
            "fault": draw(st.sampled_from(["", "", "", "TIMEOUT", "NOT_FOUND"])),
            "incomplete": draw(st.just(1) | CONFIDENCES),
            "estimate": draw(st.none() | CONFIDENCES),
            "min_confidence": draw(st.sampled_from([None, None, None, 0.5])),
            "branches": draw(st.lists(branch, max_size=3)),
        }
    return steps


def format_references(names):
    return "[" + ", ".join(f"steps.{name} | default(0)" for name in names) + "]"


def build_call(reads, **arguments):
    return {
        "skill": "report_confidence",
        "with": {"reads": f"${{{{ {format_references(reads)} }}}}", **arguments},
    }


def build_step_definition(name, step):
    body = build_call(step["reads"], fault=step["fault"], incomplete=step["incomplete"])
    body = {"steps": {f"{name}_inner": body}} if step["form"] == "group" else body
    body |= {"needs": step["needs"], "fallback": []}
    if step["form"] == "foreach":
        body["foreach"] = [1, 2]
    if step["if"]:
        body["if"] = (
            f"{format_references(step['if'][0])} | length {'>=' if step['if'][1] else '<'} 0"
        )
    for key, field in (("confidence", "estimate"), ("min_confidence", "min_confidence")):
        if step[field]:
            body[key] = step[field]
    for branch in step["branches"]:
        action = {
            "skill": build_call(branch["reads"]),
            "failing": build_call(branch["reads"], fault="UNAVAILABLE"),
            "value": {"value": f"${{{{ {format_references(branch['reads'])} }}}}"},
            "skip": {"skip": True},
        }[branch["kind"]]
        errors = {"errors": branch["errors"]} if branch["errors"] else {}
        body["fallback"].append(action | errors | {"confidence": branch["confidence"]})
    return body


@dataclass
class ExpectedOutcome:
    confidence: float
    degraded: bool
    skipped: bool = False

    @property
    def status(self):
        return "skipped" if self.skipped else "degraded" if self.degraded else "ok"


def predict_outcome(step, outcomes):
    """Return the expected outcome of `step` given earlier `outcomes`, or None if it fails."""

    def combine_outcomes(names, base_confidence=1, degraded=False, skipped=False):
        upstream = [outcomes[name] for name in names]
        min_confidence = min([base_confidence, *(outcome.confidence for outcome in upstream)])
        return ExpectedOutcome(
            min_confidence, degraded or any(outcome.degraded for outcome in upstream), skipped
        )

    condition_reads, condition_value = step["if"] or ([], True)
    if not condition_value:
        return combine_outcomes(condition_reads, skipped=True)
    inputs = condition_reads + step["reads"]
    code = (
        "LOW_CONFIDENCE"
        if combine_outcomes(inputs).confidence < (step["min_confidence"] or 0)
        else step["fault"]
    )
    if not code:
        return combine_outcomes(
            inputs, min(step["incomplete"], step["estimate"] or 1), step["incomplete"] < 1
        )
    for branch in step["branches"]:
        matches = code in branch["errors"] if branch["errors"] else code != "LOW_CONFIDENCE"
        if matches and branch["kind"] != "failing":
            skips = branch["kind"] == "skip"
            reads = condition_reads + ([] if skips else branch["reads"])
            return combine_outcomes(
                reads, branch["confidence"], True, skips and step["form"] != "foreach"
            )
    return None


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(graphs())
def test_confidence_is_minimum_over_dependencies(engine, steps):
    text = json.dumps(
        {"steps": {name: build_step_definition(name, step) for name, step in steps.items()}}
    )
    result = engine.run(Source("w.yaml", text))

    outcomes = {}
    for name, step in steps.items():
        outcomes[name] = predict_outcome(step, outcomes)
        if outcomes[name] is None:
            assert (result.status, result.confidence, result.tag) == ("failed", 0, "none")
            return
    actual = {name: (step.status, step.confidence) for name, step in result.steps.items()}
    assert actual == {
        name: (outcome.status, outcome.confidence) for name, outcome in outcomes.items()
    }
    is_degraded = any(outcome.degraded for outcome in outcomes.values())
    assert result.status == ("degraded" if is_degraded else "ok")
    assert result.confidence == min(outcome.confidence for outcome in outcomes.values())
    assert bool(result.degradations) == is_degraded
