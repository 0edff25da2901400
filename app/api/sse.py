"""Streams as Server-Sent Events."""

from collections.abc import AsyncIterator
from typing import Any

from sse_starlette import EventSourceResponse

from app.api.schemas.views import MessageView, SendView
from app.domain.jsontext import Json, dump
from app.services.stream import Delta, Frame, Stream

DOCUMENTED: dict[str, Any] = {"text/event-stream": {"schema": {"$ref": "#/components/schemas/Event"}}}


def respond(events: Stream, follow: bool = True) -> EventSourceResponse:
    batches = events.batches(follow)
    return stream("".join([_encode(events.tag, frame) for frame in frames]) async for frames in batches)


def stream(chunks: AsyncIterator[str], headers: dict[str, str] | None = None) -> EventSourceResponse:
    """Each chunk is whole frames, and one write. `Heartbeat` adds the comments."""
    encoded = (chunk.encode() async for chunk in chunks if chunk)
    return EventSourceResponse(encoded, headers=headers, sep="\n", ping=0)


def data(value: Json) -> str:
    """The line that ends a frame."""
    # JSON may hold these raw, but clients that split lines by Unicode's rules would break the frame at them.
    text = dump(value).replace("\x85", "\\u0085").replace("\u2028", "\\u2028").replace("\u2029", "\\u2029")
    return f"data: {text}\n\n"


def _encode(tag: str, frame: Frame) -> str:
    cursor, item = frame
    body: Json
    if isinstance(item, Delta):
        body = {"type": f"{item.channel}.delta", "send_index": item.send_index, "round": item.round, "text": item.text}
    else:
        body = {"type": item.type, "send_index": item.send_index, **item.data}
        if item.message:
            body["message"] = MessageView.model_validate(item.message)
        if item.send:
            body["send"] = SendView.model_validate(item.send)
    return f"id: {cursor.id(tag)}\nevent: {body['type']}\n{data(body)}"
