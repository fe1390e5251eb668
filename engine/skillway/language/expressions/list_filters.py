"""Filters on lists and objects. Each returns a list eagerly, never a generator."""

from __future__ import annotations

import itertools
import json
from collections.abc import Callable
from decimal import Decimal
from functools import partial
from typing import Any

from skillway.common.errors import suggest_name
from skillway.language.expressions.filter_registry import FILTERS, register_filter
from skillway.language.expressions.numeric_text import (
    AMBIGUOUS_OPERATORS,
    make_strict_operator,
    require_numeric_order,
)
from skillway.language.expressions.operations import (
    NUMBER_TYPES,
    OPERATORS,
    ExpressionError,
    MissingKeyError,
    check_number,
    collect_bounded,
    enforce_size_limit,
    get_item,
    join_text,
    measure_size,
    require_type,
)
from skillway.language.expressions.tests import PRESENCE_TESTS, TESTS

LIST = ("array",)
OBJECT = ("object",)
_NO_DEFAULT: Any = object()

register_filter("length count", ("array", "string", "object"), "integer")(lambda value: len(value))
register_filter("list", ("array", "string", "object"), "array")(lambda value: list(value))
register_filter("first", ("array", "string"), "item")(lambda items: get_item(items, 0))
register_filter("last", ("array", "string"), "item")(lambda items: get_item(items, -1))
register_filter("reverse", ("array", "string"), "same")(lambda items: items[::-1])
register_filter("keys", OBJECT, "array")(lambda mapping: list(mapping))
register_filter("values", OBJECT, "array")(lambda mapping: list(mapping.values()))
register_filter("items", OBJECT, "array")(lambda mapping: [list(pair) for pair in mapping.items()])
register_filter("dictsort", OBJECT, "array")(
    lambda mapping: [[k, mapping[k]] for k in sorted(mapping)]
)
register_filter("merge", OBJECT, "object")(
    lambda first, other: first | require_type(other, '"merge"', "object")
)


def _get_attribute(item: Any, attribute: str | int | None) -> Any:
    """Return the value at `attribute`, a key or a dotted path of keys, in `item`."""
    if attribute is None:
        return item
    if type(attribute) is not str or (type(item) is dict and attribute in item):
        return get_item(item, attribute)
    for key in attribute.split("."):
        item = get_item(item, int(key) if key.isdecimal() else key)
    return item


def _make_sort_key(attribute: str | None, case_sensitive: bool) -> Callable[[Any], Any]:
    def get_key(item: Any) -> Any:
        value = require_type(
            _get_attribute(item, attribute), "ordering", "string", *NUMBER_TYPES, "boolean", *LIST
        )
        return value.casefold() if type(value) is str and not case_sensitive else value

    return get_key


def _to_hashable(value: Any) -> Any:
    """Return a hashable key that is equal for equal values."""
    if type(value) in (list, dict, bool):
        return (json.dumps(value, sort_keys=True),)
    return value


@register_filter("join", LIST, "string")
def join_items(items: list[Any], separator: str = "", attribute: str | None = None) -> str:
    require_type(separator, '"join"', "string")
    return join_text((_get_attribute(item, attribute) for item in items), separator)


@register_filter("sum", LIST, "number")
def sum_items(items: list[Any], attribute: str | None = None, start: float = 0) -> Any:
    """Sum in decimal arithmetic, so that 0.1 + 0.2 is 0.3."""
    numbers = [start, *(_get_attribute(item, attribute) for item in items)]
    if all(type(require_type(number, '"sum"', *NUMBER_TYPES)) is int for number in numbers):
        return check_number(sum(numbers))
    return check_number(float(sum(Decimal(repr(number)) for number in numbers)))


@register_filter("sort", LIST, "same")
def sort_items(
    items: list[Any],
    reverse: bool = False,
    case_sensitive: bool = False,
    attribute: str | None = None,
) -> list[Any]:
    names = attribute.split(",") if isinstance(attribute, str) else [attribute]
    keys = [_make_sort_key(name, case_sensitive) for name in names]
    for key in () if case_sensitive else keys:
        require_numeric_order(list(map(key, items)), '"sort"')
    return sorted(items, key=lambda item: [key(item) for key in keys], reverse=reverse)


def _find_extremum(
    min_or_max: Any, items: list[Any], case_sensitive: bool = False, attribute: str | None = None
) -> Any:
    get_item(items, 0)
    key = _make_sort_key(attribute, case_sensitive)
    if not case_sensitive:
        require_numeric_order(list(map(key, items)), f'"{min_or_max.__name__}"')
    return min_or_max(items, key=key)


