"""Exposes skills and workflows as a model's tools, and parses its tool calls."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any

from skillway.authoring.context import Caller
from skillway.authoring.signature import Signature
from skillway.common.errors import SkillError, UsageError, suggest_name
from skillway.common.schemas import Schema, get_allowed_types, inline_references
from skillway.common.values import to_jsonable
from skillway.runs.result import Result, create_rejected_result

#: The default caller of a tool: untrusted, with no roles.
MODEL_CALLER = Caller("agent")
_MAX_TOOL_NAME_LENGTH = 64
_PLACEHOLDER = re.compile(r"<[A-Z][A-Z_ ]{2,}>")


def get_tool_name(signature: Signature) -> str:
    """Return the name shown to a model. Model servers accept only short ASCII names."""
    name = signature.name
    if name.isascii() and len(name) <= _MAX_TOOL_NAME_LENGTH:
        return name
    prefix = name.encode("ascii", "ignore").decode()[:50] or "skill"
    return f"{prefix}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def build_tool_description(signature: Signature) -> str:
    sections = (("Use when", signature.use_when), ("Avoid when", signature.avoid_when))
    sentences = [f"{label}: {'; '.join(items).rstrip('.')}." for label, items in sections if items]
    return " ".join(" ".join([signature.description, *sentences]).split())


def build_tool_schema(signature: Signature) -> Schema:
    """Return an entry for `tools` in Chat Completions, as a copy that the caller may modify."""
    parameters = {"type": "object", "properties": {}} | inline_references(signature.input_schema)
    function = {
        "name": get_tool_name(signature),
        "description": build_tool_description(signature),
        "parameters": to_jsonable(parameters),
    }
    return {"type": "function", "function": function}


def resolve_tool(name: str, signatures: Iterable[Signature]) -> Signature:
    """Raises `UNKNOWN_SKILL`. `name` is never treated as a path or matched approximately."""
    by_name = {key: tool for tool in signatures for key in (tool.name, get_tool_name(tool))}
    if name not in by_name:
        message = f'no skill is called "{name[:100]}"{suggest_name(name, by_name)}'
        raise SkillError("UNKNOWN_SKILL", message)
    return by_name[name]


def parse_tool_arguments(
    signature: Signature, arguments: Mapping[str, Any] | str | None
) -> dict[str, Any]:
    """Decode and coerce a model's `arguments`. Raises `INVALID_PARAMS` with a suggested fix."""
    try:
        is_text = isinstance(arguments, str)
        decoded = to_jsonable(json.loads(str(arguments).strip() or "{}") if is_text else arguments)
    except (ValueError, RecursionError) as error:
        message = f"the arguments are invalid JSON: {error}; send the call again"
        raise SkillError("INVALID_PARAMS", message) from None
    if not isinstance(decoded, dict | None):
        raise SkillError("INVALID_PARAMS", "the arguments must be a JSON object")
    # Models send null for omitted arguments. Drop it unless the parameter is nullable.
    provided = {
        name: value
        for name, value in (decoded or {}).items()
        if value is not None
        or "null" in (get_allowed_types(signature.parameters.get(name, {})) or ["null"])
    }
    with suppress(SkillError):
        return signature.coerce_arguments(provided)
    # They also send placeholders such as "<EMAIL>". Drop optional ones if validation failed.
    required = signature.input_schema.get("required", ())
    retained = {k: v for k, v in provided.items() if k in required or not _is_placeholder(v)}
    return signature.coerce_arguments(retained)


def _is_placeholder(value: Any) -> bool:
    items = value if isinstance(value, list) and value else [value]
    return all(isinstance(item, str) and _PLACEHOLDER.fullmatch(item) for item in items)


def call_tool(
    name: str,
    arguments: Mapping[str, Any] | str | None,
    allowed: Iterable[Signature],
    run: Callable[[str, dict[str, Any]], Result],
    mask: Callable[[str], str],
) -> dict[str, Any]:
    """Return the run's result as JSON. An invalid call gives a failed result with no `run_id`."""
    try:
        signature = resolve_tool(name, allowed)
        return run(signature.reference, parse_tool_arguments(signature, arguments)).to_dict()
    except (SkillError, UsageError) as error:
        return create_rejected_result(mask(name), error.code, mask(error.message)).to_dict()
