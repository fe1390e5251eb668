"""Skills that read a table from a file and convert a table to rows."""

from typing import Annotated, Any

from pydantic import BaseModel, Field

from skillway import InputPath, SkillError, Table, read_table, skill
from skillway_skills.tables._declarations import IN_MEMORY_OPTIONS, TableResult

MAX_JSON_CELLS = 5_000_000


class Rows(BaseModel):
    rows: list[dict[str, Any]]


@skill(
    effect="read",
    errors=["FILE_NOT_FOUND", "NOT_FOUND", "PARSE_FAILED", "TOO_LARGE"],
    use_when=["someone wants to open, load or look at a CSV, Excel, JSON or Parquet file"],
    avoid_when=["the table is in a PDF; use pdf_tables", "it is in a database; use sql_query"],
    examples=["Open sales.csv", "What is in the Budget sheet of plan.xlsx?"],
    **IN_MEMORY_OPTIONS,
)
def table_read(
    path: InputPath,
    sheet: str | int | None = None,
    header_row: Annotated[int, Field(ge=0)] | None = None,
    separator: str | None = None,
    encoding: str | None = None,
) -> TableResult:
    """Read a table from a CSV, TSV, Excel, JSON or Parquet file.

    Cells arrive as written, so 00123 keeps its zeros. Title rows and empty rows are left out.

    Args:
        path: The file.
        sheet: A workbook's sheet, by name or by number from 1. Default: the first with a table.
        header_row: The row of column names, from 1, or 0 for none. Found if not given.
        separator: The character between a text file's cells. Found if not given.
        encoding: A text file's encoding, such as cp1252. Found if not given.
    """
    table = read_table(path, sheet, header_row=header_row, separator=separator, encoding=encoding)
    return TableResult(table=table)


@skill(
    effect="read",
    domain="tables",
    weight="medium",
    timeout="5m",
    errors=["TOO_LARGE"],
    expect=lambda result: len({len(row) for row in result.rows}) <= 1,
    use_when=["a later step loops over a table's rows or reads single cells"],
    avoid_when=["the next skill takes a table; pass it the table itself"],
    examples=["List every row of the result"],
)
def table_rows(table: Table) -> Rows:
    """Turn a table into a list of rows, each an object of column names and cells.

    Args:
        table: The table.
    """
    if table.size > MAX_JSON_CELLS:
        raise SkillError(
            "TOO_LARGE",
            f"the table has {table.size:,} cells, and a list of rows holds at most "
            f"{MAX_JSON_CELLS:,}; filter it first, or pass the table itself",
        )
    from skillway_skills.tables._json_values import to_json_rows

    return Rows.model_construct(rows=to_json_rows(table))
