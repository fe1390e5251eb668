"""A mutated file yields findings, a UsageError or a result, never another exception."""

import re

import pytest

from fuzz.mutators import mutate_text
from skillway import Agent, Engine, ScriptedModel, UsageError
from skillway.language.findings import Source
from support import ROOT

WORKFLOWS = [
    path.read_text()
    for directory in ("workflows", "tests/language/valid")
    for path in sorted((ROOT / directory).rglob("*.yaml"))
    if ".test" not in path.name
]
SCHEMAS = """
inputs:
  a: {type: string, pattern: "^a+$", minLength: 1, enum: [a, aa], default: a}
  b:
    type: array
    items: {type: number, multipleOf: 0.5, maximum: 9}
    default: [1, 2.5]
  c:
    properties: {d: integer}
    required: [d]
    anyOf: [{type: object}, {const: 1}]
    default: {d: 1}
steps:
  s:
    value: ${{ inputs }}
    timeout: 5s
    confidence: 0.9
"""
HELLO_WORKFLOW = """
inputs: {n: {type: integer, default: 1}}
steps:
  sum:
    foreach: ${{ range(2) }}
    skill: calculator
    with: {expression: "${{ inputs.n }} + 1"}
    fallback: [{last_good: 1d}, {value: {result: 0}}]
outputs: {all: "${{ steps.sum }}", day: "${{ run.date }}"}
"""
CASES = """
- name: one
  inputs: {n: 2}
  started_at: 2026-01-02
  mock:
    sum: {result: 3}
    sum~1: {result: 4}
  degrade:
    sum: medium
  fail:
    sum[1]#1: TIMEOUT
  expect:
    status: degraded
    outputs: {day: 2026-01-02}
"""
EVALS = {
    "e.yaml": "- request: add 1 and 2\n  skill: calculator\n  arguments:\n    expression: 1 + 2\n",
    "e.jsonl": '{"request": "add", "skill": "calculator", "arguments": {"expression": "1"}}\n',
}
#: The settings examples from the docs, except those that open network connections.
SETTINGS = [
    block
    for page in ("running", "operating", "trust", "server", "schedules")
    for block in re.findall(r"```yaml\n(.*?)```", (ROOT / f"docs/{page}.md").read_text(), re.DOTALL)
]


def catch_usage_error(run_case):
    def wrapper(case):
        try:
            return run_case(case)
        except UsageError:
            return "refused"

    return wrapper


@pytest.mark.filterwarnings("ignore:.*(invalid escape sequence|nested set)")
@pytest.mark.parametrize("samples", [WORKFLOWS, [SCHEMAS]], ids=["steps", "schemas"])
def test_mutated_workflow_renders_or_is_rejected(project, fuzz, samples):
    def run_case(text):
        return bool(project.engine.graph(Source("w.yaml", text)).svg())

    outcomes = fuzz(
        100, lambda rng: mutate_text(rng, rng.choice(samples)), catch_usage_error(run_case)
    )
    assert outcomes == {True, "refused"}


def test_mutated_case_file_runs_or_is_rejected(project, fuzz):
    project.write("workflows/hello.yaml", HELLO_WORKFLOW)

    def run_case(text):
        project.write("workflows/hello.test.yaml", text)
        return all(case.passed for case in project.engine.test().cases)

    assert {True, "refused"} <= fuzz(
        100, lambda rng: mutate_text(rng, CASES), catch_usage_error(run_case)
    )


@pytest.mark.parametrize("name", EVALS)
def test_mutated_eval_file_runs_or_is_rejected(project, fuzz, name):
    def run_case(text):
        model = ScriptedModel([ScriptedModel.call("calculator", expression="1 + 2")] * 9)
        return bool(Agent(project.engine, model).evaluate(project.write(name, text)).to_dict())

    assert fuzz(50, lambda rng: mutate_text(rng, EVALS[name]), catch_usage_error(run_case)) == {
        True,
        "refused",
    }


def test_mutated_settings_and_dotenv_load_or_are_rejected(project, fuzz):
    dotenv = "".join(
        f'{name}="a-long-enough-{name}"\n'
        for name in ("WAREHOUSE_PASSWORD", "BILLING_TOKEN", "REVIEW_TOKEN")
    )

    def generate_input(rng):
        settings = rng.choice(SETTINGS)
        if rng.random() < 0.2:
            return settings, mutate_text(rng, dotenv)
        return mutate_text(rng, settings), dotenv

    def run_case(texts):
        for name, text in zip(("skillway.yaml", ".env"), texts, strict=True):
            project.write(name, text)
        with Engine(project.directory, durable=False) as engine:
            return engine.run("calculator", {"expression": "1"}).status

    assert fuzz(100, generate_input, catch_usage_error(run_case)) == {"ok", "refused"}
