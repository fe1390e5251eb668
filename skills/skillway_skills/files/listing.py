"""Listing the files in a directory."""

import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from pydantic import BaseModel

from skillway import InputPath, SkillError, skill

MAX_FILES = 200_000
MAX_ALTERNATIVES = 100
#: Dotfiles, plus the Office lock files and directory metadata that Windows hides.
_HIDDEN = re.compile(r"(^|/)(\.[^/]|~\$|(Thumbs\.db|desktop\.ini)$)")


class Listing(BaseModel):
    paths: list[str]


@skill(
    effect="read",
    domain="files",
    timeout="2m",
    errors=["FILE_NOT_FOUND", "TOO_LARGE"],
    expect=lambda listing: listing.paths == sorted(listing.paths),
    use_when=["something is to be done to each file in a folder", "someone asks what is in one"],
    avoid_when=["the file's path is known; use file_read or table_read"],
    examples=["Which files are in the invoices folder?", "Find all the CSV files under exports"],
)
def file_list(folder: InputPath, pattern: str = "*") -> Listing:
    """List the files in a folder, as sorted absolute paths.

    Folders and hidden files are left out.

    Args:
        folder: The folder.
        pattern: The names to match, in any letter case: *.csv, *.{csv,xlsx} for either, or
            **/*.csv to look in inner folders too.
    """
    if not folder.is_dir():
        raise SkillError("INVALID_PARAMS", f"{folder} is a file; give its directory")
    paths = sorted(
        islice(_iter_matching_files(folder, _expand_braces(pattern.strip() or "*")), MAX_FILES + 1)
    )
    if len(paths) > MAX_FILES:
        raise SkillError(
            "TOO_LARGE", f"more than {MAX_FILES:,} files match; narrow the folder or the pattern"
        )
    return Listing(paths=paths)


def _expand_braces(pattern: str) -> list[str]:
    """Expand braces before validating `pattern`, since they could hide a path traversal."""
    import bracex

    try:
        alternatives = bracex.expand(pattern.replace("\\", "/"), limit=MAX_ALTERNATIVES)
    except bracex.ExpansionLimitException:
        raise SkillError(
            "TOO_LARGE", f"a pattern may have at most {MAX_ALTERNATIVES} alternatives"
        ) from None
    if any(
        alternative.startswith("/") or ".." in alternative.split("/")
        for alternative in alternatives
    ):
        raise SkillError(
            "INVALID_PARAMS",
            f'the pattern "{pattern}" escapes the directory; put the path in "folder", '
            'and only names, such as "*.csv", in "pattern"',
        )
    return alternatives


def _iter_matching_files(directory: Path, patterns: list[str]) -> Iterator[str]:
    from wcmatch import glob

    # Raise PermissionError here, since glob reports an unreadable directory as empty.
    next(directory.iterdir(), None)
    flags = glob.GLOBSTAR | glob.IGNORECASE | glob.NODIR
    # Use strings: constructing a Path per match is slower than the search itself.
    for match in glob.iglob(patterns, flags=flags, root_dir=directory):
        path = os.path.normpath(f"{directory}/{match}")
        if not _HIDDEN.search(match) and os.path.isfile(path):  # noqa: PTH113
            yield path
