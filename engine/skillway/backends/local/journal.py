"""The `Journal` that commits a run's events to SQLite, one row per turn."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from skillway.backends.local.ownership import RunOwnership
from skillway.common.errors import StoreError
from skillway.common.status import ENDED, RunStatus
from skillway.interpreter.requests import Request, RequestResult
from skillway.runs.backend import Launch, create_id_conflict, write_events
from skillway.runs.events import (
    CallFinished,
    CallStarted,
    CancelRequested,
    DecisionMade,
    Event,
    create_result_event,
)
from skillway.runs.ports import RunListener
from skillway.runs.result import Result
from skillway.storage.events import EventCursor
from skillway.storage.store import Store

_CALL_EVENTS = (CallFinished, CallStarted)
_SYNCED_EVENTS = frozenset((*_CALL_EVENTS, DecisionMade, CancelRequested))


class SqliteJournal:
    def __init__(self, store: Store, ownership: RunOwnership, launch: Launch) -> None:
        self.run = run = launch.run
        self.cursor = store.events.find_cursor(run.number) if run.number else EventCursor()
        self.listeners: list[RunListener] = []
        self._store, self._ownership, self._launch = store, ownership, launch
        self._secrets = launch.settings.secrets
        self._events: list[Event] = []
        #: Whether losing the next commit to a power failure could repeat an effect.
        self._needs_sync = False

    def append_event(self, event: Event) -> None:
        self._events.append(event)
        if type(event) in _SYNCED_EVENTS:
            self._needs_sync |= not isinstance(event, _CALL_EVENTS) or event.call.is_once
        for listener in self.listeners:
            listener.handle_event(event)

    def append_result(self, request: Request, result: RequestResult, time: float) -> None:
        self.append_event(create_result_event(request, result, time, self._secrets))

    def commit(self, result: Result | None) -> None:
        if self._events or result is not None:
            self.write_batch(self._events, result)
            self._events, self._needs_sync = [], False

    def write_batch(self, events: Sequence[Event], result: Result | None) -> None:
        """A run that is not stored yet is inserted in the same transaction."""
        store, run, is_new = self._store, self.run, not self.run.number
        if result is None and not (self._needs_sync or is_new):
            self.cursor = write_events(store, run, self.cursor, events)
            return
        try:
            with store.transaction(sync=self._needs_sync):
                if is_new and not self._ownership.add_run(run, self._launch.plan):
                    raise create_id_conflict(run.id)
                cursor = write_events(store, run, self.cursor, events)
                if result is not None:
                    store.runs.save_summary(run, result.summary, result.load_outputs())
        except BaseException:
            if is_new and run.number:
                run.number = 0
                self._ownership.owned_ids.discard(run.id)
            raise
        self.cursor = cursor
        if result is not None and result.summary.status is not RunStatus.RUNNING:
            self._ownership.owned_ids.discard(run.id)
            if run.passwords and result.summary.status in ENDED:
                store.delete_passwords(run)

    def release(self) -> None:
        """Give up a run that cannot continue, committing its events if that is still possible."""
        if self.run.number:
            # A call whose start was not committed never began, so its outcome is not unknown.
            self._events = [event for event in self._events if type(event) is not CallStarted]
            with suppress(StoreError):
                try:
                    self.commit(None)
                finally:
                    self._ownership.release_run(self.run)
