"""Reads an MCP server's list of tools, page by page, and leaves out the invalid ones."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import lru_cache
from typing import Any

from mcp import Client, MCPError, types
from mcp.client import MCPMessage, SendNext

from everloop.domain import jsontext, offload
from everloop.domain.jsontext import Json
from everloop.domain.log import log
from everloop.domain.text import clean, shorten
from everloop.tools.mcp.errors import NotRun
from everloop.tools.mcp.listing import MAX_DESCRIPTION_CHARS, MAX_TOOLS, ListedTool, validate_listed_tool

_MAX_PAGES = 200


class ToolListReader:
    """Reads the tools of one server. The client must have `drop_invalid_tools` as a middleware."""

    def __init__(self, server_name: str) -> None:
        self._log = log.bind(server=server_name)
        # Validating a schema takes milliseconds, and most lists never change.
        self._validate_cached = lru_cache(MAX_TOOLS)(self._validate)

    async def read(self, client: Client) -> list[ListedTool]:
        """Return the tools of every page, sorted by name. Raise NotRun if there are too many tools or pages."""
        found: dict[str, ListedTool] = {}
        instructions = clean((client.instructions or "").strip()[:MAX_DESCRIPTION_CHARS])
        async with aclosing(_pages(client)) as pages:
            async for page in pages:
                for tool in page.tools:
                    read_only = bool(tool.annotations and tool.annotations.read_only_hint)
                    description = clean(tool.description or "")
                    listed = ListedTool(tool.name, description, tool.input_schema, read_only, instructions)
                    found.setdefault(tool.name, listed)
                if len(found) > MAX_TOOLS:
                    raise NotRun(f"It lists more than {MAX_TOOLS} tools")
        # A server's order may vary, and a prompt that varies misses the provider's cache.
        return [found[name] for name in sorted(found)]

    async def drop_invalid_tools(self, message: MCPMessage[Any], send: SendNext) -> Json:
        """Log and remove the invalid tools in a `tools/list` response. One would make the SDK reject the whole page."""
        response = await send(message)
        if message.method != "tools/list" or not isinstance(entries := response.get("tools"), list):
            return response
        if len(entries) > MAX_TOOLS:
            raise NotRun(f"It lists more than {MAX_TOOLS} tools")
        valid = await offload.in_thread(
            lambda: [tool for entry in entries if (tool := self._validate_cached(jsontext.dump(entry)))]
        )
        return response | {"tools": valid}

    def _validate(self, entry_json: str) -> Json | None:
        try:
            return validate_listed_tool(jsontext.parse(entry_json))
        except ValueError as error:
            self._log.warning("MCP tool left out", tool=shorten(entry_json, 120), cause=str(error))
            return None


async def _pages(client: Client) -> AsyncGenerator[types.ListToolsResult, None]:
    """Yield each page of the list.

    The protocol says that an empty cursor is a cursor, but some servers end their list with one. When such a server
    is asked to go on, it starts again or refuses.
    """
    first = page = await client.list_tools()
    for _ in range(_MAX_PAGES):
        yield page
        if (cursor := page.next_cursor) is None:
            return
        try:
            page = await client.list_tools(cursor=cursor)
        except MCPError as error:
            if cursor == "" and error.code == types.INVALID_PARAMS:
                return
            raise
        has_nothing_new = _names(page) <= _names(first) and page.next_cursor in ("", first.next_cursor)
        if cursor == "" and has_nothing_new:
            return
    raise NotRun(f"Its list of tools goes on past {_MAX_PAGES} pages")


def _names(page: types.ListToolsResult) -> set[str]:
    return {tool.name for tool in page.tools}
