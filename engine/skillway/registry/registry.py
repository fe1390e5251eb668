"""The single namespace of skills and workflows. Project definitions shadow installed ones."""

from __future__ import annotations

import threading
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import Any

from skillway.authoring.signature import VERSION_PATTERN, Signature, parse_version
from skillway.authoring.skill import SkillDeclaration
from skillway.common.errors import UsageError, find_closest_name, suggest_name
from skillway.language.compiler import Compiler
from skillway.language.findings import Finding, Source, WorkflowError
from skillway.language.workflow import Workflow
from skillway.registry.discovery import Entry
from skillway.registry.rollouts import VersionSelection
from skillway.registry.sources import RegistrySource, SourceChain
from skillway.settings.model import SETTINGS_FILE, Settings

_MAX_AD_HOC_WORKFLOWS = 64


@dataclass
class Listing:
    """The signatures of all valid versions, and the errors in the invalid ones."""

    signatures: list[Signature]
    #: The result of `list_permissions` by reference.
    permissions: dict[str, list[str]]
    errors: list[Finding]


class _StaleIndexError(Exception):
    """The index has an entry that its file no longer defines."""


@dataclass
class _RolloutResolver:
    """Resolves names for the callers that get `selected_versions` from the rollouts."""

    registry: Registry
    selected_versions: VersionSelection

    def look_up(self, name: str) -> Signature | Source:
        return self.registry.look_up(name, self.selected_versions)


