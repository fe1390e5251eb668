"""A connection to one server, opened lazily and reopened when it is lost.

SkillError is raised only if a call cannot have reached its tool; otherwise CallError is.
"""

from __future__ import annotations

import asyncio
import logging
from contextlib import suppress
from typing import Any

import httpx2
from mcp import Client, MCPError
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from mcp.types import INVALID_PARAMS, Implementation
from pydantic import ValidationError

from skillway.authoring.context import Context
from skillway.common.errors import SkillError
from skillway.executor.errors import CallError
from skillway.registry.mcp_client.remote import RemoteServer
from skillway.registry.mcp_client.results import TOOL_FAILED, ToolFailure
from skillway.registry.mcp_client.tool_cache import ToolCache
from skillway.registry.mcp_client.transports import (
    HttpStatusError,
    StderrTail,
    connect_http,
    connect_stdio,
)

MAX_TOOLS = 5000
_CONNECT_ERRORS = (httpx2.ConnectError, httpx2.ConnectTimeout)

# Without a handler, the SDK's logs of a server's errors reach the terminal as tracebacks.
for _name in ("mcp", "client"):
    logging.getLogger(_name).addHandler(logging.NullHandler())


class _Session:
    """One session of a connection. The SDK's context must be entered and exited by `task`."""

    def __init__(self, server: RemoteServer, cache: ToolCache) -> None:
        self._server, self._endpoint, self._cache = server, server.resolve_endpoint(), cache
        self.stderr_tail = StderrTail(server.settings.secrets.mask)
        self.tools: dict[str, dict[str, Any]] = {}
        self.closed = asyncio.Event()
        self.active_calls = 0
        #: Set when a call was cancelled or timed out.
        self.may_be_hung = False
        #: Resolves to the client, or to the connection error.
        self.ready: asyncio.Future[Client | SkillError] = asyncio.Future()
        self.task = asyncio.create_task(self._run_session())

    async def _run_session(self) -> None:
        server, endpoint = self._server, self._endpoint
        if "url" in endpoint:
            transport = connect_http(endpoint)
        else:
            directory = server.working_directory
            transport = connect_stdio(endpoint, directory, self.stderr_tail, self.closed.set)
        client_info = Implementation(name="skillway", version="1")
        # The executor validates outputs, against the schema that the workflow was checked with.
        client = Client(transport, client_info=client_info, validate_tool_results=False, cache=None)
        failure: BaseException = ConnectionError("the connection was closed")
        try:
            async with asyncio.timeout(server.config.connect_timeout) as deadline, client:
                self.tools = await _list_tools(client)
                deadline.reschedule(None)
                await asyncio.to_thread(self._cache.update_tools, list(self.tools.values()))
                self.ready.set_result(client)
                await self.closed.wait()
        except Exception as error:
            failure = error
        finally:
            self.closed.set()
            if not self.ready.done():
                self.ready.set_result(self._create_connect_error(failure))

    def _create_connect_error(self, error: BaseException) -> SkillError:
        code, retry_after, error = "UNAVAILABLE", None, _unwrap_error(error)
        if isinstance(error, SkillError):
            code, reason = error.code, error.message
        elif isinstance(error, HttpStatusError):
            code, reason, retry_after = error.rejection_code or code, str(error), error.retry_after
            reason += '; check its "headers"' if code == "PERMISSION_DENIED" else ""
        elif isinstance(error, TimeoutError):
            timeout = self._server.config.connect_timeout
            reason = f'it did not respond within {timeout:g}s ("connect_timeout")'
        elif isinstance(error, OSError) and "command" in self._endpoint:
            code = "NOT_CONFIGURED"
            reason = f'"{self._endpoint["command"]}" cannot be started: {error.strerror}'
            reason += '; its arguments go in "args"' if " " in self._endpoint["command"] else ""
        else:
            reason = str(error) or type(error).__name__
        message = f"{self._server.label} cannot be reached: {reason}{self.stderr_tail}"
        return SkillError(code, self._server.settings.secrets.mask(message), retry_after)


