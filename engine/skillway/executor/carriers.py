"""A pool of tasks that run jobs one after another, so that a short call needs no task of its own.

A task and a loop iteration cost more than the rest of a call. A carrier is *idle* while it will
reach the queue without suspending. If its job suspends, it belongs to that job until the job ends.
"""

from __future__ import annotations

import asyncio
import types
from collections import deque
from collections.abc import Coroutine, Generator
from contextvars import Context
from time import monotonic
from typing import Any, Protocol

from skillway.interpreter.requests import CallResult

#: The maximum time for which a carrier keeps the loop from its timers and sockets.
_TIME_SLICE = 0.002
_SPAWN_BATCH_SIZE = 64


class Job(Protocol):
    #: Its own copy of the context variables.
    variables: Context

    def run(self, task: asyncio.Task[Any]) -> Coroutine[Any, Any, CallResult]:
        """Never raises."""

    def handle_suspension(self) -> None: ...

    def handle_result(self, result: CallResult) -> None: ...


class Carriers:
    def __init__(self) -> None:
        self._queue: deque[Job] = deque()
        self._idle_count = 0
        self._tasks: set[asyncio.Task[None]] = set()

    def submit_job(self, job: Job) -> None:
        self._queue.append(job)
        if not self._idle_count:
            self._spawn_carriers(1)

    def _spawn_carriers(self, count: int) -> None:
        self._idle_count += count
        for _ in range(count):
            self._tasks.add(asyncio.get_running_loop().create_task(self._run_jobs()))

    def _mark_busy(self, max_replacements: int) -> None:
        self._idle_count -= 1
        if self._queue and not self._idle_count:
            self._spawn_carriers(min(max_replacements, len(self._queue)))

    async def _run_jobs(self) -> None:
        task, queue, deadline = asyncio.current_task(), self._queue, monotonic() + _TIME_SLICE
        assert task is not None
        try:
            # A cancellation that was meant for one job must not reach the next.
            while queue and not task.cancelling() and monotonic() < deadline:
                job = queue.popleft()
                coroutine = job.run(task)
                try:
                    awaited = job.variables.run(coroutine.send, None)
                except StopIteration as stop:
                    result = stop.value
                else:
                    # Jobs that suspend usually arrive in batches.
                    self._mark_busy(_SPAWN_BATCH_SIZE)
                    result = await _resume_job(job, coroutine, awaited)
                    self._idle_count += 1
                    deadline = monotonic() + _TIME_SLICE
                job.handle_result(result)
        finally:
            self._tasks.discard(task)
            if not task.get_loop().is_closed():
                self._mark_busy(1)


@types.coroutine
def _resume_job(
    job: Job, coroutine: Coroutine[Any, Any, CallResult], awaited: Any
) -> Generator[Any, Any, CallResult]:
    """Await `coroutine`, which has already yielded `awaited`, in the job's context."""
    try:
        while True:
            job.handle_suspension()
            try:
                value = yield awaited
            except GeneratorExit:
                raise
            except BaseException as error:
                awaited = job.variables.run(coroutine.throw, error)
            else:
                awaited = job.variables.run(coroutine.send, value)
    except StopIteration as stop:
        result: CallResult = stop.value
        return result
