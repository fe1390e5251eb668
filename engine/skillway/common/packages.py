"""Mount a project's `skills` directory as a separate package, so its files shadow no module."""

from __future__ import annotations

import sys
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec

PROJECT_PACKAGE_PREFIX = "skillway_project_"


def mount_package(name: str, directory: str) -> None:
    spec = ModuleSpec(name, None, is_package=True)
    spec.submodule_search_locations = [directory]
    sys.modules[name] = module_from_spec(spec)


def unmount_package(name: str) -> None:
    for module_name in [key for key in list(sys.modules) if key.partition(".")[0] == name]:
        sys.modules.pop(module_name, None)


def get_mounted_packages() -> dict[str, str]:
    """Return each package's directory by name, so that another process can mount it too."""
    return {
        name: module.__path__[0]
        for name, module in list(sys.modules.items())
        if name.startswith(PROJECT_PACKAGE_PREFIX) and "." not in name
    }
