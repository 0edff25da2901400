"""Takes the arguments and results of `private` tools out of the events that sinks get."""

from dataclasses import replace

from everloop.domain.call import Pending
from everloop.domain.event import Event
from everloop.domain.jsontext import Json
from everloop.domain.lineage import ChildKind
from everloop.domain.message import Message
from everloop.domain.send import Send
from everloop.domain.session import Session

_HIDDEN, _NO_ARGUMENTS = "<private>", "{}"
_SINGLE_CALLS = ("task", "tool")


def without_private_calls(session: Session, event: Event) -> Event:
    """Return a copy of an event that holds nothing of a private call but its id and its tool's name.

    A background task's title, input, output and report are copies of its call and result, and do not say whether the
    tool is private. They are always left out, and the originals are in other events. So are the input and the output
    of a workflow's `tool` node, and the output and the error's message of a run in which one has started.
    """
    kind = session.lineage.kind if session.lineage else None
    message, send = event.message and _message(event.message, kind), event.send and _send(event.send, kind)
    return replace(event, data=_data(event), message=message, send=send)


def _send(send: Send, kind: ChildKind | None) -> Send:
    send = replace(send, pending=list(map(_pending, send.pending)))
    if send.marks.tool_steps:
        return replace(send, output=None, error=send.error and replace(send.error, message=_HIDDEN))
    return replace(send, output=None) if kind in _SINGLE_CALLS else send


def _message(message: Message, kind: ChildKind | None) -> Message:
    is_copy_of_call = message.role == "user" and (kind in _SINGLE_CALLS or message.source == "task")
    is_copy_of_error = kind == "workflow" and message.is_error
    if message.private or is_copy_of_call or is_copy_of_error:
        return replace(message, text=_HIDDEN, parts=None, edit=None)
    if any(call.private for call in message.tool_calls or ()):
        calls = [replace(call, arguments=_NO_ARGUMENTS) if call.private else call for call in message.tool_calls or ()]
        # A model works out a call's arguments in its reasoning.
        return replace(message, tool_calls=calls, reasoning=message.reasoning and _HIDDEN)
    return message


def _pending(call: Pending) -> Pending:
    if not call.private:
        return call
    return replace(call, arguments=_NO_ARGUMENTS, ask=call.ask and replace(call.ask, preview=None))


def _data(event: Event) -> Json:
    data = event.data
    if event.type == "child.started" and data["kind"] == "task":
        return data | {"title": None}
    if event.type == "tool.progress" and data["private"]:
        return data | {"text": _HIDDEN, "data": None}
    if event.type == "child.waiting":
        blank = {"arguments": _NO_ARGUMENTS, "preview": None}
        return data | {"pending": [call | blank if call["private"] else call for call in data["pending"]]}
    return data
