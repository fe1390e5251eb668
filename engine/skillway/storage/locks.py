"""Liveness of the processes that own runs.

Each engine holds an exclusive lock on an empty SQLite file. The operating system releases it when
the process exits, however that happens, and child processes do not inherit it.
"""

from __future__ import annotations

import os
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path

from skillway.common.errors import StoreError


class OwnerLocks:
    def __init__(self, state_directory: Path) -> None:
        self._directory = state_directory / "owners"
        self._lock: sqlite3.Connection | None = None
        self.owner_id = f"{os.getpid()}-{os.urandom(6).hex()}"

    def acquire(self) -> str:
        """Return `owner_id`."""
        if self._lock is None:
            try:
                self._directory.mkdir(exist_ok=True)
                path = self._directory / self.owner_id
                lock = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
                lock.execute("PRAGMA journal_mode = OFF")
                lock.execute("BEGIN EXCLUSIVE")
            except (OSError, sqlite3.Error) as error:
                message = f"the store in {self._directory.parent} cannot be written: {error}"
                raise StoreError(message) from None
            self._lock = lock
        return self.owner_id

    def release(self) -> None:
        if self._lock is not None:
            self.remove_lock_file(self.owner_id)
            self._lock.close()
            self._lock = None

    def is_alive(self, owner_id: str) -> bool:
        uri = f"{(self._directory / owner_id).as_uri()}?mode=ro"
        try:
            with closing(sqlite3.connect(uri, timeout=0, uri=True)) as probe:
                probe.execute("PRAGMA schema_version")
        except sqlite3.Error as error:
            return "BUSY" in error.sqlite_errorname
        return False

    def list_process_ids(self) -> list[str]:
        owner_ids = (path.name for path in self._directory.glob("*"))
        return [owner_id.partition("-")[0] for owner_id in filter(self.is_alive, owner_ids)]

    def remove_lock_file(self, owner_id: str) -> None:
        with suppress(OSError):
            (self._directory / owner_id).unlink()

    def remove_stale_lock_files(self) -> None:
        """Recent files are skipped, since a new engine may not have acquired its lock yet."""
        for path in self._directory.glob("*"):
            with suppress(OSError):
                if path.stat().st_mtime < time.time() - 3600 and not self.is_alive(path.name):
                    path.unlink()
