"""A SOCKS5 proxy that checks each connection of a confined call's page against the allowed hosts.

Playwright's request interception misses redirects, WebSockets and some workers, and lets the
browser resolve a hostname again. A context sends every connection to its proxy, by hostname.
"""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import dataclass, field

from skillway import Context, SkillError

# RFC 1928. Chromium offers no authentication, only sends CONNECT, and always sends a hostname.
_NO_AUTH = b"\x05\x00"
_CONNECT_BY_NAME = b"\x05\x01\x00\x03"
_CONNECTED = b"\x05\x00\x00\x01" + bytes(6)
_FAILED = b"\x05\x01\x00\x01" + bytes(6)
_HOST = re.compile(r"[\w.:-]+", re.ASCII)
_CONNECT_TIMEOUT_SECONDS = 10

_Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]


@dataclass
class SocksProxy:
    ctx: Context
    port: int = 0
    #: The error of each failed connection, by (host, port).
    failures: dict[tuple[str, int], SkillError] = field(default_factory=dict)
    tasks: set[asyncio.Task[None]] = field(default_factory=set)

    @property
    def denied_hosts(self) -> list[str]:
        failures = self.failures.items()
        return sorted({host for (host, _), error in failures if error.code == "PERMISSION_DENIED"})

    def accept_connection(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        task = asyncio.create_task(self._handle_connection(reader, writer))
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)

    async def _handle_connection(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        with closing(writer), suppress(OSError, EOFError):
            _, method_count = await reader.readexactly(2)
            await reader.readexactly(method_count)
            writer.write(_NO_AUTH)
            if await reader.readexactly(4) != _CONNECT_BY_NAME:
                return
            (length,) = await reader.readexactly(1)
            host = (await reader.readexactly(length)).decode("latin-1").strip("[]")
            port = int.from_bytes(await reader.readexactly(2))
            try:
                upstream_reader, upstream_writer = await self._connect_upstream(host, port)
            except SkillError as error:
                self.failures[host, port] = error
                writer.write(_FAILED)
                return
            writer.write(_CONNECTED)
            with closing(upstream_writer):
                await asyncio.gather(
                    _pipe_stream(reader, upstream_writer), _pipe_stream(upstream_reader, writer)
                )

    async def _connect_upstream(self, host: str, port: int) -> _Streams:
        if not _HOST.fullmatch(host) or not port:
            raise SkillError("PERMISSION_DENIED", f"{host!r} is not a valid hostname")
        netloc = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        addresses = await asyncio.to_thread(self.ctx.check_url, f"http://{netloc}")
        for address in addresses or [host]:
            with suppress(OSError, UnicodeError):
                async with asyncio.timeout(_CONNECT_TIMEOUT_SECONDS):
                    return await asyncio.open_connection(address, port)
        raise SkillError("UNAVAILABLE", f"{netloc} cannot be reached")


async def _pipe_stream(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with closing(writer), suppress(OSError):
        while data := await reader.read(2**16):
            writer.write(data)
            await writer.drain()


@asynccontextmanager
async def start_proxy(ctx: Context) -> AsyncIterator[SocksProxy | None]:
    """Yield None for an unconfined call, whose page then uses the system's proxy settings."""
    if not _is_confined(ctx):
        yield None
        return
    proxy = SocksProxy(ctx)
    server = await asyncio.start_server(proxy.accept_connection, "127.0.0.1", 0)
    proxy.port = server.sockets[0].getsockname()[1]
    try:
        yield proxy
    finally:
        server.close()
        for task in proxy.tasks:
            task.cancel()


def _is_confined(ctx: Context) -> bool:
    try:
        # No setting allows a confined call this URL, and checking it needs no DNS lookup.
        ctx.check_url("file:///")
    except SkillError:
        return True
    return False
