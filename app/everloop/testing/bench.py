"""What the tests of one pytest process share: a Postgres server, an event loop in a thread, and a port."""

import asyncio
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass

import uvicorn
from anyio.from_thread import BlockingPortal, start_blocking_portal
from fastapi import FastAPI
from starlette.types import ASGIApp, Receive, Scope, Send

from everloop.api.problems import respond
from everloop.domain.errors import NotFound
from everloop.main import full_api
from everloop.server.database import DatabaseAddress, open_database
from everloop.settings import load as load_settings
from everloop.store.scratch import ScratchServer


class Port:
    """A loopback port, which serves whichever application the current test has given it."""

    def __init__(self, listener: socket.socket, app: ASGIApp | None) -> None:
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (self.app or respond(NotFound("not_found", "The test's service is not running.")))(scope, receive, send)


@dataclass(frozen=True, slots=True)
class Bench:
    portal: BlockingPortal
    """The way into the services' event loop. With a loop of its own, a service works for any kind of test."""
    port: Port
    postgres: ScratchServer
    api: FastAPI
    """The routes, which FastAPI prepares when they are first used. That would be a good part of each test's time."""


@contextmanager
def open_bench(postgres_url: str) -> Iterator[Bench]:
    postgres = ScratchServer(postgres_url)
    # The service runs on uvloop in production. Its timers also go on when a test has patched `time.monotonic`.
    with start_blocking_portal(backend_options={"use_uvloop": True}) as portal:
        portal.call(_migrate, postgres.template_url)
        with portal.wrap_async_context_manager(open_port()) as port:
            yield Bench(portal, port, postgres, full_api())


async def _migrate(url: str) -> None:
    settings = load_settings({"database_url": url}, reads_environment=False)
    async with open_database(settings, DatabaseAddress(url, "the tests' database")):
        pass


@asynccontextmanager
async def open_port(app: ASGIApp | None = None) -> AsyncIterator[Port]:
    """Serve on a free port until the block ends."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = Port(listener, app)
        config = uvicorn.Config(
            port,
            lifespan="off",
            ws="none",
            access_log=False,
            log_config=None,
            timeout_graceful_shutdown=1,
            # A client may wait at a breakpoint for longer than a server would keep its connection.
            timeout_keep_alive=86400,
        )
        serving = asyncio.create_task((server := uvicorn.Server(config)).serve([listener]))
        try:
            yield port
        finally:
            server.should_exit = True
            await serving
