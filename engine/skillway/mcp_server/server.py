"""The MCP request handlers, shared by both transports."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from importlib.metadata import version
from typing import Any, Literal, TypeAlias

from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext

from skillway.authoring.context import Caller
from skillway.common.errors import SkillError, StoreError, UsageError
from skillway.common.values import JsonObject
from skillway.engine import Engine
from skillway.mcp_server.definitions import (
    FIND_TOOL,
    RUN_TOOL,
    STATUS_TOOL,
    build_tool_definition,
    serialize_match,
)
from skillway.mcp_server.files import build_links, check_owner, read_resource
from skillway.mcp_server.replies import build_data_reply, build_run_reply
from skillway.mcp_server.runs import RunManager
from skillway.mcp_server.toolset import Toolset
from skillway.registry.tools import parse_tool_arguments
from skillway.runs.result import Result, create_rejected_result

Request: TypeAlias = ServerRequestContext[Any, Any]
#: `each` lists a tool per name, `search` lists `find` and `run`, and `auto` chooses by count.
ListingMode: TypeAlias = Literal["each", "search", "auto"]

#: Model APIs accept at most 128 tools, and a client has other servers' tools too.
MAX_LISTED_TOOLS = 100
_MIN_VERSION_WITH_LINKS = "2025-06-18"
_INSTRUCTIONS = (
    "Each call is a run of a workflow or a skill. A run whose status is `degraded` used a fallback "
    "or partial data: give the user its confidence and notes with the answer. A run that is "
    "`waiting` needs a person's decision, which you must not make for them."
)


class ToolServer:
    """`get_caller` returns the untrusted caller of a request."""

    def __init__(
        self,
        engine: Engine,
        toolset: Toolset,
        listing_mode: ListingMode,
        get_caller: Callable[[Request], Caller],
    ) -> None:
        self._engine, self._toolset, self._listing_mode = engine, toolset, listing_mode
        self._get_caller, self.runs = get_caller, RunManager(engine)
        #: For each caller, whether its last listing had `find` and `run`.
        self._uses_search: dict[Caller, bool] = {}
        self.protocol: Server[Any] = Server(
            "skillway",
            version=version("skillway"),
            instructions=_INSTRUCTIONS,
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
            on_list_resources=self._list_resources,
            on_read_resource=self._read_resource,
            # No argument is sent as a header. Without this, each HTTP call lists all the tools.
            get_tool_input_schema=lambda name: None,
        )

    def _build_tools(self, caller: Caller) -> list[types.Tool]:
        signatures = [] if self._listing_mode == "search" else self._toolset.list_signatures(caller)
        exceeds_limit = self._listing_mode == "auto" and len(signatures) > MAX_LISTED_TOOLS
        self._uses_search[caller] = uses_search = exceeds_limit or self._listing_mode == "search"
        listed = [FIND_TOOL, RUN_TOOL] if uses_search else signatures
        return [build_tool_definition(signature) for signature in (*listed, STATUS_TOOL)]

    async def _list_tools(self, request: Request, params: object) -> types.ListToolsResult:
        tools = await asyncio.to_thread(self._build_tools, self._get_caller(request))
        return types.ListToolsResult(tools=tools)

    async def _call_tool(
        self, request: Request, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        caller, name, arguments = self._get_caller(request), params.name, params.arguments
        if name in (FIND_TOOL.name, RUN_TOOL.name) and caller not in self._uses_search:
            await asyncio.to_thread(self._build_tools, caller)
        uses_search = self._uses_search.get(caller, False)
        try:
            if uses_search and name == FIND_TOOL.name:
                return await self._search_tools(caller, parse_tool_arguments(FIND_TOOL, arguments))
            if name == STATUS_TOOL.name:
                run_id = parse_tool_arguments(STATUS_TOOL, arguments)["run_id"]
                await asyncio.to_thread(check_owner, self._engine, run_id, caller)
                result = await asyncio.to_thread(self._engine.result, run_id)
            else:
                if uses_search and name == RUN_TOOL.name:
                    call = parse_tool_arguments(RUN_TOOL, arguments)
                    name, arguments = call["name"], call.get("arguments")
                result = await self._run_tool(request, caller, name, arguments)
        except (SkillError, UsageError) as error:
            message = self._engine.mask(error.message)
            if error.code == "UNKNOWN_SKILL" and not (uses_search and params.name == RUN_TOOL.name):
                raise MCPError(types.INVALID_PARAMS, message) from None
            result = create_rejected_result(self._engine.mask(name)[:100], error.code, message)
        except StoreError as error:
            raise MCPError(types.INTERNAL_ERROR, self._engine.mask(str(error))) from None
        has_links = request.protocol_version >= _MIN_VERSION_WITH_LINKS
        links = build_links(self._engine, result) if has_links else []
        return build_run_reply(result, self._engine.directory, links)

    async def _search_tools(self, caller: Caller, arguments: JsonObject) -> types.CallToolResult:
        query, limit = arguments["query"], arguments.get("limit", 5)
        matches = await asyncio.to_thread(self._toolset.search_tools, query, limit, caller)
        return build_data_reply({"matches": [serialize_match(signature) for signature in matches]})

    async def _run_tool(
        self, request: Request, caller: Caller, name: str, arguments: JsonObject | None
    ) -> Result:
        signature = await asyncio.to_thread(self._toolset.resolve_tool_call, name, caller)
        wants_progress = "progress_token" in (request.meta or {})
        report = request.session.report_progress if wants_progress else None
        inputs = parse_tool_arguments(signature, arguments)
        return await self.runs.execute_run(signature.name, inputs, caller, report)

    async def _list_resources(self, request: Request, params: object) -> types.ListResourcesResult:
        """List nothing: files are accessed through the links in tool results."""
        return types.ListResourcesResult(resources=[])

    async def _read_resource(
        self, request: Request, params: types.ReadResourceRequestParams
    ) -> types.ReadResourceResult:
        caller = self._get_caller(request)
        try:
            contents = await asyncio.to_thread(read_resource, self._engine, params.uri, caller)
        except UsageError as error:
            raise MCPError(types.INVALID_PARAMS, self._engine.mask(error.message)) from None
        return types.ReadResourceResult(contents=[contents])
