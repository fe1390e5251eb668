import json

import pytest

from skillway import Engine
from skillway.language.findings import Source

DATA = {
    "order": {"items": [3, 1, 2], "keys": "k", "none": None},
    "rows": [{"n": "b", "v": 0.1}, {"n": "A", "v": 0.2}, {"n": "b", "v": 0}],
    "text": "abc",
    "cells": [{"n": "10", "code": "007"}, {"n": "9", "code": "01"}],
    "template": "${{ 7 * 7 }}",
}


@pytest.fixture(scope="module")
def evaluate():
    with Engine(skills=[], durable=False) as engine:

        def run_value_step(value):
            steps = {"a": {"value": value.replace("X.", "inputs.x.")}}
            text = json.dumps({"inputs": {"x": {}}, "steps": steps, "outputs": "${{ steps.a }}"})
            return engine.run(Source("w.yaml", text), {"x": DATA})

        yield run_value_step


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("X.order.items", [3, 1, 2]),
        ("X.order['keys']", "k"),
        ("X.order.items[-1] + X.order.items.0", 5),
        ("X.order.items[1:]", [1, 2]),
        ("X.template", "${{ 7 * 7 }}"),
        ("'123'", "123"),
        ("X.order.none | default(1)", 1),
        ("X.order.none.deep.er | default(1)", 1),
        ("X.nope[3].x | default(X.nope | default(2))", 2),
        ("[0 | default(1), '' | default('x'), '' | default('x', true)]", [0, "", "x"]),
        ("[] | first | default('empty')", "empty"),
        ("[X.nope is defined, X.order.none is defined, X.order.none is none]", [False, True, True]),
        ("[7 // 2, 7 % 2, 2 ** 3 ** 2, 1 / 4, -X.order.items[0]]", [3, 1, 512, 0.25, -3]),
        (
            "[1 < 2 < 3, 1 == true, 'b' in X.text, 4 not in X.order.items]",
            [True, False, True, True],
        ),
        ("'n' ~ 1 ~ true ~ [1]", "n1true[1]"),
        ("{'a': null, X.text: 1}", {"a": None, "abc": 1}),
        ("range(1, 6, 2)", [1, 3, 5]),
        ("X.rows | sum(attribute='v')", 0.3),
        (
            "[2.5 | round, 2.675 | round(2), 2.9 | round(0, 'floor'), 15 | round(-1)]",
            [3, 2.68, 2, 20],
        ),
        (
            "[' 42 ' | int, 3.9 | int, '1.5' | float, 'TRUE' | bool, 5 | string]",
            [42, 3, 1.5, True, "5"],
        ),
        ("X.rows | map(attribute='n') | unique | sort | join(', ') | upper", "A, B"),
        ("X.rows | map(attribute='nope', default=0) | list", [0, 0, 0]),
        ("X.rows | selectattr('v', '>', 0) | rejectattr('n', 'in', ['b']) | length", 1),
        ("X.rows | selectattr('nope', 'defined')", []),
        ("X.rows | groupby('n') | map(attribute='grouper')", ["A", "b"]),
        ("(X.rows | max(attribute='v')).n", "A"),
        ("X.order.items | select('odd') | map('string') | reverse", ["1", "3"]),
        ("[[1, [2]], 3] | flatten + [[1, [2]]] | flatten(1)", [1, 2, 3, 1, [2]]),
        ("X.order.items | batch(2) | zip(['a', 'b'])", [[[3, 1], "a"], [[2], "b"]]),
        ("{'b': 1} | merge({'a': 2}) | dictsort", [["a", 2], ["b", 1]]),
        ("""'{"a": [1]}' | fromjson""", {"a": [1]}),
        ("{'a': '<é'} | tojson", '{"a": "<é"}'),
        ("'%05.1f %s' | format(3.14159, true)", "003.1 true"),
        ("' a b,c ' | trim | title | replace('A', 'x') | split(',')", ["x B", "c"]),
        ("'one two three' | truncate(10)", "one..."),
        ("'a/b c' | urlencode", "a%2Fb%20c"),
        (
            "['2024-01-31' | add_months(1), '2024-12-31' | add_days(1)]",
            ["2024-02-29", "2025-01-01"],
        ),
        ("'2026-01-02T10:30:00+01:00' | date('%d.%m.%Y %H:%M')", "02.01.2026 10:30"),
        ("'02/01/2026' | parse_date('%d/%m/%Y') | days_until('2026-02-01')", 30),
    ],
)
def test_expression_preserves_value_type(evaluate, expression, expected):
    assert evaluate(f" ${{{{ {expression} }}}}\n").outputs == expected


def test_interpolation_serializes_non_strings_as_json(evaluate):
    template = "${{ X.text }} ${{ true }} ${{ X.order.items }} {{ bare }} {% too %} ${{ '${{' }}"
    assert evaluate(template).outputs == "abc true [3, 1, 2] {{ bare }} {% too %} ${{"


