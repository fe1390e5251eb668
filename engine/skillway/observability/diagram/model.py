"""The diagram's data model, built from a workflow's plan and a run's statuses."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from graphlib import TopologicalSorter
from heapq import heappop, heappush

from skillway.common.confidence import get_confidence_tag
from skillway.common.records import Record
from skillway.interpreter.fallbacks import get_branch_label
from skillway.interpreter.keys import ROOT_BRANCH
from skillway.language.plan import Action, CasesBody, SkillCall, Step, StepGraph, StepGroup
from skillway.language.workflow import Workflow
from skillway.runs.result import Result
from skillway.runs.view import RunView, summarize_steps

#: Fill and stroke colours by shade: a confidence tag, or a status that has no confidence.
COLOURS: dict[str | None, tuple[str, str]] = {
    None: ("#ffffff", "#94a3b8"),
    "full": ("#dcfce7", "#16a34a"),
    "high": ("#ecfccb", "#84a30d"),
    "medium": ("#fef3c7", "#d97706"),
    "low": ("#ffedd5", "#ea580c"),
    "failed": ("#fee2e2", "#dc2626"),
    "cancelled": ("#f1f5f9", "#dc2626"),
    "running": ("#dbeafe", "#2563eb"),
    "interrupted": ("#f1f5f9", "#2563eb"),
    "waiting": ("#ede9fe", "#7c3aed"),
    "undoing": ("#dbeafe", "#475569"),
    "undone": ("#f1f5f9", "#475569"),
    "skipped": ("#f1f5f9", "#94a3b8"),
    "not_run": ("#f8fafc", "#cbd5e1"),
}
_WITHOUT_CONFIDENCE = ("not_run", "running", "waiting", "interrupted")


@dataclass
class Fallback(Record):
    #: The branch path used by `--fail` and test cases, such as `sales~1`.
    path: str
    used: str
    errors: list[str]
    #: The confidence tag, or None if the confidence is an expression.
    tag: str | None
    #: `answered` or `failed` if a run attempted the branch.
    status: str | None = None

    @property
    def label(self) -> str:
        return f"{self.used} ({self.tag})" if self.tag else self.used

    @property
    def error_label(self) -> str:
        return ", ".join(self.errors) or "any error"

    @property
    def shade(self) -> str | None:
        return (self.tag or "medium") if self.status == "answered" else self.status


@dataclass
class Node:
    path: str
    label: str
    #: The name of the called skill, or the body type.
    body: str
    effect: str
    #: Short labels for the step's modifiers.
    marks: list[str]
    branches: list[Fallback]
    #: The paths of the sibling steps that it depends on.
    after: list[str]
    sections: list[Section]
    status: str | None = None
    confidence: float | None = None

    @property
    def tag(self) -> str | None:
        if self.status in ("ok", "degraded", "skipped") and self.confidence is not None:
            return get_confidence_tag(self.confidence)
        return "none" if self.status == "failed" else None

    @property
    def shade(self) -> str | None:
        """The key into `COLOURS`: the confidence tag or, without a result, the status."""
        uses_status = self.tag in (None, "none") or (self.status, self.tag) == ("skipped", "full")
        return self.status if uses_status else self.tag

    @property
    def status_label(self) -> str:
        status = (self.status or "").replace("_", " ")
        return status if self.tag in (None, "full", "none") else f"{status}, {self.tag}"

    @property
    def detail(self) -> str:
        return " · ".join(filter(None, [self.body, *self.marks]))


@dataclass
class Section:
    """Steps that are scheduled together, in topological order."""

    #: None for a group's main steps.
    caption: str | None
    nodes: list[Node] = field(default_factory=list)

    @cached_property
    def direct_dependencies(self) -> dict[str, list[str]]:
        """Each node's dependencies after transitive reduction, by path."""
        bits = {node.path: 1 << index for index, node in enumerate(self.nodes)}
        ancestors, direct = dict[str, int](), {}
        for node in self.nodes:
            transitive = 0
            for path in node.after:
                transitive |= ancestors[path]
            direct[node.path] = [path for path in node.after if not transitive & bits[path]]
            ancestors[node.path] = transitive | sum(bits[path] for path in node.after)
        return direct


