"""Grouping a table's rows, and aggregating each group."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from skillway import SkillError
from skillway_skills.tables._cells import (
    cast_to_text,
    get_cells,
    is_text,
    normalize_text,
)
from skillway_skills.tables._dates import parse_dates
from skillway_skills.tables._declarations import DateOrder, DecimalMark
from skillway_skills.tables._keys import infer_kind, make_match_keys, make_sort_keys
from skillway_skills.tables._numbers import parse_numbers, widen_decimals
from skillway_skills.tables._units import from_units, get_max_magnitude, to_units


@dataclass(frozen=True)
class Groups:
    """Groups indexed in label order, with the blank label last."""

    group_ids: NDArray[np.int64]
    count: int
    #: For each key column, each group's label.
    labels: dict[str, pa.Array]


def group_rows(keys: Sequence[pd.Series[Any]], row_count: int, exact: bool = False) -> Groups:
    """Make a group for each key combination that occurs; without keys, one for all rows."""
    group_ids, count = np.zeros(row_count, np.int64), 1
    labels: dict[str, pa.Array] = {}
    for key in keys:
        label_ids, key_labels = _encode_labels(key, exact)
        codes = group_ids * len(key_labels) + label_ids if labels else label_ids
        group_ids, combinations = _factorize_codes(codes, count * len(key_labels))
        outer_ids, inner_ids = np.divmod(combinations, len(key_labels) or 1)
        labels = {name: cells.take(outer_ids) for name, cells in labels.items()}
        labels[str(key.name)], count = key_labels.take(inner_ids), len(combinations)
    return Groups(group_ids, count, labels)


def _factorize_codes(
    codes: NDArray[np.int64], size: int
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return each code's rank and the sorted distinct codes. Every code is below `size`."""
    if size > len(codes):
        return pd.factorize(codes, sort=True)
    occurs = np.zeros(size, bool)
    occurs[codes] = True
    return codes if occurs.all() else (occurs.cumsum() - 1)[codes], np.flatnonzero(occurs)


def _encode_labels(key: pd.Series[Any], exact: bool) -> tuple[NDArray[np.int64], pa.Array]:
    """Return each row's label index, and the sorted labels in their most frequent spelling."""
    encoded = get_cells(key).dictionary_encode(null_encoding="encode")
    spellings, spelling_ids = encoded.dictionary, encoded.indices.to_numpy()
    merged = make_match_keys(spellings, exact).dictionary_encode(null_encoding="encode")
    label_ids = merged.indices.to_numpy()
    text = cast_to_text(spellings).fill_null("")
    # Among equally frequent spellings, prefer North to NORTH or "North.".
    preferences = [pc.utf8_is_lower(text), pc.utf8_is_upper(text), pc.binary_length(text)]
    by_frequency = np.lexsort([*map(np.asarray, preferences), -np.bincount(spelling_ids)])
    _, first_indices = np.unique(label_ids[by_frequency], return_index=True)
    labels = spellings.take(by_frequency[first_indices])
    if is_text(labels):
        labels = labels if exact else pc.utf8_trim_whitespace(labels)
        labels = pc.if_else(merged.dictionary.is_null(), None, labels)
    order = pc.array_sort_indices(_make_label_sort_keys(labels)).to_numpy()
    return np.argsort(order)[label_ids][spelling_ids], labels.take(order)


def _make_label_sort_keys(labels: pa.Array) -> pa.Array:
    column = labels.to_pandas(types_mapper=pd.ArrowDtype)
    try:
        return make_sort_keys(column)
    except SkillError:
        # Labels need not parse as numbers or dates; parsing only improves their order.
        return make_sort_keys(column, "text")


def aggregate_groups(
    groups: Groups,
    column: pd.Series[Any],
    aggregate: str,
    decimal: DecimalMark | None = None,
    date_order: DateOrder | None = None,
) -> pa.Array:
    """Return one value per group, ignoring blank cells. An all-blank group gets null."""
    if aggregate == "count":
        return pa.array(_count_values(groups, normalize_text(get_cells(column))))
    if aggregate == "count_distinct":
        return _aggregate_with_arrow(
            groups, make_match_keys(get_cells(column)), "count_distinct"
        ).fill_null(0)
    if aggregate in ("min", "max"):
        if infer_kind(column) != "date":
            return _aggregate_with_arrow(groups, parse_numbers(column, decimal), aggregate)
        timestamps = _aggregate_with_arrow(groups, parse_dates(column, date_order), aggregate)
        days = timestamps.cast(pa.date32())
        return days if days.cast(timestamps.type).equals(timestamps) else timestamps
    numbers = parse_numbers(column, decimal)
    sums = sum_groups(groups, numbers)
    if aggregate == "sum":
        return sums
    counts = pa.array(_count_values(groups, numbers)).cast(pa.decimal256(19, 0))
    means = pc.divide(widen_decimals(sums), counts)
    # Convert via strings, since Arrow's direct cast does not give the nearest float.
    return cast_to_text(means).cast(pa.float64())


def sum_groups(groups: Groups, numbers: pa.Array) -> pa.Array:
    """Return each group's exact sum, or null if it has no number."""
    units = to_units(numbers)
    if units is None or get_max_magnitude(units) * len(units) >= 2**63:
        return _aggregate_with_arrow(groups, numbers, "sum")
    sums = np.zeros(groups.count, np.int64)
    np.add.at(sums, groups.group_ids, units.fill_null(0).to_numpy())
    return from_units(pa.array(sums, mask=_count_values(groups, units) == 0), numbers.type.scale)


def _count_values(groups: Groups, values: pa.Array) -> NDArray[np.int64]:
    valid_ids = (
        groups.group_ids[np.asarray(values.is_valid())] if values.null_count else groups.group_ids
    )
    return np.bincount(valid_ids, minlength=groups.count)


def _aggregate_with_arrow(groups: Groups, values: pa.Array, function: str) -> pa.Array:
    result = (
        pa.table({"group": groups.group_ids, "value": values})
        .group_by("group", use_threads=False)
        .aggregate([("value", function)])
    )
    result_indices = np.full(groups.count, -1)
    result_indices[result["group"].to_numpy()] = np.arange(len(result))
    return (
        result[f"value_{function}"]
        .take(pa.array(result_indices, mask=result_indices < 0))
        .combine_chunks()
    )
