"""From the bytes of a Chat Completions stream to a reply, however they are split."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic_core import from_json

from app.domain import jsontext
from app.domain.errors import SendFailed
from app.domain.jsontext import Json
from app.domain.message import Origin, ToolCall
from app.domain.prompt import Reply
from app.domain.text import clean
from app.domain.usage import Usage
from app.providers.errors import classify

MAX_STREAM_BYTES = 256 * 2**20

_FINISHES: dict[str, Literal["length", "content_filter"]] = {"length": "length", "content_filter": "content_filter"}


@dataclass(slots=True)
class _OpenCall:
    index: int | None
    id: str | None
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    opaque: Json | None = None


class ReplyStream:
    def __init__(self, provider: str, on_text: Callable[[str], None]) -> None:
        self._provider = provider
        self._on_text = on_text
        self._size = 0
        self._line = bytearray()
        self._text: list[str] = []
        self._fresh: list[str] = []
        self._calls: list[_OpenCall] = []
        self._finish: str | None = None
        self._usage: Usage | None = None

    def feed(self, data: bytes) -> None:
        self._size += len(data)
        if self._size > MAX_STREAM_BYTES:
            raise SendFailed("server", f"The provider sent over {MAX_STREAM_BYTES} bytes for one reply.")
        whole, newline, rest = data.rpartition(b"\n")
        if newline:
            lines, self._line = (bytes(self._line) + whole).split(b"\n"), bytearray()
            for line in lines:
                if line.startswith(b"data:"):
                    self._take(line[5:].strip())
            self._pass_on_text()
        self._line += rest

    def finish(self) -> Reply:
        self.feed(b"\n")
        self._pass_on_text(final=True)
        if self._finish is None:
            raise SendFailed("connection", "The provider's stream ended before the reply was finished.")
        reply = Reply("".join(self._text), finish=_FINISHES.get(self._finish, "end_turn"))
        reply.calls = [
            self._closed(call, cut=reply.finish == "length" and call is self._calls[-1]) for call in self._calls
        ]
        reply.usage, reply.usage_estimated = self._usage or Usage(), self._usage is None
        return reply

    def _take(self, data: bytes) -> None:
        if data in (b"", b"[DONE]"):
            return
        try:
            self._take_chunk(_parsed(data))
        except (ValueError, TypeError, AttributeError, LookupError, RecursionError, OverflowError):
            shown = clean(data[:200].decode(errors="replace"))
            raise SendFailed("server", f"The provider sent a frame that cannot be read: {shown}") from None

    def _take_chunk(self, chunk: Json) -> None:
        if chunk.get("error"):
            raise classify(None, chunk)
        if (usage := chunk.get("usage")) and usage.get("prompt_tokens"):
            self._usage = _usage(usage)
        if not (choices := chunk.get("choices")):
            return
        delta = choices[0].get("delta") or {}
        if content := delta.get("content") or delta.get("refusal"):
            if not isinstance(content, str):
                content = "".join(part["text"] for part in content if part["type"] == "text")
            self._fresh.append(content)
        for piece in delta.get("tool_calls") or ():
            self._take_call(piece)
        if finish := choices[0].get("finish_reason"):
            self._finish = _text(finish)

    def _take_call(self, piece: Json) -> None:
        function = piece.get("function") or {}
        index, id_, name = piece.get("index"), _text(piece.get("id") or ""), _text(function.get("name") or "")
        call = next((c for c in reversed(self._calls) if index in (None, c.index)), None)
        # Some servers number every call 0 or not at all, so a new id, or else a second name, opens a call.
        if call is None or (id_ and call.id and id_ != call.id) or (name and call.name and not id_ and index is None):
            self._calls.append(call := _OpenCall(index, id_ or None))
        call.name = call.name or name
        if arguments := function.get("arguments"):
            call.arguments.append(arguments if isinstance(arguments, str) else json.dumps(arguments))
        if extra := piece.get("extra_content"):
            call.opaque = {"extra_content": jsontext.parse(json.dumps(extra))}

    def _closed(self, call: _OpenCall, cut: bool) -> ToolCall:
        arguments = clean("".join(call.arguments))
        if arguments.strip() in ("", "null") and not cut:
            arguments = "{}"
        return ToolCall(clean(call.name), arguments, Origin(self._provider, call.id and clean(call.id), call.opaque))

    def _pass_on_text(self, final: bool = False) -> None:
        text, self._fresh = "".join(self._fresh), []
        # The other half of a surrogate pair may be in the next chunk.
        if not final and "\ud800" <= text[-1:] <= "\udbff":
            text, self._fresh = text[:-1], [text[-1]]
        if text:
            self._text.append(text := clean(text))
            self._on_text(text)


def _parsed(data: bytes) -> Any:
    try:
        return from_json(data)
    except ValueError:
        # Only the slower parser accepts half of a surrogate pair.
        return json.loads(data.decode(errors="replace"))


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError(value)
    return value


def _usage(usage: Json) -> Usage:
    return Usage(
        int(usage["prompt_tokens"]),
        int(usage.get("completion_tokens") or 0),
        int((usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0),
        int((usage.get("completion_tokens_details") or {}).get("reasoning_tokens") or 0),
    )
