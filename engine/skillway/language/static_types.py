"""The static types that the checker infers, and their conversion to and from JSON Schema."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from skillway.authoring.types import TABLE_HANDLE_SCHEMA
from skillway.common.schemas import (
    GUARD_KEYWORD,
    Schema,
    as_schema,
    get_allowed_types,
    get_alternatives,
)
from skillway.common.values import TYPE_DESCRIPTIONS
from skillway.language.findings import SourceLocation

_MAX_UNION_MEMBERS = 64
_MAX_SCHEMA_NODES = 2000
_MAX_SCHEMA_DEPTH = 8


@dataclass(frozen=True, eq=False)
class StaticType:
    #: A JSON type, `any`, or `union`.
    kind: str
    fields: Mapping[str, StaticType] = field(default_factory=dict)
    #: The type of a list's items or an object's additional fields. None means a closed object.
    element_type: StaticType | None = None
    members: tuple[StaticType, ...] = ()
    #: Whether it comes from a declared schema rather than from a literal in the workflow.
    is_declared: bool = False
    #: The branch, case or body that produces it, if the step has several.
    origin: SourceLocation | None = None
    is_table: bool = False
    #: The allowed values, if the schema has an `enum`.
    enum_values: tuple[object, ...] = ()

    @property
    def alternatives(self) -> tuple[StaticType, ...]:
        return self.members or (self,)

    @property
    def kinds(self) -> set[str]:
        return {member.kind for member in self.alternatives}

    def may_be(self, *expected_kinds: str) -> bool:
        possible_kinds = self.kinds
        if "number" in possible_kinds or "integer" in possible_kinds:
            # A `number` may be integral, and an `integer` is a valid `number`.
            possible_kinds |= {"number", "integer"}
        return "any" in possible_kinds or not possible_kinds.isdisjoint(expected_kinds)

    def __str__(self) -> str:
        names = (
            "a table" if o.is_table else TYPE_DESCRIPTIONS.get(o.kind, o.kind)
            for o in self.alternatives
        )
        return " or ".join(dict.fromkeys(names))

    @property
    def item_type(self) -> StaticType:
        lists = [member for member in self.alternatives if member.kind in ("array", "any")]
        return make_union(member.element_type or ANY for member in lists)

    def exclude_null(self) -> StaticType:
        return make_union(member for member in self.alternatives if member.kind != "null")

    def with_origin(self, origin: SourceLocation) -> StaticType:
        """Return a copy with `origin` set on each alternative that has none."""
        return make_union(o if o.origin else replace(o, origin=origin) for o in self.alternatives)


ANY = StaticType("any")
SCALARS = {kind: StaticType(kind) for kind in ("string", "integer", "number", "boolean", "null")}
STRING, INTEGER, NUMBER, BOOLEAN, NULL = SCALARS.values()


def make_type(kind: str) -> StaticType:
    return SCALARS.get(kind) or (ANY if kind == "any" else StaticType(kind, element_type=ANY))


def make_list(item_type: StaticType) -> StaticType:
    return StaticType("array", element_type=item_type)


def make_record(**fields: StaticType) -> StaticType:
    return StaticType("object", fields, is_declared=True)


def make_union(types: Iterable[StaticType]) -> StaticType:
    members = tuple(dict.fromkeys(member for type_ in types for member in type_.alternatives))
    if len(members) > _MAX_UNION_MEMBERS:
        members = tuple(map(make_type, sorted({member.kind for member in members})))
    if len(members) <= 1:
        return members[0] if members else ANY
    return StaticType("union", members=members)


def schema_to_type(schema: Schema, *, closed: bool) -> StaticType:
    """If `closed`, an object with `properties` defaults to `additionalProperties: false`."""
    types = []
    for alternative in get_alternatives(schema):
        for kind in get_allowed_types(alternative) or [
            "object" if "properties" in alternative else "any"
        ]:
            if kind == "array":
                items = {} if "prefixItems" in alternative else as_schema(alternative.get("items"))
                types.append(make_list(schema_to_type(items, closed=closed)))
            elif kind == "object":
                types.append(_convert_object_schema(alternative, closed))
            else:
                values = tuple(alternative.get("enum", ()))
                types.append(StaticType(kind, enum_values=values) if values else make_type(kind))
    return make_union(types)


def _convert_object_schema(schema: Schema, closed: bool) -> StaticType:
    properties = schema.get("properties", {})
    fields = {k: schema_to_type(as_schema(v), closed=closed) for k, v in properties.items()}
    extra = schema.get("additionalProperties", not (closed and properties))
    if schema.keys() & {"patternProperties", "allOf", "anyOf", "oneOf"}:
        extra = True
    element_type = None if extra is False else schema_to_type(as_schema(extra), closed=closed)
    is_table = schema.get(GUARD_KEYWORD) == "table"
    return StaticType("object", fields, element_type, is_declared=True, is_table=is_table)


def type_to_schema(root_type: StaticType) -> Schema:
    """Return a schema that every value of `root_type` satisfies."""
    budget = _MAX_SCHEMA_NODES

    def convert_type(type_: StaticType, depth: int) -> Schema:
        nonlocal budget
        budget -= 1
        if "any" in type_.kinds or budget < 0 or depth > _MAX_SCHEMA_DEPTH:
            return {}
        if type_.is_table:
            return dict(TABLE_HANDLE_SCHEMA)
        if type_.members:
            schemas = [convert_type(member, depth) for member in type_.members]
            unique = [schema for i, schema in enumerate(schemas) if schema not in schemas[:i]]
            return {} if {} in unique else unique[0] if len(unique) == 1 else {"anyOf": unique}
        schema: Schema = {"type": type_.kind}
        if type_.kind == "array" and (items := convert_type(type_.item_type, depth + 1)):
            schema["items"] = items
        if type_.kind == "object":
            schema["properties"] = {k: convert_type(v, depth + 1) for k, v in type_.fields.items()}
            schema["additionalProperties"] = type_.element_type is not None
        return schema

    return convert_type(root_type, 0)
