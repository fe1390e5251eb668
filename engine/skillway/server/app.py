"""The API and the web page as one ASGI app, behind AccessMiddleware."""

from __future__ import annotations

import time
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles
from starlette.responses import FileResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from skillway.server.access import AccessMiddleware, JsonResponse
from skillway.server.api import agent, catalogue, decisions, events, files, operations, runs
from skillway.server.api.schemas import ErrorResponse
from skillway.server.errors import add_error_handlers
from skillway.server.metrics import Metrics
from skillway.server.state import ServerState
from skillway.server.tokens import TokenStore

_PAGE_DIRECTORY = Path(__file__).with_name("page")
#: Forbids loading from other origins, and parsing strings as HTML.
_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'"
)
_SECURITY_HEADERS = [
    (b"content-security-policy", _CONTENT_SECURITY_POLICY.encode()),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"no-referrer"),
    (b"cache-control", b"no-store"),
]


class _Api(FastAPI):
    def openapi(self) -> dict[str, Any]:
        # AccessMiddleware checks the token, so the routes do not declare it.
        schema = super().openapi()
        schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        # FastAPI describes a stream with OpenAPI 3.2 keywords, which 3.1 tools reject.
        stream = schema["paths"]["/api/runs/{run_id}/events"]["get"]["responses"]["200"]
        stream["content"] = {"text/event-stream": {"schema": {"type": "string"}}}
        return schema | {"security": [{"token": []}]}


def create_app(state: ServerState, tokens: TokenStore, host: str) -> ASGIApp:
    api = _Api(
        title="skillway",
        version=version("skillway"),
        default_response_class=JsonResponse,
        responses={"4XX": {"model": ErrorResponse}, "5XX": {"model": ErrorResponse}},
        generate_unique_id_function=lambda route: route.name,
        # Both documentation pages would load scripts from a CDN.
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        # The log records would contain exceptions with unmasked secrets.
        telemetry={"logs": False},
    )
    metrics = Metrics(state)
    api.state.server, api.state.metrics = state, metrics
    add_error_handlers(api, state.engine.mask)
    for module in (runs, events, files, decisions, catalogue, agent, operations):
        api.include_router(module.router)
    api.add_route(
        "/", lambda request: FileResponse(_PAGE_DIRECTORY / "index.html"), include_in_schema=False
    )
    api.mount("/page", StaticFiles(directory=_PAGE_DIRECTORY))
    guarded = AccessMiddleware(api, state.engine.settings, tokens, host=host, is_public=_is_public)
    return _wrap_responses(guarded, metrics)


def _is_public(path: str) -> bool:
    return path in ("/", "/health") or path.startswith("/page/")


def _wrap_responses(app: ASGIApp, metrics: Metrics) -> ASGIApp:
    """Add the security headers to each response of `app`, and record it in `metrics`."""

    async def handle_request(scope: Scope, receive: Receive, send: Send) -> None:
        start_time = time.perf_counter()

        async def send_message(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_SECURITY_HEADERS]
                metrics.record_response(scope, message["status"], time.perf_counter() - start_time)
            await send(message)

        await app(scope, receive, send_message)

    return handle_request
