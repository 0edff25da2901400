"""Runs the service on an event loop that belongs to another program, and changes nothing else in that process."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from fastapi import FastAPI
from pydantic import SecretStr
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Receive, Scope, Send

from everloop.api.auth import authenticate_bearer
from everloop.api.paths import route_path
from everloop.api.problems import respond
from everloop.config import Config
from everloop.domain.caller import DEFAULT_TENANT, Caller
from everloop.domain.declared_agent import DeclaredAgent
from everloop.domain.errors import NotReady, SetupError
from everloop.domain.log import log
from everloop.main import Process, process
from everloop.observe.logs import masking_logs
from everloop.providers.models import Models
from everloop.server.database import database_address, open_database
from everloop.settings import Settings
from everloop.store.database import Database, retry_on_outage
from everloop.tools.plugins import Plugins

HOST_LOGIN = "everloop.login"
"""The key in an ASGI scope of an async function that returns the request's `Caller`."""


@dataclass(frozen=True, slots=True)
class Setup:
    """All that a service is made from."""

    settings: Settings
    config: Config
    plugins: Plugins
    agents: list[DeclaredAgent]
    models: Models
    api: FastAPI
    works: bool = True


class Service:
    """An ASGI application that serves the API while `running` is open."""

    def __init__(self, setup: Setup) -> None:
        # With no admin key the service would trust every caller, and let tools reach loopback.
        key = setup.settings.api_key or SecretStr(secrets.token_urlsafe(32))
        self.admin_key = key.get_secret_value()
        self._settings = setup.settings.model_copy(update={"api_key": key, "cors_origins": []})
        self._setup = setup
        self._app: ASGIApp | None = None
        self._stopping = asyncio.Event()
        self._is_outdated = False
        self.db: Database
        self.process: Process

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app or respond(NotReady("not_ready", "The service has stopped. See its log."), route_path(scope))
        await app(scope, receive, send)

    @asynccontextmanager
    async def running(self) -> AsyncIterator["Service"]:
        """Migrate the database and start the worker. On exit, finish or hand over the running sends."""
        started = asyncio.get_running_loop().create_future()
        # In a task of its own, the service can stop while its host goes on.
        task = asyncio.create_task(self._run(started))
        try:
            await asyncio.wait([task, started], return_when=asyncio.FIRST_COMPLETED)
            if not task.done():
                yield self
        finally:
            self._stopping.set()
            if not started.done():
                task.cancel()
            await task

    async def _run(self, started: "asyncio.Future[None]") -> None:
        settings, setup = self._settings, self._setup
        models = setup.models
        if setup.works and (problem := models.missing_provider(models.describe(models.default))):
            raise SetupError(f"EVERLOOP_MODEL: {problem}")
        async with AsyncExitStack() as stack:
            stack.enter_context(masking_logs(settings))
            # The embedded Postgres takes a second to start or to stop, and the loop is the host's.
            address = await asyncio.to_thread((addressing := database_address(settings)).__enter__)
            stack.push_async_callback(asyncio.to_thread, addressing.__exit__, None, None, None)
            self.db = await stack.enter_async_context(open_database(settings, address, on_outdated=self._stop_outdated))
            if warning := await models.check_default_model():
                log.warning(warning)
            self.process = await stack.enter_async_context(
                process(settings, setup.config, self.db, models, setup.plugins, setup.works)
            )
            stack.push_async_callback(self._wind_down)
            with self.process.runner.paused():
                await retry_on_outage(lambda: self.process.agents.store_configured(DEFAULT_TENANT, setup.agents))
            self._app = self.process.app(setup.api, self._authenticate)
            started.set_result(None)
            await self._stopping.wait()

    def _stop_outdated(self) -> None:
        self._is_outdated, self._app = True, None
        self._stopping.set()

    async def _wind_down(self) -> None:
        # A drain would write to tables that this release does not know. The sends are taken over, as after a crash.
        if self._is_outdated:
            self.process.runner.abandon_all()
        await self.process.wind_down()
        self._app = None

    async def _authenticate(self, connection: HTTPConnection) -> Caller:
        access = self.process.access
        if not (login := connection.scope.get(HOST_LOGIN)):
            return await authenticate_bearer(access.authenticate, connection)
        caller: Caller = await login()
        await access.prepare_tenant((await access.tenant(caller.tenant_id)).id)
        return caller
