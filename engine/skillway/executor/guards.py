"""Resolution and validation of guarded arguments: paths, tables, URLs, databases."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar
from urllib.parse import quote, unquote

from skillway.authoring.signature import Signature
from skillway.common.errors import SkillError, find_closest_name, suggest_name
from skillway.common.schemas import (
    GUARD_KEYWORD,
    PATH_FORMATS,
    Schema,
    find_alternative,
    get_field_schema,
    get_guard,
    get_item_schema,
)
from skillway.common.values import encode_json, get_json_type
from skillway.executor.confinement import FileRules, RoleScope, check_address
from skillway.executor.staging import StagedFile
from skillway.settings.model import SETTINGS_FILE, Settings

_SQLITE_URL = re.compile(r"(sqlite(?:\+\w+)?:///)([^?]*)(\?.*)?", re.DOTALL)


@lru_cache(maxsize=1024)
def get_guarded_parameters(signature: Signature) -> dict[str, Schema]:
    markers = (f'"{GUARD_KEYWORD}"', *(f'"format":"{name}"' for name in PATH_FORMATS))
    return {
        name: schema
        for name, schema in signature.parameters.items()
        if any(map(encode_json(schema).__contains__, markers))
    }


def map_guarded(schema: Schema, value: Any, transform: Callable[[str, Any], Any]) -> Any:
    """The value with `transform` applied to each guarded element, at any depth."""
    if value is None or not schema:
        return value
    if guard := get_guard(schema, get_json_type(value)):
        return transform(guard, value)
    if type(value) is list and find_alternative(schema, "array"):
        return [map_guarded(get_item_schema(schema, i), v, transform) for i, v in enumerate(value)]
    if type(value) is dict and find_alternative(schema, "object"):
        return {k: map_guarded(get_field_schema(schema, k), v, transform) for k, v in value.items()}
    return value


@dataclass
class Guards:
    """The guards of one call. Relative paths start at the project directory."""

    settings: Settings
    #: Whether the skill has a side effect.
    may_write: bool = False
    #: Set while a parameter is confined.
    rules: FileRules | None = None
    scope: RoleScope | None = None
    fetch_file: Callable[[Path], object] | None = None
    staged_files: dict[Path, StagedFile] = field(default_factory=dict)
    #: The hosts and databases that the call connects to.
    targets: list[str] = field(default_factory=list)

    def apply_guard(self, guard: str, value: Any) -> Any:
        return self._HANDLERS[guard](self, value) if guard in self._HANDLERS else value

    def _resolve_path(self, raw_value: str) -> Path:
        if not raw_value or "\0" in raw_value:
            raise SkillError("INVALID_PARAMS", "a path cannot be empty or hold a NUL character")
        return Path(os.path.realpath(self.settings.directory / os.path.expanduser(raw_value)))  # noqa: PTH111

    def _resolve_readable(self, raw_value: str) -> Path:
        path = self._resolve_path(raw_value)
        if self.fetch_file:
            self.fetch_file(path)
        if self.rules:
            self.rules.check_read(path, raw_value)
        if self.scope:
            self.scope.check_path(path, raw_value)
        return path

    def _guard_input_path(self, raw_value: str) -> str:
        path = self._resolve_readable(raw_value)
        if not path.exists():
            siblings = () if self.rules else islice(path.parent.glob("*"), 2000)
            match = find_closest_name(path.name, (sibling.name for sibling in siblings))
            hint = f'; did you mean "{Path(raw_value).with_name(match)}"?' if match else ""
            raise SkillError("FILE_NOT_FOUND", f"there is no file {path}{hint}")
        return str(path)

    def _guard_output_path(self, raw_value: str) -> str:
        path = self._resolve_path(raw_value)
        if self.rules:
            self.rules.check_write(path, raw_value)
        if self.scope:
            self.scope.check_path(path, raw_value)
        if self.fetch_file:
            self.fetch_file(path)
        # A directory or a device cannot be replaced.
        if path.exists() and not path.is_file():
            return str(path)
        return str(self.staged_files.setdefault(path, StagedFile(path)).path)

    def _guard_untyped_path(self, raw_value: str) -> str:
        """Its use is undeclared, so it must be valid for every access that the effect permits."""
        if not (self.rules or self.scope):
            return raw_value
        path = self._resolve_readable(raw_value)
        if self.rules and self.may_write:
            self.rules.check_write(path, raw_value)
        return str(path)

    def _guard_table(self, table: Any) -> Any:
        if isinstance(table, str):
            return self._guard_input_path(table)
        if isinstance(table, list):
            return table
        if not isinstance(table.get("path"), str) or "columns" not in table:
            nested_keys = [key for key, value in table.items() if isinstance(value, dict | list)]
            hint = f'; did you mean its "{nested_keys[0]}"?' if nested_keys else ""
            raise SkillError("INVALID_PARAMS", f"this object is not a table{hint}")
        return table | {"path": self._guard_input_path(table["path"])}

    def _guard_url(self, url: str) -> str:
        url = url.strip()
        if "://" not in url:
            raise SkillError("INVALID_PARAMS", f'"{url}" is not an address; start it with https://')
        if self.rules:
            check_address(url, self.settings.allow.hosts)
        authority = re.split(r"[/?#]", url.partition("://")[2])[0]
        self.targets.append(authority.rpartition("@")[2].lower())
        return url

    def _guard_database(self, raw_value: str) -> str:
        databases = self.settings.databases
        if self.scope:
            self.scope.check_database(raw_value)
        self.targets.append(raw_value)
        if raw_value in databases:
            url = self.settings.resolve_secret(databases[raw_value])
            return Guards(self.settings)._resolve_database_url(url)
        if raw_value.isidentifier() and not self._resolve_path(raw_value).exists():
            default_hint = f'; add it under "databases" in {SETTINGS_FILE}'
            hint = suggest_name(raw_value, databases) or default_hint
            raise SkillError("NOT_CONFIGURED", f'no database is called "{raw_value}"{hint}')
        return self._resolve_database_url(raw_value)

    def _resolve_database_url(self, raw_value: str) -> str:
        if "://" not in raw_value:
            return f"sqlite:///{quote(str(self._resolve_readable(raw_value)))}"
        sqlite = _SQLITE_URL.fullmatch(raw_value)
        if sqlite and sqlite[2] not in ("", ":memory:") and not sqlite[3]:
            return sqlite[1] + quote(str(self._resolve_readable(unquote(sqlite[2]))))
        if self.rules:
            hint = suggest_name("", self.settings.databases)
            message = f"this caller may name only a configured database or a SQLite file{hint}"
            raise SkillError("PERMISSION_DENIED", message)
        return raw_value

    _HANDLERS: ClassVar[dict[str, Callable[[Guards, Any], Any]]] = {
        "input_path": _guard_input_path,
        "output_path": _guard_output_path,
        "path": _guard_untyped_path,
        "table": _guard_table,
        "url": _guard_url,
        "database": _guard_database,
    }
