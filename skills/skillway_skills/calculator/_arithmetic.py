"""Bounded arithmetic: exact `Fraction` results where possible, otherwise floats."""

import ast
import math
import operator
from collections.abc import Callable
from fractions import Fraction
from typing import Any, TypeAlias

Number: TypeAlias = Fraction | float

MAX_DIGITS = 1000
_MAX_MAGNITUDE = 10**MAX_DIGITS
#: Larger fractions, such as daily interest compounded over decades, are converted to float.
_MAX_EXACT_BITS = 8000


def normalize_number(number: Number | int) -> Number:
    """Range-check `number` and remove floating-point rounding error from its last digits."""
    if isinstance(number, float):
        if not math.isfinite(number):
            raise OverflowError
        rounded = f"{number:.11g}"
        is_close = abs(number) < 1e11 and abs(float(rounded) - number) <= 2 * math.ulp(number)
        return Fraction(rounded) if is_close else number
    if abs(number) >= _MAX_MAGNITUDE:
        raise OverflowError
    return Fraction(number) if _count_bits(number) <= _MAX_EXACT_BITS else float(number)


def _count_bits(number: Fraction | int) -> float:
    return math.log2(max(abs(number.numerator), number.denominator))


def _compute_power(base: Number, exponent: Number) -> Number:
    if isinstance(base, Fraction) and isinstance(exponent, Fraction):
        if exponent.denominator == 1 and abs(exponent) * _count_bits(base) <= _MAX_EXACT_BITS:
            return base**exponent.numerator
        if base < 0 and exponent.denominator % 2:
            return (-1 if exponent.numerator % 2 else 1) * math.pow(-base, exponent)
        if abs(base - 1) < 0.5:
            # Converting `base` to float would lose digits that a large `exponent` amplifies.
            return math.exp(exponent * math.log1p(base - 1))
    return math.pow(base, exponent)


def _to_bounded_int(number: Number) -> int:
    if number != int(number):
        raise ValueError
    if abs(int(number)) > MAX_DIGITS:
        raise OverflowError
    return int(number)


def _round_half_up(number: Number, digits: Number = 0) -> Number:
    """Round half away from zero."""
    scale = Fraction(10) ** _to_bounded_int(digits)
    rounded = math.floor(abs(Fraction(number)) * scale + Fraction(1, 2)) / scale
    return -rounded if number < 0 else rounded


def _snap_to_zero(function: Callable[[Number], float]) -> Callable[[Number], float]:
    """Wrap sin or cos to return exactly 0 where the result is only the rounding error of pi."""

    def wrapper(angle: Number) -> float:
        if math.fabs(angle) > 1e9:
            raise OverflowError
        result = function(angle)
        return 0.0 if abs(result) < 2 * math.ulp(angle) else result

    return wrapper


_sine, _cosine = _snap_to_zero(math.sin), _snap_to_zero(math.cos)

CONSTANTS = {"pi": math.pi, "e": math.e}
OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _compute_power,
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
}
#: Functions that accept either variadic arguments or one list.
AGGREGATES: dict[str, Callable[..., Any]] = {
    "min": lambda *numbers: min(numbers),
    "max": lambda *numbers: max(numbers),
    "sum": lambda *numbers: sum(numbers),
    "mean": lambda *numbers: sum(numbers) / len(numbers),
}
_MATH_FUNCTIONS = ("floor", "ceil", "sqrt", "exp", "log", "log10", "log2")
_ANGLE_FUNCTIONS = ("asin", "acos", "atan", "radians", "degrees")
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **AGGREGATES,
    **{name: getattr(math, name) for name in _MATH_FUNCTIONS + _ANGLE_FUNCTIONS},
    "abs": abs,
    "round": _round_half_up,
    "pow": _compute_power,
    "ln": math.log,
    "factorial": lambda number: math.factorial(_to_bounded_int(number)),
    "sin": _sine,
    "cos": _cosine,
    "tan": lambda angle: _sine(angle) / _cosine(angle),
}
