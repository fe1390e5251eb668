"""A private SQLite database with a format version and ordered migrations."""

from __future__ import annotations

import json
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

from skillway.common.errors import StoreError
from skillway.common.files import create_private_directory

BUSY_SECONDS = 10
DAMAGED = "it is damaged; restore it from a backup, or move it away to start afresh"
_ERROR_MESSAGES = {
    "SQLITE_FULL": "the disk is full; free some space",
    "SQLITE_IOERR": "the disk failed or is full; check it",
    "SQLITE_BUSY": f"another program has kept it locked for {BUSY_SECONDS} seconds; close that one",
    "SQLITE_TOOBIG": "a value is over 1 GB; pass it between steps as a file or a table",
    "SQLITE_READONLY": "it is read-only; make it and its directory writable",
    "SQLITE_CANTOPEN": "it cannot be opened; make it and its directory writable",
    "SQLITE_CORRUPT": DAMAGED,
    "SQLITE_NOTADB": DAMAGED,
}

#: Upgrades the database by one format version.
Migration: TypeAlias = Callable[["Database"], object]


def create_store_error(path: Path | None, error: Exception | str) -> StoreError:
    name = "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])
    return StoreError(f"the store {path} failed: {_ERROR_MESSAGES.get(name, error)}")


class Database:
    """One thread-safe connection, opened and migrated on first use. Failures raise StoreError."""

    def __init__(self, path: Path | None, migrations: Sequence[Migration]) -> None:
        """If `path` is None, the database is in memory."""
        self.path, self._migrations = path, migrations
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        #: Called after each connection has been opened and migrated.
        self.on_open: Callable[[Database], object] = lambda _: None

    @property
    def exists(self) -> bool:
        return bool(self._connection or (self.path and os.access(self.path, os.F_OK)))

    def _connect(self) -> sqlite3.Connection:
        try:
            if self.path and not self.path.exists():
                create_private_directory(self.path.parent)
                self.path.touch(mode=0o600)
            self._connection = connection = sqlite3.connect(
                self.path or ":memory:",
                timeout=BUSY_SECONDS,
                isolation_level=None,
                check_same_thread=False,
            )
            is_current = self._read_version() == len(self._migrations)
            _enable_write_ahead_log(connection)
            if not is_current:
                # All migrations share one transaction, so a crash leaves the old format intact.
                with self.transaction(sync=True):
                    for migrate in self._migrations[self._read_version() :]:
                        migrate(self)
                    self.execute(f"PRAGMA user_version = {len(self._migrations)}")
            self.on_open(self)
        except BaseException:
            self.close()
            raise
        return connection

    def _read_version(self) -> int:
        version: int = self.query("PRAGMA user_version")[0][0]
        if version > len(self._migrations):
            raise StoreError(
                f"the store {self.path} has format {version}, from a newer skillway, and this one "
                f"supports formats up to {len(self._migrations)}; upgrade skillway"
            )
        return version

    def execute(self, statement: str, parameters: Sequence[Any] = ()) -> sqlite3.Cursor:
        with self._lock:
            try:
                return (self._connection or self._connect()).execute(statement, parameters)
            except (sqlite3.Error, OSError) as error:
                raise create_store_error(self.path, error) from None

    def query(self, statement: str, parameters: Sequence[Any] = ()) -> list[Any]:
        with self._lock:
            try:
                return self.execute(statement, parameters).fetchall()
            except sqlite3.Error as error:
                raise create_store_error(self.path, error) from None

    def decode_json(self, text: str) -> Any:
        try:
            return json.loads(text)
        except ValueError:
            raise create_store_error(self.path, DAMAGED) from None

    @contextmanager
    def transaction(self, *, sync: bool = False) -> Iterator[None]:
        """A commit survives a crash. With `sync`, it and all earlier ones survive a power loss."""
        with self._lock:
            if sync:
                self.execute("PRAGMA synchronous = FULL")
            try:
                self.execute("BEGIN IMMEDIATE")
                yield
                self.execute("COMMIT")
            finally:
                if self._connection and self._connection.in_transaction:
                    self.execute("ROLLBACK")
                if sync:
                    self.execute("PRAGMA synchronous = NORMAL")

    def close(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close()
            self._connection = None


class Repository:
    def __init__(self, database: Database) -> None:
        self._database = database


def _enable_write_ahead_log(connection: sqlite3.Connection) -> None:
    # SQLite does not apply the busy timeout to the lock that this pragma needs.
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            break
        except sqlite3.Error as error:
            if "BUSY" not in error.sqlite_errorname or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
    connection.execute("PRAGMA synchronous = NORMAL")
    # A checkpoint syncs twice, which at the default of 1,000 pages is half the cost of commits.
    connection.execute("PRAGMA wal_autocheckpoint = 4000")
