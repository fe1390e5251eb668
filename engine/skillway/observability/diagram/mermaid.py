"""Rendering a diagram as a Mermaid flowchart."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from skillway.observability.diagram.model import COLOURS, Node, Section

_UNSAFE_CHARACTER = re.compile(r"[^\w ,.()·-]")


def render_mermaid(sections: list[Section]) -> str:
    builder = _FlowchartBuilder()
    lines = [line for section in sections for line in builder.render_section(section)]
    for shade, ids in builder.ids_by_shade.items():
        fill, stroke = COLOURS[shade]
        lines.append(f"classDef {shade} fill:{fill},stroke:{stroke},color:#0f172a")
        lines.append(f"class {','.join(ids)} {shade}")
    return "\n".join(["flowchart TD", *_indent_lines(lines)])


class _FlowchartBuilder:
    def __init__(self) -> None:
        self.ids_by_shade: dict[str, list[str]] = defaultdict(list)
        self._id_counts: Counter[str] = Counter()

    def _allocate_id(self, path: str, shade: str | None = None) -> str:
        # The prefix prevents a step named `end` or `class` from being parsed as a keyword.
        node_id = "s_" + re.sub(r"[^A-Za-z0-9]+", "_", path).strip("_")
        self._id_counts[node_id] += 1
        node_id += f"__{self._id_counts[node_id]}" if self._id_counts[node_id] > 1 else ""
        if shade:
            self.ids_by_shade[shade].append(node_id)
        return node_id

    def render_section(self, section: Section) -> list[str]:
        ids = {node.path: self._allocate_id(node.path, node.shade) for node in section.nodes}
        lines = [line for node in section.nodes for line in self._render_node(node, ids[node.path])]
        lines += [f"{ids[source]} --> {ids[n.path]}" for n in section.nodes for source in n.after]
        if section.caption is None:
            return lines
        header = f"subgraph {self._allocate_id('section')}[{_quote_label(section.caption)}]"
        return [header, *_indent_lines(lines), "end"]

    def _render_node(self, node: Node, node_id: str) -> Iterator[str]:
        if node.sections:
            title = " · ".join(filter(None, [node.label, *node.marks, node.status_label]))
            yield f"subgraph {node_id}[{_quote_label(title)}]"
            for child in node.sections:
                yield from _indent_lines(self.render_section(child))
            yield "end"
        else:
            yield f"{node_id}[{_quote_label(node.label, node.detail, node.status_label)}]"
        for branch in node.branches:
            branch_id = self._allocate_id(branch.path, branch.shade)
            errors, label = _quote_label(branch.error_label), _quote_label(branch.label)
            yield f"{node_id} -.->|{errors}| {branch_id}([{label}])"


def _indent_lines(lines: list[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def _quote_label(*lines: str) -> str:
    escaped = (_UNSAFE_CHARACTER.sub(lambda m: f"#{ord(m[0])};", line) for line in lines if line)
    return '"' + "<br>".join(escaped) + '"'
