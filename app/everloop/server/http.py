"""The listening socket, and serving a process's API on it with uvicorn."""

import asyncio
import socket
from collections.abc import Callable, Iterator, Sized
from contextlib import contextmanager
from functools import partial
from typing import Any

import uvicorn
from prometheus_client import disable_created_metrics
from sse_starlette.sse import AppStatus
from starlette.types import ASGIApp
from uvicorn.server import ServerState

from everloop.api.cutoff import CUTOFF_SECONDS
from everloop.api.loopback import is_loopback
from everloop.api.request_id import RequestIdMiddleware
from everloop.domain.errors import SetupError
from everloop.main import Process, full_api, probe_api, with_routes_built
from everloop.server.connection import Connection
from everloop.server.open_files import ConnectionLimit
from everloop.server.signals import StopRequest, finish_startup
from everloop.settings import Settings

_CLOSE_SECONDS = CUTOFF_SECONDS + 2


def check_host(settings: Settings, host: str) -> None:
    """Raise SetupError if other machines could reach a service that has no API key."""
    if not settings.api_key and not is_loopback(host):
        raise SetupError(f"With no EVERLOOP_API_KEY anyone could use the service, so it will not listen on {host}.")


def listen(host: str, port: int) -> socket.socket:
    """Open the listening socket. Port 0 picks a free port."""
    try:
        return socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
        )
    except OSError as error:
        raise SetupError(
            f"Cannot listen on {host} port {port}: {error.strerror}. Try another --host or --port."
        ) from None


def url_of(listener: socket.socket, host: str) -> str:
    """Return the URL at which a client on this machine reaches the socket."""
    return f"http://{reachable_host(host)}:{listener.getsockname()[1]}"


def reachable_host(host: str) -> str:
    """Return the host as it is written in a URL, with loopback in place of a wildcard address."""
    return {"0.0.0.0": "127.0.0.1", "::": "[::1]"}.get(host, f"[{host}]" if ":" in host else host)


def http_app(running: Process, connections: Sized, probes_only: bool = False) -> ASGIApp:
    """Build the ASGI app for a server with these connections. With `probes_only`, it has only health and metrics."""
    # At shutdown a stream must see its send finish. The bus ends the streams after that.
    AppStatus.disable_automatic_graceful_drain()  # type: ignore[no-untyped-call]
    disable_created_metrics()  # type: ignore[no-untyped-call]
    api = with_routes_built(probe_api() if probes_only else full_api())
    app = ConnectionLimit(running.app(api), connections, running.settings)
    return RequestIdMiddleware(app, running.settings.logs_traffic)


def uvicorn_config(app: ASGIApp, stall_seconds: float, **options: Any) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        http=partial(Connection, stall_seconds),  # type: ignore[arg-type]
        ws="none",
        access_log=False,
        log_config=None,
        server_header=False,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=_CLOSE_SECONDS,
        **options,
    )


async def serve_http(
    running: Process, listener: socket.socket, on_ready: Callable[[StopRequest], None], probes_only: bool = False
) -> None:
    """Serve the API until a stop is requested, then drain the process. `on_ready` is called when start-up is over."""
    state = ServerState()
    app = http_app(running, state.connections, probes_only)
    server = ServerWithoutSignals(uvicorn_config(app, running.settings.stream_stall_seconds, lifespan="off"))
    server.server_state = state
    serving = asyncio.create_task(server.serve([listener]))
    stop = finish_startup(running)
    on_ready(stop)
    await stop.wait()
    await drain(server, running)
    await serving


async def drain(server: uvicorn.Server, running: Process) -> None:
    """Stop accepting connections, finish or hand over the running sends, and then tell uvicorn to exit.

    uvicorn's own shutdown comes last because it waits for open streams, and those end only after their sends do.
    """
    for accepting in getattr(server, "servers", ()):
        accepting.close()
    await running.wind_down()
    server.should_exit = True


class ServerWithoutSignals(uvicorn.Server):
    """A uvicorn server that leaves signals to `StopRequest`."""

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield
