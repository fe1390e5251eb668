"""Traverse a plan in dependency order, tracking the scope and calling each check."""

from __future__ import annotations

from collections import ChainMap
from dataclasses import replace
from functools import lru_cache

from skillway.authoring.signature import Signature
from skillway.common.schemas import Schema, inline_references
from skillway.language.checks.arguments import check_arguments
from skillway.language.checks.fallbacks import check_branches
from skillway.language.checks.inference import check_condition, infer_type
from skillway.language.checks.order import sort_steps
from skillway.language.checks.references import ERROR_TYPE, RUN_TYPE, find_step
from skillway.language.checks.scope import Scope, StepSymbol
from skillway.language.checks.warnings import check_error_codes
from skillway.language.findings import FindingCollector
from skillway.language.plan import (
    Action,
    CasesBody,
    FallbackBranch,
    ForeachLoop,
    SkillCall,
    Step,
    StepGraph,
    StepGroup,
    ValueBody,
)
from skillway.language.static_types import (
    ANY,
    INTEGER,
    NULL,
    StaticType,
    make_list,
    make_union,
    schema_to_type,
)
from skillway.language.templates import Expression, LiteralValue, Template


def check_plan(root: Step, input_schema: Schema, findings: FindingCollector) -> StaticType:
    """Report the plan's errors and warnings, and return the type of its outputs."""
    groups = (action.body for action in root.walk_actions() if isinstance(action.body, StepGroup))
    all_steps = {name: step for group in groups for name, step in group.steps.items()}
    variables = {"inputs": schema_to_type(input_schema, closed=False), "run": RUN_TYPE}
    scope = Scope(findings, variables, ChainMap(), all_steps, root.location)
    return _visit_step(root, scope)


def _visit_step(step: Step, scope: Scope) -> StaticType:
    scope = replace(scope, step_stack=(*scope.step_stack, step.id))
    for name, location in step.needs.items():
        find_step(name, location, scope)
    check_condition(step.condition, "if", scope)
    scope = scope.assume_condition(step.condition)
    if step.loop:
        item_type = _infer_item_type(step.loop, scope)
        scope = scope.bind_variables(index=INTEGER, **{step.loop.item_name: item_type})
    if step.repeat:
        body = step.action.body
        target = body.target if isinstance(body, SkillCall) and not step.fallback else None
        scope = scope.bind_variables(index=INTEGER, previous=_get_output_type(target))
    if step.approval:
        infer_type(step.approval.text, scope)
    inferred = _visit_action(step.action, scope)
    if step.fallback:
        inferred = _visit_fallback(step, inferred, scope)
    if step.repeat:
        check_condition(step.repeat.until, "until", scope.bind_variables(output=inferred))
        inferred = make_list(inferred)
    return make_list(inferred) if step.loop else inferred


def _visit_fallback(step: Step, primary_type: StaticType, scope: Scope) -> StaticType:
    check_branches(step, scope.findings)
    types = [primary_type.with_origin(step.location)]
    for branch in step.fallback:
        check_error_codes(branch.errors, step.action, scope)
        if inferred := _visit_branch(branch, scope.bind_variables(error=ERROR_TYPE)):
            types.append(inferred.with_origin(branch.location))
            if not step.id:
                _check_branch_outputs(primary_type, inferred, branch, scope)
        elif branch.handler is None and (step.loop or step.repeat):
            types.append(NULL)
    return make_union(types)


def _visit_branch(branch: FallbackBranch, scope: Scope) -> StaticType | None:
    inferred = None
    if isinstance(branch.handler, Action):
        inferred = _visit_action(branch.handler, scope)
    elif branch.handler and branch.handler.key:
        # `key` is also evaluated when the step succeeds, where `error` is undefined.
        variables = {k: v for k, v in scope.variables.items() if k != "error"}
        infer_type(branch.handler.key, replace(scope, variables=variables))
    scope = scope.bind_variables(output=inferred or ANY)
    _check_confidence(branch.confidence, branch.note, scope)
    return inferred


