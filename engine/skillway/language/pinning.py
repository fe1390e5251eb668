"""Serialize a plan for a run: each workflow's source, and the version each name resolved to."""

from __future__ import annotations

from dataclasses import dataclass
from hashlib import sha256

from skillway.authoring.signature import Signature
from skillway.common.errors import UsageError
from skillway.common.values import JsonObject, encode_json
from skillway.language.compiler import Catalogue, Compiler, build_single_call_plan
from skillway.language.findings import Source
from skillway.language.workflow import Workflow


def serialize_plan(workflow: Workflow) -> tuple[str, str]:
    """Return the plan's digest and its JSON form."""
    sources = workflow.sources
    names = {
        call.name: sources.index(call.workflow.source)
        if call.workflow
        else call.signature.reference
        for call in workflow.calls
    }
    plan = {
        "skill": workflow.signature.reference if workflow.signature.kind == "skill" else None,
        "sources": [[source.name, source.text] for source in sources],
        "names": names,
        "steps": list(workflow.group.steps),
    }
    text = encode_json(plan)
    return sha256(text.encode()).hexdigest()[:32], text


@dataclass
class _PinnedCatalogue:
    targets: dict[str, Signature | Source]

    def look_up(self, name: str) -> Signature | Source:
        return self.targets[name]


def restore_plan(
    run_id: str, plan: JsonObject, input_names: list[str], catalogue: Catalogue
) -> Workflow:
    """Raises UsageError if a pinned skill version is missing or incompatible with `plan`."""
    try:
        sources = [Source(*source) for source in plan["sources"]]
        targets: dict[str, Signature | Source] = {
            name: sources[pin] if isinstance(pin, int) else get_pinned_skill(pin, catalogue)
            for name, pin in plan["names"].items()
        }
        if plan["skill"]:
            signature = get_pinned_skill(plan["skill"], catalogue)
            return build_single_call_plan(signature, tuple(input_names))
        return Compiler(_PinnedCatalogue(targets)).compile_source(sources[0])
    except UsageError as error:
        hint = f'Restore the skills that it ran with, or use "skillway rerun {run_id}".'
        message = f"run {run_id} cannot be resumed: {error.message}\n{hint}"
        raise UsageError(message, "REPLAY_DIFFERS") from None


def get_pinned_skill(reference: str, catalogue: Catalogue) -> Signature:
    try:
        target = catalogue.look_up(reference)
    except UsageError as error:
        raise UsageError(f"it needs {reference}: {error.message}") from None
    if not isinstance(target, Signature):
        raise UsageError(f"it needs the skill {reference}, which is now a workflow")
    return target
