"""Converting a table's cells to JSON values."""

from __future__ import annotations

from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from skillway_skills.tables._cells import cast_to_text, get_cells
from skillway_skills.tables._numbers import FLOAT_CENTS_LIMIT


def to_json_rows(table: pd.DataFrame) -> list[dict[str, Any]]:
    names = [str(name) for name in table.columns]
    columns = [to_json_cells(get_cells(column)).to_pylist() for _, column in table.items()]
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def to_json_cells(cells: pa.Array) -> pa.Array:
    """Keep numbers numeric unless a float would lose cents. Dates become ISO strings."""
    arrow_type = cells.type
    if pa.types.is_integer(arrow_type) or pa.types.is_boolean(arrow_type):
        return cells
    if pa.types.is_floating(arrow_type):
        return cells if pc.all(pc.is_finite(cells), min_count=0).as_py() else cast_to_text(cells)
    text = cast_to_text(cells)
    if pa.types.is_decimal(arrow_type):
        max_magnitude = pc.max(pc.abs(cells)).as_py() or 0
        if arrow_type.scale <= 0 and max_magnitude < 2**63:
            return text.cast(pa.int64())
        if max_magnitude < FLOAT_CENTS_LIMIT:
            return text.cast(pa.float64())
    if pa.types.is_timestamp(arrow_type):
        return pc.replace_substring(text, " ", "T")
    return text
