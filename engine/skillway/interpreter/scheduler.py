"""A coroutine scheduler whose order depends only on the host's results.

asyncio's order also depends on the loop iteration in which each result arrives, which no journal
records.
"""

from __future__ import annotations

import types
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Generator
from typing import Any, TypeAlias, overload

from skillway.interpreter.keys import StepKey
from skillway.interpreter.requests import (
    CallResult,
    CallSkill,
    Host,
    Request,
    RequestResult,
    Wait,
    WaitReason,
)
from skillway.interpreter.state import Cancelled, StepError

Fiber: TypeAlias = Coroutine[Any, Any, None]


class Scheduler:
    def __init__(self, host: Host, now: float) -> None:
        self.host = host
        #: The time of the latest result.
        self.now = now
        self.pending: dict[StepKey, Request] = {}
        self._waiters: dict[StepKey, tuple[Fiber | Callable[[], None], Scope | None]] = {}
        self._ready: deque[tuple[Fiber, RequestResult | None]] = deque()
        self._current: Fiber

    def schedule_fiber(self, fiber: Fiber) -> None:
        """Start `fiber`, or resume it if it is suspended."""
        self._ready.append((fiber, None))

    def run_until_blocked(self) -> None:
        ready = self._ready
        while ready:
            self._current, result = ready.popleft()
            try:  # noqa: SIM105 - `suppress` would cost a microsecond on every step.
                self._current.send(result)
            except StopIteration:
                pass

    @types.coroutine
    def park_fiber(self, waiters: list[Fiber]) -> Generator[None, None, None]:
        """Append the current fiber to `waiters`, and suspend until it is scheduled again."""
        waiters.append(self._current)
        yield

    @overload
    def send_request(self, request: CallSkill, scope: Scope | None) -> Awaitable[CallResult]: ...
    @overload
    def send_request(self, request: Request, scope: Scope | None) -> Awaitable[RequestResult]: ...
    @types.coroutine
    def send_request(self, request: Request, scope: Scope | None) -> Generator[None, Any, Any]:
        """Await the host's result. If `scope` is None, the request cannot be cancelled."""
        if scope is not None:
            if scope.cancel_reason is not None:
                raise Cancelled
            scope.requests[request.key] = request
        self.pending[request.key] = request
        self._waiters[request.key] = self._current, scope
        self.host.submit_request(request)
        if (result := (yield)) is None:
            raise Cancelled
        return result

    def start_timer(self, wait: Wait, callback: Callable[[], None]) -> None:
        self.pending[wait.key] = wait
        self._waiters[wait.key] = callback, None
        self.host.submit_request(wait)

    def deliver_result(self, key: StepKey, result: RequestResult | None) -> None:
        del self.pending[key]
        waiter, scope = self._waiters.pop(key)
        if scope is not None:
            del scope.requests[key]
        if not callable(waiter):
            self._ready.append((waiter, result))
        elif result is not None:
            waiter()

    def cancel_request(self, request: Request) -> None:
        request.is_cancelled = True
        self.host.cancel_request(request)
        # Only the host knows whether a call has started, so a call always awaits its result.
        if not isinstance(request, CallSkill):
            self.deliver_result(request.key, None)


class Scope:
    """A cancellation scope. Cancelling it cancels its children, except shielded ones."""

    __slots__ = ("_children", "_scheduler", "cancel_reason", "parent", "requests", "timeout")

    def __init__(
        self, scheduler: Scheduler, parent: Scope | None, *, shielded: bool = False
    ) -> None:
        self._scheduler = scheduler
        self._children: dict[Scope, None] = {}
        self.parent = parent
        self.requests: dict[StepKey, Request] = {}
        self.timeout: Timeout | None = None
        self.cancel_reason: StepError | None = None
        if parent is not None and not shielded:
            parent._children[self] = None
            self.cancel_reason = parent.cancel_reason

    def __enter__(self) -> Scope:
        return self

    def __exit__(self, *exception: object) -> None:
        if self.timeout:
            self.timeout.pause()
        if self.parent:
            self.parent._children.pop(self, None)

    def cancel(self, reason: StepError) -> None:
        if self.cancel_reason is None:
            self.cancel_reason = reason
            for request in list(self.requests.values()):
                self._scheduler.cancel_request(request)
            for child in list(self._children):
                child.cancel(reason)

    def list_timeouts(self) -> list[Timeout]:
        outer = self.parent.list_timeouts() if self.parent else []
        return [*outer, self.timeout] if self.timeout else outer


class Timeout:
    """A scope's timeout. It is paused while a decision is pending, then restarts from zero."""

    def __init__(
        self, scheduler: Scheduler, key: StepKey, seconds: float, callback: Callable[[], None]
    ) -> None:
        self._scheduler, self._key, self._seconds = scheduler, key, seconds
        self._callback, self._pause_count, self._start_count = callback, 1, 0
        self.resume()

    def pause(self) -> None:
        self._pause_count += 1
        if self._wait.key in self._scheduler.pending:
            self._scheduler.cancel_request(self._wait)

    def resume(self) -> None:
        self._pause_count -= 1
        if not self._pause_count:
            self._start_count += 1
            key = self._key.with_suffix(f"timeout{self._start_count}")
            self._wait = Wait(key, WaitReason.TIMEOUT, self._seconds)
            self._scheduler.start_timer(self._wait, self._callback)
