"""Reading Parquet files."""

from __future__ import annotations

from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow.parquet import ParquetFile

from skillway import SkillError
from skillway_skills.tables._formats.grid import deduplicate_names
from skillway_skills.tables._formats.limits import check_shape


def read_parquet(file: Path) -> pd.DataFrame:
    try:
        with ParquetFile(file) as source:
            check_shape(source.metadata.num_rows, source.metadata.num_columns)
            table = source.read()
    except (pa.ArrowException, OSError) as error:
        raise SkillError(
            "PARSE_FAILED", f"it is not a Parquet file, or is corrupt ({error}); export it again"
        ) from None
    # pandas stores an unnamed index, which is only row numbers, under this prefix.
    table = table.drop_columns([n for n in table.column_names if n.startswith("__index_level_")])
    return to_typed_frame(table.rename_columns(deduplicate_names(table.column_names)))


def to_typed_frame(table: pa.Table) -> pd.DataFrame:
    """Convert `table` with Arrow dtypes, so a null does not turn integers into floats."""

    def map_dtype(arrow_type: pa.DataType) -> pd.ArrowDtype | None:
        is_text = pa.types.is_string(arrow_type) or pa.types.is_large_string(arrow_type)
        return None if is_text or pa.types.is_dictionary(arrow_type) else pd.ArrowDtype(arrow_type)

    frame: pd.DataFrame = table.to_pandas(types_mapper=map_dtype, ignore_metadata=True)
    return frame
