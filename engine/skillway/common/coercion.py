"""Validate JSON values against a schema, coercing only where the conversion is unambiguous.

Types, properties and enums are checked here, because they determine coercion and need the most
precise messages. A schema with any other keyword is also passed to `jsonschema`.
"""

from __future__ import annotations

import json
import math
import re
from collections.abc import Callable
from typing import Any, TypeAlias

from skillway.common.errors import suggest_name
from skillway.common.schemas import (
    GUARD_KEYWORD,
    Schema,
    as_schema,
    describe_schema,
    get_allowed_types,
    get_alternatives,
    inline_references,
)
from skillway.common.values import (
    TYPE_DESCRIPTIONS,
    SecretTemplate,
    collect_strings,
    describe_value,
    get_json_type,
)

Coercer: TypeAlias = Callable[[Any], Any]
JsonPath: TypeAlias = tuple[str | int, ...]

_INTEGER_RE = re.compile(r"[-+]?[0-9]{1,1000}")
_NUMBER_RE = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_MAX_EXACT_FLOAT = 2**53
_MAX_VIOLATIONS = 10
_METADATA = {"title", "description", "default", "examples", "format", "deprecated", "$schema"}
_IGNORED = _METADATA | {GUARD_KEYWORD}
_SUPPORTED = _IGNORED | {"type", "enum", "required", "properties", "items", "additionalProperties"}


class SchemaMismatchError(ValueError):
    """A value violates a schema. Each violation is a JSON path and a message to append to it."""

    def __init__(self, violations: list[tuple[JsonPath, str]]) -> None:
        self.violations = violations

    def format_message(self, root_label: str = "the value") -> str:
        return "; ".join(
            f"{format_json_path(json_path) or root_label} {message}"
            for json_path, message in self.violations[:_MAX_VIOLATIONS]
        )

    def __str__(self) -> str:
        return self.format_message()


def format_json_path(json_path: JsonPath) -> str:
    path = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in json_path)
    return f'"{path.removeprefix(".")}"' if path else ""


def compile_coercer(schema: Schema, *, convert: bool = True) -> Coercer:
    """Return a function that returns a coerced copy of a value or raises SchemaMismatchError.

    Secret references pass unchanged; they are validated after they are resolved.
    """
    coerce = _compile_schema(inline_references(schema), convert)
    if _is_simple_schema(schema):
        return coerce

    from skillway.common.schema_validator import Validator

    validator = Validator(schema)

    def coerce_and_validate(value: Any) -> Any:
        coerced = coerce(value)
        try:
            violations: list[tuple[JsonPath, str]] = [
                (tuple(error.absolute_path), _describe_violation(error))
                for error in validator.iter_errors(coerced)
                if not collect_strings(error.instance, SecretTemplate)
            ]
        except TimeoutError:
            violations = [((), "takes too long to match against its pattern; simplify the pattern")]
        if violations:
            raise SchemaMismatchError(violations)
        return coerced

    return coerce_and_validate


def _describe_violation(error: Any) -> str:
    constraint = json.dumps(error.validator_value, ensure_ascii=False)[:200]
    return f"must satisfy {error.validator}: {constraint}, but is {describe_value(error.instance)}"


def _is_simple_schema(schema: Any) -> bool:
    """Return whether `schema` uses only keywords that this module enforces without `jsonschema`."""
    if not isinstance(schema, dict):
        return schema is True
    if "anyOf" in schema:
        return schema.keys() - _IGNORED == {"anyOf"} and all(
            map(_is_simple_schema, schema["anyOf"])
        )
    additional = schema.get("additionalProperties", True)
    subschemas = [*schema.get("properties", {}).values(), schema.get("items", True)]
    return (
        schema.keys() <= _SUPPORTED
        and (additional is False or _is_simple_schema(additional))
        and all(map(_is_simple_schema, subschemas))
    )


def _deep_copy(value: Any) -> Any:
    value_type = type(value)
    if value_type is list:
        return [_deep_copy(item) for item in value]
    if value_type is dict:
        return {key: _deep_copy(item) for key, item in value.items()}
    return value


def _compile_schema(schema: Schema, convert: bool) -> Coercer:
    if get_alternatives(schema) != [schema]:
        return _compile_union(schema, convert)
    if (allowed_types := get_allowed_types(schema)) is None:
        allowed_types = list(TYPE_DESCRIPTIONS)
    container_coercers: dict[type, Coercer] = {}
    if "array" in allowed_types:
        container_coercers[list] = _compile_array(schema, convert)
    if "object" in allowed_types:
        container_coercers[dict] = _compile_object(schema, convert)
    scalar_types = (str, bool, int, float, type(None))
    accepted_types = {
        SecretTemplate,
        *(cls for cls in scalar_types if get_json_type(cls()) in allowed_types),
    }
    if "number" in allowed_types:
        accepted_types.add(int)

    def coerce(value: Any) -> Any:
        value_type = type(value)
        if value_type in accepted_types:
            return value
        if value_type in container_coercers:
            return container_coercers[value_type](value)
        if convert and (converted := _convert_scalar(value, allowed_types)) is not None:
            return converted
        raise _make_type_error(schema, value)

    return _compile_enum(schema["enum"], coerce) if "enum" in schema else coerce


