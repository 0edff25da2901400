"""`mount`, which ties the service to a host's routes and to its lifespan."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import httpx2
from fastapi import APIRouter, FastAPI
from starlette.types import Receive, Scope, Send
from starlette.websockets import WebSocketClose

from everloop import Agent
from everloop.api.paths import route_path
from everloop.config import load as load_config
from everloop.declared.project import declared_agents, import_plugins
from everloop.embedding.gate import Gate
from everloop.embedding.service import Service, Setup
from everloop.embedding.transport import AppTransport
from everloop.main import full_api, with_routes_built
from everloop.providers.models import Models
from everloop.settings import load as load_settings
from everloop.settings import normalise_origin
from everloop_client import AsyncEverloop

_NOT_RUNNING = (
    "Everloop is not running, because the lifespan of the application that it is mounted in has not started. "
    "Mount it in the outermost application, and in a test use `everloop.serve(app)`."
)
_OTHER_LOOP = (
    "This client works only on the application's event loop. "
    "In a route that is not async, use `anyio.from_thread.run(client.method, ...)` in place of `asyncio.run`."
)


def mount(
    app: FastAPI,
    path: str,
    *,
    caller: Callable[..., Any],
    agents: Sequence[Agent] = (),
    plugins: Sequence[str | ModuleType] = (),
    settings: Mapping[str, Any] | None = None,
    trusted_origins: Sequence[str] = (),
    worker: bool = True,
) -> "Mounted":
    """Serve Everloop below `path`. It starts after the application's own lifespan has, and stops before that ends.

    Args:
        app: The host application.
        path: The prefix of Everloop's routes, such as `/agents`.
        caller: A FastAPI dependency that returns a `User` or an `Operator`. To refuse, it raises or returns None.
        agents: The agents to store at start-up, with their tools and hooks.
        plugins: Modules, or their names, that declare more, such as a `@lifespan` or a `@provider`.
        settings: Values that replace the `EVERLOOP_` variables, as in `{"database_url": url}`.
        trusted_origins: The origins, besides the application's own, whose pages may make changes.
        worker: Whether this process also runs sends and timers.
    """
    gate = Gate(app, path.rstrip("/"), caller, {normalise_origin(origin) for origin in trusted_origins})
    mounted = Mounted(gate, Contents([*plugins, *agents], dict(settings or {}), worker))
    app.mount(path, mounted)
    app.include_router(APIRouter(lifespan=mounted.lifespan))
    return mounted


@dataclass(frozen=True, slots=True)
class Contents:
    """What a host has asked its service to run."""

    plugins: list[str | ModuleType | Agent]
    settings: dict[str, Any]
    works: bool


def _create_service(contents: Contents) -> Service:
    settings = load_settings(contents.settings)
    config = load_config(settings.config)
    plugins = import_plugins(config, [*settings.plugins, *contents.plugins])
    models = Models(settings, config, plugins.providers)
    agents, api = declared_agents(config, plugins), with_routes_built(full_api())
    return Service(Setup(settings, config, plugins, agents, models, api, contents.works))


def _with_public_path(scope: Scope) -> Scope:
    """Make the path begin with the root path. Behind a proxy that strips it, `FastAPI(root_path=…)` leaves it out."""
    host_root = scope["app_root_path"]
    below_host, prefix = route_path({**scope, "root_path": host_root}), host_root.rstrip("/")
    return {**scope, "root_path": prefix + scope["root_path"].removeprefix(host_root), "path": prefix + below_host}


class Mounted:
    """Everloop inside a host application."""

    def __init__(self, gate: Gate, contents: Contents) -> None:
        self._gate = gate
        self._contents = contents
        self._service: Service | None = None
        self._loop: asyncio.AbstractEventLoop | None = None
        self.create_service = _create_service
        """Makes the service at start-up. The test kit replaces it, to supply its own database and model."""
        self.client = AsyncEverloop(
            "http://everloop",
            api_key=self._key_for_client,
            http_client=httpx2.AsyncClient(transport=AppTransport(self._serve_client)),
        )
        """A client for the host's own code. It is the admin, and its requests do not leave the process."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await WebSocketClose()(scope, receive, send)
        await self._gate.admit(self._running(), _with_public_path(scope), receive, send)

    @asynccontextmanager
    async def lifespan(self, _app: FastAPI) -> AsyncIterator[None]:
        self._loop = asyncio.get_running_loop()
        try:
            async with self.create_service(self._contents).running() as self._service:
                yield
        finally:
            self._service = None

    async def _key_for_client(self) -> str:
        """Return the admin key. The client asks before each request, and passes on what this raises."""
        service = self._running()
        # A connection that another loop has used would break for the service too.
        if asyncio.get_running_loop() is not self._loop:
            raise RuntimeError(_OTHER_LOOP)
        return service.admin_key

    async def _serve_client(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._running()(scope, receive, send)

    def _running(self) -> Service:
        if not self._service:
            raise RuntimeError(_NOT_RUNNING)
        return self._service
