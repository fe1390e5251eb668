"""The SQLite driver. Each call reopens the file, so a replaced or deleted file is detected."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import date, time
from decimal import Decimal
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from skillway import SkillError
from skillway_skills.databases._driver import READ_ONLY_MESSAGE, CancelToken

BUSY_TIMEOUT_SECONDS = 5
_PROGRESS_INTERVAL = 200_000

#: Any other pragma with an argument changes a setting, possibly process-wide.
_READ_ONLY_PRAGMAS = frozenset(
    {
        "foreign_key_check",
        "foreign_key_list",
        "index_info",
        "index_list",
        "index_xinfo",
        "integrity_check",
        "quick_check",
        "table_info",
        "table_list",
        "table_xinfo",
    }
)
_ERROR_CODES = {
    sqlite3.SQLITE_AUTH: "PERMISSION_DENIED",
    sqlite3.SQLITE_BUSY: "UNAVAILABLE",
    sqlite3.SQLITE_CANTOPEN: "UNAVAILABLE",
    sqlite3.SQLITE_CONSTRAINT: "CONSTRAINT_FAILED",
    sqlite3.SQLITE_CORRUPT: "UNAVAILABLE",
    sqlite3.SQLITE_FULL: "UNAVAILABLE",
    sqlite3.SQLITE_INTERRUPT: "CANCELLED",
    sqlite3.SQLITE_IOERR: "UNAVAILABLE",
    sqlite3.SQLITE_LOCKED: "UNAVAILABLE",
    sqlite3.SQLITE_NOTADB: "UNAVAILABLE",
    sqlite3.SQLITE_READONLY: "PERMISSION_DENIED",
    sqlite3.SQLITE_TOOBIG: "TOO_LARGE",
}


class SqliteDriver:
    quote_pattern = r"`[^`]*`? | \[[^\]]*\]?"

    def __init__(self, url: str) -> None:
        # Parse the URL directly: importing SQLAlchemy takes longer than most queries.
        path = unquote(urlsplit(url).path).removeprefix("/").removeprefix("file:")
        self.path = None if path in ("", ":memory:") else Path(path).absolute()

    def format_placeholder(self, position: int) -> str:
        return f"?{position}"

    def format_in_clause(self, position: int, negated: bool) -> str:
        # Unary plus removes type affinity, so the values compare like those of a literal list.
        return f"{'NOT ' if negated else ''}IN (SELECT +value FROM json_each(?{position}))"

    def adapt_value(self, value: Any, is_list: bool) -> Any:
        if is_list and not isinstance(value, list):
            value = [value]
        if isinstance(value, list | dict):
            return json.dumps(value, ensure_ascii=False, default=str)
        exceeds_int64 = isinstance(value, int) and value.bit_length() > 63
        return str(value) if exceeds_int64 or isinstance(value, Decimal | date | time) else value

    @contextmanager
    def open_read_cursor(self, token: CancelToken) -> Iterator[sqlite3.Cursor]:
        with self._connect("ro", token) as connection:
            connection.execute("PRAGMA query_only = ON")
            connection.set_authorizer(_deny_pragma_writes)
            yield connection.cursor()

    @contextmanager
    def open_transaction(self, token: CancelToken, create: bool) -> Iterator[sqlite3.Cursor]:
        with self._connect("rwc" if create else "rw", token) as connection:
            connection.execute("PRAGMA foreign_keys = ON")
            connection.execute("BEGIN IMMEDIATE")
            yield connection.cursor()
            token.raise_if_cancelled()
            connection.execute("COMMIT")

    def execute_batch(self, cursor: Any, sql: str, arguments: list[tuple[Any, ...]]) -> int:
        initial_changes: int = cursor.connection.total_changes
        if len(arguments) == 1:
            cursor.execute(sql, arguments[0]).fetchall()
        else:
            cursor.executemany(sql, arguments)
        if cursor.rowcount >= 0:
            return int(cursor.rowcount)
        # `rowcount` is -1 for a statement that starts with WITH.
        return int(cursor.connection.total_changes) - initial_changes

    @contextmanager
    def _connect(self, mode: str, token: CancelToken) -> Iterator[sqlite3.Connection]:
        uri = self._build_uri(mode)
        try:
            handle = sqlite3.connect(
                uri, timeout=BUSY_TIMEOUT_SECONDS, isolation_level=None, uri=True
            )
            with closing(handle) as connection:
                # ATTACH and VACUUM INTO can create other files even on a read-only connection.
                connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
                connection.set_progress_handler(token.cancelled.is_set, _PROGRESS_INTERVAL)
                yield connection
        except sqlite3.Error as error:
            raise self._translate_error(error, read_only=mode == "ro") from error

    def _build_uri(self, mode: str) -> str:
        if self.path is None:
            return ":memory:"
        try:
            if mode == "rwc":
                self.path.parent.mkdir(parents=True, exist_ok=True)
            elif not self.path.is_file():
                raise SkillError("FILE_NOT_FOUND", f"there is no SQLite database at {self.path}")
        except OSError as error:
            raise self._make_unavailable_error(error.strerror) from error
        return f"{self.path.as_uri()}?mode={mode}"

    def _make_unavailable_error(self, reason: object) -> SkillError:
        return SkillError("UNAVAILABLE", f"cannot use the SQLite database {self.path}: {reason}")

    def _translate_error(self, error: sqlite3.Error, read_only: bool) -> SkillError:
        sqlite_code = getattr(error, "sqlite_errorcode", 0)
        code = _ERROR_CODES.get(sqlite_code & 0xFF, "INVALID_PARAMS")
        if read_only and sqlite_code in (sqlite3.SQLITE_AUTH, sqlite3.SQLITE_READONLY):
            return SkillError(code, READ_ONLY_MESSAGE)
        if code == "UNAVAILABLE":
            return self._make_unavailable_error(error)
        return SkillError(code, f"SQLite refused the statement: {error}")


def _deny_pragma_writes(action: int, name: str | None, argument: str | None, *_: object) -> int:
    is_write = argument is not None and str(name).lower() not in _READ_ONLY_PRAGMAS
    return (
        sqlite3.SQLITE_DENY if action == sqlite3.SQLITE_PRAGMA and is_write else sqlite3.SQLITE_OK
    )
