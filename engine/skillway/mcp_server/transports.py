"""Serves MCP over stdio or streamable HTTP, until the client disconnects or a signal arrives."""

from __future__ import annotations

import asyncio
import os
import signal
from collections.abc import Callable, Generator, Sequence
from contextlib import contextmanager
from typing import TextIO

import anyio
import uvicorn
from mcp.server.stdio import stdio_server
from mcp.server.transport_security import TransportSecuritySettings
from sse_starlette.sse import AppStatus

from skillway.authoring.context import Caller
from skillway.engine import Engine
from skillway.mcp_server.runs import RunManager
from skillway.mcp_server.server import ListingMode, Request, ToolServer
from skillway.mcp_server.toolset import Toolset
from skillway.server.access import AccessMiddleware
from skillway.server.listener import open_listener
from skillway.server.tokens import TokenStore

STDIO_CALLER = "mcp"
_FLUSH_SECONDS = 1


class _HttpServer(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Generator[None]:
        """Disable uvicorn's handlers, which would abort active calls at the first signal."""
        yield


async def _wait_for_shutdown(
    server_task: asyncio.Task[None], runs: RunManager, drain_timeout: float
) -> None:
    """Wait for a signal or for `server_task`, then drain `runs` until a second signal."""
    stop_event = asyncio.Event()
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(signal_number, stop_event.set)
    server_task.add_done_callback(lambda _: stop_event.set())
    await stop_event.wait()
    stop_event.clear()
    tasks = asyncio.create_task(runs.close(drain_timeout)), asyncio.create_task(stop_event.wait())
    await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)


async def serve_stdio(
    engine: Engine,
    toolset: Toolset,
    listing_mode: ListingMode,
    roles: Sequence[str],
    stdout: TextIO,
) -> None:
    """`stdout` is the process's original stdout, before any redirection."""
    caller = Caller(STDIO_CALLER, roles)
    server = ToolServer(engine, toolset, listing_mode, lambda request: caller)
    protocol = server.protocol

    async def run_protocol() -> None:
        with os.fdopen(stdout.fileno(), "w", encoding="utf-8", closefd=False) as text:
            async with stdio_server(stdout=anyio.wrap_file(text)) as (reader, writer):
                await protocol.run(reader, writer, protocol.create_initialization_options())

    protocol_task = asyncio.create_task(run_protocol())
    await _wait_for_shutdown(protocol_task, server.runs, drain_timeout=0)
    if not protocol_task.done():
        # The SDK reads stdin on a thread that cannot be interrupted.
        await asyncio.to_thread(engine.close)
        os._exit(0)
    try:
        protocol_task.result()
    except* BrokenPipeError:
        pass


async def serve_http(
    engine: Engine,
    toolset: Toolset,
    listing_mode: ListingMode,
    roles: Sequence[str],
    address: tuple[str, int],
    on_ready: Callable[[str, str | None], None],
) -> None:
    """`on_ready` receives the URL, and the owner's token if it was generated."""

    def get_caller(request: Request) -> Caller:
        assert request.request is not None
        caller: Caller = request.request.scope["state"]["caller"]
        return caller

    server = ToolServer(engine, toolset, listing_mode, get_caller)
    limits = engine.settings.server.limits
    app = server.protocol.streamable_http_app(
        # AccessMiddleware checks Host and Origin, including the configured `server.hosts`.
        transport_security=TransportSecuritySettings(enable_dns_rebinding_protection=False),
        max_request_body_size=limits.body_bytes,
    )
    tokens, listener = TokenStore(engine.settings, roles), open_listener(*address)
    config = uvicorn.Config(
        AccessMiddleware(app, engine.settings, tokens, host=address[0]),
        ws="none",
        log_level="error",
        timeout_graceful_shutdown=5 * _FLUSH_SECONDS,
    )

    host = f"[{address[0]}]" if ":" in address[0] else address[0]
    url = f"http://{host}:{listener.getsockname()[1]}/mcp"
    # Deferred until the signal handlers are installed.
    asyncio.get_running_loop().call_soon(on_ready, url, tokens.generated_token)
    http = _HttpServer(config)
    server_task = asyncio.create_task(http.serve([listener]))
    await _wait_for_shutdown(server_task, server.runs, limits.drain_seconds)
    http.should_exit = True
    # After flushing the last responses, close the streams that idle clients keep open.
    await asyncio.wait([server_task], timeout=_FLUSH_SECONDS)
    AppStatus.should_exit = True
    await server_task
