"""Turns an `mcp` entry in an agent's spec into tools that the agent can call."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import urlsplit

from everloop.config import StdioServer
from everloop.domain.agent import McpToolSpec
from everloop.domain.call import Result
from everloop.domain.session import Session
from everloop.domain.text import shorten
from everloop.tools.http import header_value
from everloop.tools.mcp.endpoint import Endpoint
from everloop.tools.mcp.errors import NotRun, ServerError, SessionLost
from everloop.tools.mcp.listing import ListedTool, offered_name
from everloop.tools.mcp.pool import ConnectionPool
from everloop.tools.outbound import OutboundClient
from everloop.tools.request_secrets import RequestSecrets, SecretsMissing
from everloop.tools.tool import Invocation, NoSuchTool, Tool

if TYPE_CHECKING:
    from everloop.tools.mcp.connection import Connection

T = TypeVar("T")


class McpServers:
    """Lists and calls the tools of MCP servers, over pooled HTTP or stdio connections."""

    def __init__(
        self,
        outbound: OutboundClient,
        stdio_servers: dict[str, StdioServer],
        max_connections: int = 256,
        idle_seconds: float = 600,
        http_wait_seconds: float = 5,
    ) -> None:
        self._outbound = outbound
        self._stdio_servers = stdio_servers
        self._pool = ConnectionPool(max_connections, idle_seconds)
        self._http_wait_seconds = http_wait_seconds
        self._connection_class: type[Connection] | None = None

    @property
    def stdio_names(self) -> list[str]:
        return list(self._stdio_servers)

    async def close(self) -> None:
        await self._pool.close()

    def check(self, spec: McpToolSpec) -> None:
        """Raise NoSuchTool if the spec names an unknown stdio server, or gives headers to one.

        No server is contacted.
        """
        if spec.url is None and spec.name not in self._stdio_servers:
            known = ", ".join(self._stdio_servers) or "none"
            raise NoSuchTool(f"give a url, or the name of one of the mcp_servers in everloop.toml; there are: {known}")
        if spec.url is None and (spec.headers or spec.credential):
            raise NoSuchTool("a stdio server takes no headers or credential; give it env in everloop.toml")

    async def tools(self, spec: McpToolSpec, request_secrets: RequestSecrets, session: Session) -> list[Tool]:
        """Ask the server for its tools, and return those that the spec selects. Raise NoSuchTool if that fails."""
        self.check(spec)
        try:
            listed = await self._request(spec, request_secrets, session, lambda connection: connection.tools())
        except ServerError as error:
            raise NoSuchTool(f"the MCP server failed. {error}{_transport_advice(spec, error)}") from None
        return [self._build_tool(spec, request_secrets, tool) for tool in _select_tools(spec, listed)]

    def _build_tool(self, spec: McpToolSpec, request_secrets: RequestSecrets, listed: ListedTool) -> Tool:
        trusted = spec.url is None if spec.trust_hints is None else spec.trust_hints
        read_only = trusted and listed.claims_read_only if spec.read_only is None else spec.read_only
        name = offered_name(spec.name, listed.name)
        attaches = not {name, listed.name}.isdisjoint(spec.attach) if isinstance(spec.attach, list) else spec.attach

        async def run(call: Invocation) -> Result:
            files = call.files if attaches else None
            try:
                return await self._request(
                    spec,
                    request_secrets,
                    call.session,
                    lambda connection: connection.call(listed.name, call.arguments, files),
                )
            except NotRun as error:
                return Result.error(f"The MCP server {spec.name} did not run the call. {error}.")
            except ServerError as error:
                return Result.interrupted(f"The MCP server {spec.name} gave no result. {error}.", read_only)

        heading = f"The MCP server {spec.name} says this about its tools, whose names start with {spec.name}_:\n"
        guidance = heading + listed.server_instructions if listed.server_instructions else None
        return Tool(name, listed.description, listed.parameters, run, read_only=read_only, guidance=guidance)

    async def _request(
        self,
        spec: McpToolSpec,
        request_secrets: RequestSecrets,
        session: Session,
        request: Callable[["Connection"], Awaitable[T]],
    ) -> T:
        """Run `request` on a pooled connection. If the server has lost its session, retry once on a new one."""
        if self._connection_class is None:
            # The SDK takes most of a second to import.
            self._connection_class = (
                await asyncio.to_thread(import_module, "everloop.tools.mcp.connection")
            ).Connection
        key: Endpoint | str = spec.name
        if spec.url is None:
            program = self._stdio_servers[spec.name]
            connect = partial(self._connection_class, spec.name, program, self._outbound, program.start_seconds)
        else:
            try:
                secrets = await request_secrets.load_for_tool(spec, session)
            except SecretsMissing as error:
                raise NotRun(str(error).removesuffix(".")) from None
            headers = {name.lower(): value for name, value in secrets.headers.items()}
            headers["everloop-tenant"] = header_value(session.tenant_id)
            key = Endpoint(session.tenant_id, secrets.url, frozenset(headers.items()))
            connect = partial(self._connection_class, spec.name, key, self._outbound, self._http_wait_seconds)
        try:
            with self._pool.lease(key, connect) as connection:
                return await request(connection)
        except SessionLost:
            with self._pool.lease(key, connect) as connection:
                return await request(connection)


def _transport_advice(spec: McpToolSpec, error: ServerError) -> str:
    """Say what to change if the server seems to speak only HTTP+SSE, which refuses or ignores a POST to its address."""
    if spec.url and (str(error).startswith("HTTP 405") or urlsplit(spec.url).path.rstrip("/").endswith("/sse")):
        return (
            ". If this is an address for the older HTTP+SSE transport, give the server's streamable HTTP address"
            " instead, which usually ends in /mcp"
        )
    return ""


def _select_tools(spec: McpToolSpec, listed: list[ListedTool]) -> list[ListedTool]:
    """Return the tools that the spec's `only` names, by the server's name for them or by ours."""
    if spec.only is None:
        return listed
    wanted = set(spec.only)
    chosen = [tool for tool in listed if tool.name in wanted or offered_name(spec.name, tool.name) in wanted]
    if wanted and not chosen:
        available = shorten(", ".join(tool.name for tool in listed), 500) or "none"
        raise NoSuchTool(f"the MCP server has none of the tools in `only`; it has: {available}")
    return chosen
