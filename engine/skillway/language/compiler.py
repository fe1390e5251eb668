"""Parse and check workflows against a catalogue, caching the result per source."""

from __future__ import annotations

from functools import partial
from typing import Protocol

from skillway.authoring.signature import Signature
from skillway.common.errors import UsageError
from skillway.language.checks.visitor import check_plan
from skillway.language.checks.warnings import check_inputs_used
from skillway.language.document import parse_document
from skillway.language.expressions.tree import ExpressionNode
from skillway.language.findings import (
    Finding,
    FindingCollector,
    Source,
    SourceLocation,
    WorkflowError,
)
from skillway.language.plan import Action, SkillCall, Step, StepGraph, StepGroup
from skillway.language.reading.inputs import read_inputs
from skillway.language.reading.metadata import read_metadata, read_top_level
from skillway.language.reading.steps import StepReader
from skillway.language.static_types import type_to_schema
from skillway.language.templates import Expression, ObjectTemplate, Template
from skillway.language.workflow import Workflow

#: The maximum nesting depth of groups, cases and called workflows.
MAX_NESTING = 32
_NESTING_ERROR = f"groups, cases and called workflows may be nested at most {MAX_NESTING} deep"


class Catalogue(Protocol):
    def look_up(self, name: str) -> Signature | Source:
        """Return the skill signature or workflow source for `NAME` or `NAME@VERSION`.

        Raises UsageError, with the reason, if `name` is unknown or fails to load.
        """


class Compiler:
    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._cache: dict[Source, Workflow | list[Finding]] = {}
        #: The sources being compiled, outermost first, each with its workflow's name.
        self._call_stack: dict[Source, str] = {}

    def compile_source(self, source: Source) -> Workflow:
        """Raises WorkflowError, with every finding, if any finding is an error."""
        if source not in self._cache:
            findings = FindingCollector()
            try:
                workflow = self._build_workflow(source, findings)
            finally:
                self._call_stack.pop(source, None)
            self._cache[source] = (
                findings.get_sorted() if findings.has_errors or not workflow else workflow
            )
        cached = self._cache[source]
        if isinstance(cached, list):
            raise WorkflowError(cached)
        return cached

    def evict_source(self, source: Source) -> None:
        self._cache.pop(source, None)

    def _build_workflow(self, source: Source, findings: FindingCollector) -> Workflow | None:
        node = parse_document(source, findings)
        if node is None:
            return None
        reader = read_top_level(node, findings)
        if reader.is_invalid:
            return None
        metadata = read_metadata(reader, source)
        self._call_stack[source] = metadata["name"]
        reader.require_key("steps", 'a workflow needs "steps"')
        inputs = reader.read_mapping("inputs")
        input_schema, defaults = read_inputs(inputs)
        root = StepReader(partial(self._resolve_target, findings), findings).read_root(reader)
        depth = max(map(_get_nesting_depth, root.actions))
        if depth > MAX_NESTING:
            findings.add_error(reader.location, "too-large", _NESTING_ERROR)
            return None
        outputs = check_plan(root, input_schema, findings)
        check_inputs_used(inputs.key_locations, root, findings)
        bodies = [action.body for action in root.walk_actions()]
        targets = [body.target for body in bodies if isinstance(body, SkillCall) and body.target]
        signature = Signature(
            kind="workflow",
            effect=root.effect,
            input_schema=input_schema,
            output_schema=type_to_schema(outputs),
            errors=tuple(sorted({code for target in targets for code in target.errors})),
            **metadata,
        )
        return Workflow(source, signature, root, defaults, depth, findings.get_sorted())

    def _resolve_target(
        self, findings: FindingCollector, name: str, location: SourceLocation
    ) -> Signature | Workflow | None:
        try:
            target = self._catalogue.look_up(name)
            if isinstance(target, Signature):
                return target
            if target in self._call_stack:
                chain = list(self._call_stack.values())[list(self._call_stack).index(target) :]
                cycle = " -> ".join([*chain, chain[0]])
                findings.add_error(location, "cycle", f"these workflows call each other: {cycle}")
            elif len(self._call_stack) >= MAX_NESTING:
                findings.add_error(location, "too-large", _NESTING_ERROR)
            else:
                return self.compile_source(target)
        except WorkflowError as compile_error:
            errors = [finding for finding in compile_error.findings if finding.severity == "error"]
            findings.extend(errors)
            if not any(finding.code in ("cycle", "too-large") for finding in errors):
                message = f'"{name}" cannot be used until {errors[0].file} is fixed'
                findings.add_error(location, "broken-skill", message)
        except UsageError as lookup_error:
            findings.add_error(location, "unknown-skill", lookup_error.message)
        return None


def _get_nesting_depth(action: Action) -> int:
    body = action.body
    callee_depth = body.workflow.depth if isinstance(body, SkillCall) and body.workflow else 0
    undo_depth = _get_nesting_depth(action.undo) if action.undo else 0
    return max(callee_depth, undo_depth, *(1 + _get_nesting_depth(a) for a in action.children))


def build_single_call_plan(signature: Signature, input_names: tuple[str, ...]) -> Workflow:
    """Build a plan that passes `input_names` to one skill and returns its output."""
    source = Source(signature.name, "")
    location = source.locate(0, 0)

    def make_reference(*path: str) -> Expression:
        return Expression(location, ".".join(path), ExpressionNode("path", path))

    fields: dict[str, Template] = {name: make_reference("inputs", name) for name in input_names}
    call = SkillCall(location, signature.reference, signature, ObjectTemplate(location, fields, {}))
    step = Step(signature.name, location, Action(location, call), signature.name)
    group = StepGroup(StepGraph({step.id: step}), make_reference("steps", step.id), StepGraph({}))
    return Workflow(source, signature, Step("", location, Action(location, group)), {})
