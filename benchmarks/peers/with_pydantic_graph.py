"""pydantic-graph's builder API, which has no persistence."""

from itertools import pairwise

from pydantic_graph import GraphBuilder, reduce_list_append


async def add_one(ctx):
    return ctx.inputs + 1


def build_memory_chain(size):
    builder = GraphBuilder(input_type=int, output_type=int)
    steps = [builder.step(add_one, node_id=f"s{n}") for n in range(size)]
    for source, destination in pairwise([builder.start_node, *steps, builder.end_node]):
        builder.add_edge(source, destination)
    graph = builder.build()

    async def run_graph():
        return await graph.run(inputs=0)

    return run_graph


def build_memory_foreach(size):
    builder = GraphBuilder(input_type=list, output_type=list)
    item, results = builder.step(add_one), builder.join(reduce_list_append, initial_factory=list)
    builder.add_mapping_edge(builder.start_node, item)
    builder.add_edge(item, results)
    builder.add_edge(results, builder.end_node)
    graph = builder.build()

    async def run_graph():
        return sorted(await graph.run(inputs=list(range(size))))

    return run_graph
