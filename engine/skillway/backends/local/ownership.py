"""Exclusive ownership of runs, across the engines that share a store."""

from __future__ import annotations

from skillway.storage.locks import OwnerLocks
from skillway.storage.records import RunRecord
from skillway.storage.store import Store


class RunOwnership:
    def __init__(self, store: Store, locks: OwnerLocks | None) -> None:
        """`locks` is None for a store that no other engine can open."""
        self._store, self._locks = store, locks
        self.owned_ids: set[str] = set()

    def is_owned(self, run: RunRecord) -> bool:
        """Whether a live engine, this one or another, owns `run`."""
        if self._locks is None or run.owner == self._locks.owner_id:
            return run.id in self.owned_ids
        return run.owner is not None and self._locks.is_alive(run.owner)

    def add_run(self, run: RunRecord, plan: str) -> bool:
        """In a transaction, store a new run as owned by this engine. False if its id is taken."""
        run.owner = self._locks.acquire() if self._locks else None
        if is_added := self._store.runs.add_run(run, plan):
            if run.passwords:
                self._store.save_passwords(run)
            self.owned_ids.add(run.id)
        return is_added

    def claim_run(self, run_id: str, *, is_unattended: bool = False) -> RunRecord | None:
        """None if the run has a live owner."""
        with self._store.transaction():
            if self.is_owned(run := self._store.runs.get_run(run_id)):
                return None
            previous_owner, run.owner = run.owner, self._locks.acquire() if self._locks else None
            if self._locks and previous_owner and previous_owner != run.owner:
                self._locks.remove_lock_file(previous_owner)
            run.is_unattended, run.passwords = is_unattended, self._store.load_passwords(run)
            self._store.runs.set_owner(run)
            self.owned_ids.add(run_id)
        return run

    def release_run(self, run: RunRecord) -> None:
        try:
            run.owner = None
            self._store.runs.set_owner(run)
        finally:
            self.owned_ids.discard(run.id)
