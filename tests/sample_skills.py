"""Skills for testing the engine. They synchronize through lines in the project's `calls.log`.

Tests order calls by waiting for a line, never by sleeping.
"""

import asyncio
import time
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from skillway import Context, InputPath, SkillError, Sql, Url, skill

PROJECT = Path(__file__).parents[1]


class Anything(BaseModel):
    value: Any = None


class TextOutput(BaseModel):
    text: str


class TotalOutput(BaseModel):
    total: int


class PageOutput(BaseModel):
    items: list[int]
    next: int | None


def read_call_log():
    log = PROJECT / "calls.log"
    return log.read_text().splitlines() if log.exists() else []


def append_call_log(name):
    with (PROJECT / "calls.log").open("a") as log:
        log.write(f"{name}\n")
    return read_call_log().count(name)


async def wait_for_line(name):
    while name and name not in read_call_log():
        await asyncio.sleep(0.005)


@skill(effect="read")
async def echo_value(value: Any = None) -> Anything:
    return Anything(value=value)


@skill(effect="read", aliases=["say"])
def echo_text(text: str) -> TextOutput:
    return TextOutput(text=text)


@skill(effect="read")
def sum_numbers(numbers: list[int], start: int = 0) -> TotalOutput:
    return TotalOutput(total=start + sum(numbers))


@skill(effect="read")
async def log_name(name: str, value: Any = None, after: str = "") -> Anything:
    """Log the name, once `after` is in the log."""
    await wait_for_line(after)
    append_call_log(name)
    return Anything(value=value)


@skill(effect="idempotent")
async def block_until_logged(name: str, until: str = "never") -> Anything:
    """Log the name, then wait for `until` to be in the log."""
    append_call_log(name)
    await wait_for_line(until)
    return Anything(value=name)


@skill(effect="read")
def block_thread(name: str, until: str = "never") -> Anything:
    append_call_log(name)
    while until not in read_call_log():
        time.sleep(0.005)
    append_call_log(f"{name} ended")
    return Anything(value=name)


@skill(effect="read", errors=["NEED_OCR"])
async def fail(code: str = "UNAVAILABLE", after: str = "", name: str = "") -> Anything:
    await wait_for_line(after)
    if name:
        append_call_log(name)
    raise SkillError(code, "the raw error")


@skill(effect="read")
async def count(name: str, fail_until: int = 0, code: str = "UNAVAILABLE") -> TotalOutput:
    """Return the number of calls so far, or fail while it is below `fail_until`."""
    call_count = append_call_log(name)
    if call_count < fail_until:
        raise SkillError(code, "not yet")
    return TotalOutput(total=call_count)


@skill(effect="read")
def crash(message: str) -> Anything:
    raise RuntimeError(message)


@skill(effect="read")
def lookup(key: str = "") -> TextOutput:
    """Return the key and the content of `source.txt`."""
    if not (PROJECT / "source.txt").exists():
        raise ConnectionError("down")
    return TextOutput(text=key + (PROJECT / "source.txt").read_text())


@skill(effect="read")
def list_page(cursor: int) -> PageOutput:
    return PageOutput(items=[cursor, cursor + 1], next=cursor + 2 if cursor < 4 else None)


@skill(effect="read")
async def degrade_output(confidence: float, ctx: Context, value: Any = None) -> Anything:
    ctx.degrade(confidence, "Some of it is missing.")
    return Anything(value=value)


@skill(effect="read")
async def read_context(ctx: Context, value: Any = None) -> Anything:
    return Anything(value={"confidence": ctx.confidence, "notice": ctx.notice})


@skill(effect="read")
def make_file(text: str, ctx: Context) -> TextOutput:
    path = ctx.artifact("made.txt")
    path.write_text(text)
    return TextOutput(text=str(path))


@skill(effect="read")
def read_file(path: InputPath) -> TextOutput:
    return TextOutput(text=path.read_text())


@skill(effect="read")
def echo_url(url: Url) -> TextOutput:
    return TextOutput(text=url)


@skill(effect="read")
def echo_sql(query: Sql) -> TextOutput:
    return TextOutput(text=query)


@skill(effect="once")
async def charge(name: str, until: str = "", end: str = "return", value: Any = None) -> TextOutput:
    """Do harm if repeated. Then `return` or `drop` the line; or `refuse` before doing anything."""
    if end == "refuse":
        raise SkillError("UNAVAILABLE", "nothing was done")
    call_count = append_call_log(name)
    await wait_for_line(until)
    if end == "drop" or (end == "drop once" and call_count == 1):
        raise ConnectionResetError("the line dropped")
    return TextOutput(text=name)


@skill(effect="idempotent")
async def refund(name: str, after: str = "") -> Anything:
    await wait_for_line(after)
    append_call_log(f"undo {name}")
    return Anything()
