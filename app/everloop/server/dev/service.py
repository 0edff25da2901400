"""The child process that loads the project and serves it, and the one that stands in for it after a mistake."""

import asyncio
import gc
import os
import socket
import sys
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from io import TextIOWrapper
from multiprocessing.connection import Connection

import uvicorn
import uvloop
from starlette.types import Receive, Scope, Send

from everloop.api.problems import respond
from everloop.config import load as load_config
from everloop.domain.errors import NotReady
from everloop.main import Process
from everloop.server.banner import Banner
from everloop.server.dev.gate import Gate
from everloop.server.dev.messages import Ready, Storage
from everloop.server.dev.opened_files import OpenedFiles
from everloop.server.http import check_host, http_app, url_of
from everloop.server.signals import Interrupted, finish_startup
from everloop.server.startup import ServeOptions, run_with_database, start_service
from everloop.settings import Settings
from everloop.store.database import Database

_STALL_SECONDS = 30
# The mistake itself is left out, since it may quote a secret, and the settings that say who may see it may not load.
_NOT_LOADED = "The project has a mistake, which the terminal of `everloop dev` shows. Correct it, and save the file."


@dataclass(frozen=True, slots=True)
class DevOptions:
    """What stays the same from one reload to the next."""

    host: str
    port: int
    listener: socket.socket
    load_settings: Callable[[], tuple[Settings, str | None]]
    """Reads `.env` and the settings. It also returns a summary of that file, for the banner."""


def run_service(options: DevOptions, reloader: Connection) -> None:
    """Load the project, and serve it until the process is replaced or stopped."""
    gc.disable()
    # Output to a file or a pipe would otherwise hold back what the project prints.
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    with suppress(Interrupted):
        _load_and_serve(options, reloader)


def run_stand_in(listener: socket.socket, reloader: Connection) -> None:
    """Answer every request with a 503, until the process is replaced."""

    async def refuse(scope: Scope, receive: Receive, send: Send) -> None:
        # A connection that is closed with its request unread is reset, and the client may lose the answer.
        while (await receive()).get("more_body"):
            pass
        await respond(NotReady("not_ready", _NOT_LOADED), scope["path"])(scope, receive, send)

    async def main() -> None:
        gate = Gate(listener, reloader)
        async with gate.serving(refuse, _STALL_SECONDS) as config:
            await gate.accept(config)
            await gate.finish_requests()

    uvloop.run(main())


def _load_and_serve(options: DevOptions, reloader: Connection) -> None:
    files = OpenedFiles(reloader.send)
    with files.reported():
        settings, env_file = options.load_settings()
        check_host(settings, options.host)
        config = load_config(settings.config)
    reloader.send(Storage(settings.data_dir, settings.workspace_dir, not settings.database_url, settings.postgres_bin))
    banner = Banner(url_of(options.listener, options.host), os.getppid(), 1, bool(settings.api_key), False, env_file)
    serve_options = ServeOptions(settings, config, options.host, options.port, True, banner)

    async def main(db: Database, database: str) -> None:
        async with AsyncExitStack() as stack:
            with files.reported():
                running, banner_text = await stack.enter_async_context(start_service(serve_options, db, database))
            await _serve(running, Gate(options.listener, reloader), lambda: reloader.send(Ready(banner_text)))

    run_with_database(settings, main)


async def _serve(running: Process, gate: Gate, on_ready: Callable[[], None]) -> None:
    app = http_app(running, gate.state.connections)
    async with gate.serving(app, running.settings.stream_stall_seconds) as config:
        stop = finish_startup(running)
        on_ready()
        tasks = [asyncio.create_task(stop.wait()), asyncio.create_task(_serve_until_replaced(running, gate, config))]
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in tasks:
            task.cancel()
        await running.wind_down()


async def _serve_until_replaced(running: Process, gate: Gate, config: uvicorn.Config) -> None:
    await gate.accept(config)
    await running.runner.drain(running.settings.drain_seconds)
    # Any process can stream any send, so a client keeps its connection while the new process finishes the send.
    await gate.finish_requests()
