"""Maps HTTP status codes to error codes."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from http.client import responses

from skillway import SkillError

_ERROR_CODES = {
    401: "LOGIN_FAILED",
    403: "FORBIDDEN",
    404: "NOT_FOUND",
    407: "LOGIN_FAILED",
    408: "TIMEOUT",
    409: "CONFLICT",
    410: "NOT_FOUND",
    413: "TOO_LARGE",
    429: "RATE_LIMITED",
    501: "REJECTED",
    504: "TIMEOUT",
    505: "REJECTED",
}
#: The error codes of every skill that makes an HTTP request.
HTTP_ERRORS = sorted({*_ERROR_CODES.values(), "UNAVAILABLE", "TLS_FAILED", "BAD_REDIRECT"})


def strip_userinfo(url: str) -> str:
    return re.sub(r"(?<=://)[^/?#]*@", "", url, count=1)


def redact_url(url: object) -> str:
    """Return `url` without userinfo, query or fragment, which often contain credentials."""
    return re.split(r"[?#]", strip_userinfo(str(url)), maxsplit=1)[0][:300]


def make_status_error(
    url: object, status: int, headers: Mapping[str, str], detail: str = ""
) -> SkillError:
    """Build the error for `status`. The keys of `headers` must be lower case."""
    retry_after = _parse_retry_after(headers)
    code = _ERROR_CODES.get(status, "UNAVAILABLE" if status >= 500 else "REJECTED")
    # Some APIs, including GitHub's, report an exhausted quota as 403.
    if status == 403 and (retry_after is not None or headers.get("x-ratelimit-remaining") == "0"):
        code = "RATE_LIMITED"
    message = f"{redact_url(url)} answered {status} {responses.get(status, '')}".rstrip()
    if retry_after:
        message += f" and asks to wait {retry_after:.0f}s"
    return SkillError(code, f"{message}: {detail}" if detail else message, retry_after)


def _parse_retry_after(headers: Mapping[str, str]) -> float | None:
    text = headers.get("retry-after", "").strip()
    if re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", text):
        return float(text)
    if (timestamp := _parse_http_date(text)) is None:
        return None
    # Prefer the server's Date header, in case of clock skew.
    now = _parse_http_date(headers.get("date", "")) or datetime.now(UTC)
    return max(0.0, (timestamp - now).total_seconds())


def _parse_http_date(text: str) -> datetime | None:
    with suppress(ValueError, OverflowError):
        timestamp = parsedate_to_datetime(text)
        return timestamp.replace(tzinfo=timestamp.tzinfo or UTC)
    return None
