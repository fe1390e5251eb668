"""Collects the files of an exported skill, and writes them together."""

from __future__ import annotations

import json
import shutil
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from skillway.authoring.signature import Signature
from skillway.common.errors import UsageError
from skillway.common.records import Record
from skillway.language.workflow import Workflow
from skillway.registry.export.requirements import list_requirements
from skillway.registry.export.skill_file import (
    EXPORT_MARKER,
    SCHEMAS_FILE,
    render_skill_file,
    slugify_name,
)
from skillway.registry.registry import Registry
from skillway.settings.model import Settings

_SKILL_FILE = "SKILL.md"
_SOURCE_PATHS = ("workflows", "skills")
#: The paths that an export replaces. Other files in the directory, such as settings, are kept.
_MANAGED_PATHS = (_SKILL_FILE, "references", *_SOURCE_PATHS)


@dataclass(frozen=True)
class Exported(Record):
    name: str
    folder: str
    files: list[str]
    #: The requirements that the copy must be given before it can run.
    needs: list[str]


def export_workflow(
    workflow: Workflow | Signature,
    registry: Registry,
    settings: Settings,
    parent: Path,
    *,
    link: bool = False,
    replace: bool = False,
) -> Exported:
    """Write the skill's directory inside `parent`. Raises UsageError.

    Args:
        link: Run the workflow in this project instead of copying it.
        replace: Overwrite an earlier export.
    """
    if not isinstance(workflow, Workflow):
        raise UsageError(f'"{workflow.name}" is a skill; export a workflow that calls it')
    signature, name = workflow.signature, slugify_name(workflow.signature.name)
    schemas = {"inputs": signature.input_schema, "outputs": signature.output_schema}
    requirements = [] if link else list_requirements(workflow, registry, settings)
    target = _get_link_target(workflow, registry) if link else signature.reference
    project = str(settings.directory) if link else None
    texts = {
        _SKILL_FILE: render_skill_file(signature, target, project, requirements),
        SCHEMAS_FILE: json.dumps(schemas, indent=2, ensure_ascii=False) + "\n",
    }
    directory = parent.expanduser().resolve() / name
    try:
        files = {path: text.encode(errors="backslashreplace") for path, text in texts.items()}
        if not link:
            files |= _collect_workflows(workflow) | _collect_skills(
                workflow, registry, settings.directory
            )
        _reject_secrets(files, workflow, settings)
        _check_destination(directory, settings.directory, replace)
        _write_files(directory, files, project=settings.directory)
    except OSError as error:
        message = f"{error.filename or directory} cannot be exported: {error.strerror}"
        raise UsageError(message) from None
    return Exported(name, str(directory), sorted(files), requirements)


def _get_link_target(workflow: Workflow, registry: Registry) -> str:
    with suppress(UsageError):
        if registry.look_up(workflow.signature.reference) == workflow.source:
            return workflow.signature.name
    raise UsageError("only a workflow that is in the project's workflows/ can be linked to")


def _collect_workflows(workflow: Workflow) -> dict[str, bytes]:
    subworkflows = [call.workflow for call in workflow.calls if call.workflow]
    # A workflow without a `name` takes its file's name, so each version needs its own directory.
    return {
        f"workflows/{item.signature.version}/{item.signature.name}.yaml": item.source.text.encode()
        for item in (*subworkflows, workflow)
    }


def _collect_skills(workflow: Workflow, registry: Registry, project: Path) -> dict[str, bytes]:
    """Copy all of `skills/` or nothing, since a skill may import or read any file in it."""
    if registry.get_project_skill_names().isdisjoint(s.name for s in workflow.signatures):
        return {}
    paths = (path.relative_to(project) for path in (project / "skills").rglob("*"))
    return {
        path.as_posix(): (project / path).read_bytes()
        for path in paths
        if (project / path).is_file()
        and not any(segment.startswith((".", "__pycache__")) for segment in path.parts)
    }


def _reject_secrets(files: dict[str, bytes], workflow: Workflow, settings: Settings) -> None:
    for name in workflow.secrets:
        settings.secrets.register(name, settings.environment.get(name, ""), is_secret=True)
    for value, name in settings.secrets.list_named_secrets():
        for path in (path for path, content in files.items() if value.encode() in content):
            hint = "refer to it by name instead"
            raise UsageError(f"{path} would hold the value of the secret {name}; {hint}")


def _check_destination(directory: Path, project: Path, replace: bool) -> None:
    if directory == project or any(directory.is_relative_to(project / n) for n in _SOURCE_PATHS):
        hint = "choose another path"
        raise UsageError(f"an export in {directory} would be read as part of the project; {hint}")
    if not directory.exists() or not any(directory.iterdir()):
        return
    skill_file = directory / _SKILL_FILE
    if not skill_file.is_file() or EXPORT_MARKER not in skill_file.read_text(errors="replace"):
        raise UsageError(f"{directory} exists and is not an export; choose another path")
    if not replace:
        raise UsageError(f"{directory} exists; --replace writes over it")


def _write_files(directory: Path, files: dict[str, bytes], project: Path) -> None:
    """Stage `files` first, so that a failed write leaves an earlier export intact."""
    directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=directory, prefix=".") as temporary:
        new, old = Path(temporary, "new"), Path(temporary)
        for path, content in files.items():
            (new / path).parent.mkdir(parents=True, exist_ok=True)
            (new / path).write_bytes(content)
            if path.startswith("skills/"):
                shutil.copymode(project / path, new / path)
        for name in _MANAGED_PATHS:
            for source, target in ((directory / name, old / name), (new / name, directory / name)):
                if source.exists():
                    shutil.move(source, target)
