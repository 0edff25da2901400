"""Shows the model what really ran when an approver edited a call.

The stored result stays as the tool gave it, since programs read it, and end users may see it but not the arguments.
"""

from dataclasses import replace

from everloop.domain.content import text_parts
from everloop.domain.jsontext import dump
from everloop.domain.lenient_json import parse_object
from everloop.domain.message import Message, ToolCall


def with_note(message: Message) -> Message:
    """Return the message, with a note ahead of its text if it is the result of an edited call."""
    if not message.edit:
        return message
    text = message.edit.note + message.text
    images = [part for part in message.parts or () if part["type"] != "text"]
    return replace(message, text=text, parts=[*text_parts(text), *images] if images else None)


def as_run(call: ToolCall, result: Message | None) -> ToolCall:
    """Return the call with the changes that an approver made to it."""
    if not (result and result.edit):
        return call
    return replace(call, arguments=dump(result.edit.applied_to(parse_object(call.arguments) or {})))
