"""Infer the type of each expression and report operands of an invalid type."""

from __future__ import annotations

from dataclasses import replace

from skillway.common.values import TYPE_DESCRIPTIONS, get_json_type
from skillway.language.checks.filters import check_filter_or_test
from skillway.language.checks.references import check_key, check_path
from skillway.language.checks.scope import Scope
from skillway.language.checks.warnings import check_comparison, check_unwrapped_expression
from skillway.language.expressions.evaluator import get_filters
from skillway.language.expressions.tests import PRESENCE_TESTS
from skillway.language.expressions.tree import ExpressionNode, format_path
from skillway.language.static_types import (
    ANY,
    BOOLEAN,
    INTEGER,
    STRING,
    StaticType,
    make_list,
    make_type,
    make_union,
)
from skillway.language.templates import (
    Expression,
    ListTemplate,
    LiteralValue,
    StringTemplate,
    Template,
)

_ORDERING_OPERATORS = ("<", "<=", ">", ">=")
#: The operand type pairs that each operator accepts, besides two numbers.
_OPERAND_TYPES = {
    "*": [("string", "integer"), ("integer", "string"), ("array", "integer"), ("integer", "array")],
    **dict.fromkeys(("+", *_ORDERING_OPERATORS), (("string", "string"), ("array", "array"))),
}


def infer_type(template: Template, scope: Scope) -> StaticType:
    """Check every expression in `template` and return the type of its value."""
    if isinstance(template, LiteralValue):
        check_unwrapped_expression(template, scope)
        return make_type(get_json_type(template.value))
    if isinstance(template, Expression):
        tree = template.tree
        if tree is None:
            return ANY
        is_secret = tree.kind == "path" and tree.value[0] == "secrets" and len(tree.value) == 2
        if is_secret and scope.in_arguments and isinstance(tree.value[1], str):
            return STRING
        return _infer_node(tree, replace(scope, location=template.location))
    if isinstance(template, StringTemplate):
        for expression in template.iter_expressions():
            infer_type(expression, scope)
        return STRING
    if isinstance(template, ListTemplate):
        return make_list(make_union([infer_type(item, scope) for item in template.items]))
    return StaticType("object", {k: infer_type(v, scope) for k, v in template.fields.items()})


def check_condition(condition: Expression | None, key: str, scope: Scope) -> None:
    if condition and not (inferred := infer_type(condition, scope)).may_be("boolean"):
        tests = {"array": "| length > 0", "string": "!= ''", "object": "is not none"}
        test = "is not none" if "null" in inferred.kinds else tests.get(inferred.kind, "> 0")
        message = (
            f'"{key}" must give true or false, but this is {inferred}; '
            f'compare it, as in "{condition.text} {test}"'
        )
        scope.findings.add_error(condition.location, "not-a-condition", message)


def _get_label(tree: ExpressionNode) -> str:
    return format_path(tree.value) if tree.kind == "path" else "the value"


def _infer_node(tree: ExpressionNode, scope: Scope) -> StaticType:
    match tree.kind:
        case "constant":
            return make_type(get_json_type(tree.value))
        case "path" if tree.value[0] == "secrets":
            message = (
                'a secret is allowed only under "with", as ${{ secrets.NAME }} with no filter '
                "or operator"
            )
            scope.report_error("secrets", "misplaced-secret", message)
            return ANY
        case "path":
            return check_path(tree.value, scope)
        case "and" | "or" | "if":
            return _infer_conditional(tree, scope)
        case "filter" | "test":
            return _infer_filter_or_test(tree, scope)
    child_types = [_infer_node(child, scope) for child in tree.children]
    match tree.kind:
        case "operator":
            return _infer_operator(tree, child_types, scope)
        case "get" if tree.children[1].kind == "constant":
            key, label = tree.children[1].value, _get_label(tree.children[0])
            return check_key(child_types[0], key, label, scope)
        case "get":
            return child_types[0].item_type if child_types[0].kinds == {"array"} else ANY
        case "object" if all(key.kind == "constant" for key in tree.children[::2]):
            keys = (str(key.value) for key in tree.children[::2])
            return StaticType("object", dict(zip(keys, child_types[1::2], strict=True)))
        case "list":
            return make_list(make_union(child_types))
        case "slice":
            return child_types[0]
        case "range":
            return make_list(INTEGER)
    return BOOLEAN if tree.kind == "not" else make_type("object")


