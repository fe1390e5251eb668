"""Checks for breaking changes between versions, and for rollouts that some callers cannot run."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import pairwise

from skillway.authoring.signature import EFFECTS, Signature, parse_version
from skillway.common.errors import UsageError
from skillway.common.formatting import truncate_list
from skillway.common.schemas import (
    Schema,
    as_schema,
    find_alternative,
    format_type,
    get_allowed_types,
    inline_references,
)
from skillway.language.findings import Finding, WorkflowError
from skillway.registry.registry import Registry
from skillway.settings.model import Settings

_MAX_LISTED_CHANGES = 4
_BOUND_SIGNS = {
    **dict.fromkeys(("minimum", "minLength", "minItems"), 1),
    **dict.fromkeys(("maximum", "maxLength", "maxItems"), -1),
}


def check_versions(
    signatures: list[Signature], registry: Registry, settings: Settings
) -> list[Finding]:
    findings = find_breaking_changes(signatures, registry)
    workflows = [signature.reference for signature in signatures if signature.kind == "workflow"]
    for name, rollout in settings.rollouts.items():
        for version in dict.fromkeys([*rollout.shares, *rollout.callers.values()]):
            for target in (f"{name}@{version}", *workflows):
                try:
                    registry.resolve_target(target, ((name, version),))
                except WorkflowError as error:
                    findings += error.findings
                except UsageError as error:
                    findings.append(
                        settings.create_finding(("rollouts", name, version), error.message)
                    )
                    break
    return findings


def find_breaking_changes(signatures: Iterable[Signature], registry: Registry) -> list[Finding]:
    findings = []
    for old, new in pairwise(sorted(signatures, key=lambda s: (s.name, parse_version(s.version)))):
        major = parse_version(new.version)[0][0]
        is_successor = old.name == new.name and parse_version(old.version)[0][0] == major
        if is_successor and (changes := list(_diff_signatures(old, new))):
            listed = "; ".join(truncate_list(changes, _MAX_LISTED_CHANGES, "and {} more"))
            hint = f"Give it the version {major + 1}.0.0"
            message = f"{new.name} {new.version} breaks callers of {old.version}: {listed}. {hint}"
            file, line = registry.get_location(new)
            findings.append(Finding(file, line, 1, "warning", "breaking-change", message))
    return findings


def _diff_signatures(old: Signature, new: Signature) -> Iterator[str]:
    yield from _diff_inputs(*map(inline_references, (old.input_schema, new.input_schema)))
    yield from _diff_outputs(*map(inline_references, (old.output_schema, new.output_schema)))
    if EFFECTS.index(new.effect) > EFFECTS.index(old.effect):
        yield f"its effect is now {new.effect}"


def _diff_inputs(old: Schema, new: Schema, *, path: str = "") -> Iterator[str]:
    """Describe the values that `old` accepted and `new` rejects."""
    label = f'the input "{path}"'
    if not _is_supertype(new, old):
        yield f"{label} takes {format_type(new)}, no longer {format_type(old)}"
        return
    for key, sign in _BOUND_SIGNS.items():
        if key in new and (key not in old or sign * new[key] > sign * old[key]):
            yield f"{label} has a stricter {key}"
    old_branch, new_branch = find_alternative(old, "object"), find_alternative(new, "object")
    for name in new_branch.get("required", ()) if old_branch else ():
        if name not in old_branch.get("required", ()):
            yield f'the input "{_join_path(path, name)}" is now required'
    for name, old_child, new_child in _pair_children(old, new, path):
        if new_child is not None:
            yield from _diff_inputs(old_child, new_child, path=name)
        elif new_branch.get("additionalProperties") is False:
            yield f'the input "{name}" is gone'


def _diff_outputs(old: Schema, new: Schema, *, path: str = "") -> Iterator[str]:
    """Describe the guarantees of `old` that `new` no longer makes."""
    if not _is_supertype(old, new):
        label = f'the output "{path}"' if path else "the output"
        yield f"{label} is {format_type(new)}, no longer {format_type(old)}"
        return
    for name, old_child, new_child in _pair_children(old, new, path):
        if new_child is None:
            yield f'the output "{name}" is gone'
        else:
            yield from _diff_outputs(old_child, new_child, path=name)


def _is_supertype(wide: Schema, narrow: Schema) -> bool:
    wide_types, narrow_types = get_allowed_types(wide), get_allowed_types(narrow)
    if "enum" in wide and not ("enum" in narrow and all(v in wide["enum"] for v in narrow["enum"])):
        return False
    if wide_types is None or narrow_types is None:
        return wide_types is None
    return all(t in wide_types or (t == "integer" and "number" in wide_types) for t in narrow_types)


def _pair_children(
    old: Schema, new: Schema, path: str
) -> Iterator[tuple[str, Schema, Schema | None]]:
    """Pair each property and the item schema of `old` with its counterpart in `new`."""
    fields = find_alternative(new, "object").get("properties", {})
    for name, old_child in find_alternative(old, "object").get("properties", {}).items():
        new_child = as_schema(fields[name]) if name in fields else None
        yield _join_path(path, name), as_schema(old_child), new_child
    old_branch, new_branch = find_alternative(old, "array"), find_alternative(new, "array")
    if old_branch and new_branch and ("items" in old_branch or "items" in new_branch):
        yield f"{path}[]", as_schema(old_branch.get("items")), as_schema(new_branch.get("items"))


def _join_path(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name
