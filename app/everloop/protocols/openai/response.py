"""Encoding a reply for the Responses API, in events or as one object.

Tools that the service runs appear as MCP calls, because a client does not try to run those.
"""

from collections.abc import Iterator, Sequence
from itertools import count

from everloop.domain.call import Answer
from everloop.domain.event import Channel
from everloop.domain.jsontext import Json
from everloop.domain.usage import Usage
from everloop.features.chats.logs import ChatReply
from everloop.features.chats.recognition import Said
from everloop.protocols.openai.citations import FilesCited
from everloop.protocols.openai.plain_reply import Cut, Ending, PlainPiece, PlainReply
from everloop.protocols.openai.request import tagged
from everloop.protocols.openai.response_request import SERVER_LABEL, NewResponse, response_id
from everloop.protocols.pieces import Piece, Text, TextFinished, TextRetracted, ToolCalled, ToolReturned

_PARTS: dict[Channel, Json] = {
    "text": {"type": "output_text", "annotations": [], "logprobs": []},
    "reasoning": {"type": "reasoning_text"},
}
_INCOMPLETE: dict[Cut, str] = {"length": "max_output_tokens", "content_filter": "content_filter"}


class ResponseEncoder:
    """Turns the pieces of a reply into Responses events, and collects them into one response."""

    def __init__(self, request: NewResponse, reply: ChatReply, answers: Sequence[Answer], plain: PlainReply) -> None:
        send = reply.send
        self._client_results = {answer.tool_call_id for answer in answers if answer.approve is None}
        self._approvals = {answer.tool_call_id for answer in answers if answer.approve is not None}
        self._head: Json = {
            "id": response_id(reply),
            "object": "response",
            "created_at": int(send.created_at.timestamp()),
            "model": request.model,
            "conversation": {"id": send.public_session_id},
            "previous_response_id": request.previous_response_id,
            "instructions": request.instructions,
            "metadata": request.metadata or {},
            "tools": [tool.echoed() for tool in request.tools or ()],
            "tool_choice": request.model_dump(include={"tool_choice"})["tool_choice"] or "auto",
            "parallel_tool_calls": request.parallel_tool_calls is not False,
            "error": None,
            "incomplete_details": None,
        }
        self._plain = plain
        self._session_tag = None if request.conversation else send.public_session_id
        self._sequence_numbers = count()
        self._items: list[Json] = []
        self._running: dict[str, int] = {}
        self._draft: list[int] = []
        """The positions of the round's text and reasoning."""
        self._retracted: set[int] = set()
        self._open_channel: Channel | None = None
        self._text: list[str] = []
        self._annotations: list[Json] = []

    def opening(self) -> Iterator[Json]:
        for type_ in ("created", "in_progress"):
            yield self._event(type_, response=self._head | {"status": "in_progress", "output": []})

    def encode(self, piece: Piece) -> Iterator[Json]:
        for each in self._plain.of(piece):
            yield from self._encode_plain(each)

    def whole(self, end: Ending) -> Json:
        """Return the response as one object, once every piece has been encoded."""
        output = [item for position, item in enumerate(self._items) if position not in self._retracted]
        response = self._head | {"status": "completed", "output": output, "usage": _usage(end.send.usage)}
        if fault := end.fault:
            code = "rate_limit_exceeded" if fault.code == "rate_limit" else "server_error"
            return response | {"status": "failed", "error": {"code": code, "message": f"{fault.code}: {fault.message}"}}
        if end.cut:
            details = {"reason": _INCOMPLETE[end.cut]}
            return response | {
                "status": "incomplete",
                "incomplete_details": details,
                "stop_reason": end.stop_reason,
            }
        return response

    def said(self) -> Said:
        """Return the reply as the client will send it back."""
        items = [item for position, item in enumerate(self._items) if position not in self._retracted]
        texts = (part["text"] for item in items if item["type"] == "message" for part in item["content"])
        return Said("assistant", "".join(texts), [item["call_id"] for item in items if "call_id" in item])

    def _encode_plain(self, piece: PlainPiece) -> Iterator[Json]:
        match piece:
            case Text(channel, text):
                yield from self._begin(channel)
                self._text.append(text)
                yield self._part_event(f"{_PARTS[channel]['type']}.delta", delta=text, logprobs=[])
            case FilesCited():
                yield from self._cite(piece)
            case TextRetracted():
                yield from self._close("incomplete")
                self._retracted.update(self._draft)
            case TextFinished():
                yield from self._close("completed")
                self._draft = []
            case ToolCalled(id_) | ToolReturned(id_) if id_ in self._client_results:
                return
            case ToolCalled():
                yield from self._encode_call(piece)
            case ToolReturned(id_, text, is_error):
                yield self._finish_item(
                    self._running.pop(id_), status="failed" if is_error else "completed", output=text
                )
            case Ending():
                yield from self._close("incomplete")
                yield from (self._finish_item(position, status="incomplete") for position in self._running.values())
                response = self.whole(piece)
                yield self._event(response["status"], response=response)

    def _encode_call(self, call: ToolCalled) -> Iterator[Json]:
        id_, position = tagged(call.id, self._session_tag), len(self._items)
        ours = {"name": call.name, "arguments": call.arguments, "server_label": SERVER_LABEL}
        if call.waits == "approval":
            yield self._add_item({"type": "mcp_approval_request", "id": id_, **ours})
            yield self._finish_item(position)
        elif call.waits == "client_tool":
            item = {"type": "function_call", "id": f"fc_{call.id}", "call_id": id_, "name": call.name}
            yield self._add_item(item | {"arguments": "", "status": "in_progress"})
            at = {"item_id": item["id"], "output_index": position}
            yield self._event("function_call_arguments.delta", **at, delta=call.arguments)
            yield self._event("function_call_arguments.done", **at, name=call.name, arguments=call.arguments)
            yield self._finish_item(position, arguments=call.arguments, status="completed")
        else:
            self._running[call.id] = position
            item = {"type": "mcp_call", "id": f"mcp_{id_}", "status": "in_progress", **ours, "arguments": ""}
            yield self._add_item(item | ({"approval_request_id": id_} if call.id in self._approvals else {}))
            # Clients parse these without a guard, and a model may write anything.
            arguments = call.arguments if isinstance(call.input, dict) else "{}"
            self._items[position] = self._items[position] | {"arguments": arguments}
            at = {"item_id": item["id"], "output_index": position}
            yield self._event("mcp_call_arguments.delta", **at, delta=arguments)
            yield self._event("mcp_call_arguments.done", **at, arguments=arguments)

    def _cite(self, cited: FilesCited) -> Iterator[Json]:
        yield from self._begin("text")
        offset = sum(map(len, self._text)) - len(cited.text)
        for citation in cited.citations:
            position, annotation = len(self._annotations), citation.in_response(offset)
            self._annotations.append(annotation)
            yield self._part_event("output_text.annotation.added", annotation_index=position, annotation=annotation)

    def _begin(self, channel: Channel) -> Iterator[Json]:
        if channel == self._open_channel:
            return
        yield from self._close("completed")
        self._open_channel, self._text, self._annotations = channel, [], []
        self._draft.append(len(self._items))
        suffix = f"{len(self._items)}_{self._head['id'].removeprefix('resp_')}"
        item: Json = {"type": "message", "id": f"msg_{suffix}", "role": "assistant"}
        if channel == "reasoning":
            item = {"type": "reasoning", "id": f"rs_{suffix}", "summary": []}
        yield self._add_item(item | {"status": "in_progress", "content": []})
        yield self._part_event("content_part.added", part=_PARTS[channel] | {"text": ""})

    def _close(self, status: str) -> Iterator[Json]:
        if self._open_channel:
            part = _PARTS[self._open_channel] | {"text": "".join(self._text)}
            part |= {"annotations": self._annotations} if self._annotations else {}
            yield self._part_event(f"{part['type']}.done", text=part["text"], logprobs=[])
            yield self._part_event("content_part.done", part=part)
            yield self._finish_item(self._draft[-1], status=status, content=[part])
        self._open_channel = None

    def _add_item(self, item: Json) -> Json:
        self._items.append(item)
        return self._event("output_item.added", output_index=len(self._items) - 1, item=item)

    def _finish_item(self, position: int, **changes: object) -> Json:
        item = self._items[position] = self._items[position] | changes
        return self._event("output_item.done", output_index=position, item=item)

    def _part_event(self, type_: str, **fields: object) -> Json:
        position = self._draft[-1]
        return self._event(type_, item_id=self._items[position]["id"], output_index=position, content_index=0, **fields)

    def _event(self, type_: str, /, **fields: object) -> Json:
        return {"type": f"response.{type_}", "sequence_number": next(self._sequence_numbers), **fields}


def _usage(usage: Usage) -> Json:
    return {
        "input_tokens": usage.input_tokens,
        "input_tokens_details": {"cached_tokens": usage.cached_tokens, "cache_write_tokens": 0},
        "output_tokens": usage.output_tokens,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
        "total_tokens": usage.input_tokens + usage.output_tokens,
    }
