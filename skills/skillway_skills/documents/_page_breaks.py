"""Continuation of a table across a page break."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from skillway_skills.documents._columns import Columns
from skillway_skills.documents._headers import has_header
from skillway_skills.documents._lines import Line, flatten_phrases, group_lines
from skillway_skills.documents._page import Cells, DetectedTable, Page, TextBox, get_bounding_box
from skillway_skills.documents._rows import build_body_rows
from skillway_skills.documents._text_patterns import is_numeric, is_value
from skillway_skills.documents._unruled import strip_header_and_footer

#: A split table ends and resumes within this fraction of the page height from the page edge.
_EDGE_FRACTION = 0.25
_MAX_ROW_GAP = 3.0


class OpenTable(NamedTuple):
    """A table that reaches the bottom of its page and may continue on the next."""

    table: DetectedTable
    page_header: str


def detect_open_table(
    table: DetectedTable, page: Page, phrases: Sequence[TextBox]
) -> OpenTable | None:
    is_at_bottom = table.box.bottom > (1 - _EDGE_FRACTION) * page.height
    return OpenTable(table, _get_page_header(group_lines(phrases), page)) if is_at_bottom else None


def find_continuation(
    open_table: OpenTable, page: Page, phrases: Sequence[TextBox], first: DetectedTable | None
) -> DetectedTable | None:
    """Return the rows that continue `open_table`, if any. `first` is the first table on `page`."""
    previous, lines = open_table.table, group_lines(phrases)
    has_new_page_header = _get_page_header(lines, page) not in ("", open_table.page_header)
    lines = strip_header_and_footer(lines, page)
    if not lines or lines[0].top > _EDGE_FRACTION * page.height:
        return None
    if first and first.box.top > lines[0].bottom:
        first = None
    if first and has_new_page_header and has_header(first.cells):
        return None
    if first and len(first.dividers) == len(previous.dividers):
        if rows := _strip_repeated_header(first.cells, previous.cells):
            return first._replace(cells=rows)
        if not has_header(first.cells):
            return first
    # One or two rows are not detected as a table, and empty columns change the column count.
    columns = Columns(previous.dividers)
    matching = _take_matching_lines(lines, columns, previous.cells)
    if not matching or len(columns.get_occupied(matching[0])) < 2:
        return None
    has_values = any(is_value(phrase.text) for phrase in matching[0].phrases)
    if first and (not has_values or first.box.bottom > matching[-1].bottom + 2 * matching[-1].size):
        return None
    rows = build_body_rows(matching, columns, page)
    rows = rows[1:] if rows[0] == previous.cells[0] else rows
    return DetectedTable(get_bounding_box(flatten_phrases(matching)), rows, previous.dividers)


def _get_page_header(lines: list[Line], page: Page) -> str:
    """Return the letters of the page header, which excludes any page number."""
    has_page_header = lines and lines[0] not in strip_header_and_footer(lines, page)
    return "".join(filter(str.isalpha, lines[0].text)) if has_page_header else ""


def _strip_repeated_header(cells: Cells, previous_cells: Cells) -> Cells:
    """Return `cells` without the header that it shares with `previous_cells`, or [] if none."""
    if cells[0] != previous_cells[0]:
        return []
    has_second_level = cells[1:2] == previous_cells[1:2] and not all(cells[0])
    return cells[2 if has_second_level else 1 :]


def _take_matching_lines(lines: list[Line], columns: Columns, previous_cells: Cells) -> list[Line]:
    """Return the leading `lines` that fit `columns` and are numeric in its numeric columns."""
    numeric_columns = {
        index
        for index, column in enumerate(zip(*previous_cells[1:][-20:], strict=True))
        if all(is_numeric(cell) for cell in column if cell)
    }
    matching: list[Line] = []
    for line in map(columns.split_phrases, lines):
        spans = [columns.get_span(phrase) for phrase in line.phrases]
        text_columns = {
            s[0] for s, p in zip(spans, line.phrases, strict=True) if not is_numeric(p.text)
        }
        if [phrase.text for phrase in line.phrases] == list(filter(None, previous_cells[0])):
            text_columns = set()
        max_gap = _MAX_ROW_GAP if line.phrases[1:] else 0.6
        is_distant = matching and matching[-1].get_gap_to(line) > max_gap
        if is_distant or text_columns & numeric_columns or any(len(span) > 1 for span in spans):
            break
        matching.append(line)
    return matching
