"""Serves HTTP on the reloader's socket, and asks the reloader before it accepts each connection.

A request that follows a save therefore never reaches the old code, however soon it comes. It stays in the socket's
backlog until the new service accepts it. Each response closes its connection, so that no request can skip the question.
"""

import asyncio
import socket
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from multiprocessing.connection import Connection

import uvicorn
from starlette.types import ASGIApp
from uvicorn.server import ServerState

from everloop.server.dev.messages import MayAccept
from everloop.server.http import ServerWithoutSignals, uvicorn_config

_POLL_SECONDS = 0.02
# Browsers open connections that they may never use.
_FIRST_BYTE_SECONDS = 0.3


class Gate:
    """The HTTP server of one child process."""

    def __init__(self, listener: socket.socket, reloader: Connection) -> None:
        self._listener, self._reloader = listener, reloader
        self.state = ServerState()
        self._accepted_at = float("-inf")

    @asynccontextmanager
    async def serving(self, app: ASGIApp, stall_seconds: float) -> AsyncIterator[uvicorn.Config]:
        """Run uvicorn with no socket of its own, until the block ends. Pass what this yields to `accept`."""
        config = uvicorn_config(app, stall_seconds, lifespan="off", headers=[("connection", "close")])
        server = ServerWithoutSignals(config)
        server.server_state = self.state
        running = asyncio.create_task(server.serve([]))
        # uvicorn sets the headers on its first tick.
        while not (self.state.default_headers or running.done()):  # noqa: ASYNC110
            await asyncio.sleep(0)
        try:
            yield config
        finally:
            server.should_exit = True
            await running

    async def accept(self, config: uvicorn.Config) -> None:
        """Accept connections until the reloader says that this process is no longer wanted."""

        def protocol() -> asyncio.Protocol:
            return config.http_protocol_class(config=config, server_state=self.state, app_state={})  # type: ignore[call-arg]

        while await self._may_accept():
            with suppress(BlockingIOError, ConnectionError):
                self._accepted_at = time.monotonic()
                await asyncio.get_running_loop().connect_accepted_socket(protocol, self._listener.accept()[0])

    async def finish_requests(self) -> None:
        """Wait for the open requests, except those with GET, which a client can simply repeat."""
        while any(map(self._is_unfinished, self.state.connections)):  # noqa: ASYNC110
            await asyncio.sleep(_POLL_SECONDS)

    def _is_unfinished(self, connection: object) -> bool:
        if scope := getattr(connection, "scope", None):
            return bool(scope.get("method") != "GET")
        return time.monotonic() < self._accepted_at + _FIRST_BYTE_SECONDS

    async def _may_accept(self) -> bool:
        await _readable(self._listener.fileno(), self._reloader.fileno())
        if not self._reloader.poll():
            self._reloader.send(MayAccept())
            await _readable(self._reloader.fileno())
        return bool(self._reloader.recv())


async def _readable(*files: int) -> None:
    loop, found = asyncio.get_running_loop(), asyncio.Event()
    for file in files:
        loop.add_reader(file, found.set)
    try:
        await found.wait()
    finally:
        for file in files:
            loop.remove_reader(file)
