"""Report references to variables, steps, inputs and fields that are or may be undefined."""

from __future__ import annotations

from typing import Any

from skillway.common.confidence import CONFIDENCE_TAGS
from skillway.common.errors import find_closest_name, suggest_name
from skillway.language.checks.scope import Scope, StepSymbol, derive_facts
from skillway.language.expressions.tree import VariablePath, format_path
from skillway.language.findings import SourceLocation
from skillway.language.static_types import (
    ANY,
    INTEGER,
    NULL,
    NUMBER,
    STRING,
    StaticType,
    make_list,
    make_record,
    make_union,
)

ERROR_TYPE = make_record(code=STRING, message=STRING, step=STRING)
RUN_TYPE = make_record(id=STRING, started_at=STRING, date=STRING)
_OUTCOME_TYPE = make_record(
    status=StaticType(
        "string", enum_values=("ok", "degraded", "skipped", "failed", "cancelled", "not_run")
    ),
    confidence=NUMBER,
    tag=StaticType("string", enum_values=(*CONFIDENCE_TAGS, "none")),
    error=make_union([ERROR_TYPE, NULL]),
    used=make_union([STRING, NULL]),
    age=make_union([NUMBER, NULL]),
    failed=make_list(make_record(index=INTEGER, item=ANY, error=ERROR_TYPE)),
)
_NAME_SYNONYMS = {"env": "secrets", "loop": "index", "yes": "true", "no": "false"}
_VARIABLE_SCOPES = {
    "item": 'a step with "foreach" (under the name that "as" gives it)',
    "index": 'a step with "foreach" or "repeat"',
    "previous": 'a step with "repeat"',
    "error": 'a fallback branch or "finally"',
    "output": '"expect", "until", "confidence" and "undo"',
}


def check_path(path: VariablePath, scope: Scope) -> StaticType:
    """Return the type of `path`."""
    root, root_length = path[0], 1
    if root in ("steps", "outcome"):
        if len(path) == 1:
            message = f'"{root}" must be followed by a step\'s id, as in {root}.fetch'
            scope.report_error(root, "unknown-step", message)
            return ANY
        location = scope.location.find_text(root).find_text(str(path[1]))
        if (symbol := find_step(str(path[1]), location, scope)) is None:
            return ANY
        if root == "steps" and not scope.is_guarded and not scope.is_known_defined(path[:2]):
            _check_not_skipped(symbol, path, scope)
        inferred, root_length = symbol.output_type if root == "steps" else _OUTCOME_TYPE, 2
    elif root in scope.variables:
        inferred = scope.variables[root]
        if root == "error" and len(path) > 1 and "null" in inferred.kinds and not scope.is_guarded:
            _check_error_is_tested(scope)
    else:
        scope.report_error(root, "unknown-name", _describe_unknown_name(path, scope))
        return ANY
    for end in range(root_length + 1, len(path) + 1):
        key_scope = scope.guard_if(scope.is_known_defined(path[:end]))
        inferred = check_key(inferred, path[end - 1], format_path(path[: end - 1]), key_scope)
    return inferred


def _check_error_is_tested(scope: Scope) -> None:
    tested = (path[0] for tree, _ in scope.facts for path in tree.iter_paths())
    if {"error", "outcome"}.isdisjoint(tested):
        message = '"error" is null after a success; add "| default(…)", or "if: error is not none"'
        scope.findings.add_warning(scope.location.find_text("error"), "unguarded-read", message)


def find_step(name: str, location: SourceLocation, scope: Scope) -> StepSymbol | None:
    if name in scope.step_stack:
        hint = '"output" is its own output, in "expect", "until", "confidence" and "undo"'
        scope.findings.add_error(
            location, "cycle", f'step "{name}" cannot depend on itself; {hint}'
        )
    elif name in scope.steps:
        return scope.steps[name]
    elif name in scope.all_steps:
        group = scope.all_steps[name].static_path.rpartition("/")[0]
        hint = f'export it in the "outputs" of "{group}"' if group else "it has not run yet"
        scope.findings.add_error(location, "unknown-step", f'step "{name}" is out of scope; {hint}')
    else:
        hint = suggest_name(name, [other for other in scope.steps if other not in scope.step_stack])
        scope.findings.add_error(location, "unknown-step", f'no step is called "{name}"{hint}')
    return None


