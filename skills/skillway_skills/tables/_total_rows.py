"""Detecting a table's total and subtotal rows, so that they are not counted twice."""

from __future__ import annotations

import re
from contextlib import suppress
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from skillway import SkillError
from skillway_skills.tables._cells import cast_to_text, get_cells, normalize_text
from skillway_skills.tables._declarations import DecimalMark
from skillway_skills.tables._numbers import parse_numbers

_TOTAL = (
    r"(?:grand )?(?:totals?|totale|totaal|sum|summe|gesamt|gesamtsumme|итого|всего"
    r"|合\s*[计計]|[总總総]\s*[计計]|합계)"
)
_SUBTOTAL = r"(?:(?:sub|sous)[- ]?tot(?:als?|ale|aal)|zwischensumme|小\s*[计計]|汇总|소계)"
_ANY_TOTAL = f"(?:{_TOTAL}|{_SUBTOTAL})"
_LABEL = re.compile(
    rf"(?:(?P<total>{_TOTAL})|(?P<subtotal>{_SUBTOTAL})|{_ANY_TOTAL}:? (?:for )?(?P<after>.+?)"
    rf"|(?P<before>.+?) ?{_ANY_TOTAL})\s*[:：]?",
    re.IGNORECASE,
)
#: A table with subtotals has one within this many rows of an end, so only those are screened.
_EDGE_ROWS = 10


def drop_total_rows(table: pd.DataFrame, decimal: DecimalMark | None = None) -> pd.DataFrame:
    """Drop the rows that are labelled as totals and equal the sum of rows above them.

    The label alone is insufficient, since a customer may be named "Total". A row that is
    unambiguously a total but does not equal the sum raises SkillError.
    """
    labelled = _find_labelled_rows(table)
    if not labelled:
        return table
    columns = []
    for _, cells in table.items():
        with suppress(SkillError):
            columns.append(_RunningSum(parse_numbers(cells, decimal)))
    blanks = [np.asarray(normalize_text(get_cells(cells)).is_null()) for _, cells in table.items()]
    blank_counts = np.sum(blanks, axis=0)
    last_value_row = max((column.last_value_row for column in columns), default=0)
    keep_mask = np.ones(len(table), bool)
    summed_until = 0
    for row_index in sorted(labelled):
        for column in columns:
            column.add_rows(summed_until, row_index)
        summed_until = row_index
        sum_matches = [
            is_match
            for column in columns
            if (is_match := column.matches_row(row_index)) is not None
        ]
        above = slice(max(row_index - _EDGE_ROWS, 0), row_index)
        has_extra_blanks = blank_counts[row_index] > blank_counts[above][keep_mask[above]].max(
            initial=0
        )
        label = labelled[row_index]
        could_be_name = label["total"] and row_index != last_value_row
        is_unambiguous = label["subtotal"] or (has_extra_blanks and not could_be_name)
        # A row without blanks could be a data row that equals a sum by coincidence, in one column.
        is_conclusive = all(sum_matches) and (row_index > 1 or len(labelled) > 1)
        if any(sum_matches) and (is_unambiguous or has_extra_blanks or is_conclusive):
            keep_mask[row_index] = False
            summed_until += 1
            for column in columns:
                column.start_group()
        elif sum_matches and is_unambiguous:
            raise SkillError(
                "PARSE_FAILED",
                f"row {row_index + 1} looks like a row of totals, but is not the sum of those "
                "above; remove it, or leave it out with table_filter",
            )
    return table if keep_mask.all() else table.iloc[keep_mask]


class _RunningSum:
    """A column's running sum, and its value at the start of each group of rows."""

    def __init__(self, numbers: pa.Array) -> None:
        self._numbers = numbers
        self._sum = Decimal(0)
        self._group_starts = {self._sum}
        self.last_value_row = pc.max(pc.indices_nonzero(numbers.is_valid())).as_py() or 0

    def add_rows(self, start: int, end: int) -> None:
        self._sum += pc.sum(self._numbers[start:end]).as_py() or 0

    def start_group(self) -> None:
        self._group_starts.add(self._sum)

    def matches_row(self, row_index: int) -> bool | None:
        """Whether the cell equals the sum of the groups that end at this row. None if blank."""
        value = self._numbers[row_index].as_py()
        return None if value is None else self._sum - value in self._group_starts


def _find_labelled_rows(table: pd.DataFrame) -> dict[int, re.Match[str]]:
    """Find the rows with a label such as "Total", "Subtotal" or "North Total", by index."""
    edge_rows = np.concatenate([table.head(_EDGE_ROWS).values, table.tail(_EDGE_ROWS).values])
    labelled: dict[int, re.Match[str]] = {}
    for index, cells in enumerate(edge_rows.T):
        if not any(
            isinstance(cell, str) and _LABEL.fullmatch(cell.strip()[:200]) for cell in cells
        ):
            continue
        text = pc.utf8_trim_whitespace(cast_to_text(get_cells(table.iloc[:, index])))
        names = set(text.unique().drop_null().to_pylist())
        labels = {}
        for name in names:
            if label := _LABEL.fullmatch(name[:200]):
                # "North Total" is a label only if North is in the column, unlike "Total Care".
                group = label["before"] or label["after"]
                if not group or group in names:
                    labels[name] = label
        row_indices = pc.indices_nonzero(pc.is_in(text, pa.array(list(labels), text.type)))
        labelled |= {row: labels[text[row].as_py()] for row in row_indices.to_pylist()}
    return labelled
