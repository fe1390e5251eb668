"""Measure the overhead of MCP, export and schedules, in projects of 5 and 500 workflows.

python benchmarks/mcp_cost.py
"""

import asyncio
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from skillway import Engine
from skillway.triggers import Scheduler

WORKFLOW_COUNTS = (5, 500)
CALL_COUNT = 200
SKILLWAY_COMMAND = [sys.executable, "-m", "skillway"]
WORKFLOW = """
description: Work out figure {0} for the region.
inputs: {{text: {{type: string, default: ""}}}}
steps:
  sum: {{skill: calculator, with: {{expression: "{0} + 1"}}}}
outputs:
  sum: ${{{{ steps.sum.result }}}}
  text: ${{{{ inputs.text }}}}
"""
measurements: dict[str, list[float]] = {}


@contextmanager
def time_block(name: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    measurements.setdefault(name, []).append(time.perf_counter() - start)


async def record_median(
    name: str, call: Callable[[], Awaitable[Any]], repeat_count: int = CALL_COUNT
) -> None:
    durations = []
    for _ in range(repeat_count + 1):
        start = time.perf_counter()
        result = await call()
        durations.append(time.perf_counter() - start)
        assert not getattr(result, "is_error", False) and getattr(result, "accepted", True), result
    measurements.setdefault(name, []).append(statistics.median(durations[1:]))


def build_server_command(project: Path, *arguments: str) -> list[str]:
    return [*SKILLWAY_COMMAND, "mcp", "--project", str(project), *arguments]


async def benchmark_stdio(project: Path, tool_mode: str) -> None:
    command, *arguments = build_server_command(project, "--tools", tool_mode)
    environment = {"SKILLWAY_EMBEDDINGS": "none"}
    client = Client(StdioServerParameters(command=command, args=arguments, env=environment))
    with time_block(f"start and list, --tools {tool_mode}"):
        await client.__aenter__()
        await client.list_tools()
    if tool_mode == "search":
        await record_median("find", lambda: client.call_tool("find", {"query": "figure 3"}), 20)
    else:
        await record_median("list again", client.list_tools, 5)
        await record_median("a call over stdio", lambda: client.call_tool("w1"))
        await record_median(
            "the same with 1 MB", lambda: client.call_tool("w1", {"text": "x" * 10**6}), 5
        )
    await client.__aexit__(None, None, None)


async def benchmark_http(project: Path) -> None:
    command = build_server_command(project, "--http", "--port", "0", "--json", "--tools", "each")
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            url, token = json.loads(server.stdout.readline()).values()
            async with (
                httpx2.AsyncClient(
                    headers={"Authorization": f"Bearer {token}"}, timeout=60
                ) as http,
                Client(streamable_http_client(url, http_client=http)) as client,
            ):
                await record_median(
                    "a call over HTTP", lambda: client.call_tool("w1", {"text": "a"})
                )
        finally:
            server.terminate()


async def benchmark_client(project: Path, client_directory: Path) -> None:
    command, *arguments = build_server_command(project, "--tools", "each")
    server_config = {"command": command, "args": arguments, "effect": "read"}
    (client_directory / "skillway.yaml").write_text(json.dumps({"mcp": {"remote": server_config}}))
    for cache_state in ("uncached", "cached"):
        with time_block(f"skillway show of a server's tool, {cache_state}"):
            show_command = [*SKILLWAY_COMMAND, "show", "remote_w1"]
            subprocess.run(
                show_command, cwd=client_directory, check=True, stdout=subprocess.DEVNULL
            )
    async with Engine(client_directory) as engine:
        with time_block("a server's tool, first call"):
            await engine.arun("remote_w1")
        await record_median("a server's tool, later calls", lambda: engine.arun("remote_w1"))


async def benchmark_in_process(project: Path, workflow_count: int, export_directory: Path) -> None:
    schedules = {f"s{n}": {"workflow": f"w{n}", "cron": "* * * * *"} for n in range(workflow_count)}
    (project / "skillway.yaml").write_text(json.dumps({"schedules": schedules}))
    async with Engine(project) as engine:
        await record_median("the workflow without MCP", lambda: engine.arun("w1"))
        with time_block("export"):
            engine.export("w1", export_directory)
        now = time.time()
        with time_block("schedules: checking one for each workflow"):
            scheduler = Scheduler(engine, clock=lambda: now)
            await scheduler.fire_due()
        now += 60
        with time_block("schedules: starting them all at once"):
            await scheduler.fire_due()
        await record_median("schedules: polling when none is due", scheduler.fire_due, 20)
        assert {schedule["last"]["outcome"] for schedule in scheduler.list_schedules()} == {
            "started"
        }


async def main() -> None:
    os.environ["SKILLWAY_EMBEDDINGS"] = "none"
    for workflow_count in WORKFLOW_COUNTS:
        with (
            tempfile.TemporaryDirectory() as server_directory,
            tempfile.TemporaryDirectory() as client_directory,
        ):
            project = Path(server_directory)
            (project / "workflows").mkdir()
            for number in range(workflow_count):
                (project / f"workflows/w{number}.yaml").write_text(WORKFLOW.format(number))
            await benchmark_stdio(project, "each")
            await benchmark_stdio(project, "search")
            await benchmark_http(project)
            await benchmark_client(project, Path(client_directory))
            await benchmark_in_process(project, workflow_count, Path(client_directory))
    print(f"milliseconds, at a load of {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")
    print(f"{'workflows':<48}", *(f"{workflow_count:>9}" for workflow_count in WORKFLOW_COUNTS))
    for name, durations in measurements.items():
        print(f"{name:<48}", *(f"{duration * 1000:9.1f}" for duration in durations))


if __name__ == "__main__":
    asyncio.run(main())
