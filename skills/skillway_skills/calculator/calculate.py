"""The `calculator` skill's definition."""

from pydantic import BaseModel

from skillway import skill


class CalculatorResult(BaseModel):
    result: int | float


@skill(
    effect="read",
    domain="math",
    timeout="10s",
    errors=["UNDEFINED", "TOO_LARGE"],
    use_when=[
        "someone asks to add, subtract, multiply or divide numbers",
        "they want a percentage, power, root or other arithmetic",
    ],
    avoid_when=["the numbers are in a table; use table_pivot", "it is an equation to be solved"],
    examples=["What is 17.5% of 2400?", "Calculate (12 + 30) * 7 / 4", "The square root of 1764"],
)
def calculator(expression: str) -> CalculatorResult:
    """Work out an arithmetic expression. Decimals are exact, so 0.1 + 0.2 is 0.3.

    Args:
        expression: Numbers with a decimal point and no separators, + - * / // % ** ^, brackets,
            percentages (15% * 80), pi, e, and the functions abs, round, floor, ceil, min, max,
            sum, mean, sqrt, pow, exp, ln, log (natural, or with a base), log10, log2, factorial,
            sin, cos, tan, asin, acos, atan (in radians), radians and degrees.
    """
    from skillway_skills.calculator._evaluation import evaluate_expression

    return CalculatorResult(result=evaluate_expression(expression))
