"""The operator implementations, and the size limits on their results."""

from __future__ import annotations

import json
import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

from skillway.common.errors import suggest_name
from skillway.common.values import (
    MAX_INTEGER_BITS,
    MAX_VALUE_DEPTH,
    TYPE_DESCRIPTIONS,
    SecretTemplate,
    describe_value,
    get_json_type,
)

#: A value's size is its character count, plus `_ITEM_SIZE` for each item or field.
MAX_SIZE = 64_000_000
#: Repetition with `*` has a lower limit, because it amplifies a small operand.
MAX_REPEATED_SIZE = 10_000_000
MAX_RANGE = 1_000_000
_ITEM_SIZE = 8

NUMBER_TYPES = ("integer", "number")


class ExpressionError(Exception):
    """An expression failed to evaluate."""


class MissingKeyError(ExpressionError):
    """A key or index is absent. `default` and `is defined` catch only this error."""

    def __init__(self, container: Any, key: Any) -> None:
        self.container, self.key = container, key

    def __str__(self) -> str:
        if isinstance(self.container, dict):
            hint = suggest_name(str(self.key), list(self.container)[:200])
            return f'there is no key "{self.key}"{hint}'
        if isinstance(self.container, list) and type(self.key) is int:
            return f"there is no item {self.key} in a list of {len(self.container)}"
        return f'"{self.key}" cannot be read from {describe_value(self.container)}'


def get_item(container: Any, key: Any) -> Any:
    """Return `container[key]` for an object, list or string. Never reads an attribute."""
    try:
        if isinstance(container, dict):
            return container[str(key) if type(key) is int else key]
        if type(key) is int and type(container) in (list, str):
            return container[key]
    except (LookupError, TypeError):
        pass
    raise MissingKeyError(container, key)


def require_type(value: Any, label: str, *json_types: str) -> Any:
    if get_json_type(value) not in json_types:
        expected = " or ".join(
            TYPE_DESCRIPTIONS[k] for k in json_types if k != "integer" or "number" not in json_types
        )
        raise ExpressionError(f"{label} needs {expected}, not {describe_value(value)}")
    return value


def enforce_size_limit(size: int, max_size: int = MAX_SIZE) -> None:
    if size > max_size:
        raise ExpressionError(f"the result is too large: the limit is {max_size:,} characters")


def measure_size(value: Any) -> int:
    """Return the serialized size of `value`, in time linear in its in-memory size."""
    return _measure_value(value, {}, 0)[0]


def _measure_value(value: Any, memo: dict[int, tuple[int, int]], depth: int) -> tuple[int, int]:
    value_type = type(value)
    if value_type is str:
        return len(value), 0
    if value_type is not list and value_type is not dict:
        return value.bit_length() // 3 if value_type is int else 0, 0
    size, height = memo.get(id(value), (None, 1))
    if depth + height > MAX_VALUE_DEPTH:
        raise ExpressionError(f"the result is nested more than {MAX_VALUE_DEPTH} levels deep")
    if size is None:
        size = _ITEM_SIZE * len(value) + (sum(map(len, value)) if value_type is dict else 0)
        for item in value.values() if value_type is dict else value:
            item_size, item_height = _measure_value(item, memo, depth + 1)
            size, height = size + item_size, max(height, item_height + 1)
        memo[id(value)] = size, height
    return size, height


def collect_bounded(values: Iterable[Any]) -> list[Any]:
    """Collect `values` into a list, raising as soon as its size exceeds MAX_SIZE."""
    memo: dict[int, tuple[int, int]] = {}
    collected, size = [], 0
    for value in values:
        collected.append(value)
        size += _ITEM_SIZE + _measure_value(value, memo, 1)[0]
        enforce_size_limit(size)
    return collected


def _reject_secret(value: Any) -> Any:
    raise ExpressionError("a secret can only be passed unchanged or interpolated into text")


def as_json(value: Any, indent: int | None = None) -> str:
    enforce_size_limit(measure_size(value))
    return json.dumps(value, ensure_ascii=False, indent=indent, default=_reject_secret)


