"""Microsoft Agent Framework. It has no SQLite store, and writes its checkpoints as files, unsynced.

It checkpoints once per superstep, so an interrupted fan-out repeats all of its items.
"""

import asyncio
from typing import Never

from agent_framework import (
    Executor,
    FileCheckpointStorage,
    WorkflowBuilder,
    WorkflowContext,
    handler,
)


class Step(Executor):
    """Sends `n + 1` to the next executor, or yields it as the output if it equals `final_value`."""

    final_value = None

    @handler
    async def add_one(self, n: int, ctx: WorkflowContext[int, int]) -> None:
        await (ctx.yield_output if n + 1 == self.final_value else ctx.send_message)(n + 1)


class FanIn(Executor):
    @handler
    async def sum_inputs(self, branches: list[int], ctx: WorkflowContext[Never, int]) -> None:
        await ctx.yield_output(sum(branches) + 1)


class FanOut(Executor):
    @handler
    async def send_items(self, size: int, ctx: WorkflowContext[int]) -> None:
        for n in range(size):
            await ctx.send_message(n)


class ItemStep(Executor):
    @handler
    async def add_one(self, n: int, ctx: WorkflowContext[Never, int]) -> None:
        await ctx.yield_output(n + 1)


class Broadcast(Executor):
    @handler
    async def forward_message(self, n: int, ctx: WorkflowContext[int]) -> None:
        await ctx.send_message(n)


class SleepStep(Executor):
    @handler
    async def sleep_and_add_one(self, _: int, ctx: WorkflowContext[Never, int]) -> None:
        await asyncio.sleep(0.05)
        await ctx.yield_output(int(self.id) + 1)


def create_builder(start, durable):
    storage = FileCheckpointStorage("checkpoints") if durable else None
    return WorkflowBuilder(
        10**6, start_executor=start, checkpoint_storage=storage, output_from="all"
    )


def create_runner(graph, message, reduce_outputs):
    workflow = graph.build()

    async def run_workflow():
        return reduce_outputs((await workflow.run(message)).get_outputs())

    return run_workflow


def build_chain(size, durable):
    """Loop over two executors, which is faster here than a linear chain of `size` executors."""
    first, second = Step("first"), Step("second")
    first.final_value = second.final_value = size
    return create_runner(
        create_builder(first, durable).add_edge(first, second).add_edge(second, first), 0, sum
    )


def build_foreach(size, durable):
    fan_out = FanOut("spread")
    return create_runner(
        create_builder(fan_out, durable).add_edge(fan_out, ItemStep("item")), size, sorted
    )


def build_durable_chain(size):
    return build_chain(size, durable=True)


build_durable_sync_chain = build_durable_chain


def build_durable_foreach(size):
    return build_foreach(size, durable=True)


def build_durable_diamond(_size):
    top, branches = Step("top"), [Step(name) for name in "abc"]
    graph = create_builder(top, durable=True).add_fan_out_edges(top, branches)
    return create_runner(graph.add_fan_in_edges(branches, FanIn("bottom")), 0, sum)


def build_durable_waits(size):
    """An executor handles one message at a time, so create one executor per wait."""
    start, waits = Broadcast("start"), [SleepStep(str(n)) for n in range(size)]
    return create_runner(
        create_builder(start, durable=True).add_fan_out_edges(start, waits), 0, sorted
    )


def build_memory_chain(size):
    return build_chain(size, durable=False)


def build_memory_foreach(size):
    return build_foreach(size, durable=False)
