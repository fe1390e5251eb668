"""Reading Excel and OpenDocument workbooks."""

from __future__ import annotations

import datetime as dt
import re
import zipfile
import zlib
from decimal import Decimal
from difflib import get_close_matches
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    CellError,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from skillway import SkillError
from skillway_skills.tables._formats.grid import Grid, extract_table
from skillway_skills.tables._formats.limits import check_file_size, check_shape
from skillway_skills.tables._formats.sheet_xml import iter_cell_overrides

if TYPE_CHECKING:
    import pandas as pd

_TITLE = re.compile(r"(?:\S+ ){2}|[:：]")
_SENTENCE = re.compile(r"(?:\S+ ){3}|[.。]$")
_MAX_NOTE_LINES = 30


def read_workbook(file: Path, sheet: str | int | None, header_row: int | None) -> pd.DataFrame:
    try:
        if zipfile.is_zipfile(file):
            with zipfile.ZipFile(file) as archive:
                check_file_size(sum(member.file_size for member in archive.infolist()))
        # With a path, calamine would choose the format by file extension.
        with file.open("rb") as stream, CalamineWorkbook.from_filelike(stream) as book:
            if sheet is None:
                return _read_first_table(file, book, header_row)
            return extract_table(
                _read_grid(file, book, _resolve_sheet_name(book, sheet)), header_row
            )
    except PasswordError:
        raise SkillError("PARSE_FAILED", "the workbook is encrypted; remove its password") from None
    except (CalamineError, zipfile.BadZipFile, zlib.error) as error:
        if "Cell limit" in str(error):
            message = "a sheet spans more than 100,000,000 cells; delete any outlying cells"
            raise SkillError("TOO_LARGE", message) from None
        raise SkillError(
            "PARSE_FAILED", f"it is not a workbook, or is corrupt ({error}); export it again"
        ) from None


def _resolve_sheet_name(book: CalamineWorkbook, sheet: str | int) -> str:
    names = book.sheet_names
    by_number = {str(number): name for number, name in enumerate(names, 1)}
    by_name = {name.strip().casefold(): name for name in names}
    lookup = by_number if isinstance(sheet, int) else by_number | by_name
    if name := lookup.get(str(sheet).strip().casefold()):
        return name
    close_matches = get_close_matches(str(sheet)[:100].casefold(), by_name, n=1)
    hint = (
        f'did you mean "{by_name[close_matches[0]]}"?'
        if close_matches
        else f"it has {', '.join(names[:30])}"
    )
    raise SkillError("NOT_FOUND", f'there is no sheet "{sheet}"; {hint}')


def _read_first_table(file: Path, book: CalamineWorkbook, header_row: int | None) -> pd.DataFrame:
    """Read the first visible sheet's table, skipping empty sheets and cover notes."""
    skipped_tables = []
    for sheet in book.sheets_metadata:
        if sheet.typ != SheetTypeEnum.WorkSheet or sheet.visible != SheetVisibleEnum.Visible:
            continue
        if (grid := _read_grid(file, book, sheet.name)).row_numbers.size:
            table = extract_table(grid, header_row)
            if not _is_prose(table):
                return table
            skipped_tables.append(table)
    if not skipped_tables:
        raise SkillError("PARSE_FAILED", "every visible sheet is empty; export it again")
    return skipped_tables[0]


def _is_prose(table: pd.DataFrame) -> bool:
    """Whether `table` is a title or sentences rather than a single-column list."""
    if table.shape[1] > 1 or len(table) > _MAX_NOTE_LINES:
        return False
    lines = table.iloc[:, 0]
    return table.empty or bool(_TITLE.search(table.columns[0])) or any(map(_SENTENCE.search, lines))


def _read_grid(file: Path, book: CalamineWorkbook, name: str) -> Grid:
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    last_row, last_column = sheet.end or (0, 0)
    check_shape(last_row + 1, last_column + 1)
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            for row, column, text in iter_cell_overrides(archive, name):
                check_shape(row + 1, column + 1)
                rows += [[] for _ in range(len(rows), row + 1)]
                rows[row] += [""] * (column + 1 - len(rows[row]))
                rows[row][column] = text
    columns = [
        pa.array([c if type(c) is str else _format_cell(c) for c in cells], pa.large_string())
        for cells in zip_longest(*rows, fillvalue="")
    ]
    return Grid.from_batches(
        pa.table(columns, names=list(map(str, range(len(columns))))).to_batches()
    )


def _format_cell(cell: Any) -> str:
    """Format a typed cell: numbers to Excel's 15 significant digits, and dates as ISO 8601."""
    if type(cell) is float:
        if cell.is_integer() and abs(cell) < 2**53:
            return str(int(cell))
        text = f"{cell:.15g}"
        return format(Decimal(text), "f") if "e" in text and 1e-20 < abs(cell) < 1e20 else text
    if type(cell) is bool:
        return "TRUE" if cell else "FALSE"
    if isinstance(cell, dt.timedelta):
        minutes, seconds = divmod(round(abs(cell.total_seconds())), 60)
        return f"{'-' * (cell.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return cell.value if isinstance(cell, CellError) else str(cell)
