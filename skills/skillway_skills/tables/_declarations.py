"""Types and options shared by the table skills' declarations. Imports must stay cheap."""

from typing import Annotated, Any, Literal, TypeAlias

from pydantic import BaseModel, Field

from skillway import Table

DecimalMark: TypeAlias = Literal[".", ","]
DateOrder: TypeAlias = Literal["day_first", "month_first", "year_first"]
#: One column name, or several.
ColumnNames: TypeAlias = Annotated[list[str], Field(min_length=1)] | str


class TableResult(BaseModel):
    table: Table


#: The `@skill` options of a skill that builds a table in memory.
IN_MEMORY_OPTIONS: dict[str, Any] = {
    "domain": "tables",
    "weight": "medium",
    "timeout": "10m",
    "expect": lambda result: result.table.columns.is_unique,
}


def ensure_list(names: list[str] | str) -> list[str]:
    return [names] if isinstance(names, str) else names
