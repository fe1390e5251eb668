"""Argument schemas for a model, with null for each value that the request does not supply."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

from skillway.common.schemas import (
    Schema,
    as_schema,
    find_alternative,
    get_allowed_types,
    get_alternatives,
    get_guard,
)
from skillway.models.model import minify_json

#: The keys and indices that lead to a field.
FieldPath: TypeAlias = tuple[str | int, ...]


def build_object_schema(**fields: Schema) -> Schema:
    return {
        "type": "object",
        "properties": fields,
        "required": list(fields),
        "additionalProperties": False,
    }


def _iter_fields(schema: Schema) -> Iterator[tuple[str, Schema, bool]]:
    """Yield the name, schema and required flag of each property of an object `schema`."""
    object_schema = find_alternative(schema, "object")
    for name, field in object_schema.get("properties", {}).items():
        yield name, as_schema(field), name in object_schema.get("required", ())


def _get_item_schema(schema: Schema) -> Schema:
    return as_schema(find_alternative(schema, "array").get("items"))


def describe_fields(schema: Schema, indent: str = "") -> list[str]:
    """Return one line per field, in about half the tokens of the JSON Schema."""
    lines = []
    for name, field, required in _iter_fields(schema):
        label = _describe_type(field) + ("" if required else ", optional")
        lines.append(f"{indent}- {name} ({label}): {field.get('description', '')}".rstrip(": "))
        lines += describe_fields(_get_item_schema(field) or field, f"{indent}  ")
    return lines


def _describe_type(schema: Schema) -> str:
    labels = []
    for choice in get_alternatives(schema):
        if get_guard(choice) == "table":
            labels.append("a file's path, or a list of rows")
        elif "enum" in choice:
            labels += map(minify_json, choice["enum"])
        elif items := _get_item_schema(choice):
            labels.append(f"list of {_describe_type(items)}")
        else:
            labels += [kind for kind in get_allowed_types(choice) or ["any"] if kind != "null"]
    return " | ".join(labels)


def make_fields_nullable(schema: Schema) -> Schema:
    """Make every field required and nullable, so that the model need not invent a value."""
    if get_alternatives(schema) != [schema]:
        return {"anyOf": [make_fields_nullable(choice) for choice in get_alternatives(schema)]}
    fields = {k: _make_nullable(make_fields_nullable(v)) for k, v, _ in _iter_fields(schema)}
    if fields:
        return build_object_schema(**fields)
    if items := _get_item_schema(schema):
        return schema | {"items": make_fields_nullable(items)}
    return schema


def _make_nullable(schema: Schema) -> Schema:
    if "properties" in schema or "null" in (get_allowed_types(schema) or ["null"]):
        return schema
    return {"anyOf": [schema, {"type": "null"}]}


def drop_empty_fields(value: Any, schema: Schema) -> Any:
    """Convert a model's reply to arguments by removing null and empty fields."""
    if isinstance(value, list):
        item_schema = _get_item_schema(schema)
        items = [drop_empty_fields(item, item_schema) for item in value]
        # Drop an item whose fields are all empty.
        return [item for item in items if item != {} or not any(_iter_fields(item_schema))]
    if not isinstance(value, dict):
        return value
    result = dict(value)
    for name, field, required in _iter_fields(schema):
        entry = result[name] = drop_empty_fields(value.get(name), field)
        if entry is None:
            should_drop = not (required and "null" in (get_allowed_types(field) or ()))
        else:
            elements = entry if isinstance(entry, list) else [entry]
            is_empty = entry == {} or all(element == "" for element in elements)
            should_drop = is_empty and not required and not field.get("default")
        if should_drop:
            del result[name]
    return result


def find_missing_fields(arguments: Any, schema: Schema) -> Iterator[tuple[str, Schema]]:
    for name, field, required in _iter_fields(schema) if isinstance(arguments, dict) else ():
        if name in arguments:
            yield from find_missing_fields(arguments[name], field)
        elif required:
            yield name, field


def find_object_lists(value: Any, schema: Schema) -> Iterator[tuple[str, Schema, list[Any]]]:
    """Yield the name, item schema and value of each outermost non-empty list of objects."""
    for name, field, _ in _iter_fields(schema) if isinstance(value, dict) else ():
        child = value.get(name)
        if child and isinstance(child, list) and any(_iter_fields(_get_item_schema(field))):
            yield name, _get_item_schema(field), child
        else:
            yield from find_object_lists(child, field)


@dataclass(frozen=True)
class FieldValue:
    """One leaf value of a model's arguments."""

    path: FieldPath
    schema: Schema
    value: Any
    #: Whether the field, or an object that contains it, is optional.
    is_optional: bool


def iter_field_values(
    value: Any, schema: Schema, path: FieldPath = (), optional: bool = False
) -> Iterator[FieldValue]:
    """Yield each leaf of `value` that is neither empty nor the default."""
    if isinstance(value, dict) and (fields := list(_iter_fields(schema))):
        for name, field, required in fields:
            is_optional = optional or not required
            yield from iter_field_values(value.get(name), field, (*path, name), is_optional)
    elif isinstance(value, list) and any(_iter_fields(_get_item_schema(schema))):
        for index, item in enumerate(value):
            yield from iter_field_values(item, _get_item_schema(schema), (*path, index))
    elif path and value not in (None, "", [], {}, schema.get("default")):
        yield FieldValue(path, schema, value, optional)
