"""Inspect JSON Schemas."""

from __future__ import annotations

from typing import Any, TypeAlias

from skillway.common.values import TYPE_DESCRIPTIONS, get_json_type

Schema: TypeAlias = dict[str, Any]

#: The schema keyword that marks a guarded parameter.
GUARD_KEYWORD = "x-skillway"

PATH_FORMATS = ("path", "file-path", "directory-path")
_SCHEMA_MAP_KEYS = ("properties", "patternProperties")
_SCHEMA_LIST_KEYS = ("anyOf", "oneOf", "allOf", "prefixItems")
_SUBSCHEMA_KEYS = ("items", "additionalProperties", "not", "contains", "if", "then", "else")
#: Bounds expansion: definitions that each reference the next twice would grow exponentially.
_MAX_INLINED_REFS = 2000


def inline_references(root: Schema) -> Schema:
    """Return `root` with each local `$ref` replaced by its target, and a recursive one by `{}`."""
    inlined_count = 0

    def inline_refs(schema: Any, stack: tuple[str, ...]) -> Any:
        nonlocal inlined_count
        if not isinstance(schema, dict):
            return schema
        result = {k: v for k, v in schema.items() if k not in ("$ref", "$defs", "definitions")}
        for key in result.keys() & _SCHEMA_MAP_KEYS:
            result[key] = {name: inline_refs(child, stack) for name, child in result[key].items()}
        for key in result.keys() & _SCHEMA_LIST_KEYS:
            result[key] = [inline_refs(child, stack) for child in result[key]]
        for key in result.keys() & _SUBSCHEMA_KEYS:
            result[key] = inline_refs(result[key], stack)
        reference = schema.get("$ref")
        if reference is None or reference in stack or inlined_count > _MAX_INLINED_REFS:
            return result
        inlined_count += 1
        target = _resolve_reference(root, reference)
        return as_schema(inline_refs(target, (*stack, reference))) | result

    return as_schema(inline_refs(root, ()))


def _resolve_reference(root: Schema, reference: str) -> Any:
    start, *path = reference.split("/")
    target: Any = root if start == "#" else None
    for key in path:
        name = key.replace("~1", "/").replace("~0", "~")
        target = target.get(name) if isinstance(target, dict) else None
    if target is None:
        raise ValueError(f'"$ref": "{reference}" names no definition inside this schema')
    return target


def as_schema(schema: Any) -> Schema:
    """Return `schema` as a dict; `true` and None become `{}`, which accepts any value."""
    return schema if isinstance(schema, dict) else {}


def get_alternatives(schema: Schema) -> list[Schema]:
    """Return the flattened alternatives of a union, or `[schema]` if it is not one."""
    union = schema.get("anyOf") or schema.get("oneOf")
    if not union or "type" in schema:
        return [schema]
    return [alternative for child in union for alternative in get_alternatives(as_schema(child))]


def get_allowed_types(schema: Schema) -> list[str] | None:
    """Return the JSON types that `schema` allows, or None if it allows all."""
    types: list[str] = []
    for alternative in get_alternatives(schema):
        if declared := alternative.get("type"):
            types += [declared] if isinstance(declared, str) else declared
        elif "enum" in alternative or "const" in alternative:
            types += map(get_json_type, alternative.get("enum", [alternative.get("const")]))
        else:
            return None
    return list(dict.fromkeys(types))


def filter_alternatives(schema: Schema, json_type: str) -> list[Schema]:
    alternatives = get_alternatives(schema)
    return [item for item in alternatives if json_type in (get_allowed_types(item) or [json_type])]


def find_alternative(schema: Schema, json_type: str) -> Schema:
    """Return the first alternative that accepts `json_type`, or `{}`."""
    return next(iter(filter_alternatives(schema, json_type)), {})


def get_item_schema(schema: Schema, index: int) -> Schema:
    array = find_alternative(schema, "array")
    prefix_items = array.get("prefixItems", ())
    return as_schema(prefix_items[index] if index < len(prefix_items) else array.get("items"))


def get_field_schema(schema: Schema, name: str) -> Schema:
    mapping = find_alternative(schema, "object")
    return as_schema(mapping.get("properties", {}).get(name, mapping.get("additionalProperties")))


def get_guard(schema: Schema, json_type: str = "string") -> str | None:
    """Return the guard, such as `url`, that the executor applies to a value of `json_type`."""
    alternative = find_alternative(schema, json_type)
    # A bare `Path` parameter needs the same access check as `InputPath` and `OutputPath`.
    is_path = json_type == "string" and alternative.get("format") in PATH_FORMATS
    return (
        schema.get(GUARD_KEYWORD) or alternative.get(GUARD_KEYWORD) or ("path" if is_path else None)
    )


def describe_schema(schema: Schema) -> str:
    """Describe the accepted types for an error message, such as `a list or null`."""
    if get_guard(schema) == "table":
        return "a table, a list of rows or a file's path"
    return " or ".join(
        TYPE_DESCRIPTIONS.get(name, name) for name in get_allowed_types(schema) or ["anything"]
    )


def format_type(schema: Schema) -> str:
    """Return a short type name for listings, such as `list of string`."""
    labels = []
    for alternative in get_alternatives(schema):
        if GUARD_KEYWORD in alternative:
            labels.append(alternative[GUARD_KEYWORD].replace("_", " "))
        elif "enum" in alternative:
            labels += [str(value) for value in alternative["enum"]]
        elif alternative.get("type") == "array" and alternative.get("items"):
            labels.append(f"list of {format_type(as_schema(alternative['items']))}")
        else:
            labels += get_allowed_types(alternative) or ["any"]
    return " | ".join(labels)


def find_schema_error(schema: Any) -> tuple[list[str | int], str] | None:
    """Return the JSON path and message of the error in `schema`, or None if it is valid."""
    from jsonschema import Draft202012Validator, SchemaError

    try:
        Draft202012Validator.check_schema(schema)
        inline_references(schema)
    except SchemaError as error:
        return list(error.absolute_path), error.message
    except ValueError as error:
        return [], str(error)
    return None
