"""Serialising a draft to YAML. Only an OutputRef or an InputRef becomes an expression."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from skillway.agent.planning.draft import (
    Call,
    InputRef,
    OutputRef,
    Step,
    Template,
    find_output_refs,
    iter_leaves,
)
from skillway.common.errors import TRANSIENT_CODES
from skillway.language.yaml_writer import to_yaml

EXPRESSION_START = "${{"
RETRY_ATTEMPTS = 3
#: Evaluates to the literal EXPRESSION_START; results are never evaluated again.
_ESCAPED_START = "${{ '$' }}{{"


def serialize_workflow(
    header: Mapping[str, Any], steps: Sequence[Step], pinned: Mapping[str, str]
) -> str:
    """`pinned` maps to `name@version` each skill name that resolves to another version."""
    inputs = {
        leaf.name: leaf.schema
        for step in steps
        for call in step.calls
        for leaf in iter_leaves(call.arguments)
        if isinstance(leaf, InputRef)
    }
    step_data = {s.id: _serialize_step(s, needs, pinned) for s, needs in _infer_needs(steps)}
    outputs = {step.id: _serialize_value(OutputRef(step.id, (), {})) for step in steps}
    sections = [header, inputs and {"inputs": inputs}, {"steps": step_data}, {"outputs": outputs}]
    return "\n".join(to_yaml(dict(section)) for section in sections if section)


def _infer_needs(steps: Sequence[Step]) -> Iterator[tuple[Step, list[str]]]:
    """Yield each step with the dependencies that its references do not already imply.

    Reads may run concurrently, but a step with side effects retains its position in the order.
    """
    closures: dict[str, set[str]] = {}
    for index, step in enumerate(steps):
        needs: list[str] = []
        closure = closures[step.id] = {step.id}
        for ref in find_output_refs(step.call.arguments):
            closure |= closures[ref.step]
        for previous in reversed(steps[:index]):
            if previous.id not in closure and (step.has_side_effects or previous.has_side_effects):
                needs.insert(0, previous.id)
                closure |= closures[previous.id]
        yield step, needs


def _serialize_step(step: Step, needs: list[str], pinned: Mapping[str, str]) -> dict[str, Any]:
    data = ({"needs": needs} if needs else {}) | _serialize_call(step.call, pinned)
    if step.fallback:
        data["fallback"] = [_serialize_call(step.fallback, pinned)]
    return data


def _serialize_call(call: Call, pinned: Mapping[str, str]) -> dict[str, Any]:
    signature = call.signature
    data: dict[str, Any] = {"skill": pinned.get(signature.name, signature.name)}
    if call.arguments:
        data["with"] = _serialize_value(call.arguments)
    # A workflow defines its own retries.
    is_retryable = signature.kind == "skill" and signature.effect != "once"
    if is_retryable and TRANSIENT_CODES.intersection(signature.errors):
        data["retry"] = RETRY_ATTEMPTS
    return data


def _serialize_value(value: Any) -> Any:
    match value:
        case str():
            return value.replace(EXPRESSION_START, _ESCAPED_START)
        case InputRef():
            return f"${{{{ inputs.{value.name} }}}}"
        case OutputRef():
            return f"${{{{ steps.{value.step}{''.join(map(_format_accessor, value.path))} }}}}"
        case Template():
            return "".join(map(_serialize_value, value.segments))
        case list():
            return [_serialize_value(item) for item in value]
        case dict():
            return {key: _serialize_value(item) for key, item in value.items()}
    return value


def _format_accessor(key: str | int) -> str:
    is_name = isinstance(key, str) and key.isidentifier()
    return f".{key}" if is_name else f"[{json.dumps(key, ensure_ascii=False)}]"
