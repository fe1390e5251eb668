"""LangGraph's graph API, which saves each step before the next with `durability="sync"`.

A chain is one node in a loop, which is faster here than a thousand nodes.
"""

import asyncio
import operator
import sqlite3
from itertools import count
from typing import Annotated, TypedDict

from langgraph.graph import END, START, StateGraph
from langgraph.types import Send

PRAGMAS = "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL"


class State(TypedDict):
    n: int
    results: Annotated[list, operator.iadd]


def add_one(state):
    return {"n": state["n"] + 1}


def process_item(state):
    return {"results": [state["n"] + 1]}


async def sleep_and_process_item(state):
    await asyncio.sleep(0.05)
    return process_item(state)


def generate_invoke_arguments(durable):
    for thread_id in count():
        config = {"configurable": {"thread_id": str(thread_id)}, "recursion_limit": 10**6}
        options = {"durability": "sync"} if durable else {}
        yield {"input": {"n": 0, "results": []}, "config": config, **options}


def create_runner(graph, durable):
    saver, invoke_arguments = None, generate_invoke_arguments(durable)
    if durable:
        from langgraph.checkpoint.sqlite import SqliteSaver

        connection = sqlite3.connect("checkpoints.sqlite", check_same_thread=False)
        connection.executescript(PRAGMAS)
        saver = SqliteSaver(connection)
    compiled = graph.compile(saver)

    def run_graph():
        state = compiled.invoke(**next(invoke_arguments))
        return state["results"] or state["n"]

    return run_graph


def build_chain(size):
    graph = StateGraph(State).add_node("step", add_one).add_edge(START, "step")
    return graph.add_conditional_edges("step", lambda state: "step" if state["n"] < size else END)


def build_fan_out(size, node):
    graph = StateGraph(State).add_node("item", node)
    return graph.add_conditional_edges(
        START, lambda _: [Send("item", {"n": n}) for n in range(size)]
    )


def build_durable_chain(size):
    return create_runner(build_chain(size), durable=True)


build_durable_sync_chain = build_durable_chain


def build_durable_foreach(size):
    return create_runner(build_fan_out(size, process_item), durable=True)


def build_durable_diamond(_size):
    class Diamond(State):
        total: Annotated[int, operator.add]

    graph = StateGraph(Diamond).add_node("top", add_one).add_edge(START, "top")
    for name in "abc":
        graph.add_node(name, lambda state: {"total": state["n"] + 1}).add_edge("top", name)
    graph.add_node("bottom", lambda state: {"n": state["total"] + 1})
    return create_runner(graph.add_edge(list("abc"), "bottom"), durable=True)


def build_durable_waits(size):
    import aiosqlite
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

    async def compile_graph():
        connection = await aiosqlite.connect("checkpoints.sqlite")
        await connection.executescript(PRAGMAS)
        return build_fan_out(size, sleep_and_process_item).compile(AsyncSqliteSaver(connection))

    compiled, invoke_arguments = (
        asyncio.get_event_loop().run_until_complete(compile_graph()),
        generate_invoke_arguments(durable=True),
    )

    async def run_graph():
        return (await compiled.ainvoke(**next(invoke_arguments)))["results"]

    return run_graph


def build_memory_chain(size):
    return create_runner(build_chain(size), durable=False)


def build_memory_foreach(size):
    return create_runner(build_fan_out(size, process_item), durable=False)
