"""A real MCP server, on the official SDK.

    python mcp_server.py FOLDER         over stdio
    python mcp_server.py FOLDER PORT    over HTTP: /mcp speaks every protocol version, /old only those with sessions

It records what happens in FOLDER/journal, which outlives it.
"""

import json
import os
import socket
import sys
from pathlib import Path

import anyio
import uvicorn
from mcp import MCPError, types
from mcp.server import MCPServer, Server
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ToolsListChanged
from starlette.responses import PlainTextResponse, RedirectResponse

FOLDER = Path(sys.argv[1])
OBJECT = {"type": "object"}
LONG = "very_" * 20
PAGE = 5

bus = InMemorySubscriptionBus()
arrived = []
tools = [
    *({"name": name, "inputSchema": OBJECT} for name in ("act", "hold", "die", "grow", "give", "refuse")),
    *({"name": name, "inputSchema": OBJECT} for name in ("files.read", "files/read", "files_read", LONG, f"{LONG}2")),
    {"name": "meet", "inputSchema": OBJECT, "annotations": {"readOnlyHint": True}},
    {"name": "bad_type", "inputSchema": OBJECT | {"properties": {"a": {"type": "strnig"}}}},
    {"name": "bad_ref", "inputSchema": OBJECT | {"properties": {"a": {"$ref": "#/$defs/absent"}}}},
]


def record(event, **details):
    with (FOLDER / "journal").open("a") as journal:
        journal.write(json.dumps({"event": event, "pid": os.getpid(), **details}) + "\n")


async def list_tools(context, params):
    start = int(params.cursor) if params and params.cursor else 0
    record("list")
    more = str(start + PAGE) if start + PAGE < len(tools) else None
    return types.ListToolsResult.model_validate({"tools": tools[start : start + PAGE], "nextCursor": more})


async def call_tool(context, params):
    given = params.arguments or {}
    headers = dict(context.request.headers) if context.request else {}
    record(params.name, tag=given.get("tag"), headers=headers, env=dict(os.environ), cwd=str(Path.cwd()))
    match params.name:
        case "hold":
            try:
                await anyio.sleep_forever()
            finally:
                record("cancelled", tag=given.get("tag"))
        case "die":
            os._exit(1)
        case "meet":
            arrived.append(given["tag"])
            while arrived.count(given["tag"]) < 2:  # noqa: ASYNC110
                await anyio.sleep(0.01)
        case "grow":
            tools.append({"name": given["tag"], "inputSchema": OBJECT})
            await bus.publish(ToolsListChanged())
            if context.protocol_version < "2026":
                await context.session.send_tool_list_changed()
        case "give":
            padding = [{"type": "text", "text": "x" * given["size"]}] if "size" in given else []
            return types.CallToolResult.model_validate({"content": padding} | given.get("result", {}))
        case "refuse":
            raise MCPError(given["code"], "Not today")
    return types.CallToolResult(content=[types.TextContent(text=f"ran {params.name}")])


server = Server(
    "test",
    instructions="Act before you meet.",
    on_list_tools=list_tools,
    on_call_tool=call_tool,
    on_subscriptions_listen=ListenHandler(bus),
)


def with_other_paths(app):
    older = MCPServer("older").sse_app()

    async def route(scope, receive, send):
        if scope["type"] != "http":
            return await app(scope, receive, send)
        headers, path = dict(scope["headers"]), scope["path"]
        if scope["method"] == "DELETE":
            record("session ended", user=headers.get(b"x-user", b"").decode())
        if path == "/old" and headers.get(b"mcp-protocol-version", b"") >= b"2026":
            return await PlainTextResponse("Unsupported protocol version", 400)(scope, receive, send)
        if path == "/sse":
            return await older(scope, receive, send)
        if path == "/moved":
            return await RedirectResponse(scope["query_string"].decode(), 307)(scope, receive, send)
        if path == "/locked":
            return await PlainTextResponse("Bad token", 401)(scope, receive, send)
        if path == "/gateway" and headers.get(b"mcp-method") == b"tools/call":
            return await PlainTextResponse("No luck", int(scope["query_string"]))(scope, receive, send)
        return await app(scope | {"path": "/mcp"}, receive, send)

    return route


async def over_stdio():
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


if len(sys.argv) == 2:
    anyio.run(over_stdio)
else:
    listener = socket.create_server(("127.0.0.1", int(sys.argv[2])), reuse_port=True)
    print("listening", flush=True)
    uvicorn.Server(uvicorn.Config(with_other_paths(server.streamable_http_app()), log_level="error")).run([listener])
