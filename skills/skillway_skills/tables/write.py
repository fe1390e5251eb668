"""Skills that write tables to files."""

from pathlib import Path
from typing import Annotated, Literal, get_args

from pydantic import BaseModel, Field

from skillway import (
    Context,
    InputPath,
    OutputPath,
    SkillError,
    Table,
    read_table,
    skill,
)

Format = Literal["csv", "tsv", "xlsx", "json", "jsonl", "parquet"]

_FORMATS = {f".{name}": name for name in get_args(Format)} | {".txt": "csv", ".ndjson": "jsonl"}


class WriteResult(BaseModel):
    path: Path
    row_count: int


class WorkbookResult(BaseModel):
    path: Path
    sheets: list[str]


class CleanResult(BaseModel):
    output_path: Path
    cleaned_rows: int = Field(description="How many rows the clean file has.")
    duplicate_rows: int = Field(description="How many repeated rows were left out.")


@skill(
    effect="idempotent",
    domain="tables",
    weight="medium",
    timeout="15m",
    errors=["TOO_LARGE"],
    expect=lambda result: result.path.is_file(),
    use_when=["someone wants a table saved, exported or converted to CSV, Excel, JSON or Parquet"],
    avoid_when=[
        "several tables go into one workbook; use workbook_write",
        "people are to read it as a report; use pdf_report",
    ],
    examples=["Save the result as sales.xlsx", "Convert orders.csv to Parquet"],
)
def table_write(
    table: Table, ctx: Context, path: OutputPath | None = None, format: Format | None = None
) -> WriteResult:
    """Save a table as a CSV, TSV, Excel, JSON or Parquet file.

    Cells are written as they are, and text never becomes a spreadsheet formula.

    Args:
        table: The table.
        path: The file to write or replace. Without it, the file is kept with the run.
        format: The kind of file, if the path's extension does not say. Without either, CSV.
    """
    from skillway_skills.tables._writer import write_table

    path = path or ctx.artifact(f"table.{format or 'csv'}")
    write_table(table, path, format or _infer_format(path))
    return WriteResult(path=path, row_count=len(table))


@skill(
    effect="idempotent",
    domain="tables",
    weight="medium",
    timeout="15m",
    errors=["NOT_FOUND", "TOO_LARGE"],
    expect=lambda result: result.path.stat().st_size > 0,
    use_when=["several tables or files should become the sheets of one Excel workbook"],
    avoid_when=[
        "there is one table; use table_write",
        "they belong on one sheet; use table_concat",
    ],
    examples=["Put these three CSV files into one Excel file, a sheet each"],
)
def workbook_write(
    tables: Annotated[list[Table], Field(max_length=1000)],
    ctx: Context,
    path: OutputPath | None = None,
    names: list[str] | None = None,
    notice: bool = True,
) -> WorkbookResult:
    """Save several tables as one Excel workbook, with a sheet for each.

    Args:
        tables: The tables, in the order of their sheets.
        path: The .xlsx file to write or replace. Without it, the file is kept with the run.
        names: A name for each sheet; one that Excel forbids is adjusted. Default: Table 1, …
        notice: If the tables are degraded, add a last sheet that says so and why.
    """
    from skillway_skills.tables._workbook import write_workbook

    notice_lines = ctx.notice
    if not tables:
        reasons = notice_lines[1:] or ["Check that the folder or document holds one."]
        raise SkillError("NOT_FOUND", " ".join(["there is no table to write.", *reasons]))
    names = names or [f"Table {number}" for number in range(1, len(tables) + 1)]
    if len(names) != len(tables):
        raise SkillError("INVALID_PARAMS", f"there are {len(names)} names for {len(tables)} tables")
    path = path or ctx.artifact("tables.xlsx")
    if path.suffix.lower() != ".xlsx":
        raise SkillError("INVALID_PARAMS", "a workbook's path must end in .xlsx")
    return WorkbookResult(
        path=path, sheets=write_workbook(tables, names, path, notice_lines if notice else [])
    )


@skill(
    effect="idempotent",
    domain="tables",
    weight="medium",
    timeout="15m",
    errors=["FILE_NOT_FOUND", "PARSE_FAILED", "TOO_LARGE"],
    expect=lambda result: result.output_path.is_file(),
    use_when=["a CSV file is messy: stray spaces, empty rows, duplicate rows, an odd encoding"],
    avoid_when=["rows are to be chosen by their values; use table_filter"],
    examples=["Clean up customers.csv", "Remove the duplicate and empty rows from export.csv"],
)
def csv_clean(
    input_path: InputPath,
    ctx: Context,
    output_path: OutputPath | None = None,
    drop_duplicates: bool = True,
) -> CleanResult:
    """Write a clean copy of a CSV file: cells trimmed, and empty and duplicate rows dropped.

    The copy is UTF-8 with commas. The input changes only if output_path names it.

    Args:
        input_path: The file to clean, with any usual separator and encoding.
        output_path: Where to write the copy. Without it, the copy is kept with the run.
        drop_duplicates: Keep only the first of rows that are the same in every cell.
    """
    from skillway_skills.tables._text_files import SEPARATORS, write_csv

    output_path = output_path or ctx.artifact(f"{input_path.stem}.csv")
    separator = SEPARATORS.get(_FORMATS.get(output_path.suffix.lower(), "csv"))
    if separator is None:
        message = "csv_clean writes .csv or .tsv; for another format, pass that to table_write"
        raise SkillError("INVALID_PARAMS", message)
    table = read_table(input_path)
    with output_path.open("wb") as file:
        row_count = write_csv(table, file, separator, drop_duplicates)
    return CleanResult(
        output_path=output_path, cleaned_rows=row_count, duplicate_rows=len(table) - row_count
    )


def _infer_format(path: Path) -> str:
    if file_format := _FORMATS.get(path.suffix.lower()):
        return file_format
    raise SkillError(
        "INVALID_PARAMS",
        f'cannot write a file that ends in "{path.suffix}"; use one of {", ".join(_FORMATS)}',
    )