def _visit_action(action: Action, scope: Scope) -> StaticType:
    body = action.body
    if isinstance(body, SkillCall):
        check_arguments(body, scope)
        inferred = _get_output_type(body.target)
    elif isinstance(body, ValueBody):
        inferred = infer_type(body.template, scope)
    elif isinstance(body, StepGroup):
        inferred = _visit_group(body, scope)
    else:
        inferred = _visit_cases(body, scope)
    if action.retry:
        check_error_codes(action.retry.code_locations, action, scope)
    if action.expect or action.confidence or action.note or action.undo:
        scope = scope.bind_variables(output=inferred)
        check_condition(action.expect, "expect", scope)
        _check_confidence(action.confidence, action.note, scope)
        if action.undo:
            _visit_action(action.undo, scope)
    return inferred


@lru_cache(maxsize=256)
def _get_output_type(target: Signature | None) -> StaticType:
    return schema_to_type(inline_references(target.output_schema), closed=True) if target else ANY


def _visit_cases(body: CasesBody, scope: Scope) -> StaticType:
    types = []
    for case in body.cases:
        check_condition(case.condition, "if", scope)
        inferred = _visit_action(case.action, scope.assume_condition(case.condition))
        types.append(inferred.with_origin(case.action.location))
        scope = scope.assume_condition(case.condition, False)
    return make_union(types)


def _visit_group(group: StepGroup, parent: Scope) -> StaticType:
    scope = _visit_graph(group.graph, parent)
    inferred = infer_type(group.outputs, scope)
    if group.finally_graph.steps:
        symbols = {k: replace(v, may_not_have_run=True) for k, v in scope.steps.maps[0].items()}
        scope = replace(parent, steps=parent.steps.new_child(symbols))
        scope = scope.bind_variables(error=make_union([ERROR_TYPE, NULL]))
        _visit_graph(group.finally_graph, scope)
    return inferred


def _visit_graph(graph: StepGraph, parent: Scope) -> Scope:
    for name, step in graph.steps.items():
        if name in parent.steps:
            line = parent.steps[name].step.location.line + 1
            message = f'the step on line {line} is already called "{name}"; rename one'
            parent.findings.add_error(step.location, "duplicate-step", message)
    symbols = {name: StepSymbol(step) for name, step in graph.steps.items()}
    scope = replace(parent, steps=parent.steps.new_child(symbols))
    for step in sort_steps(graph, scope.findings):
        symbols[step.id].output_type = _visit_step(step, scope)
    return scope


def _infer_item_type(loop: ForeachLoop, scope: Scope) -> StaticType:
    inferred = infer_type(loop.items, scope)
    if not inferred.may_be("array"):
        hint = ""
        if isinstance(loop.items, LiteralValue) and isinstance(loop.items.value, str):
            hint = f"; an expression is written ${{{{ {loop.items.value.strip('{} ')} }}}}"
        elif any(member.is_table for member in inferred.alternatives):
            hint = '; the skill "table_rows" gives a table\'s rows'
        elif inferred.may_be("object", "integer"):
            hint = '; use "| items" for an object, or "range(n)" to count'
        message = f'"foreach" needs a list, not {inferred}{hint}'
        scope.findings.add_error(loop.items.location, "wrong-type", message)
    return inferred.item_type


def _check_confidence(confidence: object, note: Template | None, scope: Scope) -> None:
    if note:
        infer_type(note, scope)
    if isinstance(confidence, Expression):
        inferred = infer_type(confidence, scope)
        if not inferred.may_be("number", "string"):
            message = f'"confidence" must give a number or a tag, not {inferred}'
            scope.findings.add_error(confidence.location, "wrong-type", message)


def _check_branch_outputs(
    output_type: StaticType, branch_type: StaticType, branch: FallbackBranch, scope: Scope
) -> None:
    """Callers may read any output, so a workflow-level branch must produce them all."""
    members = branch_type.alternatives
    if all(member.kind != "any" and member.element_type is None for member in members):
        field_names = {name for member in members for name in member.fields}
        for name in [name for name in output_type.fields if name not in field_names]:
            message = f'this branch lacks the workflow output "{name}"; add it'
            scope.findings.add_error(branch.location, "missing-field", message)
