"""Table layout: cell text, column widths, page orientation and font size.

A table that is too wide switches to landscape, then to a smaller font, and finally is split into
column groups that each repeat the first column.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd
import pyarrow.compute as pc

from skillway import SkillError
from skillway_skills.reports._formatting import (
    MONEY_PLACES,
    choose_decimal_places,
    estimate_width,
    format_cells,
    format_number,
)
from skillway_skills.tables._cells import find_column
from skillway_skills.tables._numbers import is_mostly_numeric, parse_numbers
from skillway_skills.tables._total_rows import drop_total_rows

MAX_ROWS = 20_000
MAX_CELLS = 200_000
MAX_CHARACTERS = 4_000_000
MAX_CELL_CHARACTERS = 50_000

#: The content width of an A4 page in points.
_PORTRAIT_WIDTH, _LANDSCAPE_WIDTH = 493, 740
_WIDTHS_AND_FONT_SIZES = (
    (_PORTRAIT_WIDTH, 9.5),
    (_PORTRAIT_WIDTH, 8.5),
    (_LANDSCAPE_WIDTH, 9.5),
    (_LANDSCAPE_WIDTH, 8.5),
    (_LANDSCAPE_WIDTH, 7.5),
)
_PADDING_EMS = 1.0
#: Wider text wraps, and its column is never narrower than this.
_WRAP_WIDTH_EMS = 14
_MAX_WIDTH_EMS = 45
#: A row with a cell of more lines than this may continue on the next page.
_MAX_UNBROKEN_LINES = 12
_ZERO_WIDTH_SPACE = "\u200b"


@dataclass(frozen=True)
class _Column:
    name: str
    cells: list[str]
    numeric: bool
    total: str

    @cached_property
    def preferred_width(self) -> float:
        """The width in ems at which no cell wraps."""
        content_width = max(map(estimate_width, {self.name, self.total, *self.cells}))
        return min(content_width, _MAX_WIDTH_EMS) + _PADDING_EMS

    @cached_property
    def min_width(self) -> float:
        """The minimum legible width in ems. Column names can wrap; numbers cannot."""
        cell_width = max(map(estimate_width, {self.total, *self.cells}))
        name_width = max(map(estimate_width, self.name.split()), default=0)
        max_width = _MAX_WIDTH_EMS if self.numeric else _WRAP_WIDTH_EMS
        return max(min(cell_width, max_width), min(name_width, _WRAP_WIDTH_EMS)) + _PADDING_EMS


def build_layout(
    table: pd.DataFrame, money: Sequence[str], totals: Sequence[str]
) -> dict[str, Any]:
    """Return the tables, page orientation and font size for report.typ."""
    if len(table) > MAX_ROWS or table.size > MAX_CELLS:
        raise _build_size_error(f"{len(table):,} rows and {table.size:,} cells")
    table = drop_total_rows(table) if totals else table
    money_columns = {find_column(table, name).name for name in money}
    total_columns = {find_column(table, name).name for name in totals}
    columns = [
        _format_column(table[name], name in money_columns, name in total_columns)
        for name in table.columns
    ]
    lengths = [len(cell) for column in columns for cell in (column.name, *column.cells)]
    if sum(lengths) > MAX_CHARACTERS or max(lengths, default=0) > MAX_CELL_CHARACTERS:
        raise _build_size_error(
            f"{sum(lengths):,} characters, {max(lengths):,} of them in one cell"
        )

    min_width = sum(column.min_width for column in columns)
    page_width, font_size = next(
        (option for option in _WIDTHS_AND_FONT_SIZES if min_width * option[1] <= option[0]),
        _WIDTHS_AND_FONT_SIZES[-1],
    )
    groups = _split_columns(columns, page_width / font_size)
    tables = [_build_table(group, page_width / font_size) for group in groups]
    for number, table_data in enumerate(tables, 1):
        table_data["caption"] = f"Table, part {number} of {len(groups)}" if len(groups) > 1 else ""
    return {
        "tables": tables,
        "landscape": page_width == _LANDSCAPE_WIDTH,
        "font_size": font_size,
        "is_empty": table.empty,
    }


def _build_size_error(actual_size: str) -> SkillError:
    return SkillError(
        "TOO_LARGE",
        f"the table has {actual_size}, but a report may have {MAX_ROWS:,} rows, {MAX_CELLS:,} "
        f"cells and {MAX_CHARACTERS:,} characters ({MAX_CELL_CHARACTERS:,} in a cell); aggregate "
        "it with table_pivot, or save it with table_write",
    )


def _format_column(column: pd.Series[Any], is_money: bool, has_total: bool) -> _Column:
    if not (is_money or has_total):
        return _Column(str(column.name), format_cells(column), is_mostly_numeric(column), "")
    decimals = parse_numbers(column)
    numbers = decimals.to_pylist()
    decimal_places = (
        MONEY_PLACES if is_money else choose_decimal_places(numbers) if decimals.type.scale else 0
    )
    total = (
        format_number(pc.sum(decimals, min_count=0).as_py(), decimal_places) if has_total else ""
    )
    return _Column(
        str(column.name), [format_number(n, decimal_places) for n in numbers], True, total
    )


def _split_columns(columns: list[_Column], available_width: float) -> list[list[_Column]]:
    groups = [columns[:1]] if columns else []
    for column in columns[1:]:
        if sum(member.min_width for member in groups[-1]) + column.min_width > available_width:
            groups.append(columns[:1])
        groups[-1].append(column)
    return groups


def _build_table(columns: list[_Column], available_width: float) -> dict[str, Any]:
    widths = _allocate_widths(columns, available_width)
    text_widths = [width - _PADDING_EMS for width in widths]
    column_cells = [
        [_insert_breaks(text, width) for text in (column.name, *column.cells)]
        for column, width in zip(columns, text_widths, strict=True)
    ]
    header, *rows = zip(*column_cells, strict=True)
    totals = [column.total for column in columns]
    return {
        "widths": widths,
        "numeric": [column.numeric for column in columns],
        "header": list(header),
        "cells": [cell for row in rows for cell in row],
        "totals": [totals[0] or "Total", *totals[1:]] if any(totals) else [],
        "has_long_cells": any(
            len(cell) / width + cell.count("\n") > _MAX_UNBROKEN_LINES
            for cells, width in zip(column_cells, text_widths, strict=True)
            for cell in cells
            if cell
        ),
    }


def _allocate_widths(columns: list[_Column], available_width: float) -> list[float]:
    """Allocate the minimum widths, then the preferred ones proportionally, then the rest evenly."""
    extra_width = available_width - sum(column.min_width for column in columns)
    shortfall = sum(column.preferred_width - column.min_width for column in columns)
    fraction = min(1, extra_width / shortfall) if shortfall else 0
    remainder = (extra_width - fraction * shortfall) / len(columns)
    return [
        column.min_width + fraction * (column.preferred_width - column.min_width) + remainder
        for column in columns
    ]


def _insert_breaks(text: str, max_width: float) -> str:
    """Insert zero-width spaces into words wider than `max_width` ems, so that they wrap."""

    def break_word(word: re.Match[str]) -> str:
        return (
            _ZERO_WIDTH_SPACE.join(word[0])
            if estimate_width(word[0]) > max_width + 0.01
            else word[0]
        )

    # Scripts from U+0590 upwards either wrap without spaces or use joined letters.
    return re.sub(r"[!-\u02ff\u0370-\u058f]+", break_word, text) if len(text) > max_width else text
