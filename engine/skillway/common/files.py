"""File references, and durable or atomic file operations."""

from __future__ import annotations

import os
from dataclasses import dataclass
from hashlib import file_digest
from pathlib import Path

from skillway.common.errors import StoreError
from skillway.common.records import Record


@dataclass(frozen=True, slots=True)
class FileRef(Record):
    path: str
    #: The content's SHA-256. None for a directory, for a file that the call only named, and for
    #: one recorded in format 1.
    digest: str | None = None

    @classmethod
    def from_path(cls, path: Path) -> FileRef:
        if not path.is_file():
            return cls(str(path))
        with path.open("rb") as file:
            return cls(str(path), file_digest(file, "sha256").hexdigest())


def create_private_directory(directory: Path) -> Path:
    """Create `directory` with mode 0700 and a `.gitignore` that ignores its contents."""
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not (directory / ".gitignore").exists():
            directory.chmod(0o700)
            (directory / ".gitignore").write_text("*\n")
    except OSError as error:
        raise StoreError(f"the store in {directory} cannot be made: {error.strerror}") from None
    return directory


def write_text_atomically(path: Path, text: str) -> None:
    """Raises OSError."""
    temporary_path = path.with_name(f"{path.name}.{os.urandom(6).hex()}")
    temporary_path.write_text(text)
    temporary_path.replace(path)


def sync_path(path: Path) -> None:
    if path.is_file() or path.is_dir():
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def sync_tree(root: Path) -> None:
    """Flush a file or a directory tree to disk, before an event records that it exists."""
    for path in [*root.rglob("*"), root] if root.is_dir() else [root]:
        sync_path(path)
