"""Reducing a reply to what OpenAI's APIs can express: text, calls, and an ending that tells whether it is whole."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from everloop.domain.event import Channel
from everloop.domain.jsontext import dump
from everloop.domain.reply_files import ReplyFile
from everloop.domain.send import NORMAL_ENDINGS, Notice, Send
from everloop.features.files.dependencies import Links
from everloop.protocols.draft import RETRY_MARK
from everloop.protocols.openai.citations import FilesCited
from everloop.protocols.pieces import FilesAttached, Piece, ReplyEnded, Text, TextFinished, TextRetracted, ToolCalled

Cut = Literal["length", "content_filter"]
"""The two ways in which OpenAI's clients know a reply to be unfinished."""
Approvals = Literal["item", "text", "error"]
"""How a client is told of an approval."""

_CUTS: dict[str | None, Cut | None] = {
    None: None,
    "end_turn": None,
    "passed": None,
    "deferred": None,
    "content_filter": "content_filter",
    "hook": "content_filter",
}
_DECLARE_SERVER = 'A client that can answer it declares the tool {"type": "mcp", "server_label": "everloop"}.'


@dataclass(frozen=True, slots=True)
class Reader:
    """What a client can take."""

    streams: bool
    expects_data: bool
    """Whether the request asked for JSON or for a call, so that prose is no answer."""
    approvals: Approvals
    knows_session: bool


@dataclass(frozen=True, slots=True)
class Ending:
    """The last piece of a plain reply."""

    send: Send
    fault: Notice | None
    is_held: bool = False
    """Whether the send waits only for approvals that this client cannot give."""

    @property
    def stop_reason(self) -> str | None:
        return "waiting" if self.is_held else self.send.stop_reason

    @property
    def cut(self) -> Cut | None:
        """How a reply that has no fault was cut short, or None if it was not."""
        return _CUTS.get(self.stop_reason, "length")


PlainPiece = Piece | FilesCited | Ending


class PlainReply:
    """Rewrites the pieces of one reply. If the output is structured, only the validated value is sent."""

    def __init__(self, send: Send, reader: Reader, links: Links, is_structured: bool) -> None:
        self.ending: Ending | None = None
        self._send = send
        self._reader = reader
        self._links = links
        self._files_of_output: list[ReplyFile] = []
        self._is_structured = is_structured
        self._drafted: set[Channel] = set()
        self._has_wrong_text = False
        """Whether the client has been streamed text that was then withdrawn."""

    def of(self, piece: Piece) -> Iterator[PlainPiece]:
        """Yield the pieces that stand for this one. Nothing follows the `Ending`."""
        if self.ending:
            return
        match piece:
            case ReplyEnded():
                yield from self._end(piece)
            # The error waits for the next attempt, because a send that fails has a better one.
            case Text() | ToolCalled() | FilesAttached() if self._has_wrong_text:
                self.ending = Ending(self._send, self._retraction())
                yield self.ending
            case Text("text") if self._is_structured:
                return
            case Text(channel):
                self._drafted.add(channel)
                yield piece
            case FilesAttached(files) if self._is_structured:
                self._files_of_output += files
            case FilesAttached(files):
                yield from self._cite(files)
            case TextRetracted(was_reasoning):
                yield from self._retract(was_reasoning)
            case TextFinished():
                self._drafted.clear()
                yield piece
            case ToolCalled() if notice := self._notice(piece):
                if not self._refuses(piece):
                    yield from (Text("text", notice), TextFinished())
            case _:
                yield piece

    def _cite(self, files: list[ReplyFile]) -> Iterator[PlainPiece]:
        """Most clients show no annotations, so the text gets links too, unless it has to be parsed as data."""
        cited = FilesCited.of(files, self._links, as_markdown=not (self._is_structured or self._reader.expects_data))
        if cited.text:
            yield from self.of(Text("text", "\n\n" * ("text" in self._drafted) + cited.text))
        yield cited

    def _retract(self, was_reasoning: bool) -> Iterator[Piece]:
        if not self._reader.streams:
            yield TextRetracted()
        elif "text" in self._drafted and not was_reasoning:
            self._has_wrong_text = True
        elif self._drafted:
            # Reasoning is no part of the answer, so a mark is enough to end it.
            yield from (Text("text" if "text" in self._drafted else "reasoning", RETRY_MARK), TextFinished())
        self._drafted.clear()

    def _end(self, end: ReplyEnded) -> Iterator[PlainPiece]:
        send, fault = end.send, end.fault or self._fault(end)
        if self._is_structured and send.status == "completed" and not fault:
            yield Text("text", send.output_text if send.output is None else dump(send.output))
            if self._files_of_output:
                yield from self._cite(self._files_of_output)
            yield TextFinished()
        held = [call for call in end.waiting if call.waits != "question" and self._notice(call)]
        self.ending = Ending(send, fault, is_held=0 < len(held) == len(end.waiting))
        yield self.ending

    def _fault(self, end: ReplyEnded) -> Notice | None:
        """Return the error for a send that has not failed, but has no reply that this client could use."""
        send = end.send
        if self._has_wrong_text:
            return self._retraction()
        if send.status == "aborted":
            return Notice("aborted", "The reply was stopped before it was finished.")
        lacks_data = (self._is_structured or self._reader.expects_data) and send.output is None
        if lacks_data and send.stop_reason not in (None, *NORMAL_ENDINGS):
            return Notice("stopped_early", f"The send ended by {send.stop_reason}, before it had made its output.")
        if end.waiting and all(map(self._refuses, end.waiting)):
            told = " ".join(self._notice(call) or "" for call in end.waiting)
            advice = f"Answer with POST /v1/sessions/{send.public_session_id}/resume."
            if self._reader.approvals == "error":
                advice += f" {_DECLARE_SERVER}"
            return Notice("session_waiting", f"{told} {advice}")
        return None

    def _notice(self, call: ToolCalled) -> str | None:
        """Say in words what a call waits for, unless the client is shown the call itself."""
        # Someone has to answer in that session. Its id also keeps the notices of two such chats from being the same.
        where = "" if self._reader.knows_session else f" in session {self._send.public_session_id}"
        match call.waits:
            case "question":
                return call.question
            case "approval" if self._reader.approvals != "item":
                return f"[Waiting for approval to run {call.name}{where}.]"
            case "operator":
                return f"[Waiting for approval from an operator{where}.]"
        return None

    def _refuses(self, call: ToolCalled) -> bool:
        """Return True if the client would take the call's notice for the answer."""
        is_unanswerable = call.waits == "approval" and self._reader.approvals == "error"
        return is_unanswerable or (self._reader.expects_data and self._notice(call) is not None)

    def _retraction(self) -> Notice:
        path = f"/v1/sessions/{self._send.public_session_id}/sends/{self._send.index}"
        return Notice("reply_retracted", f"The model was retried, so discard this text. The new reply is at {path}.")
