"""Parse run inputs from `key=value` arguments and files. Only declared types are coerced."""

from __future__ import annotations

import argparse
import json
import shlex
import sys
from pathlib import Path
from typing import Any

from skillway.authoring.signature import Signature
from skillway.cli.options import Argument
from skillway.common.decoding import decode_text
from skillway.common.errors import SkillError, UsageError
from skillway.common.schemas import Schema, get_allowed_types, get_guard, get_item_schema
from skillway.language.document import parse_document
from skillway.language.findings import FindingCollector, Source, WorkflowError
from skillway.language.reading.values import read_literal

INPUT_ARGUMENTS = [
    Argument(
        "pairs",
        nargs="*",
        metavar="key=value",
        help="an input; a list takes JSON or a repeated key",
    ),
    Argument("--inputs", metavar="FILE", help="a JSON or YAML file of inputs, or - for stdin"),
]


def read_inputs(arguments: argparse.Namespace, signature: Signature) -> dict[str, Any]:
    inputs = _read_inputs_file(arguments.inputs, signature) if arguments.inputs else {}
    raw_inputs: dict[str, list[str]] = {}
    for pair in arguments.pairs:
        key, separator, raw_value = pair.partition("=")
        if not separator or not key:
            first_key = next(iter(signature.parameters), "key")
            example = f"{pair}=VALUE" if pair in signature.parameters else f"{first_key}={pair}"
            message = f'"{pair}" is not key=value; write {shlex.quote(example)}, for example'
            raise UsageError(message, "USAGE")
        raw_inputs.setdefault(key, []).append(raw_value)
    for key, raw_values in raw_inputs.items():
        inputs[key] = _parse_value(key, raw_values, signature.parameters.get(key, {}))
    return inputs


def parse_json(text: str, label: str, hint: str = "") -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{label} is not valid JSON: {error}{hint}") from None


def _parse_value(key: str, raw_values: list[str], schema: Schema) -> Any:
    types = get_allowed_types(schema) or ["string"]
    if len(raw_values) > 1:
        if "array" not in types and schema:
            raise UsageError(f'"{key}" is given {len(raw_values)} times, but it is not a list')
        return [_parse_value(key, [text], get_item_schema(schema, 0)) for text in raw_values]
    text = raw_values[0]
    json_type = {"[": "array", "{": "object"}.get(text.lstrip()[:1])
    if json_type in types:
        hint = f'; write {key}=a {key}=b, or \'{key}=["a", "b"]\'' if json_type == "array" else ""
        return parse_json(text, f'the value of "{key}"', hint)
    if "string" in types or get_guard(schema) == "table":
        return text
    if text == "null" and "null" in types:
        return None
    if "array" in types and not {"integer", "number", "boolean"}.intersection(types):
        return [_parse_value(key, [text], get_item_schema(schema, 0))] if text else []
    return text


def _read_inputs_file(path: str, signature: Signature) -> dict[str, Any]:
    try:
        text = decode_text(sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes())
    except (OSError, SkillError) as error:
        reason = error.strerror if isinstance(error, OSError) else error.message
        raise UsageError(f"the inputs file {path} cannot be read: {reason}") from None
    if path.lower().endswith(".json") or (path == "-" and text.lstrip().startswith("{")):
        inputs = parse_json(text, path)
    else:
        findings = FindingCollector()
        node = parse_document(Source(path, text), findings)
        if node is None or findings.has_errors:
            raise WorkflowError(findings.get_sorted(), "INVALID_PARAMS")
        inputs = read_literal(node, {"properties": signature.parameters}) or {}
    if not isinstance(inputs, dict):
        raise UsageError(f"{path} must contain a mapping of input names to values")
    return inputs
