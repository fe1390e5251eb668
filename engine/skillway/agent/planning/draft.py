"""A plan's representation. Arguments are JSON, plus OutputRef, Template and InputRef nodes."""

from __future__ import annotations

import re
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from skillway.authoring.signature import Signature
from skillway.common.schemas import Schema


@dataclass(frozen=True)
class OutputRef:
    """A reference into an earlier step's output. Built from signatures, never from model text."""

    step: str
    path: tuple[str | int, ...]
    schema: Schema = field(compare=False)

    @property
    def label(self) -> str:
        """The syntax that a model uses, such as `$step.rows[0]`."""
        keys = (f"[{key}]" if isinstance(key, int) else f".{key}" for key in self.path)
        return f"${self.step}{''.join(keys)}"


@dataclass(frozen=True)
class Template:
    """A string with interpolated references."""

    segments: tuple[str | OutputRef, ...]


@dataclass(frozen=True)
class InputRef:
    """A reference to a workflow input."""

    name: str
    schema: Schema


@dataclass(frozen=True)
class Call:
    signature: Signature
    arguments: dict[str, Any]


@dataclass(frozen=True)
class Step:
    id: str
    call: Call
    fallback: Call | None = None

    @property
    def calls(self) -> list[Call]:
        return [self.call, self.fallback] if self.fallback else [self.call]

    @property
    def has_side_effects(self) -> bool:
        return any(call.signature.effect != "read" for call in self.calls)


def iter_leaves(value: Any) -> Iterator[Any]:
    """Yield the leaf values of `value`, recursively."""
    if isinstance(value, Template):
        yield from value.segments
    elif isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from iter_leaves(child)
    else:
        yield value


def find_output_refs(value: Any) -> list[OutputRef]:
    return [leaf for leaf in iter_leaves(value) if isinstance(leaf, OutputRef)]


def is_guess(value: Any, goal: str) -> bool:
    """Whether `value` contains a string or number that is not in `goal`. References are ignored."""
    if isinstance(value, Template):
        return False
    literals = (
        leaf if isinstance(leaf, str) else str(leaf).removesuffix(".0")
        for leaf in iter_leaves(value)
        if type(leaf) in (str, int, float)
    )
    # Punctuation alone, such as a comma, matches nearly every goal, so it counts as a guess.
    return not all(
        any(map(str.isalnum, literal))
        and re.search(rf"(?<!\d){re.escape(literal)}(?!\d)", goal, re.IGNORECASE)
        for literal in literals
    )


def make_unique_name(base: str, used_names: Container[str]) -> str:
    names = (base if number == 1 else f"{base}_{number}" for number in count(1))
    return next(name for name in names if name not in used_names)
