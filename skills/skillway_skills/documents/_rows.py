"""Row segmentation without rules: distinguishes a new row from a wrapped cell's next line."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import pairwise

from skillway_skills.documents._columns import Columns
from skillway_skills.documents._lines import Line, flatten_phrases, join_cell_text
from skillway_skills.documents._page import (
    Cells,
    Page,
    TextBox,
    get_bounding_box,
    group_consecutive,
)
from skillway_skills.documents._text_patterns import is_cjk, is_numeric, is_value

_WRAPPED_NUMBER_PATTERN = re.compile(r"\d[-/]$")
_INCOMPLETE_LABEL_PATTERN = re.compile(r"(?:\w[-,/]|&|\b(?:and|or|of|the|for|to|in|with|by|from))$")


def build_body_rows(lines: list[Line], columns: Columns, page: Page) -> Cells:
    """Return the cells of the body `lines`."""
    left, _, right, _ = get_bounding_box(flatten_phrases(lines))
    bands = group_consecutive(
        lines,
        lambda band, line: not page.has_separator(band[-1].center_y, line.center_y, left, right),
    )
    cells: Cells = []
    for band in group_rows(bands, columns):
        rows = [_build_row_cells(row, columns) for row in band]
        labeled_rows = [row for row in rows if row[0]]
        if len(bands) > 1 and len(labeled_rows) == 1 and all(any(row[1:]) for row in rows[1:]):
            # A single label between two rules is a merged cell, so move it to the first row.
            labeled_rows[0][0], rows[0][0] = "", labeled_rows[0][0]
        cells += filter(any, rows)
    return cells


def _build_row_cells(row: list[Line], columns: Columns) -> list[str]:
    cell_phrases: list[list[TextBox]] = [[] for _ in range(len(columns))]
    for phrase in flatten_phrases(row):
        cell_phrases[columns.get_span(phrase)[0]].append(phrase)
    return [join_cell_text(phrases) for phrases in cell_phrases]


def group_rows(bands: Sequence[list[Line]], columns: Columns) -> list[list[list[Line]]]:
    """Group the lines of each band (the lines between two horizontal rules) into rows."""
    row_counts = [_count_rows(band, columns) for band in bands]
    has_groups = sum(row_count > 1 for row_count in row_counts) >= len(bands) / 2 or any(
        sum(is_data_row(line, columns) for line in band) > 2 for band in bands
    )

    def is_single_row(band: list[Line], row_count: int) -> bool:
        if len(bands) == 1:
            return len(band) < 2
        is_small = row_count < 2 and (len(band) < 4 or not row_count)
        return is_small or not has_groups

    return [
        [band]
        if is_single_row(band, row_count)
        else group_consecutive(band, _WrapDetector(band, columns).continues_row)
        for band, row_count in zip(bands, row_counts, strict=True)
    ]


def _count_rows(band: list[Line], columns: Columns) -> int:
    """Count the lines with a label and values, a full set of values, or capitalized cells."""
    # A parenthesized value continues the cell above it.
    value_counts = [
        sum(is_value(p.text) and not p.text.startswith("(") for p in line.phrases) for line in band
    ]

    def is_separate_row(line: Line, value_count: int) -> bool:
        initials = [phrase.text[0] for phrase in line.phrases]
        if len(initials) < 2 or initials[0] == "(" or initials[0].islower():
            return False
        is_full = len(columns.get_occupied(line)) >= len(columns) - 1
        has_values = value_count == max(value_counts) >= len(initials) / 2
        return (
            is_data_row(line, columns)
            or has_values
            or (is_full and all(map(str.isupper, initials)))
        )

    wrapped_count = sum(
        any(_WRAPPED_NUMBER_PATTERN.search(p.text) for p in line.phrases) for line in band
    )
    return max(sum(map(is_separate_row, band, value_counts)) - wrapped_count, min(wrapped_count, 1))


def is_data_row(line: Line, columns: Columns) -> bool:
    """Return whether `line` has a first-column label followed by a value."""
    label, *rest = line.phrases
    return columns.get_span(label)[0] == 0 and any(is_value(phrase.text) for phrase in rest)


class _WrapDetector:
    """Detects wrapped cells in one band of lines."""

    def __init__(self, lines: list[Line], columns: Columns) -> None:
        self._cells = {
            line: {columns.get_span(phrase)[0]: phrase for phrase in line.phrases} for line in lines
        }
        self._extents = columns.get_extents(lines)
        self._column_count = len(columns)
        self._row_gap = self._find_row_gap(lines)
        labels = [cells[0].text for cells in self._cells.values() if 0 in cells]
        is_capitalized = [not label[0].islower() for label in labels]
        # If labels are capitalized, one that starts in lowercase continues the label above.
        self._labels_capitalized = (
            all(is_capitalized[:1]) and sum(is_capitalized) > len(is_capitalized) / 6
        )

    def continues_row(self, row: list[Line], line: Line) -> bool:
        gap, cells = row[-1].get_gap_to(line), self._cells[line]
        if gap <= 0.8 and self._continues_numbers(row[-1], line):
            return True
        if gap > 0.8 or any(self._has_number_conflict(upper, line) for upper in row):
            return False
        if gap < -0.2:
            # A single-line cell is vertically centered next to a two-line cell.
            return True
        above = {column: text for upper in row for column, text in self._cells[upper].items()}
        wraps = [
            self._is_wrapped(above[column], cells[column], column)
            for column in cells.keys() & above.keys()
        ]
        initials = [cells[column].text[0] for column in cells.keys() & above.keys()]
        if self._labels_capitalized and len(initials) > 1 and all(map(str.islower, initials)):
            return True
        if self._row_gap is not None:
            return gap < self._row_gap and (len(cells) < self._column_count or any(wraps))
        if 0 not in cells:
            is_text = not any(is_numeric(phrase.text) for phrase in flatten_phrases([line]))
            return (is_text and any(wraps)) or (above.keys() == {0} and len(cells) > 1)
        return 0 in above and self._continues_label(above, cells)

    def _find_row_gap(self, lines: list[Line]) -> float | None:
        """Return the gap threshold between rows, if row spacing exceeds line spacing."""
        gaps = [
            (max(a.get_gap_to(b), 0), self._has_number_conflict(a, b)) for a, b in pairwise(lines)
        ]
        threshold = min((gap for gap, _ in gaps if gap), default=0) + 0.2
        if row_gaps := [gap for gap, is_new_row in gaps if is_new_row]:
            return min(row_gaps) - 0.15 if min(row_gaps) > max(threshold, 0.4) else None
        return (
            threshold if sum(gap > threshold for gap, _ in gaps) >= max(2, len(gaps) / 6) else None
        )

    def _continues_numbers(self, upper: Line, lower: Line) -> bool:
        """Return whether every number in `lower` continues one in `upper`, as in a wrapped date."""
        above = {
            column: phrase.text
            for column, phrase in self._cells[upper].items()
            if is_numeric(phrase.text)
        }
        below = {
            column: phrase.text
            for column, phrase in self._cells[lower].items()
            if is_numeric(phrase.text)
        }
        is_annotation = len(below) < len(above) and 0 not in self._cells[lower]
        return bool(below) and all(
            _WRAPPED_NUMBER_PATTERN.search(above.get(column, ""))
            or (is_annotation and column in above and text.startswith("("))
            for column, text in below.items()
        )

    def _has_number_conflict(self, upper: Line, lower: Line) -> bool:
        """Return whether both lines have a number in the same column, which implies two rows."""
        above = self._cells[upper]
        return any(
            column in above and is_numeric(phrase.text) and is_numeric(above[column].text)
            for column, phrase in self._cells[lower].items()
        )

    def _continues_label(self, above: dict[int, TextBox], cells: dict[int, TextBox]) -> bool:
        start, rest = above[0], cells[0]
        if start.text.endswith((":", "：")) or is_numeric(start.text):
            return False
        if self._labels_capitalized and rest.text[0].islower():
            return True
        if len(above) > 1 and len(cells) == self._column_count:
            return False
        is_label_only = len(above) == 1 or len(cells) == 1
        if _INCOMPLETE_LABEL_PATTERN.search(start.text) or (is_label_only and rest.text[0] == "("):
            return True
        # A heading above indented rows has the same shape, but rarely fills its column.
        is_indented = rest.left > start.left + 1 or is_cjk(rest.text[0])
        return (
            is_label_only
            and is_indented
            and start.width > 8 * start.size
            and self._fills_column(start, 0)
        )

    def _is_wrapped(self, upper: TextBox, lower: TextBox, column: int) -> bool:
        if is_numeric(upper.text):
            return False
        next_word_width = lower.width * len(lower.text.split()[0]) / len(lower.text)
        is_long = upper.width > (3.5 if is_cjk(upper.text[-1]) else 7) * upper.size
        return lower.text[0].islower() or (
            is_long and self._fills_column(upper, column, next_word_width)
        )

    def _fills_column(self, phrase: TextBox, column: int, next_word_width: float = 0) -> bool:
        left, right = self._extents.get(column, (phrase.left, phrase.right))
        return phrase.width + next_word_width > 0.8 * (right - left)
