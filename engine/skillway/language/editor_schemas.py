"""JSON Schemas for completing and validating a project's YAML files in an editor.

They use draft 7, which has the widest editor support. They accept everything that the checker
accepts, and leave to it the rules that a schema cannot express.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from skillway.authoring.signature import Signature, parse_version
from skillway.common.confidence import CONFIDENCE_TAGS
from skillway.common.errors import BUILT_IN_CODES
from skillway.common.schemas import Schema, as_schema, get_allowed_types, inline_references
from skillway.common.values import TYPE_DESCRIPTIONS
from skillway.language.reading.metadata import WORKFLOW_KEYS
from skillway.language.reading.steps import BRANCH_KEYS, CASE_KEYS, STEP_KEYS, UNDO_KEYS

KINDS = ("workflows", "cases", "settings")
DRAFT = {"$schema": "http://json-schema.org/draft-07/schema#"}
_SCALAR: Schema = {"type": ["string", "number", "boolean"]}
_MAPPING: Schema = {"type": ["object", "null"]}
_COUNT: Schema = {"type": "integer", "minimum": 1}
_DURATION: Schema = {"type": ["string", "number"], "examples": ["20s", "5m", "7d"]}
_CONFIDENCE: Schema = {"type": ["string", "number"], "examples": list(CONFIDENCE_TAGS)}
_EXPRESSION: Schema = {"type": "string", "pattern": r"\$\{\{"}


def _build_ref(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}


def _allow_list(item: Schema) -> Schema:
    """Accept a list of `item`, or a single `item`."""
    return {"anyOf": [{"type": ["array", "null"], "items": item}, item]}


def _build_object(required: Iterable[str] = (), **fields: Schema) -> Schema:
    return {
        "type": "object",
        "properties": fields,
        "required": list(required),
        "additionalProperties": False,
    }


_STEPS: Schema = _MAPPING | {"additionalProperties": _build_ref("step")}
_INPUT: Schema = {"type": ["object", "string"], "examples": list(TYPE_DESCRIPTIONS)}
_RETRY = _build_object(
    attempts=_COUNT, delay=_DURATION, max_delay=_DURATION, errors=_build_ref("codes")
)
_APPROVAL: Schema = {
    "anyOf": [_SCALAR, _build_object(["text"], text=_SCALAR, role=_SCALAR, timeout=_DURATION)]
}
_KEYS: dict[str, tuple[str, Schema]] = {
    "name": ("By default, the file's name.", _SCALAR),
    "version": ("Such as 1.2.0.", _SCALAR),
    "description": ("What it does.", _SCALAR),
    "domain": ("The area that it belongs to.", _SCALAR),
    "examples": ("Requests that it would serve.", {}),
    "use_when": ("When a model should choose it.", _allow_list(_SCALAR)),
    "avoid_when": ("When not, and what to use then.", _allow_list(_SCALAR)),
    "aliases": ("Other names for it.", _allow_list(_SCALAR)),
    "permissions": ("What an untrusted caller's roles must grant.", _allow_list(_SCALAR)),
    "inputs": (
        "Each is a JSON Schema or a type's name, and is required unless it has a default.",
        _MAPPING | {"additionalProperties": _INPUT},
    ),
    "steps": ("By id. A step waits for each step that it mentions.", _STEPS),
    "outputs": ("What the workflow or the group gives.", {}),
    "finally": ("Steps that run however the others ended.", _STEPS),
    "timeout": ("For one attempt.", _DURATION),
    "fallback": ("Tried in order, once the retries are spent.", _allow_list(_build_ref("branch"))),
    "skill": ("The skill or workflow to call.", _build_ref("skill")),
    "with": ("Its arguments.", _MAPPING),
    "value": ("The output, written out.", {}),
    "cases": ("The first whose condition holds answers.", _allow_list(_build_ref("case"))),
    "retry": ("The number of attempts in all, or the whole policy.", {"anyOf": [_COUNT, _RETRY]}),
    "expect": ("A condition on the output; false fails the attempt.", _SCALAR),
    "undo": ("Reverses the step if something around it fails.", _build_ref("undo")),
    "confidence": ("How far the output can be trusted.", _CONFIDENCE),
    "note": ("What a reader is told about that confidence.", _SCALAR),
    "needs": ("Steps to wait for, without reading them.", _allow_list(_SCALAR)),
    "if": ("A condition; false skips it.", _SCALAR),
    "foreach": ("A list. The step runs for each item.", {"type": ["array", "string"]}),
    "as": ("The item's name. Default: item.", _SCALAR),
    "concurrency": ("How many items run at once. Default: 16.", _COUNT),
    "repeat": (
        "Run again until a condition holds.",
        _build_object(("until", "max"), until=_SCALAR, max=_COUNT),
    ),
    "min_confidence": ("With weaker inputs, it fails with LOW_CONFIDENCE.", _CONFIDENCE),
    "approval": ("The question that a person must say yes to first.", _APPROVAL),
    "errors": ("The codes that it answers. Default: all that may be hidden.", _build_ref("codes")),
    "last_good": (
        "Use the step's latest whole output, if it is no older than this.",
        {"anyOf": [_DURATION, _build_object(["max_age"], max_age=_DURATION, key={})]},
    ),
    "skip": ("Leave the step out.", {"const": True}),
}


def _build_keyed_object(keys: Iterable[str], required: Iterable[str] = ()) -> Schema:
    # Draft 7 ignores the siblings of a `$ref`.
    fields = {key: {"description": _KEYS[key][0], "allOf": [_KEYS[key][1]]} for key in keys}
    return _build_object(required, **fields)


def build_workflow_schema(signatures: list[Signature]) -> Schema:
    names: dict[Signature, list[str]] = defaultdict(list)
    ordered = sorted(signatures, key=lambda s: (s.name, parse_version(s.version)))
    latest_by_name = {signature.name: signature for signature in ordered}
    choices: list[Schema] = [
        {"const": name, "description": latest.description}
        for name, latest in latest_by_name.items()
    ]
    for latest in latest_by_name.values():
        aliases = [alias for alias in latest.aliases if alias not in latest_by_name]
        names[latest] += [latest.name, *aliases]
        choices += [{"const": alias} for alias in aliases if "@" not in alias]
    for signature in ordered:
        names[signature].append(signature.reference)
    codes = sorted(BUILT_IN_CODES.union(*(signature.errors for signature in signatures)))
    calls = [_build_call_schema(signature, references) for signature, references in names.items()]
    call_schema = {"allOf": [_build_ref("call")]}
    return _build_keyed_object(WORKFLOW_KEYS, ["steps"]) | {
        "definitions": {
            "step": _build_keyed_object(STEP_KEYS) | call_schema,
            "branch": _build_keyed_object(BRANCH_KEYS) | call_schema,
            "case": _build_keyed_object(CASE_KEYS) | call_schema,
            "undo": _build_keyed_object(UNDO_KEYS, ["skill"]) | call_schema,
            "codes": _allow_list(
                {"type": "string", "pattern": "^[A-Z][A-Z0-9_]*$", "examples": codes}
            ),
            "skill": {"anyOf": [*choices, {"type": "string", "pattern": "@"}]},
            "call": {"allOf": calls or [{}]},
        }
    }


def _build_call_schema(signature: Signature, names: list[str]) -> Schema:
    arguments = _relax_schema(inline_references(signature.input_schema)) | _MAPPING
    return {
        "if": {"properties": {"skill": {"enum": names}}, "required": ["skill"]},
        "then": {
            "properties": {"with": arguments},
            "required": ["with"] if arguments.get("required") else [],
        },
    }


def _build_argument_schema(schema: Any) -> Schema:
    """Accept a value of a parameter's `schema`, or an expression."""
    schema = as_schema(schema)
    annotations = {key: schema[key] for key in ("description", "default") if key in schema}
    return annotations | {"anyOf": [_relax_schema(schema), _EXPRESSION]}


