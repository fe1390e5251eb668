"""The store that an engine and its workers share: a directory, or any fsspec URL."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import fsspec
from fsspec.implementations.local import LocalFileSystem

from skillway.common.errors import UsageError
from skillway.common.files import sync_path
from skillway.storage.last_good import CacheEntry

#: The s3fs options for the variables that it would not find in `.env`.
_S3_OPTIONS = {
    "key": "AWS_ACCESS_KEY_ID",
    "secret": "AWS_SECRET_ACCESS_KEY",
    "token": "AWS_SESSION_TOKEN",
    "endpoint_url": "AWS_ENDPOINT_URL",
}
#: Each has a subdirectory per run.
RUN_PREFIXES = ("files", "written", "values", "passwords")


class SharedStore:
    """Names are relative, with slashes. Its methods block, and raise OSError."""

    def __init__(self, url: str, project: Path, environment: Mapping[str, str]) -> None:
        options: dict[str, Any] = {}
        hint = "name a directory or s3://BUCKET"
        if url.startswith(("s3://", "s3a://")):
            options = {k: environment[v] for k, v in _S3_OPTIONS.items() if environment.get(v)}
            options["use_listings_cache"], hint = False, 'run: pip install "skillway[s3]"'
        try:
            location = url if "://" in url else str((project / Path(url).expanduser()).resolve())
            self._fs, root = fsspec.url_to_fs(location, **options)
        except (ImportError, ValueError) as error:
            message = f"the shared store cannot be used: {error}; {hint}"
            raise UsageError(message, "NOT_CONFIGURED") from None
        self._root = str(root).rstrip("/")
        self._is_directory = isinstance(self._fs, LocalFileSystem)

    @contextmanager
    def _resolve_name(self, name: str) -> Iterator[str]:
        try:
            yield f"{self._root}/{name}"
        except OSError:
            raise
        except Exception as error:
            # The clients behind fsspec raise their own exception types, as for a lost connection.
            raise OSError(f"{type(error).__name__}: {error}") from None

    @cached_property
    def identity(self) -> str:
        """A random id by which two machines can verify that they use the same store."""
        if not self.list_versions("identity"):
            with self._resolve_name("identity") as path, suppress(FileExistsError):
                if self._is_directory:
                    Path(self._root).mkdir(mode=0o700, parents=True, exist_ok=True)
                    temporary = Path(f"{path}.{os.urandom(4).hex()}")
                    temporary.write_text(os.urandom(8).hex())
                    try:
                        os.link(temporary, path)
                    finally:
                        temporary.unlink()
                else:
                    self._fs.pipe_file(path, os.urandom(8).hex().encode(), mode="create")
        return self.read_bytes("identity").decode()

    def read_bytes(self, name: str) -> bytes:
        with self._resolve_name(name) as path:
            return bytes(self._fs.cat_file(path))

    def write_bytes(self, name: str, data: bytes) -> None:
        self._write_atomically(name, lambda path: self._fs.pipe_file(path, data))

    def upload_path(self, source: Path, name: str) -> None:
        """`source` is a file or a directory."""
        if source.is_file():
            self._write_atomically(name, lambda path: self._fs.put_file(str(source), path))
        for child in sorted(source.iterdir()) if source.is_dir() else ():
            self.upload_path(child, f"{name}/{child.name}")

    def _write_atomically(self, name: str, write: Callable[[str], object]) -> None:
        """Only a directory needs a temporary file, since an object store's writes are atomic."""
        with self._resolve_name(name) as path:
            if not self._is_directory:
                write(path)
                return
            temporary = Path(self._root, "drafts", os.urandom(8).hex())
            Path(self._root).mkdir(mode=0o700, parents=True, exist_ok=True)
            for directory in (temporary.parent, Path(path).parent):
                directory.mkdir(parents=True, exist_ok=True)
            write(str(temporary))
            sync_path(temporary)
            temporary.replace(path)

    def list_versions(self, name: str) -> dict[str, str]:
        """A version fingerprint for the file `name`, or for each file under it."""
        with self._resolve_name(name) as path:
            listing = self._fs.find(path, detail=True)
        fields = ("size", "mtime", "ino", "ETag")
        return {
            path_name.removeprefix(f"{self._root}/"): repr([info.get(key) for key in fields])
            for path_name, info in listing.items()
        }

    def download_file(self, name: str, target: Path) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        with self._resolve_name(name) as path:
            self._fs.get_file(path, str(target))

    def download_directory(self, name: str, target: Path) -> None:
        if not (names := self.list_versions(name)):
            raise FileNotFoundError(name)
        for child in names:
            self.download_file(child, target / child.removeprefix(f"{name}/"))

    def remove_path(self, name: str) -> None:
        with self._resolve_name(name) as path, suppress(FileNotFoundError):
            self._fs.rm(path, recursive=True)


class SharedFallbackCache:
    """Last good values in a shared store."""

    def __init__(self, shared: SharedStore) -> None:
        self._shared = shared

    def put_entry(self, digest: str, entry: CacheEntry, files: dict[str, Path]) -> None:
        for name, source in files.items():
            self._shared.upload_path(source, f"kept/{entry.directory}/{name}")
        previous = self.get_entry(digest)
        self._shared.write_bytes(f"last_good/{digest}", json.dumps(entry).encode())
        if previous and previous.directory:
            self._shared.remove_path(f"kept/{previous.directory}")

    def get_entry(self, digest: str) -> CacheEntry | None:
        try:
            return CacheEntry(*json.loads(self._shared.read_bytes(f"last_good/{digest}")))
        except FileNotFoundError:
            return None

    def copy_files(self, directory: str, target: Path) -> None:
        self._shared.download_directory(f"kept/{directory}", target)
