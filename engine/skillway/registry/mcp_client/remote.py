"""A configured MCP server."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from skillway.common.errors import SkillError
from skillway.common.values import map_strings
from skillway.language.document import MappingNode
from skillway.settings.model import McpServer, McpTool, SecretRef, Settings

#: Passes the chain of parent clients to a spawned server, to detect one that starts itself.
_CLIENTS_VARIABLE = "SKILLWAY_MCP_CLIENTS"
_ENDPOINT_KEYS = ("command", "args", "env", "cwd", "url", "headers")


def require_sdk() -> None:
    if find_spec("mcp") is None:
        raise SkillError("NOT_CONFIGURED", 'MCP needs its SDK; run: pip install "skillway[mcp]"')


@dataclass
class RemoteServer:
    name: str
    config: McpServer
    settings: Settings

    @property
    def label(self) -> str:
        return f'the MCP server "{self.name}"'

    @cached_property
    def line(self) -> int:
        """The line of the server's key in the settings file."""
        node = self.settings.document
        servers = node.values["mcp"] if isinstance(node, MappingNode) else None
        return servers.key_locations[self.name].line + 1 if isinstance(servers, MappingNode) else 1

    @property
    def working_directory(self) -> Path:
        return self.settings.directory / Path(self.config.cwd).expanduser()

    def build_endpoint(self, render: Callable[[SecretRef], str]) -> dict[str, Any]:
        """Return the connection parameters that are set, with `render` applied to their text."""
        fields = vars(self.config) | {"args": list(self.config.args)}
        return {k: map_strings(fields[k], render, SecretRef) for k in _ENDPOINT_KEYS if fields[k]}

    def resolve_endpoint(self) -> dict[str, Any]:
        """Resolve the secrets. Raises `NOT_CONFIGURED` if a connection cannot be attempted."""
        require_sdk()
        endpoint = self.build_endpoint(self.settings.resolve_secret)
        for name, value in (endpoint.get("env") or endpoint.get("headers") or {}).items():
            self.settings.secrets.register(name, value)
        if "url" not in endpoint:
            clients = json.loads(os.environ.get(_CLIENTS_VARIABLE, "[]"))
            if (client := [str(self.settings.directory), self.name]) in clients:
                message = f"{self.label} starts itself; give its command another --project"
                raise SkillError("NOT_CONFIGURED", message)
            endpoint.setdefault("env", {})[_CLIENTS_VARIABLE] = json.dumps([*clients, client])
        return endpoint

    def includes_tool(self, tool: str) -> bool:
        return any(fnmatchcase(tool, pattern) for pattern in self.config.only)

    def get_skill_name(self, tool: str) -> str:
        identifier = "".join(char if f"_{char}".isidentifier() else "_" for char in tool)
        return self.config.tools.get(tool, McpTool()).name or f"{self.name}_{identifier}"
