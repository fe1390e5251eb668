"""The `sql_query` skill."""

from typing import Any

from pydantic import BaseModel

from skillway import Context, Database, SkillError, Sql, Table, skill
from skillway_skills.databases._driver import READ_ONLY_MESSAGE, CancelToken, Driver
from skillway_skills.databases._runner import run_with_driver
from skillway_skills.databases._statements import parse_statements

# The database enforces read-only access. This check only fails earlier, with a clearer message.
_WRITE_KEYWORDS = frozenset(
    "ALTER ANALYZE ATTACH BEGIN CALL COMMIT COPY CREATE DELETE DO DROP GRANT INSERT LOCK MERGE "  # noqa: SIM905
    "REINDEX REPLACE REVOKE ROLLBACK SET TRUNCATE UPDATE VACUUM".split()
)


class QueryResult(BaseModel):
    table: Table


@skill(
    effect="read",
    domain="databases",
    weight="medium",
    timeout="5m",
    errors=["FILE_NOT_FOUND", "UNAVAILABLE", "TOO_LARGE", "NOT_CONFIGURED"],
    expect=lambda result: result.table.columns.is_unique,
    use_when=["someone wants rows, a count or a figure from a SQLite or PostgreSQL database"],
    avoid_when=[
        "rows are to be inserted, updated or deleted; use sql_write",
        "the data is in a CSV or Excel file; use table_read",
    ],
    examples=["How many orders are in the shop database?", "查询数据库里上个月的订单"],
)
async def sql_query(
    database: Database, query: Sql, ctx: Context, params: dict[str, Any] | None = None
) -> QueryResult:
    """Run one read-only SQL query on a SQLite or PostgreSQL database, and return its rows.

    It cannot change the database, and never creates a missing SQLite file.

    Args:
        database: A configured name, a URL, or the path of a SQLite file.
        query: One SELECT statement. Write `:name` for a value, and `IN :name` for a list.
        params: The value of each `:name`.
    """
    values = params or {}

    def run_query(driver: Driver, token: CancelToken) -> QueryResult:
        from skillway_skills.databases._frames import fetch_frame

        statement, *extra = statements = parse_statements(query, driver)
        if any(item.keyword in _WRITE_KEYWORDS for item in statements):
            raise SkillError("PERMISSION_DENIED", READ_ONLY_MESSAGE)
        if extra:
            message = f"the query must be one statement, not {len(statements)}; use a step for each"
            raise SkillError("INVALID_PARAMS", message)
        statement.validate_params(values)
        arguments = [
            driver.adapt_value(values[name], is_list) for name, is_list in statement.parameters
        ]
        with driver.open_read_cursor(token) as cursor:
            cursor.execute(statement.sql, arguments)
            if not cursor.description:
                raise SkillError(
                    "INVALID_PARAMS", "the statement returns no columns; write a SELECT"
                )
            return QueryResult(table=fetch_frame(cursor, token))

    return await run_with_driver(database, ctx, run_query)
