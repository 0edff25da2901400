"""Streams as Server-Sent Events."""

from collections.abc import AsyncIterator
from typing import Any

from sse_starlette import EventSourceResponse

from app.api.schemas.views import MessageView, SendView
from app.domain.jsontext import Json, dump
from app.services.stream import Delta, Frame, Stream

_PING_SECONDS = 15

DOCUMENTED: dict[str, Any] = {"text/event-stream": {"schema": {"$ref": "#/components/schemas/Event"}}}


def respond(stream: Stream, follow: bool = True) -> EventSourceResponse:
    async def chunks() -> AsyncIterator[bytes]:
        async for frames in stream.batches(follow):
            yield "".join([_encode(stream.tag, frame) for frame in frames]).encode()

    return EventSourceResponse(chunks(), sep="\n", ping=_PING_SECONDS)


def _encode(tag: str, frame: Frame) -> str:
    cursor, item = frame
    data: Json
    if isinstance(item, Delta):
        data = {"type": f"{item.channel}.delta", "send_index": item.send_index, "round": item.round, "text": item.text}
    else:
        data = {"type": item.type, "send_index": item.send_index, **item.data}
        if item.message:
            data["message"] = MessageView.model_validate(item.message)
        if item.send:
            data["send"] = SendView.model_validate(item.send)
    # JSON may hold these raw, but clients that split lines by Unicode's rules would break the frame at them.
    text = dump(data).replace("\x85", "\\u0085").replace("\u2028", "\\u2028").replace("\u2029", "\\u2029")
    return f"id: {cursor.id(tag)}\nevent: {data['type']}\ndata: {text}\n\n"
