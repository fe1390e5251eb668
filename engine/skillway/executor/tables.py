"""Passing tables between steps as a handle to an Arrow file stored with the run."""

from __future__ import annotations

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas
import pyarrow
import pyarrow.feather

from skillway.authoring.tables import read_table
from skillway.common.errors import SkillError
from skillway.common.values import JsonObject, encode_json, to_jsonable

_PREVIEW_ROWS = 5
_PREVIEW_COLUMNS = 50
_PREVIEW_CHARACTERS = 200


def load_table(source: Any) -> pandas.DataFrame:
    """Load a table from a handle, a list of rows or a file path."""
    if isinstance(source, str):
        return read_table(source)
    if isinstance(source, list):
        return _build_frame(source)
    try:
        arrow_table = pyarrow.feather.read_table(source["path"])
    except pyarrow.ArrowInvalid:
        raise SkillError("INVALID_PARAMS", f"{source['path']} is not a stored table") from None
    frame: pandas.DataFrame = arrow_table.to_pandas(integer_object_nulls=True)
    return frame


def _build_frame(rows: list[JsonObject]) -> pandas.DataFrame:
    columns = {}
    for name in dict.fromkeys(name for row in rows for name in row):
        cells = [row.get(name) for row in rows]
        # pandas would infer floats for integers mixed with nulls or floats, corrupting long ids.
        types = {type(cell) for cell in cells}
        long_ints = (cell for cell in cells if type(cell) is int and abs(cell) > 2**53)
        is_mixed = types == {int, type(None)} or (types > {int} and any(long_ints))
        columns[name] = pandas.Series(cells, dtype=object if is_mixed else None)
    return pandas.DataFrame(columns)


def store_table(frame: pandas.DataFrame, path: Path, mask: Callable[[str], str]) -> JsonObject:
    """Write `frame` to `path` and return its handle. Raises ValueError for duplicate columns."""
    if any(frame.index.names):
        frame = frame.reset_index()
    names = [name if isinstance(name, str) else _format_column_name(name) for name in frame.columns]
    if len(set(names)) < len(names):
        raise ValueError("a table's columns must have distinct names")
    frame = frame.set_axis(names, axis="columns")
    for name in [name for name in names if frame[name].dtype == object]:
        try:
            pyarrow.array(frame[name], from_pandas=True)
        except (pyarrow.ArrowException, OverflowError):
            frame[name] = frame[name].map(_stringify_cell, na_action="ignore").astype("str")
    table = pyarrow.Table.from_pandas(frame, preserve_index=False)
    pyarrow.feather.write_feather(table, path, compression="uncompressed")
    head = table.slice(0, _PREVIEW_ROWS).select(names[:_PREVIEW_COLUMNS]).to_pylist()
    preview = [{name: _format_preview_cell(row[name], mask) for name in row} for row in head]
    return {"columns": names, "row_count": len(frame), "preview": preview, "path": str(path)}


def _format_column_name(name: Any) -> str:
    return " ".join(map(str, name)).strip() if isinstance(name, tuple) else str(name)


def _stringify_cell(cell: Any) -> str:
    return encode_json(cell) if isinstance(cell, list | dict | bool) else str(cell)


def _format_preview_cell(cell: Any, mask: Callable[[str], str]) -> Any:
    if isinstance(cell, float) and not math.isfinite(cell):
        return None
    try:
        value = to_jsonable(cell)
    except ValueError:
        value = str(cell)
    if isinstance(value, list | dict):
        value = encode_json(value)
    if isinstance(value, str) and len(value) > _PREVIEW_CHARACTERS:
        return mask(value)[:_PREVIEW_CHARACTERS] + "…"
    return value
