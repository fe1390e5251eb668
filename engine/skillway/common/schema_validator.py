"""A JSON Schema validator with a regex timeout and an exact `multipleOf`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import Any

import regex
from jsonschema import Draft202012Validator, ValidationError, validators

from skillway.common.schemas import Schema

_PATTERN_TIMEOUT_SECONDS = 1
_KeywordValidator = Callable[[Any, Any, Any, Schema], Iterator[Any]]


def _matches_pattern(pattern: str, text: str) -> bool:
    """Raises TimeoutError."""
    return regex.search(pattern, text, timeout=_PATTERN_TIMEOUT_SECONDS) is not None


def _validate_pattern(validator: Any, pattern: str, value: Any, schema: Schema) -> Iterator[Any]:
    if isinstance(value, str) and not _matches_pattern(pattern, value):
        yield ValidationError("")


def _validate_pattern_properties(
    validator: Any, patterns: Schema, value: Any, schema: Schema
) -> Iterator[Any]:
    for pattern, subschema in patterns.items() if isinstance(value, dict) else ():
        for name in [name for name in value if _matches_pattern(pattern, name)]:
            yield from validator.descend(value[name], subschema, path=name)


def _wrap_keyword(keyword: str) -> _KeywordValidator:
    """Wrap the standard `keyword` validator, expanding `patternProperties` under the timeout."""

    def validate_keyword(
        validator: Any, subschema: Any, value: Any, schema: Schema
    ) -> Iterator[Any]:
        expanded = dict(schema)
        if isinstance(value, dict) and (patterns := expanded.pop("patternProperties", None)):
            matched = (name for name in value if any(_matches_pattern(p, name) for p in patterns))
            expanded["properties"] = dict.fromkeys(matched, True) | schema.get("properties", {})
        yield from Draft202012Validator.VALIDATORS[keyword](validator, subschema, value, expanded)

    return validate_keyword


def _validate_multiple_of(
    validator: Any, divisor: float, value: Any, schema: Schema
) -> Iterator[Any]:
    # Use the decimal representation: in binary, 19.99 is not a multiple of 0.01.
    if type(value) in (int, float) and Fraction(repr(value)) % Fraction(repr(divisor)):
        yield ValidationError("")


_extend_validator: Callable[..., Any] = validators.extend
Validator = _extend_validator(
    Draft202012Validator,
    {
        "pattern": _validate_pattern,
        "patternProperties": _validate_pattern_properties,
        "multipleOf": _validate_multiple_of,
    }
    | {key: _wrap_keyword(key) for key in ("additionalProperties", "unevaluatedProperties")},
)
