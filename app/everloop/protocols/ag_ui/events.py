"""Encoding a reply as the events of one AG-UI run."""

from collections.abc import Iterator
from dataclasses import asdict

from everloop.domain.event import Channel
from everloop.domain.jsontext import Json
from everloop.domain.send import Notice
from everloop.features.chats.logs import ChatReply
from everloop.features.files.dependencies import Links
from everloop.protocols import relayed
from everloop.protocols.ag_ui.held_messages import HeldMessages
from everloop.protocols.ag_ui.request import QUESTION_PREFIX, RunInput
from everloop.protocols.ag_ui.thread import Thread, result_fields, round_of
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

_PROTOCOL_VERSION = "1.0"
_AWAITS_OPERATOR = Notice("session_waiting", "The reply waits for an operator's approval. Run again to get the rest.")
_APPROVAL_SCHEMA = {
    "type": "object",
    "properties": {"approved": {"type": "boolean"}, "reason": {"type": "string"}},
    "required": ["approved"],
}


class EventEncoder:
    """Turns the pieces of a reply into AG-UI events, leaving out the calls and results that the client has."""

    def __init__(self, run: RunInput, reply: ChatReply, links: Links, loaded: list[Json] | None = None) -> None:
        """`loaded` is the stored thread, for a client that sent no messages. It replaces the client's list."""
        self._run_ids = _ids_of(run)
        self._answers_interrupts = bool(run.resume)
        answered_round = reply.answered_message.round if reply.answered_message else 0
        self._thread = Thread(reply.send.index, links, answered_round)
        self._open_channel: Channel | None = None
        messages = run.messages if loaded is None else loaded
        kept = _without_reply(messages, reply.send.index, answered_round)
        self._client_messages = HeldMessages(kept)
        self._needs_snapshot = loaded is not None or kept != messages
        self._known_results = {str(message.get("toolCallId")) for message in kept if message.get("role") == "tool"}
        self._known_calls = _calls_of(kept, self._thread.id())
        self._stand_in_results = [
            result for result in relayed.stand_in_results(reply, run.resumed) if result.call_id in self._known_calls
        ]

    def opening(self) -> Iterator[Json]:
        yield _started(self._run_ids)
        if self._needs_snapshot:
            yield self._snapshot()
        for result in self._stand_in_results:
            yield from self.encode(result)

    def encode(self, piece: Piece) -> Iterator[Json]:
        if isinstance(piece, ToolReturned) and piece.call_id in self._known_results:
            return
        if isinstance(piece, ToolCalled) and piece.id in self._known_calls:
            return
        self._thread.add(piece)
        match piece:
            case Text(channel, text):
                yield from self._begin(channel)
                kind = "TEXT" if channel == "text" else "REASONING"
                yield {"type": f"{kind}_MESSAGE_CONTENT", "messageId": self._thread.id(channel), "delta": text}
            case TextRetracted():
                yield from self._close()
                yield self._snapshot()
            case TextFinished():
                yield from self._close()
            case ToolCalled(id_, name, arguments):
                parent = self._thread.id()
                yield {"type": "TOOL_CALL_START", "toolCallId": id_, "toolCallName": name, "parentMessageId": parent}
                yield {"type": "TOOL_CALL_ARGS", "toolCallId": id_, "delta": arguments or "{}"}
                yield {"type": "TOOL_CALL_END", "toolCallId": id_}
            case ToolReturned(id_):
                yield {"type": "TOOL_CALL_RESULT", "messageId": self._thread.result_id(id_), **result_fields(piece)}
            case FilesAttached():
                yield from self._begin("text")
                yield from self._close(metadata=self._thread.metadata())
            case SideEvent(type_, data):
                yield {"type": "CUSTOM", "name": type_, "value": data}
            case ReplyEnded(send):
                yield from ({"type": "CUSTOM", "name": "warning", "value": asdict(each)} for each in send.warnings)
                yield from self._end(piece)

    def _end(self, end: ReplyEnded) -> Iterator[Json]:
        # A client forgets its answered interrupts only at `RUN_FINISHED`. After a fault it needs them, to try again.
        if self._answers_interrupts and not end.fault and _unfinished(end):
            yield {"type": "RUN_FINISHED", **self._run_ids, "outcome": {"type": "cancelled"}}
        yield self._ended(end)

    def _ended(self, end: ReplyEnded) -> Json:
        if fault := end.fault or _unfinished(end):
            return {"type": "RUN_ERROR", "code": fault.code, "message": fault.message}
        finished = {"type": "RUN_FINISHED", **self._run_ids}
        waiting = [call for call in end.waiting if call.waits != "operator"]
        if interrupts := [_interrupt(call) for call in waiting if call.waits != "client_tool"]:
            return finished | {"outcome": {"type": "interrupt", "interrupts": interrupts}}
        if end.send.status == "aborted":
            return finished | {"outcome": {"type": "cancelled"}}
        result = {} if end.send.output is None else {"result": end.send.output}
        outcome: Json = {"type": "success"}
        # Unless it is told of others, a client runs only the calls that this run streamed.
        if waiting != end.waiting or any(call.id in self._known_calls for call in waiting):
            outcome["pendingToolCallIds"] = [call.id for call in waiting]
        return finished | {"outcome": outcome} | result

    def _begin(self, channel: Channel) -> Iterator[Json]:
        if channel == self._open_channel:
            return
        yield from self._close()
        self._open_channel, id_ = channel, self._thread.id(channel)
        if channel == "text":
            yield {"type": "TEXT_MESSAGE_START", "messageId": id_, "role": "assistant"}
        else:
            yield {"type": "REASONING_START", "messageId": id_}
            yield {"type": "REASONING_MESSAGE_START", "messageId": id_, "role": "reasoning"}

    def _close(self, **extra: Json) -> Iterator[Json]:
        if channel := self._open_channel:
            types = ("TEXT_MESSAGE_END",) if channel == "text" else ("REASONING_MESSAGE_END", "REASONING_END")
            yield from ({"type": type_, "messageId": self._thread.id(channel), **extra} for type_ in types)
        self._open_channel = None

    def _snapshot(self) -> Json:
        """Make a snapshot of all messages, which is the protocol's only way to take text back."""
        ours = {message["id"]: message for message in self._thread.messages()}
        messages = []
        for message in self._client_messages.load():
            if more := ours.pop(str(message.get("id")), None):
                calls = [*_tool_calls(message), *_tool_calls(more)]
                message = message | more | ({"toolCalls": calls} if calls else {})
            messages.append(message)
        return {"type": "MESSAGES_SNAPSHOT", "messages": [*messages, *ours.values()]}


