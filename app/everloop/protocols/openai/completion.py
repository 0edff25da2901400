"""Encoding a reply as a chat completion, in chunks or as one object."""

from collections.abc import Iterator

from everloop.api.problems import openai_error
from everloop.domain.event import Channel
from everloop.domain.jsontext import Json
from everloop.domain.usage import Usage
from everloop.features.chats.logs import ChatReply
from everloop.features.chats.recognition import Said
from everloop.protocols.openai.citations import FilesCited
from everloop.protocols.openai.completion_request import NewCompletion
from everloop.protocols.openai.plain_reply import Ending, PlainPiece, PlainReply
from everloop.protocols.openai.request import tagged
from everloop.protocols.pieces import Piece, Text, TextFinished, TextRetracted, ToolCalled

_FIELDS: dict[Channel, str] = {"text": "content", "reasoning": "reasoning_content"}


class CompletionEncoder:
    """Turns the pieces of a reply into Chat Completions chunks, and collects them into one completion."""

    def __init__(self, request: NewCompletion, reply: ChatReply, names_session: bool, plain: PlainReply) -> None:
        """`names_session` is True if the client named its session."""
        send, answered = reply.send, reply.answered_message.seq if reply.answered_message else 0
        self._head = {
            "id": f"chatcmpl-{send.index}-{answered}-{send.public_session_id}",
            "created": int(send.created_at.timestamp()),
            "model": request.model,
        }
        self._plain = plain
        self._reports_usage = bool(request.stream_options and request.stream_options.include_usage)
        self._session_tag = None if names_session else send.public_session_id
        self._finished_text: dict[Channel, list[str]] = {channel: [] for channel in _FIELDS}
        self._draft: dict[Channel, list[str]] = {channel: [] for channel in _FIELDS}
        self._calls: list[Json] = []
        self._annotations: list[Json] = []

    def opening(self) -> Iterator[Json]:
        yield self._chunk({"role": "assistant", "content": ""})

    def encode(self, piece: Piece) -> Iterator[Json]:
        for each in self._plain.of(piece):
            yield from self._encode_plain(each)

    def whole(self, end: Ending) -> Json:
        """Return the completion as one object, once every piece has been encoded."""
        text, reasoning = ("".join(self._finished_text[channel]) for channel in _FIELDS)
        message: Json = {"role": "assistant", "content": text or (None if self._calls else ""), "refusal": None}
        optional = {"reasoning_content": reasoning, "tool_calls": self._calls, "annotations": self._annotations}
        message |= {name: value for name, value in optional.items() if value}
        choice = {"index": 0, "message": message, "logprobs": None} | self._finish(end)
        return self._head | {"object": "chat.completion", "choices": [choice], "usage": _usage(end.send.usage)}

    def said(self) -> Said:
        """Return the reply as the client will send it back."""
        return Said("assistant", "".join(self._finished_text["text"]), [call["id"] for call in self._calls])

    def _encode_plain(self, piece: PlainPiece) -> Iterator[Json]:
        match piece:
            case Text(channel, text):
                # All the rounds of a send are one message here.
                text = "\n\n" + text if self._finished_text[channel] and not self._draft[channel] else text
                self._draft[channel].append(text)
                yield self._chunk({_FIELDS[channel]: text})
            case FilesCited(text, citations):
                offset = sum(map(len, (*self._finished_text["text"], *self._draft["text"]))) - len(text)
                self._annotations += (citation.in_completion(offset) for citation in citations)
            case TextRetracted():
                self._draft = {channel: [] for channel in _FIELDS}
            case TextFinished():
                for channel, draft in self._draft.items():
                    self._finished_text[channel] += draft
                    draft.clear()
            # The client would run any call that it saw, so it sees only its own.
            case ToolCalled(id_, name, arguments, "client_tool"):
                call = {
                    "id": tagged(id_, self._session_tag),
                    "type": "function",
                    "function": {"name": name, "arguments": arguments},
                }
                yield self._chunk({"tool_calls": [{"index": len(self._calls), **call}]})
                self._calls.append(call)
            case Ending(_, fault) if fault:
                yield openai_error(fault.code, fault.message, 502)
            case Ending(send):
                # OpenAI's SDKs cannot join annotations from several chunks.
                if self._annotations:
                    yield self._chunk({"annotations": self._annotations})
                yield self._chunk({}, **self._finish(piece))
                if self._reports_usage:
                    yield self._chunk({}) | {"choices": [], "usage": _usage(send.usage)}

    def _finish(self, end: Ending) -> Json:
        if end.cut:
            return {"finish_reason": end.cut, "stop_reason": end.stop_reason}
        return {"finish_reason": "tool_calls" if self._calls else "stop"}

    def _chunk(self, delta: Json, **finish: str) -> Json:
        choice = {"index": 0, "delta": delta, "finish_reason": None, **finish}
        return self._head | {"object": "chat.completion.chunk", "choices": [choice]}


def _usage(usage: Usage) -> Json:
    return {
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.input_tokens + usage.output_tokens,
        "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
    }
