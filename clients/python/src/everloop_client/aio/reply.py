"""Follows one send until it ends, or waits for an answer that the caller has no handler for."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any

from everloop_client.aio.events import AsyncEventStream
from everloop_client.aio.responder import AsyncResponder, read_send
from everloop_client.aio.transport import AsyncTransport
from everloop_client.draft import Draft
from everloop_client.errors import EverloopError, checked
from everloop_client.request import Request, build
from everloop_client.types import Event, Send


@dataclass(frozen=True)
class Answering:
    """A resume with answers. It may lead to a child's send, and its first events do not say whose they are."""

    request: Request


class AsyncReply:
    """A send's events, and its text so far. Nothing is requested until it is iterated over or waited for.

    Leaving the loop does not stop the send. A new loop continues where the last one was, even after an error.
    It raises `SendFailed` or `SendAborted` after the event that says so.
    """

    def __init__(
        self,
        transport: AsyncTransport,
        responder: AsyncResponder,
        session_id: str,
        start: Request | Answering | int,
        after: str | None = None,
    ) -> None:
        """`start` is the request that makes the send, the resume that continues it, or its index."""
        self.send: Send | None = None
        """The send as it was last seen."""
        self._transport = transport
        self._responder = responder
        self._draft = Draft()
        self._session_id = session_id
        self._index = start if isinstance(start, int) else 0
        self._is_in_this_session = not isinstance(start, Answering)
        self._early: set[str | None] = set()
        """The cursors of the events that came before one named the send. Until then a stream can only start again."""
        self._is_at_rest = False
        first = start.request if isinstance(start, Answering) else start
        self._key = first.idempotency_key if isinstance(first, Request) else None
        request = first if isinstance(first, Request) else self._rejoin()
        self._events = AsyncEventStream(transport, request, session_id, after, settles=True)

    @property
    def text(self) -> str:
        """The whole text of the latest reply. It can shrink, and in the end it is the send's `output_text`."""
        return self.send["output_text"] if self.send and self._is_at_rest else self._draft.text

    @property
    def reasoning(self) -> str:
        """The reasoning that goes with `text`."""
        return self._draft.reasoning

    @property
    def cursor(self) -> str | None:
        """The id of the last event, which `stream_send` takes as `after`."""
        return self._events.cursor

    async def __aiter__(self) -> AsyncGenerator[Event, None]:
        try:
            while True:
                async with aclosing(self._events.__aiter__()) as events:
                    async for event in events:
                        if self.cursor not in self._early:
                            self._note(event)
                            yield event
                send = self._events.settled or await read_send(self._transport, self._session_id, self._index)
                self.send, self._is_at_rest = send, send["status"] == "waiting" or send["ended_at"] is not None
                checked(send)
                if self._is_at_rest and not await self._responder.answer_calls(send):
                    return
        except EverloopError as error:
            # A rejoin or an answer may be what failed, but the caller repeats the call that began the reply.
            error.idempotency_key = self._key
            raise

    async def texts(self) -> AsyncGenerator[str, None]:
        """Yield the whole of `text` each time that it changes. Show each in place of the one before."""
        shown = ""
        async with aclosing(self.__aiter__()) as events:
            async for _ in events:
                if self.text != shown:
                    yield (shown := self.text)
        if self.text != shown:
            yield self.text

    async def wait(self) -> Send:
        """Read to the end, and return the send, which has completed or is waiting."""
        async for _ in self:
            pass
        assert self.send
        return self.send

    def _note(self, event: Event) -> None:
        self._draft.apply(event)
        fields: Any = event
        self.send = fields.get("send") or self.send
        self._is_at_rest = self._events.settled is not None
        if self._index:
            return
        if self.send or self._is_in_this_session:
            self._session_id = self.send["session_id"] if self.send else self._session_id
            self._index, self._early = event["send_index"], set()
            self._events.request = self._rejoin()
        else:
            self._early.add(self.cursor)

    def _rejoin(self) -> Request:
        return build("GET", "/v1/sessions/{session_id}/sends/{index}/events", self._session_id, self._index)
