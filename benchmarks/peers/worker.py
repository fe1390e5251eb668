"""Run one workload of one framework in the working directory: worker.py MODULE BUILDER SIZE [once]

BUILDER builds the graph, untimed, and returns a function or coroutine function that runs it once.
Each step adds one, so a chain returns SIZE, a fan-out the numbers 1 to SIZE, and the diamond (one
step, three parallel steps, and one step on their sum) returns 7.

For each line on stdin, the worker runs one round and prints the mean seconds per run.
"""

import asyncio
import socket
import sys
import time
from importlib import import_module

MIN_ROUND_SECONDS = 0.2


def block_network(*_arguments, **_options):
    raise OSError("a benchmark may not use the network")


def get_expected_result(builder_name, size):
    if builder_name.endswith("chain"):
        return size
    return 7 if builder_name.endswith("diamond") else list(range(1, size + 1))


def measure_round(run_workflow, expected, min_seconds):
    """Return the mean seconds per run. All runs share one coroutine, to exclude loop startup."""

    async def time_run():
        start_time = time.perf_counter()
        result = await run_workflow() if is_async else run_workflow()
        seconds = time.perf_counter() - start_time
        if result != expected:
            sys.exit(f"expected {str(expected)[:200]}, got {str(result)[:200]}")
        return seconds

    async def measure_mean():
        total_seconds, run_count = await time_run(), 1
        while total_seconds < min_seconds:
            total_seconds, run_count = total_seconds + await time_run(), run_count + 1
        return total_seconds / run_count

    if is_async := asyncio.iscoroutinefunction(run_workflow):
        return asyncio.get_event_loop().run_until_complete(measure_mean())
    try:
        measure_mean().send(None)
    except StopIteration as stop:
        return stop.value


def main(module_name, builder_name, size, once=None):
    socket.socket.connect = socket.socket.connect_ex = socket.getaddrinfo = block_network
    asyncio.set_event_loop(asyncio.new_event_loop())
    run_workflow = getattr(import_module(module_name), builder_name)(int(size))
    expected = get_expected_result(builder_name, int(size))
    if once:
        measure_round(run_workflow, expected, 0)
        return
    print("built", flush=True)
    for _ in sys.stdin:
        print(measure_round(run_workflow, expected, MIN_ROUND_SECONDS), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
