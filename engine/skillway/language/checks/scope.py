"""The variables and steps in scope at one point in a workflow, and the conditions true there."""

from __future__ import annotations

from collections import ChainMap
from dataclasses import dataclass, replace

from skillway.language.expressions.tests import PRESENCE_TESTS
from skillway.language.expressions.tree import ExpressionNode, VariablePath
from skillway.language.findings import FindingCollector, SourceLocation
from skillway.language.plan import Step
from skillway.language.static_types import ANY, StaticType
from skillway.language.templates import Expression


@dataclass
class StepSymbol:
    """The symbol table entry for a step."""

    step: Step
    output_type: StaticType = ANY
    #: True when referenced from `finally`, which can start before the step has run.
    may_not_have_run: bool = False


@dataclass(frozen=True)
class Scope:
    findings: FindingCollector
    variables: dict[str, StaticType]
    steps: ChainMap[str, StepSymbol]
    #: Every step of the workflow by id, for error messages about out-of-scope steps.
    all_steps: dict[str, Step]
    #: The location of the expression being checked.
    location: SourceLocation
    #: The ids of the steps being checked, outermost first.
    step_stack: tuple[str, ...] = ()
    #: The conditions known here, as (expression, truth value) pairs.
    facts: frozenset[tuple[ExpressionNode, bool]] = frozenset()
    in_arguments: bool = False
    #: Whether a missing key is handled here, as under `default` or `is defined`.
    is_guarded: bool = False

    def report_error(self, text: str, code: str, message: str) -> None:
        """Report an error at `text` in the expression being checked."""
        self.findings.add_error(self.location.find_text(text), code, message)

    def guard_if(self, condition: bool) -> Scope:
        return replace(self, is_guarded=True) if condition else self

    def bind_variables(self, **variables: StaticType) -> Scope:
        return replace(self, variables=self.variables | variables)

    def assume_condition(
        self, condition: Expression | ExpressionNode | None, truth: bool = True
    ) -> Scope:
        tree = condition.tree if isinstance(condition, Expression) else condition
        return replace(self, facts=self.facts | derive_facts(tree, truth)) if tree else self

    def is_known_defined(self, path: VariablePath) -> bool:
        """Return whether an `is defined` test in `facts` covers `path`."""
        return any(
            tree.kind == "test"
            and PRESENCE_TESTS.get(tree.value) == truth
            and tree.children[0].kind == "path"
            and tree.children[0].value[: len(path)] == path
            for tree, truth in self.facts
        )


def derive_facts(tree: ExpressionNode, truth: bool) -> set[tuple[ExpressionNode, bool]]:
    """Return the atomic conditions implied by `tree` evaluating to `truth`."""
    if tree.kind == "not":
        return derive_facts(tree.children[0], not truth)
    if tree.kind == ("and" if truth else "or"):
        return derive_facts(tree.children[0], truth) | derive_facts(tree.children[1], truth)
    return {(tree, truth)}
