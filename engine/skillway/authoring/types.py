"""Parameter types that select a guard in the executor.

Each adds `GUARD_KEYWORD` to its JSON Schema. The executor and the checker read only that keyword,
so a skill declared by schema can use the same guards.
"""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias

from skillway.common.schemas import GUARD_KEYWORD, Schema

TABLE_HANDLE_SCHEMA: Schema = {
    "type": "object",
    GUARD_KEYWORD: "table",
    "properties": {
        "columns": {"type": "array", "items": {"type": "string"}},
        "row_count": {"type": "integer"},
        "preview": {"type": "array", "items": {"type": "object"}},
        "path": {"type": "string"},
    },
    "required": ["columns", "row_count", "preview", "path"],
}
_TABLE_ARGUMENT_SCHEMA: Schema = {
    "type": ["object", "array", "string"],
    GUARD_KEYWORD: "table",
    "items": {"type": "object"},
    "description": "A table from another step, a list of row objects, or the path of a file.",
}


@dataclass(frozen=True)
class GuardAnnotation:
    kind: str

    def __get_pydantic_json_schema__(self, core_schema: Any, handler: Any) -> Schema:
        if self.kind == "table":
            return dict(
                TABLE_HANDLE_SCHEMA if handler.mode == "serialization" else _TABLE_ARGUMENT_SCHEMA
            )
        return {"type": "string", GUARD_KEYWORD: self.kind}


#: A file or directory to read. The skill receives an absolute path that exists.
InputPath: TypeAlias = Annotated[Path, GuardAnnotation("input_path")]
#: A file to write. The skill's output replaces the target file only if the call succeeds.
OutputPath: TypeAlias = Annotated[Path, GuardAnnotation("output_path")]
#: An http or https URL.
Url: TypeAlias = Annotated[str, GuardAnnotation("url")]
#: A configured name, a URL or a SQLite file path. The skill always receives a SQLAlchemy URL.
Database: TypeAlias = Annotated[str, GuardAnnotation("database")]
#: SQL text, into which no expression may be interpolated.
Sql: TypeAlias = Annotated[str, GuardAnnotation("sql")]

if TYPE_CHECKING:
    import pandas

    Table: TypeAlias = pandas.DataFrame
else:
    #: A DataFrame inside the skill; between steps, a handle to a stored file.
    Table = Annotated[Any, GuardAnnotation("table")]
