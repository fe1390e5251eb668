"""Atomic replacement of an output file."""

from __future__ import annotations

import os
import shutil
from pathlib import Path
from typing import Any

from skillway.common.files import sync_path, sync_tree
from skillway.common.values import map_strings
from skillway.executor.errors import CallError


class StagedFile:
    """A skill writes to `path`, which has the target's name in a hidden sibling directory."""

    def __init__(self, target: Path) -> None:
        self.target = target
        self.directory = target.parent / f".skillway-{os.urandom(6).hex()}"
        self.path = self.directory / target.name

    def open(self) -> None:
        self.directory.mkdir(parents=True)
        # Copy the current content, so that the skill can append or refuse to overwrite.
        if self.target.is_file():
            shutil.copy2(self.target, self.path)

    def commit(self, output: Any) -> Any:
        """Move the written files to their targets, and return `output` with the final paths."""

        def to_final_path(text: str) -> str:
            if text == str(self.path) and not self.path.exists():
                raise CallError("INVALID_OUTPUT", f"the skill never wrote {self.target}")
            return text.replace(str(self.directory), str(self.target.parent))

        output = map_strings(output, to_final_path)
        sync_tree(self.directory)
        for written_file in self.directory.iterdir():
            written_file.replace(self.target.parent / written_file.name)
        sync_path(self.target.parent)
        return output

    def discard(self) -> None:
        shutil.rmtree(self.directory, ignore_errors=True)