def idle_run(run: RunInput, loaded: list[Json] | None) -> Iterator[Json]:
    """Yield the events of a run in which the model says nothing. It may still load the thread."""
    yield _started(_ids_of(run))
    if loaded is not None:
        yield {"type": "MESSAGES_SNAPSHOT", "messages": loaded}
    yield {"type": "RUN_FINISHED", **_ids_of(run), "outcome": {"type": "success"}}


def _ids_of(run: RunInput) -> Json:
    return {"threadId": run.thread_id, "runId": run.run_id}


def _started(run_ids: Json) -> Json:
    return {"type": "RUN_STARTED", **run_ids, "protocolVersion": _PROTOCOL_VERSION}


def _unfinished(end: ReplyEnded) -> Notice | None:
    """Return the error for a send that has not failed, but whose work is not done and cannot go on from the client."""
    awaits_operator = {call.waits for call in end.waiting} == {"operator"}
    return early_end(end.send) or (_AWAITS_OPERATOR if awaits_operator else None)


def _without_reply(messages: list[Json], send_index: int, after_round: int) -> list[Json]:
    """Remove the rounds that are about to be streamed, or the client would append them to its copy."""
    kept, in_reply = [], False
    for message in messages:
        role = message.get("role")
        if role != "tool":
            in_reply = round_of(message.get("id"), send_index) > after_round
        if not in_reply:
            kept.append(message)
        elif role == "reasoning":
            kept.append(message | {"content": ""})
    return kept


def _tool_calls(message: Json) -> list[Json]:
    calls = message.get("toolCalls")
    return [call for call in calls if isinstance(call, dict)] if isinstance(calls, list) else []


def _calls_of(messages: list[Json], id_: str) -> set[str]:
    return {str(call.get("id")) for message in messages if message.get("id") == id_ for call in _tool_calls(message)}


def _interrupt(call: ToolCalled) -> Json:
    """Describe a call that waits for an approval or an answer as an AG-UI interrupt."""
    if call.waits == "approval":
        asked = {
            "id": call.id,
            "reason": "tool_call",
            "message": f"Run {call.name}?",
            "responseSchema": _APPROVAL_SCHEMA,
        }
    else:
        asked = {"id": QUESTION_PREFIX + call.id, "reason": "input_required", "message": call.question}
    return asked | {"toolCallId": call.id}
