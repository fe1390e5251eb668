"""The public interface of a skill or workflow."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, Literal, TypeAlias

from skillway.common.coercion import Coercer, SchemaMismatchError, compile_coercer
from skillway.common.errors import SkillError
from skillway.common.records import Record
from skillway.common.schemas import Schema, as_schema, inline_references

Effect: TypeAlias = Literal["read", "idempotent", "once"]
Weight: TypeAlias = Literal["light", "medium", "heavy"]

#: From weakest to strongest.
EFFECTS: tuple[Effect, ...] = ("read", "idempotent", "once")
DEFAULT_SLOTS: dict[str, int] = {"light": 256, "medium": 4, "heavy": 2}
DEFAULT_VERSION = "1.0.0"
VERSION_PATTERN = re.compile(r"[0-9]{1,9}(\.[0-9]{1,9}){0,2}(-[0-9A-Za-z.]+)?")


@lru_cache
def parse_version(version: str) -> tuple[tuple[int, ...], bool, str]:
    """Return a sort key in which 1.10 follows 1.9, 2 equals 2.0.0, and 2.0.0-rc1 precedes both."""
    release, _, prerelease = version.partition("-")
    numbers = [int(component) for component in release.split(".")]
    return tuple(numbers + [0] * (3 - len(numbers))), not prerelease, prerelease


def find_name_error(name: str) -> str | None:
    """Return an error message with a suggested fix if `name` is not an identifier, else None."""
    if name.isidentifier():
        return None
    suggestion = re.sub(r"\W+", "_", name).strip("_")
    if not suggestion.isidentifier():
        suggestion = f"n{suggestion}" if suggestion.isalnum() else "my_name"
    return f'"{name}" is not a valid name (letters, digits and underscores); write "{suggestion}"'


@dataclass(frozen=True, eq=False)
class Signature(Record):
    name: str
    effect: Effect
    input_schema: Schema
    output_schema: Schema
    kind: Literal["skill", "workflow"] = "skill"
    version: str = DEFAULT_VERSION
    description: str = ""
    author: str = ""
    domain: str = ""
    aliases: tuple[str, ...] = ()
    use_when: tuple[str, ...] = ()
    avoid_when: tuple[str, ...] = ()
    #: Example requests: strings, or objects with a `request` and its `arguments`.
    examples: tuple[Any, ...] = ()
    errors: tuple[str, ...] = ()
    permissions: tuple[str, ...] = ()
    env: tuple[str, ...] = ()
    optional_env: tuple[str, ...] = ()
    #: Maps each module that the skill imports to the package that provides it.
    requires: Mapping[str, str] = field(default_factory=dict)
    timeout: float | None = None
    weight: Weight = "light"
    concurrency: int | None = None
    isolation: Literal["process"] | None = None
    #: Whether a language model generates the output, so that its consumers must be restricted.
    model_written: bool = False

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> Signature:
        """Deserialize the JSON form of `to_dict`, restoring lists to tuples."""
        tuples = {name: tuple(value) for name, value in fields.items() if isinstance(value, list)}
        return cls(**{**fields, **tuples})

    @cached_property
    def reference(self) -> str:
        return f"{self.name}@{self.version}"

    @cached_property
    def parameters(self) -> dict[str, Schema]:
        properties = inline_references(self.input_schema).get("properties", {})
        return {name: as_schema(schema) for name, schema in properties.items()}

    @cached_property
    def _input_coercer(self) -> Coercer:
        return compile_coercer(self.input_schema)

    def coerce_arguments(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Return a coerced copy of `arguments`. Raises `INVALID_PARAMS` listing the violations."""
        try:
            coerced: dict[str, Any] = self._input_coercer(arguments)
        except SchemaMismatchError as mismatch:
            message = f"wrong arguments for {self.name}: {mismatch.format_message('the arguments')}"
            raise SkillError("INVALID_PARAMS", message) from None
        return coerced
