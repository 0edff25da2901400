"""`Kit`, the value of the `everloop` fixture."""

import ssl
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeVar

import httpx2

from everloop import Agent
from everloop.domain.errors import describe_error
from everloop.domain.text import shorten
from everloop.testing.steps import ScriptError
from everloop_client import AsyncEverloop, Conflict, Everloop, answer, types

if TYPE_CHECKING:
    from fastapi import FastAPI

    from everloop.testing.harness import Harness

E = TypeVar("E", bound=BaseException)

_POLL_SECONDS = 0.01


class Kit(Everloop):
    """A client of a service that runs for one test, with the means to control that service.

    The service starts at the first request, so a test can patch, provide and configure before that.
    """

    def __init__(self, harness: "Harness") -> None:
        self._harness = harness
        self.model = harness.model
        self.url = harness.url
        self.admin_key = harness.admin_key
        """The key with which another client can call the service at `url`."""
        http = harness.stack.enter_context(httpx2.Client(**_local_options()))
        super().__init__(self.url, api_key=self.admin_key, patience=0, http_client=http)
        # With no connection kept, this client belongs to no event loop and needs no closing.
        async_http = httpx2.AsyncClient(limits=httpx2.Limits(max_keepalive_connections=0), **_local_options())
        self.aio = AsyncEverloop(self.url, api_key=self.admin_key, patience=0, http_client=async_http)
        """The asynchronous client of the same service."""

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
        self._harness.choices.plugins += [*plugins, *agents]
        self._harness.choices.settings |= settings
        if real_model is not None:
            self._harness.choices.real_model = real_model

    def provide(self, kind: type[Any], value: object) -> None:
        """Give tools and hooks this value for a type. Before the first request, that also skips its `@lifespan`."""
        self._harness.provide(kind, value)

    @contextmanager
    def raises(self, kind: type[E]) -> Iterator[list[E]]:
        """Expect a tool or a hook to raise this inside the block. The list that is yielded gets the exceptions."""
        __tracebackhide__ = True
        with self._harness.faults.expecting(kind) as caught:
            yield caught
        if not caught:
            raise AssertionError(f"No tool or hook raised {kind.__name__}.")

    def fire_timers(self) -> list[types.Send]:
        """Fire each timer that is not paused once, the earliest first. Return their sends when they have ended.

        This also ends the timed waits of workflows, the earliest first.
        """
        self.settle()
        sends, waits = [], self.list_pending(kind="timer").all()
        for timer in sorted(self.list_all_timers(paused=False), key=lambda timer: timer["next_at"]):
            send = self.fire_timer(timer["session_id"], timer["id"])
            self.settle()
            sends.append(self.get_send(send["session_id"], send["index"]))
        for wait in sorted(waits, key=lambda wait: wait["expires_at"] or ""):
            # A short wait may have ended by itself, and what followed an earlier one may have aborted it.
            with suppress(Conflict):
                self.resume(wait["child_id"] or wait["session_id"], answers=[answer(wait, None)], background=True)
            self.settle()
        return sends

    def settle(self, timeout: float = 30) -> None:
        """Wait for background sends, tasks and workflows, until all that is left waits for a person or a timer."""
        __tracebackhide__ = True
        deadline = time.monotonic() + timeout
        while self._harness.is_busy():
            if time.monotonic() > deadline:
                raise AssertionError(f"The service is still working after {timeout:g} seconds. Does a tool hang?")
            time.sleep(_POLL_SECONDS)

    def serve(self, app: "FastAPI") -> httpx2.Client:
        """Run an application that has Everloop mounted, with this test's database and model. Return a client of it."""
        self._refuse_if_begun("serve")
        url = self._harness.start_host(app)
        return self._harness.stack.enter_context(httpx2.Client(base_url=url, timeout=None, **_local_options()))

    def start(self) -> None:
        """Start the service, unless it has started. Raises `SetupError` if the project cannot be loaded."""
        self._harness.start()

    def check(self, after: BaseException | None = None) -> None:
        """Raise the first thing that went wrong inside the service, or else for a script that has steps left.

        The fixture calls this when the test ends. `after` is the test's own failure, if it has one.
        """
        __tracebackhide__ = True
        found, unused = self._harness.faults.take(), self.model.take_unused()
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

    def _refuse_if_begun(self, method: str) -> None:
        if self._harness.has_begun:
            raise RuntimeError(
                f"Call everloop.{method}(...) before the test's first request, which starts the service."
            )


def _local_options() -> dict[str, Any]:
    """Return the options of a client that uses no proxy. It needs no certificates, which are slow to load."""
    return {"trust_env": False, "verify": ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)}
