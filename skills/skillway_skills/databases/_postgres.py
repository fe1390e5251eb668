"""The PostgreSQL driver: psycopg, with one connection pool per database URL."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

import psycopg
import sqlalchemy
from psycopg.types.string import TextLoader

from skillway import SkillError
from skillway_skills.databases._driver import READ_ONLY_MESSAGE, CancelToken

CONNECT_TIMEOUT_SECONDS = 5

#: Error codes by SQLSTATE, or by SQLSTATE class (the first two characters).
_ERROR_CODES = {
    "08": "UNAVAILABLE",
    "23": "CONSTRAINT_FAILED",
    "25006": "PERMISSION_DENIED",
    "40": "UNAVAILABLE",
    "42501": "PERMISSION_DENIED",
    "53": "UNAVAILABLE",
    "54": "TOO_LARGE",
    "55P03": "UNAVAILABLE",
    "57": "UNAVAILABLE",
    "57014": "TIMEOUT",
    "58": "UNAVAILABLE",
}


class PostgresDriver:
    quote_pattern = r"E'(?:[^'\\]|\\.|'')*+'? | (?P<tag>\$(?:[^\W\d]\w*)?\$) .*? (?:(?P=tag)|\Z)"

    def __init__(self, database: str) -> None:
        try:
            url = sqlalchemy.make_url(database)
        except (ValueError, sqlalchemy.exc.ArgumentError):
            message = "the database's URL must look like postgresql://user:password@host:5432/name"
            raise SkillError("INVALID_PARAMS", message) from None
        defaults = {"connect_timeout": str(CONNECT_TIMEOUT_SECONDS), "client_encoding": "utf8"}
        url = url.set(drivername="postgresql+psycopg", query=defaults | dict(url.query))
        self._engine = sqlalchemy.create_engine(url, pool_pre_ping=True, max_overflow=-1)

    def close(self) -> None:
        self._engine.dispose()

    def format_placeholder(self, position: int) -> str:
        return f"${position}"

    def format_in_clause(self, position: int, negated: bool) -> str:
        return f" <> ALL(${position})" if negated else f" = ANY(${position})"

    def adapt_value(self, value: Any, is_list: bool) -> Any:
        if is_list and not isinstance(value, list):
            return [value]
        has_objects = isinstance(value, list) and any(isinstance(item, dict) for item in value)
        if has_objects or isinstance(value, dict):
            return json.dumps(value, ensure_ascii=False, default=str)
        return value

    @contextmanager
    def open_read_cursor(self, token: CancelToken) -> Iterator[psycopg.RawServerCursor[Any]]:
        with self._connect(token) as connection:
            connection.execute("SET TRANSACTION READ ONLY; SET LOCAL cursor_tuple_fraction = 1")
            # A server-side cursor accepts only a single query, so the SQL cannot end the
            # transaction, run a DO block or COPY to a file.
            with psycopg.RawServerCursor(connection, "skillway_rows") as cursor:
                for type_name in ("json", "jsonb", "uuid"):
                    cursor.adapters.register_loader(type_name, TextLoader)
                yield cursor

    @contextmanager
    def open_transaction(
        self, token: CancelToken, create: bool
    ) -> Iterator[psycopg.RawCursor[Any]]:
        with self._connect(token) as connection:
            yield psycopg.RawCursor(connection)
            token.raise_if_cancelled()
            try:
                connection.commit()
            except psycopg.Error as error:
                if connection.broken:
                    raise ConnectionError("the connection was lost during the commit") from error
                raise
            finally:
                # Reset session state so that it does not leak to the pooled connection's next user.
                with suppress(psycopg.Error):
                    connection.execute("RESET ALL; RESET ROLE; DISCARD TEMP")
                    connection.commit()

    def execute_batch(self, cursor: Any, sql: str, arguments: list[tuple[Any, ...]]) -> int:
        cursor.executemany(sql, arguments)
        is_dml = (cursor.statusmessage or "").startswith(("INSERT", "UPDATE", "DELETE", "MERGE"))
        return int(cursor.rowcount) if is_dml else 0

    @contextmanager
    def _connect(self, token: CancelToken) -> Iterator[psycopg.Connection[Any]]:
        """Check out a connection, which is rolled back when it returns to the pool."""
        try:
            with closing(self._engine.raw_connection()) as pooled:
                connection: Any = pooled.driver_connection
                try:
                    with token.on_cancel(lambda: _cancel_statement(connection)):
                        yield connection
                finally:
                    if connection.broken:
                        pooled.invalidate()
        except psycopg.Error as error:
            raise _translate_error(error) from error


def _cancel_statement(connection: psycopg.Connection[Any]) -> None:
    with suppress(psycopg.Error):
        connection.cancel_safe(timeout=CONNECT_TIMEOUT_SECONDS)


def _translate_error(error: psycopg.Error) -> SkillError:
    sqlstate = error.sqlstate or ("08" if isinstance(error, psycopg.OperationalError) else "")
    code = _ERROR_CODES.get(sqlstate) or _ERROR_CODES.get(sqlstate[:2], "INVALID_PARAMS")
    if isinstance(error, psycopg.errors.ReadOnlySqlTransaction):
        return SkillError(code, f"{error.diag.message_primary} ({READ_ONLY_MESSAGE})")
    details = (error.diag.message_primary, error.diag.message_detail, error.diag.message_hint)
    reason = "; ".join(filter(None, details)) or str(error).partition("\n")[0]
    summary = "is not available" if code == "UNAVAILABLE" else "refused the statement"
    return SkillError(code, f"PostgreSQL {summary}: {reason}")
