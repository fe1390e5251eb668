"""Warnings about constructs that are valid but probably unintended."""

from __future__ import annotations

import re

from skillway.common.errors import BUILT_IN_CODES, find_closest_name, suggest_name
from skillway.common.values import get_json_type
from skillway.language.checks.scope import Scope
from skillway.language.expressions.tree import ExpressionNode
from skillway.language.findings import FindingCollector, SourceLocation
from skillway.language.plan import Action, SkillCall, Step
from skillway.language.static_types import StaticType
from skillway.language.templates import LiteralValue

_UNWRAPPED_EXPRESSION = re.compile(
    r"(?:^(?=steps[\w.]+$)|(?:\{\{|\$\{) *)((steps|inputs)\.(\w+)[\w.]*)"
)


def check_unwrapped_expression(literal: LiteralValue, scope: Scope) -> None:
    """Warn about a string that references an existing step or input without `${{ }}`."""
    match = _UNWRAPPED_EXPRESSION.search(literal.value) if type(literal.value) is str else None
    inputs = scope.variables["inputs"].fields
    if match and match[3] in (scope.steps if match[2] == "steps" else inputs):
        message = f"this is plain text; to read a value, write ${{{{ {match[1]} }}}}"
        location = literal.location.find_text(match[1])
        scope.findings.add_warning(location, "unwrapped-expression", message)


def check_comparison(tree: ExpressionNode, operand_types: list[StaticType], scope: Scope) -> None:
    """Warn about a comparison with a constant that the other operand can never equal."""
    for operand, other_type in zip(tree.children, reversed(operand_types), strict=True):
        if operand.kind != "constant" or operand.value is None or "any" in other_type.kinds:
            continue
        members = other_type.exclude_null().alternatives
        enum_values = [str(value) for member in members for value in member.enum_values]
        is_enum = all(member.enum_values for member in members)
        if not other_type.may_be(get_json_type(operand.value)):
            reason = f"it is {other_type}"
        elif is_enum and type(operand.value) is str and operand.value not in enum_values:
            reason = f"it is not an allowed value{suggest_name(operand.value, enum_values)}"
        else:
            continue
        message = f"this can never equal {operand.value!r}: {reason}"
        scope.findings.add_warning(scope.location.find_text(tree.value), "never-equal", message)


def check_inputs_used(
    inputs: dict[str, SourceLocation], root: Step, findings: FindingCollector
) -> None:
    # An expression that failed to parse may be the one that references the input.
    if ("inputs",) in root.references or findings.has_errors:
        return
    used = {path[1] for path in root.references if path[0] == "inputs"}
    for name in inputs.keys() - used:
        message = f'input "{name}" is never used; read it as ${{{{ inputs.{name} }}}}, or remove it'
        findings.add_warning(inputs[name], "unused-input", message)


def check_error_codes(codes: dict[str, SourceLocation], action: Action, scope: Scope) -> None:
    """Warn about error codes that are neither built in nor declared by the action's skills."""
    if codes.keys() <= BUILT_IN_CODES:
        return
    targets = [a.body.target for a in action.walk_actions() if isinstance(a.body, SkillCall)]
    if None in targets:
        return
    declared = BUILT_IN_CODES.union(*(target.errors for target in targets if target))
    for code in [code for code in codes if code not in declared and code.isupper()]:
        match = find_closest_name(code, sorted(declared))
        hint = f'did you mean "{match}"?' if match else 'add it to the skill\'s "errors"'
        message = f'"{code}" is neither built in nor declared by the skill; {hint}'
        scope.findings.add_warning(codes[code], "unknown-code", message)
