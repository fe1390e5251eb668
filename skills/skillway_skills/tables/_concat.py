"""Concatenating tables vertically."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

import pandas as pd
import pyarrow as pa

from skillway_skills.tables._cells import (
    build_table,
    cast_to_text,
    get_chunks,
    make_unique_name,
    normalize_name,
)


def concat_tables(tables: Sequence[pd.DataFrame], labels: Sequence[str] | None) -> pd.DataFrame:
    """Concatenate `tables`, matching columns by name regardless of case and spacing."""
    arrays_by_name: dict[str, dict[int, pa.Array]] = {}
    canonical_names: dict[str, str] = {}
    for index, table in enumerate(tables):
        table_names = {str(name) for name in table.columns}
        for name, column in table.items():
            match = canonical_names.setdefault(normalize_name(str(name)), str(name))
            if (
                name in arrays_by_name
                or match in table_names
                or index in arrays_by_name.get(match, ())
            ):
                match = str(name)
            arrays_by_name.setdefault(match, {})[index] = get_chunks(column)
    if labels is not None:
        sources = [pa.repeat(label, len(t)) for label, t in zip(labels, tables, strict=True)]
        arrays_by_name = {
            make_unique_name("source", arrays_by_name, "table"): dict(enumerate(sources))
        } | arrays_by_name
    columns = {
        name: _concat_arrays(
            [arrays.get(n, pa.nulls(len(table))) for n, table in enumerate(tables)]
        )
        for name, arrays in arrays_by_name.items()
    }
    return build_table(columns, *tables)


def _concat_arrays(arrays: Sequence[pa.Array | pa.ChunkedArray]) -> pa.ChunkedArray:
    unified = unify_types(arrays)
    chunks = [chunk for array in unified for chunk in getattr(array, "chunks", [array])]
    return pa.chunked_array(chunks, unified[0].type)


def unify_types(arrays: Sequence[pa.Array]) -> list[pa.Array]:
    """Cast `arrays` to a common lossless type, falling back to strings."""
    arrays = [pa.nulls(len(array)) if array.null_count == len(array) else array for array in arrays]
    arrow_types = {array.type for array in arrays}
    if not (
        any(map(pa.types.is_decimal, arrow_types)) and any(map(pa.types.is_floating, arrow_types))
    ):
        with suppress(pa.ArrowException):
            schemas = [pa.schema({"cells": arrow_type}) for arrow_type in arrow_types]
            common_type = pa.unify_schemas(schemas, promote_options="permissive").field(0).type
            return [array.cast(common_type) for array in arrays]
    return [cast_to_text(array) for array in arrays]
