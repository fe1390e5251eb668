"""Building pivot and aggregate tables from grouped rows."""

from __future__ import annotations

from collections.abc import Sequence

import pandas as pd

from skillway import SkillError
from skillway_skills.tables._cells import build_table, cast_to_text, find_column, make_unique_name
from skillway_skills.tables._declarations import DateOrder, DecimalMark
from skillway_skills.tables._groups import Groups, aggregate_groups, group_rows
from skillway_skills.tables._total_rows import drop_total_rows

MAX_COLUMNS = 2_000
MAX_CELLS = 50_000_000
BLANK_LABEL = "(blank)"


def build_pivot(
    table: pd.DataFrame,
    rows: Sequence[str],
    values: str,
    columns: str | None,
    aggregate: str,
    decimal: DecimalMark | None,
    exact: bool,
) -> pd.DataFrame:
    table = drop_total_rows(table, decimal)
    value_column = find_column(table, values)
    row_groups = group_rows([find_column(table, name) for name in rows], len(table), exact)
    result = dict(row_groups.labels)
    if columns is None:
        aggregates = aggregate_groups(row_groups, value_column, aggregate, decimal)
        result[make_unique_name(str(value_column.name), result, aggregate)] = aggregates
        return build_table(result, table)
    column_groups = group_rows([find_column(table, columns)], len(table), exact)
    if column_groups.count > MAX_COLUMNS or column_groups.count * row_groups.count > MAX_CELLS:
        raise SkillError(
            "TOO_LARGE",
            f'"{columns}" would give {column_groups.count:,} columns of {row_groups.count:,} rows, '
            f"and the limits are {MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells; "
            "put it in rows instead",
        )
    cell_groups = Groups(
        column_groups.group_ids * row_groups.count + row_groups.group_ids,
        column_groups.count * row_groups.count,
        {},
    )
    aggregates = aggregate_groups(cell_groups, value_column, aggregate, decimal)
    (labels,) = column_groups.labels.values()
    for index, label in enumerate(cast_to_text(labels).fill_null(BLANK_LABEL).to_pylist()):
        result[make_unique_name(label, result, aggregate)] = aggregates.slice(
            index * row_groups.count, row_groups.count
        )
    return build_table(result, table)


def aggregate_table(
    table: pd.DataFrame,
    by: Sequence[str],
    figures: Sequence[tuple[str | None, str | None, str]],
    decimal: DecimalMark | None,
    date_order: DateOrder | None,
    exact: bool,
) -> pd.DataFrame:
    """Return a row per group, with a column per (name, column, aggregate) in `figures`."""
    table = drop_total_rows(table, decimal)
    groups = group_rows([find_column(table, name) for name in by], len(table), exact)
    result = dict(groups.labels)
    for name, column, aggregate in figures:
        cells = pd.Series(groups.group_ids) if column is None else find_column(table, column)
        name = name or (aggregate if column is None else f"{cells.name}_{aggregate}")
        if name in result:
            raise SkillError("INVALID_PARAMS", f'the result would have two columns called "{name}"')
        result[name] = aggregate_groups(groups, cells, aggregate, decimal, date_order)
    return build_table(result, table)
