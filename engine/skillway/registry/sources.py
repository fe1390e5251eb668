"""The sources of registry entries, in order of precedence. Each is loaded lazily."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Any

from skillway.authoring.skill import SkillDeclaration
from skillway.common.packages import PROJECT_PACKAGE_PREFIX, mount_package, unmount_package
from skillway.language.findings import Finding, Source, WorkflowError
from skillway.registry import discovery
from skillway.registry.discovery import Entry, Origin, create_skill_entry, read_workflow_entry
from skillway.registry.index import (
    MIN_INDEXED_FILES,
    DiscoveryIndex,
    FileStats,
    compute_fingerprint,
    stat_file,
    stat_files,
)
from skillway.registry.skill_finder import SkillFinder
from skillway.settings.model import Settings


class RegistrySource:
    def __init__(self, entries: Iterable[Entry]) -> None:
        self.entries = list(entries)
        self.by_name: dict[str, list[Entry]] = {}
        self.by_alias: dict[str, list[Entry]] = {}
        for entry in self.entries:
            self.by_name.setdefault(entry.name, []).append(entry)
            for alias in entry.aliases:
                self.by_alias.setdefault(alias, []).append(entry)


class SourceChain:
    """Yields the explicit skills, the project's definitions, the installed ones, then MCP tools."""

    def __init__(
        self, settings: Settings, skills: Iterable[Any], *, discover: bool, durable: bool
    ) -> None:
        self._settings, self._directory = settings, settings.directory
        self.uses_discovery, self._durable = discover, durable
        self.explicit = RegistrySource(create_skill_entry(s, self._directory) for s in skills)
        self.index = DiscoveryIndex(self._directory, writable=durable)
        #: The project's skills and workflows; None until they are read.
        self.project: RegistrySource | None = None
        self._packages: list[str] = []
        self._finder = SkillFinder(self._directory)
        self._trusts_index, self._has_used_index = True, False
        self._skill_stats: FileStats = {}
        self._workflow_stats: FileStats = {}
        self._installed_hash = ""
        self._source_paths: dict[Source, str] = {}

    def __iter__(self) -> Iterator[RegistrySource]:
        yield self.explicit
        if self.uses_discovery:
            if self.project is None:
                self.project = RegistrySource(self.project_skills + self._read_workflows())
            yield self.project
            yield self._installed
            if self._settings.mcp:
                yield self._mcp_tools

    def _discover_with_index(
        self, section: str, stats: FileStats, discover: Callable[[], list[Entry]]
    ) -> list[Entry]:
        if not stats:
            return []
        current, (indexed, rows) = compute_fingerprint(stats), self.index.read_section(section)
        if indexed == current and self._trusts_index:
            self._has_used_index = True
            return [_deserialize_entry(row) for row in rows]
        entries = discover()
        if rows := _serialize_entries(entries):
            self.index.write_section(
                section, current, rows, create_directory=len(stats) >= MIN_INDEXED_FILES
            )
        return entries

    @cached_property
    def project_skills(self) -> list[Entry]:
        directory = self._directory / "skills"
        if not self._packages:
            self._mount_package()
        self._skill_stats = stats = stat_files(discovery.list_files(directory, ".py"))
        discover = partial(self._finder.find_in_project, self._packages[-1], stats)
        return self._discover_with_index("skills", stats, discover)

    def _mount_package(self) -> None:
        self._packages.append(PROJECT_PACKAGE_PREFIX + os.urandom(4).hex())
        mount_package(self._packages[-1], str(self._directory / "skills"))

    def _stat_workflows(self) -> FileStats:
        return stat_files(discovery.list_workflow_paths(self._directory / "workflows"))

    def _read_workflows(self) -> list[Entry]:
        stats = self._stat_workflows()
        self._workflow_stats, self._source_paths = stats, {}
        return self._discover_with_index("workflows", stats, lambda: [*map(self._read_file, stats)])

    def _read_file(self, path: str) -> Entry:
        entry = read_workflow_entry(Path(path), self._directory)
        if isinstance(entry.content, Source) and path in self._workflow_stats:
            self._source_paths[entry.content] = path
        return entry

    @cached_property
    def _installed(self) -> RegistrySource:
        fingerprint, content = self.index.read_section("installed")
        if content and self._trusts_index and fingerprint == _fingerprint_packs(content):
            self._has_used_index = True
            entries = [_deserialize_entry(row) for row in content]
        else:
            entries = self._finder.find_installed()
            if bundled := discovery.find_bundled_directory():
                entries += map(self._read_file, discovery.list_workflow_paths(bundled))
            if rows := _serialize_entries(entries):
                self.index.write_section("installed", fingerprint := _fingerprint_packs(rows), rows)
        self._installed_hash = fingerprint
        return RegistrySource(entries)

    @cached_property
    def _mcp_tools(self) -> RegistrySource:
        from skillway.registry.mcp_client.entries import load_mcp_entries

        return RegistrySource(load_mcp_entries(self._settings, persist=self._durable))

    def load_entry(self, entry: Entry) -> SkillDeclaration | Source | None:
        """Load the content of an indexed `entry`. Return None if its file no longer defines it."""
        assert entry.origin is not None
        if entry.origin.module:
            package = self._packages[-1] if self._packages else ""
            candidates = self._finder.find_in_module(entry.origin, package)
        else:
            candidates = [self._read_file(entry.origin.path)]
        for candidate in candidates:
            if (candidate.name, candidate.version) == (entry.name, entry.version):
                entry.content = candidate.content
                return None if isinstance(entry.content, Finding) else entry.content
        return None

    def bypass_index(self) -> bool:
        """Stop reading the index. Return whether any entry had come from it."""
        has_used, self._trusts_index, self._has_used_index = self._has_used_index, False, False
        if has_used:
            self.project = None
            for name in ("project_skills", "_installed"):
                self.__dict__.pop(name, None)
        return has_used

    def get_fingerprint(self) -> str | None:
        """Fingerprint all source files. Return None if an entry is invalid or has no file."""
        if self.explicit.entries or not self.uses_discovery or self._settings.mcp:
            return None
        if not all(_is_indexable(entry) for source in self for entry in source.entries):
            return None
        return compute_fingerprint(self._skill_stats, self._workflow_stats, self._installed_hash)

    def is_current(self, sources: Iterable[Source]) -> bool:
        paths = (self._source_paths.get(source) for source in sources)
        return all(stat_file(path) == self._workflow_stats[path] for path in paths if path)

    def detect_edits(self) -> bool:
        """Invalidate the project's workflows if a file was edited, added or removed."""
        if self.project is None or self._workflow_stats == self._stat_workflows():
            return False
        self.project = None
        return True

    def reload(self, settings: Settings) -> list[Entry]:
        """Adopt `settings`, reimport the project's skills, and return the replaced entries.

        Raises WorkflowError, and keeps the old skills, if a valid file has become invalid.
        """
        self._settings = settings
        old_entries: list[Entry] | None = self.__dict__.pop("project_skills", None)
        if old_entries is not None:
            self._mount_package()
            invalid = {entry.file for entry in old_entries if isinstance(entry.content, Finding)}
            contents = (entry.content for entry in self.project_skills if entry.file not in invalid)
            if findings := list(dict.fromkeys(f for f in contents if isinstance(f, Finding))):
                unmount_package(self._packages.pop())
                self.project_skills = old_entries
                raise WorkflowError(findings, "INVALID_SKILL")
        self.project = None
        return [*(old_entries or ()), *self.__dict__.pop("_mcp_tools", RegistrySource(())).entries]

    def close(self) -> None:
        for package in self._packages:
            unmount_package(package)


def _is_indexable(entry: Entry) -> bool:
    return entry.origin is not None and not isinstance(entry.content, Finding)


def _serialize_entries(entries: list[Entry]) -> list[list[Any]]:
    """Return [] unless every entry can be reloaded from its file alone."""
    if not all(map(_is_indexable, entries)):
        return []
    return [[e.name, e.version, e.aliases, e.file, e.line, e.origin] for e in entries]


def _deserialize_entry(row: list[Any]) -> Entry:
    name, version, aliases, file, line, origin = row
    return Entry(name, file, line, None, version, tuple(aliases), Origin(*origin))


def _fingerprint_packs(rows: list[list[Any]]) -> str:
    """An install changes a `sys.path` directory's mtime; an editable pack's files change."""
    excluded = str(Path.cwd()), sys.path[0]
    path_stats = stat_files(path for path in sys.path if path and path not in excluded)
    directories = sorted(map(Path, {row[-1][0].rpartition(os.sep)[0] for row in rows}))
    listings = (discovery.list_files(d, ".py", ".yaml", recursive=False) for d in directories)
    parent_stats = stat_files(str(directory.parent) for directory in directories)
    return compute_fingerprint(path_stats, stat_files(chain(*listings)), parent_stats)
