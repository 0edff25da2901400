"""Converting stored sends to UI messages, with the same ids and parts that their streams had."""

from collections.abc import Iterator
from typing import Literal

from pydantic import Field

from everloop.api.schemas.views import PageView, View
from everloop.domain.jsontext import Json
from everloop.features.chats.request import SendWithMessages, message_id
from everloop.features.files.dependencies import Links
from everloop.protocols import translation
from everloop.protocols.ai_sdk.chunks import file_chunk, metadata
from everloop.protocols.media import file_link
from everloop.protocols.pieces import FilesAttached, RoundStarted, Text, ToolCalled, ToolReturned


class UiMessageView(View):
    id: str
    role: Literal["user", "assistant"]
    metadata: Json
    parts: list[Json]


class UiMessagePageView(PageView[UiMessageView]):
    event_cursor: str = Field(description="Pass this as `after` to stream all that happened since this page was read.")


def messages(exchange: SendWithMessages, root_path: str, links: Links) -> Iterator[Json]:
    """Yield a send's inputs and its reply. An unfinished reply is left out, since the stream replays all of it."""
    send = exchange.send
    for user_input in exchange.inputs:
        parts = [_input_part(root_path, send.public_session_id, part) for part in user_input.content]
        yield {"id": user_input.client_id, "role": "user", "metadata": {"sendIndex": send.index}, "parts": parts}
    if send.settled_event and (parts := _reply_parts(exchange, links)):
        yield {"id": message_id(send.index, "reply"), "role": "assistant", "metadata": metadata(send), "parts": parts}


def _input_part(root_path: str, session_id: str, part: Json) -> Json:
    if part["type"] == "text":
        return part
    link = file_link(root_path, session_id, part)
    named = {"filename": link.filename} if link.filename else {}
    return {"type": "file", "mediaType": link.media_type, "url": link.url, **named}


def _reply_parts(exchange: SendWithMessages, links: Links) -> list[Json]:
    parts: list[Json] = []
    calls: dict[str, Json] = {}
    for piece in translation.stored(exchange):
        match piece:
            case RoundStarted():
                parts.append({"type": "step-start"})
            case Text(channel, text):
                parts.append({"type": channel, "text": text, "state": "done"})
            case FilesAttached(files):
                parts += (file_chunk(file, links) | {"filename": file.filename} for file in files)
            case ToolCalled():
                part = calls[piece.id] = {"type": f"tool-{piece.name}", "toolCallId": piece.id, "input": piece.input}
                part |= {"state": "input-available", "providerExecuted": not piece.for_client}
                if piece.waits == "approval":
                    part |= {"state": "approval-requested", "approval": {"id": piece.id}}
                parts.append(part)
            case ToolReturned(outcome="denied"):
                approval = {"id": piece.call_id, "approved": False, "reason": piece.text}
                calls[piece.call_id] |= {"state": "output-denied", "approval": approval}
            case ToolReturned(is_error=True):
                calls[piece.call_id] |= {"state": "output-error", "errorText": piece.text}
            case ToolReturned():
                calls[piece.call_id] |= {"state": "output-available", "output": piece.output}
    return parts
