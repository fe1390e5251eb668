"""Registry entries, and the discovery of workflow files."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from skillway.authoring.signature import DEFAULT_VERSION
from skillway.authoring.skill import SkillDeclaration, get_declaration
from skillway.language.document import MappingNode, parse_document
from skillway.language.findings import Finding, FindingCollector, Source, WorkflowError
from skillway.language.reading.metadata import get_default_name, read_metadata, read_top_level

CASE_SUFFIXES = (".test.yaml", ".test.yml")


class Origin(NamedTuple):
    """The file in which an entry was found."""

    path: str
    #: For a skill: its module and its pack's package. A project skill's module is relative.
    module: str = ""
    package: str = ""


@dataclass
class Entry:
    """A name bound to a skill, a workflow's source, or the error in its file."""

    name: str
    file: str
    line: int
    #: None until its file has been read.
    content: SkillDeclaration | Source | Finding | None
    version: str = DEFAULT_VERSION
    aliases: tuple[str, ...] = ()
    origin: Origin | None = None


def format_path(path: Path | str, project: Path) -> str:
    """Format `path` relative to the working directory or `project`, if it is inside either."""
    for base in (os.getcwd(), str(project)):  # noqa: PTH109 - a Path costs more than the rest.
        if str(path).startswith(prefix := base.rstrip(os.sep) + os.sep):
            return str(path).removeprefix(prefix)
    return str(path)


def create_skill_entry(skill: Any, project: Path) -> Entry:
    declaration = get_declaration(skill)
    file, line = declaration.location
    name, version, aliases = declaration.name, declaration.version, declaration.aliases
    return Entry(name, format_path(file, project), line, declaration, version, aliases)


def create_error_entry(name: str, file: str, line: int, code: str, message: str) -> Entry:
    return Entry(name, file, line, Finding(file, line, 1, "error", code, message))


def list_files(directory: Path, *suffixes: str, recursive: bool = True) -> list[str]:
    """List the non-hidden files, as strings because Path is slow for thousands of them."""
    paths = []
    for parent, subdirectories, files in os.walk(directory):
        visible = (name for name in subdirectories if name[0] != "." and name != "__pycache__")
        subdirectories[:] = sorted(visible) if recursive else []
        names = sorted(name for name in files if name[0] != "." and name.endswith(suffixes))
        paths += [f"{parent}{os.sep}{name}" for name in names]
    return paths


def list_workflow_paths(directory: Path) -> list[str]:
    return [p for p in list_files(directory, ".yaml", ".yml") if not p.endswith(CASE_SUFFIXES)]


def list_workflow_files(directory: Path) -> list[Path]:
    return list(map(Path, list_workflow_paths(directory)))


def read_workflow_entry(path: Path, project: Path) -> Entry:
    display_path = format_path(path, project)
    try:
        source = Source.read(path, display_path)
    except WorkflowError as error:
        return Entry(path.stem, display_path, 1, error.findings[0])
    name, version, aliases = get_default_name(source), DEFAULT_VERSION, ()
    # Parse only the name, version and aliases. Errors are reported when the workflow is compiled.
    lines = re.findall(r"^(?:name|version|aliases) *:.*(?:\n[ -].*)*", source.text, re.MULTILINE)
    is_block_style = re.search(r"^steps *:", source.text, re.MULTILINE)
    text = "\n".join(lines) if is_block_style else source.text
    node = text and parse_document(Source(display_path, text), FindingCollector())
    if isinstance(node, MappingNode):
        header = read_metadata(read_top_level(node, FindingCollector()), source)
        name, version, aliases = header["name"], header["version"], header["aliases"]
    return Entry(name, display_path, 1, source, version, aliases, Origin(str(path)))


def find_bundled_directory() -> Path | None:
    checkout = Path(__file__).parents[3]
    if (checkout / "engine").is_dir() and (checkout / "workflows").is_dir():
        # In an editable install, the installed copy does not reflect edits.
        return checkout / "workflows"
    spec = find_spec("skillway_workflows")
    locations = spec and spec.submodule_search_locations
    return Path(locations[0]) if locations else None
