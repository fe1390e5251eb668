"""A test case's mocks, validated against the skills' output schemas."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from skillway.authoring.signature import Signature
from skillway.common.coercion import SchemaMismatchError, compile_coercer
from skillway.common.errors import SkillError, UsageError
from skillway.common.schemas import Schema, as_schema, inline_references
from skillway.common.values import SecretTemplate, map_strings
from skillway.executor.guards import map_guarded
from skillway.interpreter.overrides import StepPathMap
from skillway.interpreter.requests import (
    CallFailed,
    CallResult,
    CallSkill,
    CallSucceeded,
    Decision,
    LastGoodLoaded,
    LastGoodSaved,
    LastGoodValue,
    LoadLastGood,
    Request,
    RequestResult,
    Verdict,
    Wait,
)
from skillway.interpreter.sites import Site
from skillway.language.document import Node, SequenceNode, node_to_value
from skillway.language.plan import CasesBody, LastGoodLookup, SkillCall
from skillway.language.reading.values import read_literal


@dataclass
class MockResults:
    """A `ResultCache`. Only `read` skills without a mock are really called."""

    outputs: StepPathMap[Any]
    confidences: StepPathMap[float]
    approves: bool

    def find_result(self, request: Request) -> RequestResult | None:
        selector = self.outputs.find_selector(request.key)
        if isinstance(request, CallSkill):
            return self._mock_call(request, selector)
        if isinstance(request, Wait):
            return Decision(Verdict.APPROVE, "the test") if self.approves else None
        if isinstance(request, LoadLastGood):
            return LastGoodLoaded(LastGoodValue(self.outputs[selector]) if selector else None, 0)
        return LastGoodSaved()

    def _mock_call(self, request: CallSkill, selector: str | None) -> CallResult | None:
        skill = request.call.signature
        if selector is None and skill.effect == "read":
            return None
        try:
            skill.coerce_arguments(map_strings(request.arguments, str, SecretTemplate))
        except SkillError as error:
            return CallFailed(error.code, error.message)
        if selector is None and request.needs_output:
            raise UsageError(
                f"{skill.name} makes a change, so a test never calls it, but its output is "
                f'read; give that under "mock:" as "{request.key.address}"',
                "MOCK_NEEDED",
            )
        schema = skill.output_schema
        output = selector and _validate_output(selector, self.outputs[selector], skill, schema)
        if selector := self.confidences.find_selector(request.key):
            note = "The test says that this is incomplete."
            return CallSucceeded(output, [(self.confidences[selector], note)])
        return CallSucceeded(output)


@dataclass
class MockBuilder:
    project_directory: Path
    #: Where mock tables, whether inline rows or file paths, are stored.
    temp_directory: Path

    def build_outputs(self, step_path: str, node: Node, sites: list[Site]) -> dict[str, Any]:
        """Return outputs by step path. For a loop, a list that is no valid output is per item."""
        try:
            return {step_path: self._build_output(step_path, node, sites)}
        except UsageError:
            is_loop = sites[0].kind == "step" and (sites[0].step.loop or sites[0].step.repeat)
            is_item = step_path.endswith("]")
            if is_item or not (is_loop and isinstance(node, SequenceNode) and node.items):
                raise
        items = {f"{step_path}[{index}]": item for index, item in enumerate(node.items)}
        return {path: self._build_output(path, item, sites) for path, item in items.items()}

    def _build_output(self, step_path: str, node: Node, sites: list[Site]) -> Any:
        """Raises UsageError. With `cases`, a path has several `sites`, and one must validate."""
        bodies = [
            site.step.action.body if _is_last_good(site) else site.action and site.action.body
            for site in sites
        ]
        first_error = None
        for body in [body for body in bodies if isinstance(body, SkillCall)]:
            try:
                return self._parse_output(step_path, node, body.signature)
            except UsageError as error:
                first_error = first_error or error
        if not any(bodies):
            raise UsageError(
                f'"{step_path}" skips the step, so it has no output to mock', "INVALID_MOCK"
            )
        if first_error and all(isinstance(body, SkillCall | CasesBody) for body in bodies):
            raise first_error
        return node_to_value(node)

    def _parse_output(self, step_path: str, node: Node, signature: Signature) -> Any:
        schema = inline_references(signature.output_schema)
        value = read_literal(node, schema)
        if isinstance(value, dict):
            fields = {key: as_schema(field) for key, field in schema.get("properties", {}).items()}
            value = {key: f["default"] for key, f in fields.items() if "default" in f} | value
            if fields and signature.kind == "skill" and "additionalProperties" not in schema:
                # The checker rejects references to fields that the schema does not declare.
                schema = schema | {"additionalProperties": False}
        try:
            output = map_guarded(schema, value, self._store_table)
            return _validate_output(step_path, output, signature, schema)
        except (SkillError, OSError, ValueError) as error:
            raise UsageError(
                f'the table in the mock of "{step_path}" is invalid: {error}', "INVALID_MOCK"
            ) from None

    def _store_table(self, guard: str, value: Any) -> Any:
        is_rows = isinstance(value, list) and all(isinstance(row, dict) for row in value)
        if guard != "table" or not (is_rows or isinstance(value, str)):
            return value
        from skillway.executor.tables import load_table, store_table

        frame = load_table(value if is_rows else str(self.project_directory / value))
        return store_table(frame, self.temp_directory / f"mock-{os.urandom(6).hex()}.arrow", str)


def _validate_output(step_path: str, output: Any, signature: Signature, schema: Schema) -> Any:
    try:
        return compile_coercer(schema, convert=False)(output)
    except SchemaMismatchError as mismatch:
        reason = mismatch.format_message("it")
        message = f'the mock of "{step_path}" is not an output of {signature.name}: {reason}'
        raise UsageError(message, "INVALID_MOCK") from None


def _is_last_good(site: Site) -> bool:
    return site.branch is not None and isinstance(site.branch.handler, LastGoodLookup)
