"""Layered (Sugiyama) graph layout, with each group as a box around its steps."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean

from skillway.common.values import JsonObject
from skillway.observability.diagram.model import Node, Section

NODE_WIDTH, HEADER_HEIGHT, BRANCH_HEIGHT, CAPTION_HEIGHT, PADDING = 236, 54, 24, 22, 14
_LAYER_GAP, _NODE_GAP = 40, 22
#: A layer with more steps than this is laid out as a column.
_MAX_ROW_SIZE = 6
_SWEEP_COUNT = 4
_NODE_FIELDS = "path label body effect marks detail after status confidence tag shade"


@dataclass
class Box:
    node: Node
    parent: str | None
    width: float
    height: float
    x: float = 0
    y: float = 0

    def get_branch_top(self, index: int) -> float:
        """Fallback branches are the rows at the bottom of the box."""
        return self.y + self.height - BRANCH_HEIGHT * (len(self.node.branches) - index)

    def to_dict(self) -> JsonObject:
        node, branches = self.node, []
        for index, branch in enumerate(node.branches):
            row = {"y": round(self.get_branch_top(index), 1), "height": BRANCH_HEIGHT}
            branches.append(branch.to_dict() | {"label": branch.label} | row)
        fields = {name: getattr(node, name) for name in _NODE_FIELDS.split()}
        fields |= {"parent": self.parent, "is_group": bool(node.sections)}
        bounds = {name: round(getattr(self, name), 1) for name in ("x", "y", "width", "height")}
        return fields | bounds | {"branches": branches}


@dataclass
class Edge:
    source: str
    target: str
    points: list[tuple[float, float]]
    is_horizontal: bool

    @property
    def curve(self) -> str:
        """The SVG path data."""
        commands = ["M{:.1f},{:.1f}".format(*self.points[0])]
        for (x, y), (u, v) in pairwise(self.points):
            middle = (x + u) / 2 if self.is_horizontal else (y + v) / 2
            controls = (middle, y, middle, v) if self.is_horizontal else (x, middle, u, middle)
            commands.append("C{:.1f},{:.1f} {:.1f},{:.1f} {:.1f},{:.1f}".format(*controls, u, v))
        return " ".join(commands)

    def to_dict(self) -> JsonObject:
        points = [[round(x, 1), round(y, 1)] for x, y in self.points]
        return {"source": self.source, "target": self.target, "points": points, "curve": self.curve}


@dataclass
class Layout:
    width: float = 0
    height: float = 0
    boxes: list[Box] = field(default_factory=list)
    edges: list[Edge] = field(default_factory=list)
    #: The text and the x and y of its centre.
    captions: list[tuple[str, float, float]] = field(default_factory=list)

    def merge_at(self, other: Layout, dx: float, dy: float) -> None:
        for box in other.boxes:
            box.x, box.y = box.x + dx, box.y + dy
        for edge in other.edges:
            edge.points = [(x + dx, y + dy) for x, y in edge.points]
        self.boxes += other.boxes
        self.edges += other.edges
        self.captions += [(text, x + dx, y + dy) for text, x, y in other.captions]


def compute_layout(sections: list[Section], parent: str | None = None) -> Layout:
    """Stack `sections` vertically."""
    children = [_LayeredGraph(section, parent).build_layout() for section in sections]
    layout = Layout(max(child.width for child in children) + 2 * PADDING, 0 if parent else PADDING)
    for section, child in zip(sections, children, strict=True):
        if section.caption:
            centre = layout.width / 2, layout.height + CAPTION_HEIGHT / 2
            layout.captions.append((section.caption, *centre))
            layout.height += CAPTION_HEIGHT
        layout.merge_at(child, (layout.width - child.width) / 2, layout.height)
        layout.height += child.height + PADDING
    return layout


@dataclass(eq=False)
class _Vertex:
    """A step in a layer or, with zero size, a dummy vertex of an edge that crosses the layer."""

    layer: int
    breadth: float = 0
    depth: float = 0
    centre: float = 0
    predecessors: list[_Vertex] = field(default_factory=list)
    successors: list[_Vertex] = field(default_factory=list)


class _LayeredGraph:
    def __init__(self, section: Section, parent: str | None) -> None:
        self._dependencies = section.direct_dependencies
        self._child_layouts = {
            n.path: compute_layout(n.sections, n.path) for n in section.nodes if n.sections
        }
        self._boxes = {node.path: self._create_box(node, parent) for node in section.nodes}
        self._layers: dict[int, list[_Vertex]] = defaultdict(list)
        self._vertices: dict[str, _Vertex] = {}
        for path, dependencies in self._dependencies.items():
            vertex = _Vertex(1 + max((self._vertices[d].layer for d in dependencies), default=-1))
            self._vertices[path] = vertex
            self._layers[vertex.layer].append(vertex)
        max_layer_size = max(map(len, self._layers.values()))
        self._is_horizontal = max_layer_size > max(_MAX_ROW_SIZE, len(self._layers))
        for path, vertex in self._vertices.items():
            box = self._boxes[path]
            vertex.breadth, vertex.depth = self._orient_pair(box.width, box.height)

    def _create_box(self, node: Node, parent: str | None) -> Box:
        child = self._child_layouts.get(node.path, Layout(NODE_WIDTH))
        height = HEADER_HEIGHT + child.height + BRANCH_HEIGHT * len(node.branches)
        return Box(node, parent, child.width, height)

    def _orient_pair(self, breadth: float, depth: float) -> tuple[float, float]:
        return (depth, breadth) if self._is_horizontal else (breadth, depth)

    def _route_edge(self, source: str, target: str) -> list[_Vertex]:
        first, last = self._vertices[source], self._vertices[target]
        route = [first, *map(_Vertex, range(first.layer + 1, last.layer)), last]
        for vertex in route[1:-1]:
            self._layers[vertex.layer].append(vertex)
        for upper, lower in pairwise(route):
            upper.successors.append(lower)
            lower.predecessors.append(upper)
        return route

    def build_layout(self) -> Layout:
        edges = [(s, t) for t, sources in self._dependencies.items() for s in sources]
        routes = {edge: self._route_edge(*edge) for edge in edges}
        layers = [self._layers[index] for index in range(len(self._layers))]
        for sweep in range(2 * _SWEEP_COUNT + 1):
            for layer in reversed(layers) if sweep % 2 else layers:
                _position_layer(
                    layer, [v.successors if sweep % 2 else v.predecessors for v in layer]
                )
        vertices = [vertex for layer in layers for vertex in layer]
        left = min(vertex.centre - vertex.breadth / 2 for vertex in vertices)
        right = max(vertex.centre + vertex.breadth / 2 for vertex in vertices)
        gap, tops, bottoms = _LAYER_GAP * (1 + self._is_horizontal), list[float](), list[float]()
        for layer in layers:
            tops.append(bottoms[-1] + gap if bottoms else 0)
            bottoms.append(tops[-1] + max(vertex.depth for vertex in layer))
        layout = Layout(*self._orient_pair(right - left, bottoms[-1]))
        for path, box in self._boxes.items():
            vertex = self._vertices[path]
            offset = vertex.centre - vertex.breadth / 2 - left
            box.x, box.y = self._orient_pair(offset, tops[vertex.layer])
            layout.boxes.append(box)
            layout.merge_at(self._child_layouts.get(path, Layout()), box.x, box.y + HEADER_HEIGHT)
        for endpoints, (first, *dummies, last) in routes.items():
            waypoints = [(first, tops[first.layer] + first.depth), (first, bottoms[first.layer])]
            waypoints += [(v, bounds[v.layer]) for v in dummies for bounds in (tops, bottoms)]
            waypoints.append((last, tops[last.layer]))
            points = dict.fromkeys(self._orient_pair(v.centre - left, y) for v, y in waypoints)
            layout.edges.append(Edge(*endpoints, list(points), self._is_horizontal))
        return layout


def _position_layer(layer: list[_Vertex], neighbours: list[list[_Vertex]]) -> None:
    """Move each vertex as close to its neighbours' barycentre as is possible without overlap."""
    barycentres = {
        vertex: fmean(other.centre for other in others) if others else vertex.centre
        for vertex, others in zip(layer, neighbours, strict=True)
    }
    layer.sort(key=barycentres.__getitem__)
    boundary = float("-inf")
    for vertex in layer:
        vertex.centre = max(barycentres[vertex], boundary + vertex.breadth / 2)
        boundary = vertex.centre + vertex.breadth / 2 + _NODE_GAP
    mean_shift = fmean(vertex.centre - barycentres[vertex] for vertex in layer)
    for vertex in layer:
        vertex.centre -= mean_shift
