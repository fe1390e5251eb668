"""The plan that the interpreter executes, with every name resolved and every default applied."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, TypeAlias

from skillway.authoring.signature import EFFECTS, Effect, Signature
from skillway.common.errors import EXPLICIT_CATCH_CODES
from skillway.language.expressions.tree import VariablePath
from skillway.language.findings import SourceLocation
from skillway.language.templates import Expression, ObjectTemplate, Template

if TYPE_CHECKING:
    import networkx

    from skillway.language.workflow import Workflow

#: The free variable paths of a plan node. `("needs", ID)` is an ordering-only dependency.
References: TypeAlias = frozenset[VariablePath]
STEP_ROOTS = ("steps", "outcome", "needs")


def collect_references(*templates: Template | float | None) -> References:
    """Return the paths that `templates` read. A fixed confidence, like None, reads none."""
    return frozenset(
        path
        for template in templates
        if isinstance(template, Template)
        for expression in template.iter_expressions()
        if expression.tree is not None
        for path in expression.tree.iter_paths()
    )


def _exclude_roots(references: References, *roots: str) -> References:
    return frozenset(path for path in references if path[0] not in roots)


def _get_step_ids(references: References, roots: tuple[str, ...] = ("steps",)) -> tuple[str, ...]:
    step_ids = {str(path[1]) for path in references if path[0] in roots and len(path) > 1}
    return tuple(sorted(step_ids))


def _get_strongest_effect(effects: Iterable[Effect]) -> Effect:
    return max(effects, key=EFFECTS.index, default="read")


@dataclass(eq=False)
class SkillCall:
    location: SourceLocation
    #: The name as written in the source: possibly an alias, with or without a version.
    name: str
    #: None if `name` is unknown; the error has already been reported.
    target: Signature | None
    arguments: ObjectTemplate
    workflow: Workflow | None = None

    @cached_property
    def signature(self) -> Signature:
        assert self.target is not None
        return self.target

    @cached_property
    def literal_parameters(self) -> frozenset[str]:
        return frozenset(
            name for name, v in self.arguments.fields.items() if not any(v.iter_expressions())
        )

    @property
    def references(self) -> References:
        return collect_references(self.arguments)

    @cached_property
    def secrets(self) -> tuple[str, ...]:
        return _get_step_ids(self.references, ("secrets",))

    @property
    def effect(self) -> Effect:
        return self.target.effect if self.target else "read"


@dataclass(eq=False)
class ValueBody:
    template: Template
    effect: Effect = "read"

    @property
    def references(self) -> References:
        return collect_references(self.template)


@dataclass(eq=False)
class StepGraph:
    """Steps that are scheduled together: a group's `steps`, or its `finally`."""

    steps: dict[str, Step]

    @cached_property
    def dependencies(self) -> dict[str, list[str]]:
        """By step id, the ids of the steps in this graph that it depends on."""
        return {
            name: [
                other for other in _get_step_ids(step.references, STEP_ROOTS) if other in self.steps
            ]
            for name, step in self.steps.items()
        }

    @cached_property
    def dependents(self) -> dict[str, list[str]]:
        dependents: dict[str, list[str]] = {name: [] for name in self.steps}
        for name, dependencies in self.dependencies.items():
            for dependency in dependencies:
                dependents[dependency].append(name)
        return dependents

    def to_networkx(self) -> networkx.DiGraph[str]:
        """Build a graph with an edge from each step to its dependencies. Not for the hot path."""
        import networkx

        edges: dict[str, Iterable[str]] = {**self.dependencies}
        return networkx.DiGraph(edges)


@dataclass(eq=False)
class StepGroup:
    graph: StepGraph
    outputs: Template
    finally_graph: StepGraph

    @cached_property
    def steps(self) -> dict[str, Step]:
        return self.graph.steps | self.finally_graph.steps

    @cached_property
    def _all_references(self) -> References:
        return collect_references(self.outputs).union(
            *(step.references for step in self.graph.steps.values()),
            *(_exclude_roots(s.references, "error") for s in self.finally_graph.steps.values()),
        )

    @cached_property
    def references(self) -> References:
        internal = {(root, name) for root in STEP_ROOTS for name in self.steps}
        return frozenset(path for path in self._all_references if path[:2] not in internal)

    @cached_property
    def external_step_ids(self) -> tuple[str, ...]:
        return _get_step_ids(self.references, ("steps", "outcome"))

    @cached_property
    def referenced_outputs(self) -> frozenset[str]:
        """The ids of the steps that the group references as `steps.ID`."""
        return frozenset(_get_step_ids(self._all_references))

    @cached_property
    def referenced_outcomes(self) -> frozenset[str]:
        return frozenset(_get_step_ids(self._all_references, ("outcome",)))

    @cached_property
    def effect(self) -> Effect:
        return _get_strongest_effect(step.effect for step in self.steps.values())


@dataclass(eq=False)
class Case:
    condition: Expression | None
    action: Action

    @cached_property
    def control_dependencies(self) -> tuple[str, ...]:
        return _get_step_ids(collect_references(self.condition))


@dataclass(eq=False)
class CasesBody:
    cases: list[Case]

    @property
    def references(self) -> References:
        return frozenset().union(
            *(collect_references(c.condition) | c.action.references for c in self.cases)
        )

    @property
    def effect(self) -> Effect:
        return _get_strongest_effect(case.action.effect for case in self.cases)


Body: TypeAlias = SkillCall | ValueBody | StepGroup | CasesBody


@dataclass(eq=False)
class RetryPolicy:
    attempts: int
    delay: float
    max_delay: float
    errors: frozenset[str]
    #: The source location of each code listed under `errors`.
    code_locations: dict[str, SourceLocation]


