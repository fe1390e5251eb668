"""The workflows and skills that a client may call. Every method may block on file I/O."""

from __future__ import annotations

from collections.abc import Sequence
from fnmatch import fnmatchcase

from skillway.authoring.context import Caller
from skillway.authoring.signature import Signature
from skillway.common.errors import UsageError
from skillway.engine import Engine
from skillway.registry.tools import get_tool_name, resolve_tool


class Toolset:
    """`patterns` filter the names. Raises UsageError for a pattern that matches none."""

    def __init__(self, engine: Engine, patterns: Sequence[str] = ()) -> None:
        self._engine, self._patterns = engine, patterns
        #: For each caller, the skill name by tool name, as of its last listing.
        self._names: dict[Caller, dict[str, str]] = {}
        names = [signature.name for signature in engine.catalogue()] if patterns else []
        for pattern in patterns:
            if not any(fnmatchcase(name, pattern) for name in names):
                # `signature` raises a more specific error for a misspelt name or an invalid file.
                if pattern.isidentifier():
                    canonical_name = engine.signature(pattern).name
                    raise UsageError(f'"{pattern}" is an alias; write "{canonical_name}"')
                raise UsageError(f'no skill or workflow matches "{pattern}"', "NOT_FOUND")

    def _is_included(self, signature: Signature) -> bool:
        return not self._patterns or any(fnmatchcase(signature.name, p) for p in self._patterns)

    def list_signatures(self, caller: Caller) -> list[Signature]:
        """List workflows first, since some clients truncate a long list."""
        signatures = list(filter(self._is_included, self._engine.catalogue(caller)))
        self._names[caller] = {
            name: signature.name
            for signature in signatures
            for name in (signature.name, get_tool_name(signature))
        }
        return sorted(signatures, key=lambda signature: signature.kind != "workflow")

    def resolve_tool_call(self, tool: str, caller: Caller) -> Signature:
        """Return the current signature. Raises `UNKNOWN_SKILL`, or UsageError if it is invalid."""
        # Pass the engine only names from the catalogue, never a client's raw text.
        if name := self._names.get(caller, {}).get(tool):
            try:
                return self._engine.signature(name, caller)
            except UsageError as error:
                if error.code != "NOT_FOUND":
                    raise
        return resolve_tool(tool, self.list_signatures(caller))

    def search_tools(self, query: str, limit: int, caller: Caller) -> list[Signature]:
        count = len(self._engine.catalogue()) if self._patterns else limit
        matches = self._engine.find(query, count, caller=caller)
        return list(filter(self._is_included, matches))[:limit]
