"""Converts a run's result to a tool result. Many clients show a model only its text block."""

from __future__ import annotations

import json
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from mcp.types import CallToolResult, ContentBlock, TextContent

from skillway.common.status import SUCCEEDED
from skillway.mcp_server.definitions import STATUS_TOOL
from skillway.registry.mcp_client.wire import escape_surrogates
from skillway.runs.result import Result

_MAX_TEXT_LENGTH = 100_000
_MAX_WAITS = 10
_ESCAPE_NOTE = "Some text was not valid Unicode, and is shown with escapes such as \\udcff."


def build_run_reply(
    result: Result, project: Path, links: Sequence[ContentBlock] = ()
) -> CallToolResult:
    """Set `is_error` unless the run succeeded, so that no client treats `waiting` as done."""
    data, lines = escape_surrogates(result.to_dict()), list(_iter_summary_lines(result, project))
    if data != result.to_dict():
        data["notes"].append(_ESCAPE_NOTE)
        lines.insert(1, _ESCAPE_NOTE)
    text = TextContent(type="text", text=escape_surrogates("\n".join(lines)))
    return CallToolResult(
        content=[text, *links], structured_content=data, is_error=result.status not in SUCCEEDED
    )


def build_data_reply(data: dict[str, Any]) -> CallToolResult:
    text = TextContent(type="text", text=_format_json(data))
    return CallToolResult(content=[text], structured_content=data)


def _iter_summary_lines(result: Result, project: Path) -> Iterator[str]:
    status = result.status if result.status == "ok" else result.status.upper()
    yield f"{status}: {result.name}, " + (f"run {result.run_id}" if result.run_id else "not run")
    if result.notice:
        yield from result.notice
        yield "Tell the user so when you report it."
    if error := result.error:
        yield str(error) if error.step else f"{error.code}: {error.message}"
        yield from result.notes
    for error in result.cleanup_errors:
        yield f"Clean-up failed too: {error}"
    for wait in result.waiting[:_MAX_WAITS]:
        arguments = ["approve", result.run_id, wait.step]
        arguments = arguments if wait.reason == "approval" else ["resume", result.run_id]
        command = shlex.join(["skillway", *arguments, "--project", str(project)])
        yield f"{wait.step}: {wait.text} Only a person may decide, with: {command}"
    if result.status in SUCCEEDED:
        yield _format_json(result.to_dict()["outputs"])
    elif not result.error:
        hint = f"`{STATUS_TOOL.name}` gives its result later"
        yield f"It has not finished. Do not start it again; {hint}."


def _format_json(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    if len(text) <= _MAX_TEXT_LENGTH:
        return text
    notice = f"INCOMPLETE TEXT: the first {_MAX_TEXT_LENGTH:,} of {len(text):,} characters follow"
    return f"{notice}; the structured result has them all.\n{text[:_MAX_TEXT_LENGTH]}"
