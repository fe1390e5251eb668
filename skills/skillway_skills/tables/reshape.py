"""Skills that filter, sort, select, rename and compute rows and columns."""

from collections import Counter
from collections.abc import Iterable
from typing import Annotated, Literal

from pydantic import Field

from skillway import SkillError, Table, skill
from skillway_skills.tables._declarations import (
    IN_MEMORY_OPTIONS,
    ColumnNames,
    DateOrder,
    DecimalMark,
    TableResult,
    ensure_list,
)

Operator = Literal[
    "equals",
    "not_equals",
    "greater_than",
    "at_least",
    "less_than",
    "at_most",
    "contains",
    "not_contains",
    "starts_with",
    "ends_with",
    "empty",
    "not_empty",
]
Cell = str | int | float | bool


@skill(
    effect="read",
    errors=["PARSE_FAILED"],
    use_when=["only the rows that meet a condition are wanted"],
    avoid_when=["columns are to be chosen; use table_select"],
    examples=["Keep the orders above 100", "Only the rows where the region is North or South"],
    **IN_MEMORY_OPTIONS,
)
def table_filter(
    table: Table,
    column: str,
    operator: Operator = "equals",
    value: Cell | list[Cell] | None = None,
    exact: bool = False,
    decimal: DecimalMark | None = None,
    date_order: DateOrder | None = None,
) -> TableResult:
    """Keep the rows of a table whose cell in one column passes a test.

    Numbers and dates are compared as such. For several conditions, filter several times.

    Args:
        table: The table.
        column: The column to test.
        operator: The test.
        value: What to compare with. For equals and not_equals, a list means any of these.
        exact: Tell text apart that differs only in letter case or spacing.
        decimal: The decimal mark, if the cells do not show it.
        date_order: How to read 01/02/2024, if the cells do not show it.
    """
    from skillway_skills.tables._cells import find_column
    from skillway_skills.tables._filter import ColumnFilter
    from skillway_skills.tables._rows import filter_rows

    column_filter = ColumnFilter(find_column(table, column), exact, decimal, date_order)
    return TableResult(table=filter_rows(table, column_filter.build_mask(operator, value)))


@skill(
    effect="read",
    use_when=["only some columns are wanted, or they should be in another order"],
    avoid_when=["rows are to be chosen; use table_filter"],
    examples=["Keep only the name and e-mail columns", "Drop the notes column"],
    **IN_MEMORY_OPTIONS,
)
def table_select(table: Table, columns: ColumnNames, drop: bool = False) -> TableResult:
    """Keep some columns of a table, in the order given, or drop them.

    Args:
        table: The table.
        columns: The columns.
        drop: Keep all other columns instead.
    """
    from skillway_skills.tables._cells import find_column

    names = [str(find_column(table, name).name) for name in ensure_list(columns)]
    if drop:
        names = [name for name in table.columns if name not in names]
    _check_unique_names(names)
    return TableResult(table=table.reindex(columns=names))


@skill(
    effect="read",
    use_when=["columns need other names"],
    avoid_when=["a column's cells should change; use table_compute"],
    examples=["Rename the column Betrag to amount"],
    **IN_MEMORY_OPTIONS,
)
def table_rename(table: Table, names: dict[str, str]) -> TableResult:
    """Give columns of a table new names.

    Args:
        table: The table.
        names: Each present name with its new one.
    """
    from skillway_skills.tables._cells import find_column

    renamed = table.rename(
        columns={find_column(table, old).name: new for old, new in names.items()}
    )
    _check_unique_names(renamed.columns)
    return TableResult(table=renamed)


@skill(
    effect="read",
    errors=["PARSE_FAILED"],
    use_when=["rows should be in order, or only the largest, smallest or latest few are wanted"],
    avoid_when=["groups are to be totalled first; use table_pivot"],
    examples=["Sort the orders by date", "Show the ten largest invoices"],
    **IN_MEMORY_OPTIONS,
)
def table_sort(
    table: Table,
    by: ColumnNames,
    descending: bool | list[bool] = False,
    limit: Annotated[int, Field(ge=0)] | None = None,
    compare_as: Literal["number", "date", "text"] | None = None,
    decimal: DecimalMark | None = None,
    date_order: DateOrder | None = None,
) -> TableResult:
    """Sort the rows of a table. Blank cells come last, and equal rows keep their order.

    Args:
        table: The table.
        by: The columns to sort by, the most important first.
        descending: Largest first; or a list that says so for each column.
        limit: Keep only this many rows.
        compare_as: How to compare cells. Default: as what most of them are.
        decimal: The decimal mark, if the cells do not show it.
        date_order: How to read 01/02/2024, if the cells do not show it.
    """
    from skillway_skills.tables._cells import find_column
    from skillway_skills.tables._keys import make_sort_keys
    from skillway_skills.tables._rows import sort_row_indices, take_rows

    keys = [
        make_sort_keys(find_column(table, n), compare_as, decimal, date_order)
        for n in ensure_list(by)
    ]
    directions = descending if isinstance(descending, list) else [descending] * len(keys)
    if len(directions) != len(keys):
        raise SkillError("INVALID_PARAMS", "descending needs one entry for each column of by")
    indices = sort_row_indices(keys, directions)[:limit]
    return TableResult(table=take_rows(table, indices))


@skill(
    effect="read",
    errors=["PARSE_FAILED", "DIVISION_BY_ZERO", "TOO_LARGE"],
    use_when=["each row needs a value worked out from its other cells, or from its date"],
    avoid_when=[
        "rows are to be totalled; use table_aggregate",
        "there is no table, only a sum to work out; use calculator",
    ],
    examples=["Add a total column, price times quantity", "Add the month of each order"],
    **IN_MEMORY_OPTIONS,
)
def table_compute(
    table: Table,
    name: str,
    formula: Annotated[str, Field(max_length=1000)],
    decimal: DecimalMark | None = None,
    date_order: DateOrder | None = None,
) -> TableResult:
    """Add a column to a table, worked out for each row by a formula. Arithmetic is exact.

    Args:
        table: The table.
        name: The new column. One of that name is replaced.
        formula: Such as round([Unit price] * quantity, 2). It takes columns (in brackets if
            they hold spaces), numbers, quoted text, + - * /, comparisons, and, or, not, and
            number, round, abs, date, year, quarter, month, day, year_month, days_between,
            upper, lower, concat, coalesce and when(condition, then, otherwise).
        decimal: The decimal mark, if the cells do not show it.
        date_order: How to read 01/02/2024, if the cells do not show it.
    """
    from skillway_skills.tables._cells import to_pandas_array
    from skillway_skills.tables._formula import evaluate_formula

    result = table.copy(deep=False)
    result[name] = to_pandas_array(evaluate_formula(table, formula, decimal, date_order))
    return TableResult(table=result)


def _check_unique_names(names: Iterable[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise SkillError("INVALID_PARAMS", f'the result would have two columns called "{name}"')
