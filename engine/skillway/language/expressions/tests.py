"""The Jinja tests used after `is`, and by name in `select` and `reject`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from skillway.language.expressions.operations import NUMBER_TYPES, OPERATORS, require_type

#: The evaluator implements these itself, because their operand may be undefined.
PRESENCE_TESTS = {"defined": True, "undefined": False}

_COMPARISONS = {
    "==": ("eq", "equalto", "sameas"),
    "!=": ("ne",),
    "<": ("lt", "lessthan"),
    "<=": ("le",),
    ">": ("gt", "greaterthan"),
    ">=": ("ge",),
    "in": (),
}


def _is_divisible(value: Any, by: Any) -> bool:
    require_type(value, "this test", *NUMBER_TYPES)
    return bool(value % require_type(by, "divisibleby", *NUMBER_TYPES) == 0)


def _require_string(value: Any) -> str:
    return str(require_type(value, "this test", "string"))


TESTS: dict[str, Callable[..., bool]] = {
    "defined": lambda value: True,
    "undefined": lambda value: False,
    "none": lambda value: value is None,
    "null": lambda value: value is None,
    "true": lambda value: value is True,
    "false": lambda value: value is False,
    "boolean": lambda value: type(value) is bool,
    "integer": lambda value: type(value) is int,
    "float": lambda value: type(value) is float,
    "number": lambda value: type(value) in (int, float),
    "string": lambda value: type(value) is str,
    "mapping": lambda value: type(value) is dict,
    "list": lambda value: type(value) is list,
    "sequence": lambda value: type(value) in (list, str, dict),
    "iterable": lambda value: type(value) in (list, str, dict),
    "even": lambda value: _is_divisible(value, 2),
    "odd": lambda value: not _is_divisible(value, 2),
    "divisibleby": _is_divisible,
    "lower": lambda value: _require_string(value).islower(),
    "upper": lambda value: _require_string(value).isupper(),
    "startswith": lambda value, start: _require_string(value).startswith(_require_string(start)),
    "endswith": lambda value, end: _require_string(value).endswith(_require_string(end)),
    **{name: OPERATORS[op] for op, names in _COMPARISONS.items() for name in (op, *names)},
}
