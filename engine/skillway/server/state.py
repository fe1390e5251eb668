"""The state that a server's requests share: the engine, the scheduler and the slot counts."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import TYPE_CHECKING

from skillway.engine import Engine
from skillway.runs.result import Result
from skillway.server.access import HttpError, format_limit_hint
from skillway.triggers import Scheduler

if TYPE_CHECKING:
    from skillway.agent.agent import Agent

_LIMIT_DESCRIPTIONS = {
    "runs": "runs are in progress",
    "streams": "requests are streaming or polling a run",
    "asks": "requests are waiting for the model",
}


class ServerState:
    """Use its slot counts only from the server's event loop."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.limits = engine.settings.server.limits
        self.scheduler = Scheduler(engine)
        #: While draining, new work is rejected. `closing` ends long polls and streams.
        self.is_draining = False
        self.closing = asyncio.Event()
        self._slot_counts = Counter[str]()

    @cached_property
    def agent(self) -> Agent:
        from skillway.agent.agent import Agent

        return Agent(self.engine)

    @property
    def is_busy(self) -> bool:
        return bool(self.count_in_use("runs") or self.count_in_use("asks"))

    def count_in_use(self, limit: str) -> int:
        active_runs = self.engine.list_active_runs() if limit == "runs" else ()
        return self._slot_counts[limit] + len(active_runs)

    def reject_if_draining(self) -> None:
        if self.is_draining:
            raise HttpError(503, "UNAVAILABLE", "the server is stopping; try again once it is back")

    @contextmanager
    def acquire_slot(self, limit: str) -> Iterator[None]:
        """Hold one slot of `limit`, or raise a 429 error without waiting."""
        if limit != "streams":
            self.reject_if_draining()
        if self.count_in_use(limit) >= (maximum := getattr(self.limits, limit)):
            message = f"the server is full: {maximum:,} {_LIMIT_DESCRIPTIONS[limit]}"
            hint = f"try again soon; {format_limit_hint(limit)}"
            raise HttpError(429, "RATE_LIMITED", f"{message}; {hint}")
        self._slot_counts[limit] += 1
        try:
            yield
        finally:
            self._slot_counts[limit] -= 1

    async def sleep_unless_closing(self, seconds: float) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self.closing.wait(), seconds)

    async def wait_for_run(self, result: Result, timeout: float) -> Result:
        """Return the result once the run stops running, or after `timeout` seconds."""
        if result.status != "running" or not timeout:
            return result
        join_task = asyncio.create_task(self.engine.ajoin(result.run_id))
        timeout_task = asyncio.create_task(self.sleep_unless_closing(timeout))
        try:
            await asyncio.wait([join_task, timeout_task], return_when=asyncio.FIRST_COMPLETED)
            if join_task.done():
                return join_task.result()
        finally:
            join_task.cancel()
            timeout_task.cancel()
        return await asyncio.to_thread(self.engine.result, result.run_id)
