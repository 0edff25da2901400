"""A model's prompt and its reply, in a form that does not depend on the provider."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from everloop.domain.jsontext import Json, dump
from everloop.domain.message import Message, Origin, ToolCall
from everloop.domain.usage import Usage

# Injections with these names hold data that belongs to the user, so exports of a session leave them out.
USER_ENTRIES, MEMORIES = "user_entries", "memories"

FinishReason = Literal["end_turn", "length", "content_filter", "paused"]
"""Why a reply ended. A `paused` reply is sent back to the model, which continues it."""


@dataclass(frozen=True)
class ToolDefinition:
    """A tool as the model sees it: its name, its description and the JSON Schema of its parameters."""

    name: str
    description: str
    parameters: Json

    @cached_property
    def length(self) -> int:
        """The definition's length as JSON. It is cached, since every round needs it to estimate tokens."""
        return len(dump(self))


@dataclass(frozen=True, slots=True)
class Injection:
    """Text that is added to the prompt of one model call. It never enters the log."""

    name: str
    content: str
    kept: bool = False
    """Whether the text is stored with the round, so that the prompt can later be shown exactly."""
    source: str = "service"
    """What added the text, as the hook audit shows it: `service`, `memory`, or a hook's label."""


@dataclass(frozen=True, slots=True)
class Prompt:
    """Everything that a model is given in one call."""

    instructions: str | None
    messages: list[Message]
    tools: list[ToolDefinition]
    output_schema: Json | None = None
    tools_in_text: tuple[str, ...] = ()
    """The names of tools that are described in the prompt's text instead of in `tools`."""


@dataclass(slots=True)
class ModelReply:
    """The complete reply to one model call."""

    text: str
    calls: list[ToolCall] = field(default_factory=list)
    finish: FinishReason = "end_turn"
    reasoning: str = ""
    origin: Origin | None = None
    """The provider's own data about the reply, which later requests send back to it."""
    usage: Usage = Usage()
    """A hash of the request, against which a rebuilt prompt is checked."""
    text_was_reasoning: bool = False
    """Whether some of what was streamed as text turned out to be reasoning when the reply ended."""
