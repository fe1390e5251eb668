"""The backend of `Engine(durable=False)`. It stores a run, in memory, only if it has to."""

from __future__ import annotations

from skillway.backends.local.backend import LocalBackend
from skillway.backends.local.journal import SqliteJournal
from skillway.backends.local.ownership import RunOwnership
from skillway.common.status import ENDED
from skillway.interpreter.requests import Request, RequestResult
from skillway.runs.backend import Launch
from skillway.runs.events import Event, create_result_event
from skillway.runs.result import Result
from skillway.storage.store import Store


class _DeferredJournal(SqliteJournal):
    """Stores its run when that first awaits a decision. Until then it creates no call events."""

    def __init__(self, store: Store, ownership: RunOwnership, launch: Launch) -> None:
        super().__init__(store, ownership, launch)
        self._deferred: list[Event | tuple[Request, RequestResult, float]] = []

    def append_event(self, event: Event) -> None:
        if self.run.number:
            super().append_event(event)
            return
        self._deferred.append(event)
        for listener in self.listeners:
            listener.handle_event(event)

    def append_result(self, request: Request, result: RequestResult, time: float) -> None:
        if self.run.number or self.listeners:
            super().append_result(request, result, time)
        else:
            self._deferred.append((request, result, time))

    def commit(self, result: Result | None) -> None:
        if not self.run.number:
            if result is None or result.summary.status in ENDED:
                return
            self._events = [
                create_result_event(*item, self._secrets) if isinstance(item, tuple) else item
                for item in self._deferred
            ]
        super().commit(result)


class MemoryBackend(LocalBackend):
    def _create_journal(self, launch: Launch) -> SqliteJournal:
        return _DeferredJournal(self.store, self._ownership, launch)
