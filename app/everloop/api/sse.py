"""Sending events to clients as Server-Sent Events."""

from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import aclosing, nullcontext, suppress
from functools import partial
from typing import Any, TypeVar

from pydantic_core import to_json
from sse_starlette import EventSourceResponse, ServerSentEvent

from everloop.api.auth import AccessCheck
from everloop.api.schemas.views import MessageView, SendView, SessionSummaryView
from everloop.domain import offload
from everloop.domain.errors import Problem, Unauthorized
from everloop.domain.event import Event
from everloop.domain.jsontext import Json
from everloop.domain.response_size import LONG_STEP_BYTES, SMALL_BYTES, room_held
from everloop.services.sends import AcceptedSend
from everloop.services.streams import Delta, Frame, SessionStream
from everloop.services.user_streams import SessionChange, UserFrame, UserStream

F = TypeVar("F")

DOCUMENTED_EVENTS: dict[str, Any] = {"text/event-stream": {"schema": {"$ref": "#/components/schemas/Event"}}}
DOCUMENTED_USER_EVENTS: dict[str, Any] = {"text/event-stream": {"schema": {"$ref": "#/components/schemas/UserEvent"}}}

# JSON may hold these raw, but clients that split lines by Unicode's rules would break the frame at them.
_LINE_BREAKS = [(mark.encode(), b"\\u%04x" % ord(mark)) for mark in "\x85\u2028\u2029"]

PING_SECONDS = 15
"""How often a stream gets a comment, which keeps proxies from closing it while it is idle."""


class SseResponder:
    """Makes the streaming response of one request.

    A stream of events ends if the caller's key or token is no longer valid, and `StreamGuard` drops any stream whose
    client stops reading. The send that it shows goes on, and a client can rejoin it by cursor.
    """

    def __init__(self, access_check: AccessCheck | None) -> None:
        self._access_check = access_check

    def events(self, stream: SessionStream, follow: bool = True) -> EventSourceResponse:
        """Stream a session's or a send's events. Without `follow`, end once the reader has caught up."""
        return self.frames(self._chunks(stream.batches(follow), partial(_encode, stream.tag)))

    def later_events(self, find_send: Callable[[], Awaitable[AcceptedSend]]) -> EventSourceResponse:
        """Stream the events of a send that may take long to begin. Until it does, pings keep the connection open."""

        async def chunks() -> AsyncGenerator[bytes, None]:
            # The status has been sent by now. A client whose stream ends early asks again, and then gets the error.
            with suppress(Problem):
                stream = (await find_send()).stream
                async with aclosing(self._chunks(stream.batches(), partial(_encode, stream.tag))) as encoded:
                    async for chunk in encoded:
                        yield chunk

        return self.frames(chunks())

    def user_events(self, stream: UserStream, follow: bool = True) -> EventSourceResponse:
        """Stream the events of a user's sessions. Without `follow`, end once the reader has caught up."""
        return self.frames(self._chunks(stream.batches(follow), partial(_encode_for_user, stream.key)))

    async def _chunks(
        self, batches: AsyncIterator[list[F]], encode: Callable[[F], bytes]
    ) -> AsyncGenerator[bytes, None]:
        async for batch in batches:
            if await self.refusal():
                return
            yield await _encode_batch(batch, encode)

    async def refusal(self) -> Unauthorized | None:
        """Return the error for a caller whose key or token is no longer valid. Ask before each chunk."""
        return await self._access_check.refusal() if self._access_check else None

    def frames(self, chunks: AsyncGenerator[bytes, None], headers: dict[str, str] | None = None) -> EventSourceResponse:
        """Stream bytes that are already formatted as SSE. Each chunk holds whole frames, and takes one write."""
        return EventSourceResponse(
            _without_holding(chunks),
            headers=headers,
            ping=PING_SECONDS,
            ping_message_factory=lambda: ServerSentEvent(comment="ping", sep="\n"),
        )


async def _without_holding(chunks: AsyncGenerator[bytes, None]) -> AsyncGenerator[bytes, None]:
    """Follow each large chunk with an empty one. sse-starlette keeps what it last sent while the stream is idle."""
    async with aclosing(chunks):
        async for chunk in chunks:
            if chunk:
                yield chunk
            if len(chunk) > SMALL_BYTES:
                yield (chunk := b"")


def frame(value: Json, fields: str = "") -> bytes:
    """Format a value as a frame. `fields` are the lines that come before its `data:`."""
    text = to_json(value)
    for raw, escaped in () if text.isascii() else _LINE_BREAKS:
        # Looking for one byte is ten times as fast as looking for three.
        text = text.replace(raw, escaped) if raw[-1] in text else text
    return b"".join([fields.encode(), b"data: ", text, b"\n\n"])


async def _encode_batch(batch: list[F], encode: Callable[[F], bytes]) -> bytes:
    """Encode a batch and empty it. A slow reader then holds only the bytes, and not their messages as well."""
    async with offload.long_step() if room_held() > LONG_STEP_BYTES else nullcontext():
        encoded = b"".join(map(encode, batch))
    batch.clear()
    return encoded


def _encode(tag: str, next_frame: Frame) -> bytes:
    cursor, item = next_frame
    body: Json
    if isinstance(item, Delta):
        body = {"type": f"{item.channel}.delta", "send_index": item.send_index, "round": item.round, "text": item.text}
    else:
        body = _body_of(item)
    return frame(body, f"id: {cursor.id(tag)}\nevent: {body['type']}\n")


def _encode_for_user(key: str, next_frame: UserFrame) -> bytes:
    cursor, session_id, item = next_frame
    body: Json
    if isinstance(item, SessionChange):
        body = {"type": f"session.{item.change}"}
        if item.summary:
            body["session"] = SessionSummaryView.model_validate(item.summary)
    else:
        body = _body_of(item)
    return frame(body | {"session_id": session_id}, f"id: {cursor.id(key)}\nevent: {body['type']}\n")


def _body_of(event: Event) -> Json:
    body = {"type": event.type, "send_index": event.send_index, **event.data}
    if event.message:
        body["message"] = MessageView.model_validate(event.message)
    if event.send:
        body["send"] = SendView.model_validate(event.send)
    return body
