"""Report unknown, missing and wrongly typed arguments, and those that allow SQL injection."""

from __future__ import annotations

from dataclasses import replace

from skillway.common.coercion import SchemaMismatchError, compile_coercer
from skillway.common.errors import find_closest_name, suggest_name
from skillway.common.schemas import (
    Schema,
    as_schema,
    describe_schema,
    filter_alternatives,
    get_allowed_types,
    get_alternatives,
    get_field_schema,
    get_guard,
    get_item_schema,
)
from skillway.language.checks.inference import infer_type
from skillway.language.checks.scope import Scope
from skillway.language.expressions.tree import ExpressionNode
from skillway.language.findings import SourceLocation
from skillway.language.plan import SkillCall
from skillway.language.static_types import StaticType
from skillway.language.templates import Expression, ListTemplate, ObjectTemplate, Template

_STRING_BUILDERS = {("operator", "~"), ("operator", "+"), ("operator", "%")} | {
    ("filter", name) for name in ("format", "replace", "join")
}


def check_arguments(call: SkillCall, scope: Scope) -> None:
    scope = replace(scope, in_arguments=True)
    if call.target is None:
        infer_type(call.arguments, scope)
        return
    schema = call.target.input_schema | {"properties": call.target.parameters}
    _check_fields(call.arguments, schema, call.target.name, call.location, scope)


def _check_fields(
    arguments: ObjectTemplate, schema: Schema, label: str, location: SourceLocation, scope: Scope
) -> None:
    properties = schema.get("properties", {})
    is_closed = schema.get("additionalProperties") is False and "patternProperties" not in schema
    missing = [name for name in schema.get("required", ()) if name not in arguments.fields]
    for name, template in arguments.fields.items():
        if is_closed and name not in properties:
            unused = [other for other in properties if other not in arguments.fields]
            message = f'{label} has no parameter "{name}"{suggest_name(name, unused)}'
            scope.findings.add_error(arguments.key_locations[name], "unknown-parameter", message)
            missing = [other for other in missing if other != find_closest_name(name, missing)]
        _check_value(template, get_field_schema(schema, name), f'"{name}"', scope)
    for name in missing:
        message = f'{label} needs "{name}" ({describe_schema(as_schema(properties.get(name)))})'
        scope.findings.add_error(location, "missing-parameter", message)


def _check_value(template: Template, schema: Schema, label: str, scope: Scope) -> None:
    json_type = "object" if isinstance(template, ObjectTemplate) else "array"
    candidates = filter_alternatives(schema, json_type)
    if isinstance(template, ObjectTemplate) and len(candidates) == 1:
        _check_fields(template, candidates[0], label, template.location, scope)
    elif not any(template.iter_expressions()):
        _check_literal(template, schema, label, scope)
    elif isinstance(template, ListTemplate) and len(candidates) == 1:
        for index, item in enumerate(template.items):
            _check_value(item, get_item_schema(candidates[0], index), f"an item of {label}", scope)
    else:
        if get_guard(schema) == "sql":
            _check_sql(template, scope)
        if not _is_assignable(inferred := infer_type(template, scope), schema):
            expected, actual = describe_schema(schema), str(inferred)
            if inferred.kinds == {"array"} and "array" in (get_allowed_types(schema) or ()):
                expected = f"a list whose items are {describe_schema(get_item_schema(schema, 0))}"
                actual = f"one whose items are {inferred.item_type}"
            hint = _suggest_fix(template, inferred, schema)
            message = f"{label} must be {expected}, not {actual}{hint}"
            scope.findings.add_error(template.location, "wrong-type", message)


def _check_literal(template: Template, schema: Schema, label: str, scope: Scope) -> None:
    value = template.render({})
    try:
        compile_coercer(schema)(value)
        infer_type(template, scope)
    except SchemaMismatchError as mismatch:
        json_path, violation = mismatch.violations[0]
        message = f"{'an item of ' if json_path else ''}{label} {violation}"
        if isinstance(value, str) and value.startswith(("steps.", "inputs.", "{{")):
            message = message.partition(";")[0]
            message += f"; an expression is written ${{{{ {value.strip('{} ')} }}}}"
        scope.findings.add_error(template.location, "wrong-type", message)


def _is_assignable(inferred: StaticType, schema: Schema) -> bool:
    """Return whether `schema` accepts some value of the type. The rest is checked at run time."""
    return any(
        _is_member_assignable(member, alternative)
        for member in inferred.alternatives
        for alternative in get_alternatives(schema)
    )


def _is_member_assignable(member: StaticType, schema: Schema) -> bool:
    allowed_types = get_allowed_types(schema)
    if allowed_types is None or member.kind == "any":
        return True
    if member.kind == "string":
        return not {"string", "integer", "number", "boolean"}.isdisjoint(allowed_types)
    if not member.may_be(*allowed_types):
        return False
    if member.kind == "array":
        items = as_schema(schema.get("items"))
        return "prefixItems" in schema or _is_assignable(member.item_type, items)
    if member.kind == "object" and member.element_type is None:
        required = (
            ("path", "columns") if get_guard(schema) == "table" else schema.get("required", ())
        )
        return all(name in member.fields for name in required)
    return True


def _suggest_fix(template: Template, inferred: StaticType, schema: Schema) -> str:
    if not isinstance(template, Expression):
        return ""
    for member in inferred.alternatives:
        for name, field in member.fields.items():
            if not member.is_table and _is_assignable(field, schema):
                return f'; did you mean "{template.text}.{name}"?'
    allowed_types = get_allowed_types(schema) or ()
    if "array" in allowed_types and get_guard(schema) is None and not inferred.may_be("array"):
        return f'; write "[{template.text}]"'
    if "string" in allowed_types and inferred.may_be("number", "boolean"):
        return '; convert it with "| string"'
    return ""


def _check_sql(template: Template, scope: Scope) -> None:
    """One expression may supply a complete statement, but not a fragment of one."""
    expression = next(template.iter_expressions())
    if expression is template and not (expression.tree and _interpolates_data(expression.tree)):
        return
    message = (
        "an expression cannot be spliced into SQL; write :name in the query and give its value "
        'under "params"'
    )
    scope.findings.add_error(expression.location, "sql-splice", message)


def _interpolates_data(tree: ExpressionNode) -> bool:
    if (tree.kind, tree.value) in _STRING_BUILDERS:
        return tree.reads_variables
    # A condition or a subscript key only selects among statements.
    children = {"if": tree.children[1:], "get": tree.children[:1]}.get(tree.kind, tree.children)
    return any(map(_interpolates_data, children))
