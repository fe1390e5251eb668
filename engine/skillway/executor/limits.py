"""Limits on the number of concurrent calls."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Mapping
from typing import Protocol
from weakref import WeakValueDictionary


class Semaphore(Protocol):
    async def acquire(self) -> object: ...

    def release(self) -> None: ...


class ConcurrencyLimits:
    def __init__(self, weight_limits: Mapping[str, int]) -> None:
        self.by_weight = {name: asyncio.Semaphore(count) for name, count in weight_limits.items()}
        self._semaphores: WeakValueDictionary[object, Semaphore] = WeakValueDictionary()
        #: For a skill's `concurrency`. A Temporal worker substitutes a distributed semaphore.
        self.get_skill_semaphore: Callable[[str, int], Semaphore] = self.get_semaphore

    def get_semaphore(self, key: object, count: int) -> Semaphore:
        """The semaphore for `key`, which exists while any call holds or awaits it."""
        return self._semaphores.setdefault(key, asyncio.Semaphore(count))
