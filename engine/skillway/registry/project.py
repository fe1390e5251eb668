"""A project's settings, registry and switches, and the snapshot of them that an operation uses."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeAlias

from skillway.authoring.context import Caller
from skillway.authoring.signature import Signature
from skillway.authoring.skill import get_declaration, is_skill
from skillway.common.errors import UsageError, suggest_name
from skillway.common.logs import logger
from skillway.common.values import JsonObject
from skillway.language.findings import Source
from skillway.language.pinning import restore_plan
from skillway.language.workflow import Workflow
from skillway.registry.discovery import format_path
from skillway.registry.registry import Registry, get_signature
from skillway.registry.rollouts import select_versions
from skillway.registry.switches import Switches, SwitchState
from skillway.runs.backend import Launch
from skillway.settings.loading import create_default_settings, load_settings
from skillway.settings.model import Settings
from skillway.storage.records import RunRecord

#: A skill's or a workflow's name, a workflow's file or text, or a skill's function.
Target: TypeAlias = str | Path | Source | Callable[..., Any]


@dataclass(frozen=True)
class ProjectSnapshot:
    """A concurrent reload or switch does not change it. Its methods raise UsageError."""

    settings: Settings
    registry: Registry
    switches: SwitchState

    def normalize_target(self, target: Target) -> str | Source:
        """A function becomes its reference, and a path or a `.yaml` name the file's text."""
        is_file_name = isinstance(target, str) and target.endswith((".yaml", ".yml"))
        if isinstance(target, Path) or is_file_name:
            path = self.locate_file(str(target))
            return Source.read(path, format_path(path, self.settings.directory))
        if isinstance(target, str | Source):
            return target
        if not is_skill(target):
            raise UsageError("name a skill or a workflow as text, or a workflow's file as a Path")
        declaration = get_declaration(target)
        return f"{declaration.name}@{declaration.version}"

    def locate_file(self, file: str | Path) -> Path:
        for base in (Path.cwd(), self.settings.directory):
            if (base / file).is_file():
                return (base / file).resolve()
        hint = f'; a workflow of the project goes by its name, as in "{Path(file).stem}"'
        raise UsageError(f"there is no file {file}{hint}", "FILE_NOT_FOUND")

    def resolve_target(
        self, target: Target, caller: Caller, conversation: str | None = None
    ) -> Signature | Workflow:
        """The version that the rollouts select for `caller`."""
        versions = select_versions(self.settings.rollouts, caller, conversation)
        return self.registry.resolve_target(self.normalize_target(target), versions)

    def get_signature(
        self, target: Target, caller: Caller, conversation: str | None = None
    ) -> Signature:
        return get_signature(self.resolve_target(target, caller, conversation))

    def get_workflow(self, target: Target, caller: Caller) -> Workflow:
        if not isinstance(resolved := self.resolve_target(target, caller), Workflow):
            raise UsageError(f'"{resolved.name}" is a skill, and has no steps; name a workflow')
        return resolved


class Project:
    def __init__(
        self, directory: Path, skills: Iterable[Any], *, has_files: bool, durable: bool
    ) -> None:
        """If `has_files` is false, it has only `skills` and default settings."""
        self._directory, self._has_files = directory, has_files
        self._settings = (load_settings if has_files else create_default_settings)(directory)
        self._switches = Switches(directory / ".skillway", shared=durable and has_files)
        self._reload_token = self._switches.read_state().reloaded
        self.registry = Registry(self._settings, skills, discover=has_files, durable=durable)
        #: Called with the skills that a reload has replaced.
        self.on_reload: Callable[[list[Signature]], object] = len

    def get_settings(self) -> Settings:
        return self._settings

    def take_snapshot(self) -> ProjectSnapshot:
        """First performs any reload that another engine has requested."""
        if (switches := self._switches.read_state()).reloaded != self._reload_token:
            self._reload_token = switches.reloaded
            try:
                self._reload_files()
            except UsageError as error:
                logger.warning("the project was not reloaded: %s", error.message)
        return ProjectSnapshot(self._settings, self.registry, switches)

    def _reload_files(self) -> None:
        if self._has_files:
            self._settings = load_settings(self._directory, self._settings)
            if replaced := self.registry.reload(self._settings):
                self.on_reload(replaced)

    def reload(self) -> None:
        self._reload_files()
        self._reload_token = self._switches.request_reload()

    def restore_launch(self, run: RunRecord, plan: JsonObject) -> Launch:
        """Compile a stored run's pinned plan. Raises `REPLAY_DIFFERS`."""
        workflow = restore_plan(run.id, plan, run.request.given, self.registry)
        return Launch(run, workflow, "", self._settings)

    def set_disabled(
        self, name: str | None, domain: str | None, caller: Caller, *, disabled: bool
    ) -> str:
        """Switch either `name` or `domain`, and return a description of it for the audit trail."""
        if (name is None) == (domain is None):
            raise UsageError("name one skill or workflow, or one domain")
        kind: Literal["names", "domains"] = "domains" if name is None else "names"
        snapshot, value = self.take_snapshot(), str(domain if name is None else name)
        # A disabled name can be enabled even if it has since been removed or broken.
        if value not in snapshot.switches[kind]:
            if "@" in value:
                message = 'a name is switched with all its versions; for one, use "rollouts"'
                raise UsageError(message)
            if name is not None:
                value = snapshot.get_signature(name, caller).name
            elif value not in (domains := {s.domain for s in self.registry.load_all()[0]} - {""}):
                message = f'there is no domain "{value}"{suggest_name(value, sorted(domains))}'
                raise UsageError(message, "NOT_FOUND")
        self._switches.set_disabled(kind, value, disabled=disabled)
        return value if name is not None else f"domain {value}"
