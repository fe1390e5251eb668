"""A checked workflow, and the static properties of its runs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from skillway.authoring.signature import Signature
from skillway.language.findings import Finding, Source
from skillway.language.plan import SkillCall, Step, StepGroup


@dataclass(eq=False)
class Workflow:
    source: Source
    signature: Signature
    #: The workflow as one step with an empty id: its group, `timeout` and `fallback`.
    root: Step
    defaults: dict[str, Any]
    #: The group nesting depth, including called workflows.
    depth: int = 1
    warnings: list[Finding] = field(default_factory=list)

    @property
    def group(self) -> StepGroup:
        assert isinstance(self.root.action.body, StepGroup)
        return self.root.action.body

    @cached_property
    def calls(self) -> list[SkillCall]:
        """Every call that a run can make, including those of called workflows."""
        calls: dict[SkillCall, None] = {}
        for action in self.root.walk_actions():
            if isinstance(action.body, SkillCall):
                calls[action.body] = None
                calls |= dict.fromkeys(action.body.workflow.calls if action.body.workflow else ())
        return list(calls)

    @cached_property
    def sources(self) -> list[Source]:
        """This workflow's source, then that of each workflow that it calls transitively."""
        callee_sources = (call.workflow.source for call in self.calls if call.workflow)
        return list(dict.fromkeys([self.source, *callee_sources]))

    @cached_property
    def secrets(self) -> list[str]:
        """The names of the secrets that a run can reference."""
        return sorted({name for call in self.calls for name in call.secrets})

    @cached_property
    def signatures(self) -> list[Signature]:
        """This workflow's signature, then that of everything that it calls transitively."""
        return list(dict.fromkeys([self.signature, *(call.signature for call in self.calls)]))

    @cached_property
    def required_calls(self) -> list[tuple[str, SkillCall]]:
        """The (step path, call) pairs whose `NOT_CONFIGURED` error would fail every run.

        Of calls with the same signature and secrets, only the first is listed.
        """
        calls = self.find_unprotected_calls("NOT_CONFIGURED")
        return list({(c.signature, c.secrets): (p, c) for p, c in calls[::-1]}.values())

    def find_unprotected_calls(self, code: str) -> list[tuple[str, SkillCall]]:
        """Return the unconditional calls that have no fallback branch matching `code`."""
        return list(_iter_required_calls(self.root, "", code))

    def bind_inputs(self, inputs: dict[str, Any]) -> dict[str, Any]:
        """Return `inputs` coerced and merged with `defaults`. Raises `INVALID_PARAMS`."""
        return self.defaults | self.signature.coerce_arguments(inputs)


def _iter_required_calls(step: Step, path: str, code: str) -> Iterator[tuple[str, SkillCall]]:
    body = step.action.body
    if step.condition or step.loop or any(b.matches_code(code) for b in step.fallback):
        return
    if isinstance(body, StepGroup):
        for name, child in body.steps.items():
            yield from _iter_required_calls(child, f"{path}/{name}".lstrip("/"), code)
    elif isinstance(body, SkillCall):
        yield path, body
        if body.workflow:
            yield from _iter_required_calls(body.workflow.root, path, code)
