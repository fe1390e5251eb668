"""Concurrent execution of a dependency graph or of a list of items."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from typing import TypeVar

from skillway.interpreter.scheduler import Fiber, Scheduler

T = TypeVar("T")


class _TaskGroup:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._running_count = 0
        self._joiners: list[Fiber] = []

    def spawn(self, work: Fiber) -> None:
        self._running_count += 1
        self._scheduler.schedule_fiber(work)

    def mark_done(self) -> None:
        self._running_count -= 1
        if not self._running_count:
            self._scheduler.schedule_fiber(self._joiners.pop())

    async def join(self) -> None:
        if self._running_count:
            await self._scheduler.park_fiber(self._joiners)


async def run_in_dependency_order(
    scheduler: Scheduler,
    dependencies: Mapping[str, Sequence[str]],
    dependents: Mapping[str, Sequence[str]],
    work: Callable[[str], Awaitable[None]],
) -> None:
    """Start `work` for each name as soon as it has finished for all of its `dependencies`."""
    group = _TaskGroup(scheduler)
    remaining = {name: len(names) for name, names in dependencies.items()}
    for root_name in [name for name, count in remaining.items() if not count]:
        group.spawn(_run_chain(root_name, group, remaining, dependents, work))
    await group.join()


async def _run_chain(
    name: str | None,
    group: _TaskGroup,
    remaining: dict[str, int],
    dependents: Mapping[str, Sequence[str]],
    work: Callable[[str], Awaitable[None]],
) -> None:
    """A module-level function: a recursive closure would form a cycle that retains step outputs."""
    while name is not None:
        await work(name)
        finished_name, name = name, None
        for dependent in dependents[finished_name]:
            remaining[dependent] -= 1
            if remaining[dependent]:
                continue
            if name is None:
                name = dependent
            else:
                group.spawn(_run_chain(dependent, group, remaining, dependents, work))
    group.mark_done()


async def run_concurrently(
    scheduler: Scheduler, items: Iterator[T], concurrency: int, work: Callable[[T], Awaitable[None]]
) -> None:
    """Run `work` for each item, `concurrency` at a time, consuming `items` lazily."""
    group = _TaskGroup(scheduler)

    async def consume_items() -> None:
        for item in items:
            await work(item)
        group.mark_done()

    for _ in range(concurrency):
        group.spawn(consume_items())
    await group.join()
