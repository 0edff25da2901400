"""What the model was sent, in a form that suits assertions."""

from dataclasses import dataclass, field
from itertools import takewhile
from typing import TYPE_CHECKING, Any, Literal

from everloop.hooks.events import ToolCall

if TYPE_CHECKING:
    from everloop.domain.message import Message
    from everloop.providers.interface import ModelCall

# The service adds messages of its own to a prompt, and they also have the role `user`.
_NOTICE_SOURCES = ("record", "time", "reminder", "tail", "opening")


@dataclass(frozen=True, slots=True)
class ModelMessage:
    """One message of a prompt. The role `notice` marks what the service added, such as a summary or a reminder."""

    role: Literal["user", "assistant", "tool", "notice"]
    text: str
    tool_calls: list[ToolCall] = field(default_factory=list)
    is_error: bool = False
    parts: list[dict[str, Any]] = field(default_factory=list, repr=False)
    """The content parts, if there is more than text."""


@dataclass(frozen=True, slots=True)
class ModelRequest:
    """One request to the model."""

    agent: str | None
    """The agent's name, or None for an inline agent."""
    session_id: str
    model: str
    instructions: str
    messages: list[ModelMessage]
    tools: dict[str, dict[str, Any]] = field(repr=False)
    """The `description` and `parameters` of each tool that is offered, by name."""
    output_schema: dict[str, Any] | None = field(repr=False)
    settings: dict[str, Any] = field(repr=False)

    @property
    def input(self) -> str:
        """The text of the latest input."""
        return next((message.text for message in reversed(self.messages) if message.role == "user"), "")

    @property
    def tool_results(self) -> list[str]:
        """The results of the calls in the model's last reply."""
        since_reply = takewhile(lambda message: message.role != "assistant", reversed(self.messages))
        return [message.text for message in since_reply if message.role == "tool"][::-1]

    @property
    def text(self) -> str:
        """The instructions, messages and calls as one text, in which to look for what must or must not be there."""
        calls = (call.arguments for message in self.messages for call in message.tool_calls)
        return "\n".join([self.instructions, *(message.text for message in self.messages), *calls])


def request_of(call: "ModelCall") -> ModelRequest:
    prompt = call.prompt
    return ModelRequest(
        agent=call.origin.agent,
        session_id=call.context.session_id if call.context else "",
        model=call.model.name,
        instructions=prompt.instructions or "",
        messages=[_message_of(message) for message in prompt.messages],
        tools={tool.name: {"description": tool.description, "parameters": tool.parameters} for tool in prompt.tools},
        output_schema=prompt.output_schema,
        settings=dict(call.settings),
    )


def _message_of(message: "Message") -> ModelMessage:
    return ModelMessage(
        "notice" if message.source in _NOTICE_SOURCES else message.role,
        message.text,
        [ToolCall(name=call.name, arguments=call.arguments, id=call.id) for call in message.tool_calls or ()],
        message.is_error,
        message.parts or [],
    )
