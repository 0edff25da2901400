"""Encoding a reply as the AI SDK's UI message chunks."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict

from everloop.domain.call import Answer
from everloop.domain.event import Channel
from everloop.domain.jsontext import Json
from everloop.domain.reply_files import ReplyFile
from everloop.domain.send import Send
from everloop.features.chats.logs import ChatReply
from everloop.features.chats.request import message_id
from everloop.features.files.dependencies import Links
from everloop.protocols import relayed
from everloop.protocols.ai_sdk.steps import StepTracker
from everloop.protocols.draft import RETRY_MARK
from everloop.protocols.early_ends import early_end
from everloop.protocols.pieces import (
    FilesAttached,
    Piece,
    ReplyEnded,
    SideEvent,
    Text,
    TextFinished,
    TextRetracted,
    ToolCalled,
    ToolReturned,
)

# The AI SDK has words for these early ends. Any other is an error.
_FINISH_REASONS: dict[str | None, str] = {"length": "length", "content_filter": "content-filter"}


class ChunkEncoder:
    """Turns the pieces of a reply into the chunks from which `useChat` builds one assistant message."""

    def __init__(
        self,
        reply: ChatReply,
        links: Links,
        can_reset: bool,
        answers: Sequence[Answer] = (),
        known_calls: Collection[str] = (),
    ) -> None:
        """`can_reset` is True if the client knows `reset-step`. `known_calls` are the ids of the calls that it has."""
        self._send, self._links, self._can_reset = reply.send, links, can_reset
        self._answers = {answer.tool_call_id: answer for answer in answers} if reply.answered_message else {}
        self._known_calls = known_calls if reply.answered_message else ()
        self._stand_in_results = relayed.stand_in_results(reply, answers)
        self._last_step = StepTracker()
        self._in_step = False
        self._open_channel: Channel | None = None
        self._part_count = 0

    def opening(self) -> Iterator[Json]:
        send = self._send
        yield {"type": "start", "messageId": message_id(send.index, "reply"), "messageMetadata": metadata(send)}
        # Once an output is marked as provider-executed, `sendAutomaticallyWhen` stops posting it.
        for id_, answer in self._answers.items():
            if answer.approve is None:
                yield _output(id_, answer.output, answer.is_error)
        for result in self._stand_in_results:
            yield from self._encode_result(result)

    def encode(self, piece: Piece) -> Iterator[Json]:
        # A browser that got a call twice would run its tool twice.
        if isinstance(piece, ToolCalled) and piece.id in self._known_calls and not self._is_approved(piece.id):
            return
        if self._last_step.ends_before(piece):
            yield from self._end_step()
            self._in_step = True
            yield {"type": "start-step"}
        match piece:
            case Text(channel, text):
                if channel != self._open_channel:
                    yield from self._close()
                    self._open_channel, self._part_count = channel, self._part_count + 1
                    yield {"type": f"{channel}-start", "id": str(self._part_count)}
                yield {"type": f"{channel}-delta", "id": str(self._part_count), "delta": text}
            case TextRetracted() if self._can_reset:
                self._open_channel = None
                yield {"type": "reset-step"}
            case TextRetracted() if self._open_channel:
                yield {"type": f"{self._open_channel}-delta", "id": str(self._part_count), "delta": RETRY_MARK}
                yield from self._close(providerMetadata={"everloop": {"retracted": True}})
            case TextFinished():
                yield from self._close()
            case ToolCalled():
                yield from self._encode_call(piece)
            case ToolReturned():
                yield from self._encode_result(piece)
            case FilesAttached(files):
                yield from self._close()
                yield from (file_chunk(file, self._links) for file in files)
            case SideEvent(type_, data):
                yield {"type": "data-event", "data": {"type": type_, **data}, "transient": True}
            case ReplyEnded():
                yield from self._encode_end(piece)

    def _is_approved(self, call_id: str) -> bool:
        return call_id in self._answers and bool(self._answers[call_id].approve)

    def _encode_call(self, call: ToolCalled) -> Iterator[Json]:
        named = {"toolCallId": call.id, "toolName": call.name, "providerExecuted": not call.for_client}
        yield {"type": "tool-input-available", **named, "input": call.input}
        if call.waits == "approval":
            yield {"type": "tool-approval-request", "approvalId": call.id, "toolCallId": call.id}

    def _encode_result(self, result: ToolReturned) -> Iterator[Json]:
        answer = self._answers.get(result.call_id)
        if not answer or answer.approve:
            yield _output(result.call_id, result.text if result.is_error else result.output, result.is_error)
        elif answer.approve is False:
            yield {"type": "tool-output-denied", "toolCallId": result.call_id}

    def _encode_end(self, end: ReplyEnded) -> Iterator[Json]:
        send = end.send
        # The user's answer has no effect until the operator's comes, and `useChat` would post it again without end.
        if not self._in_step and {call.waits for call in end.waiting} == {"operator"}:
            self._in_step = True
            yield {"type": "start-step"}
        yield from self._end_step()
        yield from ({"type": "data-warning", "data": asdict(warning), "transient": True} for warning in send.warnings)
        yield {"type": "message-metadata", "messageMetadata": metadata(send)}
        if fault := end.fault or (None if send.stop_reason in _FINISH_REASONS else early_end(send)):
            yield {"type": "error", "errorText": f"{fault.code}: {fault.message}"}
        elif send.status == "aborted":
            yield {"type": "abort", "reason": send.abort_reason or ""}
        else:
            reason = "tool-calls" if end.waiting else _FINISH_REASONS.get(send.stop_reason, "stop")
            yield {"type": "finish", "finishReason": reason}

    def _close(self, **extra: Json) -> Iterator[Json]:
        if self._open_channel:
            yield {"type": f"{self._open_channel}-end", "id": str(self._part_count), **extra}
        self._open_channel = None

    def _end_step(self) -> Iterator[Json]:
        if self._in_step:
            yield {"type": "finish-step"}


def metadata(send: Send) -> Json:
    """Return the metadata of the UI message that holds a send's reply."""
    return {"sendIndex": send.index, "source": send.source, "status": send.status, "stopReason": send.stop_reason}


def file_chunk(file: ReplyFile, links: Links) -> Json:
    """Return a file as a chunk. The AI SDK allows it no name, but copies its metadata to the message's part."""
    ours = {"id": file.id, "filename": file.filename, "size": file.size}
    url = links.to(file.session_id, file.id).url
    return {"type": "file", "mediaType": file.media_type, "url": url, "providerMetadata": {"everloop": ours}}


def _output(call_id: str, value: object, is_error: bool) -> Json:
    kind, field = ("error", "errorText") if is_error else ("available", "output")
    return {"type": f"tool-output-{kind}", "toolCallId": call_id, field: value, "providerExecuted": True}
