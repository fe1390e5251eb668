"""An MCP server built on the official SDK, with edge-case tools. It logs starts and calls.

With a port argument it serves HTTP. `extra.json` adds tools. It exits at startup if a file named
`down` exists.
"""

import base64
import json
import os
import sys
import time
from pathlib import Path

if Path("down").exists():
    sys.exit(f"startup failed with key {os.environ.get('SHOP_KEY')}")

import anyio
from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server

STRING_SCHEMA = {"type": "string"}


def build_object_schema(*required, **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


TOOLS = [
    {
        "name": "get-price",
        "description": "The price of a part.",
        "input_schema": build_object_schema("part", part=STRING_SCHEMA, count={"type": "integer"}),
        "output_schema": build_object_schema("total", total={"type": "number"}),
        "annotations": {"read_only_hint": True},
    },
    {"name": "echo", "input_schema": {"type": "object"}},
    {"name": "order", "input_schema": build_object_schema(end=STRING_SCHEMA)},
    {"name": "photo", "input_schema": build_object_schema(path=STRING_SCHEMA)},
]
if Path("extra.json").exists():
    TOOLS += json.loads(Path("extra.json").read_text())


def record_call(line):
    with Path("calls.log").open("a") as log:
        log.write(f"{line}\n")


def build_text_result(text, **options):
    return types.CallToolResult(content=[types.TextContent(text=text)], **options)


async def list_tools(request, params):
    start = int(params.cursor) if params and params.cursor else 0
    next_cursor = str(start + 3) if start + 3 < len(TOOLS) else None
    page = [types.Tool(**tool) for tool in TOOLS[start : start + 3]]
    return types.ListToolsResult(tools=page, next_cursor=next_cursor)


async def call_tool(request, params):
    arguments = params.arguments or {}
    if params.name == "get-price":
        total = "not a number" if arguments["part"] == "gold" else 2.5 * arguments.get("count", 1)
        return build_text_result("priced", structured_content={"total": total})
    if params.name == "photo":
        image = types.ImageContent(data=base64.b64encode(b"PNG").decode(), mime_type="image/png")
        link = types.ResourceLink(name="more", uri="shop://photos")
        return types.CallToolResult(content=[types.TextContent(text="a bolt"), image, link])
    if params.name == "order":
        record_call("order")
        if arguments.get("end") == "die":
            os._exit(1)
        if arguments.get("end") == "freeze":
            time.sleep(60)
        if arguments.get("end") == "hang":
            await request.session.report_progress(1, 4, "packing")
            await anyio.sleep_forever()
        return (
            build_text_result("out of stock", is_error=True)
            if arguments.get("end")
            else build_text_result("ordered")
        )
    echoed = {"arguments": arguments, "pid": os.getpid(), "key": os.environ.get("SHOP_KEY")}
    return build_text_result(
        params.name, structured_content=echoed | {"other": os.environ.get("OTHER_KEY")}
    )


async def serve_stdio():
    async with stdio_server() as (read_stream, write_stream):
        await server.run(read_stream, write_stream, server.create_initialization_options())


async def serve_legacy_protocol(scope, receive, send):
    """Emulate a session-based server that predates the stateless protocol."""
    if dict(scope.get("headers", ())).get(b"mcp-protocol-version", b"") >= b"2026":
        await send({"type": "http.response.start", "status": 400, "headers": []})
        return await send({"type": "http.response.body"})
    return await app(scope, receive, send)


server = Server("shop", on_list_tools=list_tools, on_call_tool=call_tool)
if sys.argv[1:]:
    import socket

    import uvicorn

    app, listener = (
        server.streamable_http_app(),
        socket.create_server(("127.0.0.1", int(sys.argv[1]))),
    )
    print(listener.getsockname()[1], flush=True)
    uvicorn.Server(uvicorn.Config(serve_legacy_protocol, log_level="critical")).run([listener])
else:
    record_call("start")
    print("a banner that is not JSON", flush=True)
    anyio.run(serve_stdio)
