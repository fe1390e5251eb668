"""The record of completed work: what to undo, and which `once` calls must not be repeated.

A log mirrors the structure of the work, so walking it in reverse undoes dependents first and
independent entries concurrently.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from skillway.interpreter.concurrency import run_concurrently, run_in_dependency_order
from skillway.interpreter.scheduler import Scheduler, Scope
from skillway.language.plan import StepGraph


@dataclass(slots=True)
class UndoEntry:
    """A body that returned, or a `once` call that may have taken effect."""

    #: Whether it contains a `once` call that has not been undone.
    has_once_effect: bool
    #: Runs the `undo`, and returns whether it succeeded.
    compensate: Callable[[Scope], Awaitable[bool]] | None = None
    is_outcome_unknown: bool = False

    async def undo(self, scheduler: Scheduler, scope: Scope) -> None:
        compensate, self.compensate = self.compensate, None
        if compensate and await compensate(scope):
            self.has_once_effect = False


@dataclass(slots=True)
class UndoLog:
    """Entries of sequential work."""

    entries: list[UndoEntry | UndoLog | ConcurrentUndoLog] = field(default_factory=list)

    @property
    def has_once_effect(self) -> bool:
        return any(entry.has_once_effect for entry in self.entries)

    def forbids_repeating(self, *, accepts_unknown: bool) -> bool:
        """`accepts_unknown` is true for a retry or a branch that names `OUTCOME_UNKNOWN`."""
        return any(
            entry.has_once_effect
            for entry in self.entries
            if not (accepts_unknown and isinstance(entry, UndoEntry) and entry.is_outcome_unknown)
        )

    async def undo(self, scheduler: Scheduler, scope: Scope) -> None:
        for entry in reversed(self.entries):
            await entry.undo(scheduler, scope)


@dataclass(slots=True)
class ConcurrentUndoLog:
    """The logs of the steps of `graph` or, if that is None, of a loop's items."""

    graph: StepGraph | None = None
    concurrency: int = 1
    logs: dict[str | int, UndoLog] = field(default_factory=dict)

    @property
    def has_once_effect(self) -> bool:
        return any(log.has_once_effect for log in self.logs.values())

    async def undo(self, scheduler: Scheduler, scope: Scope) -> None:
        async def undo_member(name: str | int) -> None:
            if name in self.logs:
                await self.logs[name].undo(scheduler, scope)

        if graph := self.graph:
            await run_in_dependency_order(
                scheduler, graph.dependents, graph.dependencies, undo_member
            )
        else:
            await run_concurrently(scheduler, reversed(self.logs), self.concurrency, undo_member)
