"""Ends the requests that are still open when a process stops, with an answer that tells a client to try again.

Left to itself, the server would cancel them and answer 500, which clients do not retry.
"""

import asyncio
from collections.abc import Awaitable
from functools import partial

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from everloop.api.paths import route_path
from everloop.api.problems import respond
from everloop.domain.errors import NotReady

CUTOFF_SECONDS = 3
_DETAIL = "The process stopped before it could answer. Repeat the request, with the same Idempotency-Key if it had one."


class Cutoff:
    """A deadline that all requests share. There is none until `start` is called."""

    def __init__(self) -> None:
        self._deadline: float | None = None
        self._timeouts: set[asyncio.Timeout] = set()

    def start(self) -> None:
        if self._deadline is None:
            self._deadline = asyncio.get_running_loop().time() + CUTOFF_SECONDS
            for timeout in self._timeouts:
                timeout.reschedule(self._deadline)

    def around(self, app: ASGIApp) -> ASGIApp:
        return partial(self._serve, app)

    async def _serve(self, app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
        has_responded = False

        def noting_send(message: Message) -> Awaitable[None]:
            nonlocal has_responded
            has_responded = True
            return send(message)

        timeout = asyncio.timeout_at(self._deadline)
        try:
            async with timeout:
                self._timeouts.add(timeout)
                await app(scope, receive, noting_send)
        except TimeoutError:
            if not timeout.expired():
                raise
            if not has_responded:
                await respond(NotReady("not_ready", _DETAIL), route_path(scope))(scope, receive, send)
        finally:
            self._timeouts.discard(timeout)