def build_sections(workflow: Workflow) -> list[Section]:
    sections = _build_action_sections(workflow.root.action, "", None)
    if workflow.root.fallback:
        children = _build_fallback_sections(workflow.root, ROOT_BRANCH)
        branches = _build_fallbacks(workflow.root, ROOT_BRANCH)
        node = Node(ROOT_BRANCH, ROOT_BRANCH, "", "read", [], branches, [], children)
        sections.append(Section("if the workflow fails", [node]))
    return sections


def apply_statuses(sections: list[Section], view: RunView, result: Result) -> None:
    nodes = list(_iter_nodes(sections))
    # A result's steps are the same projection, and are available even if Temporal has no worker.
    summaries = summarize_steps(view, (node.path for node in nodes)) | result.steps
    for node in nodes:
        summary = summaries[node.path]
        node.status = str(summary.status)
        node.confidence = None if summary.status in _WITHOUT_CONFIDENCE else summary.confidence
        for branch in node.branches:
            branch.status = view.branches.get(branch.path)


def _iter_nodes(sections: list[Section]) -> Iterator[Node]:
    for section in sections:
        for node in section.nodes:
            yield node
            yield from _iter_nodes(node.sections)


def _build_action_sections(action: Action, path: str, caption: str | None) -> list[Section]:
    body = action.body
    if isinstance(body, CasesBody):
        sections = []
        for case in body.cases:
            case_caption = f"if {case.condition.text}" if case.condition else "otherwise"
            sections += _build_action_sections(case.action, path, case_caption)
        return sections
    if not isinstance(body, StepGroup):
        return []
    graphs = [(caption, body.graph), ("finally", body.finally_graph)]
    return [_build_section(graph, path, title) for title, graph in graphs if graph.steps]


def _build_fallback_sections(step: Step, path: str) -> list[Section]:
    return [
        section
        for number, branch in enumerate(step.fallback, 1)
        if isinstance(branch.handler, Action)
        for section in _build_action_sections(branch.handler, path, f"fallback {number}")
    ]


def _build_section(graph: StepGraph, parent_path: str, caption: str | None) -> Section:
    prefix, section = f"{parent_path}/" if parent_path else "", Section(caption)
    for name in _sort_topologically(graph):
        step, path = graph.steps[name], prefix + name
        children = _build_action_sections(step.action, path, None)
        children += _build_fallback_sections(step, path)
        after = [prefix + dependency for dependency in graph.dependencies[name]]
        attributes = _describe_body(step.action), step.action.effect, _list_modifiers(step)
        branches = _build_fallbacks(step, path)
        section.nodes.append(Node(path, name, *attributes, branches, after, children))
    return section


def _sort_topologically(graph: StepGraph) -> list[str]:
    """Return the step names in dependency order, breaking ties by declaration order."""
    indices = {name: index for index, name in enumerate(graph.steps)}
    sorter, ready, order = TopologicalSorter(graph.dependencies), list[tuple[int, str]](), []
    sorter.prepare()
    while sorter.is_active():
        for name in sorter.get_ready():
            heappush(ready, (indices[name], name))
        order.append(heappop(ready)[1])
        sorter.done(order[-1])
    return order


def _describe_body(action: Action) -> str:
    body = action.body
    if isinstance(body, CasesBody):
        return "cases: " + " or ".join(dict.fromkeys(_describe_body(c.action) for c in body.cases))
    if isinstance(body, SkillCall):
        return body.signature.name
    return "steps" if isinstance(body, StepGroup) else "value"


def _list_modifiers(step: Step) -> list[str]:
    action, min_confidence = step.action, step.min_confidence
    is_call = isinstance(action.body, SkillCall)
    modifiers = [
        is_call and action.body.effect != "read" and action.body.effect,
        step.condition and "if",
        step.loop and "foreach",
        step.repeat and "repeat",
        min_confidence and f"needs {get_confidence_tag(min_confidence)}",
        step.approval and "approval",
        action.retry and f"retry {action.retry.attempts}",
        action.undo and "undo",
    ]
    return [modifier for modifier in modifiers if isinstance(modifier, str)]


def _build_fallbacks(step: Step, path: str) -> list[Fallback]:
    return [
        Fallback(
            f"{path}~{number}",
            get_branch_label(branch),
            list(branch.errors),
            get_confidence_tag(branch.confidence) if isinstance(branch.confidence, float) else None,
        )
        for number, branch in enumerate(step.fallback, 1)
    ]