def _make_type_error(schema: Schema, value: Any) -> SchemaMismatchError:
    message = f"must be {describe_schema(schema)}, not {describe_value(value)}"
    allowed_types = get_allowed_types(schema) or []
    if "array" in allowed_types and type(value) in (str, int, float):
        message += "; put it in a list"
    elif "string" in allowed_types and type(value) in (int, float, bool):
        message += '; quote it, or convert it with "| string"'
    return SchemaMismatchError([((), message)])


def _convert_scalar(value: Any, allowed_types: list[str]) -> Any:
    if type(value) is str:
        text = value.strip()
        if "boolean" in allowed_types and text.lower() in ("true", "false"):
            return text.lower() == "true"
        if _INTEGER_RE.fullmatch(text) and not {"integer", "number"}.isdisjoint(allowed_types):
            return int(text)
        if "number" in allowed_types and _NUMBER_RE.fullmatch(text) and math.isfinite(float(text)):
            return float(text)
    elif type(value) is float and "integer" in allowed_types:
        return int(value) if value.is_integer() and abs(value) <= _MAX_EXACT_FLOAT else None
    return None


def _compile_enum(members: list[Any], coerce: Coercer) -> Coercer:
    def coerce_member(value: Any) -> Any:
        value = coerce(value)
        if type(value) is SecretTemplate or any(
            value == member and (type(value) is bool) == (type(member) is bool)
            for member in members
        ):
            return value
        choices_text = ", ".join(json.dumps(member, ensure_ascii=False) for member in members[:30])
        raise SchemaMismatchError(
            [((), f"must be one of {choices_text}, not {describe_value(value)}")]
        )

    return coerce_member


def _compile_union(schema: Schema, convert: bool) -> Coercer:
    # An alternative that accepts the value unchanged takes precedence over one that converts it.
    modes = (False, True) if convert else (False,)
    candidates = [
        (get_allowed_types(alternative), _compile_schema(alternative, mode))
        for mode in modes
        for alternative in get_alternatives(schema)
    ]

    def coerce(value: Any) -> Any:
        closest_error = None
        for allowed_types, try_coerce in candidates:
            try:
                return try_coerce(value)
            except SchemaMismatchError as mismatch:
                if allowed_types is None or get_json_type(value) in allowed_types:
                    closest_error = mismatch
        raise closest_error or _make_type_error(schema, value)

    return coerce


def _prefix_paths(key: str | int, mismatch: SchemaMismatchError) -> list[tuple[JsonPath, str]]:
    return [((key, *json_path), message) for json_path, message in mismatch.violations]


def _compile_array(schema: Schema, convert: bool) -> Coercer:
    prefix = [_compile_schema(as_schema(child), convert) for child in schema.get("prefixItems", ())]
    items = as_schema(schema.get("items"))
    if not prefix and not items:
        return _deep_copy
    coerce_item = _compile_schema(items, convert)

    def coerce(values: list[Any]) -> list[Any]:
        coerced = []
        for index, value in enumerate(values):
            try:
                coerced.append((prefix[index] if index < len(prefix) else coerce_item)(value))
            except SchemaMismatchError as mismatch:
                raise SchemaMismatchError(_prefix_paths(index, mismatch)) from None
        return coerced

    return coerce


def _compile_object(schema: Schema, convert: bool) -> Coercer:
    properties = {name: as_schema(child) for name, child in schema.get("properties", {}).items()}
    field_coercers = {name: _compile_schema(child, convert) for name, child in properties.items()}
    required = schema.get("required", ())
    extra: Any = True if "patternProperties" in schema else schema.get("additionalProperties", True)
    coerce_extra: Coercer | None = None
    if extra is not False:
        coerce_extra = _compile_schema(extra, convert) if as_schema(extra) else _deep_copy

    def coerce(mapping: dict[str, Any]) -> dict[str, Any]:
        coerced = {}
        violations: list[tuple[JsonPath, str]] = []
        for name, value in mapping.items():
            coerce_field = field_coercers.get(name, coerce_extra)
            if coerce_field is None:
                hint = (
                    suggest_name(name, field_coercers) if len(violations) < _MAX_VIOLATIONS else ""
                )
                violations.append(((name,), f"is not a known name{hint}"))
                continue
            try:
                coerced[name] = coerce_field(value)
            except SchemaMismatchError as mismatch:
                violations += _prefix_paths(name, mismatch)
        for name in required:
            if name not in mapping:
                expected = describe_schema(properties.get(name, {}))
                violations.append(((name,), f"is required ({expected})"))
        if violations:
            raise SchemaMismatchError(violations)
        return coerced

    return coerce
