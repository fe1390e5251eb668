"""Builds a request from a skill's arguments. Errors here occur before anything is sent."""

import re
from base64 import b64encode
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, unquote_plus, urlencode

import httpx2

from skillway import SkillError
from skillway_skills.web._statuses import redact_url

_DEFAULT_HEADERS = {"Accept": "*/*", "Accept-Encoding": "gzip", "User-Agent": "skillway"}
_COMPUTED_HEADERS = ("content-length", "host", "transfer-encoding")
_HEADER_NAME = re.compile(r"[-!#$%&'*+.^_`|~0-9A-Za-z]+")
_CONTROL_CHARS = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


def parse_http_url(text: str) -> httpx2.URL:
    try:
        url = httpx2.URL(text)
    except (httpx2.InvalidURL, UnicodeError) as error:
        raise SkillError(
            "INVALID_PARAMS", f'"{redact_url(text)}" is not a valid URL: {error}'
        ) from None
    if not is_http_url(url):
        raise SkillError("INVALID_PARAMS", f'"{redact_url(text)}" is not an http or https URL')
    return url


def is_http_url(url: httpx2.URL) -> bool:
    has_host = bool(url.raw_host) and b"%" not in url.raw_host
    return url.scheme in ("http", "https") and has_host and 0 <= (url.port or 0) < 2**16


def merge_params(url: httpx2.URL, params: Mapping[str, Any]) -> httpx2.URL:
    """Set `params` in the query, keeping the rest byte for byte, as signed URLs require."""
    updates = {name: value for name, value in params.items() if value is not None}
    if not updates:
        return url
    pairs = filter(None, url.query.decode().split("&"))
    retained = [pair for pair in pairs if unquote_plus(pair.partition("=")[0]) not in updates]
    added = urlencode(httpx2.QueryParams(updates).multi_items(), quote_via=quote)
    return url.copy_with(query="&".join(filter(None, [*retained, added])).encode() or None)


def build_request(
    method: str, url: httpx2.URL, headers: Mapping[str, str] | None = None, **body: Any
) -> httpx2.Request:
    merged = httpx2.Headers(_DEFAULT_HEADERS, encoding="utf-8")
    if url.userinfo:
        credentials = b64encode(f"{url.username}:{url.password}".encode()).decode()
        merged["Authorization"] = f"Basic {credentials}"
    for name, value in (headers or {}).items():
        if not _HEADER_NAME.fullmatch(name):
            raise SkillError("INVALID_PARAMS", f"{name!r} is not a valid header name")
        if name.lower() in _COMPUTED_HEADERS:
            raise SkillError(
                "INVALID_PARAMS", f'remove the header "{name}": it is set automatically'
            )
        if _CONTROL_CHARS.search(value.strip()):
            message = f'the header "{name}" contains a line break or another control character'
            raise SkillError("INVALID_PARAMS", message)
        merged[name] = value.strip()
    return httpx2.Request(method, url.copy_with(userinfo=b""), headers=merged, **body)
