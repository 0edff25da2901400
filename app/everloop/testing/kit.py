"""`Kit`, the value of the `everloop` fixture."""

import asyncio
import secrets
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, ExitStack, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import Any, TypeVar
from unittest import mock

import httpx2
from fastapi import FastAPI
from starlette.routing import Mount
from starlette.types import Receive, Scope, Send

from everloop import Agent
from everloop.api.problems import respond
from everloop.domain.errors import BadRequest, describe_error
from everloop.domain.text import shorten
from everloop.embedding.mounting import Contents, Mounted
from everloop.embedding.service import Service
from everloop.store.scratch import is_busy
from everloop.testing.bench import Bench, open_port
from everloop.testing.faults import Faults
from everloop.testing.model import ScriptedModel, ScriptError
from everloop.testing.services import Choices, create_setup, find_config
from everloop.tools.plugins import Plugins
from everloop_client import AsyncEverloop, Everloop, types

T = TypeVar("T")
E = TypeVar("E", bound=BaseException)

_POLL_SECONDS = 0.01


class Kit(Everloop):
    """A client of a service that runs for one test, with the means to control that service.

    The service starts at the first request, so a test can patch, provide and configure before that.
    """

    def __init__(self, bench: Bench, folder: Path, root: Path) -> None:
        self._bench = bench
        self._choices = Choices(find_config(folder, root))
        self._faults = Faults()
        self._provided: dict[Any, object] = {}
        self._stack = ExitStack()
        self._replacements = self._stack.enter_context(ExitStack())
        """The provided values. They are taken away last, so that no tool ever runs without them."""
        self._starting = threading.Lock()
        self._service: Service | None = None
        self._plugins: Plugins | None = None
        self._has_begun = False
        self.model = ScriptedModel(self._faults)
        self.url = bench.port.url
        self.admin_key = secrets.token_urlsafe(24)
        """The key with which another client can call the service at `url`."""
        http = self._stack.enter_context(httpx2.Client(trust_env=False))
        super().__init__(self.url, api_key=self.admin_key, patience=0, http_client=http)
        # With no connection kept, this client belongs to no event loop and needs no closing.
        async_http = httpx2.AsyncClient(trust_env=False, limits=httpx2.Limits(max_keepalive_connections=0))
        self.aio = AsyncEverloop(self.url, api_key=self.admin_key, patience=0, http_client=async_http)
        """The asynchronous client of the same service."""
        bench.port.app = self._start_and_serve

    def configure(
        self,
        *,
        agents: Sequence[Agent] = (),
        plugins: Sequence[str | ModuleType] = (),
        real_model: bool | None = None,
        **settings: Any,
    ) -> None:
        """Add agents or plugins to the project's, or give settings by their field names, such as `model_retries`.

        With `real_model`, the agents call their real models, with the keys in the environment or in `.env`.
        """
        self._refuse_if_begun("configure")
        self._choices.plugins += [*plugins, *agents]
        self._choices.settings |= settings
        if real_model is not None:
            self._choices.real_model = real_model

    def provide(self, kind: type[Any], value: object) -> None:
        """Give tools and hooks this value for a type. Before the first request, that also skips its `@lifespan`."""
        self._provided[kind] = value
        if self._plugins:
            self._replacements.enter_context(self._plugins.shared.replaced(kind, value))

    @contextmanager
    def raises(self, kind: type[E]) -> Iterator[list[E]]:
        """Expect a tool or a hook to raise this inside the block. The list that is yielded gets the exceptions."""
        __tracebackhide__ = True
        with self._faults.expecting(kind) as caught:
            yield caught
        if not caught:
            raise AssertionError(f"No tool or hook raised {kind.__name__}.")

    def fire_timers(self) -> list[types.Send]:
        """Fire each timer that is not paused once, the earliest first. Return their sends when they have ended."""
        self.settle()
        sends = []
        for timer in sorted(self.list_all_timers(paused=False), key=lambda timer: timer["next_at"]):
            send = self.fire_timer(timer["session_id"], timer["id"])
            self.settle()
            sends.append(self.get_send(send["session_id"], send["index"]))
        return sends

    def settle(self, timeout: float = 30) -> None:
        """Wait for background sends, tasks and workflows, until all that is left waits for a person or a timer."""
        __tracebackhide__ = True
        deadline = time.monotonic() + timeout
        while self._service and self._bench.portal.call(is_busy, self._service.db):
            if time.monotonic() > deadline:
                raise AssertionError(f"The service is still working after {timeout:g} seconds. Does a tool hang?")
            time.sleep(_POLL_SECONDS)

    def serve(self, app: FastAPI) -> httpx2.Client:
        """Run an application that has Everloop mounted, with this test's database and model. Return a client of it."""
        self._refuse_if_begun("serve")
        mounts = [route.app for route in app.routes if isinstance(route, Mount) and isinstance(route.app, Mounted)]
        if len(mounts) != 1:
            raise ValueError(f"The application must have Everloop mounted once, and has it {len(mounts)} times.")
        self._stack.enter_context(mock.patch.object(mounts[0], "create_service", self._begin()))
        state = self._enter(app.router.lifespan_context(app))

        async def host(scope: Scope, receive: Receive, send: Send) -> None:
            await app({**scope, "state": dict(state or {})}, receive, send)

        port = self._enter(open_port(host))
        return self._stack.enter_context(httpx2.Client(base_url=port.url, trust_env=False, timeout=None))

    def start(self) -> None:
        """Start the service, unless it has started. Raises `SetupError` if the project cannot be loaded."""
        with self._starting:
            if not self._has_begun:
                self._enter(self._begin()(Contents([], {}, works=True)).running())

    def check(self, after: BaseException | None = None) -> None:
        """Raise the first thing that went wrong inside the service, or else for a script that has steps left.

        The fixture calls this when the test ends. `after` is the test's own failure, if it has one.
        """
        __tracebackhide__ = True
        found, unused = self._faults.take(), self.model.take_unused()
        if found:
            first, *others = found
            for other in others[:3]:
                first.add_note(f"After that: {describe_error(other)}")
            if after:
                first.add_note(f"The test then failed with: {shorten(describe_error(after), 300)}")
            raise first from first.__cause__
        if unused and after:
            after.add_note(unused)
        elif unused:
            raise ScriptError(f"{unused}\nIf they are for work in the background, call everloop.settle() first.")

    def stop(self) -> None:
        """Stop the service, and drop its database."""
        self._bench.port.app = None
        with self._starting:
            self._stack.close()

    def _begin(self) -> Callable[[Contents], Service]:
        """Make the test's database and folder, and return a function that makes a service on them."""
        self._has_begun, postgres = True, self._bench.postgres
        database_url = postgres.url_of(self._enter(postgres.database(self._bench.template)))
        folder = self._stack.enter_context(TemporaryDirectory(prefix="everloop-"))
        own = {"database_url": database_url, "data_dir": folder, "api_key": self.admin_key}
        return partial(self._create_service, own)

    def _create_service(self, own: dict[str, Any], contents: Contents) -> Service:
        self._choices.plugins += contents.plugins
        setup = create_setup(self._choices, contents.settings, own, self.model)
        self._faults.watch(setup.plugins)
        self._plugins, self._service = setup.plugins, Service(setup)
        for kind, value in self._provided.items():
            self.provide(kind, value)
        return self._service

    async def _start_and_serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await asyncio.to_thread(self.start)
        except Exception as error:  # noqa: BLE001
            self._faults.add(error)
            self._service = None
        await (self._service or respond(BadRequest("bad_request", "The service did not start.")))(scope, receive, send)

    def _enter(self, manager: AbstractAsyncContextManager[T]) -> T:
        return self._stack.enter_context(self._bench.portal.wrap_async_context_manager(manager))

    def _refuse_if_begun(self, method: str) -> None:
        if self._has_begun:
            raise RuntimeError(
                f"Call everloop.{method}(...) before the test's first request, which starts the service."
            )
