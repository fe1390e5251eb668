"""Serves a run's output files as MCP resources, since a remote client cannot read a path."""

from __future__ import annotations

import base64
import mimetypes
import re
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, unquote

from mcp.types import BlobResourceContents, ResourceLink, TextResourceContents

from skillway.authoring.context import Caller
from skillway.common.decoding import decode_text
from skillway.common.errors import SkillError, UsageError
from skillway.common.values import collect_strings
from skillway.engine import Engine
from skillway.runs.result import Result

_URI = re.compile(r"skillway://runs/([^/]+)(/.+)")
_MAX_LINKS = 20
_MAX_FILE_BYTES = 16 * 2**20


def check_owner(engine: Engine, run_id: str, caller: Caller) -> None:
    """Raises the same `NOT_FOUND` for another caller's run as for a missing one."""
    with suppress(UsageError):
        if caller.owns_runs_of(engine.get_caller(run_id)):
            return
    raise UsageError(f'you have no run "{run_id[:128]}"', "NOT_FOUND")


def build_links(engine: Engine, result: Result) -> list[ResourceLink]:
    texts = collect_strings(result.to_dict()["outputs"])
    paths = dict.fromkeys(text for text in texts if text.startswith(str(engine.directory)))
    links = []
    for path in list(paths)[:_MAX_LINKS]:
        with suppress(UsageError, OSError, UnicodeError):
            file = engine.fetch_file(result.run_id, path)
            uri = f"skillway://runs/{quote(result.run_id, safe='')}{quote(path)}"
            mime, size = _guess_media_type(file), file.stat().st_size
            links.append(ResourceLink(name=file.name, uri=uri, mime_type=mime, size=size))
    return links


def read_resource(
    engine: Engine, uri: str, caller: Caller
) -> TextResourceContents | BlobResourceContents:
    """Raises UsageError."""
    if not (match := _URI.fullmatch(uri)):
        raise UsageError("a resource's address comes from a link in a tool's result")
    run_id, path = map(unquote, match.groups())
    check_owner(engine, run_id, caller)
    file = engine.fetch_file(run_id, path)
    if file.stat().st_size > _MAX_FILE_BYTES:
        message = f"{file.name} is over {_MAX_FILE_BYTES >> 20} MB; get it through skillway serve"
        raise UsageError(message, "TOO_LARGE")
    content, mime = file.read_bytes(), _guess_media_type(file)
    if mime.startswith("text/") or mime == "application/json":
        with suppress(SkillError):
            return TextResourceContents(uri=uri, mime_type=mime, text=decode_text(content))
    return BlobResourceContents(uri=uri, mime_type=mime, blob=base64.b64encode(content).decode())


def _guess_media_type(file: Path) -> str:
    return mimetypes.guess_type(file)[0] or "application/octet-stream"