def as_text(value: Any) -> str:
    """Return `value` for string interpolation: a string unchanged, anything else as JSON."""
    if type(value) is str:
        return value
    if value is None:
        raise ExpressionError("null cannot be put into text; add \"| default('')\"")
    return as_json(value)


def join_text(values: Iterable[Any], separator: str = "") -> str:
    strings, size = [], 0
    for value in values:
        strings.append(as_text(value))
        size += len(strings[-1]) + len(separator)
        enforce_size_limit(size)
    return separator.join(strings)


def check_number(number: Any) -> Any:
    if isinstance(number, complex):
        raise ExpressionError("the result is not a real number")
    if number.bit_length() > MAX_INTEGER_BITS if type(number) is int else not math.isfinite(number):
        raise OverflowError
    return number


def _make_arithmetic(symbol: str, compute: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def apply_operator(left: Any, right: Any) -> Any:
        for operand in (left, right):
            require_type(operand, f'"{symbol}"', *NUMBER_TYPES)
        return check_number(compute(left, right))

    return apply_operator


def _compute_power(base: Any, exponent: Any) -> Any:
    are_integers = type(base) is type(exponent) is int
    if are_integers and (base.bit_length() - 1) * exponent > MAX_INTEGER_BITS:
        raise OverflowError
    return base**exponent


def _add_values(left: Any, right: Any) -> Any:
    if type(left) is type(right) and type(left) in (str, list):
        enforce_size_limit((len(left) + len(right)) * (1 if type(left) is str else _ITEM_SIZE))
        return left + right
    if type(left) in (int, float) and type(right) in (int, float):
        return check_number(left + right)
    raise ExpressionError(
        f'"+" cannot add {describe_value(left)} and {describe_value(right)}; '
        'join text with "~", or convert it with "| int" or "| float"'
    )


def _multiply_values(left: Any, right: Any) -> Any:
    for sequence, count in ((left, right), (right, left)):
        if type(sequence) in (str, list) and type(count) is int:
            enforce_size_limit(measure_size(sequence) * count, MAX_REPEATED_SIZE)
            return sequence * count
    return _make_arithmetic("*", operator.mul)(left, right)


def _make_ordering(symbol: str, compare: Callable[[Any, Any], bool]) -> Callable[[Any, Any], bool]:
    def apply_operator(left: Any, right: Any) -> bool:
        json_types = {get_json_type(left), get_json_type(right)}
        if json_types <= set(NUMBER_TYPES) or json_types in ({"string"}, {"array"}):
            return compare(left, right)
        raise ExpressionError(
            f'"{symbol}" cannot compare {describe_value(left)} with {describe_value(right)}'
        )

    return apply_operator


def _are_equal(left: Any, right: Any) -> bool:
    if SecretTemplate in (type(left), type(right)):
        _reject_secret(left)
    return bool(left == right) and (type(left) is bool) == (type(right) is bool)


def _is_member(member: Any, container: Any) -> bool:
    if type(require_type(container, '"in"', "array", "object", "string")) is not list:
        require_type(member, f'"in" {describe_value(container)}', "string")
    return member in container


def make_range(*bounds: Any) -> list[int]:
    numbers = range(*(require_type(bound, "range", "integer") for bound in bounds))
    if numbers[MAX_RANGE:]:
        raise ExpressionError(f"the result is too large: range gives at most {MAX_RANGE:,} numbers")
    return list(numbers)


OPERATORS: dict[str, Callable[..., Any]] = {
    "+": _add_values,
    "*": _multiply_values,
    "-": _make_arithmetic("-", operator.sub),
    "/": _make_arithmetic("/", operator.truediv),
    "//": _make_arithmetic("//", operator.floordiv),
    "%": _make_arithmetic("%", operator.mod),
    "**": _make_arithmetic("**", _compute_power),
    "~": lambda *values: join_text(values),
    "==": _are_equal,
    "!=": lambda left, right: not _are_equal(left, right),
    "<": _make_ordering("<", operator.lt),
    "<=": _make_ordering("<=", operator.le),
    ">": _make_ordering(">", operator.gt),
    ">=": _make_ordering(">=", operator.ge),
    "in": _is_member,
}
