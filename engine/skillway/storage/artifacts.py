"""The files of runs: `files/RUN/CALL/…`, and an index of the files that each run wrote."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from skillway.common.files import FileRef
from skillway.storage.database import Repository


class ArtifactStore:
    def __init__(self, create_root: Callable[[], Path]) -> None:
        """`create_root` is called on first use, so a run without files creates no directory."""
        self._create_root = create_root

    @cached_property
    def root(self) -> Path:
        return self._create_root()

    def allocate_directory(self, run_id: str, label: str) -> Path:
        """A new path for one call's files. They are not modified after the call."""
        prefix = re.sub(r"\W+", "-", label).strip("-")[-60:]
        return self.root / run_id / f"{prefix}-{os.urandom(4).hex()}"

    def find_run_id(self, path: Path) -> str | None:
        """The run whose directory contains `path`, which must be resolved."""
        is_artifact = path.is_relative_to(self.root) and path != self.root
        return path.relative_to(self.root).parts[0] if is_artifact else None

    def is_artifact_path(self, text: str) -> bool:
        # The first test keeps ordinary text from creating the root.
        return text.startswith(os.sep) and text.startswith(f"{self.root}{os.sep}")

    def is_missing(self, text: str) -> bool:
        return self.is_artifact_path(text) and not Path(text).exists()

    def delete_run_files(self, run_id: str) -> None:
        shutil.rmtree(self.root / run_id, ignore_errors=True)


class FileIndex(Repository):
    def add_file(self, run_number: int, file: FileRef) -> None:
        statement = "INSERT OR REPLACE INTO artifacts VALUES (?, ?, ?)"
        self._database.execute(statement, (run_number, _escape_path(file.path), file.digest))

    def find_file(self, run_number: int, path: str) -> FileRef | None:
        query = "SELECT digest FROM artifacts WHERE run = ? AND path = ?"
        rows = self._database.query(query, (run_number, _escape_path(path)))
        return FileRef(path, rows[0][0]) if rows else None


def _escape_path(path: str) -> str:
    """SQLite rejects the surrogates that stand for undecodable bytes in a file name."""
    return path.encode(errors="backslashreplace").decode()
