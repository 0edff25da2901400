"""Divides the limit on open files between clients, sends and the rest, and keeps a process within it.

A live stream has one socket to its client and one to its provider, so the usual soft limit of 1,024 is soon reached.
"""

import time
from collections.abc import Sized

from starlette.types import ASGIApp, Receive, Scope, Send

from everloop.api.paths import route_path
from everloop.api.problems import respond
from everloop.domain.errors import OutOfFiles
from everloop.domain.log import log
from everloop.settings import Settings
from everloop.workspace.file_limit import file_limit, raise_file_limit

_PROBE_PATHS = ("/healthz", "/metrics")
_LOG_EVERY_SECONDS = 60


def make_room_for_sends(settings: Settings, works: bool) -> Settings:
    """Raise the limit as far as it goes. Return the settings with no more running sends than it has room for."""
    raise_file_limit()
    room = max(1, _usable_files(settings) // 2) if works else 0
    if works and room < settings.max_running_sends:
        log.warning(
            "running fewer sends at once, because of the hard limit on open files; raise `ulimit -Hn`",
            open_files=file_limit(),
            sends=room,
        )
    return settings.model_copy(update={"max_running_sends": min(room, settings.max_running_sends)})


class ConnectionLimit:
    """ASGI middleware that refuses requests while clients hold the files that the database and the sends need."""

    def __init__(self, app: ASGIApp, connections: Sized, settings: Settings) -> None:
        self._app = app
        self._connections = connections
        self._most = max(1, _usable_files(settings) - settings.max_running_sends)
        self._logged_at = float("-inf")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if len(self._connections) <= self._most or (path := route_path(scope)) in _PROBE_PATHS:
            return await self._app(scope, receive, send)
        problem = OutOfFiles(f"its limit of {file_limit()} leaves room for {self._most} connections")
        if time.monotonic() - self._logged_at > _LOG_EVERY_SECONDS:
            self._logged_at = time.monotonic()
            log.warning("refusing requests", cause=problem.cause)
        response = respond(problem, path)
        response.headers["Connection"] = "close"
        await response(scope, receive, send)


def _usable_files(settings: Settings) -> int:
    """Return the files that are left for clients and providers. The rest are for the database, tools and logs."""
    return file_limit() - file_limit() // 10 - settings.database_pool_size - 40
