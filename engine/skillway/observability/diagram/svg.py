"""Rendering a diagram as a self-contained SVG, with no script, font or external file."""

from __future__ import annotations

import re
from collections.abc import Iterator
from html import escape

from skillway.observability.diagram.layout import BRANCH_HEIGHT, PADDING, Box, Layout
from skillway.observability.diagram.model import COLOURS

_TITLE_HEIGHT = 34
_TEXT_COLOUR, _MUTED_COLOUR = "#0f172a", "#475569"
_ARROW_MARKER = (
    '<defs><marker id="arrow" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="6" '
    f'markerHeight="6" orient="auto"><path d="M0,0 L8,4 L0,8 z" fill="{_MUTED_COLOUR}"/>'
    "</marker></defs>"
)


def render_svg(title: str, layout: Layout) -> str:
    width, height = max(layout.width, 9 * len(title) + 2 * PADDING), layout.height + _TITLE_HEIGHT
    elements = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 {-_TITLE_HEIGHT} {width:.0f} '
        f'{height:.0f}" width="{width:.0f}" height="{height:.0f}" font-family="sans-serif" '
        'role="img">',
        f"<title>{_escape_xml(title)}</title>{_ARROW_MARKER}",
        f'<rect y="{-_TITLE_HEIGHT}" width="100%" height="100%" fill="#ffffff"/>',
        _render_text(title, PADDING, -10, width, 14, 'font-weight="600"', _TEXT_COLOUR),
        *(element for box in layout.boxes for element in _render_box(box)),
        *(
            f'<path d="{edge.curve}" fill="none" stroke="{_MUTED_COLOUR}" stroke-width="1.4" '
            'marker-end="url(#arrow)"/>'
            for edge in layout.edges
        ),
        *(
            _render_text(text, x, y + 4, 230, 11, 'text-anchor="middle" font-style="italic"')
            for text, x, y in layout.captions
        ),
    ]
    return "\n".join([*elements, "</svg>"])


def _render_box(box: Box) -> Iterator[str]:
    node, (fill, stroke) = box.node, COLOURS[box.node.shade]
    left, max_width = box.x + 12, box.width - 24
    path, detail = _escape_xml(node.path), _escape_xml(node.detail)
    yield f'<g data-step="{path}"><title>{path}: {detail}</title>'
    yield (
        f'<rect x="{box.x:.1f}" y="{box.y:.1f}" width="{box.width:.1f}" '
        f'height="{box.height:.1f}" rx="8" stroke="{stroke}" stroke-width="1.4" '
        f'fill="{fill}" fill-opacity="{0.35 if node.sections else 1}"/>'
    )
    status, y = node.status_label, box.y + 22
    label_width = max_width - 6.5 * len(status)
    yield _render_text(node.label, left, y, label_width, 14, 'font-weight="600"', _TEXT_COLOUR)
    if status:
        right = left + max_width
        yield _render_text(status, right, y, max_width, 11, 'text-anchor="end"', _TEXT_COLOUR)
    yield _render_text(node.detail, left, box.y + 41, max_width, 11)
    for index, branch in enumerate(node.branches):
        top, shade = box.get_branch_top(index), branch.shade
        colour, weight = (COLOURS[shade][1], 700) if shade else (_MUTED_COLOUR, 400)
        yield f"<g><title>on {_escape_xml(branch.error_label)}</title>"
        divider = f"M{box.x:.1f},{top:.1f} h{box.width:.1f}"
        yield f'<path d="{divider}" stroke="{stroke}" stroke-dasharray="3 3"/>'
        label, style = f"↳ {branch.label} on {branch.error_label}", f'font-weight="{weight}"'
        yield _render_text(label, left, top + BRANCH_HEIGHT - 8, max_width, 11, style, colour)
        yield "</g>"
    yield "</g>"


def _render_text(
    text: str,
    x: float,
    y: float,
    max_width: float,
    font_size: int,
    attributes: str = "",
    colour: str = _MUTED_COLOUR,
) -> str:
    char_width = 0.56 if text.replace("·", "").replace("↳", "").isascii() else 1
    max_length = max(2, int(max_width / (font_size * char_width)))
    content = _escape_xml(text if len(text) <= max_length else text[: max_length - 1] + "…")
    style = f'font-size="{font_size}" fill="{colour}" {attributes}'
    return f'<text x="{x:.1f}" y="{y:.1f}" {style}>{content}</text>'


def _escape_xml(text: str) -> str:
    return escape(re.sub(r"[\x00-\x1f\ud800-\udfff\ufffe\uffff]", " ", text))
