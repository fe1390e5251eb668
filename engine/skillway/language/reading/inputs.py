"""Parse a workflow's `inputs`."""

from __future__ import annotations

from typing import Any

from skillway.authoring.signature import find_name_error
from skillway.common.coercion import SchemaMismatchError, compile_coercer
from skillway.common.errors import suggest_name
from skillway.common.schemas import (
    GUARD_KEYWORD,
    Schema,
    find_schema_error,
    get_allowed_types,
    get_alternatives,
)
from skillway.common.values import TYPE_DESCRIPTIONS, get_json_type
from skillway.language.document import MappingNode, Node, ScalarNode, locate_path, node_to_value
from skillway.language.findings import FindingCollector
from skillway.language.reading.mapping_reader import MappingReader
from skillway.language.reading.values import read_literal

_TYPE_SYNONYMS = {"str": "string", "text": "string", "int": "integer", "float": "number"} | {
    "bool": "boolean",
    "list": "array",
    "dict": "object",
    "date": "string",
    "path": "string",
}
_SCHEMA_KEYWORDS = """
    type description title default examples enum const format deprecated readOnly writeOnly
    minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minLength maxLength pattern
    items prefixItems contains minContains maxContains minItems maxItems uniqueItems
    properties required additionalProperties patternProperties propertyNames minProperties
    maxProperties dependentRequired dependentSchemas unevaluatedItems unevaluatedProperties
    anyOf oneOf allOf not if then else contentEncoding contentMediaType $comment $schema
""".split()  # noqa: SIM905
#: A schema with only these keywords is known to be valid without importing `jsonschema`.
_TRIVIAL_KEYWORDS = {"type", "description", "title", "default", "items", GUARD_KEYWORD}


def read_inputs(reader: MappingReader) -> tuple[Schema, dict[str, Any]]:
    """Return the JSON Schema of the inputs object, and the default values."""
    properties: dict[str, Schema] = {}
    defaults: dict[str, Any] = {}
    required = []
    for name, node in reader.values.items():
        if error_message := find_name_error(name):
            reader.report_error(name, "invalid-name", error_message)
        schema = properties[name] = _read_schema(node, reader.findings)
        if isinstance(node, MappingNode) and "default" in node.values:
            defaults[name] = schema["default"] = _read_default(
                node.values["default"], schema, reader.findings
            )
        else:
            required.append(name)
    input_schema = {"type": "object", "properties": properties, "required": required}
    return input_schema | {"additionalProperties": False}, defaults


def _is_trivial_schema(schema: Any) -> bool:
    if not isinstance(schema, dict) or not schema.keys() <= _TRIVIAL_KEYWORDS:
        return False
    return "items" not in schema or _is_trivial_schema(schema["items"])


def _read_schema(node: Node, findings: FindingCollector) -> Schema:
    schema = _expand_schema(node, findings)
    if not _is_trivial_schema(schema) and (schema_error := find_schema_error(schema)):
        message = f"this is not a valid JSON Schema: {schema_error[1]}"
        findings.add_error(locate_path(node, schema_error[0]), "invalid-schema", message)
        return {}
    return schema


def _expand_schema(node: Node, findings: FindingCollector) -> Schema:
    """Convert `node` to a schema, recursively expanding a bare type name to `{type: NAME}`."""
    if isinstance(node, ScalarNode):
        return {"type": node.text} if _check_type_name(node, findings) else {}
    extensions = [key for key in getattr(node, "values", ()) if key.startswith("x-")]
    reader = MappingReader(node, "an input's schema", [*_SCHEMA_KEYWORDS, *extensions], findings)
    schema = {key: node_to_value(value) for key, value in reader.values.items()}
    if "type" in reader:
        names = [
            n.text
            for n in reader.read_list("type")
            if _check_type_name(n, findings) and isinstance(n, ScalarNode)
        ]
        schema["type"] = names[0] if len(names) == 1 else names
        if not names:
            del schema["type"]
    if type(schema.get("required")) is bool:
        message = 'an input is required unless it has a "default"; remove "required"'
        reader.report_error("required", "invalid-schema", message)
        del schema["required"]
    for key in reader.values.keys() & {"description", "title", "pattern"}:
        schema[key] = reader.read_string(key) or ""
    if "items" in reader and type(schema["items"]) is not bool:
        schema["items"] = _expand_schema(reader.values["items"], findings)
    if "properties" in reader:
        fields = reader.read_mapping("properties").values
        schema["properties"] = {k: _expand_schema(v, findings) for k, v in fields.items()}
    if "enum" in reader and "type" in schema:
        schema["enum"] = read_literal(reader.values["enum"], {"items": {"type": schema["type"]}})
    return schema


def _check_type_name(node: Node, findings: FindingCollector) -> bool:
    name = node.text if isinstance(node, ScalarNode) else str(node_to_value(node))
    if name not in TYPE_DESCRIPTIONS:
        hint = suggest_name(_TYPE_SYNONYMS.get(name.lower(), name), TYPE_DESCRIPTIONS)
        if isinstance(node, ScalarNode) and not name.isidentifier() and name:
            json_type = get_json_type(node_to_value(node))
            hint = f"; for a default, write {{type: {json_type}, default: {name}}}"
        findings.add_error(node.location, "unknown-type", f'there is no type "{name}"{hint}')
    return name in TYPE_DESCRIPTIONS


def _read_default(node: Node, schema: Schema, findings: FindingCollector) -> Any:
    value = read_literal(node, schema)
    if isinstance(node, ScalarNode) and "${{" in node.text:
        message = 'a default is a fixed value; write "default: null" and use "| default(…)" later'
        findings.add_error(node.location, "wrong-value", message)
    elif value is None:
        _allow_null(schema)
    else:
        try:
            return compile_coercer(schema)(value)
        except SchemaMismatchError as mismatch:
            findings.add_error(node.location, "wrong-type", mismatch.format_message("the default"))
    return value


def _allow_null(schema: Schema) -> None:
    """Make `schema` nullable, because a calling workflow may forward a null default."""
    allowed_types = get_allowed_types(schema)
    if allowed_types and "null" not in allowed_types and get_alternatives(schema) == [schema]:
        schema["type"] = [*allowed_types, "null"]
        if "enum" in schema:
            schema["enum"] = [*schema["enum"], None]
