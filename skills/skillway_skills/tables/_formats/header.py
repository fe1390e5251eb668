"""Detecting the header row below any titles, notes and export metadata."""

from __future__ import annotations

import re
from bisect import bisect
from collections.abc import Sequence
from itertools import accumulate
from typing import TypeAlias

Row: TypeAlias = Sequence[str]

#: A number, an amount, a date or a time.
_NUMERIC_CELL = re.compile(r"\W*\d[\d\W]*(?:T\d[\d\W]*Z?)?")
_LOOKAHEAD_ROWS = 10
_YEAR = re.compile(r"(?:19|20)\d\d")


def find_header(rows: Sequence[Row]) -> int:
    """Return the header's index in `rows`, a grid's leading rows. `rows[0]` must not be empty.

    The header is the first row that fills more than half of the table's width, unless a later row
    is a better candidate. Skipped rows are discarded, so skipping one requires evidence.
    """
    width = _estimate_width(rows)
    first = next(
        index
        for index, row in enumerate(rows)
        if _count_non_empty(row) * 2 > width or _lacks_only_first_name(row, rows[index + 1 :])
    )
    if first and _has_numeric_cell(rows[first]) and _is_sparse_header(rows[first - 1]):
        return first - 1
    if _is_in_single_column(rows, first):
        return 0
    for index in range(first + 1, len(rows) - 1):
        row = rows[index]
        if _count_non_empty(row) >= width and _is_header_like(row) and not _is_key_value_row(row):
            return index if _is_better_header(rows, index, first) else first
    return first


def _estimate_width(rows: Sequence[Row]) -> int:
    """Return the median count of non-empty cells, weighted so wide rows outweigh many notes."""
    counts = sorted(count for row in rows if (count := _count_non_empty(row)))
    multi_cell_counts = [count for count in counts if count > 1]
    if len(multi_cell_counts) > 1:
        # Ignore the widest row, which may be malformed.
        counts = multi_cell_counts[:-1] if len(multi_cell_counts) > 2 else multi_cell_counts
    weights = list(accumulate(count**2 for count in counts))
    return counts[bisect(weights, weights[-1] // 2)]


def _is_in_single_column(rows: Sequence[Row], index: int) -> bool:
    """Whether `rows[index]` is a single-column value that contains the separator."""
    below = [_count_non_empty(row) for row in rows[index + 1 :] if any(row)]
    is_single_column = below[:1] == [1] and below.count(1) * 2 > len(below)
    return is_single_column and index > 0 and any(rows[index - 1])


def _is_better_header(rows: Sequence[Row], index: int, first: int) -> bool:
    """Whether `rows[index]` is the header, making `rows[first:index]` a preamble."""
    above = [row for row in rows[first:index] if any(row)]
    below = [row for row in rows[index + 1 :] if any(row)][:_LOOKAHEAD_ROWS]
    follows_empty_row = not any(rows[index - 1])
    if all(_count_non_empty(row) < _count_non_empty(rows[index]) for row in above):
        if _lacks_only_first_name(rows[first], rows[first + 1 :]) and _is_sparse_header(
            rows[first]
        ):
            return False
        # In a short table, the rows below may include footnotes.
        numeric_flags = list(map(_has_numeric_cell, below))
        return follows_empty_row or (
            numeric_flags[:1] == [True] and sum(numeric_flags) * 2 > len(below)
        )
    # In a table of two columns, "Account:,1234" is as wide as the header.
    if _count_non_empty(rows[index]) > 2:
        return False
    return all(map(_is_key_value_row, above)) or (
        follows_empty_row and _has_numeric_cell(rows[first])
    )


def _count_non_empty(row: Row) -> int:
    return sum(map(bool, row))


def _has_numeric_cell(row: Row) -> bool:
    return any(_NUMERIC_CELL.fullmatch(cell) and not _YEAR.fullmatch(cell) for cell in row)


def _is_header_like(row: Row) -> bool:
    names = [cell for cell in row if cell]
    return not _has_numeric_cell(names) and len(set(names)) == len(names)


def _is_key_value_row(row: Row) -> bool:
    label, *values = filter(None, row)
    return label.endswith((":", "：")) and not any(value.endswith((":", "：")) for value in values)


def _is_sparse_header(row: Row) -> bool:
    return _count_non_empty(row) > 1 and _is_header_like(row)


def _lacks_only_first_name(row: Row, below: Sequence[Row]) -> bool:
    """Whether `row` names every column but the first, like a header above row labels."""
    columns = zip(row, *below[:_LOOKAHEAD_ROWS], strict=True)
    is_unnamed = [not name for name, *cells in columns if name or any(cells)]
    return len(is_unnamed) > 1 and is_unnamed[0] and not any(is_unnamed[1:])
