"""Any expression or `key=value` input yields a JSON-serializable value or a declared error."""

import json
from argparse import Namespace

import pytest

from fuzz.mutators import EDGE_CASE_TEXTS, mutate_text
from skillway import Engine, UsageError
from skillway.cli.inputs import read_inputs
from skillway.language.expressions.evaluator import get_filters
from skillway.language.expressions.operations import OPERATORS
from skillway.language.expressions.tests import TESTS
from skillway.language.findings import Source

DATA = {"rows": [{"n": "10", "v": 0.1}, {"n": "9", "v": None}], "day": "2026-01-31", "n": 3}
ATOMS = [
    *[
        "inputs.x",
        "inputs.x.rows",
        "inputs.x.rows[0].n",
        "inputs.x.day",
        "inputs.x.n",
        "inputs.x.no",
        "none",
        "true",
    ],
    *[
        "0",
        "1",
        "-1",
        "2.5",
        "1e308",
        "(10**30)",
        "(2**4000)",
        "''",
        "'n'",
        "'v'",
        "'a,b'",
        "'%s'",
        "'%c'",
        "'%Y%Y'",
        "'int'",
        "'eq'",
        "'in'",
    ],
    *[
        "[]",
        "{}",
        "[1,2]",
        "[[1],'a']",
        "{'a':1}",
        "range(300)",
        "'9999-12-31'",
        "'\\ud800'",
        "'\\x00'",
        "'1e999'",
        "'[1]'",
    ],
]
TYPED_WORKFLOW = """
inputs:
  text: {type: string, default: ""}
  count: {type: integer, default: 1, multipleOf: 0.5}
  size: {type: number, default: null}
  flag: {type: boolean, default: false}
  sizes: {type: array, items: number, default: [], uniqueItems: true}
  extra: {type: object, default: {}}
  any: {default: 1}
steps: {a: {value: "${{ inputs }}"}}
outputs: ${{ steps.a }}
"""


@pytest.fixture
def engine():
    with Engine(skills=[], durable=False) as engine:
        yield engine


def generate_expression(rng, depth=2):
    def make_operand():
        return generate_expression(rng, rng.randrange(depth))

    def make_arguments():
        names = ["", "", "", "attribute=", "default="]
        return ", ".join(
            rng.choice(names) + make_operand() for _ in range(rng.choice([0, 0, 1, 1, 2]))
        )

    if depth == 0:
        return rng.choice(ATOMS)
    filtered = [
        lambda: f"({make_operand()} | {rng.choice(sorted(get_filters()))}({make_arguments()}))"
    ] * 6
    return rng.choice(
        [
            *filtered,
            lambda: f"({make_operand()} {rng.choice([*OPERATORS, 'and', 'or'])} {make_operand()})",
            lambda: f"({make_operand()} is {rng.choice(sorted(TESTS))}({make_arguments()}))",
            lambda: f"({make_operand()})[{make_operand()}{rng.choice(['', ':', '::0', '::-1'])}]",
            lambda: f"{{{make_operand()}: [{make_operand()}] }}",
        ]
    )()


@pytest.mark.filterwarnings("ignore:.*invalid escape sequence")
def test_random_expression_evaluates_or_fails_cleanly(engine, fuzz):
    def generate_input(rng):
        text = generate_expression(rng, rng.randint(1, 3))
        return mutate_text(rng, text) if rng.random() < 0.15 else text

    def run_case(text):
        steps = {"a": {"value": "${{ " + text + " }}"}}
        workflow = {"inputs": {"x": {}}, "steps": steps, "outputs": "${{ steps.a }}"}
        try:
            result = engine.run(Source("w.yaml", json.dumps(workflow)), {"x": DATA})
        except UsageError:
            return "refused"
        json.dumps(result.to_dict(), allow_nan=False)
        assert not result.error or result.error.code == "EXPRESSION_ERROR", result.error
        return result.status

    assert fuzz(700, generate_input, run_case) == {"ok", "failed", "refused"}


def test_random_cli_inputs_parse_or_are_rejected(project, fuzz):
    project.write("workflows/typed.yaml", TYPED_WORKFLOW)
    signature = project.engine.signature("typed")
    values = ["12", "1.5", "true", "[1, 2.5]", '{"a": [1, "b"]}', "\udcff", *EDGE_CASE_TEXTS]

    def generate_input(rng):
        pairs = [
            f"{rng.choice(list(signature.parameters))}={rng.choice(values)}"
            for _ in range(rng.randint(1, 2))
        ]
        return [mutate_text(rng, pair) if rng.random() < 0.3 else pair for pair in pairs]

    def run_case(pairs):
        try:
            inputs = read_inputs(Namespace(pairs=pairs, inputs=None), signature)
            outputs = project.run("typed", inputs).outputs
        except UsageError:
            return "refused"
        json.dumps(outputs, allow_nan=False)
        assert not outputs["text"] or f"text={outputs['text']}" in pairs
        return "ok"

    assert fuzz(300, generate_input, run_case) == {"ok", "refused"}
