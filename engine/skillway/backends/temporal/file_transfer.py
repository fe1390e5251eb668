"""Mapping and copying files between machines.

Each machine has the project somewhere else, so in a history a file reference is a URI relative to
the project or to the artifact store. Other text is never rewritten. A call's directory is immutable
and is copied once. A project file can be rewritten, so it is copied by version.
"""

from __future__ import annotations

import filecmp
import os
import re
import shutil
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from skillway.backends.temporal.shared_store import SharedStore
from skillway.common.values import collect_strings, map_strings
from skillway.executor.staging import StagedFile
from skillway.storage.artifacts import ArtifactStore

_SCHEME = "skillway://"
_ARTIFACT_URI, _PROJECT_URI, _ESCAPE = f"{_SCHEME}files/", f"{_SCHEME}project/", f"{_SCHEME}text/"
_URI_PREFIX = re.compile(f"{_ARTIFACT_URI}|{_PROJECT_URI}|{_ESCAPE}")
_CALL_DIRECTORY = re.compile(_ARTIFACT_URI + r"([A-Za-z0-9][\w.:@+=-]*/[\w-]+)/")
_MAX_CACHED_VERSIONS = 100_000


def find_call_directories(portable: Any) -> list[str]:
    """The artifact directories that a value refers to, each as `RUN/CALL`."""
    texts = (text for text in collect_strings(portable) if _ARTIFACT_URI in text)
    return list(dict.fromkeys(name for text in texts for name in _CALL_DIRECTORY.findall(text)))


class FileTransfer:
    """The methods that copy files block, and raise OSError."""

    def __init__(
        self, shared: SharedStore, artifacts: ArtifactStore, project: Path, is_enabled: bool
    ) -> None:
        """If `is_enabled` is false, all machines share `project`, and nothing is copied."""
        self.shared, self.artifacts, self.project = shared, artifacts, project
        self.is_enabled, self._lock = is_enabled, threading.Lock()
        self._versions: dict[str, str] = {}

    def is_project_path(self, text: str) -> bool:
        return text.startswith(f"{self.project}/")

    def to_portable(self, value: Any, is_file_ref: Callable[[str], bool] = os.path.lexists) -> Any:
        """Map each artifact path, and each project path that satisfies `is_file_ref`, to a URI."""

        def convert_text(text: str) -> str:
            if self.artifacts.is_artifact_path(text):
                return self.artifact_to_uri(text)
            if self.is_project_path(text) and is_file_ref(text):
                return _PROJECT_URI + text.removeprefix(f"{self.project}/")
            return text.replace(_SCHEME, _ESCAPE)

        return map_strings(value, convert_text)

    def artifact_to_uri(self, text: str) -> str:
        is_artifact = self.artifacts.is_artifact_path(text)
        return _ARTIFACT_URI + text.removeprefix(f"{self.artifacts.root}/") if is_artifact else text

    def to_local(self, value: Any, *, artifacts_only: bool = False) -> Any:
        """Map URIs anywhere in a text, since an expression can embed a file reference."""

        def resolve_prefix(match: re.Match[str]) -> str:
            if match[0] == _ARTIFACT_URI:
                return f"{self.artifacts.root}/"
            if artifacts_only:
                return match[0]
            return _SCHEME if match[0] == _ESCAPE else f"{self.project}/"

        return map_strings(value, lambda text: _URI_PREFIX.sub(resolve_prefix, text))

    def upload_artifacts(self, portable: Any) -> None:
        for name in find_call_directories(portable) if self.is_enabled else ():
            source = self.artifacts.root / name
            if source.is_dir() and not self.shared.list_versions(f"files/{name}"):
                self.shared.upload_path(source, f"files/{name}")

    def download_artifacts(self, portable: Any) -> None:
        """A directory that the shared store lacks stays missing."""
        for name in find_call_directories(portable) if self.is_enabled else ():
            if not (target := self.artifacts.root / name).exists():
                temporary = target.with_name(f".{os.urandom(6).hex()}")
                try:
                    with suppress(FileNotFoundError):
                        self.shared.download_directory(f"files/{name}", temporary)
                        # Another call may have downloaded it meanwhile.
                        with suppress(OSError):
                            temporary.rename(target)
                finally:
                    shutil.rmtree(temporary, ignore_errors=True)

    def find_missing_artifacts(self, portable: Any) -> list[str]:
        uris = dict.fromkeys(s for s in collect_strings(portable) if s.startswith(_ARTIFACT_URI))
        return [uri for uri in uris if not self._has_artifact(uri)]

    def _has_artifact(self, uri: str) -> bool:
        if not self.is_enabled:
            return Path(self.to_local(uri)).exists()
        names = find_call_directories(uri)
        return all(self.shared.list_versions(f"files/{name}") for name in names)

    def _get_object_name(self, run_id: str, path: Path) -> str | None:
        if not (self.is_enabled and path.is_relative_to(self.project)):
            return None
        return "/".join(["written", run_id, *path.relative_to(self.project).parts])

    def upload_written_files(self, run_id: str, paths: Iterable[str]) -> None:
        for path in map(Path, paths):
            if name := self._get_object_name(run_id, path):
                with self._lock:
                    self.shared.upload_path(path, name)
                    self._cache_versions(self.shared.list_versions(name))

    def download_written_files(self, run_id: str, path: Path) -> bool:
        """Install what the run wrote at or under `path`. False if it wrote nothing there."""
        if not (prefix := self._get_object_name(run_id, path)):
            return False
        with self._lock:
            versions = self.shared.list_versions(prefix)
            for name, version in versions.items():
                target = self.project / name.removeprefix(f"written/{run_id}/")
                if self._versions.get(name) != version or not target.exists():
                    self._replace_file(name, target)
            self._cache_versions(versions)
        return bool(versions)

    def _replace_file(self, name: str, target: Path) -> None:
        staged = StagedFile(target)
        try:
            self.shared.download_file(name, staged.path)
            if not (target.is_file() and filecmp.cmp(staged.path, target, shallow=False)):
                staged.commit(None)
        finally:
            staged.discard()

    def _cache_versions(self, versions: dict[str, str]) -> None:
        self._versions |= versions
        while len(self._versions) > _MAX_CACHED_VERSIONS:
            del self._versions[next(iter(self._versions))]
