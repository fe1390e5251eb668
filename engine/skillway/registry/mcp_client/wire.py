"""Makes values serializable by the MCP SDK, for both the client and the server."""

from __future__ import annotations

from typing import Any

from skillway.common.values import map_strings


def escape_surrogates(value: Any) -> Any:
    """Return a copy of `value` with lone surrogates escaped, since one would close the connection.

    They come from file names and other bytes that are not valid UTF-8.
    """
    return map_strings(value, lambda text: text.encode(errors="backslashreplace").decode())
