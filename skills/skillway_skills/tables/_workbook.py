"""Writing tables as the sheets of an Excel workbook."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import xlsxwriter

from skillway import SkillError
from skillway_skills.tables._cells import (
    cast_to_text,
    find_first_true,
    get_cells,
    get_headings,
    is_text,
    make_cell_error,
)
from skillway_skills.tables._numbers import FLOAT_CENTS_LIMIT

CellWriter: TypeAlias = Callable[[int, int, Any], object]

# Excel's limits.
MAX_ROWS, MAX_COLUMNS, MAX_TEXT_LENGTH, MAX_NAME_LENGTH, MAX_DIGITS = (
    2**20 - 1,
    2**14,
    32_767,
    31,
    15,
)
_BATCH_ROWS = 8_192
_CANONICAL_NUMBER = r"^-?(?:0|[1-9]\d*)(?:\.\d+)?$"
_FORMATTED_NUMBER = r"^[^\pL=@]*\d[^\pL]*$|^[-+]?[\d.]+[eE][-+]?\d+$"
_ISO_DATE = r"^\d{4}-\d\d-\d\d$"
_MIN_DATE = "1900-03-01"
_DAYS_BEFORE_1970 = 25_569
_MICROSECONDS_PER_DAY = 86_400e6


def write_workbook(
    tables: Sequence[pd.DataFrame], names: Sequence[str], path: Path, notice: Sequence[str] = ()
) -> list[str]:
    """Write a sheet for each table and one for any `notice`, and return the sheet names."""
    if notice:
        tables, names = [*tables, pd.DataFrame({notice[0]: notice[1:]})], [*names, "Notice"]
    sheet_names = _sanitize_sheet_names(names)
    for table, name in zip(tables, sheet_names, strict=True):
        if len(table) > MAX_ROWS or len(table.columns) > MAX_COLUMNS:
            raise SkillError(
                "TOO_LARGE",
                f'"{name}" has {len(table):,} rows and {len(table.columns):,} columns, and a sheet '
                f"holds {MAX_ROWS:,} and {MAX_COLUMNS:,}; write CSV or Parquet instead",
            )
    options = {"constant_memory": True, "use_zip64": True}
    with path.open("wb") as file, xlsxwriter.Workbook(file, options) as book:
        # This author tells read_table that trailing zeros are significant.
        book.set_properties({"author": "skillway"})
        for table, name in zip(tables, sheet_names, strict=True):
            _SheetWriter(book, name).write_table(table)
        if notice:
            book.worksheets()[-1].activate()
    return sheet_names


def _sanitize_sheet_names(requested_names: Sequence[str]) -> list[str]:
    """Convert `requested_names` to unique names that Excel accepts."""
    names: dict[str, str] = {}
    for text in requested_names:
        name = base = (
            re.sub(r"[][:*?/\\\x00-\x1f]", "_", text)[:MAX_NAME_LENGTH].strip("' ") or "Sheet"
        )
        number = 1
        while name.lower() in names or name.lower() == "history":
            number += 1
            name = f"{base[: MAX_NAME_LENGTH - len(f' ({number})')]} ({number})"
        names[name.lower()] = name
    return list(names.values())


class _SheetWriter:
    """Writes each cell with the method for its type, so a string never becomes a formula."""

    def __init__(self, book: Any, name: str) -> None:
        self._sheet = book.add_worksheet(name)
        self._bold = book.add_format({"bold": True})
        self._get_format = cache(lambda pattern: book.add_format({"num_format": pattern}))

    def write_table(self, table: pd.DataFrame) -> None:
        self._sheet.freeze_panes(1, 0)
        self._sheet.set_row(0, None, self._bold)
        writers = []
        for column_index, heading in enumerate(get_headings(table)):
            column = table.iloc[:, column_index]
            cells = get_cells(column)
            text = cast_to_text(cells)
            lengths = pc.utf8_length(text)
            if (row := find_first_true(pc.greater(lengths, MAX_TEXT_LENGTH))) is not None:
                reason = f"exceeds Excel's limit of {MAX_TEXT_LENGTH:,} characters per cell"
                raise SkillError("TOO_LARGE", make_cell_error(column, row, reason).message)
            max_length = max(len(heading), pc.max(lengths).as_py() or 0)
            self._sheet.set_column(column_index, column_index, min(max(max_length + 2, 9), 60))
            self._write_text(0, column_index, heading)
            writers += [
                (column_index, *assignment) for assignment in self._assign_writers(cells, text)
            ]
        for start in range(0, len(table), _BATCH_ROWS):
            batch = [cells.slice(start, _BATCH_ROWS).to_pylist() for _, _, cells in writers]
            for row, values in enumerate(zip(*batch, strict=True), start + 1):
                for (column_index, write, _), value in zip(writers, values, strict=True):
                    if value is not None:
                        write(row, column_index, value)

    def _assign_writers(self, cells: pa.Array, text: pa.Array) -> list[tuple[CellWriter, pa.Array]]:
        """Split a column into (writer, cells) pairs; cells are null in other writers' rows."""
        if pa.types.is_boolean(cells.type):
            return [(self._sheet.write_boolean, cells)]
        if _exceeds_excel_precision(cells):
            cells = text.cast(pa.float64())
        if pa.types.is_floating(cells.type):
            finite = pc.is_finite(cells)
            return [
                (self._sheet.write_number, pc.if_else(finite, cells, None)),
                (self._write_text, pc.if_else(finite, None, text)),
            ]
        text = pc.if_else(pc.equal(text, ""), None, text)
        if (timestamps := _to_timestamps(cells, text)) is not None:
            has_times = pa.types.is_timestamp(cells.type)
            style = self._get_format("yyyy-mm-dd hh:mm:ss" if has_times else "yyyy-mm-dd")
            days = pc.divide(
                timestamps.cast(pa.int64()).cast(pa.float64(), False), _MICROSECONDS_PER_DAY
            )
            return [
                (
                    lambda row, column, day: self._sheet.write_number(row, column, day, style),
                    pc.add(days, _DAYS_BEFORE_1970),
                )
            ]
        numbers = _mask_safe_numbers(text, is_string_column=is_text(cells))
        if numbers is None:
            return [(self._write_text, text)]
        return [
            (self._write_decimal, pc.if_else(numbers, text, None)),
            (self._write_text, pc.if_else(numbers, None, text)),
        ]

    def _write_decimal(self, row: int, column: int, text: str) -> None:
        """Write a number that is stored and displayed with the scale of `text`."""
        point = text.find(".")
        pattern = "0" if point < 0 else "0." + "0" * (len(text) - point - 1)
        self._sheet.write_number(row, column, Decimal(text), self._get_format(pattern))

    def _write_text(self, row: int, column: int, text: str) -> None:
        if text.startswith("<r>") and text.endswith("</r>"):
            # XlsxWriter would copy this string into the file as raw XML.
            self._sheet.write_rich_string(row, column, "<", "r", text[2:])
        else:
            self._sheet.write_string(row, column, text)


