"""A run on a virtual clock that skips every delay. Its events are kept in a list."""

from __future__ import annotations

import asyncio
import heapq
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from skillway.backends.local.executor import LocalCallExecutor
from skillway.common.values import JsonObject
from skillway.executor.attempt import SkillExecutor
from skillway.executor.run_context import RunContext
from skillway.interpreter.overrides import StepOverrides
from skillway.interpreter.requests import Request, RequestResult
from skillway.runs.backend import Launch
from skillway.runs.driver import Driver, DriverOptions
from skillway.runs.events import Event
from skillway.runs.ports import ResultCache
from skillway.runs.result import Result
from skillway.storage.artifacts import ArtifactStore
from skillway.storage.store import Store


@contextmanager
def create_temporary_artifacts() -> Iterator[ArtifactStore]:
    with TemporaryDirectory(prefix="skillway-test-", ignore_cleanup_errors=True) as directory:
        yield ArtifactStore(Path(directory).resolve)


@dataclass(order=True)
class _Timer:
    deadline: float
    sequence: int
    callback: Callable[[], None] | None = field(compare=False)

    def cancel(self) -> None:
        self.callback = None


class Simulation:
    """The `Journal` and `Clock` of its own `Driver`. `mocks` must answer last good requests."""

    def __init__(
        self,
        launch: Launch,
        inputs: JsonObject,
        executor: SkillExecutor,
        artifacts: ArtifactStore,
        mocks: ResultCache | None = None,
        overrides: StepOverrides | None = None,
    ) -> None:
        run, workflow, settings = launch.run, launch.workflow, launch.settings
        #: Without the results of calls, delays and last good values.
        self.events: list[Event] = []
        self._now, self._sequence = run.start_time, count()
        self._ready: deque[_Timer] = deque()
        self._timers: list[_Timer] = []
        self._outcomes: list[Result | BaseException | None] = []
        self._has_progressed = asyncio.Event()
        context = RunContext.from_run(run, workflow, settings, artifacts)
        context.is_test = True
        calls = LocalCallExecutor(executor, context, Store(None))
        options = DriverOptions(mocks, overrides, has_decision_timers=False)
        on_stop = self._outcomes.append
        self.driver = Driver(
            run, workflow, inputs, settings.secrets, self, self, calls, on_stop, options
        )

    def append_event(self, event: Event) -> None:
        self.events.append(event)

    def append_result(self, request: Request, result: RequestResult, time: float) -> None:
        pass

    def commit(self, result: Result | None) -> None:
        self._has_progressed.set()

    def get_time(self) -> float:
        return self._now

    def call_soon(self, callback: Callable[[], None]) -> _Timer:
        self._ready.append(timer := _Timer(self._now, 0, callback))
        self._has_progressed.set()
        return timer

    def call_later(self, delay: float, callback: Callable[[], None]) -> _Timer:
        """Even with a `delay` of 0, it fires only when no other work remains."""
        timer = _Timer(self._now + delay, next(self._sequence), callback)
        heapq.heappush(self._timers, timer)
        return timer

    def _advance_clock(self) -> None:
        """Run callbacks until the run stops or must wait for a real call."""
        while not self._outcomes and (self._ready or not self.driver.has_active_calls):
            timer = self._ready.popleft() if self._ready else heapq.heappop(self._timers)
            if timer.callback:
                self._now = max(self._now, timer.deadline)
                timer.callback()

    def _get_result(self) -> Result:
        if isinstance(outcome := self._outcomes[0], Result):
            return outcome
        raise outcome or AssertionError

    def run_mocked(self) -> Result:
        """For a run in which `mocks` answers every call. It needs no event loop."""
        self.driver.start()
        self._advance_clock()
        return self._get_result()

    async def run_with_calls(self) -> Result:
        self.driver.start()
        try:
            self._advance_clock()
            while not self._outcomes:
                self._has_progressed.clear()
                await self._has_progressed.wait()
                self._advance_clock()
        except asyncio.CancelledError as error:
            self.driver.abort(error)
            raise
        return self._get_result()
