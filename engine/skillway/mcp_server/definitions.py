"""The tool definitions that are listed to an MCP client."""

from __future__ import annotations

from mcp.types import Tool, ToolAnnotations

from skillway.agent.argument_schemas import build_object_schema
from skillway.authoring.signature import Signature
from skillway.common.schemas import Schema, as_schema, inline_references
from skillway.common.status import RunStatus
from skillway.common.values import JsonObject
from skillway.registry.mcp_client.wire import escape_surrogates
from skillway.registry.tools import build_tool_schema, get_tool_name
from skillway.runs.result import RESULT_FIELDS

MAX_MATCHES = 25
_STRING = {"type": "string"}

FIND_TOOL = Signature(
    "find",
    "read",
    build_object_schema(
        query=_STRING | {"maxLength": 2000, "description": "What you want done, in a few words."},
        limit={"type": "integer", "minimum": 1, "maximum": MAX_MATCHES, "default": 5},
    )
    | {"required": ["query"]},
    build_object_schema(matches={"type": "array", "items": {"type": "object"}}),
    description=(
        "Search this server's workflows and skills. Each match has the name and the input schema "
        "to call `run` with."
    ),
)
RUN_TOOL = Signature(
    "run",
    "once",
    build_object_schema(
        name=_STRING | {"description": "A name that `find` gave."},
        arguments={"type": "object", "description": "As its input schema describes them."},
    )
    | {"required": ["name"]},
    {},
    description="Run a workflow or a skill that `find` gave.",
)
#: The hyphen prevents a collision with any skill's name.
STATUS_TOOL = Signature(
    "run-status",
    "read",
    build_object_schema(run_id=_STRING | {"maxLength": 128}),
    {},
    description="Get the result of one of your earlier runs, such as one that waited for a person.",
)


def build_tool_definition(signature: Signature) -> Tool:
    function = escape_surrogates(build_tool_schema(signature)["function"])
    outputs = escape_surrogates(signature.output_schema)
    return Tool(
        name=get_tool_name(signature),
        description=function["description"],
        input_schema=function["parameters"],
        output_schema=outputs if signature is FIND_TOOL else _build_result_schema(outputs),
        annotations=ToolAnnotations(
            read_only_hint=signature.effect == "read",
            destructive_hint=signature.effect != "read",
            idempotent_hint=signature.effect != "once",
        ),
    )


def serialize_match(signature: Signature) -> JsonObject:
    function = escape_surrogates(build_tool_schema(signature)["function"])
    return {
        "name": signature.name,
        "kind": signature.kind,
        "effect": signature.effect,
        "description": function["description"],
        "input_schema": function["parameters"],
    }


def _build_result_schema(outputs: Schema) -> Schema:
    """Keep the schema short, since every tool repeats it."""
    fields = {name: Schema() for name in RESULT_FIELDS} | {
        "status": {"enum": list(map(str, RunStatus))},
        "confidence": {"type": "number", "description": "From 0 to 1. Below 1, tell the user."},
        "outputs": {"anyOf": [_simplify_schema(inline_references(outputs)), {"type": "null"}]},
    }
    return {"type": "object", "properties": fields}


def _simplify_schema(schema: Schema) -> Schema:
    """Keep only types and properties. A client discards a result that violates the schema, and a
    masked secret or a new output would violate a stricter one after the run had finished."""
    result: Schema = {key: schema[key] for key in ("type", "description") if key in schema}
    if union := schema.get("anyOf") or schema.get("oneOf"):
        result["anyOf"] = [_simplify_schema(as_schema(branch)) for branch in union]
    if "properties" in schema:
        fields = schema["properties"].items()
        result["properties"] = {name: _simplify_schema(as_schema(field)) for name, field in fields}
    if "items" in schema and "prefixItems" not in schema:
        result["items"] = _simplify_schema(as_schema(schema["items"]))
    if schema.get("additionalProperties"):
        result["additionalProperties"] = True
    return result
