import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skillway import SkillError
from skillway_skills.calculator.calculate import calculator


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("0.1 + 0.2", 0.3),
        ("19.99 * 3", 59.97),
        ("1 / 3 * 3", 1),
        ("7 / 2", 3.5),
        ("7 // 2 + 7 % 4", 6),
        ("7 % -4", -1),
        ("2 + 3 ^ 2", 11),
        ("-2 ** 2", -4),
        ("2³² × 2⁻¹", 2**31),
        ("2 ** 100 + 1", 2**100 + 1),
        ("12345678901234567890.5 * 2", 24691357802469135781),
        (" = 6 × 7 ÷ 2 − 007\n", 14),
        ("15% of 80", 12),
        ("80 + 15% * 80", 92),
        ("80 * 12.5 %", 10),
        ("80 * (1 + 15%)", 92),
        ("round(2.675, 2)", 2.68),
        ("round(-2.5)", -3),
        ("SQRT(2)", math.sqrt(2)),
        ("math.sqrt(2) ** 2", 2),
        ("(-27) ** (1/3)", -3),
        ("floor(log(1000, 10))", 3),
        ("sin(pi) + cos(radians(60))", 0.5),
        ("mean([1, 2, 6]) + max(1,5)", 8),
        ("factorial(20)", math.factorial(20)),
        ("round(1000 * (1 + 0.05/365) ** (365*30), 2)", 4481.23),
        pytest.param("+".join(["0.01"] * 2000), 20, id="long sum"),
    ],
)
def test_expression_evaluates_to_expected_value(expression, expected):
    result = calculator(expression).result
    assert (result, type(result)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("expression", "code", "cause"),
    [
        ("9**9**9", "TOO_LARGE", "1,000 digits"),
        ("1e999999999", "TOO_LARGE", "out of range"),
        ("10**999 * 10**999", "TOO_LARGE", "out of range"),
        ("factorial(10**9)", "TOO_LARGE", "out of range"),
        ("round(1, 10**9)", "TOO_LARGE", "out of range"),
        pytest.param("-" * 9000 + "1", "TOO_LARGE", "too deep", id="deep"),
        pytest.param("1" * 30_000, "TOO_LARGE", "20,000 characters", id="long"),
        ("1 / (2 - 2)", "UNDEFINED", "divides by zero"),
        ("1 + sqrt(-4)", "UNDEFINED", "sqrt(-4) has no real value"),
        ("1,234 + 5", "INVALID_PARAMS", "no commas"),
        ("max(1,000, 7)", "INVALID_PARAMS", "comma in a number"),
        ("80 + 15%", "INVALID_PARAMS", "percentage"),
        ("15% - 3", "INVALID_PARAMS", "percentage"),
        ("2 # 3", "INVALID_PARAMS", '"#"'),
        ("2 * price", "INVALID_PARAMS", '"price"'),
        ("sqrt(1, 2)", "INVALID_PARAMS", "too many numbers"),
        ("open(1)", "INVALID_PARAMS", "choose from abs"),
        ("(1).real", "INVALID_PARAMS", "not arithmetic"),
        ("[1] * 9", "INVALID_PARAMS", "not arithmetic"),
        ("", "INVALID_PARAMS", "not arithmetic"),
    ],
)
def test_invalid_expression_reports_code_and_cause(expression, code, cause):
    with pytest.raises(SkillError) as raised:
        calculator(expression)
    assert raised.value.code == code
    assert cause in raised.value.message


NUMBERS = st.sampled_from(["0", "1", "-1", "0.5", "999", "1e300", "1e-900", "10**900", "pi", "2j"])
TEMPLATES = [
    "({}+{})",
    "({}*{})",
    "({}/{})",
    "({}%{})",
    "({})**({})",
    "round({}, {})",
    "log({}, {})",
]
EXPRESSIONS = st.recursive(
    NUMBERS,
    lambda inner: st.builds(str.format, st.sampled_from([*TEMPLATES, "tan({})"]), inner, inner),
)


@given(EXPRESSIONS)
@settings(derandomize=True, deadline=None, max_examples=300, database=None)
def test_any_expression_returns_bounded_number_or_declared_error(expression):
    try:
        assert abs(calculator(expression).result) < 10**1000
    except SkillError as error:
        assert error.code in ("INVALID_PARAMS", "UNDEFINED", "TOO_LARGE")


def test_skill_runs_by_name(project):
    assert project.run("calculator", {"expression": "6 * 7"}).outputs == {"result": 42}
