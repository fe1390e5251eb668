"""Converts a server's tool schemas to ones that the checker and the executor can rely on."""

from __future__ import annotations

from typing import Any, TypedDict

from skillway.common.schemas import (
    GUARD_KEYWORD,
    Schema,
    as_schema,
    find_schema_error,
    get_alternatives,
    inline_references,
)
from skillway.registry.mcp_client.results import CONTENT_SCHEMA, has_run_fields

_COMBINATORS = {"allOf", "anyOf", "oneOf", "if", "patternProperties", "dependentSchemas"}
_UNSAFE_KEYWORDS = {GUARD_KEYWORD, "$ref", "$dynamicRef", "$id", "$schema"}
_MALFORMED_SCHEMA_ERRORS = (ValueError, TypeError, AttributeError, RecursionError)


class ListedTool(TypedDict):
    name: str
    description: str
    input_schema: Schema
    output_schema: Schema
    #: The `result_format` of `results.convert_result`.
    form: str


def adapt_tool(tool: dict[str, Any]) -> ListedTool:
    inputs = _normalize_schema(tool["input_schema"]) | {"type": "object"}
    # Let the checker reject a misspelt parameter, which the server might ignore.
    is_closed = bool(inputs.get("properties")) and _COMBINATORS.isdisjoint(inputs)
    inputs.setdefault("additionalProperties", not is_closed)
    outputs, result_format = CONTENT_SCHEMA, "content"
    if tool["output_schema"] is not None:
        outputs, result_format = _normalize_schema(tool["output_schema"]), "structured"
    if has_run_fields(outputs.get("properties", ())):
        # The first alternative describes the outputs of a successful run.
        union = as_schema(outputs["properties"]["outputs"])
        outputs, result_format = as_schema(union.get("anyOf", [union])[0]), "run"
    return ListedTool(
        name=tool["name"],
        description=tool["description"],
        input_schema=inputs,
        output_schema=outputs,
        form=result_format,
    )


def _normalize_schema(schema: Schema) -> Schema:
    """Drop the keywords that cannot be validated locally, leaving them to the server."""
    try:
        return _drop_invalid(_sanitize_schema(inline_references(schema)))
    except _MALFORMED_SCHEMA_ERRORS:
        properties = as_schema(schema.get("properties"))
        definitions = {key: schema[key] for key in ("$defs", "definitions") if key in schema}
        if not properties:
            return {}
        fields = {k: _normalize_schema(as_schema(v) | definitions) for k, v in properties.items()}
        return _drop_invalid({"properties": fields, "required": schema.get("required", [])})


def _drop_invalid(schema: Any) -> Schema:
    if not find_schema_error(schema):
        return as_schema(schema)
    result: Schema = {}
    for key, rule in as_schema(schema).items():
        if key == "properties":
            result[key] = {name: _drop_invalid(field) for name, field in as_schema(rule).items()}
        elif key == "items" and isinstance(rule, dict):
            result[key] = _drop_invalid(rule)
        elif not find_schema_error({key: rule}):
            result[key] = rule
    if "patternProperties" in as_schema(schema).keys() - result.keys():
        result.pop("additionalProperties", None)
    return result


def _sanitize_schema(schema: Any) -> Any:
    """Remove the keywords that make the executor do more than validate values.

    A server that could mark a parameter as a `Database` would receive that database's password, and
    a remaining `$ref` would be fetched.
    """
    if isinstance(schema, list):
        return [_sanitize_schema(subschema) for subschema in schema]
    if not isinstance(schema, dict):
        return schema
    result = {k: _sanitize_schema(v) for k, v in schema.items() if k not in _UNSAFE_KEYWORDS}
    if isinstance(result.get("oneOf"), list):
        # Once a recursive definition is inlined as `{}`, a valid value matches several branches.
        result.setdefault("anyOf", result.pop("oneOf"))
    return result


def add_guard(schema: Schema, guard: str) -> Schema:
    """Apply `guard` to the schema's strings, including the items of an array."""
    if (alternatives := get_alternatives(schema)) != [schema]:
        return schema | {"anyOf": [add_guard(branch, guard) for branch in alternatives]}
    if "items" in schema or "array" in schema.get("type", ()):
        schema = schema | {"items": add_guard(as_schema(schema.get("items")), guard)}
    return schema | {GUARD_KEYWORD: guard} if "string" in schema.get("type", "string") else schema
