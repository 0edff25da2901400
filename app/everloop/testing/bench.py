"""What the tests of one pytest process share: a Postgres server, an event loop in a thread, and a port."""

import asyncio
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import uvicorn
from anyio.from_thread import BlockingPortal, start_blocking_portal
from starlette.types import ASGIApp, Receive, Scope, Send

from everloop.api.problems import respond
from everloop.domain.errors import NotFound
from everloop.server.database import DatabaseAddress, open_database
from everloop.settings import load as load_settings
from everloop.store.embedded import embedded_postgres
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
    template: str
    """The name of a migrated database, of which each test gets a copy."""


@contextmanager
def open_bench() -> Iterator[Bench]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="everloop-")))
        postgres = ScratchServer(stack.enter_context(embedded_postgres(folder)))
        portal = stack.enter_context(start_blocking_portal())
        portal.call(postgres.give_up_durability)
        template = stack.enter_context(portal.wrap_async_context_manager(postgres.database()))
        portal.call(_migrate, postgres.url_of(template))
        yield Bench(portal, stack.enter_context(portal.wrap_async_context_manager(open_port())), postgres, template)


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
