"""Haystack's pipeline. It has no foreach, so the benchmark adds one component per item."""

from haystack import Pipeline, component
from haystack.core.component.types import GreedyVariadic


@component
class Step:
    @component.output_types(n=int)
    def run(self, n: int):
        return {"n": n + 1}


@component
class LoopEntry:
    @component.output_types(n=int)
    def run(self, n: GreedyVariadic[int]):
        return {"n": n[0] + 1}


@component
class LoopCondition:
    def __init__(self, final_value):
        self.final_value = final_value

    @component.output_types(again=int, done=int)
    def run(self, n: int):
        return {"again" if n + 1 < self.final_value else "done": n + 1}


def build_memory_chain(size):
    """Loop over two components, which is faster here than a linear chain of `size` components."""
    pipeline = Pipeline(max_runs_per_component=size)
    pipeline.add_component("first", LoopEntry())
    pipeline.add_component("second", LoopCondition(size))
    pipeline.connect("first.n", "second.n")
    pipeline.connect("second.again", "first.n")
    return lambda: pipeline.run({"first": {"n": 0}})["second"]["done"]


def build_memory_foreach(size):
    pipeline, inputs = Pipeline(), {f"s{n}": {"n": n} for n in range(size)}
    for name in inputs:
        pipeline.add_component(name, Step())

    def run_pipeline():
        outputs = pipeline.run(inputs)
        return [outputs[name]["n"] for name in inputs]

    return run_pipeline
