"""Check that filters and tests exist and that their arguments match their signatures."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from functools import cache
from typing import Any

from skillway.common.errors import suggest_name
from skillway.language.checks.scope import Scope
from skillway.language.expressions.evaluator import get_filters
from skillway.language.expressions.tests import TESTS
from skillway.language.expressions.tree import ExpressionNode

#: For filters that take a filter or test name, the index of that argument in `children`.
_NAME_ARGUMENT_INDEX = {"map": 1, "select": 1, "reject": 1, "selectattr": 2, "rejectattr": 2}
_get_signature = cache(inspect.signature)


def check_filter_or_test(tree: ExpressionNode, scope: Scope) -> bool:
    """Return whether a `filter` or `test` node is valid, reporting an error if not."""
    if not _check_exists(tree.kind, tree.value, scope):
        return False
    function = get_filters()[tree.value].function if tree.kind == "filter" else TESTS[tree.value]
    signature, arg_count = _get_signature(function), len(tree.children) - len(tree.keywords)
    try:
        signature.bind(*tree.children[:arg_count], **dict.fromkeys(tree.keywords))
    except TypeError as error:
        parameters = ", ".join(list(signature.parameters)[1:]) or "no arguments"
        message = f'{tree.kind} "{tree.value}": {error}; it takes {parameters}'
        scope.report_error(tree.value, "wrong-arguments", message)
        return False
    index = _NAME_ARGUMENT_INDEX.get(tree.value, arg_count) if tree.kind == "filter" else arg_count
    if index < arg_count and tree.children[index].kind == "constant":
        kind = "filter" if tree.value == "map" else "test"
        return _check_exists(kind, str(tree.children[index].value), scope)
    return True


def _check_exists(kind: str, name: str, scope: Scope) -> bool:
    table: Mapping[str, Any] = get_filters() if kind == "filter" else TESTS
    if name not in table:
        message = f'there is no {kind} "{name}"{suggest_name(name, table)}'
        scope.report_error(name, f"unknown-{kind}", message)
    return name in table
