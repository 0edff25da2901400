"""What a model is asked and what it answers, in no provider's format."""

from dataclasses import dataclass, field
from typing import Literal

from app.domain.jsontext import Json
from app.domain.message import Message, ToolCall
from app.domain.usage import Usage


@dataclass(frozen=True, slots=True)
class ToolOffer:
    name: str
    description: str
    parameters: Json


@dataclass(frozen=True, slots=True)
class Injection:
    """Text for one model call. It never enters the log."""

    name: str
    content: str
    kept: bool = False
    """Stored with the round, so that its prompt can be shown exactly."""


@dataclass(frozen=True, slots=True)
class Prompt:
    instructions: str | None
    messages: list[Message]
    tools: list[ToolOffer]


@dataclass(slots=True)
class Reply:
    text: str
    calls: list[ToolCall] = field(default_factory=list)
    finish: Literal["end_turn", "length", "content_filter"] = "end_turn"
    usage: Usage = Usage()
    usage_estimated: bool = False
    provider: str = ""
    request_hash: str = ""
