"""A stream of events that rejoins after its last one whenever its connection ends early."""

import json
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace
from typing import Any, Generic, TypeVar

import httpx2

from everloop_client.aio.transport import AsyncTransport
from everloop_client.errors import Unreachable, checked
from everloop_client.patience import Patience
from everloop_client.primitives import async_sleep
from everloop_client.request import Id, Request, build
from everloop_client.types import Event, Send, UserEvent

E = TypeVar("E")

_SETTLING = ("send.waiting", "send.completed", "send.failed", "send.aborted")
_STEADY_SECONDS = 1


async def cursor_at_end(transport: AsyncTransport, session: Id) -> str:
    """Return the cursor after a session's last event."""
    page = await transport.json(build("GET", "/v1/sessions/{session_id}/messages", session, query={"limit": 1}))
    return str(page["event_cursor"])


class AsyncRejoiningStream(ABC, Generic[E]):
    """Yields each event once and in order. A loop that is left can be begun again, and continues where it was.

    A stream of one send or one workflow run ends when that waits or ends, and raises if it failed or was aborted.
    """

    def __init__(
        self, transport: AsyncTransport, request: Request, subject: Id, after: str | None = None, *, settles: bool
    ) -> None:
        self.cursor = after
        """The id of the last event that was yielded. Another stream can take it as `after`."""
        self.request = request
        """What the next connection asks for."""
        self.settled: Send | None = None
        """The send, if the last loop ended with the event that it waits or has ended."""
        self._transport = transport
        self._subject = subject
        self._settles = settles

    @abstractmethod
    async def _cursor_at_end(self) -> str: ...

    async def __aiter__(self) -> AsyncGenerator[E, None]:
        if self.cursor == "now":
            # `now` would be later after a reconnect, and the events in between would be lost.
            self.cursor = await self._cursor_at_end()
        self.settled, patience = None, Patience(self._transport.options)
        follows = self.request.query.get("follow", True)
        while True:
            headers = {**self.request.headers, **({"Last-Event-ID": self.cursor} if self.cursor else {})}
            response = await self._transport.open_stream(replace(self.request, headers=headers), patience)
            if response.status_code == 204:
                return
            opened, had_stored_event = time.monotonic(), False
            try:
                async with aclosing(self._read(response)) as events:
                    async for event in events:
                        patience.renew()
                        had_stored_event = had_stored_event or not event["type"].endswith(".delta")
                        yield event
                if self.settled:
                    checked(self.settled)
                    return
                if follows:
                    with self._transport.translating_errors(self.request):
                        raise self._transport.unreachable("the stream was closed")
                # A process that stops also closes its streams, so only an empty one shows that we have caught up.
                if not had_stored_event:
                    return
            except Unreachable as error:
                if _was_steady(response, opened, error):
                    patience.renew()
                await async_sleep(patience.delay_after(error))

    async def _read(self, response: httpx2.Response) -> AsyncGenerator[Any, None]:
        async with aclosing(response):
            with self._transport.translating_errors(self.request):
                async for frame in httpx2.EventSource(response, max_event_size=None):
                    if not frame.data:
                        continue
                    event = json.loads(frame.data)
                    self.cursor = frame.id or self.cursor
                    if self._settles and event["type"] in _SETTLING:
                        self.settled = event["send"]
                    yield event
                    if self.settled:
                        return


class AsyncEventStream(AsyncRejoiningStream[Event]):
    """The events of a session, a send or a workflow run."""

    async def _cursor_at_end(self) -> str:
        return await cursor_at_end(self._transport, self._subject)


class AsyncUserEventStream(AsyncRejoiningStream[UserEvent]):
    """The events of all of a user's sessions."""

    async def _cursor_at_end(self) -> str:
        page = await self._transport.json(build("GET", "/v1/sessions", query={"user": self._subject, "limit": 1}))
        return str(page["event_cursor"])


def _was_steady(response: httpx2.Response, opened: float, error: Unreachable) -> bool:
    """Return whether a connection worked before it ended, as one does that a proxy closes for being idle."""
    was_mute = isinstance(error.__cause__, httpx2.ReadTimeout) and not response.num_bytes_downloaded
    return time.monotonic() - opened >= _STEADY_SECONDS and not was_mute
