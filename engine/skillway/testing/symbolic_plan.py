"""A copy of a plan that executes symbolically, without inputs or skill outputs.

An expression is evaluated normally if all its operands are concrete: literals, `outcome`, an error
code, and whether a step was skipped. Any other takes the value that executes the most steps.
"""

from __future__ import annotations

from dataclasses import dataclass, field, fields, is_dataclass, replace
from functools import cache
from typing import Any

from skillway.common.confidence import CONFIDENCE_TAGS
from skillway.language import plan
from skillway.language.expressions.evaluator import Variables
from skillway.language.expressions.tests import PRESENCE_TESTS
from skillway.language.expressions.tree import ExpressionNode, VariablePath
from skillway.language.templates import Expression, ListTemplate, ObjectTemplate, StringTemplate
from skillway.language.workflow import Workflow

#: Placeholder for data that only a real run has. A string that contains it is unknown too.
UNKNOWN = "\ufffc"
_ASSUMED_VALUES: dict[tuple[type, str], Any] = {
    (plan.Step, "condition"): True,
    (plan.Case, "condition"): True,
    (plan.Action, "expect"): True,
    (plan.RepeatLoop, "until"): True,
    (plan.ForeachLoop, "items"): [UNKNOWN],
    (plan.Action, "confidence"): CONFIDENCE_TAGS["full"],
    (plan.FallbackBranch, "confidence"): CONFIDENCE_TAGS["medium"],
}
_MAX_LOOP_ITEMS = 20
_TEMPLATE_TYPES = (StringTemplate, ListTemplate, ObjectTemplate)


@dataclass(slots=True)
class SymbolicExpression(Expression):
    assumed: Any = UNKNOWN
    _subexpressions: dict[ExpressionNode, Expression] = field(default_factory=dict)

    def render(self, names: Variables) -> Any:
        assert self.tree is not None
        value = self._evaluate_tree(self.tree, names)
        if _is_unknown(value) and self.assumed is not UNKNOWN:
            return self.assumed
        is_loop = type(self.assumed) is list and type(value) is list
        return value[:_MAX_LOOP_ITEMS] if is_loop else value

    def _evaluate_tree(self, tree: ExpressionNode, names: Variables) -> Any:
        if tree.kind == "path" and _resolves_to_unknown(tree.value, names):
            return UNKNOWN
        if tree.kind in ("and", "or"):
            left, short_circuit = self._evaluate_tree(tree.children[0], names), tree.kind == "or"
            if not _is_unknown(left) and bool(left) is short_circuit:
                return left
            right = self._evaluate_tree(tree.children[1], names)
            return right if not _is_unknown(left) or right is short_circuit else UNKNOWN
        if tree.kind == "not":
            value = self._evaluate_tree(tree.children[0], names)
            return UNKNOWN if _is_unknown(value) else not value
        paths = (
            [] if tree.kind == "path" else [n.value for n in tree.iter_nodes() if n.kind == "path"]
        )
        if any(_resolves_to_unknown(path, names, recursive=True) for path in paths):
            return PRESENCE_TESTS.get(tree.value, UNKNOWN) if tree.kind == "test" else UNKNOWN
        if tree not in self._subexpressions:
            self._subexpressions[tree] = Expression(self.location, self.text, tree)
        return self._subexpressions[tree].render(names)


def _is_unknown(value: Any) -> bool:
    return type(value) is str and UNKNOWN in value


def _resolves_to_unknown(path: VariablePath, names: Variables, recursive: bool = False) -> bool:
    if path[0] in ("secrets", "run") or path[-2:] == ("error", "message"):
        return True
    value: Any = names
    for key in path:
        if _is_unknown(value):
            return True
        try:
            value = value[key]
        except (LookupError, TypeError):
            return False
    return _is_unknown(value) or (recursive and UNKNOWN in repr(value))


class _UnvalidatedWorkflow(Workflow):
    def bind_inputs(self, inputs: dict[str, Any]) -> dict[str, Any]:
        return self.defaults | inputs


def make_symbolic(workflow: Workflow) -> Workflow:
    @cache
    def copy_workflow(node: Workflow) -> Workflow:
        root = copy_node(node.root)
        return _UnvalidatedWorkflow(node.source, node.signature, root, node.defaults)

    def copy_node(node: Any, assumed: Any = UNKNOWN) -> Any:
        if isinstance(node, Workflow):
            return copy_workflow(node)
        if isinstance(node, Expression):
            return SymbolicExpression(node.location, node.text, node.tree, assumed=assumed)
        if type(node) is list:
            return [copy_node(item) for item in node]
        if type(node) is dict:
            return {key: copy_node(item) for key, item in node.items()}
        is_plan_node = type(node).__module__ == plan.__name__ or type(node) in _TEMPLATE_TYPES
        if not (is_plan_node and is_dataclass(node) and not isinstance(node, type)):
            return node
        changes = {
            name: copy_node(getattr(node, name), _ASSUMED_VALUES.get((type(node), name), UNKNOWN))
            for name in (f.name for f in fields(node))
        }
        if isinstance(node, StringTemplate):
            changes["is_url"] = False
        return replace(node, **changes)

    return copy_workflow(workflow)
