"""Last good values. Each has its own copy of the artifacts that it names."""

from __future__ import annotations

import json
import os
import shutil
import time
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from skillway.authoring.context import Caller
from skillway.common.files import FileRef, sync_tree
from skillway.common.values import encode_json, map_strings
from skillway.interpreter.requests import LastGoodLoaded, LastGoodValue
from skillway.storage.artifacts import ArtifactStore
from skillway.storage.store import Store

#: Replaces the directory of a value's files, so that the value survives a move of the project.
_FILE_PREFIX = "\0kept/"


class CacheEntry(NamedTuple):
    stored_at: float
    #: The name of its directory, if it has files.
    directory: str | None
    json_text: str


class FallbackCache(Protocol):
    """Its methods block, and raise OSError."""

    def put_entry(self, digest: str, entry: CacheEntry, files: dict[str, Path]) -> None:
        """Replace an entry and its files. The keys of `files` are relative to its directory."""

    def get_entry(self, digest: str) -> CacheEntry | None: ...

    def copy_files(self, directory: str, target: Path) -> None: ...


class LocalFallbackCache:
    def __init__(self, store: Store) -> None:
        self._store, self._database = store, store.database

    def _get_path(self, directory: str) -> Path:
        return self._store.create_directory() / "kept" / directory

    def put_entry(self, digest: str, entry: CacheEntry, files: dict[str, Path]) -> None:
        if entry.directory:
            for name, source in files.items():
                _copy_path(source, self._get_path(entry.directory) / name)
            sync_tree(self._get_path(entry.directory))
        with self._database.transaction():
            previous = self.get_entry(digest)
            statement = "INSERT OR REPLACE INTO last_good VALUES (?, ?, ?, ?, NULL)"
            self._database.execute(statement, (digest, *entry))
        if previous and previous.directory:
            shutil.rmtree(self._get_path(previous.directory), ignore_errors=True)

    def get_entry(self, digest: str) -> CacheEntry | None:
        query = "SELECT stored, folder, kept FROM last_good WHERE identity = ?"
        return next(map(CacheEntry._make, self._database.query(query, [digest])), None)

    def copy_files(self, directory: str, target: Path) -> None:
        _copy_path(self._get_path(directory), target)
        sync_tree(target)


class LastGoodValues:
    """The values of one caller. Its methods block."""

    def __init__(self, cache: FallbackCache, artifacts: ArtifactStore, caller: Caller) -> None:
        self._cache, self._artifacts, self._caller = cache, artifacts, caller

    def _is_artifact(self, text: str) -> bool:
        if not self._artifacts.is_artifact_path(text) or "\0" in text or len(text) > 4096:
            return False
        path = Path(text)
        return path.resolve().parent.is_relative_to(self._artifacts.root) and path.exists()

    def _compute_digest(self, cache_key: Any) -> str:
        def identify_by_content(text: str) -> str:
            return (self._is_artifact(text) and FileRef.from_path(Path(text)).digest) or text

        caller = [self._caller.id, self._caller.trusted]
        fields = [caller, map_strings(cache_key, identify_by_content)]
        return sha256(json.dumps(fields, sort_keys=True, default=str).encode()).hexdigest()

    def save_value(self, cache_key: Any, value: LastGoodValue) -> None:
        names: dict[str, str] = {}

        def replace_path(text: str) -> str:
            if text not in names and self._is_artifact(text):
                names[text] = f"{len(names)}/{Path(text).name}"
            return _FILE_PREFIX + names[text] if text in names else text

        json_text = encode_json(map_strings(value.to_dict(), replace_path))
        entry = CacheEntry(time.time(), os.urandom(12).hex() if names else None, json_text)
        files = {name: Path(path) for path, name in names.items()}
        self._cache.put_entry(self._compute_digest(cache_key), entry, files)

    def load_value(self, cache_key: Any, max_age: float, run_id: str) -> LastGoodLoaded:
        """The value's files are copied into the directory of `run_id`."""
        digest, previous = self._compute_digest(cache_key), None
        # Another run may replace the entry, and remove its files, while they are being copied.
        while (entry := self._cache.get_entry(digest)) and entry != previous:
            previous, age = entry, max(0.0, time.time() - entry.stored_at)
            if age > max_age:
                break
            value = json.loads(entry.json_text)
            if entry.directory:
                target = self._artifacts.allocate_directory(run_id, "last-good")
                try:
                    self._cache.copy_files(entry.directory, target)
                except OSError:
                    continue
                value = map_strings(value, partial(_resolve_path, target))
            return LastGoodLoaded(LastGoodValue(**value), round(age, 3))
        return LastGoodLoaded()


def _resolve_path(directory: Path, text: str) -> str:
    is_path = text.startswith(_FILE_PREFIX)
    return str(directory / text.removeprefix(_FILE_PREFIX)) if is_path else text


def _copy_path(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    (shutil.copytree if source.is_dir() else shutil.copy2)(source, target)
