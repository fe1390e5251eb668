"""Reading a response body, with a size limit that also applies after decompression."""

import json
import math
import mimetypes
import re
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

import httpx2

from skillway import Context, SkillError, decode_text
from skillway_skills.web._statuses import redact_url

MAX_INLINE_BYTES = 16 * 2**20
MAX_FILE_BYTES = 2**30
MAX_JSON_DEPTH = 64
_MAX_ERROR_LENGTH = 300
_MAX_ERROR_BYTES = 2**16
_TEXT_TYPES = re.compile(r"text/.*|.*[/+](xml|yaml|javascript|x-ndjson|x-www-form-urlencoded)|")


def get_media_type(response: httpx2.Response) -> str:
    header: str = response.headers.get("content-type", "")
    return header.partition(";")[0].strip().lower()


async def read_body(response: httpx2.Response, body_format: str, ctx: Context) -> dict[str, Any]:
    """Return the body as `data`, `text` or `path`, by `body_format` or else by media type."""
    content_type = get_media_type(response)
    if body_format == "json" or (body_format == "auto" and re.search(r"[/+]json$", content_type)):
        return {"data": await read_json(response)}
    if body_format == "text" or (body_format == "auto" and _TEXT_TYPES.fullmatch(content_type)):
        return {"text": await _read_text(response, MAX_INLINE_BYTES)}
    return {"path": await _save_body(response, ctx)}


async def read_json(response: httpx2.Response) -> Any:
    """Parse the body as JSON. Return None if it is empty."""
    text = await _read_text(response, MAX_INLINE_BYTES)
    try:
        data = json.loads(
            text.strip() or "null",
            parse_float=_parse_finite_float,
            parse_constant=_parse_finite_float,
        )
    except (ValueError, RecursionError) as error:
        content_type = get_media_type(response) or "a body"
        message = (
            f"{redact_url(response.request.url)} sent {content_type} that is not JSON: {error}"
        )
        raise SkillError("PARSE_FAILED", message) from None
    if _is_too_deep(data):
        message = (
            f"the JSON from {redact_url(response.request.url)} is over {MAX_JSON_DEPTH} levels deep"
        )
        raise SkillError("TOO_LARGE", message)
    return data


async def read_error_text(response: httpx2.Response) -> str:
    """Return the start of an error response's body, or "" if it is HTML or unreadable."""
    if get_media_type(response) != "text/html":
        with suppress(SkillError, httpx2.HTTPError):
            text = " ".join((await _read_text(response, _MAX_ERROR_BYTES)).split())
            if len(text) <= _MAX_ERROR_LENGTH:
                return text
            # Truncating inside a word could leave a partial secret, which masking would miss.
            return re.sub(r'[^\s",]*$', "…", text[:_MAX_ERROR_LENGTH], count=1)
    return ""


def _is_too_deep(data: Any) -> bool:
    level = [data]
    for _ in range(MAX_JSON_DEPTH):
        level = [
            child
            for value in level
            if type(value) in (dict, list)
            for child in (value.values() if type(value) is dict else value)
        ]
    return bool(level)


def _parse_finite_float(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is not a finite number")
    return number


async def _read_text(response: httpx2.Response, max_bytes: int) -> str:
    content = b"".join([chunk async for chunk in _iter_chunks(response, max_bytes)])
    # httpx2 replaces an unknown charset, such as utf8mb4, with its default.
    is_charset_valid = response.encoding == response.charset_encoding
    try:
        return decode_text(content, response.encoding if is_charset_valid else None)
    except SkillError as error:
        message = f'{redact_url(response.request.url)}: {error.message}, or use "format: file"'
        raise SkillError("PARSE_FAILED", message) from None


async def _save_body(response: httpx2.Response, ctx: Context) -> Path:
    name = re.sub(r"[^\w.-]+", "-", PurePosixPath(response.request.url.path).name)[-60:]
    name = name.strip(".-") or "download"
    # Other skills choose a file's format by its suffix.
    suffix = mimetypes.guess_extension(get_media_type(response)) or ""
    if not mimetypes.guess_type(name)[0] and suffix != ".bin":
        name += suffix
    path = ctx.artifact(name)
    with path.open("wb") as file:
        async for chunk in _iter_chunks(response, MAX_FILE_BYTES):
            file.write(chunk)
    return path


async def _iter_chunks(response: httpx2.Response, max_bytes: int) -> AsyncIterator[bytes]:
    """httpx2 decompresses 1 MiB at a time, so a decompression bomb cannot exhaust memory."""
    content_length = response.headers.get("content-length", "")
    if content_length.isdecimal() and int(content_length) > max_bytes:
        raise _make_size_error(response, max_bytes)
    size = 0
    async for chunk in response.aiter_bytes():
        size += len(chunk)
        if size > max_bytes:
            raise _make_size_error(response, max_bytes)
        yield chunk


def _make_size_error(response: httpx2.Response, max_bytes: int) -> SkillError:
    message = (
        f"the response from {redact_url(response.request.url)} is over {max_bytes // 2**20} MiB"
    )
    hint = f'; "format: file" takes {MAX_FILE_BYTES // 2**20} MiB' * (max_bytes < MAX_FILE_BYTES)
    return SkillError("TOO_LARGE", message + hint)