@dataclass(eq=False)
class Action:
    """A body with its `retry`, `timeout`, `expect`, `confidence`, `note` and `undo` modifiers."""

    location: SourceLocation
    body: Body
    retry: RetryPolicy | None = None
    timeout: float | None = None
    expect: Expression | None = None
    confidence: float | Expression | None = None
    note: Template | None = None
    undo: Action | None = None
    #: The SHA-256 digest of the body's source, set only if the step has a `last_good` branch.
    fingerprint: str = ""

    @cached_property
    def post_references(self) -> References:
        """The paths evaluated after the body returns, including its `output`."""
        post_references = collect_references(self.expect, self.confidence, self.note)
        return post_references | self.undo.references if self.undo else post_references

    @cached_property
    def references(self) -> References:
        return self.body.references | _exclude_roots(self.post_references, "output")

    @cached_property
    def data_dependencies(self) -> tuple[str, ...]:
        """The steps whose confidence the body inherits. For `cases`, the selected case has them."""
        return () if isinstance(self.body, CasesBody) else _get_step_ids(self.body.references)

    @cached_property
    def effect(self) -> Effect:
        return _get_strongest_effect([self.body.effect, self.undo.effect if self.undo else "read"])

    @property
    def children(self) -> list[Action]:
        """The actions directly inside a `cases` or `steps` body."""
        if isinstance(self.body, CasesBody):
            return [case.action for case in self.body.cases]
        if isinstance(self.body, StepGroup):
            return [action for step in self.body.steps.values() for action in step.actions]
        return []

    def walk_actions(self) -> Iterator[Action]:
        """Yield this action and its descendants, without entering called workflows."""
        yield self
        for action in [self.undo, *self.children] if self.undo else self.children:
            yield from action.walk_actions()


@dataclass(eq=False)
class LastGoodLookup:
    max_age: float
    key: Template | None


@dataclass(eq=False)
class FallbackBranch:
    location: SourceLocation
    #: None for `skip`.
    handler: Action | LastGoodLookup | None
    confidence: float | Expression
    note: Template | None
    #: The codes listed under `errors`. If empty, all but EXPLICIT_CATCH_CODES match.
    errors: dict[str, SourceLocation]

    def matches_code(self, code: str) -> bool:
        return code in self.errors if self.errors else code not in EXPLICIT_CATCH_CODES

    @property
    def references(self) -> References:
        references = _exclude_roots(collect_references(self.note, self.confidence), "output")
        if isinstance(self.handler, Action):
            references |= self.handler.references
        elif self.handler:
            references |= collect_references(self.handler.key)
        return _exclude_roots(references, "error")

    @cached_property
    def key_dependencies(self) -> tuple[str, ...]:
        key = self.handler.key if isinstance(self.handler, LastGoodLookup) else None
        return _get_step_ids(collect_references(key))


@dataclass(eq=False)
class ForeachLoop:
    items: Template
    item_name: str
    concurrency: int


@dataclass(eq=False)
class RepeatLoop:
    until: Expression
    max_iterations: int


@dataclass(eq=False)
class Approval:
    text: Template
    role: str | None
    timeout: float | None


@dataclass(eq=False)
class Step:
    id: str
    location: SourceLocation
    action: Action
    #: The path within its workflow, without loop indexes: `each/fetch`.
    static_path: str = ""
    needs: dict[str, SourceLocation] = field(default_factory=dict)
    condition: Expression | None = None
    loop: ForeachLoop | None = None
    repeat: RepeatLoop | None = None
    fallback: list[FallbackBranch] = field(default_factory=list)
    min_confidence: float | None = None
    approval: Approval | None = None

    @property
    def actions(self) -> list[Action]:
        """The primary action, then those of the fallback branches."""
        return [self.action, *(b.handler for b in self.fallback if isinstance(b.handler, Action))]

    def walk_actions(self) -> Iterator[Action]:
        """Yield `actions` and their descendants, without entering called workflows."""
        for action in self.actions:
            yield from action.walk_actions()

    @cached_property
    def references(self) -> References:
        references = self.action.references.union(*(branch.references for branch in self.fallback))
        if self.approval:
            references |= collect_references(self.approval.text)
        if self.repeat:
            references |= _exclude_roots(collect_references(self.repeat.until), "output")
            references = _exclude_roots(references, "index", "previous")
        if self.loop:
            references = _exclude_roots(references, "index", self.loop.item_name)
            references |= collect_references(self.loop.items)
        needs = {("needs", name) for name in self.needs}
        return references | collect_references(self.condition) | needs

    @cached_property
    def control_dependencies(self) -> tuple[str, ...]:
        items = self.loop.items if self.loop else None
        return _get_step_ids(collect_references(self.condition, items))

    @cached_property
    def effect(self) -> Effect:
        return _get_strongest_effect(action.effect for action in self.actions)

    @cached_property
    def indirect_dependencies(self) -> tuple[str, ...]:
        """Steps whose data arrives through `outcome` or `error`, which carry no confidence."""
        reads_error = any(
            path[0] == "error" for action in self.actions[1:] for path in action.references
        )
        return _get_step_ids(self.references, ("outcome", "steps") if reads_error else ("outcome",))

    @cached_property
    def reads_previous(self) -> bool:
        return any(
            path[0] == "previous" for action in self.actions for path in action.body.references
        )

    @cached_property
    def last_good_lookups(self) -> list[LastGoodLookup]:
        return [b.handler for b in self.fallback if isinstance(b.handler, LastGoodLookup)]
