"""The public table reader. The tables pack implements the file formats behind an entry point."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from skillway.common.errors import SkillError

if TYPE_CHECKING:
    import pandas as pd


def read_table(
    path: str | PathLike[str],
    sheet: str | int | None = None,
    *,
    header_row: int | None = None,
    separator: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel, OpenDocument, JSON or Parquet file. Raises SkillError.

    Cells of text files and workbooks are trimmed strings, "" where empty; title rows and empty
    rows are dropped. JSON and Parquet keep their types.

    The result's `attrs` may contain `decimal_mark_in_doubt`, if 1.234 could mean 1234 in this
    file, and `headings`, which maps each renamed duplicate column to its original name.

    Args:
        sheet: A sheet's name or 1-based number. The default is the first sheet with a table.
        header_row: The 1-based row of column names, or 0 if there is none. Detected by default.
        separator: A text file's delimiter character. Detected by default.
        encoding: A text file's encoding. Detected by default.
    """
    return _load_reader()(Path(path), sheet, header_row, separator, encoding)


@cache
def _load_reader() -> Callable[..., pd.DataFrame]:
    from importlib.metadata import entry_points

    for entry_point in entry_points(group="skillway.tables", name="reader"):
        reader: Callable[..., pd.DataFrame] = entry_point.load()
        return reader
    raise SkillError(
        "NOT_CONFIGURED", 'the entry point "skillway.tables" is missing; reinstall skillway'
    )
