"""An on-disk cache of discovery results, so that a command need not read unchanged files.

It is only an optimization: whatever a run uses is loaded from its file and compared with the index.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path
from typing import Any, TypeAlias

from skillway.common.errors import StoreError
from skillway.common.files import create_private_directory, write_text_atomically
from skillway.common.values import encode_json

#: The modification time and size by file path; None for a missing file.
FileStats: TypeAlias = dict[str, tuple[int, int] | None]

#: With fewer files, discovery is fast enough not to create `.skillway` just for the index.
MIN_INDEXED_FILES = 20


def stat_file(path: str) -> tuple[int, int] | None:
    try:
        stat = os.stat(path)  # noqa: PTH116 - a Path costs more than the call.
    except OSError:
        return None
    return stat.st_mtime_ns, stat.st_size


def stat_files(paths: Iterable[str]) -> FileStats:
    return {path: stat_file(path) for path in paths}


def compute_fingerprint(*values: object) -> str:
    """Hash `values` with this file's stat, so that an upgrade invalidates the index."""
    return blake2b(ascii([stat_file(__file__), *values]).encode(), digest_size=16).hexdigest()


def write_cache_file(path: Path, text: str) -> None:
    """`path` is in a subdirectory of `.skillway`. A read-only project is not an error."""
    with suppress(OSError, StoreError):
        create_private_directory(path.parents[1])
        path.parent.mkdir(exist_ok=True)
        write_text_atomically(path, text)


class DiscoveryIndex:
    def __init__(self, project: Path, *, writable: bool) -> None:
        self._directory, self._is_writable = project / ".skillway" / "index", writable

    def read_section(self, section: str) -> tuple[str, Any]:
        """Return the section's fingerprint and content, or ("", None) if it is unreadable."""
        with suppress(OSError, ValueError, TypeError):
            fingerprint, content = json.loads((self._directory / f"{section}.json").read_bytes())
            return fingerprint, content
        return "", None

    def write_section(
        self, section: str, fingerprint: str, content: Any, *, create_directory: bool = False
    ) -> None:
        if self._is_writable and (create_directory or self._directory.parent.is_dir()):
            with suppress(ValueError, TypeError):
                text = encode_json([fingerprint, content])
                write_cache_file(self._directory / f"{section}.json", text)