class Registry:
    """Thread-safe. A file is imported or parsed only when one of its names is resolved."""

    def __init__(
        self, settings: Settings, skills: Iterable[Any], *, discover: bool, durable: bool
    ) -> None:
        self._settings = settings
        self._sources = SourceChain(settings, skills, discover=discover, durable=durable)
        self._declarations: dict[Signature, SkillDeclaration] = {}
        self._lock = threading.RLock()
        self._get_compiler = lru_cache(maxsize=64)(
            lambda choices: Compiler(_RolloutResolver(self, choices))
        )
        self._ad_hoc: dict[tuple[Compiler, Source], None] = {}
        self._listing: Listing | None = None

    def _invalidate_if(self, has_changed: bool) -> bool:
        if has_changed:
            self._listing = None
            self._get_compiler.cache_clear()
        return has_changed

    def reload(self, settings: Settings) -> list[Signature]:
        """Adopt `settings`, reimport the project's skills, and return those that they replace.

        Raises WorkflowError, and keeps the old skills, if a file that worked is now broken.
        """
        with self._lock:
            self._settings = settings
            replaced = {id(entry.content) for entry in self._sources.reload(settings)}
            self._invalidate_if(True)
            return [key for key, skill in self._declarations.items() if id(skill) in replaced]

    def resolve_target(
        self, target: str | Source, choices: VersionSelection = ()
    ) -> Signature | Workflow:
        """Return a skill's signature, or a workflow compiled from its current files.

        A name without a version resolves to its version in `choices`, or else to the highest.
        Raises UsageError.
        """
        with self._lock:
            try:
                resolved = self._resolve_target(target, choices)
                if not isinstance(resolved, Workflow) or self._sources.is_current(resolved.sources):
                    return resolved
            except UsageError:
                if not self._invalidate_if(self._sources.detect_edits()):
                    raise
            else:
                self._invalidate_if(self._sources.detect_edits())
            return self._resolve_target(target, choices)

    def _resolve_target(
        self, target: str | Source, choices: VersionSelection = ()
    ) -> Signature | Workflow:
        resolved = target if isinstance(target, Source) else self.look_up(target, choices)
        if not isinstance(resolved, Source):
            return resolved
        compiler = self._get_compiler(choices)
        if resolved is target:
            # Callers can submit any number of sources, so evict the least recently used.
            self._ad_hoc[compiler, resolved] = self._ad_hoc.pop((compiler, resolved), None)
            if len(self._ad_hoc) > _MAX_AD_HOC_WORKFLOWS:
                oldest_compiler, oldest = next(iter(self._ad_hoc))
                del self._ad_hoc[oldest_compiler, oldest]
                oldest_compiler.evict_source(oldest)
        return compiler.compile_source(resolved)

    def look_up(self, name: str, choices: VersionSelection = ()) -> Signature | Source:
        with self._lock:
            try:
                return self._load_entry(self._find_entry(name, choices))
            except (UsageError, _StaleIndexError):
                # A module's skills can depend on more than its source, so the index may be stale.
                if not self._sources.bypass_index():
                    raise
            self._listing = None
            return self._load_entry(self._find_entry(name, choices))

    def get_location(self, signature: Signature) -> tuple[str, int]:
        """Return the file and line that define a skill or workflow."""
        with self._lock, suppress(UsageError):
            entry = self._find_entry(signature.reference, ())
            return entry.file, entry.line
        return signature.name, 1

    def list_versions(self, name: str) -> list[Signature]:
        """Return the valid versions of `name`, or [] unless the project defines several."""
        with self._lock:
            versions, sources = [], islice(self._sources, 2)
            entries = next((s.by_name[name] for s in sources if name in s.by_name), [])
            for entry in entries if len(entries) > 1 else ():
                with suppress(UsageError):
                    versions.append(get_signature(self._resolve_target(f"{name}@{entry.version}")))
            return versions

    def _load_entry(self, entry: Entry) -> Signature | Source:
        if (content := entry.content or self._sources.load_entry(entry)) is None:
            raise _StaleIndexError
        if isinstance(content, Finding):
            raise WorkflowError([content], "INVALID_SKILL")
        if isinstance(content, Source):
            return content
        try:
            self._declarations[content.signature] = content
        except UsageError as error:
            finding = Finding(entry.file, entry.line, 1, "error", "broken-file", error.message)
            raise WorkflowError([finding], "INVALID_SKILL") from None
        return content.signature

    def get_declaration(self, signature: Signature) -> SkillDeclaration:
        return self._declarations[signature]

    def _find_entry(self, reference: str, choices: VersionSelection) -> Entry:
        name, _, version = reference.partition("@")
        entries = self._find_entries(name)
        if invalid := [entry for entry in entries if isinstance(entry.content, Finding)]:
            return invalid[0]
        rollout_version = None if "@" in reference else dict(choices).get(entries[0].name)
        if "@" in reference or (version := rollout_version or ""):
            version_key = parse_version(version) if VERSION_PATTERN.fullmatch(version) else None
        else:
            version_key = max(parse_version(entry.version) for entry in entries)
        matches = [entry for entry in entries if parse_version(entry.version) == version_key]
        if not matches:
            versions = ", ".join(sorted({entry.version for entry in entries}, key=parse_version))
            version += f', which "rollouts" in {SETTINGS_FILE} names' if rollout_version else ""
            raise UsageError(f'"{name}" has no version {version}; it has {versions}', "NOT_FOUND")
        if len(matches) > 1:
            first, second = matches[:2]
            message = (
                f'"{name}" {second.version} is also defined at {first.file}:{first.line}; rename '
                "one, or give it another version"
            )
            finding = Finding(second.file, second.line, 1, "error", "duplicate-name", message)
            raise WorkflowError([finding], "INVALID_SKILL")
        return matches[0]

    def _find_entries(self, name: str) -> list[Entry]:
        for source in self._sources if name else ():
            if name in source.by_name:
                return source.by_name[name]
        for source in self._sources:
            if targets := sorted({entry.name for entry in source.by_alias.get(name, ())}):
                if len(targets) > 1:
                    raise UsageError(f'"{name}" is an alias of {" and ".join(targets)}; name one')
                return self._find_entries(targets[0])
        hint = self._build_not_found_hint(name)
        raise UsageError(f'no skill or workflow is called "{name}"{hint}', "NOT_FOUND")

    def _build_not_found_hint(self, name: str) -> str:
        sources = list(self._sources)
        names = [key for source in sources for key in (*source.by_name, *source.by_alias) if key]
        errors = [str(entry.content) for source in sources for entry in source.by_name.get("", ())]
        if find_closest_name(name, names):
            hint = suggest_name(name, names)
        elif not self._sources.uses_discovery:
            hint = '; this engine has only its given skills; for more, use Engine(".", skills=[…])'
        else:
            similar = " or ".join(_find_similar_names(name, sources))
            hint = (f"; perhaps {similar}" if similar else "") + '; "skillway list" shows them all'
            if errors:
                hint += f", except those in a file that cannot be loaded: {errors[0]}"
        for server in [s for s in self._settings.mcp if name.startswith(f"{s}_")]:
            hint += f' (if {server} has new tools: "skillway mcp --refresh")'
            hint = next((f"; {error}" for error in errors if f'server "{server}"' in error), hint)
        return hint

    def load_all(self, *, project_only: bool = False) -> tuple[list[Signature], list[Finding]]:
        """Return the signatures of all valid versions, and all findings."""
        with self._lock:
            self._invalidate_if(self._sources.detect_edits() | self._sources.bypass_index())
            signatures, findings, shadowed = [], [], set[str]()
            for source in self._sources:
                for entry in [entry for entry in source.entries if entry.name not in shadowed]:
                    try:
                        if isinstance(entry.content, Finding):
                            raise WorkflowError([entry.content])
                        resolved = self._resolve_target(f"{entry.name}@{entry.version}")
                    except WorkflowError as error:
                        findings += error.findings
                        continue
                    signatures.append(get_signature(resolved))
                    findings += resolved.warnings if isinstance(resolved, Workflow) else ()
                shadowed |= source.by_name.keys() - {""}
                if project_only and source is self._sources.project:
                    break
            return signatures, list(dict.fromkeys(findings))

    def get_listing(self) -> Listing:
        """Its signatures may come from the index, so use them only for display."""
        with self._lock:
            self._invalidate_if(self._sources.detect_edits())
            self._listing = self._listing or self._read_cached_listing() or self._build_listing()
            return self._listing

    def _read_cached_listing(self) -> Listing | None:
        fingerprint, content = self._sources.index.read_section("listing")
        if content is None or fingerprint != self._sources.get_fingerprint():
            return None
        signatures, permissions = content
        return Listing(list(map(Signature.from_dict, signatures)), permissions, [])

    def _build_listing(self) -> Listing:
        signatures, findings = self.load_all()
        listing = Listing(signatures, {}, [item for item in findings if item.severity == "error"])
        for signature in signatures:
            resolved = self._resolve_target(signature.reference)
            listing.permissions[signature.reference] = list_permissions(resolved)
        if not listing.errors and (fingerprint := self._sources.get_fingerprint()):
            content = [[signature.to_dict() for signature in signatures], listing.permissions]
            self._sources.index.write_section("listing", fingerprint, content)
        return listing

    def get_project_skill_names(self) -> set[str]:
        return {e.name for e in self._sources.project_skills if self._sources.uses_discovery}

    def close(self) -> None:
        self._sources.close()


def get_signature(resolved: Signature | Workflow) -> Signature:
    return resolved.signature if isinstance(resolved, Workflow) else resolved


def list_permissions(resolved: Signature | Workflow) -> list[str]:
    """Return the permissions that `resolved` requires, with those of everything it can call."""
    reachable = resolved.signatures if isinstance(resolved, Workflow) else [resolved]
    return sorted({name for signature in reachable for name in signature.permissions})


def _find_similar_names(name: str, sources: Iterable[RegistrySource]) -> list[str]:
    """Return the names that share the most words with `name`: `email_send` for `send_email`."""
    words = set(name.lower().split("_"))
    overlaps = {key: len(words & {*key.split("_")}) for s in sources for key in s.by_name if key}
    max_overlap = max(overlaps.values(), default=0)
    return sorted(key for key, count in overlaps.items() if count == max_overlap > 0)[:5]
