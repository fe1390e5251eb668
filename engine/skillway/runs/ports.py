"""The interfaces that a backend supplies to a `Driver`, and those that observe a run."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol, TypeAlias

from skillway.interpreter.requests import (
    CallSkill,
    LoadLastGood,
    Request,
    RequestResult,
    SaveLastGood,
)
from skillway.runs.events import Event
from skillway.runs.result import Result
from skillway.storage.records import RunRecord

if TYPE_CHECKING:
    from skillway.runs.driver import Driver


class Cancellable(Protocol):
    def cancel(self) -> object: ...


class CallHandle(Cancellable, Protocol):
    """A dispatched attempt. It delivers a result even if it is cancelled."""

    has_started: bool


class Journal(Protocol):
    def append_event(self, event: Event) -> None: ...

    def append_result(self, request: Request, result: RequestResult, time: float) -> None:
        """A journal that may never be read can defer creating the event."""

    def commit(self, result: Result | None) -> None:
        """Persist the appended events, and `result` if it is given, atomically."""


class Clock(Protocol):
    def get_time(self) -> float: ...

    def call_soon(self, callback: Callable[[], None], /) -> Cancellable: ...

    def call_later(self, delay: float, callback: Callable[[], None], /) -> Cancellable: ...


class LoopClock:
    """A `Clock` on the running event loop."""

    def __init__(self, get_time: Callable[[], float]) -> None:
        self.get_time, self._loop = get_time, asyncio.get_running_loop()

    def call_soon(self, callback: Callable[[], None]) -> Cancellable:
        return self._loop.call_soon(callback)

    def call_later(self, delay: float, callback: Callable[[], None]) -> Cancellable:
        return self._loop.call_later(delay, callback) if delay > 0 else self.call_soon(callback)


class CallExecutor(Protocol):
    def start_call(self, request: CallSkill, driver: Driver) -> CallHandle:
        """The result goes to `driver.deliver_result`."""

    async def access_last_good(self, request: LoadLastGood | SaveLastGood) -> RequestResult: ...

    def finish_turn(self, driver: Driver) -> None:
        """Called after a turn has started its requests, so that they can be sent as a batch."""


class ResultCache(Protocol):
    def find_result(self, request: Request) -> RequestResult | None:
        """A result that replaces executing `request`: a reused one, or a mock."""


class RunListener(Protocol):
    """Observes one run from its start or resumption until it stops. It must not raise."""

    def handle_event(self, event: Event) -> None: ...

    def handle_call_start(self, request: CallSkill) -> None:
        """Called in the attempt's own `contextvars` context."""

    def handle_stop(self, result: Result | None) -> None:
        """`result` is None if the run was interrupted."""


ListenerFactory: TypeAlias = Callable[[RunRecord], RunListener | None]
