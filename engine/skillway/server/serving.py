"""The server's lifecycle: resuming interrupted runs, serving, and draining."""

from __future__ import annotations

import asyncio
import socket
import time
from collections.abc import Callable
from types import FrameType

import uvicorn

from skillway.common.formatting import format_count
from skillway.common.threads import DaemonThreadPool
from skillway.engine import Engine
from skillway.server.app import create_app
from skillway.server.state import ServerState
from skillway.server.tokens import TokenStore

_FLUSH_SECONDS = 2


class Server(uvicorn.Server):
    """At the first signal it drains, and keeps responding. At the second it stops.

    Args:
        log: Receives each status message for the operator.
    """

    def __init__(
        self, engine: Engine, tokens: TokenStore, host: str, log: Callable[[str], object]
    ) -> None:
        self._state, self._log = ServerState(engine), log
        self._signal_count = 0
        config = uvicorn.Config(
            create_app(self._state, tokens, host),
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_level="error",
            access_log=False,
            server_header=False,
            proxy_headers=False,
            timeout_graceful_shutdown=_FLUSH_SECONDS,
        )
        super().__init__(config)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self._signal_count += 1
        self._state.is_draining = True

    def serve_until_signal(self, listener: socket.socket, on_ready: Callable[[], object]) -> None:
        with (
            self.capture_signals(),
            asyncio.Runner(loop_factory=self.config.get_loop_factory()) as runner,
        ):
            # A hung model request must not keep the process alive.
            runner.get_loop().set_default_executor(DaemonThreadPool())
            runner.run(self._run_until_signal(listener, on_ready))

    async def _run_until_signal(
        self, listener: socket.socket, on_ready: Callable[[], object]
    ) -> None:
        engine = self._state.engine
        # Import the skills now, so that no request has to wait for it.
        engine.catalogue()
        if resumed := engine.resume_interrupted():
            self._log(f"Resumed {format_count(len(resumed), 'run')}.")
        engine.start_timers()
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.serve([listener]))
            scheduler_task = tasks.create_task(self._state.scheduler.run_forever())
            on_ready()
            while not self._signal_count:
                await asyncio.sleep(0.05)
            scheduler_task.cancel()
            await self._drain_runs()
            self._state.closing.set()
            self.should_exit = True

    async def _drain_runs(self) -> None:
        state = self._state
        timeout = state.limits.drain_seconds
        if state.is_busy:
            runs = format_count(state.count_in_use("runs"), "run")
            self._log(f"Waiting up to {timeout} s for {runs}. Another signal stops at once.")
        deadline = time.monotonic() + timeout
        while state.is_busy and self._signal_count < 2 and time.monotonic() < deadline:
            await asyncio.sleep(0.05)
        if remaining := state.count_in_use("runs"):
            self._log(f"Left {format_count(remaining, 'run')} to be resumed at the next start.")
