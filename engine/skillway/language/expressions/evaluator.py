"""Compile an expression tree into a function of the variables in scope."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, TypeAlias

from skillway.common.values import SecretName, SecretTemplate
from skillway.language.expressions.filter_registry import FILTERS, Filter
from skillway.language.expressions.numeric_text import AMBIGUOUS_OPERATORS, make_strict_operator
from skillway.language.expressions.operations import (
    OPERATORS,
    MissingKeyError,
    collect_bounded,
    get_item,
    make_range,
    require_type,
)
from skillway.language.expressions.tests import PRESENCE_TESTS, TESTS
from skillway.language.expressions.tree import ExpressionNode, VariablePath

Variables: TypeAlias = dict[str, Any]
Evaluator: TypeAlias = Callable[[Variables], Any]


@cache
def get_filters() -> dict[str, Filter]:
    """Load the filters on first use, so that a workflow without any does not import them."""
    from skillway.language.expressions import list_filters, scalar_filters  # noqa: F401

    return FILTERS


def compile_expression(tree: ExpressionNode) -> Evaluator:
    """`tree` must have passed the checker."""
    children = [compile_expression(child) for child in tree.children]
    arg_count = len(children) - len(tree.keywords)
    arguments = children[:arg_count]
    keywords = dict(zip(tree.keywords, children[arg_count:], strict=True))
    match tree.kind:
        case "constant":
            return lambda variables: tree.value
        case "path" if tree.value[0] == "secrets":
            reference = SecretTemplate((SecretName(tree.value[1]),))
            return lambda variables: reference
        case "path":
            return compile_path(tree.value)
        case "list":
            return lambda variables: collect_bounded(child(variables) for child in children)
        case "object":
            return lambda variables: _build_object(child(variables) for child in children)
        case "and":
            return lambda variables: children[0](variables) and children[1](variables)
        case "or":
            return lambda variables: children[0](variables) or children[1](variables)
        case "not":
            return lambda variables: not children[0](variables)
        case "if":
            return lambda variables: children[1 if children[0](variables) else 2](variables)
        case "filter" if tree.value == "default":
            return _compile_default(*arguments, **keywords)
        case "test" if tree.value in PRESENCE_TESTS:
            return _compile_presence_test(children[0], PRESENCE_TESTS[tree.value])
    return _compile_call(_get_function(tree), arguments, keywords)


def compile_path(path: VariablePath) -> Evaluator:
    def read_path(variables: Variables) -> Any:
        value: Any = variables
        for key in path:
            value = value[key] if type(value) is dict and key in value else get_item(value, key)
        return value

    return read_path


def _get_function(tree: ExpressionNode) -> Callable[..., Any]:
    if tree.kind == "filter":
        return get_filters()[tree.value]
    if tree.kind == "operator" and tree.value in AMBIGUOUS_OPERATORS:
        field_flags = [_is_field(child) for child in tree.children]
        if any(field_flags):
            return make_strict_operator(tree.value, field_flags)
    if tree.kind in ("operator", "test"):
        return (OPERATORS if tree.kind == "operator" else TESTS)[tree.value]
    return _BUILTINS[tree.kind]


def _is_field(tree: ExpressionNode) -> bool:
    """Return whether `tree` reads an untyped field. A top-level input has a declared type."""
    if tree.kind == "filter" and tree.value in ("default", "first", "last", "trim"):
        return _is_field(tree.children[0])
    if tree.kind == "path":
        return tree.value[0] != "inputs" or len(tree.value) > 2
    return tree.kind == "get"


def _compile_call(
    function: Callable[..., Any], arguments: list[Evaluator], keywords: dict[str, Evaluator]
) -> Evaluator:
    if len(arguments) == 2 and not keywords:
        left, right = arguments
        return lambda variables: function(left(variables), right(variables))
    return lambda variables: function(
        *[argument(variables) for argument in arguments],
        **{name: argument(variables) for name, argument in keywords.items()},
    )


def _build_object(keys_and_values: Iterable[Any]) -> dict[str, Any]:
    items = collect_bounded(keys_and_values)
    keys = (str(require_type(key, "an object's key", "string", "integer")) for key in items[::2])
    return dict(zip(keys, items[1::2], strict=True))


def _slice_value(value: Any, *bounds: Any) -> Any:
    indexes = (require_type(bound, "a slice", "integer", "null") for bound in bounds)
    return require_type(value, "a slice", "array", "string")[slice(*indexes)]


_BUILTINS: dict[str, Callable[..., Any]] = {
    "get": get_item,
    "slice": _slice_value,
    "range": make_range,
}


def _compile_default(
    operand: Evaluator, default_value: Evaluator = lambda _: "", boolean: Evaluator | None = None
) -> Evaluator:
    def evaluate(variables: Variables) -> Any:
        try:
            value = operand(variables)
        except MissingKeyError:
            value = None
        if value is None or (not value and boolean is not None and boolean(variables)):
            return default_value(variables)
        return value

    return evaluate


def _compile_presence_test(operand: Evaluator, if_present: bool) -> Evaluator:
    def evaluate(variables: Variables) -> bool:
        try:
            operand(variables)
        except MissingKeyError:
            return not if_present
        return if_present

    return evaluate
