"""Selects the driver for a database URL and runs an operation on it in a thread."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from skillway import Context, SkillError
from skillway_skills.databases._driver import CancelToken, Driver

T = TypeVar("T")


async def run_with_driver(
    database: str, ctx: Context, operation: Callable[[Driver, CancelToken], T]
) -> T:
    """Run `operation` in a thread. A timeout or cancellation interrupts its current statement."""
    token = CancelToken()
    try:
        return await asyncio.to_thread(lambda: operation(_get_driver(database, ctx), token))
    except asyncio.CancelledError:
        token.cancel()
        raise


def _get_driver(database: str, ctx: Context) -> Driver:
    dialect = database.partition(":")[0].partition("+")[0]
    if dialect == "sqlite":
        from skillway_skills.databases._sqlite import SqliteDriver

        return SqliteDriver(database)
    if dialect not in ("postgresql", "postgres"):
        raise SkillError(
            "INVALID_PARAMS", f"the database must be SQLite or PostgreSQL, not {dialect}"
        )
    try:
        from skillway_skills.databases._postgres import PostgresDriver
    except ImportError:
        message = 'PostgreSQL needs its driver: pip install "skillway[postgres]"'
        raise SkillError("NOT_CONFIGURED", message) from None
    return ctx.resource(("postgres", database), lambda: PostgresDriver(database))
