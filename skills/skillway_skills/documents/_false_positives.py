"""Rejection of aligned text that is not a table: lists, contents, formulas and chart labels."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise
from statistics import median

from skillway_skills.documents._columns import Columns
from skillway_skills.documents._lines import Line, flatten_phrases
from skillway_skills.documents._page import Cells, TextBox
from skillway_skills.documents._text_patterns import is_list_marker, is_numeric, is_sentence

_FORMULA_PATTERN = re.compile(r"[\x00-\x1f{}|∑∫]| = |=$|;$")
_TICK_PATTERN = re.compile(r"[$€£]?(-?\d[\d,]*(?:\.\d+)?)%?")
_FRONT_MATTER_PAGE_PATTERN = re.compile(r"[ivxlc]+|(?i:page)|[A-Z]-\d+")


def is_table(cells: Cells, body: Sequence[Line], columns: Columns, is_ruled: bool) -> bool:
    """Return whether `cells` form a table. The criteria are looser if `is_ruled`."""
    rows = [row for row in cells if sum(map(bool, row)) > 1]
    nonempty_cells = [cell for row in rows for cell in row if cell]
    numeric_row_count = sum(any(map(is_numeric, row[1:])) for row in rows)
    is_mostly_numeric = numeric_row_count >= len(rows) / 2
    has_column_names = any(map(str.isalpha, "".join(cells[0][1:])))
    is_unambiguous = len(columns) > 3 or (len(columns) == 3 and not any(map(is_numeric, cells[0])))
    min_rows = 2 if is_ruled or (is_mostly_numeric and is_unambiguous) else 3
    if len(rows) < min_rows or len(rows) < len(cells) / 3:
        return False
    if len(nonempty_cells) < 0.45 * len(rows) * len(columns) or not _is_aligned(body, columns):
        return False
    is_dense = len(nonempty_cells) > 0.8 * len(rows) * len(columns) and len(rows) > 0.8 * len(cells)
    if not (is_dense and has_column_names) and _is_chart_axis(
        [line.phrases[0].text for line in body]
    ):
        return False
    if is_ruled:
        return True
    if _is_table_of_contents(rows) or sum(map(is_sentence, nonempty_cells)) > 0.7 * len(
        nonempty_cells
    ):
        return False
    if (
        sum(bool(_FORMULA_PATTERN.search(cell)) for cell in nonempty_cells)
        > len(nonempty_cells) / 5
    ):
        return False
    if is_mostly_numeric:
        return True
    # Unruled, non-numeric columns are ambiguous, so require a header.
    labels = [row[0] for row in rows]
    list_item_count = sum(is_list_marker(label) or label.endswith((":", "：")) for label in labels)
    is_list = len(columns) == 2 and (len(rows) < 4 or list_item_count >= len(rows) / 2)
    return not is_list and _is_header_row(rows[0], rows[1:])


def _is_header_row(header: list[str], rows: Cells) -> bool:
    names = [name for name in header if name]
    is_repeated = any(all(row[index] == name for row in rows) for index, name in enumerate(header))
    has_valid_names = all(name[0].isalnum() or name == "#" for name in names)
    return (
        has_valid_names and not is_repeated and len(names) >= len(header) / 2 and len(names[0]) < 60
    )


def _is_aligned(body: Sequence[Line], columns: Columns) -> bool:
    """Return whether most phrases share a left edge, center or right edge with their column."""
    phrases = flatten_phrases([line for line in body if len(line.phrases) > 1])
    by_column: dict[int, list[TextBox]] = defaultdict(list)
    for phrase in phrases:
        if len(span := columns.get_span(phrase)) == 1:
            by_column[span[0]].append(phrase)
    aligned_count = 0
    for column in by_column.values():
        sides = zip(*((p.left, p.center_x, p.right) for p in column), strict=True)
        tolerance = column[0].size * (1.2 if is_numeric(column[-1].text) else 0.5)
        aligned_count += max(_count_near_median(side, tolerance) for side in sides)
    return aligned_count > 0.7 * len(phrases)


def _count_near_median(positions: Sequence[float], tolerance: float) -> int:
    center = median(positions)
    return sum(abs(position - center) < tolerance for position in positions)


def _is_chart_axis(labels: list[str]) -> bool:
    """Return whether `labels` decrease in equal steps, like the ticks of a chart's y axis."""
    ticks = [
        float(tick[1].replace(",", "")) for tick in map(_TICK_PATTERN.fullmatch, labels) if tick
    ]
    ticks = [tick for tick in ticks if not 1900 < tick < 2100 or tick == 2000]
    steps = Counter(round(upper - lower, 6) for upper, lower in pairwise(ticks))
    return any(step > 0 and count > max(2, len(ticks) / 3) for step, count in steps.items())


def _is_table_of_contents(rows: Cells) -> bool:
    """Return whether `rows` are titles with ascending page numbers and at most a "Page" header."""
    entries = [[cell for cell in row if cell] for row in rows]
    if any(len(entry) > 3 or (entry[2:] and is_numeric(entry[1])) for entry in entries):
        return False
    pages = [entry[-1] for entry in entries if not _FRONT_MATTER_PAGE_PATTERN.fullmatch(entry[-1])]
    if not all(page.isdecimal() and len(page) < 4 for page in pages):
        return False
    return all(int(page) <= int(next_page) for page, next_page in pairwise(pages))
