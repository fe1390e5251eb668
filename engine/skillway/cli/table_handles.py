"""Detection and formatting of table handles."""

from __future__ import annotations

from typing import Any

from skillway.authoring.types import TABLE_HANDLE_SCHEMA
from skillway.common.coercion import SchemaMismatchError, compile_coercer
from skillway.common.formatting import format_count

_FIELDS = TABLE_HANDLE_SCHEMA["properties"]


def is_table_handle(value: Any) -> bool:
    if not isinstance(value, dict) or value.keys() != _FIELDS.keys():
        return False
    try:
        return all(
            compile_coercer(schema)(value[name]) == value[name] for name, schema in _FIELDS.items()
        )
    except SchemaMismatchError:
        return False


def format_table_size(table: dict[str, Any]) -> str:
    rows = format_count(table["row_count"], "row")
    return f"{rows} of {format_count(len(table['columns']), 'column')}"
