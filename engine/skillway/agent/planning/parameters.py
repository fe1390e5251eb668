"""Converting a plan's literals to inputs, so that the saved workflow is reusable.

Paths and URLs become inputs even if they are not in the goal. The executor trusts the literals of
an installed workflow, and saving must not extend that trust to model output.
"""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

from skillway.agent.planning.draft import (
    Call,
    InputRef,
    Step,
    find_output_refs,
    iter_leaves,
    make_unique_name,
)
from skillway.agent.planning.serialization import EXPRESSION_START
from skillway.common.schemas import GUARD_KEYWORD, Schema, as_schema, get_guard
from skillway.models.model import minify_json


class Parameterizer:
    def __init__(self) -> None:
        self._inputs: dict[tuple[str, str], InputRef] = {}

    def parameterize_step(self, step: Step) -> Step:
        return Step(step.id, *(self._convert_call(step.id, call) for call in step.calls))

    def parameterize_goal(self, goal: str) -> str:
        """Return `goal` with each parameterised value replaced by `<input name>`."""
        names = {
            str(ref.schema["default"]): ref.name
            for ref in self._inputs.values()
            if type(ref.schema["default"]) in (str, int, float) and ref.schema["default"] != ""
        }
        if not names:
            return goal
        values = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
        pattern = rf"(?<![\w.-])(?:{values})(?![.-]?\w)"
        return re.sub(pattern, lambda match: f"<{names[match[0]]}>", goal, flags=re.ASCII)

    def _convert_call(self, step: str, call: Call) -> Call:
        arguments = {
            name: self._convert_value(step, name, value, call.signature.parameters.get(name, {}))
            for name, value in call.arguments.items()
        }
        return replace(call, arguments=arguments)

    def _convert_value(self, step: str, name: str, value: Any, schema: Schema) -> Any:
        # A default cannot contain EXPRESSION_START, and SQL is workflow logic rather than data.
        has_delimiter = any(EXPRESSION_START in str(leaf) for leaf in iter_leaves(value))
        if has_delimiter or get_guard(schema) == "sql" or find_output_refs(value):
            return value
        # Equal strings share an input, such as a file written and then read. Numbers do not.
        key = ("" if isinstance(value, str) and value else name, minify_json(value))
        if key not in self._inputs:
            used_names = {item.name for item in self._inputs.values()}
            base = name if name.isidentifier() and name not in used_names else f"{step}_{name}"
            input_name = make_unique_name(re.sub(r"\W", "_", base), used_names)
            self._inputs[key] = InputRef(input_name, _simplify_schema(schema) | {"default": value})
        return self._inputs[key]


def _simplify_schema(schema: Schema) -> Schema:
    """Reduce `schema` to what a caller needs. The step still enforces the full schema."""
    result: Schema = {key: schema[key] for key in ("type", "enum", "description") if key in schema}
    if get_guard(schema) == "table":
        return result | {GUARD_KEYWORD: "table"}
    if "anyOf" in schema:
        result["anyOf"] = [_simplify_schema(as_schema(choice)) for choice in schema["anyOf"]]
    if "items" in schema and (items := _simplify_schema(as_schema(schema["items"]))):
        result["items"] = items
    if fields := schema.get("properties"):
        result["properties"] = {k: _simplify_schema(as_schema(v)) for k, v in fields.items()}
    return result
