"""The HTTP and stdio transports, with more detailed errors than the SDK's."""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import anyio
import httpx2
from mcp import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from skillway.common.errors import SkillError

_MAX_EVENT_BYTES = 64 * 2**20
_MAX_LINE_LENGTH = 500
#: The error code for each status that means the server did not process the request.
_REJECTION_CODES = {
    401: "PERMISSION_DENIED",
    403: "PERMISSION_DENIED",
    413: "TOO_LARGE",
    421: "PERMISSION_DENIED",
    429: "RATE_LIMITED",
}
_GATEWAY_STATUSES = (502, 503, 504)


class HttpStatusError(httpx2.RequestError):
    """Subclasses RequestError because the SDK propagates those but hides HTTP statuses."""

    def __init__(self, response: httpx2.Response) -> None:
        super().__init__(f"it returned HTTP {response.status_code} {response.reason_phrase}")
        #: None if the server may have processed the request.
        self.rejection_code = _REJECTION_CODES.get(response.status_code)
        retry_after = response.headers.get("retry-after", "")
        self.retry_after = int(retry_after) if retry_after.isdecimal() else None


async def _check_status(response: httpx2.Response) -> None:
    is_reported = response.status_code in (*_REJECTION_CODES, *_GATEWAY_STATUSES)
    if is_reported and response.request.method == "POST":
        raise HttpStatusError(response)


@asynccontextmanager
async def connect_http(endpoint: dict[str, Any]) -> AsyncIterator[Any]:
    async with (
        httpx2.AsyncClient(
            headers=endpoint.get("headers"),
            # The executor enforces the timeout and the concurrency limit of calls.
            timeout=httpx2.Timeout(None, connect=10),
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=20),
            event_hooks={"response": [_check_status]},
        ) as client,
        streamable_http_client(
            endpoint["url"],
            http_client=client,
            max_sse_event_size=_MAX_EVENT_BYTES,
            keep_open_on_network_error=True,
        ) as streams,
    ):
        yield streams


class StderrTail:
    """The last lines of a process's stderr. The rest is discarded, as it may contain secrets."""

    def __init__(self, mask: Callable[[str], str]) -> None:
        self._lines: deque[str] = deque(maxlen=3)
        self._mask = mask

    def open_pipe(self) -> int:
        """Return a file descriptor to write to, which the caller must close."""
        read_fd, write_fd = os.pipe()
        threading.Thread(target=self._read_lines, args=[read_fd], daemon=True).start()
        return write_fd

    def _read_lines(self, read_fd: int) -> None:
        with os.fdopen(read_fd, errors="replace") as lines:
            for line in filter(str.strip, lines):
                self._lines.append(self._mask(line.strip())[:_MAX_LINE_LENGTH])

    def __str__(self) -> str:
        lines = self._lines.copy()
        return f"; it last wrote: {' | '.join(lines)}" if lines else ""


@asynccontextmanager
async def connect_stdio(
    endpoint: dict[str, Any], cwd: Path, stderr_tail: StderrTail, on_exit: Callable[[], object]
) -> AsyncIterator[Any]:
    """Call `on_exit` when the process exits, so that no later call has an unknown outcome."""
    if not cwd.is_dir():
        raise SkillError("NOT_CONFIGURED", f'its "cwd", {cwd}, is not a folder')
    parameters = StdioServerParameters(
        command=os.path.expanduser(endpoint.get("command", "")),  # noqa: PTH111 (keeps "./")
        args=endpoint.get("args", []),
        env=endpoint["env"],
        cwd=cwd,
    )
    sink, source = anyio.create_memory_object_stream[Any]()

    async def relay_messages(messages: Any) -> None:
        with sink:
            with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                async for message in messages:
                    await sink.send(message)
            on_exit()

    with os.fdopen(stderr_tail.open_pipe(), "w") as stderr, source:
        async with (
            stdio_client(parameters, stderr) as (read_stream, write_stream),
            anyio.create_task_group() as tasks,
        ):
            tasks.start_soon(relay_messages, read_stream)
            yield source, write_stream
            tasks.cancel_scope.cancel()
