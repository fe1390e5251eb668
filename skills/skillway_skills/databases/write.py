"""The `sql_write` skill."""

from collections.abc import Iterator
from itertools import repeat
from typing import Any

from pydantic import BaseModel

from skillway import Context, Database, SkillError, Sql, Table, skill
from skillway_skills.databases._driver import CancelToken, Driver
from skillway_skills.databases._runner import run_with_driver
from skillway_skills.databases._statements import Statement, parse_statements

_BATCH_ROWS = 10_000
_TRANSACTION_KEYWORDS = frozenset(
    {"ABORT", "BEGIN", "COMMIT", "END", "PREPARE", "ROLLBACK", "START"}
)


class WriteResult(BaseModel):
    changed_rows: int


@skill(
    effect="once",
    domain="databases",
    weight="medium",
    timeout="5m",
    errors=["CONSTRAINT_FAILED", "FILE_NOT_FOUND", "UNAVAILABLE", "TOO_LARGE", "NOT_CONFIGURED"],
    expect=lambda result: result.changed_rows >= 0,
    use_when=["rows are to be inserted, updated or deleted, or a database table created"],
    avoid_when=["the data is only to be read; use sql_query"],
    examples=["Mark order 17 as shipped in the shop database", "把这些记录写入数据库"],
)
async def sql_write(
    database: Database,
    sql: Sql,
    ctx: Context,
    params: dict[str, Any] | None = None,
    rows: Table | None = None,
    create: bool = False,
) -> WriteResult:
    """Change a SQLite or PostgreSQL database in one transaction: all of it happens, or none.

    Args:
        database: A configured name, a URL, or the path of a SQLite file.
        sql: Statements, separated by semicolons. Write `:name` for a value.
        params: The value of each `:name`.
        rows: A table. A statement that names one of its columns as `:name` runs for each row.
        create: Whether to create the SQLite file if it is missing.
    """
    values = params or {}

    def run_transaction(driver: Driver, token: CancelToken) -> WriteResult:
        statements = parse_statements(sql, driver)
        _validate_statements(statements, values, rows)
        changed_rows = 0
        with driver.open_transaction(token, create) as cursor:
            for statement in statements:
                for batch in _iter_batches(statement, values, rows, driver):
                    token.raise_if_cancelled()
                    changed_rows += driver.execute_batch(cursor, statement.sql, batch)
        return WriteResult(changed_rows=changed_rows)

    return await run_with_driver(database, ctx, run_transaction)


def _validate_statements(
    statements: list[Statement], values: dict[str, Any], rows: Table | None
) -> None:
    columns = [] if rows is None else list(rows.columns)
    param_names = {name for statement in statements for name, _ in statement.parameters}
    for statement in statements:
        if statement.keyword in _TRANSACTION_KEYWORDS:
            message = f"remove {statement.keyword}: the statements already run in one transaction"
            raise SkillError("INVALID_PARAMS", message)
        # An empty `rows` table has no columns to validate against.
        if rows is None or columns:
            statement.validate_params([*values, *columns])
    if conflicts := sorted(param_names & values.keys() & set(columns)):
        message = f'":{conflicts[0]}" is both in "params" and a column of "rows"; rename one'
        raise SkillError("INVALID_PARAMS", message)
    if columns and param_names.isdisjoint(columns):
        message = f'no statement uses "rows"; name its columns, as in VALUES (:{columns[0]})'
        raise SkillError("INVALID_PARAMS", message)


def _iter_batches(
    statement: Statement, values: dict[str, Any], rows: Table | None, driver: Driver
) -> Iterator[list[tuple[Any, ...]]]:
    """Yield batches of argument tuples, one tuple per execution of `statement`."""
    constants = {
        parameter: driver.adapt_value(values[parameter.name], parameter.is_list)
        for parameter in statement.parameters
        if parameter.name in values
    }
    if rows is None or len(constants) == len(statement.parameters):
        yield [tuple(constants.values())]
        return
    for start in range(0, len(rows), _BATCH_ROWS):
        batch = rows.iloc[start : start + _BATCH_ROWS]
        columns = [
            repeat(constants[parameter], len(batch))
            if parameter in constants
            else [
                driver.adapt_value(cell, parameter.is_list)
                for cell in _get_column_values(batch, parameter.name)
            ]
            for parameter in statement.parameters
        ]
        yield list(zip(*columns, strict=True))


def _get_column_values(rows: Table, name: str) -> list[Any]:
    column = rows[name]
    cells: list[Any] = column.astype(object).where(column.notna(), None).tolist()
    return cells
