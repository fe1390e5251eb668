"""Rendering a workflow as terminal text, Mermaid, SVG, or layout data for the web page."""

from __future__ import annotations

from skillway.common.values import JsonObject
from skillway.observability.diagram.layout import compute_layout
from skillway.observability.diagram.mermaid import render_mermaid
from skillway.observability.diagram.model import Section
from skillway.observability.diagram.svg import render_svg
from skillway.observability.diagram.text import render_text


class Diagram:
    def __init__(self, name: str, sections: list[Section], status_label: str | None = None) -> None:
        self.name, self._sections = name, sections
        self.title = f"{name}: {status_label}" if status_label else name

    def render_lines(self) -> list[tuple[str, str | None]]:
        """Return each line of terminal output with its step's `shade` (a key of `COLOURS`)."""
        return [(self.title, None), *render_text(self._sections)]

    def text(self) -> str:
        return "\n".join(line for line, _ in self.render_lines())

    def mermaid(self) -> str:
        return render_mermaid(self._sections)

    def svg(self) -> str:
        return render_svg(self.title, compute_layout(self._sections))

    def to_dict(self) -> JsonObject:
        """Coordinates are absolute, in pixels. A parent node precedes its children."""
        layout = compute_layout(self._sections)
        return {
            "name": self.name,
            "width": layout.width,
            "height": layout.height,
            "nodes": [box.to_dict() for box in layout.boxes],
            "edges": [edge.to_dict() for edge in layout.edges],
            "captions": [{"text": text, "x": x, "y": y} for text, x, y in layout.captions],
        }