def _describe_unknown_name(path: VariablePath, scope: Scope) -> str:
    root = path[0]
    enclosing = map(scope.steps.get, reversed(scope.step_stack))
    loop = next((symbol.step.loop for symbol in enclosing if symbol and symbol.step.loop), None)
    if loop and root in (loop.item_name, "index") and loop.item_name not in scope.variables:
        hint = 'filter the list with "select", or put the "if" in inner "steps"'
        return (
            f'"{root}" does not exist yet: "if" and "foreach" are evaluated before the loop; {hint}'
        )
    if loop and root == "item":
        return f'this loop\'s "as" calls its item "{loop.item_name}"'
    if root in _NAME_SYNONYMS:
        return f'nothing is called "{root}"; did you mean "{_NAME_SYNONYMS[root]}"?'
    if root in _VARIABLE_SCOPES:
        return f'"{root}" exists only in {_VARIABLE_SCOPES[root]}'
    for prefix, names in (("steps", scope.steps), ("inputs", scope.variables["inputs"].fields)):
        if root in names:
            return f'nothing is called "{root}"; did you mean "{prefix}.{format_path(path)}"?'
    if match := find_closest_name(root, [*scope.variables, "steps", "outcome", "secrets"]):
        return f'nothing is called "{root}"; did you mean "{match}"?'
    return f"nothing is called \"{root}\"; if it is text, write '{root}'"


def _check_not_skipped(symbol: StepSymbol, path: VariablePath, scope: Scope) -> None:
    step = symbol.step
    condition = step.condition and step.condition.tree
    if symbol.may_not_have_run:
        reason = 'may not have run when "finally" starts'
    elif not (step.loop or step.repeat) and any(b.handler is None for b in step.fallback):
        reason = 'has no output when its "skip" branch is taken'
    elif condition and not derive_facts(condition, True) <= scope.facts:
        reason = 'has no output when its "if" is false'
    else:
        return
    hint = f'write "{format_path(path)} | default(…)", or test "steps.{step.id} is defined"'
    scope.report_error(f"steps.{step.id}", "unguarded-read", f'step "{step.id}" {reason}; {hint}')


def check_key(container: StaticType, key: Any, label: str, scope: Scope) -> StaticType:
    """Return the type of `container[key]`. `label` names the container in messages."""
    key_types: list[StaticType] = []
    provider_origins = set()
    for member in container.alternatives:
        if key_type := _get_key_type(member, key):
            key_types.append(key_type.with_origin(member.origin) if member.origin else key_type)
            provider_origins.add(member.origin)
    if not key_types:
        _report_unknown_field(container, key, label, scope)
    elif not scope.is_guarded:
        # Report an error at each branch or case that never produces `key`.
        for origin in filter(None, {m.origin for m in container.alternatives} - provider_origins):
            line = scope.location.find_text(label).find_text(str(key)).line + 1
            message = (
                f'this output has no "{key}", which line {line} reads from {label}; '
                'add it here, or read it with "| default(…)"'
            )
            scope.findings.add_error(origin, "missing-field", message)
    return make_union(key_types)


def _get_key_type(member: StaticType, key: Any) -> StaticType | None:
    if member.kind == "object":
        return member.fields.get(str(key), member.element_type)
    if type(key) is int and member.kind in ("array", "string"):
        return member.element_type or STRING
    return ANY if member.kind == "any" else None


def _report_unknown_field(container: StaticType, key: Any, label: str, scope: Scope) -> None:
    location = scope.location.find_text(label).find_text(str(key))
    names = list(dict.fromkeys(name for member in container.alternatives for name in member.fields))
    hint = suggest_name(str(key), names)
    if label == "inputs":
        hint = hint or '; declare it under "inputs"'
        scope.findings.add_error(location, "unknown-input", f'no input is called "{key}"{hint}')
        return
    message = f'{label} has no field "{key}"{hint}'
    if "object" not in container.kinds:
        message = f'{label} is {container}, so it has no "{key}"'
        if "array" in container.kinds:
            fix = "length" if key in ("length", "size", "count") else f"map(attribute='{key}')"
            message += f'; write "{label} | {fix}"'
    if key in ("output", "outputs", "result") and label.count(".") == 1 and "steps" in label:
        message += f" ({label} is the output itself)"
    is_declared = any(member.is_declared for member in container.alternatives)
    is_typo = find_closest_name(str(key), names) is not None
    # A guarded key may be intentionally absent, but a typo would go undetected at run time.
    if not scope.is_guarded or (is_declared and is_typo):
        scope.findings.add_error(location, "unknown-field", message)
    elif is_declared or is_typo:
        scope.findings.add_warning(location, "unknown-field", message)
