"""Creates the registry entries for the configured MCP servers."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing

from skillway.common.errors import SkillError, suggest_name
from skillway.registry.discovery import Entry, create_error_entry
from skillway.registry.mcp_client.remote import RemoteServer
from skillway.registry.mcp_client.tool import ConnectionProvider, ToolDeclaration
from skillway.registry.mcp_client.tool_cache import ToolCache
from skillway.settings.model import SETTINGS_FILE, Settings


def load_mcp_entries(
    settings: Settings, *, refresh: bool = False, persist: bool = True
) -> list[Entry]:
    """Return an entry for each tool, and an error entry for each server with no tool list.

    Args:
        refresh: Query every server, and report an unreachable one even if its tools are cached.
        persist: Whether to write the cache to the project.
    """
    servers = [RemoteServer(name, config, settings) for name, config in settings.mcp.items()]
    caches = [ToolCache(server, persist=persist) for server in servers]

    def refresh_if_stale(server: RemoteServer, cache: ToolCache) -> str | None:
        return None if cache.is_fresh and not refresh else asyncio.run(_fetch_tools(server, cache))

    # Use threads, so that servers start concurrently and the caller may be on an event loop.
    with ThreadPoolExecutor(max(1, len(servers))) as pool:
        errors = list(pool.map(refresh_if_stale, servers, caches))
    entries: dict[str, list[tuple[str, Entry]]] = {}
    for server, cache, error_message in zip(servers, caches, errors, strict=True):
        reported = error_message if refresh or cache.tools is None else None
        for origin, entry in _iter_entries(server, cache, reported):
            entries.setdefault(entry.name, []).append((origin, entry))
    return [entry for candidates in entries.values() for entry in _reject_collision(candidates)]


async def _fetch_tools(server: RemoteServer, cache: ToolCache) -> str | None:
    """Update `cache` from the server. Return an error message on failure."""
    try:
        async with aclosing(await ConnectionProvider(server, cache).get_connection()) as connection:
            await connection.open()
    except SkillError as error:
        if cache.tools is not None:
            cache.record_fetch()
        names_server = server.label in error.message
        return error.message if names_server else f"{server.label} cannot be used: {error.message}"
    return None


def _iter_entries(
    server: RemoteServer, cache: ToolCache, error_message: str | None
) -> Iterator[tuple[str, Entry]]:
    """Yield each entry with a label for its tool, which is empty for an error entry."""
    provider = ConnectionProvider(server, cache)
    tools = {tool["name"]: tool for tool in cache.tools or ()}
    if error_message:
        yield "", _create_server_error("", server.line, error_message)
    for name in filter(server.includes_tool, tools):
        declaration = ToolDeclaration(provider, tools[name])
        entry = Entry(server.get_skill_name(name), SETTINGS_FILE, server.line, declaration)
        yield f'"{name}" of {server.name}', entry
    for name in server.config.tools:
        if name not in tools and cache.tools is not None:
            message = f'{server.label} has no tool "{name}"{suggest_name(name, tools)}'
            yield "", _create_server_error(server.get_skill_name(name), server.line, message)


def _reject_collision(candidates: list[tuple[str, Entry]]) -> list[Entry]:
    """Make a shared name an error, or a server's update could change which tool a step calls."""
    origins, first = [origin for origin, _ in candidates if origin], candidates[0][1]
    if len(origins) < 2:
        return [entry for _, entry in candidates]
    hint = 'give one a "name" under "tools"'
    message = f'the MCP tools {" and ".join(origins)} would share the name "{first.name}"; {hint}'
    return [_create_server_error(first.name, first.line, message)]


def _create_server_error(name: str, line: int, message: str) -> Entry:
    return create_error_entry(name, SETTINGS_FILE, line, "mcp-server", message)
