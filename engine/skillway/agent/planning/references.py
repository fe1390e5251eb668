"""Listing the output references that a model may use, and parsing them from its reply."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Sequence
from typing import Any

from skillway.agent.planning.draft import OutputRef, Step, Template
from skillway.common.errors import SkillError, suggest_name
from skillway.common.schemas import (
    Schema,
    as_schema,
    find_alternative,
    get_allowed_types,
    get_guard,
    get_item_schema,
    inline_references,
)

#: Per step, in breadth-first order.
MAX_REFS = 40


def list_output_refs(step: Step) -> list[OutputRef]:
    """Return the references into `step`'s output that are also valid for its fallback."""
    primary, *fallbacks = [_collect_refs(step.id, c.signature.output_schema) for c in step.calls]
    return [ref for ref in primary if all(ref in refs for refs in fallbacks)]


def _collect_refs(step: str, output: Schema) -> list[OutputRef]:
    """Traverse objects, and the first item of each list of objects, breadth first."""
    refs: list[OutputRef] = []
    queue = deque([OutputRef(step, (), inline_references(output))])
    while queue and len(refs) < MAX_REFS:
        ref = queue.popleft()
        children = _list_child_refs(ref)
        if ref.path or not children or "array" in (get_allowed_types(ref.schema) or ()):
            refs.append(ref)
        queue += children
    return refs


def _list_child_refs(ref: OutputRef) -> list[OutputRef]:
    if get_guard(ref.schema) == "table":
        return [OutputRef(ref.step, (*ref.path, "row_count"), {"type": "integer"})]
    path, container = ref.path, ref.schema
    if items := get_item_schema(container, 0):
        path, container = (*path, 0), items
    fields = find_alternative(container, "object").get("properties", {})
    return [OutputRef(ref.step, (*path, name), as_schema(field)) for name, field in fields.items()]


def is_assignable(source: Schema, target: Schema) -> bool:
    """Whether to offer an output for a parameter. This is a heuristic; the checker decides."""
    source_types, target_types = get_allowed_types(source), get_allowed_types(target)
    if source_types is None or target_types is None:
        return True
    is_table = get_guard(source) == "table"
    if get_guard(target) == "table":
        return is_table or "array" in source_types or source.get("format") == "path"
    if is_table:
        return False
    if "array" in source_types and "array" in target_types:
        return is_assignable(get_item_schema(source, 0), get_item_schema(target, 0))
    if {"integer", "number"} & {*target_types}:
        # Amounts are often strings, which the executor coerces.
        target_types = [*target_types, "integer", "number", "string"]
    return bool({*source_types} & {*target_types} - {"null"})


def parse_refs(value: Any, refs: Sequence[OutputRef]) -> Any:
    """Replace each label in `value` with its OutputRef. Raises SkillError for an unknown label."""
    if isinstance(value, list):
        return [parse_refs(item, refs) for item in value]
    if isinstance(value, dict):
        return {key: parse_refs(item, refs) for key, item in value.items()}
    if not isinstance(value, str) or not refs:
        return value
    by_label = {ref.label: ref for ref in refs}
    pattern = "|".join(map(re.escape, sorted(by_label, key=len, reverse=True)))
    tokens = re.split(rf"({pattern})(?!\.?\w|\[)", value)
    for text in tokens[::2]:
        if invalid := _find_invalid_label(text, refs):
            message = f'there is no result "{invalid}"{suggest_name(invalid, by_label)}'
            raise SkillError("INVALID_OUTPUT", message)
    segments = tuple(by_label.get(token, token) for token in tokens if token)
    return Template(segments) if len(segments) > 1 else segments[0] if segments else ""


def _find_invalid_label(text: str, refs: Sequence[OutputRef]) -> str | None:
    """Return a malformed or unknown reference in `text`, which would otherwise be a literal."""
    steps = "|".join({re.escape(ref.step) for ref in refs})
    patterns = [
        rf"\$(?:{steps})\b[\w.\[\]]*",
        r"^\$[^\W\d]\w*\.[^\W\d]\S*$",
        *(rf"\b{re.escape(ref.label[1:])}\b" for ref in refs if ref.path),
    ]
    match = re.search("|".join(patterns), text)
    return match[0] if match else None
