"""Caches a server's tool list, so that commands need not start it and work while it is down."""

from __future__ import annotations

import json
import time
from contextlib import suppress
from hashlib import sha256
from typing import Any

from skillway.registry.index import write_cache_file
from skillway.registry.mcp_client.remote import RemoteServer
from skillway.registry.mcp_client.schemas import ListedTool, adapt_tool

_FORMAT_VERSION = 1
_TTL_SECONDS = 24 * 3600


class ToolCache:
    """If `persist` is false, nothing is written to the project."""

    def __init__(self, server: RemoteServer, *, persist: bool) -> None:
        self._server, self._persist = server, persist
        self._path = server.settings.directory / ".skillway" / "mcp" / f"{server.name}.json"
        self._record: dict[str, Any] = {}
        with suppress(OSError, ValueError, KeyError, TypeError):
            record = json.loads(self._path.read_bytes())
            if record["format"] == _FORMAT_VERSION:
                self._record = record

    @property
    def tools(self) -> list[ListedTool] | None:
        return self._record.get("tools")

    @property
    def is_fresh(self) -> bool:
        age: float = time.time() - self._record.get("asked", 0)
        return 0 <= age < _TTL_SECONDS and self._fingerprint_server() == self._record.get("source")

    def _fingerprint_server(self) -> str:
        """Hash the server's endpoint and the mtime of each file that its command names."""
        endpoint, mtimes = self._server.build_endpoint(lambda reference: reference.text), []
        for argument in (endpoint.get("command", ""), *endpoint.get("args", ())):
            with suppress(OSError, ValueError):
                if (path := self._server.working_directory / argument).is_file():
                    mtimes.append(path.stat().st_mtime_ns)
        return _compute_digest([endpoint, mtimes])

    def update_tools(self, tools: list[dict[str, Any]]) -> None:
        digest = _compute_digest(tools)
        if digest != self._record.get("digest"):
            mask_data = self._server.settings.secrets.mask_data
            adapted = [adapt_tool(mask_data(tool) | {"name": tool["name"]}) for tool in tools]
            self._record = {"digest": digest, "tools": adapted}
        self.record_fetch()

    def record_fetch(self) -> None:
        """Restart the TTL after a fetch, whether or not it succeeded."""
        source = self._fingerprint_server()
        self._record |= {"format": _FORMAT_VERSION, "asked": time.time(), "source": source}
        if self._persist:
            write_cache_file(self._path, json.dumps(self._record))


def _compute_digest(value: Any) -> str:
    return sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
