"""The engine's event loop thread and its thread pool. All threads are daemon threads."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

from skillway.common.errors import UsageError

T = TypeVar("T")
_DoneCallback = Callable[[Any, BaseException | None], object]


def _resolve_future(future: Any, result: Any, exception: BaseException | None) -> None:
    if future.cancelled():
        return
    if exception is None:
        future.set_result(result)
    else:
        future.set_exception(exception)


class DaemonThreadPool(ThreadPoolExecutor):
    """An unbounded pool. The standard pool joins its threads at exit, even timed-out ones.

    It is a subclass only because asyncio accepts nothing else as a loop's default executor.
    """

    def __init__(self) -> None:
        self._jobs: SimpleQueue[tuple[Callable[[], Any], _DoneCallback] | None] = SimpleQueue()
        self._lock = threading.Lock()
        self._idle_count = self._thread_count = 0

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future: Future[T] = Future()
        future.set_running_or_notify_cancel()
        self._enqueue_job(partial(fn, *args, **kwargs), partial(_resolve_future, future))
        return future

    def run_in_thread(self, function: Callable[[], T]) -> asyncio.Future[T]:
        """Like `run_in_executor`, without the overhead of a second future and its locks."""
        loop = asyncio.get_running_loop()
        future = loop.create_future()
        in_context: Callable[[], T] = partial(copy_context().run, function)
        resolve = partial(_resolve_future, future)
        self._enqueue_job(in_context, lambda *outcome: loop.call_soon_threadsafe(resolve, *outcome))
        return future

    def _enqueue_job(self, function: Callable[[], Any], on_done: _DoneCallback) -> None:
        with self._lock:
            if self._idle_count:
                self._idle_count -= 1
            else:
                threading.Thread(
                    target=self._run_worker, name="skillway-worker", daemon=True
                ).start()
                self._thread_count += 1
        self._jobs.put((function, on_done))

    def _run_worker(self) -> None:
        while job := self._jobs.get():
            self._run_job(*job)
            del job

    def _run_job(self, function: Callable[[], Any], on_done: _DoneCallback) -> None:
        result, exception = None, None
        try:
            result = function()
        except BaseException as error:
            exception = error
        # Mark the thread idle before publishing the result, so that the next step reuses it.
        with self._lock:
            self._idle_count += 1
        # A timed-out thread may outlive the event loop that `on_done` schedules on.
        with suppress(RuntimeError):
            on_done(result, exception)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        for _ in range(self._thread_count):
            self._jobs.put(None)


class EventLoopThread:
    """One event loop for all of an engine's runs, so that they share limits and resources."""

    def __init__(self) -> None:
        """The thread starts on first use."""
        self.thread_pool, self._lock, self._is_closed = DaemonThreadPool(), threading.Lock(), False
        self._loop: asyncio.AbstractEventLoop | None = None
        self._thread = threading.Thread(target=self._run_loop, name="skillway-loop", daemon=True)

    def _run_loop(self) -> None:
        assert self._loop is not None
        self._loop.run_forever()
        self._loop.close()

    def submit(self, coroutine: Coroutine[Any, Any, T]) -> Future[T]:
        with self._lock:
            if self._is_closed:
                coroutine.close()
                raise UsageError("this engine is closed", "ENGINE_CLOSED")
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                self._loop.set_default_executor(self.thread_pool)
                self._thread.start()
            return asyncio.run_coroutine_threadsafe(coroutine, self._loop)

    def wait_for(self, future: Future[T]) -> T:
        if threading.current_thread() is self._thread:
            raise UsageError("an async skill cannot block on its own engine; await arun instead")
        return future.result()

    def run_blocking(self, coroutine: Coroutine[Any, Any, T]) -> T:
        return self.wait_for(self.submit(coroutine))

    def close(self, shut_down: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """If the loop has started, await `shut_down`, cancel the other tasks and stop it."""
        with self._lock:
            was_closed, self._is_closed = self._is_closed, True
        if self._loop and not was_closed:
            asyncio.run_coroutine_threadsafe(_cancel_tasks_after(shut_down()), self._loop).result()
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join(timeout=1)


async def _cancel_tasks_after(coroutine: Coroutine[Any, Any, None]) -> None:
    await coroutine
    if tasks := asyncio.all_tasks() - {asyncio.current_task()}:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks, timeout=0.5)
