"""Tracking table lineage across steps, so that a plan does not discard a transformation."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain
from pathlib import PurePath
from typing import Any

from skillway.agent.planning.draft import OutputRef, Step, find_output_refs, iter_leaves
from skillway.common.schemas import get_guard
from skillway.models.model import minify_json


class TableLineage:
    """The tables among `refs`, which are ordered newest first, and their sources in `steps`."""

    def __init__(self, steps: Sequence[Step], refs: Sequence[OutputRef]) -> None:
        self._arguments = {step.id: step.call.arguments for step in steps}
        self._tables = [ref for ref in refs if get_guard(ref.schema) == "table"]

    def describe_ref(self, ref: OutputRef) -> str:
        """Return `ref`'s label and, for a table, the literal arguments that name its columns."""
        if ref not in self._tables:
            return ref.label
        arguments = self._arguments[ref.step]
        values = {name: value for name, value in arguments.items() if not find_output_refs(value)}
        return f"{ref.label} (made with {minify_json(values)})" if values else ref.label

    def find_successor(self, value: Any) -> OutputRef | None:
        """Return the newest table derived from `value`, or the newest of all for a bare word."""
        if not isinstance(value, str | OutputRef):
            return None
        is_bare_word = isinstance(value, str) and not PurePath(value).suffix
        matches = (r for r in self._tables if is_bare_word or value in self._list_ancestors(r))
        return next(matches, None)

    def _list_ancestors(self, ref: OutputRef) -> list[Any]:
        arguments = self._arguments[ref.step]
        inherited = map(self._list_ancestors, find_output_refs(arguments))
        return list(chain(iter_leaves(arguments), *inherited))
