"""Dispatching a table to the writer for its file format."""

from __future__ import annotations

from pathlib import Path

import pandas as pd
import pyarrow as pa

from skillway_skills.tables._cells import to_arrow_array
from skillway_skills.tables._text_files import SEPARATORS, write_csv, write_json


def write_table(table: pd.DataFrame, path: Path, file_format: str) -> None:
    if file_format == "xlsx":
        from skillway_skills.tables._workbook import write_workbook

        write_workbook([table], ["Sheet1"], path)
        return
    with path.open("wb") as file:
        if file_format == "parquet":
            from pyarrow import parquet

            columns = {str(name): to_arrow_array(column) for name, column in table.items()}
            parquet.write_table(pa.table(columns), file)
        elif file_format in ("json", "jsonl"):
            write_json(table, file, as_lines=file_format == "jsonl")
        else:
            write_csv(table, file, SEPARATORS[file_format])
