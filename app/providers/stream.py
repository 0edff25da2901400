"""From the bytes of an event stream to a reply, however they are split. Each API says what its frames mean."""

import json
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

import msgspec

from app.domain import jsontext
from app.domain.errors import SendFailed
from app.domain.event import Channel
from app.domain.jsontext import Json
from app.domain.message import Origin, ToolCall
from app.domain.prompt import Finish, Reply
from app.domain.text import clean
from app.providers.provider import OnDelta

MAX_STREAM_BYTES = 256 * 2**20

_decode = msgspec.json.Decoder().decode
_MOST_TOKENS = 10**9
_UNREADABLE = (ValueError, TypeError, AttributeError, LookupError, RecursionError, OverflowError)


@dataclass(slots=True)
class OpenCall:
    index: int | None
    id: str | None
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    opaque: Json | None = None
    needs_arguments: bool = False
    """It is no call unless it gets some."""


class ReplyStream(ABC):
    def __init__(self, provider: str, on_delta: OnDelta) -> None:
        self.progress = 0
        """Rises with each piece of the reply, and not with keep-alives."""
        self.reply = Reply("")
        self.calls: list[OpenCall] = []
        self.finish_as: Finish | None = None
        self.is_over = False
        self._provider = provider
        self._on_delta = on_delta
        self._size = 0
        self._line = bytearray()
        self._unframed: list[bytes] | None = []
        self._said: dict[Channel, list[str]] = {"reasoning": [], "text": []}
        self._fresh: dict[Channel, list[str]] = {"reasoning": [], "text": []}

    @abstractmethod
    def take(self, frame: Json) -> None: ...

    @abstractmethod
    def opaque(self) -> Json | None:
        """What has to go back to this provider with the message."""

    def add(self, channel: Channel, text: Any) -> None:
        if text:
            self._fresh[channel].append(as_text(text))
            self.progress += 1

    def feed(self, data: bytes) -> None:
        self._size += len(data)
        if self._size > MAX_STREAM_BYTES:
            raise SendFailed("server", f"The provider sent over {MAX_STREAM_BYTES} bytes for one reply.")
        whole, newline, rest = data.rpartition(b"\n")
        if newline:
            lines, self._line = (bytes(self._line) + whole).split(b"\n"), bytearray()
            for line in lines:
                if line.startswith(b"data:"):
                    self._unframed = None
                    self.read(line[5:])
                elif self._unframed is not None and not line.startswith((b":", b"event:")):
                    self._unframed.append(line)
            self._pass_on()
        self._line += rest

    def finish(self) -> Reply:
        self.feed(b"\n")
        # Some servers answer 200 with one JSON document and no stream: an error, or the whole reply.
        self.read(b"\n".join(self._unframed or ()))
        self._pass_on(final=True)
        if self.finish_as is None:
            raise SendFailed("connection", "The provider's stream ended before the reply was finished.")
        reply = self.reply
        reply.text, reply.reasoning = "".join(self._said["text"]), "".join(self._said["reasoning"])
        reply.finish = self.finish_as
        calls = [call for call in self.calls if any(call.arguments) or not call.needs_arguments]
        reply.calls = [self._closed(call, reply.finish == "length" and call is calls[-1]) for call in calls]
        if opaque := self.opaque():
            reply.origin = Origin(self._provider, opaque=storable(opaque))
        return reply

    def read(self, data: bytes) -> None:
        try:
            try:
                frame = _decode(data)
            except ValueError:
                if (data := data.strip()) in (b"", b"[DONE]"):
                    self.is_over |= bool(data)
                    return
                # Only the slower parser accepts half of a surrogate pair.
                frame = json.loads(data.decode(errors="replace"))
            self.take(frame)
        except _UNREADABLE:
            shown = clean(data.strip()[:200].decode(errors="replace"))
            raise SendFailed("server", f"The provider sent a frame that cannot be read: {shown}") from None

    def _closed(self, call: OpenCall, cut: bool) -> ToolCall:
        arguments = clean("".join(call.arguments))
        if arguments.strip() in ("", "null") and not cut:
            arguments = "{}"
        origin = Origin(self._provider, call.id and clean(call.id), call.opaque and storable(call.opaque))
        return ToolCall(clean(call.name), arguments, origin)

    def _pass_on(self, final: bool = False) -> None:
        for channel, fresh in self._fresh.items():
            if not fresh:
                continue
            text = "".join(fresh)
            fresh.clear()
            # The other half of a surrogate pair may be in the next chunk.
            if not final and "\ud800" <= text[-1:] <= "\udbff":
                text, fresh[:] = text[:-1], [text[-1]]
            if text:
                self._said[channel].append(text := clean(text))
                self._on_delta(channel, text)


def as_text(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError(value)
    return value


def as_count(value: Any) -> int:
    return min(max(int(value or 0), 0), _MOST_TOKENS)


def storable(value: Json) -> Any:
    try:
        return jsontext.parse(json.dumps(value))
    except (ValueError, RecursionError):
        raise SendFailed("server", "The provider attached data that cannot be stored.") from None
