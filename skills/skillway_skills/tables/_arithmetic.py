"""Exact arithmetic on columns of decimals."""

from __future__ import annotations

from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from skillway import SkillError
from skillway_skills.tables._cells import find_first_true
from skillway_skills.tables._numbers import MAX_DIGITS, count_integer_digits
from skillway_skills.tables._units import align_units, from_units, get_max_magnitude, to_units

QUOTIENT_SCALE = 15
#: Arrow's quotient scale grows with the precision of the divisor's type.
_DIVISOR_DIGITS = 45
_MAX_PRECISION = 76
_INT64_DIGITS = 19


def apply_operation(operation: str, left: pa.Array, right: pa.Array) -> pa.Array:
    """Add, subtract, multiply or divide element-wise."""
    if operation != "divide":
        if (result := _apply_to_units(operation, left, right)) is not None:
            return result
        return _fit_decimal128(
            pc.call_function(operation, [_narrow_precision(left), _narrow_precision(right)])
        )
    by_zero = pc.and_(pc.equal(pc.sign(right), 0), left.is_valid())
    if (row := find_first_true(by_zero)) is not None:
        raise SkillError(
            "DIVISION_BY_ZERO",
            f"row {row + 1} divides by zero; write something like when(b = 0, null, a / b)",
        )
    divisor = right.cast(pa.decimal256(_DIVISOR_DIGITS, right.type.scale))
    quotient = _fit_decimal128(pc.divide(_narrow_precision(left), divisor), QUOTIENT_SCALE)
    for scale in range(min(left.type.scale, quotient.type.scale), quotient.type.scale):
        with suppress(pa.ArrowInvalid):
            return quotient.cast(pa.decimal128(38, scale))
    return quotient


def round_decimals(numbers: pa.Array, scale: int) -> pa.Array:
    """Round half away from zero, as spreadsheets and invoices do."""
    dropped_digits, units = numbers.type.scale - scale, to_units(numbers)
    if (
        units is not None
        and min(scale, dropped_digits) >= 0
        and get_max_magnitude(units) + 10**dropped_digits < 2**63
    ):
        half = pc.multiply(pc.sign(units), 10**dropped_digits // 2)
        return from_units(pc.divide(pc.add(units, half), 10**dropped_digits), scale)
    if scale <= numbers.type.scale:
        numbers = pc.round(numbers, scale, round_mode="half_towards_infinity")
        return numbers.cast(pa.decimal128(38, max(scale, 0)))
    return _fit_decimal128(numbers.cast(pa.decimal256(_MAX_PRECISION, scale)))


def _apply_to_units(operation: str, left: pa.Array, right: pa.Array) -> pa.Array | None:
    """Fast path: add, subtract or multiply in int64. None on overflow."""
    if operation == "multiply":
        units, scale = [to_units(left), to_units(right)], left.type.scale + right.type.scale
    else:
        units, scale = align_units(left, right) or ([None], 0)
    if any(array is None for array in units) or scale > MAX_DIGITS - _INT64_DIGITS:
        return None
    try:
        return from_units(pc.call_function(f"{operation}_checked", units), scale)
    except pa.ArrowInvalid:
        return None


def _narrow_precision(numbers: pa.Array) -> pa.Array:
    """Cast to the smallest precision, since Arrow sizes a result by its operands' types."""
    digits = count_integer_digits(numbers) + numbers.type.scale
    # The product of two 18-digit operands fits decimal128, which is faster.
    decimal_type = pa.decimal128 if digits <= 18 else pa.decimal256
    return numbers.cast(decimal_type(digits, numbers.type.scale))


def _fit_decimal128(numbers: pa.Array, max_scale: int = MAX_DIGITS) -> pa.Array:
    """Cast to decimal128, rounding only beyond `max_scale` or `MAX_DIGITS`."""
    integer_digits = count_integer_digits(numbers)
    if integer_digits > MAX_DIGITS:
        raise SkillError("TOO_LARGE", f"a result has more than {MAX_DIGITS} digits")
    scale = min(numbers.type.scale, max_scale, MAX_DIGITS - integer_digits)
    if scale < numbers.type.scale:
        widened = numbers.cast(pa.decimal256(_MAX_PRECISION, numbers.type.scale))
        numbers = pc.round(widened, scale, round_mode="half_towards_infinity")
    return numbers.cast(pa.decimal128(38, scale))
