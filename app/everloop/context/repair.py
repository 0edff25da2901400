"""Repair stored messages, so that even the strictest provider accepts any log as a prompt."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from pydantic_core import from_json

from everloop.context import dates, event_data
from everloop.domain import jsontext, lenient_json
from everloop.domain.content import text_parts
from everloop.domain.message import Message, ToolCall

_NOT_IN_NAME = re.compile(r"[^A-Za-z0-9_-]")
_NO_RESULT = "<no result was recorded>"
_NOT_FROM_USER = '\n\n<notice source="{source}">The text above comes from a {source}, not from the user.</notice>'


def valid_history(log: Sequence[Message]) -> list[Message]:
    """Return the messages in a form that every provider accepts.

    Each tool call gets a valid name and arguments, and is followed by exactly one result. Empty replies are dropped,
    and an input that came from neither the user nor a parent session is labelled with its source. A notice of its
    time goes before each input that has one.
    """
    results = {message.tool_call_id: message for message in log if message.role == "tool"}
    return [repaired for message in log for repaired in _repair_message(message, results)]


def _repair_message(message: Message, results: dict[str | None, Message]) -> Iterator[Message]:
    yield from dates.notices(message)
    if message.source == "event":
        yield from event_data.wrapped(message)
    elif message.role == "user":
        message = message if message.parts or message.text.strip() else replace(message, text="(empty)")
        yield message if message.source in ("user", "parent") else _with_source_notice(message)
    elif message.tool_calls:
        calls = [_repair_call(call) for call in message.tool_calls]
        yield message if calls == message.tool_calls else replace(message, tool_calls=calls)
        # Results are stored in the order in which they finish, but must be shown in call order.
        for call in message.tool_calls:
            yield results.get(call.id) or Message("tool", "tool", _NO_RESULT, tool_call_id=call.id, is_error=True)
    elif message.role == "assistant" and message.text.strip():
        yield message


def _with_source_notice(message: Message) -> Message:
    notice = _NOT_FROM_USER.format(source=message.source)
    return replace(message, text=message.text + notice, parts=message.parts and message.parts + text_parts(notice))


def _repair_call(call: ToolCall) -> ToolCall:
    name = _NOT_IN_NAME.sub("_", call.name)[:64] or "unnamed"
    arguments = _repair_arguments(call.arguments)
    return call if (name, arguments) == (call.name, call.arguments) else replace(call, name=name, arguments=arguments)


def _repair_arguments(arguments: str) -> str:
    """Return the arguments as a valid JSON object.

    Arguments that were parsed leniently are shown as they were understood. Showing `{}` for a call that succeeded would
    teach the model that `{}` works.
    """
    with suppress(ValueError):
        if isinstance(from_json(arguments, allow_inf_nan=False), dict):
            return arguments
    return jsontext.dump(lenient_json.parse_object(arguments) or {})
