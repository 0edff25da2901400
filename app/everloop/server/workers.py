"""`serve --workers N`: uvicorn starts N worker processes on one socket, and replaces any that die.

Each worker is a full replica, with its own connections, but they report their metrics as one. The parent process
serves nothing.
"""

import asyncio
import multiprocessing
import os
import signal
import socket
import sys
import time
import traceback
from contextlib import AsyncExitStack
from multiprocessing.connection import Connection
from typing import NoReturn

import uvicorn
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.supervisors import Multiprocess
from uvicorn.supervisors.multiprocess import Process as WorkerProcess

from everloop.domain.errors import SetupError
from everloop.observe.worker_metrics import forget_worker, sharing_metrics
from everloop.server.database import database_address, open_database
from everloop.server.http import drain, http_app, uvicorn_config
from everloop.server.schema_watch import SCHEMA_CHANGED_STATUS
from everloop.server.signals import cancel_on_stop_signal, finish_startup, follow_parent, stop_signals
from everloop.server.startup import ServeOptions, start_logging, start_service

# uvicorn kills a worker that takes longer to answer a health check. A new worker cannot answer until it is imported.
_HEALTH_CHECK_SECONDS = 60
_POLL_SECONDS = 0.1


def run_workers(options: ServeOptions, listener: socket.socket, count: int) -> None:
    """Run the workers until a stop signal arrives. Exit with an error if they cannot start, or cannot go on."""
    supervisor = _Supervisor(options, listener, count)
    with sharing_metrics():
        supervisor.run()
    if supervisor.exit_status:
        sys.exit(supervisor.exit_status)


class _Supervisor(Multiprocess):
    """uvicorn's process manager, adjusted so that the workers start and stop as a single process does."""

    def __init__(self, options: ServeOptions, listener: socket.socket, count: int) -> None:
        self._options = options
        self._stop_requests = 0
        self.exit_status = 0
        stopping = stop_signals()
        super().__init__(_worker_config(_WorkerApp(options), count), [listener])
        # uvicorn would restart the workers on SIGHUP. For Everloop it is a stop signal, or else is being ignored.
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        for number in stopping:
            signal.signal(number, self._on_stop_signal)

    def init_processes(self) -> None:
        """Start the workers, and print the banner once all of them are ready."""
        reader, writer = multiprocessing.Pipe(duplex=False)
        with reader, writer:
            # One worker starts ahead of the others, so that a mistake in the settings is reported only once.
            first = _worker_config(_WorkerApp(self._options, writer), self.processes_num)
            if self._start(first, 1) and self._start(self.config, self.processes_num - 1):
                print(reader.recv(), flush=True)
            else:
                self.should_exit.set()

    def keep_subprocess_alive(self) -> None:
        before = list(self.processes)
        super().keep_subprocess_alive()
        for worker in (worker for worker in before if worker not in self.processes):
            forget_worker(worker.pid or 0)
            if worker.exitcode == SCHEMA_CHANGED_STATUS:
                self.exit_status = SCHEMA_CHANGED_STATUS
                self.should_exit.set()
            else:
                message = f"Worker {worker.pid} ended with status {worker.exitcode}; starting another."
                print(message, file=sys.stderr, flush=True)

    def join_all(self) -> None:
        """Wait for the workers to drain. Pass on any further stop signal, which makes them hand over at once."""
        for listener in self.sockets:
            listener.close()
        passed_on = 1
        while any(worker.exitcode is None for worker in self.processes):
            time.sleep(_POLL_SECONDS)
            if passed_on < self._stop_requests:
                passed_on += 1
                self.terminate_all()

    def _on_stop_signal(self, *_: object) -> None:
        self._stop_requests += 1
        self.signal_queue.append(signal.SIGTERM)

    def _start(self, config: uvicorn.Config, count: int) -> bool:
        """Start workers and wait until they are ready. Return False if one fails or a stop signal arrives."""
        starting = [WorkerProcess(config, self.sockets) for _ in range(count)]
        for worker in starting:
            worker.start()
        self.processes += starting
        for worker in starting:
            while not worker.wait_until_ready(_POLL_SECONDS):
                if self._stop_requests or worker.exitcode is not None:
                    self.exit_status = 0 if self._stop_requests else 1
                    return False
        return True


def _worker_config(app: "_WorkerApp", count: int) -> uvicorn.Config:
    return uvicorn_config(
        app,
        app.settings.stream_stall_seconds,
        workers=count,
        lifespan="on",
        loop="uvloop",
        timeout_worker_healthcheck=_HEALTH_CHECK_SECONDS,
    )


class _WorkerApp:
    """The ASGI app that uvicorn pickles into each worker. Its lifespan starts and stops that worker's service."""

    def __init__(self, options: ServeOptions, banner_pipe: Connection | None = None) -> None:
        self.settings = options.settings
        self._options = options
        self._banner_pipe = banner_pipe
        self._api: ASGIApp | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._api:
            return await self._api(scope, receive, send)
        # The lifespan is the only scope that arrives before the API exists.
        try:
            await self._run_lifespan(receive, send)
        except asyncio.CancelledError:
            os._exit(0)
        except SetupError as error:
            _exit_with_error(f"everloop: {error}")
        except Exception:  # noqa: BLE001
            _exit_with_error(traceback.format_exc())

    async def _run_lifespan(self, receive: Receive, send: Send) -> None:
        await receive()
        server, settings = _running_server(), self._options.settings
        follow_parent()
        start_logging(settings)
        # uvicorn acts on a signal only after start-up, which may wait for the database for any length of time.
        cancel_on_stop_signal()
        if server.should_exit:
            # A signal arrived while uvicorn was still handling signals.
            raise asyncio.CancelledError
        async with AsyncExitStack() as stack:
            address = stack.enter_context(database_address(settings))
            db = await stack.enter_async_context(open_database(settings, address))
            running, banner = await stack.enter_async_context(start_service(self._options, db, address.description))
            self._api = http_app(running, server.server_state.connections)
            stop = finish_startup(running)
            if self._banner_pipe:
                self._banner_pipe.send(banner)
            await send({"type": "lifespan.startup.complete"})
            await stop.wait()
            await drain(server, running)
            await receive()
        await send({"type": "lifespan.shutdown.complete"})


def _running_server() -> uvicorn.Server:
    """Return this worker's uvicorn server. An app can reach it only as the owner of the SIGTERM handler."""
    server = getattr(signal.getsignal(signal.SIGTERM), "__self__", None)
    assert isinstance(server, uvicorn.Server)
    return server


def _exit_with_error(message: str) -> NoReturn:
    """End this worker with status 1, so that uvicorn replaces it.

    If the lifespan reported the failure, uvicorn would stop the healthy workers too, even for a short database outage.
    """
    print(message, file=sys.stderr, flush=True)
    os._exit(1)
