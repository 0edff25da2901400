"""Lets agents use the tools of MCP servers.

`servers` is the entry point. It borrows a `connection` from the `pool` for each request. The MCP SDK is slow to import,
so the modules that need it (`connection` and those that it imports) are loaded on the first request.
"""

from everloop.tools.mcp.servers import McpServers

__all__ = ["McpServers"]
