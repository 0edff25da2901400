"""A Chat Completions request, and its conversion to a `ChatRequest`."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from everloop.domain.call import Answer
from everloop.domain.caller import IdempotencyKey
from everloop.domain.jsontext import Json
from everloop.features.chats.request import ChatRequest, OnRepeatedInput, fingerprint
from everloop.features.histories.transcript import ChatMessage
from everloop.protocols.openai.request import NO_LOGPROBS, ModelRequest, OutputFormat, Unsupported, only
from everloop.protocols.reading import MAX_TOOLS, ExternalModel, Messages, NamedTool, Transcript


class CompletionTool(ExternalModel):
    type: Literal["function"]
    function: NamedTool


class CompletionFormat(OutputFormat):
    json_schema: OutputFormat | None = None

    @property
    def output_schema(self) -> Json | None:
        return self.json_schema.described_schema if self.json_schema else super().output_schema


class StreamOptions(ExternalModel):
    include_usage: bool | None = None


class NewCompletion(ModelRequest):
    unsupported: ClassVar = {
        "audio": Unsupported("a reply is text"),
        "modalities": Unsupported("a reply is text", ([], ["text"])),
        "functions": Unsupported("declare them in tools", ([],)),
        "logprobs": NO_LOGPROBS,
        "reasoning": Unsupported("give reasoning_effort", ({},)),
        "text.format": Unsupported("give response_format"),
        "top_logprobs": NO_LOGPROBS,
        "web_search_options": Unsupported("give the agent a tool that searches"),
    }

    messages: Messages = Field(min_length=1)
    tools: Annotated[list[CompletionTool], Field(max_length=MAX_TOOLS, fail_fast=True)] | None = None
    response_format: CompletionFormat | None = None
    stream_options: StreamOptions | None = None
    n: Literal[1] | None = None

    def to_chat_request(self, session_id: str | None, is_retry: bool, key: IdempotencyKey | None) -> ChatRequest:
        """Convert the request. `is_retry` is True if OpenAI's SDK says that it is repeating a failed request."""
        ids = _ids_by_position(self.messages) if session_id else [None] * len(self.messages)
        transcript = Transcript("messages", self.messages, _as_chat, ids)
        repeat: OnRepeatedInput = "replay_or_edit" if is_retry else "redo_if_over"
        # A first message that is sent again looks the same as a client that sends only its new message.
        if next(transcript.before_inputs(), None) is None:
            repeat = "append"
        chat = ChatRequest(
            self.model,
            session_id or "",
            transcript.history,
            transcript.inputs(),
            answers=list(_results(transcript)),
            repeat=repeat,
            instructions=transcript.instructions(),
            tools=[tool.function.definition(tool.function.name) for tool in self.tools or ()],
            output_schema=self.response_format.output_schema if self.response_format else None,
        )
        chat = self.complete(chat, key)
        # Many clients send `store: false` with every request, so a header that names a session says more.
        return replace(chat, store=True) if session_id else chat


def _ids_by_position(messages: list[Json]) -> list[str | None]:
    """Make an id for each message from a hash of those before it, so that an edit has the id of what it replaces."""
    ids: list[str | None] = []
    before = None
    for message in messages:
        own = fingerprint([before, message.get("content")])
        ids.append(f"after-{before}" if before else f"first-{own}")
        if message.get("role") in ("user", "assistant"):
            before = own
    return ids


def _results(transcript: Transcript) -> Iterator[Answer]:
    """Yield the tool results that the client added after the last reply."""
    for position in transcript.before_inputs():
        with transcript.at(position) as given:
            if given.get("role") != "tool":
                return
            message = ChatMessage.model_validate(_as_chat(given)[0])
            yield Answer(tool_call_id=message.tool_call_id or "", output=message.text)


def _as_chat(given: Json) -> list[Json]:
    """Keep only the fields that we read. Clients also send back those that their SDK added, such as `parsed`."""
    message = {"content": None} | only(given, "role", "content", "tool_call_id", "refusal", "reasoning_content")
    if isinstance(calls := given.get("tool_calls"), list):
        message["tool_calls"] = [_call(call) if isinstance(call, dict) else call for call in calls]
    if isinstance(function := given.get("function_call"), dict):
        message["function_call"] = only(function, "name", "arguments")
    if isinstance(parts := message["content"], list):
        message["content"] = [only(p, "type", str(p.get("type"))) if isinstance(p, dict) else p for p in parts]
    return [message]


def _call(given: Json) -> Json:
    function = given.get("function")
    return only(given, "id") | {"function": only(function, "name", "arguments") if isinstance(function, dict) else None}
