"""Make projections: the short form of a finished send, built from the log without a model.

A projection has a line for each input, reply and tool call. Shortened text ends in a pointer, such as `[recall_message
12]`, with which the model can fetch the original.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from everloop.context import dates, event_data
from everloop.context.digest import digest, head_and_tail
from everloop.context.edits import as_run
from everloop.domain.context import SPILL_CHARS, Projection
from everloop.domain.file import medium
from everloop.domain.message import Message, ToolCall

VERSION = 3
"""The version of the projection format. Raise it when the output changes, so that stored projections are rebuilt."""

# A send with more calls than these shows only its first and last ones.
_FIRST_CALLS, _LAST_CALLS = 5, 25

ToolProjector = Callable[[str, str], str | None]
"""A tool's own function from a call's arguments and result to a short result. It returns None to use the default."""


@dataclass(frozen=True, slots=True)
class Projector:
    """Turns the messages of one send into its projection."""

    chars: int = 300
    """How many characters of each reply and tool result are kept."""
    tool_projectors: Mapping[str, ToolProjector] = field(default_factory=dict)
    """The custom projectors of tools, by tool name."""

    def __call__(self, send: Sequence[Message]) -> Projection:
        text = "\n".join(self.lines(send))
        return Projection(send[0].send_index, VERSION, send[0].seq, send[-1].seq, text)

    def lines(self, send: Sequence[Message]) -> Iterator[str]:
        """Yield the projection's lines for these messages."""
        tag = f"[#{send[0].send_index}]"
        results = {message.tool_call_id: message for message in send if message.role == "tool"}
        calls = [call.id for message in send for call in message.tool_calls or ()]
        omitted = calls[_FIRST_CALLS:-_LAST_CALLS]
        hidden, known = set(omitted), ""
        for message in send:
            lines = []
            if message.role == "user":
                text = input_text(message, SPILL_CHARS)
                lines.append(f"{tag} {dates.label_of(message)}{message.source}: {text}")
            elif message.role == "assistant" and _has_own_line(message, hidden):
                stopped = " (stopped)" if message.partial else ""
                lines.append(f"assistant{stopped}: {shorten_message(message, self.chars, known)}")
            for call in message.tool_calls or ():
                if call.id not in hidden:
                    lines.append(self._call_line(call, results.get(call.id), known))
                elif call.id == omitted[0]:
                    lines.append(f"…{len(omitted)} more calls [recall_send {message.send_index}]")
            yield from lines
            known = (known + " ".join(lines).replace(dates.label_of(message), ""))[-SPILL_CHARS:]

    def _call_line(self, call: ToolCall, result: Message | None, known: str) -> str:
        call, edited = as_run(call, result), " as edited by an approver" if result and result.edit else ""
        invocation = f"{call.name}({digest(call.arguments, self.chars * 2)}){edited}"
        if result is None:
            return f"{invocation} → no result"
        custom = self.tool_projectors.get(call.name)
        if custom and not result.is_error and (text := custom(call.arguments, result.text)) is not None:
            return f"{invocation} → {digest(text, SPILL_CHARS)}{recall_pointer(result)}"
        return f"{invocation} → {'error: ' * result.is_error}{shorten_message(result, self.chars, known + invocation)}"


def _has_own_line(reply: Message, hidden: set[str]) -> bool:
    """Return True if a reply's text gets a line in the projection.

    Text that accompanies a call may be the answer, so it is kept unless all of the reply's calls are omitted.
    """
    if not reply.tool_calls:
        return not reply.only_carries_files
    return bool(reply.text.strip()) and any(call.id not in hidden for call in reply.tool_calls)


def group_by_send(messages: Sequence[Message]) -> list[list[Message]]:
    """Group consecutive messages by the send that they belong to."""
    return [list(send) for _, send in groupby(messages, lambda message: message.send_index)]


def recall_pointer(message: Message) -> str:
    """Return the marker that tells the model how to fetch the whole message."""
    return f" [recall_message {message.seq}]"


def shorten_message(message: Message, limit: int, known: str = "") -> str:
    """Return the message's text, or a digest and a pointer if the text is longer than `limit`."""
    return message.text if len(message.text) <= limit else digest(message.text, limit, known) + recall_pointer(message)


def input_text(message: Message, limit: int) -> str:
    """Return an input's text with a label for each attachment. Text longer than `limit` loses its middle."""
    labels = [f" <{medium(part)}>" for part in message.parts or () if part["type"] != "text"]
    text = head_and_tail(message.text, limit, f"…{recall_pointer(message)}…")
    return (event_data.on_one_line(text) if message.source == "event" else text) + "".join(labels)
