"""The skills and workflows that a caller may run, and keyword search over them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from skillway.authoring.context import Caller
from skillway.authoring.signature import DEFAULT_SLOTS, Signature, parse_version
from skillway.common.errors import UsageError, suggest_name
from skillway.executor.permissions import get_permissions
from skillway.registry.project import ProjectSnapshot
from skillway.registry.registry import get_signature, list_permissions
from skillway.registry.rollouts import select_versions

if TYPE_CHECKING:
    from skillway.registry.search import SearchIndex


class Catalogue:
    def __init__(self, project: ProjectSnapshot, caller: Caller, conversation: str | None) -> None:
        self._project, self._caller = project, caller
        self._listing = listing = project.registry.get_listing()
        self._versions = select_versions(project.settings.rollouts, caller, conversation)
        self._permissions = get_permissions(project.settings, caller)
        ordered = sorted(listing.signatures, key=lambda s: (s.name, parse_version(s.version)))
        highest = {signature.name: signature for signature in ordered}.values()
        disabled = project.switches.get_disabled_reasons(highest)
        #: The highest version of each enabled name, sorted by name.
        self.enabled = [signature for signature in highest if signature.name not in disabled]

    def list_signatures(self) -> list[Signature]:
        return list(filter(None, map(self.select_version, self.enabled)))

    def select_version(self, signature: Signature) -> Signature | None:
        """The version that the caller would get, or None if it may not run that."""
        required = self._listing.permissions[signature.reference]
        if self._versions:
            try:
                resolved = self._project.registry.resolve_target(signature.name, self._versions)
            except UsageError:
                return None
            signature, required = get_signature(resolved), list_permissions(resolved)
        return signature if self._caller.trusted or self._permissions >= {*required} else None


class CatalogueSearch:
    """Caches the index until the enabled signatures change."""

    def __init__(self, create_state_directory: Callable[[], Path]) -> None:
        self._create_state_directory = create_state_directory
        self._cached: tuple[list[Signature], SearchIndex] | None = None

    def find_signatures(
        self, project: ProjectSnapshot, caller: Caller, query: str, limit: int, domain: str | None
    ) -> list[Signature]:
        from skillway.registry.search import SearchIndex

        catalogue = Catalogue(project, caller, None)
        if self._cached is None or self._cached[0] != catalogue.enabled:
            embeddings = project.settings.environment.get("SKILLWAY_EMBEDDINGS")
            directory = self._create_state_directory() / "vectors"
            self._cached = catalogue.enabled, SearchIndex(catalogue.enabled, directory, embeddings)
        select = catalogue.select_version
        matches = self._cached[1].find_matches(query, limit, domain, select)
        return list(filter(None, map(select, matches)))


def filter_skills(
    signatures: Iterable[Signature],
    weights: Collection[str],
    domains: Collection[str],
    excluded_domains: Collection[str],
) -> list[Signature]:
    """An empty `weights` or `domains` matches all. Raises UsageError for an unknown name."""
    skills = [signature for signature in signatures if signature.kind == "skill"]
    all_weights, all_domains = list(DEFAULT_SLOTS), sorted({s.domain for s in skills} - {""})
    filters = [("weight", name, all_weights) for name in weights]
    filters += [("domain", name, all_domains) for name in (*domains, *excluded_domains)]
    for kind, name, choices in filters:
        if name not in choices:
            message = f'there is no {kind} "{name}"{suggest_name(name, choices)}'
            raise UsageError(message, "NOT_FOUND")
    served = {*(domains or [*all_domains, ""])} - {*excluded_domains}
    return [s for s in skills if s.weight in (weights or all_weights) and s.domain in served]
