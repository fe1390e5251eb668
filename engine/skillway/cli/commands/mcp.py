from __future__ import annotations

import argparse
import asyncio
from functools import partial

from skillway.cli.options import Argument, Flag, RepeatedOption, validate_roles
from skillway.cli.output import get_result_stream, print_json, print_note, print_result, print_table
from skillway.common.errors import UsageError
from skillway.engine import Engine
from skillway.language.findings import Finding, WorkflowError
from skillway.mcp_server.toolset import Toolset
from skillway.registry.mcp_client.entries import load_mcp_entries
from skillway.registry.mcp_client.remote import require_sdk
from skillway.settings.model import SETTINGS_FILE

_DEFAULT_HOST, _DEFAULT_PORT = "127.0.0.1", 8322

ARGUMENTS = [
    Argument(
        "names", nargs="*", metavar="NAME", help="offer only these; patterns such as 'pdf_*' work"
    ),
    Argument(
        "--tools",
        choices=("auto", "each", "search"),
        default="auto",
        help="a tool for each name, or find and run (default: by the catalogue's size)",
    ),
    RepeatedOption("--role", help="give the client a role from the settings"),
    Flag("--http", help="serve streamable HTTP, not stdio"),
    Argument("--host", help=f"for HTTP; default: {_DEFAULT_HOST}"),
    Argument("--port", type=int, help=f"for HTTP; default: {_DEFAULT_PORT}; 0 takes a free one"),
    Flag(
        "--refresh", help="serve nothing; ask the MCP servers in the settings for their tools again"
    ),
]


def run_command(arguments: argparse.Namespace, engine: Engine) -> None:
    require_sdk()
    if arguments.refresh:
        _refresh_tools(arguments, engine)
        return
    validate_roles(arguments, engine)
    if not arguments.http and (arguments.host or arguments.port is not None):
        raise UsageError("--host and --port go with --http", "USAGE")
    toolset = Toolset(engine, arguments.names)

    from skillway.mcp_server.transports import serve_http, serve_stdio

    if arguments.http:
        port = _DEFAULT_PORT if arguments.port is None else arguments.port
        address = arguments.host or _DEFAULT_HOST, port
        on_ready = partial(_print_endpoint, arguments.json)
        asyncio.run(serve_http(engine, toolset, arguments.tools, arguments.role, address, on_ready))
    else:
        print_note(f"Serving {engine.directory} to the MCP client on stdin and stdout.", "dim")
        stdout = get_result_stream()
        asyncio.run(serve_stdio(engine, toolset, arguments.tools, arguments.role, stdout))


def _print_endpoint(as_json: bool, url: str, token: str | None) -> None:
    if as_json:
        print_json({"url": url, "token": token})
    else:
        print_result(f"{url}\nAuthorization: Bearer {token or '$SKILLWAY_TOKEN'}")


def _refresh_tools(arguments: argparse.Namespace, engine: Engine) -> None:
    if not engine.settings.mcp:
        raise UsageError(f'{SETTINGS_FILE} names no server under "mcp"', "NOT_CONFIGURED")
    entries = load_mcp_entries(engine.settings, refresh=True)
    if findings := [entry.content for entry in entries if isinstance(entry.content, Finding)]:
        raise WorkflowError(list(dict.fromkeys(findings)), "UNAVAILABLE")
    signatures = [engine.signature(entry.name) for entry in entries]
    if arguments.json:
        print_json([signature.to_dict() for signature in signatures])
    else:
        print_table((s.name, s.effect, " ".join(s.description.split())) for s in signatures)
