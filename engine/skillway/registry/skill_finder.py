"""Discovers skills by importing the project's files and the installed packs."""

from __future__ import annotations

import importlib
import pkgutil
import re
import traceback
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from importlib.util import cache_from_source, find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from skillway.authoring.skill import is_skill, to_snake_case
from skillway.common.errors import UsageError
from skillway.common.packages import PROJECT_PACKAGE_PREFIX
from skillway.registry import discovery
from skillway.registry.discovery import Entry, Origin, create_error_entry, create_skill_entry

_NAMES_IN_CODE = re.compile(r"""^(?:async +)?def +(\w+)|\bname *= *["'](\w+)["']""", re.MULTILINE)


class SkillFinder:
    def __init__(self, project: Path) -> None:
        self._project = project
        #: Keyed by the id of the declaring object, so that a class is instantiated only once.
        self._cache: dict[int, tuple[Any, Entry]] = {}

    def _get_entry(self, skill: Any) -> Entry:
        if id(skill) not in self._cache:
            self._cache[id(skill)] = skill, create_skill_entry(skill, self._project)
        return self._cache[id(skill)][1]

    def find_in_module(self, origin: Origin, project_package: str) -> list[Entry]:
        name = origin.module if origin.package else project_package + origin.module
        return self._import_entries({name: Path(origin.path)}, origin.package or project_package)

    def find_in_project(self, package: str, paths: Iterable[str]) -> list[Entry]:
        """`package` is the name under which the project's `skills` directory is mounted."""
        directory, files = self._project / "skills", list(map(Path, paths))
        top_names = {path.relative_to(directory).parts[0] for path in files}
        packs = {name for name in top_names if _is_pack(directory / name)}
        importlib.invalidate_caches()
        modules = {}
        for path in files:
            segments = path.relative_to(directory).with_suffix("").parts
            if segments[0] in packs:
                continue
            _remove_stale_bytecode(path)
            if not path.stem.startswith(("test_", "conftest")):
                # A nested `__init__` runs when its package is imported.
                is_package = segments[-1] == "__init__" and len(segments) > 1
                modules[".".join([package, *(segments[:-1] if is_package else segments)])] = path
        return self._import_entries(modules, package)

    def find_installed(self) -> list[Entry]:
        """An entry point names a module or package to search, a skill, or a list of skills."""
        entries = []
        for entry_point in _get_entry_points():
            try:
                loaded = entry_point.load()
                if isinstance(loaded, ModuleType):
                    modules = {loaded.__name__: Path(loaded.__file__ or "")}
                    modules |= _iter_submodules(loaded.__name__, getattr(loaded, "__path__", ()))
                    entries += self._import_entries(modules, loaded.__name__)
                elif is_skill(loaded):
                    entries.append(self._get_entry(loaded))
                else:
                    entries += list(map(self._get_entry, loaded() if callable(loaded) else loaded))
            except (Exception, SystemExit) as error:
                message = f'the pack "{entry_point.name}" cannot be loaded: {error!r}'
                entries.append(create_error_entry("", entry_point.value, 1, "broken-file", message))
        return entries

    def _import_entries(self, modules: dict[str, Path], package: str) -> list[Entry]:
        entries, seen = [], set[int]()
        for name, path in modules.items():
            origin = Origin(str(path), name, package)
            if package.startswith(PROJECT_PACKAGE_PREFIX):
                origin = Origin(str(path), name.removeprefix(package))
            try:
                skills = _collect_skills(importlib.import_module(name), package)
            except (Exception, SystemExit) as error:
                entries += _create_error_entries(path, error, self._project)
                continue
            for skill in [skill for skill in skills if id(skill) not in seen]:
                seen.add(id(skill))
                try:
                    entries.append(replace(self._get_entry(skill), origin=origin))
                except Exception as error:
                    entries += _create_error_entries(path, error, self._project, skill)
        return entries


def _remove_stale_bytecode(path: Path) -> None:
    """Python compares only size and mtime in seconds, so it can miss an edit just after import."""
    with suppress(OSError):
        cached = Path(cache_from_source(str(path)))
        if cached.stat().st_mtime <= path.stat().st_mtime:
            cached.unlink()


def _is_pack(path: Path) -> bool:
    """Return whether `path` is a package that is also installed as a pack from that location."""
    if not (path / "__init__.py").exists() or not path.name.isidentifier():
        return False
    spec = find_spec(path.name)
    is_imported_from_here = bool(spec and spec.origin and Path(spec.origin).parent.samefile(path))
    return is_imported_from_here and any(
        entry_point.module.split(".")[0] == path.name for entry_point in _get_entry_points()
    )


def _get_entry_points() -> Iterable[Any]:
    from importlib.metadata import entry_points

    return entry_points(group="skillway.skills")


def _iter_submodules(package: str, directories: Iterable[str]) -> Iterator[tuple[str, Path]]:
    """Yield the name and file of each public module, recursively, without importing it."""
    for directory in directories:
        for module in pkgutil.iter_modules([directory]):
            if not module.name.startswith("_"):
                path, child = Path(directory, module.name), f"{package}.{module.name}"
                yield child, path / "__init__.py" if module.ispkg else path.with_suffix(".py")
                yield from _iter_submodules(child, [str(path)] if module.ispkg else [])


def _collect_skills(module: ModuleType, package: str) -> list[Any]:
    """Return the skills among the module's globals, including those in lists and tuples."""
    values = list(vars(module).values())
    values += [item for value in values if type(value) in (list, tuple) for item in value]
    skills = [value for value in {id(value): value for value in values}.values() if is_skill(value)]
    # A class with an instance in this module is registered through the instance.
    skills = [value for value in skills if not any(type(other) is value for other in skills)]
    if package.startswith(PROJECT_PACKAGE_PREFIX):
        return skills
    # Exclude the skills that this pack imports from another.
    return [
        v for v in skills if not callable(v) or v.__module__.startswith(package.partition(".")[0])
    ]


def _create_error_entries(
    path: Path, error: BaseException, project: Path, skill: Any = None
) -> list[Entry]:
    """Return an error entry for each name that the file, or only `skill`, would have defined."""
    text = path.read_text(errors="replace") if path.is_file() else ""
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)]
    line, message = frames[-1].lineno if frames else 1, f"{type(error).__name__}: {error}"
    if isinstance(error, SyntaxError) and error.filename == str(path):
        line, message = error.lineno, f"SyntaxError: {error.msg}"
    elif isinstance(error, UsageError):
        message = error.message
    elif isinstance(error, ModuleNotFoundError) and path.with_name(f"{error.name}.py").exists():
        message += f'; for the file beside it, write "from . import {error.name}"'
    if skill is None:
        names = {"", *map(to_snake_case, re.findall(r"class (\w+)\(.*Skill", text))}
        names |= {name for match in _NAMES_IN_CODE.findall(text) for name in match}
    else:
        class_name = getattr(skill, "__name__", type(skill).__name__)
        names = {str(getattr(skill, "name", to_snake_case(class_name)))}
        line = line if frames else text.partition(f"class {class_name}")[0].count("\n") + 1
    file = discovery.format_path(path, project)
    message = re.sub(rf"{PROJECT_PACKAGE_PREFIX}\w+", "skills", message)
    return [create_error_entry(n, file, line or 1, "broken-file", message) for n in sorted(names)]
