"""Rendering a diagram for a terminal. Each edge is a vertical lane, as in `git log --graph`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import TypeAlias

from skillway.common.formatting import truncate_list
from skillway.observability.diagram.model import Node, Section

#: A line's text and its step's shade.
Line: TypeAlias = tuple[str, str | None]

#: More lanes are unreadable, so each step lists its dependencies by name instead.
_MAX_LANES = 8
_MAX_LISTED_DEPENDENCIES = 6


def render_text(sections: list[Section]) -> list[Line]:
    lines: list[Line] = []
    for section in sections:
        lines += [(f"{section.caption}:", None)] if section.caption else []
        lines += _render_lanes(section) or _render_list(section)
    return lines


def _render_node(node: Node, suffix: str = "") -> Iterator[Line]:
    status_label = node.status_label and f"[{node.status_label}]"
    yield "  ".join(filter(None, [node.label, node.detail, suffix, status_label])), node.shade
    yield from ((f"  {text}", shade) for text, shade in render_text(node.sections))
    for branch in node.branches:
        branch_status = f"  [{branch.status}]" if branch.status else ""
        yield f"  ↳ on {branch.error_label}: {branch.label}{branch_status}", branch.shade


def _render_list(section: Section) -> list[Line]:
    lines = []
    for node in section.nodes:
        ids = (path.rpartition("/")[2] for path in section.direct_dependencies[node.path])
        names = truncate_list(ids, _MAX_LISTED_DEPENDENCIES)
        node_lines = enumerate(_render_node(node, f"after {', '.join(names)}" if names else ""))
        lines += [(f"{' ' if index else '●'} {text}", shade) for index, (text, shade) in node_lines]
    return lines


def _render_lanes(section: Section) -> list[Line] | None:
    dependents: dict[str, list[str]] = defaultdict(list)
    for path, dependencies in section.direct_dependencies.items():
        for dependency in dependencies:
            dependents[dependency].append(path)
    lanes: list[str | None] = []
    rows: list[tuple[str, Line]] = []

    def allocate_lane(target: str, after: int = -1) -> int:
        free = (n for n, lane in enumerate(lanes) if lane is None and n > after)
        index = next(free, len(lanes))
        lanes[index : index + 1] = [target]
        return index

    def draw_row(symbols: dict[int, str]) -> str:
        first, last = min(symbols, default=0), max(symbols, default=0)
        return "".join(
            symbols.get(n, "│" if lane else "─" if first < n < last else " ")
            + ("─" if first <= n < last else " ")
            for n, lane in enumerate(lanes)
        )

    for node in section.nodes:
        incoming = [n for n, lane in enumerate(lanes) if lane == node.path]
        column, *merged = incoming or [allocate_lane(node.path)]
        if merged:
            symbols = {column: "├", **dict.fromkeys(merged, "┴"), merged[-1]: "╯"}
            rows.append((draw_row(symbols), ("", None)))
        lanes = [None if n in merged else lane for n, lane in enumerate(lanes)]
        heading, *details = _render_node(node)
        rows.append((draw_row({column: "●"}), heading))
        lanes[column], targets = next(iter(dependents[node.path]), None), dependents[node.path][1:]
        rows += [(draw_row({}), line) for line in details]
        if len(lanes) + len(targets) > 4 * _MAX_LANES:
            return None
        if forks := [allocate_lane(target, column) for target in targets]:
            symbols = {column: "├", **dict.fromkeys(forks, "┬"), forks[-1]: "╮"}
            rows.append((draw_row(symbols), ("", None)))
    width = 2 * len(lanes)
    lines = [(f"{graph:<{width}}{text}".rstrip(), shade) for graph, (text, shade) in rows]
    return lines if len(lanes) <= _MAX_LANES else None
