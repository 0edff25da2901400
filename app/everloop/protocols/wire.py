"""Streaming a reply as SSE, in the format of whichever protocol's encoder is given."""

from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterable
from dataclasses import replace
from typing import Any, Protocol

from fastapi import Response

from everloop.api import sse
from everloop.api.sse import SseResponder
from everloop.domain.errors import JwtExpired
from everloop.domain.jsontext import Json
from everloop.domain.send import Notice
from everloop.features.chats.logs import ChatReply
from everloop.protocols import translation
from everloop.protocols.pieces import Piece, ReplyEnded, TextFinished

SESSION_HEADER = "Everloop-Session"
DONE = b"data: [DONE]\n\n"


class Encoder(Protocol):
    """Encodes a reply in one protocol's events."""

    def opening(self) -> Iterable[Json]:
        """Return the events that come before the first piece."""

    def encode(self, piece: Piece) -> Iterable[Json]:
        """Return the events for one piece."""


def stream(
    responder: SseResponder,
    reply: ChatReply,
    encoder: Encoder,
    closing: bytes = b"",
    named: bool = False,
    headers: dict[str, str] | None = None,
    before_end: Callable[[], Awaitable[None]] | None = None,
) -> Response:
    """Make the streaming response. `closing` is sent last, and `named` gives each frame an `event:` line.

    `before_end` runs when the reply has been encoded, and before the client can learn that it has ended.
    """

    async def chunks() -> AsyncGenerator[bytes, None]:
        yield frames(encoder.opening(), named)
        async for pieces in _while_allowed(responder, reply):
            encoded = frames((event for piece in pieces for event in encoder.encode(piece)), named)
            if before_end and isinstance(pieces[-1], ReplyEnded):
                await before_end()
            yield encoded
        yield closing

    return responder.frames(chunks(), {SESSION_HEADER: reply.send.public_session_id, **(headers or {})})


async def _while_allowed(responder: SseResponder, reply: ChatReply) -> AsyncIterator[list[Piece]]:
    """Yield a reply's pieces, and end it with an error if its caller loses access.

    A JWT may last only a minute, and a chat client cannot change its token in mid-reply. So a reply outlasts its JWT.
    """
    async for pieces in translation.live(reply):
        if (refusal := await responder.refusal()) and not isinstance(refusal, JwtExpired):
            cause = Notice(refusal.code, f"{refusal.detail} The reply goes on, and can be joined again.")
            yield [TextFinished(), ReplyEnded(replace(reply.send, status="running"), [], cause)]
            return
        yield pieces


def frames(events: Iterable[Json], named: bool = False) -> bytes:
    """Format events as SSE frames."""
    return b"".join([sse.frame(event, f"event: {event['type']}\n" if named else "") for event in events])


def documented(description: str) -> dict[int | str, dict[str, Any]]:
    """Describe a streamed response for a route's `responses` argument."""
    return {200: {"description": description, "content": {"text/event-stream": {"schema": {"type": "string"}}}}}
