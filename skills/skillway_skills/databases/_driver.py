"""The interface to a database driver, and cancellation of its statements.

Statements use the driver's cursor directly: SQLAlchemy's result rows would double the time of a
large query.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Protocol

from skillway import SkillError
from skillway_skills.databases._statements import Dialect

READ_ONLY_MESSAGE = "sql_query only reads; use sql_write to change a database"


class CancelToken:
    """Lets the event loop interrupt a statement that is blocking a worker thread."""

    def __init__(self) -> None:
        self.cancelled = threading.Event()
        self._lock = threading.Lock()
        self._interrupt: Callable[[], object] | None = None

    @contextmanager
    def on_cancel(self, interrupt: Callable[[], object]) -> Iterator[None]:
        self._interrupt = interrupt
        try:
            self.raise_if_cancelled()
            yield
        finally:
            # A late interrupt must not hit the next user of a pooled connection.
            with self._lock:
                self._interrupt = None

    def cancel(self) -> None:
        self.cancelled.set()
        threading.Thread(target=self._send_interrupt, daemon=True).start()

    def _send_interrupt(self) -> None:
        with self._lock:
            if self._interrupt:
                self._interrupt()

    def raise_if_cancelled(self) -> None:
        if self.cancelled.is_set():
            raise SkillError("CANCELLED", "the call was cancelled, and nothing was changed")


class Driver(Dialect, Protocol):
    """A database. Its cursors are DB-API cursors whose errors are converted to SkillError."""

    def adapt_value(self, value: Any, is_list: bool) -> Any:
        """Convert a parameter `value` to a type that the driver accepts."""

    def open_read_cursor(self, token: CancelToken) -> AbstractContextManager[Any]:
        """Open a read-only cursor."""

    def open_transaction(self, token: CancelToken, create: bool) -> AbstractContextManager[Any]:
        """Open a cursor in a transaction that commits unless the block raises."""

    def execute_batch(self, cursor: Any, sql: str, arguments: list[tuple[Any, ...]]) -> int:
        """Execute `sql` once per tuple in `arguments` and return the number of changed rows."""