class Connection:
    """Bound to one event loop. It updates `cache` with the server's tools on each connect."""

    def __init__(self, server: RemoteServer, cache: ToolCache) -> None:
        self._server, self._cache = server, cache
        self._session: _Session | None = None
        self._probe: asyncio.Task[bool] | None = None
        self._session_tasks: set[asyncio.Task[None]] = set()

    async def open(self, connect_timeout: float | None = None) -> tuple[_Session, Client]:
        if self._session is None or self._session.closed.is_set():
            self._session = _Session(self._server, self._cache)
            self._session_tasks.add(self._session.task)
            self._session.task.add_done_callback(self._session_tasks.discard)
        session = self._session
        await asyncio.wait([session.ready], timeout=connect_timeout)
        if not session.ready.done():
            raise SkillError("UNAVAILABLE", f"{self._server.label} is still starting")
        if isinstance(client := session.ready.result(), SkillError):
            raise SkillError(client.code, client.message, client.retry_after)
        return session, client

    async def is_responsive(self) -> bool:
        """Probe the server. Concurrent health checks of its tools share one request."""
        _, client = await self.open()
        if self._probe is None or self._probe.done():
            self._probe = asyncio.create_task(
                _probe_server(client, self._server.config.connect_timeout)
            )
        return await asyncio.shield(self._probe)

    async def _open_responsive_session(self, connect_timeout: float) -> tuple[_Session, Client]:
        session, client = await self.open(connect_timeout)
        # While another call is active, the server may be busy rather than hung.
        if session.may_be_hung and not session.active_calls:
            if await _probe_server(client, connect_timeout / 2):
                session.may_be_hung = False
            elif not session.active_calls:
                session.closed.set()
            return await self.open(connect_timeout / 2)
        return session, client

    async def call_tool(
        self, tool: str, arguments: dict[str, Any], context: Context, connect_timeout: float
    ) -> dict[str, Any]:
        """Return the tool's result as JSON. `connect_timeout` limits the wait for a new session."""

        async def on_progress(progress: float, total: float | None, message: str | None) -> None:
            context.progress(message or "", min(1, max(0, progress / total)) if total else None)

        label = self._server.label
        for _ in range(2):
            session, client = await self._open_responsive_session(connect_timeout)
            if tool not in session.tools:
                raise SkillError("NOT_FOUND", f'{label} no longer has the tool "{tool}"')
            session.active_calls += 1
            try:
                result = await client.call_tool(tool, arguments, progress_callback=on_progress)
            except asyncio.CancelledError:
                session.may_be_hung = True
                raise
            except SessionNotFoundError:
                # The server has restarted and did not process the call.
                session.closed.set()
                continue
            except ConnectionClosedError as error:
                raise _translate_disconnect(label, error, session.stderr_tail) from None
            except MCPError as error:
                code = "INVALID_PARAMS" if error.code == INVALID_PARAMS else TOOL_FAILED
                raise ToolFailure(code, f"{label} says: {error.message}") from None
            except ValidationError:
                raise CallError(
                    "INVALID_OUTPUT", f"the response of {label} is not valid MCP"
                ) from None
            finally:
                session.active_calls -= 1
            return result.model_dump(mode="json", by_alias=True, exclude_none=True) | {
                "structuredContent": result.structured_content
            }
        raise SkillError("UNAVAILABLE", f"{label} rejected a new session as unknown")

    async def aclose(self) -> None:
        if self._session:
            self._session.closed.set()
            if not self._session.ready.done():
                self._session.task.cancel()
        if self._session_tasks:
            await asyncio.wait(self._session_tasks)


async def _probe_server(client: Client, timeout: float) -> bool:
    with suppress(MCPError, TimeoutError):
        await asyncio.wait_for(client.list_tools(), timeout)
        return True
    return False


async def _list_tools(client: Client) -> dict[str, dict[str, Any]]:
    tools: dict[str, dict[str, Any]] = {}
    cursors: list[str | None] = [None]
    while len(tools) <= MAX_TOOLS:
        page = await client.list_tools(cursor=cursors[-1])
        for tool in page.tools:
            tools[tool.name] = {
                "name": tool.name,
                "description": tool.description or tool.title or "",
                "input_schema": tool.input_schema,
                "output_schema": tool.output_schema,
            }
        if not page.next_cursor and len(tools) <= MAX_TOOLS:
            return tools
        if page.next_cursor in cursors[1:]:
            raise SkillError("INVALID_OUTPUT", "its tool list repeats a pagination cursor")
        cursors.append(page.next_cursor)
    raise SkillError("TOO_LARGE", f"it has more than {MAX_TOOLS:,} tools")


def _translate_disconnect(label: str, error: BaseException, stderr_tail: StderrTail) -> Exception:
    cause = _unwrap_error(error)
    if isinstance(cause, HttpStatusError) and cause.rejection_code:
        return SkillError(
            cause.rejection_code, f"{label} refused the call: {cause}", cause.retry_after
        )
    if isinstance(cause, _CONNECT_ERRORS):
        return SkillError("UNAVAILABLE", f"{label} cannot be reached: {cause}")
    reason = str(cause) or type(cause).__name__
    return CallError("UNAVAILABLE", f"{label} was lost during the call: {reason}{stderr_tail}")


def _unwrap_error(error: BaseException) -> BaseException:
    """Return the underlying error that the SDK wrapped."""
    if isinstance(error, BaseExceptionGroup):
        return _unwrap_error(error.exceptions[0])
    if isinstance(error, ConnectionClosedError) and error.__cause__:
        return error.__cause__
    return error
