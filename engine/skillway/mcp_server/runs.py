"""Tracks the active runs that MCP clients have started."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, TypeAlias

from skillway.authoring.context import Caller
from skillway.common.errors import SkillError
from skillway.engine import Engine
from skillway.registry.launch import generate_run_id
from skillway.runs.result import Result
from skillway.server.access import format_limit_hint

#: Takes the number of completed steps, the total, and a message.
ProgressReporter: TypeAlias = Callable[[float, float, str], Awaitable[None]]

_POLL_SECONDS = 0.25
#: Clients reset their request timeout at each progress notification.
_HEARTBEAT_SECONDS = 10
_UNFINISHED = ("running", "waiting", "not_run")


class RunManager:
    def __init__(self, engine: Engine) -> None:
        self._engine, self._max_runs = engine, engine.settings.server.limits.runs
        self._tasks: set[asyncio.Task[Result]] = set()
        self._is_closing = False

    async def execute_run(
        self, name: str, inputs: dict[str, Any], caller: Caller, report: ProgressReporter | None
    ) -> Result:
        """Cancelling this coroutine cancels the run, which rolls back in the background."""
        if self._is_closing:
            raise SkillError("UNAVAILABLE", "the server is stopping; try again once it is back")
        if len(self._tasks) >= self._max_runs:
            message = f"{self._max_runs:,} runs are already active; {format_limit_hint('runs')}"
            raise SkillError("RATE_LIMITED", message)
        run_id = generate_run_id()
        coroutine = self._engine.arun(name, inputs, caller=caller, run_id=run_id)
        task = asyncio.create_task(coroutine)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        try:
            if report:
                await self._report_progress(run_id, task, report)
            await asyncio.wait([task])
            return self._engine.result(run_id) if task.cancelled() else task.result()
        finally:
            _cancel_once(task)

    async def _report_progress(
        self, run_id: str, task: asyncio.Task[Result], report: ProgressReporter
    ) -> None:
        reported, message, idle = -1.0, "", 0.0
        while not (await asyncio.wait([task], timeout=_POLL_SECONDS))[0]:
            steps = (await asyncio.to_thread(self._engine.progress, run_id)).get(run_id, {})
            done, new_message = _summarize_progress(steps)
            idle += _POLL_SECONDS
            if steps and (done > reported or new_message != message or idle >= _HEARTBEAT_SECONDS):
                # The protocol requires a strictly increasing progress value.
                reported, message, idle = max(done, reported + 1e-6), new_message, 0.0
                await report(reported, max(reported, len(steps)), message)

    async def close(self, drain_timeout: float = 0) -> None:
        """Reject new runs, cancel those active after `drain_timeout`, and await their rollback."""
        self._is_closing = True
        if self._tasks and drain_timeout:
            await asyncio.wait(self._tasks, timeout=drain_timeout)
        for task in self._tasks:
            _cancel_once(task)
        if self._tasks:
            await asyncio.wait(self._tasks)


def _cancel_once(task: asyncio.Task[Result]) -> None:
    # A second cancellation would interrupt the wait for the run's undos.
    if not task.cancelling():
        task.cancel()


def _summarize_progress(steps: dict[str, dict[str, Any]]) -> tuple[float, str]:
    done = sum(
        (step["fraction"] or 0) if step["status"] in _UNFINISHED else 1 for step in steps.values()
    )
    running = (
        f"{name}: {step['message']}".removesuffix(": ")
        for name, step in steps.items()
        if step["status"] == "running"
    )
    return done, "; ".join(running)[:500]
