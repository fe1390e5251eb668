"""Skills that pivot and aggregate tables."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from skillway import SkillError, Table, skill
from skillway_skills.tables._declarations import (
    IN_MEMORY_OPTIONS,
    DateOrder,
    DecimalMark,
    TableResult,
    ensure_list,
)

Aggregate = Literal["sum", "mean", "count", "count_distinct", "min", "max"]


class Figure(BaseModel):
    column: str | None = Field(None, description="The column to sum up. To count rows, none.")
    aggregate: Aggregate = "sum"
    name: str | None = Field(None, description="The result's column. Default: like amount_sum.")


@skill(
    effect="read",
    errors=["PARSE_FAILED", "TOO_LARGE"],
    use_when=["someone wants one figure totalled, counted or averaged by group, or a cross table"],
    avoid_when=["several figures are wanted for each group; use table_aggregate"],
    examples=["Total the sales by region", "Show the amounts by country and year"],
    **IN_MEMORY_OPTIONS,
)
def table_pivot(
    table: Table,
    rows: list[str] | str,
    values: str,
    columns: str | None = None,
    aggregate: Aggregate = "sum",
    decimal: DecimalMark | None = None,
    exact: bool = False,
) -> TableResult:
    """Group a table's rows and sum up one column, as a pivot table does.

    Sums are exact. Rows with a blank key form a group of their own.

    Args:
        table: The table.
        rows: The columns to group by.
        values: The column to sum up.
        columns: A column whose values become the result's columns.
        aggregate: How to sum up each group.
        decimal: The decimal mark, if the cells do not show it.
        exact: Keep labels apart that differ only in letter case or spacing.
    """
    from skillway_skills.tables._pivot import build_pivot

    return TableResult(
        table=build_pivot(table, ensure_list(rows), values, columns, aggregate, decimal, exact)
    )


@skill(
    effect="read",
    errors=["PARSE_FAILED"],
    use_when=["several totals, counts or averages are wanted, for each group or the whole table"],
    avoid_when=["a column's values should become columns; use table_pivot"],
    examples=["Count the orders and give the total and the largest for each customer"],
    **IN_MEMORY_OPTIONS,
)
def table_aggregate(
    table: Table,
    figures: Annotated[list[Figure], Field(min_length=1, max_length=1000)],
    by: list[str] | str | None = None,
    decimal: DecimalMark | None = None,
    date_order: DateOrder | None = None,
    exact: bool = False,
) -> TableResult:
    """Work out several figures for each group of a table's rows, or for all of them.

    Sums are exact. Rows with a blank key form a group of their own.

    Args:
        table: The table.
        figures: The figures, each a column and how to sum it up.
        by: The columns to group by. Without any, the result is one row.
        decimal: The decimal mark, if the cells do not show it.
        date_order: How to read 01/02/2024, if the cells do not show it.
        exact: Keep labels apart that differ only in letter case or spacing.
    """
    from skillway_skills.tables._pivot import aggregate_table

    for figure in figures:
        if figure.column is None and figure.aggregate != "count":
            raise SkillError("INVALID_PARAMS", f"a figure's {figure.aggregate} needs a column")
    specs = [(figure.name, figure.column, figure.aggregate) for figure in figures]
    return TableResult(
        table=aggregate_table(table, ensure_list(by or []), specs, decimal, date_order, exact)
    )
