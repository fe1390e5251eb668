"""Converts cursor rows to a DataFrame in batches, so that Python row objects never accumulate."""

from __future__ import annotations

import json
from decimal import Decimal
from operator import itemgetter
from typing import Any

import pandas as pd
import pyarrow as pa

from skillway import SkillError
from skillway_skills.databases._driver import CancelToken

MAX_ROWS = 20_000_000
MAX_BYTES = 4 * 2**30
_BATCH_ROWS = 4096

_DECIMAL_PRECISION = 38
_CONVERSION_ERRORS = (pa.ArrowException, OverflowError, TypeError, ValueError)


def fetch_frame(cursor: Any, token: CancelToken) -> pd.DataFrame:
    names = _deduplicate_names([column[0] for column in cursor.description])
    columns: list[list[pa.Array]] = [[] for _ in names]
    row_count = byte_count = 0
    while rows := cursor.fetchmany(_BATCH_ROWS):
        token.raise_if_cancelled()
        for index, chunks in enumerate(columns):
            chunks.append(_build_array(list(map(itemgetter(index), rows))))
            byte_count += chunks[-1].nbytes
        row_count += len(rows)
        if row_count > MAX_ROWS or byte_count > MAX_BYTES:
            raise SkillError(
                "TOO_LARGE",
                f"a result may have at most {MAX_ROWS:,} rows and {MAX_BYTES / 2**30:g} GiB; "
                "narrow the query with WHERE, or aggregate with GROUP BY",
            )
    table = pa.table([_unify_chunks(chunks) for chunks in columns], names=names)
    frame: pd.DataFrame = table.to_pandas(types_mapper=_get_dtype)
    return frame


def _deduplicate_names(names: list[str]) -> list[str]:
    """Suffix duplicate column names, as from a join: the second `id` becomes `id_2`."""
    unique: dict[str, None] = {}
    for name in names:
        candidate, suffix = name, 1
        while candidate in unique or (suffix > 1 and candidate in names):
            suffix += 1
            candidate = f"{name}_{suffix}"
        unique[candidate] = None
    return list(unique)


def _build_array(values: list[Any]) -> pa.Array:
    try:
        array = pa.array(values)
    except _CONVERSION_ERRORS:
        return _to_string_array(values)
    if pa.types.is_binary(array.type) or pa.types.is_nested(array.type):
        return _to_string_array(values)
    return array


def _unify_chunks(chunks: list[pa.Array]) -> pa.ChunkedArray:
    """Cast `chunks` to their common lossless type, or to strings if there is none."""
    try:
        schemas = [pa.schema([("cell", dtype)]) for dtype in {chunk.type for chunk in chunks}]
        dtype = pa.unify_schemas(schemas, promote_options="permissive").field(0).type
        if pa.types.is_decimal128(dtype):
            dtype = pa.decimal128(_DECIMAL_PRECISION, dtype.scale)
        if not pa.types.is_null(dtype):
            return pa.chunked_array([chunk.cast(dtype) for chunk in chunks])
    except _CONVERSION_ERRORS:
        pass
    return pa.chunked_array([_to_string_array(chunk.to_pylist()) for chunk in chunks], pa.string())


def _to_string_array(values: list[Any]) -> pa.Array:
    return pa.array(
        [None if value is None else _format_cell(value) for value in values], pa.string()
    )


def _format_cell(value: Any) -> str:
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, list | tuple | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return format(value, "f") if isinstance(value, Decimal) else str(value)


def _get_dtype(dtype: pa.DataType) -> Any:
    """Avoid the pandas defaults: float for nullable integers, object for decimals and dates."""
    if pa.types.is_integer(dtype):
        return pd.Int64Dtype()
    if pa.types.is_boolean(dtype):
        return pd.BooleanDtype()
    return pd.ArrowDtype(dtype) if pa.types.is_decimal(dtype) or pa.types.is_date(dtype) else None
