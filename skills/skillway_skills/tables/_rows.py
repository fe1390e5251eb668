"""Selecting and sorting a table's rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray


def take_rows(table: pd.DataFrame, indices: NDArray[np.int64]) -> pd.DataFrame:
    return _select_rows(table, indices, len(indices), lambda columns: columns.take(indices))


def filter_rows(table: pd.DataFrame, condition: pa.Array) -> pd.DataFrame:
    mask = condition.to_numpy(zero_copy_only=False)
    return _select_rows(
        table, mask, condition.true_count, lambda columns: columns.filter(condition)
    )


def _select_rows(
    table: pd.DataFrame, rows: NDArray[Any], row_count: int, select: Callable[[pa.Table], pa.Table]
) -> pd.DataFrame:
    """Select from all Arrow-backed columns in one call, which is faster than one call each."""
    arrays: dict[str, Any] = {str(n): column.array for n, (_, column) in enumerate(table.items())}
    arrow_arrays = {
        n: pa.array(cells)
        for n, cells in arrays.items()
        if isinstance(cells, pd.arrays.ArrowExtensionArray)
    }
    selected = select(pa.table(arrow_arrays)) if arrow_arrays else {}
    columns = {}
    for (n, cells), dtype in zip(arrays.items(), table.dtypes, strict=True):
        values = dtype.__from_arrow__(selected[n]) if n in arrow_arrays else cells[rows]
        # Without `dtype`, pandas would infer a new type for an object column.
        columns[n] = pd.Series(values, dtype=dtype, copy=False)
    result = pd.DataFrame(columns, pd.RangeIndex(row_count), copy=False)
    result.columns, result.attrs = table.columns, table.attrs
    return result


def sort_row_indices(keys: Sequence[pa.Array], descending: Sequence[bool]) -> NDArray[np.int64]:
    """Return the row indices in the order of `keys`. The sort is stable, with nulls last."""
    if (indices := _sort_packed_keys(keys, descending)) is not None:
        return indices
    table = pa.table({str(index): key for index, key in enumerate(keys)})
    order = [
        (str(n), "descending" if is_descending else "ascending")
        for n, is_descending in enumerate(descending)
    ]
    return np.asarray(pc.sort_indices(table, order), np.int64)


def _sort_packed_keys(
    keys: Sequence[pa.Array], descending: Sequence[bool]
) -> NDArray[np.int64] | None:
    """Fast path: pack each row's keys and index into 63 bits. None if they do not fit."""
    row_count = len(keys[0])
    packed, bits = np.arange(row_count), row_count.bit_length()
    for key, is_descending in reversed(list(zip(keys, descending, strict=True))):
        if not (pa.types.is_signed_integer(key.type) or pa.types.is_timestamp(key.type)):
            return None
        integers = key.cast(pa.int64())
        low, high = (extreme or 0 for extreme in pc.min_max(integers).as_py().values())
        null_rank = high - low + 1
        if bits + null_rank.bit_length() > 63:
            return None
        ranks = pc.subtract(high, integers) if is_descending else pc.subtract(integers, low)
        packed |= ranks.fill_null(null_rank).to_numpy() << bits
        bits += null_rank.bit_length()
    packed.sort()
    packed &= 2 ** row_count.bit_length() - 1
    return packed
