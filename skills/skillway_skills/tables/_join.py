"""Joining two tables on key columns."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from skillway import SkillError
from skillway_skills.tables._cells import (
    build_table,
    find_column,
    get_cells,
    make_unique_name,
    to_arrow_array,
    to_arrow_chunks,
)
from skillway_skills.tables._concat import unify_types
from skillway_skills.tables._keys import encode_match_keys, infer_common_kind
from skillway_skills.tables._rows import filter_rows

MAX_CELLS = 500_000_000
#: The code of a key with a blank component, which matches nothing.
_BLANK = 0

ColumnPair = tuple["pd.Series[Any]", "pd.Series[Any]"]
IntArray = NDArray[np.int64]


def join_tables(
    left: pd.DataFrame,
    right: pd.DataFrame,
    on: Sequence[tuple[str, str]],
    how: str,
    many_to_many: bool,
    exact: bool,
) -> pd.DataFrame:
    """Return the left rows in order, followed in a full join by the unmatched right rows."""
    pairs = [
        (find_column(left, left_key), find_column(right, right_key)) for left_key, right_key in on
    ]
    left_keys, right_keys, code_count = _encode_keys(pairs, exact)
    left_counts, right_counts = (
        np.bincount(k, minlength=code_count) for k in (left_keys, right_keys)
    )
    right_counts[_BLANK] = left_counts[_BLANK] = 0
    if how == "anti":
        return filter_rows(left, pa.array(right_counts[left_keys] == 0))
    _check_cardinality(
        pairs, left_keys, left_counts, right_counts, many_to_many, left.shape[1] + right.shape[1]
    )
    left_rows, right_rows = _match_rows(left_keys, right_keys, right_counts, how != "inner")
    if how == "full":
        unmatched = pa.array(np.flatnonzero(left_counts[right_keys] == 0))
        left_rows = pa.concat_arrays([left_rows, pa.nulls(len(unmatched), pa.int64())])
        right_rows = pa.concat_arrays([right_rows, unmatched])
    is_identity = left_rows.equals(pa.array(np.arange(len(left))))
    columns = {
        str(name): to_arrow_chunks(column)
        if is_identity
        else to_arrow_array(column).take(left_rows)
        for name, column in left.items()
    }
    for left_key, right_key in pairs if how == "full" else ():
        key_cells = [get_cells(left_key).take(left_rows), get_cells(right_key).take(right_rows)]
        columns[str(left_key.name)] = pc.coalesce(*unify_types(key_cells))
    for name, column in right.items():
        if name not in {right_key.name for _, right_key in pairs}:
            columns[make_unique_name(str(name), columns, "right")] = to_arrow_array(column).take(
                right_rows
            )
    return build_table(columns, left, right)


def _match_rows(
    left_keys: IntArray, right_keys: IntArray, right_counts: IntArray, keep_unmatched: bool
) -> tuple[pa.Array, pa.Array]:
    """Pair each left row index with every matching right one, or null if `keep_unmatched`."""
    non_blank = np.flatnonzero(right_keys != _BLANK)
    by_key = non_blank[np.argsort(right_keys[non_blank], kind="stable")]
    matches = right_counts[left_keys]
    copies = np.maximum(matches, 1) if keep_unmatched else matches
    left_rows = np.arange(len(left_keys))
    offsets = (right_counts.cumsum() - right_counts)[left_keys]
    if (copies != 1).any():
        left_rows = left_rows.repeat(copies)
        offsets = (offsets - (copies.cumsum() - copies))[left_rows] + np.arange(len(left_rows))
        matches = matches[left_rows]
    return pa.array(left_rows), pa.array(by_key).take(pa.array(offsets, mask=matches == 0))


def _encode_keys(pairs: Sequence[ColumnPair], exact: bool) -> tuple[IntArray, IntArray, int]:
    """Return an integer key code for each left and each right row, and the number of codes."""
    codes, size = _encode_column_pair(pairs[0], exact)
    for pair in pairs[1:]:
        next_codes, next_size = _encode_column_pair(pair, exact)
        is_blank = (codes == _BLANK) | (next_codes == _BLANK)
        codes, size = _factorize_keys(pa.array(codes * next_size + next_codes, mask=is_blank))
    left_count = len(pairs[0][0])
    return codes[:left_count], codes[left_count:], size


def _encode_column_pair(pair: ColumnPair, exact: bool) -> tuple[IntArray, int]:
    """Encode one key column: left rows first, then right rows."""
    kind = infer_common_kind(*pair, exact)
    try:
        sides = [encode_match_keys(column, kind, exact) for column in pair]
    except SkillError:
        if any(get_cells(column).type != pa.large_string() for column in pair):
            raise
        # Keys that do not parse as numbers or dates can still match as strings.
        sides = [encode_match_keys(column, "text", exact) for column in pair]
    codes, size = _factorize_keys(pa.concat_arrays([side.dictionary for side in sides]))
    side_codes = np.split(codes, [len(sides[0].dictionary)])
    row_codes = [
        pa.array(dictionary_codes).take(side.indices)
        for dictionary_codes, side in zip(side_codes, sides, strict=True)
    ]
    return pa.concat_arrays(row_codes).fill_null(_BLANK).to_numpy(), size


def _factorize_keys(keys: pa.Array) -> tuple[IntArray, int]:
    encoded = keys.dictionary_encode()
    codes = pc.add(encoded.indices.cast(pa.int64()), 1).fill_null(_BLANK).to_numpy()
    return codes, len(encoded.dictionary) + 1


def _check_cardinality(
    pairs: Sequence[ColumnPair],
    left_keys: IntArray,
    left_counts: IntArray,
    right_counts: IntArray,
    many_to_many: bool,
    width: int,
) -> None:
    """Reject a many-to-many key, which would multiply rows and inflate later totals."""
    repeated = np.flatnonzero((left_counts > 1) & (right_counts > 1))
    if repeated.size and not many_to_many:
        code = int(repeated[0])
        row = int(np.argmax(left_keys == code))
        key = ", ".join(str(column.iloc[row]) for column, _ in pairs)
        raise SkillError(
            "DUPLICATE_KEY",
            f'the key "{key}" is in {left_counts[code]} rows on the left and '
            f"{right_counts[code]} on the right, so rows would be counted twice; "
            "remove duplicates, or give many_to_many: true",
        )
    if (row_count := int(left_counts @ right_counts)) * width > MAX_CELLS:
        raise SkillError(
            "TOO_LARGE",
            f"the result would have {row_count:,} rows, and the limit is {MAX_CELLS:,} cells; "
            "join on more columns",
        )
