"""Validation of the sections and their JSON Schema. Import it lazily: pydantic is slow to load."""

from __future__ import annotations

from functools import cache
from typing import Any

from pydantic import ConfigDict, TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema

from skillway.common.coercion import SchemaMismatchError, compile_coercer
from skillway.common.schemas import Schema, get_field_schema, inline_references
from skillway.language.document import Node
from skillway.language.reading.values import read_literal
from skillway.settings.model import SECTIONS

_CONFIG = ConfigDict(extra="forbid", alias_generator=lambda name: name.removesuffix("_"))


class _SchemaGenerator(GenerateJsonSchema):
    """In the file, null is an empty mapping. A field that is None can only be omitted."""

    def nullable_schema(self, schema: Any) -> Schema:
        return self.generate_inner(schema["schema"])

    default_schema = nullable_schema

    def dict_schema(self, schema: Any) -> Schema:
        return super().dict_schema(schema) | {"type": ["object", "null"]}

    def dataclass_schema(self, schema: Any) -> Schema:
        result = self.generate_inner(schema["schema"]) | {"additionalProperties": False}
        return result if "required" in result else result | {"type": ["object", "null"]}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def sort(self, value: Schema, parent_key: str | None = None) -> Schema:
        return value


@cache
def _compile_section(key: str) -> tuple[TypeAdapter[Any], Schema]:
    # A TypeAdapter takes no `config` for a bare dataclass, hence the union.
    adapter = TypeAdapter[Any](SECTIONS[key] | None, config=_CONFIG)
    return adapter, inline_references(adapter.json_schema(schema_generator=_SchemaGenerator))


def build_settings_schema() -> Schema:
    properties = {key: _compile_section(key)[1] for key in SECTIONS}
    return {"type": ["object", "null"], "properties": properties, "additionalProperties": False}


def parse_section(key: str, node: Node) -> Any:
    """Return the typed section, or None if it is empty. Raises SchemaMismatchError."""
    adapter, schema = _compile_section(key)
    # Scalars are typed as a workflow's arguments are, which pydantic's coercion rules are not.
    try:
        data = _replace_nulls(compile_coercer(schema)(read_literal(node, schema)), schema)
    except SchemaMismatchError as mismatch:
        # The rejected text is left out, since it may be a password.
        errors = [(path, text.partition(", not the text")[0]) for path, text in mismatch.violations]
        if not errors[0][0] and "properties" in schema:
            errors = [((), f"{errors[0][1]}, with the keys {', '.join(schema['properties'])}")]
        raise SchemaMismatchError(errors) from None
    try:
        return None if data == {} else adapter.validate_python(data)
    except ValidationError as error:
        errors = []
        for detail in error.errors():
            cause = detail.get("ctx", {}).get("error", detail["msg"])
            location = tuple(segment for segment in detail["loc"] if segment != "[key]")
            causes = (
                cause.violations if isinstance(cause, SchemaMismatchError) else [((), str(cause))]
            )
            errors += [(location + path, message) for path, message in causes]
        raise SchemaMismatchError(errors) from None


def _replace_nulls(value: Any, schema: Schema) -> Any:
    """Replace each null with an empty mapping, except in free-form values."""
    if not schema or not isinstance(value, dict | None):
        return value
    return {k: _replace_nulls(v, get_field_schema(schema, k)) for k, v in (value or {}).items()}