def _exceeds_excel_precision(cells: pa.Array) -> bool:
    """Whether `cells` are decimals, such as quotients, that lose only low digits in Excel."""
    if not pa.types.is_decimal(cells.type):
        return False
    max_magnitude = pc.max(pc.abs(cells)).as_py() or 0
    return bool(10 ** (MAX_DIGITS - cells.type.scale) <= max_magnitude < FLOAT_CENTS_LIMIT)


def _to_timestamps(cells: pa.Array, text: pa.Array) -> pa.Array | None:
    """Cast the column to timestamps, or return None unless all are dates that Excel supports."""
    if pa.types.is_timestamp(cells.type):
        is_supported = cells.type.tz is None
    else:
        is_supported = pc.all(pc.match_substring_regex(text, _ISO_DATE)).as_py()
    if not is_supported or (pc.min(text).as_py() or "") < _MIN_DATE:
        return None
    try:
        return text.cast(pa.timestamp("us"))
    except pa.ArrowInvalid:
        return None


def _mask_safe_numbers(text: pa.Array, is_string_column: bool) -> pa.Array | None:
    """Return the mask of canonical numbers, or None if the column must stay text.

    A single 00123, 19-digit id or 1,234 keeps the entire column as text, because a sum over a
    partly numeric column would be silently wrong.
    """
    is_canonical = pc.match_substring_regex(text, _CANONICAL_NUMBER)
    if not pc.any(is_canonical).as_py():
        return None
    numbers, others = text.filter(is_canonical), text.filter(pc.invert(is_canonical))
    digits = pc.replace_substring(numbers, ".", "")
    if pc.max(pc.binary_length(pc.utf8_ltrim(digits, "-0"))).as_py() > MAX_DIGITS:
        return None
    if pc.any(pc.match_substring_regex(others, _FORMATTED_NUMBER)).as_py():
        return None
    fractional = numbers.filter(pc.match_substring(numbers, "."))
    could_be_thousands = pc.all(pc.match_substring_regex(fractional, r"^-?[1-9]\d?\d?\.\d{3}$"))
    return None if is_string_column and could_be_thousands.as_py() else is_canonical