def _relax_schema(schema: Schema) -> Schema:
    """Keep types, properties and enums, widened for the executor's argument coercion."""
    relaxed: Schema = {key: schema[key] for key in ("enum", "required") if key in schema}
    if union := schema.get("anyOf") or schema.get("oneOf"):
        relaxed["anyOf"] = [_relax_schema(as_schema(subschema)) for subschema in union]
    elif types := get_allowed_types(schema):
        if "string" in types:
            types = [*types, "number", "boolean"]
        elif {"integer", "number", "boolean"} & {*types}:
            types = [*types, "string"]
            relaxed["pattern"] = r"^\s*([-+.0-9eE]+|[Tt]rue|[Ff]alse)\s*$"
        relaxed["type"] = list(dict.fromkeys(types))
    if "properties" in schema:
        relaxed["properties"] = {
            name: _build_argument_schema(subschema)
            for name, subschema in schema["properties"].items()
        }
    if schema.get("additionalProperties") is False and "patternProperties" not in schema:
        relaxed["additionalProperties"] = False
    if "items" in schema and "prefixItems" not in schema:
        relaxed["items"] = _build_argument_schema(schema["items"])
    return relaxed


def build_case_schema(result_fields: Iterable[str], statuses: Iterable[str]) -> Schema:
    result: dict[str, Schema] = {key: {} for key in result_fields}
    result |= {"status": {"enum": list(statuses)}, "tag": {"enum": [*CONFIDENCE_TAGS, "none"]}}
    code = {"type": "string", "examples": sorted(BUILT_IN_CODES)}
    case = _build_object(
        name=_SCALAR,
        inputs=_MAPPING,
        started_at=_SCALAR | {"description": "What run.started_at and run.date give."},
        mock=_MAPPING | {"description": "Outputs by step; step~1 is its first fallback."},
        fail=_MAPPING | {"description": "Error codes by step.", "additionalProperties": code},
        degrade=_MAPPING
        | {"description": "What mocks report.", "additionalProperties": _CONFIDENCE},
        expect=_build_object((), **result) | _MAPPING | {"description": "A part of the result."},
    )
    return {"type": "array", "items": case}
