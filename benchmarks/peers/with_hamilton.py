"""Hamilton, which calls functions inline, with no timeout and no journal."""

import sys
from importlib import import_module
from pathlib import Path

from hamilton import driver
from hamilton.execution.executors import SynchronousLocalTaskExecutor

FOREACH = """
from hamilton.htypes import Collect, Parallelizable

def item(numbers: list) -> Parallelizable[int]:
    yield from numbers

def step(item: int) -> int:
    return item + 1

def results(step: Collect[int]) -> list:
    return list(step)
"""


def create_builder(source):
    Path("flow.py").write_text(source)
    sys.path.append(str(Path.cwd()))
    return driver.Builder().with_modules(import_module("flow"))


def build_memory_chain(size):
    # Hamilton traverses the chain recursively.
    sys.setrecursionlimit(10 * size + 1000)
    steps = (f"def s{n + 1}(s{n}: int) -> int:\n    return s{n} + 1\n" for n in range(size))
    flow, output_name = create_builder("".join(steps)).build(), f"s{size}"
    return lambda: flow.execute([output_name], inputs={"s0": 0})[output_name]


def build_memory_foreach(size):
    dynamic_builder = create_builder(FOREACH).enable_dynamic_execution(allow_experimental_mode=True)
    flow = dynamic_builder.with_remote_executor(SynchronousLocalTaskExecutor()).build()
    return lambda: flow.execute(["results"], inputs={"numbers": list(range(size))})["results"]
