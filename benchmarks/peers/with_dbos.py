"""DBOS on SQLite. Its sync steps are faster than its async ones, so only the waits are async."""

import asyncio

from dbos import DBOS
from sqlalchemy import Engine, event


@event.listens_for(Engine, "connect")
def set_pragmas(connection, _record):
    connection.execute("PRAGMA journal_mode=WAL")
    connection.execute("PRAGMA synchronous=NORMAL")


@DBOS.step()
def add_one(n):
    return n + 1


@DBOS.step()
async def sleep_and_add_one(n):
    await asyncio.sleep(0.05)
    return n + 1


@DBOS.workflow()
def run_chain(size):
    n = 0
    for _ in range(size):
        n = add_one(n)
    return n


@DBOS.workflow()
def run_foreach(numbers):
    return [add_one(n) for n in numbers]


@DBOS.workflow()
def run_diamond():
    top = add_one(0)
    return add_one(add_one(top) + add_one(top) + add_one(top))


@DBOS.workflow()
async def run_waits(numbers):
    return await asyncio.gather(*map(sleep_and_add_one, numbers))


DBOS(config={"name": "bench", "system_database_url": "sqlite:///dbos.sqlite", "log_level": "ERROR"})
# DBOS is never shut down, because that would add one second to the process's time.
DBOS.launch()


def build_durable_chain(size):
    return lambda: run_chain(size)


build_durable_sync_chain = build_durable_chain


def build_durable_foreach(size):
    return lambda: run_foreach(list(range(size)))


def build_durable_diamond(_size):
    return run_diamond


def build_durable_waits(size):
    async def run_workflow():
        return await run_waits(list(range(size)))

    return run_workflow
