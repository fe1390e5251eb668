"""Sort a graph's steps topologically and report dependency cycles."""

from __future__ import annotations

from graphlib import CycleError, TopologicalSorter

from skillway.language.findings import FindingCollector
from skillway.language.plan import Step, StepGraph


def sort_steps(graph: StepGraph, findings: FindingCollector) -> list[Step]:
    """Return the steps in dependency order. The members of a cycle stay in source order."""
    # A self-dependency is reported at the reference, by `find_step`.
    edges = {name: [d for d in deps if d != name] for name, deps in graph.dependencies.items()}
    try:
        return [graph.steps[name] for name in TopologicalSorter(edges).static_order()]
    except CycleError:
        return _report_cycles(graph, findings)


def _report_cycles(graph: StepGraph, findings: FindingCollector) -> list[Step]:
    import networkx

    digraph = graph.to_networkx()
    components = networkx.condensation(digraph)
    index_by_name = {name: index for index, name in enumerate(graph.steps)}
    ordered: list[str] = []
    for component in reversed(list(networkx.topological_sort(components))):
        members = sorted(components.nodes[component]["members"], key=index_by_name.__getitem__)
        ordered += members
        if len(members) > 1:
            first = members[0]
            second = next(name for name in graph.dependencies[first] if name in members[1:])
            cycle = " -> ".join([first, *networkx.shortest_path(digraph, second, first)])
            message = f"these steps form a dependency cycle: {cycle}; remove one of the references"
            findings.add_error(graph.steps[first].location, "cycle", message)
    return [graph.steps[name] for name in ordered]
