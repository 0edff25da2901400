"""Translating one send's live events, or its stored messages, into the pieces that every protocol encodes."""

from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import replace

from everloop.domain.call import Pending
from everloop.domain.event import STREAM_ENDING_EVENTS, Event
from everloop.domain.message import Message
from everloop.domain.reply_files import ReplyFile
from everloop.domain.send import Send
from everloop.domain.usage import Usage
from everloop.features.chats.logs import ChatReply
from everloop.features.chats.request import SendWithMessages
from everloop.protocols.draft import Draft
from everloop.protocols.pieces import (
    FilesAttached,
    Piece,
    ReplyEnded,
    RoundStarted,
    SideEvent,
    Text,
    TextFinished,
    ToolCalled,
    ToolReturned,
    Waits,
)
from everloop.services.streams import Delta

_FORWARDED_EVENTS = ("tool.progress", "model.retrying", "context.folded", "child.started", "child.ended")


async def live(reply: ChatReply) -> AsyncIterator[list[Piece]]:
    """Yield a reply's pieces in batches, as its events arrive. The last piece is always the end of the reply."""
    translation = _Translation(reply.answered_message, reply.reported_usage, reply.stream.is_for_operator)
    async for frames in reply.stream.batches():
        if pieces := [piece for _, item in frames for piece in translation.of(item)]:
            yield pieces
            pieces.clear()
    if not translation.ended:
        yield [TextFinished(), ReplyEnded(replace(reply.send, status="running"), [])]


def stored(exchange: SendWithMessages) -> Iterator[Piece]:
    """Yield the pieces of a send from its stored messages."""
    translation = _Translation(None, Usage(), exchange.is_for_operator)
    for message in exchange.log:
        if message.role == "assistant":
            yield from translation.start_round(message.round)
            texts = Text("reasoning", message.reasoning or ""), Text("text", message.text)
            yield from (piece for piece in texts if piece.text)
        yield from translation.message(message)
    yield from translation.end(exchange.send)


class _Translation:
    """Translates one send's events or messages into pieces.

    A tool call is announced only once it is known who runs it, because a client runs every call that is not marked as
    the service's.
    """

    def __init__(self, answered_message: Message | None, reported: Usage, is_for_operator: bool) -> None:
        self.ended = False
        self._is_for_operator = is_for_operator
        self._reported = reported
        self._round = answered_message.round if answered_message else 0
        self._draft = Draft()
        self._unannounced = {call.id: call for call in (answered_message and answered_message.tool_calls) or ()}
        self._running: set[str] = set()
        self._sent_files: set[str] = set()

    def of(self, item: Event | Delta) -> Iterator[Piece]:
        """Yield the pieces for one event or delta."""
        if isinstance(item, Delta):
            yield from self.start_round(item.round)
            yield from self._draft.add(item.channel, item.text)
        elif item.message:
            yield from self.message(item.message)
        elif item.type == "draft.reset":
            self._draft.reset(item.data.get("reason") == "reasoning")
        elif item.type == "tool.started":
            yield from self._announce_call(item.data["tool_call_id"])
        elif item.type in STREAM_ENDING_EVENTS and item.send:
            yield from self.end(item.send)
        elif item.type in _FORWARDED_EVENTS:
            yield SideEvent(item.type, item.data)

    def start_round(self, round_: int) -> Iterator[Piece]:
        """Yield `RoundStarted` if this round is new."""
        if round_ != self._round:
            self._round = round_
            yield RoundStarted(round_)

    def message(self, message: Message) -> Iterator[Piece]:
        """Yield the pieces for a stored message, apart from its text."""
        if message.role == "assistant":
            yield from self.start_round(message.round)
            yield from self._end_draft(message.files or ())
            self._unannounced |= {call.id: call for call in message.tool_calls or ()}
        elif call_id := message.tool_call_id:
            yield from self._announce_call(call_id)
            # Imported history may hold a result that answers no call, which clients refuse.
            if call_id in self._running:
                self._running.remove(call_id)
                yield ToolReturned(call_id, message.text, message.is_error, message.outcome)

    def end(self, send: Send) -> Iterator[Piece]:
        """Yield the last pieces of the reply: the calls that still wait, and `ReplyEnded`."""
        self.ended = True
        # A send that failed has no reply to carry its files.
        yield from self._end_draft(send.files if send.status == "failed" else ())
        waiting = [ToolCalled(p.tool_call_id, p.name, p.arguments, self._waits(p)) for p in send.pending]
        # A client posts its answers only if no other call is open after them.
        waiting.sort(key=lambda call: call.waits != "operator")
        yield from (call for call in waiting if call.id not in self._running)
        yield ReplyEnded(replace(send, usage=_usage_since(self._reported, send.usage)), waiting)

    def _end_draft(self, files: Sequence[ReplyFile]) -> Iterator[Piece]:
        yield from self._draft.settle()
        self._draft = Draft()
        if new := [file for file in files if file.id not in self._sent_files]:
            self._sent_files.update(file.id for file in new)
            yield FilesAttached(new)
        yield TextFinished()

    def _announce_call(self, call_id: str) -> Iterator[Piece]:
        if call := self._unannounced.pop(call_id, None):
            self._running.add(call_id)
            yield ToolCalled(call.id, call.name, call.arguments)

    def _waits(self, call: Pending) -> Waits:
        """Say what a call waits for. A client that was asked for an answer which it may not give would be stuck."""
        return call.kind if self._is_for_operator or call.is_for_user or call.kind == "interrupted" else "operator"


def _usage_since(before: Usage, now: Usage) -> Usage:
    return Usage(
        now.input_tokens - before.input_tokens,
        now.output_tokens - before.output_tokens,
        now.cached_tokens - before.cached_tokens,
        now.reasoning_tokens - before.reasoning_tokens,
    )
