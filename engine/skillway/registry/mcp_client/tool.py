"""Wraps an MCP tool as a skill."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any

from skillway.authoring.binding import Binding
from skillway.authoring.skill import Skill, SkillDeclaration
from skillway.common.errors import SkillError, UsageError, suggest_name
from skillway.common.schemas import as_schema
from skillway.registry.mcp_client.remote import RemoteServer
from skillway.registry.mcp_client.results import TOOL_FAILED, ToolFailure, convert_result
from skillway.registry.mcp_client.schemas import ListedTool, add_guard
from skillway.registry.mcp_client.tool_cache import ToolCache
from skillway.registry.mcp_client.wire import escape_surrogates
from skillway.settings.model import McpTool

if TYPE_CHECKING:
    from skillway.registry.mcp_client.connection import Connection

#: Not an identifier, so that it cannot collide with a parameter of the tool.
_CONTEXT_KEY = "\0context"
#: The fraction of a call's timeout allowed for reconnecting. It must fail before the executor's
#: timeout, which would give a `once` call an unknown outcome although it was never sent.
_RECONNECT_TIMEOUT_RATIO = 0.8


class ConnectionProvider:
    """Lazily creates the connection that a server's tools share."""

    def __init__(self, server: RemoteServer, cache: ToolCache) -> None:
        self.server, self._cache = server, cache
        self._connection: Connection | None = None

    async def get_connection(self) -> Connection:
        if self._connection is None:
            self.server.resolve_endpoint()
            # Importing the SDK takes most of a second, and must not block the event loop.
            module = await asyncio.to_thread(import_module, f"{__package__}.connection")
            self._connection = self._connection or module.Connection(self.server, self._cache)
        return self._connection


@dataclass(eq=False, repr=False)
class _ToolSkill(Skill):
    provider: ConnectionProvider
    tool: ListedTool
    connect_timeout: float
    #: Whether an error reported by the tool implies that it had no side effect.
    is_atomic: bool

    async def initialize(self) -> None:
        await (await self.provider.get_connection()).open()

    async def shutdown(self) -> None:
        await (await self.provider.get_connection()).aclose()

    async def health_check(self) -> bool:
        return await (await self.provider.get_connection()).is_responsive()

    async def execute(self, /, **arguments: Any) -> Any:
        context, connection = (arguments.pop(_CONTEXT_KEY), await self.provider.get_connection())
        if escape_surrogates(arguments) != arguments:
            raise SkillError("INVALID_PARAMS", "MCP cannot carry text that is not valid Unicode")
        tool, timeout = self.tool, self.connect_timeout
        try:
            result = await connection.call_tool(tool["name"], arguments, context, timeout)
            return convert_result(result, tool["form"], self.provider.server.label, context)
        except ToolFailure as failure:
            if self.is_atomic and failure.code != "OUTCOME_UNKNOWN":
                raise SkillError(failure.code, failure.message) from None
            raise


class ToolDeclaration(SkillDeclaration):
    """Unlike `Skill.from_schema`, it passes the context and does not revalidate the schemas."""

    def __init__(self, provider: ConnectionProvider, tool: ListedTool) -> None:
        server = provider.server
        overrides = server.config.tools.get(tool["name"], McpTool())
        # Only settings apply: a server's own annotations of its effects are not trusted.
        config = vars(server.config) | {k: v for k, v in vars(overrides).items() if v is not None}
        options = {key: config[key] for key in ("effect", "timeout", "permissions")} | {
            "name": server.get_skill_name(tool["name"]),
            "description": tool["description"],
            "domain": server.name,
            "errors": [TOOL_FAILED],
            "preflight": server.resolve_endpoint,
        }
        connect_timeout = config["timeout"] * _RECONNECT_TIMEOUT_RATIO
        super().__init__(_ToolSkill(provider, tool, connect_timeout, config["atomic"]), options)
        self._tool, self._guards = tool, overrides.guards

    @cached_property
    def binding(self) -> Binding:
        inputs = self._tool["input_schema"]
        fields = dict(inputs.get("properties", {}))
        for name, guard in self._guards.items():
            if name not in fields:
                hint = suggest_name(name, fields)
                message = f'{self.name} has no parameter "{name}" to guard{hint}'
                raise UsageError(message, "INVALID_SETTINGS")
            fields[name] = add_guard(as_schema(fields[name]), guard)
        outputs = self._tool["output_schema"]
        return Binding(inputs | {"properties": fields}, outputs, context_parameter=_CONTEXT_KEY)