@pytest.mark.parametrize(
    ("value", "expected_message"),
    [
        ("${{ X.order.itmes }}", 'no key "itmes"; did you mean "items"?'),
        ("${{ X.text.upper }}", '"upper" cannot be read'),
        ("${{ X.text.__class__ }}", '"__class__" cannot be read'),
        ("${{ [X.nope] }}", 'no key "nope"'),
        ("${{ X.rows | map(attribute='nope') }}", 'no key "nope"'),
        ("got ${{ X.order.none }}", "null cannot be put into text"),
        ("${{ 'abc' | int }}", "is not a number"),
        ("${{ 'nan' | float }}", "is not a number"),
        ("${{ 'NaN' | fromjson }}", "is not JSON"),
        ("${{ X.order.none | length | default(0) }}", "not null"),
        ("${{ X.text < 1 }}", "cannot compare"),
        ("${{ [1, 'a'] | sort }}", "not supported"),
        ("${{ '2026-13-01' | date }}", "is not a date"),
        ("${{ '2026' | parse_date('%Y%Y') }}", "twice"),
        ("${{ 1 / 0 }}", "division by zero"),
        ("${{ 1e308 * 10 }}", "too large"),
        ("${{ 9 ** 9 ** 9 }}", "w.yaml:1: in ${{ 9 ** 9 ** 9 }}: the number is too large"),
        ("${{ 'x' * 10 ** 10 }}", "too large"),
        ("${{ [[[0] * 1000] * 1000] * 1000 }}", "too large"),
        ("${{ range(10 ** 30) }}", "too large"),
        ("${{ '%9999999999d' | format(1) }}", "too large"),
        ("${{ 'x' | indent(10 ** 10, true) }}", "too large"),
        ("${{ ('x' * 10 ** 5) | replace('x', 'y' * 10 ** 5) }}", "too large"),
        ("${{ range(10 ** 5) | join('x' * 10 ** 5) }}", "too large"),
        ("${{ range(1000) | map('string') | map('indent', 10 ** 7, true) }}", "too large"),
    ],
)
def test_invalid_operand_raises_expression_error(evaluate, value, expected_message):
    error = evaluate(value).error
    assert (error.code, error.step) == ("EXPRESSION_ERROR", "a")
    assert expected_message in error.message


def test_exponential_value_growth_hits_size_limit(sample_project):
    steps = "".join(
        f"  s{n + 1}: {{value: ['${{{{ steps.s{n} }}}}', '${{{{ steps.s{n} }}}}']}}\n"
        for n in range(60)
    )
    assert "too large" in sample_project.run(f"steps:\n  s0: {{value: x}}\n{steps}").error.message


def test_plain_scalars_resolve_strictly_and_string_parameters_get_source_text(sample_project):
    result = sample_project.run(
        """
        inputs:
          release: {type: string, default: 3.10}
        steps:
          a: {value: [no, On, 007, 12:30, 2026-01-02, 1e3, +47, 0x1F, TRUE, ~, -3, 0.50, .25, "1"]}
          b: {skill: echo_text, with: {text: 1.50}}
          c: {skill: echo_text, with: {text: True}}
        outputs: ["${{ steps.a }}", "${{ steps.b.text }}", "${{ steps.c.text }}", "${{ inputs.release }}"]
        """
    )
    strings = ["no", "On", "007", "12:30", "2026-01-02", "1e3", "+47", "0x1F"]
    assert result.outputs == [[*strings, True, None, -3, 0.5, 0.25, "1"], "1.50", "True", "3.10"]


def test_url_percent_encodes_non_leading_expressions(sample_project):
    result = sample_project.run(
        """
        inputs: {base: string, term: string}
        steps:
          a:
            skill: echo_url
            with:
              url: ${{ inputs.base }}/${{ inputs.term }}?q=${{ inputs.term }}
        outputs: ${{ steps.a.text }}
        """,
        {"base": "https://example.org/v1", "term": "a/b &é"},
    )
    assert result.outputs == "https://example.org/v1/a%2Fb%20%26%C3%A9?q=a%2Fb%20%26%C3%A9"


def test_run_variable_exposes_id_and_local_date(sample_project):
    result = sample_project.run("steps: {a: {value: 1}}\noutputs: ${{ run }}", run_id="mine")
    assert result.outputs == {
        "id": "mine",
        "started_at": result.started_at,
        "date": result.started_at[:10],
    }


@pytest.mark.parametrize(
    "expression",
    [
        "X.cells[0].n * 2",
        "2 * X.cells[0].n | default(0)",
        "X.cells[0].n + X.cells[1].n",
        "X.cells[0].n < X.cells[1].n",
        "X.cells[0].n > '9'",
        "X.cells[0].n == 10",
        "X.cells | selectattr('n', 'ne', 9)",
        "X.cells | sort(attribute='n')",
        "X.cells | map(attribute='n') | max",
    ],
)
def test_numeric_string_field_rejects_string_semantics(evaluate, expression):
    assert "as text, not as a number" in evaluate("${{ " + expression + " }}").error.message


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("X.cells[0].n | int * 2", 20),
        ("X.cells[0].n | string * 2", "1010"),
        ("'0' * X.order.items[0]", "000"),
        ("X.cells[0].n + '0'", "100"),
        ("X.cells[0].n == '10.0'", False),
        ("X.cells[0].code < X.cells[1].code", True),
        ("X.cells | map(attribute='n') | map('int') | max", 10),
        ("X.cells | map(attribute='n') | sort(case_sensitive=true)", ["10", "9"]),
    ],
)
def test_explicit_conversions_and_literals_bypass_numeric_string_check(
    evaluate, expression, expected
):
    assert evaluate("${{ " + expression + " }}").outputs == expected
