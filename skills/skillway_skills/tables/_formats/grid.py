"""Extracting the table from the raw grid of cells of a text file or a sheet."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from skillway import SkillError
from skillway_skills.tables._formats.header import find_header

_HEADER_SEARCH_ROWS = 200


@dataclass(frozen=True)
class Grid:
    """The non-empty rows. A cell is a trimmed string, or null past the end of a short row."""

    cells: pa.Table
    #: Each row's 1-based number in the source.
    row_numbers: NDArray[np.int64]

    @classmethod
    def from_batches(cls, batches: Iterable[pa.RecordBatch]) -> Grid:
        """Trim and filter one batch at a time, so the full grid is never in memory twice."""
        trimmed_batches, masks = [], []
        for batch in batches:
            columns = [pc.utf8_trim_whitespace(column) for column in batch.columns]
            non_empty = reduce(np.logical_or, map(_mask_non_empty, columns))
            batch = pa.RecordBatch.from_arrays(columns, schema=batch.schema)
            trimmed_batches.append(batch if non_empty.all() else batch.filter(non_empty))
            masks.append(non_empty)
        if not trimmed_batches:
            return cls(pa.table({}), np.empty(0, np.int64))
        return cls(
            pa.Table.from_batches(trimmed_batches), np.flatnonzero(np.concatenate(masks)) + 1
        )


def extract_table(grid: Grid, header_row: int | None) -> pd.DataFrame:
    """Return the rows below the header, with the header as column names."""
    if not grid.row_numbers.size:
        raise SkillError("PARSE_FAILED", "every cell is empty; export it again")
    header_row = _detect_header_row(grid) if header_row is None else header_row
    if header_row and header_row not in grid.row_numbers:
        raise SkillError("INVALID_PARAMS", f"header_row is {header_row}, but that row is empty")
    start = int(np.searchsorted(grid.row_numbers, header_row, side="right"))
    names: list[str | None] = [
        column[start - 1].as_py() if header_row else f"column_{number}"
        for number, column in enumerate(grid.cells.columns, 1)
    ]
    body = Grid(grid.cells.slice(start), grid.row_numbers[start:])
    _check_row_widths(body, names, header_row)
    columns = body.cells.columns
    used_indices = [
        index for index, name in enumerate(names) if name or _mask_non_empty(columns[index]).any()
    ]
    span = slice(used_indices[0], used_indices[-1] + 1)
    header = [name or "" for name in names[span]]
    cells = pa.table(list(map(_fill_nulls, columns[span])), names=deduplicate_names(header))
    table: pd.DataFrame = cells.to_pandas()
    pairs = zip(cells.column_names, header, strict=True)
    if headings := {name: heading for name, heading in pairs if name != heading}:
        table.attrs["headings"] = headings
    return table


def _detect_header_row(grid: Grid) -> int:
    leading_columns = [
        column.to_pylist() for column in grid.cells.slice(0, _HEADER_SEARCH_ROWS).columns
    ]
    rows: dict[int, list[str]] = {}
    for number, row in zip(
        grid.row_numbers[:_HEADER_SEARCH_ROWS].tolist(),
        zip(*leading_columns, strict=True),
        strict=True,
    ):
        if rows:
            # An empty row often separates a preamble from the table.
            rows.setdefault(number - 1, [""] * len(row))
        rows[number] = [cell or "" for cell in row]
    return list(rows)[find_header(list(rows.values()))]


def deduplicate_names(names: Iterable[str]) -> list[str]:
    """Add a numeric suffix to each duplicate name: `amount`, `amount_2`."""
    originals = list(names)
    used_names = set(originals)
    last_suffix: dict[str, int] = {}
    unique_names = []
    for name in originals:
        candidate = name
        while name in last_suffix and candidate in used_names:
            last_suffix[name] += 1
            candidate = f"{name or 'column'}_{last_suffix[name]}"
        last_suffix.setdefault(name, 1)
        used_names.add(candidate)
        unique_names.append(candidate)
    return unique_names


def _mask_non_empty(column: pa.Array) -> NDArray[np.bool_]:
    lengths = pc.binary_length(column)
    return np.asarray(lengths.fill_null(0) if lengths.null_count else lengths).astype(bool)


def _fill_nulls(column: pa.ChunkedArray) -> pa.ChunkedArray:
    chunks = [chunk.fill_null("") if chunk.null_count else chunk for chunk in column.chunks]
    return pa.chunked_array(chunks, column.type)


def _check_row_widths(body: Grid, names: list[str | None], header_row: int) -> None:
    """A value beyond the last header cell means that the row's cells are misaligned."""
    for name, column in zip(names, body.cells.columns, strict=True):
        if name is None and (non_empty := _mask_non_empty(column)).any():
            row = int(non_empty.argmax())
            raise SkillError(
                "PARSE_FAILED",
                f"row {body.row_numbers[row]} has more cells than the header in row {header_row} "
                f'has names ("{column[row].as_py()[:40]}" is the extra value); put quotes around a '
                "cell that contains the separator, add the missing name, or give header_row",
            )
