"""What a call may reach when a model or a remote client chose its arguments."""

from __future__ import annotations

import fnmatch
import ipaddress
import os
import socket
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from urllib.parse import urlsplit

from skillway.authoring.context import Caller
from skillway.common.errors import SkillError
from skillway.settings.model import SETTINGS_FILE, Settings
from skillway.storage.artifacts import ArtifactStore

_PRIVATE_NAMES = (SETTINGS_FILE, "skills", "workflows")
_IGNORED_NAMES = (".DS_Store", ".gitkeep", ".gitignore")
_NAT64 = ipaddress.ip_network("64:ff9b::/96")
_create_denial = partial(SkillError, "PERMISSION_DENIED")


def _walk_paths(path: Path) -> Iterator[Path]:
    for parent, directories, files in os.walk(path):
        names = (name for name in directories + files if name not in _IGNORED_NAMES)
        yield from (Path(parent, name) for name in names)


@dataclass
class FileRules:
    """Every `path` argument is absolute, with symbolic links resolved."""

    project: Path
    artifacts: ArtifactStore
    owns_run: Callable[[str], bool]

    def check_read(self, path: Path, raw_value: str) -> None:
        if not self._may_read(path):
            raise _create_denial(
                f'"{raw_value}" may not be read by this caller: only files in the project may, '
                f"and not hidden ones, {', '.join(_PRIVATE_NAMES)}"
            )
        for child in _walk_paths(path):
            if not self._may_read(child.resolve()) or (child.is_symlink() and child.is_dir()):
                raise _create_denial(
                    f'"{raw_value}" holds files that this caller may not read; name a file or an '
                    "inner folder"
                )

    def is_caller_artifact(self, path: Path) -> bool:
        run_id = self.artifacts.find_run_id(path)
        return run_id is not None and self.owns_run(run_id)

    def _may_read(self, path: Path) -> bool:
        if path.is_relative_to(self.artifacts.root):
            return self.is_caller_artifact(path)
        if not path.is_relative_to(self.project):
            return False
        parts = path.relative_to(self.project).parts
        is_private = bool(parts) and parts[0].casefold() in _PRIVATE_NAMES
        return not is_private and not any(part.startswith(".") for part in parts)

    def check_write(self, path: Path, raw_value: str) -> None:
        output = self.project / "output"
        if not path.is_relative_to(output) or path == output or not self._may_read(path):
            raise _create_denial(
                f'"{raw_value}" may not be written by this caller; use a path such as '
                f'"output/{path.name.lstrip(".")}"'
            )


class RoleScope:
    """The directories and databases that a caller's roles restrict it to, for any argument."""

    def __init__(self, settings: Settings, caller: Caller, rules: FileRules) -> None:
        self._caller, self._rules = caller, rules
        self._directories = settings.get_role_values(caller, "folders")
        self._databases = settings.get_role_values(caller, "databases")

    def check_path(self, path: Path, raw_value: str) -> None:
        if self._directories is None or self._rules.is_caller_artifact(path):
            return
        directories = [(self._rules.project / name).resolve() for name in self._directories]
        links = (child.resolve() for child in _walk_paths(path) if child.is_symlink())
        for target in chain([path], links):
            if not any(target.is_relative_to(directory) for directory in directories):
                raise self._create_scope_error(raw_value, "folders", self._directories)

    def check_database(self, raw_value: str) -> None:
        if self._databases is not None and raw_value not in self._databases:
            raise self._create_scope_error(raw_value, "databases", self._databases)

    def _create_scope_error(self, raw_value: str, setting: str, allowed: list[str]) -> SkillError:
        return _create_denial(
            f'"{raw_value}" is not among the {setting} of the roles of "{self._caller.id}" '
            f'({", ".join(allowed) or "none"}); see "roles" in {SETTINGS_FILE}'
        )


def check_address(url: str, allowed_hosts: Sequence[str]) -> list[str]:
    """The public IP addresses of a URL's host, or none if the settings allow that host."""
    try:
        parsed = urlsplit(url)
        host, port = parsed.hostname or "", parsed.port or {"http": 80}.get(parsed.scheme, 443)
    except ValueError as error:
        raise SkillError("INVALID_PARAMS", f"this is not a valid address: {error}") from None
    # Browsers read a backslash as a slash, and would reach another host than the checked one.
    if parsed.scheme not in ("http", "https") or not host or "\\" in parsed.netloc:
        raise _create_denial("this caller may only use http and https addresses")
    if any(fnmatch.filter([host, f"{host}:{port}"], pattern) for pattern in allowed_hosts):
        return []
    try:
        records = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise SkillError("UNAVAILABLE", f'the host "{host}" cannot be found') from None
    addresses = list(dict.fromkeys(str(record[4][0]) for record in records))
    if not all(map(_is_public, addresses)):
        raise _create_denial(
            f'"{host}" is not a public address; to let this caller reach it, add it to '
            f'"allow: hosts:" in {SETTINGS_FILE}'
        )
    return addresses


def _is_public(text: str) -> bool:
    address = ipaddress.ip_address(text)
    if isinstance(address, ipaddress.IPv6Address):
        translated = ipaddress.IPv4Address(int(address) % 2**32) if address in _NAT64 else None
        address = address.ipv4_mapped or address.sixtofour or translated or address
    return address.is_global and not address.is_multicast and not address.is_reserved
