"""The `CallExecutor` that makes a run's calls in this process."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from contextvars import copy_context

from skillway.executor.attempt import Attempt, SkillExecutor
from skillway.executor.run_context import RunContext
from skillway.interpreter.requests import (
    CallSkill,
    LastGoodSaved,
    LastGoodValue,
    LoadLastGood,
    RequestResult,
    SaveLastGood,
)
from skillway.runs.driver import Driver
from skillway.runs.ports import RunListener
from skillway.storage.store import Store


class LocalCallExecutor:
    def __init__(
        self,
        executor: SkillExecutor,
        run: RunContext,
        store: Store,
        listeners: Sequence[RunListener] = (),
    ) -> None:
        self._executor, self.run, self._store, self._listeners = executor, run, store, listeners
        #: The context variables of whoever started the run. Each call gets a copy.
        self._variables = copy_context()

    def start_call(self, request: CallSkill, driver: Driver) -> Attempt:
        variables = self._variables.copy()
        for listener in self._listeners:
            variables.run(listener.handle_call_start, request)
        return Attempt(
            self._executor, self.run, request, variables, driver.deliver_result, driver.record_start
        )

    async def access_last_good(self, request: LoadLastGood | SaveLastGood) -> RequestResult:
        from skillway.storage.last_good import LastGoodValues, LocalFallbackCache

        run, key = self.run, request.cache_key
        values = LastGoodValues(LocalFallbackCache(self._store), run.artifacts, run.caller)
        if isinstance(request, LoadLastGood):
            return await asyncio.to_thread(values.load_value, key, request.max_age, run.run_id)
        value = LastGoodValue(**run.settings.secrets.mask_data(request.value.to_dict()))
        await asyncio.to_thread(values.save_value, key, value)
        return LastGoodSaved()

    def finish_turn(self, driver: Driver) -> None:
        pass
