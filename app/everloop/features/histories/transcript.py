"""Validates a history in OpenAI's chat format, and converts it to our messages."""

from collections import deque
from collections.abc import Sequence
from itertools import zip_longest
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator

from everloop.domain.arrival import Arrival
from everloop.domain.content import Parts, dump_parts, text_of
from everloop.domain.fields import StrictModel
from everloop.domain.jsontext import dump
from everloop.domain.message import Message, Origin, ToolCall
from everloop.features.histories.log_times import LogTime

MAX_MESSAGES = 20_000


def _arguments_as_text(arguments: Any) -> Any:
    return dump(arguments) if isinstance(arguments, dict) else arguments or "{}"


class ChatFunction(StrictModel):
    name: str
    arguments: Annotated[str, BeforeValidator(_arguments_as_text)] = "{}"


class ChatCall(StrictModel):
    id: str = ""
    type: Literal["function"] = "function"
    index: int | None = None
    function: ChatFunction


class ChatMessage(StrictModel):
    """A message in OpenAI's chat format."""

    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: Parts | None = None
    tool_calls: Annotated[list[ChatCall], Field(fail_fast=True)] | None = None
    tool_call_id: str | None = None
    function_call: ChatFunction | None = Field(None, description="The older form of `tool_calls`, with one call.")
    name: str | None = Field(None, description="With the role `function`, the function that gave this result.")
    created_at: LogTime = Field(None, description="When the message was written: RFC 3339, or Unix seconds.")
    refusal: str | None = None
    reasoning_content: str | None = None
    # OpenAI's SDKs include these fields in every message that they serialise.
    annotations: list[Any] | None = Field(None, description="Accepted, but not stored.")
    audio: None = None

    @model_validator(mode="after")
    def _validate_role(self) -> "ChatMessage":
        if (self.tool_calls or self.function_call) and self.role != "assistant":
            raise ValueError(f"only an assistant message has {'tool_calls' if self.tool_calls else 'function_call'}")
        if self.role != "user" and any(part.type != "text" for part in self.content or ()):
            raise ValueError("only a user message has media")
        return self

    @property
    def text(self) -> str:
        return text_of(dump_parts(self.content or [])) or self.refusal or ""

    @property
    def is_result(self) -> bool:
        return self.role in ("tool", "function")

    def calls(self) -> list[ToolCall]:
        """Return the reply's calls. A gateway may give one call in both forms, so `tool_calls` wins."""
        given = self.tool_calls or ([ChatCall(function=self.function_call)] if self.function_call else [])
        return [ToolCall(call.function.name, call.function.arguments, Origin("import", call.id)) for call in given]


def _by_given_id(calls: list[ToolCall]) -> dict[str | None, deque[ToolCall]]:
    grouped: dict[str | None, deque[ToolCall]] = {}
    for call in calls:
        grouped.setdefault(call.origin.id if call.origin else None, deque()).append(call)
    return grouped


def _id_answered_by(result: ChatMessage, open_calls: dict[str | None, deque[ToolCall]]) -> str | None:
    """Return the given id of the call that a result is for. In the older form, a result names only the function."""
    if result.role == "function" and not result.tool_call_id:
        return next((id_ for id_, calls in open_calls.items() if calls[0].name == result.name), "")
    return result.tool_call_id or ""


def _fill_times(send: list[Message]) -> None:
    """Give a message with no time that of the one before it in its send, or else the send's first."""
    if not (latest := next((message.created_at for message in send if not message.undated), None)):
        return
    for message in send:
        if message.undated:
            message.created_at, message.undated = latest, False
        latest = message.created_at


def add_arrivals(sends: list[list[Message]], timezone: str | None) -> None:
    """Have prompts show the time of each input that came with one."""
    for message in (message for send in sends for message in send):
        if message.role == "user" and not message.undated:
            message.arrival = Arrival(message.created_at, timezone)


def split_into_sends(transcript: Sequence[ChatMessage]) -> list[list[Message]]:
    """Convert a transcript to messages, grouped by send.

    Each user message starts a send, unless it comes between a tool call and its result. Unpaired calls and results are
    kept as they are. The transcript's order is kept, whatever its times say.
    """
    sends: list[list[Message]] = []
    open_calls: dict[str | None, deque[ToolCall]] = {}
    round_ = 0
    for item, following in zip_longest(transcript, transcript[1:]):
        is_before_result = open_calls and following and following.is_result
        if (item.role == "user" and not is_before_result) or not sends:
            sends.append([])
            round_ = 0
        if item.role == "user":
            message = Message.of_input(dump_parts(item.content or []), "user")
        elif item.role == "assistant":
            calls = item.calls()
            message, round_ = Message("assistant", "model", item.text, tool_calls=calls or None), round_ + 1
            message.reasoning = item.reasoning_content
            open_calls = _by_given_id(calls) or open_calls
        else:
            # Providers reuse ids, so a result belongs to the first open call that has its id.
            waiting = open_calls.get(given_id := _id_answered_by(item, open_calls))
            matching_call = waiting.popleft() if waiting else None
            if not waiting:
                open_calls.pop(given_id, None)
            message = Message(
                "tool", "tool", item.text, tool_call_id=matching_call.id if matching_call else item.tool_call_id
            )
        message.round = max(round_, 1)
        message.created_at, message.undated = item.created_at or message.created_at, not item.created_at
        sends[-1].append(message)
    for send in sends:
        _fill_times(send)
    return sends
