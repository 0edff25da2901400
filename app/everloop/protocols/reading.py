"""Reading the parts that all protocols' requests share: the list of messages, and the client's tools.

A message is validated only when it is read, and most of a long history is never read.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated

from fastapi import Path
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError
from pydantic.alias_generators import to_camel

from everloop.domain.content import Content, Part, dump_parts
from everloop.domain.errors import Invalid
from everloop.domain.instructions import paragraphs
from everloop.domain.jsontext import Json
from everloop.domain.prompt import ToolDefinition
from everloop.features.chats.request import ChatHistory, ChatInput
from everloop.features.histories.transcript import MAX_MESSAGES, ChatMessage

MAX_TOOLS = 128
AGENT_NAME = r"^[A-Za-z0-9_-]{1,64}(@[0-9]{1,9})?$"

AgentInPath = Annotated[str, Path(pattern=AGENT_NAME, description="An agent's name, or `name@version`.")]
Messages = Annotated[list[Json], Field(max_length=MAX_MESSAGES, fail_fast=True)]
ClientId = Annotated[str, Field(max_length=256)]

_SYSTEM = ("system", "developer")
_CONTENT: TypeAdapter[list[Part]] = TypeAdapter(Content)


class ExternalModel(BaseModel):
    """A request model that another project defines. That project may add fields, so unknown ones are ignored."""


class CamelCased(ExternalModel):
    model_config = ConfigDict(alias_generator=to_camel)


class ToolShape(ExternalModel):
    """A tool that the client runs, without its name."""

    description: str | None = None
    parameters: Json | None = None

    def definition(self, name: str) -> ToolDefinition:
        return ToolDefinition(name, self.description or "", self.parameters or {"type": "object", "properties": {}})


class NamedTool(ToolShape):
    name: str


Conversion = Callable[[Json], list[Json]]
"""Converts one of a protocol's messages to OpenAI's chat format. It raises ValueError for a bad message."""


class Transcript:
    """A request's messages, split into the user's inputs at the end and the history before them."""

    def __init__(
        self, field: str, messages: list[Json], convert: Conversion, ids: Sequence[str | None] | None = None
    ) -> None:
        """`field` names the messages in errors. `ids` gives their ids, for a protocol whose messages have none."""
        self._field, self._messages, self._convert, self._ids = field, messages, convert, ids
        self._end = len(messages)
        while self._end and messages[self._end - 1].get("role") in ("user", *_SYSTEM):
            self._end -= 1

    def inputs(self) -> list[ChatInput]:
        """Return the user's messages that come after the last reply."""
        found = []
        for position in range(self._end, len(self._messages)):
            if self._messages[position]["role"] == "user":
                with self.at(position) as given:
                    content = dump_parts(_CONTENT.validate_python(self._convert(given)[0]["content"]))
                found.append(ChatInput(self._id(position), content))
        return found

    def before_inputs(self) -> Iterator[int]:
        """Yield the positions of the messages before the inputs, the last first."""
        return reversed(range(self._end))

    def instructions(self) -> str | None:
        """Join the text of the system and developer messages."""
        system = [position for position, given in enumerate(self._messages) if given.get("role") in _SYSTEM]
        parts = (part for position in system for message in self._read(position) for part in message.content or ())
        return paragraphs(part.text for part in parts if part.type == "text") or None

    def history(self) -> ChatHistory:
        """Convert the messages before the inputs, leaving out system messages."""
        history = ChatHistory([], [])
        for position in range(self._end):
            for message in self._read(position):
                if message.role == "user":
                    history.client_ids.append(self._id(position))
                last = history.messages[-1] if history.messages else None
                # Responses lists each call of a round as an item of its own.
                if last and last.role == "assistant" and message.tool_calls and not message.text:
                    last.tool_calls = last.tool_calls or []
                    last.tool_calls += message.tool_calls
                elif message.role not in _SYSTEM:
                    history.messages.append(message)
            if len(history.messages) > MAX_MESSAGES:
                raise Invalid((self._field, f"a history may hold at most {MAX_MESSAGES} messages and tool results"))
        return history

    def check(self) -> None:
        """Raise `Invalid` if any message is not valid."""
        for position in range(len(self._messages)):
            self._read(position)

    @contextmanager
    def at(self, position: int) -> Iterator[Json]:
        """Yield a message. A validation error inside the block becomes a 422 that names its position."""
        try:
            yield self._messages[position]
        except ValidationError as error:
            fault = error.errors()[0]
            place = ".".join(str(step)[:80] for step in (self._field, position, *fault["loc"]))
            raise Invalid((place, fault["msg"].removeprefix("Value error, ")[:500])) from None
        except ValueError as error:
            raise Invalid((f"{self._field}.{position}", str(error)[:500])) from None

    def _read(self, position: int) -> list[ChatMessage]:
        with self.at(position) as given:
            return [ChatMessage.model_validate(message) for message in self._convert(given)]

    def _id(self, position: int) -> str | None:
        id_ = self._messages[position].get("id") if self._ids is None else self._ids[position]
        return id_ if isinstance(id_, str) else None


def chat_call(id_: str, name: str, arguments: str) -> Json:
    """Format a tool call as OpenAI's chat format does."""
    return {"id": id_, "function": {"name": name, "arguments": arguments}}
