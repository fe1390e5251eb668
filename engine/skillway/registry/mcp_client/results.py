"""Converts an MCP tool's result to a skill's output."""

from __future__ import annotations

import base64
import mimetypes
from collections.abc import Collection
from typing import Any

from skillway.authoring.context import Context
from skillway.common.confidence import get_confidence_tag, parse_confidence
from skillway.common.errors import ERROR_CODE_PATTERN, SkillError
from skillway.common.schemas import Schema
from skillway.common.status import SUCCEEDED
from skillway.executor.errors import CallError
from skillway.runs.result import Result

TOOL_FAILED = "TOOL_FAILED"
_STRING_LIST = {"type": "array", "items": {"type": "string"}}
#: The output schema of a tool that declares none.
CONTENT_SCHEMA: Schema = {
    "type": "object",
    "properties": {
        "text": {"type": "string", "description": "All the text that the tool gave."},
        "data": {"description": "Its structured content, or null."},
        "files": _STRING_LIST
        | {"description": "The paths of its images and other binary content."},
        "links": _STRING_LIST | {"description": "The addresses of resources that it points to."},
    },
    "required": ["text", "data", "files", "links"],
}
_RUN_FIELDS = {"run_id", "status", "confidence", "tag", "outputs", "degradations"}


class ToolFailure(CallError):
    """The server reported a failed call. MCP does not specify whether it had side effects."""


def has_run_fields(names: Collection[str]) -> bool:
    """Return whether an object with the fields `names` is a skillway run's result."""
    return _RUN_FIELDS.issubset(names)


def convert_result(result: dict[str, Any], result_format: str, label: str, context: Context) -> Any:
    """`result_format` comes from the tool's listing: `run`, `structured` or `content`."""
    data, blocks = result["structuredContent"], result.get("content", [])
    contents = [block.get("resource", block) for block in blocks]
    text = "\n".join(content["text"] for content in contents if "text" in content)
    if isinstance(data, dict) and has_run_fields(data):
        outputs = _convert_run_result(data, label, context)
        if result_format == "run":
            return outputs
    if result.get("isError"):
        raise ToolFailure(TOOL_FAILED, f"{label} says: {text or 'the call failed'}")
    if result_format == "content":
        links = [block["uri"] for block in blocks if block["type"] == "resource_link"]
        return {"text": text, "data": data, "files": _save_files(contents, context), "links": links}
    if data is None or result_format == "run":
        raise CallError(
            "INVALID_OUTPUT", f"{label} did not return the structured result it declares"
        )
    return data


def _convert_run_result(data: dict[str, Any], label: str, context: Context) -> Any:
    try:
        run = Result.from_dict(data)
        confidence, notes, error = parse_confidence(run.confidence), run.notice[1:], run.error
    except (AttributeError, KeyError, TypeError, ValueError):
        raise CallError("INVALID_OUTPUT", f"{label} returned a malformed run result") from None
    if run.status in SUCCEEDED:
        if confidence < 1:
            default_note = f"The answer of {label} has {get_confidence_tag(confidence)} confidence."
            for note in notes or [default_note]:
                context.degrade(confidence, note)
        return data["outputs"]
    if run.status not in ("failed", "cancelled") or error is None:
        # The run may still continue, so the outcome is unknown even for an atomic tool.
        raise CallError(TOOL_FAILED, f"run {run.run_id} on {label} is {run.status}")
    code = error.code if ERROR_CODE_PATTERN.fullmatch(str(error.code)) else TOOL_FAILED
    if run.run_id is None:
        raise SkillError(code, f"{label} says: {error.message}")
    raise ToolFailure(code, f"run {run.run_id} on {label} failed at {error.step}: {error.message}")


def _save_files(blocks: list[dict[str, Any]], context: Context) -> list[str]:
    paths: list[str] = []
    for block in blocks:
        if (encoded := block.get("data", block.get("blob"))) is not None:
            suffix = mimetypes.guess_extension(block.get("mimeType", "")) or ".bin"
            path = context.artifact(f"content-{len(paths) + 1}{suffix}")
            try:
                path.write_bytes(base64.b64decode(encoded))
            except ValueError:
                raise CallError(
                    "INVALID_OUTPUT", "the tool's binary content is not base64"
                ) from None
            paths.append(str(path))
    return paths