register_filter("min", LIST, "item")(partial(_find_extremum, min))
register_filter("max", LIST, "item")(partial(_find_extremum, max))


@register_filter("unique", LIST, "same")
def deduplicate_items(
    items: list[Any], case_sensitive: bool = True, attribute: str | None = None
) -> Any:
    first_by_key: dict[Any, Any] = {}
    for item in items:
        value = _get_attribute(item, attribute)
        ignore_case = type(value) is str and not case_sensitive
        first_by_key.setdefault(value.casefold() if ignore_case else _to_hashable(value), item)
    return list(first_by_key.values())


@register_filter("groupby", LIST, "array")
def group_items(items: list[Any], attribute: str) -> list[Any]:
    key = _make_sort_key(attribute, case_sensitive=True)
    groups = itertools.groupby(sorted(items, key=key), key)
    return [{"grouper": grouper, "list": list(members)} for grouper, members in groups]


@register_filter("batch", LIST, "array")
def batch_items(items: list[Any], size: int) -> list[Any]:
    if require_type(size, '"batch"', "integer") < 1:
        raise ExpressionError(f'"batch" needs a size of at least 1, not {size}')
    return [items[start : start + size] for start in range(0, len(items), size)]


@register_filter("flatten", LIST, "array")
def flatten_items(items: list[Any], levels: int | None = None) -> list[Any]:
    enforce_size_limit(measure_size(items))
    while levels != 0 and any(type(item) is list for item in items):
        items = [element for item in items for element in (item if type(item) is list else [item])]
        levels = None if levels is None else levels - 1
    return items


@register_filter("zip", LIST, "array")
def zip_items(items: list[Any], other: list[Any]) -> list[Any]:
    if len(items) != len(require_type(other, '"zip"', "array")):
        raise ExpressionError(f'"zip" needs equal lengths, not {len(items)} and {len(other)}')
    return [list(pair) for pair in zip(items, other, strict=True)]


def _get_by_name(table: dict[str, Any], name: Any, label: str) -> Any:
    if name not in table:
        raise ExpressionError(f'there is no {label} "{name}"{suggest_name(str(name), table)}')
    return table[name]


@register_filter("map", LIST, "array")
def map_items(
    items: list[Any], *applied: Any, attribute: str | None = None, default: Any = _NO_DEFAULT
) -> list[Any]:
    if bool(applied) == (attribute is not None):
        raise ExpressionError('"map" takes either a filter\'s name or attribute=')
    if applied:
        apply_filter = _get_by_name(FILTERS, applied[0], "filter")
        return collect_bounded(apply_filter(item, *applied[1:]) for item in items)

    def read_attribute(item: Any) -> Any:
        try:
            value = _get_attribute(item, attribute)
        except MissingKeyError:
            value = None
        return default if value is None else value

    if default is _NO_DEFAULT:
        return [_get_attribute(item, attribute) for item in items]
    return collect_bounded(map(read_attribute, items))


def _select_items(
    expected: bool,
    items: list[Any],
    attribute: str | None,
    test: str | None = None,
    *arguments: Any,
) -> list[Any]:
    predicate = bool if test is None else _get_by_name(TESTS, test, "test")
    for symbol in AMBIGUOUS_OPERATORS:
        if predicate is OPERATORS[symbol] and len(arguments) == 1:
            predicate = make_strict_operator(symbol, (True, False))
    if test == "in" and len(arguments) == 1 and type(arguments[0]) is list:
        # Use a set: a linear search for each item would take quadratic time.
        members = set(map(_to_hashable, arguments[0]))
        return [
            i for i in items if (_to_hashable(_get_attribute(i, attribute)) in members) == expected
        ]

    def test_item(item: Any) -> bool:
        try:
            return bool(predicate(_get_attribute(item, attribute), *arguments))
        except MissingKeyError:
            if test not in PRESENCE_TESTS:
                raise
            return not PRESENCE_TESTS[test]

    return [item for item in items if test_item(item) == expected]


register_filter("select", LIST, "same")(
    lambda items, *test: _select_items(True, items, None, *test)
)
register_filter("reject", LIST, "same")(
    lambda items, *test: _select_items(False, items, None, *test)
)
register_filter("selectattr", LIST, "same")(partial(_select_items, True))
register_filter("rejectattr", LIST, "same")(partial(_select_items, False))