def _infer_conditional(tree: ExpressionNode, scope: Scope) -> StaticType:
    test = tree.children[0]
    first = _infer_node(test, scope)
    second_scope = scope.assume_condition(test, tree.kind != "or")
    second = _infer_node(tree.children[1], second_scope)
    if tree.kind == "if":
        third = _infer_node(tree.children[2], scope.assume_condition(test, False))
        return make_union([second, third])
    return make_union([first.exclude_null() if tree.kind == "or" else first, second])


def _infer_operator(
    tree: ExpressionNode, child_types: list[StaticType], scope: Scope
) -> StaticType:
    symbol = tree.value
    if symbol in ("==", "!="):
        check_comparison(tree, child_types, scope)
    if symbol in ("~", "==", "!=", "in"):
        return STRING if symbol == "~" else BOOLEAN
    left, right = child_types
    pairs = [("number", "number"), *_OPERAND_TYPES.get(symbol, ())]
    valid_pairs = [(a, b) for a, b in pairs if left.may_be(a) and right.may_be(b)]
    if not valid_pairs and tree.reads_variables:
        message = (
            f'"{symbol}" does not support {left} and {right}; '
            'convert text with "| int" or "| float", or join it with "~"'
        )
        scope.report_error(symbol, "wrong-type", message)
    if symbol in _ORDERING_OPERATORS:
        return BOOLEAN
    if left.kinds == right.kinds == {"integer"} and symbol not in ("/", "**"):
        return INTEGER
    return make_union(make_type(b if a == "integer" else a) for a, b in valid_pairs)


def _infer_filter_or_test(tree: ExpressionNode, scope: Scope) -> StaticType:
    is_guard = tree.value == "default" if tree.kind == "filter" else tree.value in PRESENCE_TESTS
    operand = _infer_node(tree.children[0], scope.guard_if(is_guard))
    arguments = [_infer_node(child, scope) for child in tree.children[1:]]
    if not check_filter_or_test(tree, scope):
        return ANY
    if tree.kind == "test":
        return BOOLEAN
    if is_guard:
        return make_union([operand.exclude_null(), *(arguments[:1] or [STRING])])
    definition, label = get_filters()[tree.value], _get_label(tree.children[0])
    if not operand.may_be(*definition.input_types) and tree.children[0].reads_variables:
        expected = " or ".join(TYPE_DESCRIPTIONS[kind] for kind in definition.input_types)
        message = f'"{tree.value}" needs {expected}, but {label} is {operand}'
        scope.report_error(tree.value, "wrong-type", message)
        return ANY
    if tree.value in ("length", "count") and all(o.is_table for o in operand.alternatives):
        message = f'a table is a handle; its length is "{label}.row_count"'
        scope.report_error(tree.value, "wrong-type", message)
    attribute_type = _infer_attribute(tree, operand, scope)
    if tree.value == "map" and attribute_type and "default" not in tree.keywords:
        return make_list(attribute_type)
    if definition.return_type == "same" or (tree.value == "list" and operand.kinds == {"array"}):
        return operand.exclude_null()
    if definition.return_type == "item":
        return STRING if operand.kinds == {"string"} else operand.item_type
    return make_type(definition.return_type)


def _infer_attribute(tree: ExpressionNode, operand: StaticType, scope: Scope) -> StaticType | None:
    """Check the item field named by `attribute=` and return its type."""
    keywords = dict(zip(reversed(tree.keywords), reversed(tree.children), strict=False))
    key = keywords.get("attribute")
    if key is None or key.kind != "constant" or not str(key.value).isidentifier():
        return None
    label = f"each item of {_get_label(tree.children[0])}"
    return check_key(operand.item_type, key.value, label, scope.guard_if("default" in keywords))
