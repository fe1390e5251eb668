"""Reject string semantics on a number stored as a string, such as a CSV cell.

`"10" * 2` is `"1010"` and `"9"` sorts after `"10"`. That is never intended for a quantity, and the
checker cannot detect it, because a cell has no declared type.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from itertools import compress, pairwise
from typing import Any

from skillway.language.expressions.operations import OPERATORS, ExpressionError

# A leading zero marks an identifier rather than a number, as in the language's YAML scalars.
_NUMERIC_PATTERN = re.compile(r"-?(0|[1-9][0-9]{0,30})(\.[0-9]{1,30})?")
_COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
AMBIGUOUS_OPERATORS = {"+", "*", *_COMPARISONS}


def _is_numeric_text(value: Any) -> bool:
    return type(value) is str and _NUMERIC_PATTERN.fullmatch(value) is not None


def _make_error(label: str, text: str, hint: str) -> ExpressionError:
    return ExpressionError(f'{label} would take "{text}" as text, not as a number; {hint}')


def make_strict_operator(symbol: str, field_flags: Sequence[bool]) -> Callable[[Any, Any], Any]:
    """Return the operator for `symbol`, raising where its string and numeric results differ.

    Args:
        field_flags: For each operand, whether it is read directly from data. A string literal or
            an explicit conversion is intentionally a string.
    """
    compute = OPERATORS[symbol]

    def apply_operator(left: Any, right: Any) -> Any:
        result = compute(left, right)
        if type(left) is not str and type(right) is not str:
            return result
        operands = left, right
        fields = list(filter(_is_numeric_text, compress(operands, field_flags)))
        if not fields or not all(type(o) in (int, float) or _is_numeric_text(o) for o in operands):
            return result
        if symbol in _COMPARISONS:
            # Equality of two strings stays textual: version 3.10 is not 3.1.
            if symbol in ("==", "!=") and type(left) is type(right):
                return result
            if result == _COMPARISONS[symbol](Decimal(str(left)), Decimal(str(right))):
                return result
        elif symbol == "+" and len(fields) == 1:
            return result
        hint = 'convert it with "| int" or "| float", or write "| string" if text is meant'
        raise _make_error(f'"{symbol}"', fields[0], hint)

    return apply_operator


def require_numeric_order(values: Sequence[Any], label: str) -> None:
    """Raise if `values` are all numeric strings whose string and numeric orders differ."""
    if all(map(_is_numeric_text, values)):
        for left, right in pairwise(sorted(values)):
            if Decimal(left) > Decimal(right):
                hint = (
                    "convert the items with \"map('float')\", or sort a table with table_sort; "
                    "for the order of text, give case_sensitive=true"
                )
                raise _make_error(label, right, hint)
