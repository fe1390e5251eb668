"""Reading JSON and JSON Lines files."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from skillway import SkillError
from skillway_skills.tables._formats.grid import deduplicate_names
from skillway_skills.tables._formats.limits import check_shape
from skillway_skills.tables._formats.parquet import to_typed_frame
from skillway_skills.tables._formats.text import read_utf8

if TYPE_CHECKING:
    import pandas as pd

_WHITESPACE = re.compile(r"\s*")
_ARROW_TYPES = {str: pa.large_string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}
_MAX_SAFE_INTEGER = 2**53


def read_json(file: Path, encoding: str | None) -> pd.DataFrame:
    try:
        documents = list(_iter_documents(read_utf8(file, encoding).decode()))
        is_single_document = len(documents) == 1 and (
            file.suffix.lower() == ".json" or _is_list_of(list, documents)
        )
        columns = _extract_columns(documents[0] if is_single_document else documents)
        arrays = [_build_array(cells) for cells in columns.values()]
        return to_typed_frame(pa.table(arrays, names=deduplicate_names(columns)))
    except RecursionError:
        raise SkillError("TOO_LARGE", "its values are nested too deeply") from None
    except ValueError as error:
        raise SkillError("PARSE_FAILED", f"it is not valid JSON: {error}") from None


def _iter_documents(text: str) -> Iterator[Any]:
    """Yield each top-level value: one for JSON, many for JSON Lines."""
    decoder = json.JSONDecoder(parse_constant=lambda name: None if name == "NaN" else name)
    position = 0
    while (whitespace := _WHITESPACE.match(text, position)) and whitespace.end() < len(text):
        document, position = decoder.raw_decode(text, whitespace.end())
        yield document


def _extract_columns(document: Any) -> dict[str, list[Any]]:
    if isinstance(document, dict):
        return _extract_object_columns(document)
    if _is_list_of(dict, document):
        return _flatten_records(document)
    if _is_list_of(list, document):
        return _transpose_lists(document[0], document[1:])
    raise SkillError("PARSE_FAILED", 'it contains no rows; a table is like [{"name": "Ann"}, …]')


def _extract_object_columns(document: dict[str, Any]) -> dict[str, list[Any]]:
    values = list(document.values())
    if _is_list_of(str, document.get("columns")) and _is_list_of(list, document.get("data")):
        return _transpose_lists(document["columns"], document["data"])
    table_keys = [key for key, value in document.items() if value and _is_list_of(dict, value)]
    if len(table_keys) > 1:
        raise SkillError(
            "PARSE_FAILED", f"it contains several tables ({', '.join(table_keys)}); keep only one"
        )
    if table_keys:
        return _flatten_records(document[table_keys[0]])
    if _is_list_of(list, values) and len(set(map(len, values))) == 1:
        return document
    if [] in values:
        return {}
    if _is_list_of(dict, values):
        if all(key.isdecimal() for value in values for key in value):
            # pandas writes each column as an object keyed by row index.
            row_keys = dict.fromkeys(key for value in values for key in value)
            return {name: [cells.get(key) for key in row_keys] for name, cells in document.items()}
        if len(values) == 1:
            return _extract_object_columns(values[0])
        return _flatten_records([{"key": key} | row for key, row in document.items()])
    return _flatten_records([document])


def _is_list_of(item_type: type, values: Any) -> bool:
    return isinstance(values, list) and all(type(value) is item_type for value in values)


def _transpose_lists(header: list[Any], rows: list[list[Any]]) -> dict[str, list[Any]]:
    for row_number, row in enumerate(rows, 1):
        if len(row) != len(header):
            raise SkillError(
                "PARSE_FAILED", f"row {row_number} has {len(row)} cells for {len(header)} names"
            )
    names = deduplicate_names(map(str, header))
    return {name: [row[index] for row in rows] for index, name in enumerate(names)}


def _flatten_records(rows: list[dict[str, Any]]) -> dict[str, list[Any]]:
    """Make a column for each key, flattening nested objects: `customer.name`."""
    names = dict.fromkeys(name for row in rows for name in row)
    check_shape(len(rows), len(names))
    columns: dict[str, list[Any]] = {}
    for name in names:
        cells = [row.get(name) for row in rows]
        if set(map(type, cells)) - {type(None)} == {dict} and any(cells):
            child_columns = _flatten_records([cell or {} for cell in cells])
            nested = {f"{name}.{key}": values for key, values in child_columns.items()}
            if not any(key in names for key in nested):
                columns |= nested
                check_shape(len(rows), len(columns))
                continue
        columns[name] = cells
    return columns


def _build_array(cells: list[Any]) -> pa.Array:
    """Keep the type of homogeneous cells. Use strings if no one type is lossless."""
    cell_types = set(map(type, cells)) - {type(None)}
    if int in cell_types:
        max_magnitude = max(abs(cell) for cell in cells if type(cell) is int)
        if cell_types == {int, float} and max_magnitude <= _MAX_SAFE_INTEGER:
            cell_types = {float}
        elif max_magnitude >= 2**63:
            cell_types = set()
    if len(cell_types) == 1 and (arrow_type := _ARROW_TYPES.get(cell_types.pop())):
        return pa.array(cells, arrow_type)
    texts = [
        cell if cell is None or type(cell) is str else json.dumps(cell, ensure_ascii=False)
        for cell in cells
    ]
    return pa.array(texts, pa.large_string())
