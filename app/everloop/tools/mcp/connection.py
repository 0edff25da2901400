"""One open connection to an MCP server, which concurrent sends share."""

import asyncio
import math
import time
from contextlib import suppress
from importlib.metadata import version
from typing import TypeVar

import anyio
from mcp import Client, MCPError, types
from mcp.client import Transport
from mcp.client.subscriptions import SubscriptionLost

from everloop.config import StdioServer
from everloop.domain.call import Result
from everloop.domain.jsontext import Json
from everloop.domain.log import log
from everloop.tools.mcp.endpoint import Endpoint
from everloop.tools.mcp.errors import NotRun, ServerError, SessionLost
from everloop.tools.mcp.list_reader import ToolListReader
from everloop.tools.mcp.listing import ListedTool
from everloop.tools.mcp.results import classify_error, convert_result, convert_with_files
from everloop.tools.mcp.transports import http_transport, stdio_transport
from everloop.tools.outbound import OutboundClient
from everloop.tools.plugin_types import File

T = TypeVar("T")

_LIST_TTL_SECONDS = 10
_TIMEOUT_SECONDS = 60


class Connection:
    """Connects in a background task, caches the server's list of tools, and calls them."""

    def __init__(
        self, name: str, target: StdioServer | Endpoint, outbound: OutboundClient, wait_seconds: float
    ) -> None:
        """Start connecting.

        `wait_seconds` limits the wait for the connection or for the list of tools. It counts from the start of that
        attempt, so a server that hangs delays only the first callers.
        """
        self.retired = False
        """True once the connection is closed or broken, and must get no new requests."""
        self._log = log.bind(server=name)
        self._wait_seconds = wait_seconds
        self._opened_at = time.monotonic()
        self._client: asyncio.Future[Client | ServerError] = asyncio.get_running_loop().create_future()
        self._listing: asyncio.Task[list[ListedTool] | ServerError] | None = None
        self._listed_at = 0.0
        self._last_list: list[ListedTool] | None = None
        self._has_listed = asyncio.Event()
        self._list_reader = ToolListReader(name)
        self._cancel_scope = anyio.CancelScope(deadline=anyio.current_time() + _TIMEOUT_SECONDS)
        if isinstance(target, StdioServer):
            transport = stdio_transport(target, self._retire)
        else:
            transport = http_transport(outbound, target.url, dict(target.headers), self._invalidate_tools)
        self.task = asyncio.create_task(self._keep_open(transport))

    def close(self) -> None:
        """Start closing the connection. `task` ends when the MCP session or the server's process has ended."""
        self._retire()
        self._cancel_scope.cancel()

    async def tools(self) -> list[ListedTool]:
        """Return the server's tools, listing them again if the cached list is stale."""
        await self._wait_for(self._client, self._opened_at)
        if not self._listing or (self._listing.done() and time.monotonic() > self._listed_at + _LIST_TTL_SECONDS):
            self._listing, self._listed_at = asyncio.create_task(self._list_tools()), time.monotonic()
        listing = self._listing
        try:
            return await self._wait_for(listing, self._listed_at)
        except NotRun:
            # A server that is always slow to list would otherwise never be offered.
            if listing.done() or self._last_list is None:
                raise
            return self._last_list

    async def call(self, tool: str, arguments: Json, files: list[File] | None = None) -> Result:
        """Call a tool and return its result, or raise ServerError. Any files in it go to `files`, if that is given."""
        client = await self._wait_for(self._client, self._opened_at)
        try:
            response = await client.call_tool(tool, arguments)
            return convert_result(response) if files is None else convert_with_files(response, tool, files)
        except Exception as error:  # noqa: BLE001 - this is a tool's boundary
            raise self._handle_failure(error) from None

    async def _wait_for(self, attempt: asyncio.Future[T | ServerError], started_at: float) -> T:
        """Wait for an attempt that concurrent callers share. Raise NotRun if it fails or is late."""
        if not attempt.done() and (seconds_left := started_at + self._wait_seconds - time.monotonic()) > 0:
            await asyncio.wait([attempt], timeout=seconds_left)
        if not attempt.done():
            raise NotRun(f"It did not answer within {self._wait_seconds:g} seconds")
        if isinstance(outcome := attempt.result(), ServerError):
            raise (SessionLost if isinstance(outcome, SessionLost) else NotRun)(str(outcome))
        return outcome

    async def _keep_open(self, transport: Transport) -> None:
        """Keep the SDK's client open. One task must both enter and leave it, and a send's task ends too soon."""
        failure: ServerError = NotRun("The connection was closed before the server answered")
        try:
            with self._cancel_scope:
                async with Client(
                    transport,
                    client_info=types.Implementation(name="Everloop", version=version("everloop")),
                    message_handler=self._on_message,
                    middleware=[self._list_reader.drop_invalid_tools],
                    cache=None,
                    # A call that did its work must not be reported as failed for the shape of its result.
                    validate_tool_results=False,
                ) as client:
                    self._cancel_scope.deadline = math.inf
                    self._client.set_result(client)
                    await self._watch_tool_changes(client)
        except Exception as error:  # noqa: BLE001 - this is a tool's boundary
            failure = classify_error(error)
            self._log.warning("MCP connection failed", cause=str(failure))
        finally:
            self._retire()
            if not self._client.done():
                self._client.set_result(failure)

    async def _watch_tool_changes(self, client: Client) -> None:
        """Invalidate the cached tools whenever the server reports a change, until the connection closes.

        From protocol 2026-07-28, a server notifies only its subscribers. A lost subscription is made again once a
        listing shows that the server is back.
        """
        capability = client.server_capabilities.tools
        while client.session.discover_result and capability and capability.list_changed:
            with suppress(MCPError, SubscriptionLost):
                async with client.listen(tools_list_changed=True) as changes:
                    self._invalidate_tools()
                    async for _ in changes:
                        self._invalidate_tools()
                    self._invalidate_tools()
            self._has_listed.clear()
            await self._has_listed.wait()
        await anyio.sleep_forever()

    async def _on_message(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._invalidate_tools()

    async def _list_tools(self) -> list[ListedTool] | ServerError:
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                client = await self._wait_for(self._client, self._opened_at)
                self._last_list = await self._list_reader.read(client)
                self._has_listed.set()
                return self._last_list
        except TimeoutError:
            self._retire()
            return NotRun(f"It did not list its tools within {_TIMEOUT_SECONDS} seconds")
        except Exception as error:  # noqa: BLE001 - this is a tool's boundary
            return self._handle_failure(error)

    def _handle_failure(self, error: Exception) -> ServerError:
        """Classify a request's error, and drop the cached state that the error puts in doubt."""
        self._invalidate_tools()
        if isinstance(failure := classify_error(error), SessionLost):
            self._retire()
        return failure

    def _invalidate_tools(self) -> None:
        self._listing = None

    def _retire(self) -> None:
        self.retired = True
