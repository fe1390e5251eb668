"""Skills that join and concatenate tables."""

from typing import Annotated, Literal

from pydantic import Field

from skillway import SkillError, Table, skill
from skillway_skills.tables._declarations import (
    IN_MEMORY_OPTIONS,
    ColumnNames,
    TableResult,
    ensure_list,
)


@skill(
    effect="read",
    errors=["DUPLICATE_KEY", "PARSE_FAILED", "TOO_LARGE"],
    use_when=["rows need columns looked up in another table, or two lists are to be compared"],
    avoid_when=["the tables have the same columns and more rows; use table_concat"],
    examples=["Add each customer's city to the orders", "Which invoices have no payment?"],
    **IN_MEMORY_OPTIONS,
)
def table_join(
    left: Table,
    right: Table,
    on: ColumnNames,
    right_on: ColumnNames | None = None,
    how: Literal["left", "inner", "full", "anti"] = "left",
    many_to_many: bool = False,
    exact: bool = False,
) -> TableResult:
    """Match the rows of two tables by key columns, and put them side by side.

    A blank key matches nothing. A right column whose name is taken gets the suffix _right.

    Args:
        left: The main table.
        right: The table to look rows up in.
        on: The key columns.
        right_on: The right table's key columns, if they have other names.
        how: left keeps every left row, inner those that match, full every row of both, and anti
            the left rows that have no match.
        many_to_many: Allow a key to repeat in both tables, which multiplies its rows.
        exact: Tell keys apart that differ only in letter case or spacing.
    """
    from skillway_skills.tables._join import join_tables

    left_names, right_names = ensure_list(on), ensure_list(right_on or on)
    if len(left_names) != len(right_names):
        raise SkillError("INVALID_PARAMS", "on and right_on must have the same length")
    keys = list(zip(left_names, right_names, strict=True))
    return TableResult(table=join_tables(left, right, keys, how, many_to_many, exact))


@skill(
    effect="read",
    use_when=["several tables or files of the same kind should become one long table"],
    avoid_when=["rows are to be matched by a key; use table_join"],
    examples=["Combine the January, February and March exports into one table"],
    **IN_MEMORY_OPTIONS,
)
def table_concat(
    tables: Annotated[list[Table], Field(max_length=10_000)], labels: list[str] | None = None
) -> TableResult:
    """Put tables one below the other. Columns are matched by name; a missing one is left blank.

    Args:
        tables: The tables, in order.
        labels: A label for each table, to fill a first column called source.
    """
    from skillway_skills.tables._concat import concat_tables

    if labels is not None and len(labels) != len(tables):
        raise SkillError(
            "INVALID_PARAMS", f"there are {len(labels)} labels for {len(tables)} tables"
        )
    return TableResult(table=concat_tables(tables, labels))
