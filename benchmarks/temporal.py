"""Measure throughput on Temporal with one and two workers: python benchmarks/temporal.py

Starts a development server, so `temporal` must be on PATH. Every result is verified.
"""

import asyncio
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from engine_cost import FOREACH, build_chain, create_project

from skillway import Engine

HEAVY_SKILL = """
import time
from skillway import skill

@skill(effect="read", weight="heavy")
def step_heavy(n: int) -> int:
    time.sleep(0.2)
    return n + 1
"""


@contextmanager
def start_process(command, ready_marker, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, **pipes, **options) as process:
        try:
            assert any(ready_marker in line for line in process.stdout)
            yield
        finally:
            process.kill()


def measure_seconds(function):
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


def measure_throughput(engine):
    async def run_concurrently(run_count, concurrency):
        semaphore = asyncio.Semaphore(concurrency)

        async def run_workflow():
            async with semaphore:
                assert (await engine.arun("five")).outputs == 5

        await asyncio.gather(*(run_workflow() for _ in range(run_count)))

    def run_foreach(name, count):
        assert engine.run(name, {"count": count}).outputs == count

    asyncio.run(run_concurrently(5, 5))
    seconds = measure_seconds(lambda: asyncio.run(run_concurrently(20, 1)))
    print(f"  a five-step run alone: {seconds * 50:.0f} ms")
    seconds = measure_seconds(lambda: asyncio.run(run_concurrently(200, 20)))
    print(f"  20 at once: {200 / seconds:.1f} runs/s")
    seconds = measure_seconds(lambda: run_foreach("heavy", 100))
    print(f"  heavy calls of 200 ms: {100 / seconds:.1f} a second")
    seconds = measure_seconds(lambda: run_foreach("each", 10_000))
    print(f"  foreach of 10,000: {seconds:.0f} s", flush=True)


def main():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    os.environ["SKILLWAY_TEMPORAL"] = f"127.0.0.1:{port}"
    server_command = [
        "temporal",
        "server",
        "start-dev",
        "--ip",
        "127.0.0.1",
        "--port",
        port,
        "--headless",
    ]
    server_command += [
        "--log-level",
        "never",
        "--dynamic-config-value",
        "frontend.enableServerVersionCheck=false",
        "--dynamic-config-value",
        "history.transferProcessorMaxPollRPS=10000",
    ]
    for worker_count in (1, 2):
        with ExitStack() as stack:
            project_directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            create_project(project_directory)
            (project_directory / "skills/slow.py").write_text(HEAVY_SKILL)
            (project_directory / "workflows/five.yaml").write_text(build_chain("step_async", 5))
            (project_directory / "workflows/heavy.yaml").write_text(
                FOREACH.replace("step_async", "step_heavy")
            )
            stack.enter_context(start_process(server_command, "Server:"))
            for _ in range(worker_count):
                stack.enter_context(
                    start_process(
                        [sys.executable, "-m", "skillway", "worker"], "ready", cwd=project_directory
                    )
                )
            print(f"{worker_count} worker(s)")
            measure_throughput(stack.enter_context(Engine(project_directory)))


if __name__ == "__main__":
    main()
