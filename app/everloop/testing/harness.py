"""Starts and stops the service of one test."""

import asyncio
import secrets
import threading
import time
import warnings
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar
from unittest import mock

from fastapi import FastAPI
from starlette.routing import Mount
from starlette.types import Receive, Scope, Send

from everloop.api.problems import respond
from everloop.domain.errors import BadRequest
from everloop.embedding.mounting import Contents, Mounted
from everloop.embedding.service import Service
from everloop.store.scratch import is_busy
from everloop.testing.bench import Bench, open_port
from everloop.testing.faults import Faults
from everloop.testing.model import ScriptedModel
from everloop.testing.services import Choices, create_setup, find_config
from everloop.tools.plugin_calls import THREAD_NAME
from everloop.tools.plugins import Plugins

T = TypeVar("T")

_THREADS_SECONDS = 5


class Harness:
    """The service of a test in `folder`, which starts at its first request. `root` is pytest's root folder."""

    def __init__(self, bench: Bench, folder: Path, root: Path) -> None:
        self.url, self.admin_key = bench.port.url, secrets.token_urlsafe(24)
        self.choices = Choices(find_config(folder, root))
        self.faults = Faults()
        self.model = ScriptedModel(self.faults)
        self.has_begun = False
        self.stack = ExitStack()
        """What is closed when the test ends."""
        self._bench = bench
        self._provided: dict[Any, object] = {}
        # The provided values are taken away last, so that no tool ever runs without them.
        self._replacements = self.stack.enter_context(ExitStack())
        self.stack.callback(_wait_for_plugins, _plugin_threads())
        self._starting = threading.Lock()
        self._service: Service | None = None
        self._plugins: Plugins | None = None
        bench.port.app = self._start_and_serve

    def provide(self, kind: Any, value: object) -> None:
        self._provided[kind] = value
        if self._plugins:
            self._replacements.enter_context(self._plugins.shared.replaced(kind, value))

    def is_busy(self) -> bool:
        return self._service is not None and self._bench.portal.call(is_busy, self._service.db)

    def start(self) -> None:
        with self._starting:
            if not self.has_begun:
                self._enter(self._begin()(Contents([], {}, works=True)).running())

    def start_host(self, app: FastAPI) -> str:
        """Run the lifespan of an application that has Everloop mounted, and serve it. Return its URL."""
        mounts = [route.app for route in app.routes if isinstance(route, Mount) and isinstance(route.app, Mounted)]
        if len(mounts) != 1:
            raise ValueError(f"The application must have Everloop mounted once, and has it {len(mounts)} times.")
        self.stack.enter_context(mock.patch.object(mounts[0], "create_service", self._begin()))
        state = self._enter(app.router.lifespan_context(app))

        async def host(scope: Scope, receive: Receive, send: Send) -> None:
            await app({**scope, "state": dict(state or {})}, receive, send)

        return self._enter(open_port(host)).url

    def stop(self) -> None:
        self._bench.port.app = None
        with self._starting:
            self.stack.close()

    def _begin(self) -> Callable[[Contents], Service]:
        """Make the test's database and folder, and return a function that makes a service on them."""
        self.has_begun = True
        database_url = self._enter(self._bench.postgres.database())
        folder = self.stack.enter_context(TemporaryDirectory(prefix="everloop-"))
        own = {"database_url": database_url, "data_dir": folder, "api_key": self.admin_key}
        return partial(self._create_service, own)

    def _create_service(self, own: dict[str, Any], contents: Contents) -> Service:
        self.choices.plugins += contents.plugins
        setup = create_setup(self.choices, contents.settings, own, self.model, self._bench.api)
        self.faults.watch(setup.plugins)
        self._plugins, self._service = setup.plugins, Service(setup)
        for kind, value in self._provided.items():
            self.provide(kind, value)
        return self._service

    async def _start_and_serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await asyncio.to_thread(self.start)
        except Exception as error:  # noqa: BLE001
            self.faults.add(error)
            self._service = None
        await (self._service or respond(BadRequest("bad_request", "The service did not start.")))(scope, receive, send)

    def _enter(self, manager: AbstractAsyncContextManager[T]) -> T:
        return self.stack.enter_context(self._bench.portal.wrap_async_context_manager(manager))


def _plugin_threads() -> set[threading.Thread]:
    return {thread for thread in threading.enumerate() if thread.name == THREAD_NAME}


def _wait_for_plugins(earlier: set[threading.Thread]) -> None:
    """Wait for this test's plain tools and hooks. A thread cannot be stopped, and would go on without the patches."""
    deadline = time.monotonic() + _THREADS_SECONDS
    for thread in _plugin_threads() - earlier:
        thread.join(deadline - time.monotonic())
        if thread.is_alive():
            message = "A tool or a hook is still running after its test, and no longer has the test's patches."
            return warnings.warn(message, stacklevel=1)
