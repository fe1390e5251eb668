"""Detection of single-phrase lines directly above or below a table that belong to it."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from statistics import median

from skillway_skills.documents._columns import find_columns
from skillway_skills.documents._lines import Line
from skillway_skills.documents._page import Page
from skillway_skills.documents._text_patterns import is_caption, is_note


class TableBoundary:
    """Counts the adjacent lines that belong to a table. Pass `lines` nearest first."""

    def __init__(self, table: Sequence[Line], page: Page) -> None:
        self._table, self._page, self._columns = table, page, find_columns(table)
        self._left = min(line.left for line in table)
        self._right = max(line.right for line in table)
        self._label_column_right = self._columns.get_extents(table).get(0, (0, self._left))[1]

    def count_lines_above(self, lines: Sequence[Line]) -> int:
        confirmed_count, is_ambiguous = 0, False
        for count, (lower, line) in enumerate(pairwise([self._table[0], *lines]), 1):
            is_over_values = line.left > self._label_column_right
            if not self._is_candidate(line) or line.get_gap_to(lower) > 1.5:
                break
            if not is_over_values and not self._columns.get_occupied(line):
                break
            has_separator = self._has_rule(line.center_y, lower.center_y)
            # A centered title or an annotation such as "(in thousands)" has no rule above it.
            is_annotation = line.text.startswith(("[", "(", "（", "单位"))
            is_ambiguous |= (
                has_separator or is_annotation or not is_over_values or line.get_gap_to(lower) > 1
            )
            if not is_ambiguous or self._has_rule(line.top - line.size, line.center_y):
                confirmed_count = count
            if has_separator and not is_over_values:
                return min(confirmed_count, count - 1)
        return confirmed_count

    def count_lines_below(self, lines: Sequence[Line]) -> int:
        spacing = median(upper.get_gap_to(lower) for upper, lower in pairwise(self._table))
        confirmed_count, is_ambiguous = 0, False
        for count, (upper, line) in enumerate(pairwise([self._table[-1], *lines]), 1):
            gap = upper.get_gap_to(line)
            if not self._is_candidate(line) or not self._columns.get_occupied(line) or gap > 1.5:
                break
            is_smaller = line.size < 0.95 * upper.size and line.left < self._label_column_right
            is_distant = gap > min(spacing + 0.1, 0.6)
            is_ambiguous |= (
                is_smaller or is_distant or self._has_rule(upper.center_y, line.center_y)
            )
            if not is_ambiguous or self._has_rule(line.center_y, line.bottom + line.size):
                confirmed_count = count
        return confirmed_count

    def _is_candidate(self, line: Line) -> bool:
        is_within = (
            self._left - 2 * line.size < line.left and line.center_x < self._right + line.size
        )
        return is_within and not is_caption(line.text) and not is_note(line.text)

    def _has_rule(self, upper: float, lower: float) -> bool:
        return self._page.has_separator(upper, lower, self._left, self._right)
