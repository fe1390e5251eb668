"""Calls that share an asyncio task are isolated from each other."""

import asyncio
from contextvars import ContextVar

import pytest

from skillway import Engine, UsageError, skill
from skillway.language.findings import Source

NAME = ContextVar("name", default="unset")


@skill(effect="read")
async def set_name(name: str, suspend: bool = False) -> list[str]:
    previous = NAME.get()
    NAME.set(name)
    if suspend:
        await asyncio.sleep(0)
    return [previous, NAME.get()]


@skill(effect="read")
def read_in_thread() -> str:
    return NAME.get()


@skill(effect="read")
async def time_out(cancel_task: bool = False) -> str:
    if cancel_task:
        asyncio.current_task().cancel()
        return "cancelled"
    try:
        async with asyncio.timeout(0):
            await asyncio.Event().wait()
    except TimeoutError:
        return "timed out"


@pytest.fixture
def engine():
    with Engine(skills=[set_name, read_in_thread, time_out], durable=False) as engine:
        yield engine


def test_each_call_inherits_caller_context_variables(engine):
    token = NAME.set("caller")
    result = engine.run(
        Source(
            "w.yaml",
            """
        steps:
          loop: {foreach: [a, b, c, d], skill: set_name, with: {name: "${{ item }}", suspend: "${{ index < 2 }}"}}
          last: {needs: [loop], skill: read_in_thread}
        outputs: ["${{ steps.loop }}", "${{ steps.last }}"]
        """,
        )
    )
    NAME.reset(token)
    assert result.outputs == [[["caller", name] for name in "abcd"], "caller"]
    assert engine.run(read_in_thread).outputs == "unset"


def test_task_cancellation_does_not_leak_between_calls(engine):
    result = engine.run(
        Source(
            "w.yaml",
            """
        steps:
          loop: {foreach: [false, true, false], concurrency: 1, skill: time_out, with: {cancel_task: "${{ item }}"}}
        outputs: ${{ steps.loop }}
        """,
        )
    )
    assert result.outputs == ["timed out", "cancelled", "timed out"]


def test_timeout_fires_when_calls_never_suspend(engine):
    infinite_loop = "timeout: 20ms\nsteps: {a: {repeat: {until: false, max: 1000000}, skill: set_name, with: {name: a}}}"
    result = engine.run(Source("w.yaml", infinite_loop))
    assert (result.error.code, bool(result)) == ("TIMEOUT", False)


def test_api_misuse_raises_usage_error_with_hint(engine):
    for invalid_call, expected_hint in [
        (lambda: Engine(skills=set_name), "skills=\\["),
        (lambda: Engine([set_name]), "skills=\\["),
        (lambda: engine.run("calculator"), "only its given skills"),
        (lambda: engine.run(set_name, caller="ann"), "Caller"),
    ]:
        with pytest.raises(UsageError, match=expected_hint):
            invalid_call()
