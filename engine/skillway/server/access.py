"""ASGI middleware that authenticates and limits every HTTP request.

| Check, in order | Status on failure |
|---|---|
| `Host` is an IP address, `localhost`, the bound name or one of `server.hosts` | 421 |
| `Origin`, if sent, is this server or one of those hosts | 403 |
| `Authorization: Bearer TOKEN` is valid, unless the path is public | 401 |
| the caller is within `requests_per_second` | 429 |
| the body is within `body_bytes`, and arrives before the timeout | 413, 408 |

The app receives the untrusted `Caller` in `scope["state"]["caller"]`. An error has the CLI's JSON
format: `{"error": {"code", "message", "step"}, "findings": []}`. Lifespan events pass through, and
WebSockets are rejected.
"""

from __future__ import annotations

import asyncio
import ipaddress
import json
import time
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from skillway.authoring.context import Caller
from skillway.server.tokens import TokenStore
from skillway.settings.model import HOST, SETTINGS_FILE, Settings

_BODY_TIMEOUT = 30
_HEADERS_BY_STATUS = {
    401: {"www-authenticate": "Bearer"},
    429: {"retry-after": "1"},
    503: {"retry-after": "5"},
}


class JsonResponse(JSONResponse):
    """Encodes as ASCII, since a file name can contain surrogates that UTF-8 cannot encode."""

    def render(self, content: Any) -> bytes:
        return json.dumps(content, separators=(",", ":")).encode()


class HttpError(Exception):
    def __init__(
        self, status: int, code: str, message: str, findings: Iterable[Mapping[str, Any]] = ()
    ) -> None:
        super().__init__(message)
        error = {"code": code, "message": message, "step": None}
        body = {"error": error, "findings": list(findings)}
        self.response = JsonResponse(body, status, _HEADERS_BY_STATUS.get(status))


def format_limit_hint(limit: str) -> str:
    """Name the setting that configures `limit`, as the suffix of an error message."""
    return f'"server: limits: {limit}:" in {SETTINGS_FILE} sets the limit'


class AccessMiddleware:
    """Applies the checks in the module docstring.

    Args:
        host: The name or address that the server is bound to.
        is_public: Whether a path needs no token. Such a request has no caller and no body.
    """

    def __init__(
        self,
        app: ASGIApp,
        settings: Settings,
        tokens: TokenStore,
        *,
        host: str,
        is_public: Callable[[str], bool] = lambda path: False,
    ) -> None:
        self._app, self._tokens, self._is_public = app, tokens, is_public
        self._origins = set(settings.server.hosts)
        self._allowed_hosts = self._origins | {"localhost", host.lower()}
        limits = settings.server.limits
        self._max_body_bytes, self._rate = limits.body_bytes, limits.requests_per_second
        #: The remaining request count and its update time, by caller id.
        self._token_buckets: dict[str, tuple[float, float]] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        if scope["type"] != "http":
            return await send({"type": "websocket.close"})
        headers = dict(scope["headers"])
        try:
            self._check_host_and_origin(headers)
            first_message: Message = {"type": "http.request", "body": b""}
            if not self._is_public(scope["path"]):
                caller = self._authenticate(headers)
                self._check_rate_limit(caller)
                scope["state"] = {**scope.get("state", {}), "caller": caller}
                first_message = await self._read_body(headers, receive)
        except HttpError as error:
            return await error.response(scope, receive, send)
        if first_message["type"] != "http.request":
            return None
        buffered = [first_message]

        async def replay_receive() -> Message:
            return buffered.pop() if buffered else await receive()

        return await self._app(scope, replay_receive, send)

    def _check_host_and_origin(self, headers: dict[bytes, bytes]) -> None:
        host = headers.get(b"host", b"").decode("latin-1").lower()
        match = HOST.fullmatch(host)
        name = match["address"] or match["name"] if match else ""
        # DNS rebinding can point another site's name at this server, but not an IP address.
        if not (host in self._allowed_hosts or name in self._allowed_hosts or _is_ip_address(name)):
            hint = f'add the name to "server: hosts:" in {SETTINGS_FILE}'
            raise HttpError(421, "PERMISSION_DENIED", f"the Host header is not allowed; {hint}")
        if b"origin" in headers:
            scheme, _, origin = headers[b"origin"].decode("latin-1").lower().partition("://")
            if scheme not in ("http", "https") or not (origin == host or origin in self._origins):
                message = "another site's page may not call this API"
                raise HttpError(403, "PERMISSION_DENIED", message)

    def _authenticate(self, headers: dict[bytes, bytes]) -> Caller:
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() != b"bearer":
            message = 'send "Authorization: Bearer TOKEN"; the server prints a token as it starts'
            raise HttpError(401, "UNAUTHENTICATED", message)
        if caller := self._tokens.find_caller(token.strip()):
            return caller
        message = "the token is not known; a generated one changes each time the server starts"
        raise HttpError(401, "UNAUTHENTICATED", message)

    def _check_rate_limit(self, caller: Caller) -> None:
        now = time.monotonic()
        remaining, updated_at = self._token_buckets.get(caller.id, (self._rate, now))
        remaining = min(self._rate, remaining + (now - updated_at) * self._rate)
        if remaining < 1:
            hint = format_limit_hint("requests_per_second")
            message = f"more than {self._rate:,} requests a second; {hint}"
            raise HttpError(429, "RATE_LIMITED", message)
        self._token_buckets[caller.id] = remaining - 1, now

    async def _read_body(self, headers: dict[bytes, bytes], receive: Receive) -> Message:
        """Return the complete body as one message, or the client's disconnect message."""
        content_length = headers.get(b"content-length", b"")
        self._check_size(int(content_length) if content_length.isdigit() else 0)
        body = bytearray()
        try:
            async with asyncio.timeout(_BODY_TIMEOUT):
                while (message := await receive())["type"] == "http.request":
                    body += message.get("body", b"")
                    self._check_size(len(body))
                    if not message.get("more_body"):
                        return {"type": "http.request", "body": bytes(body)}
        except TimeoutError:
            error_message = f"the body did not arrive within {_BODY_TIMEOUT} seconds"
            raise HttpError(408, "TIMEOUT", error_message) from None
        return message

    def _check_size(self, size: int) -> None:
        if size > self._max_body_bytes:
            message = f"the body is over {self._max_body_bytes:,} bytes"
            raise HttpError(413, "TOO_LARGE", f"{message}; {format_limit_hint('body_bytes')}")


@lru_cache(maxsize=16)
def _is_ip_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
