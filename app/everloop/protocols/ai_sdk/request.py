"""The request that `useChat` posts, and its conversion to a `ChatRequest`."""

from itertools import groupby
from typing import Annotated, Any, Literal

from pydantic import Field, StrictBool

from everloop.api.schemas.requests import SessionId
from everloop.domain.call import Answer, Result
from everloop.domain.call_outcome import DENIED
from everloop.domain.errors import Invalid
from everloop.domain.instructions import paragraphs
from everloop.domain.jsontext import Json, dump
from everloop.features.chats.request import ChatRequest
from everloop.protocols.media import media_part
from everloop.protocols.reading import MAX_TOOLS, CamelCased, ClientId, Messages, ToolShape, Transcript, chat_call
from everloop.protocols.ui_options import UiOptions

_ASSISTANT_UI_OPTIONS = ("callSettings", "config")


class _Approval(CamelCased):
    approved: StrictBool | None = None
    reason: str | None = None


class _Part(CamelCased):
    type: str
    text: str = ""
    url: str = ""
    media_type: str = ""
    filename: str | None = None
    tool_call_id: str | None = None
    tool_name: str | None = None
    state: str | None = None
    input: Any = None
    output: Any = None
    error_text: str | None = None
    provider_executed: bool | None = None
    approval: _Approval | None = None

    @property
    def result(self) -> Result | None:
        if self.state == "output-available":
            return Result.of(self.output)
        if self.state in ("output-error", "output-denied"):
            return Result.error(self.error_text or DENIED, "denied" if self.state == "output-denied" else None)
        return None


class _Message(CamelCased):
    id: ClientId | None = None
    role: Literal["system", "user", "assistant"]
    parts: Annotated[list[_Part], Field(fail_fast=True)]


class UiChat(CamelCased, UiOptions):
    """The request that `useChat` posts."""

    id: SessionId = Field(description="The chat's id, which is the session's.")
    messages: Messages = Field(min_length=1, description="UI messages. For a session that exists, the last is enough.")
    trigger: Literal["submit-message", "regenerate-message"] = "submit-message"
    message_id: str | None = Field(None, description="A user message that was edited, or a reply that has answers.")
    tools: dict[str, ToolShape] | None = Field(None, max_length=MAX_TOOLS, description="Tools that the browser runs.")
    system: str | None = Field(None, description="Instructions, where assistant-ui puts them.")

    @classmethod
    def options_in(cls, body: Json) -> Json:
        """Also read `callSettings` and `config`, where assistant-ui puts its limits and its choice of model."""
        settings, config = (part if isinstance(part := body.get(name), dict) else {} for name in _ASSISTANT_UI_OPTIONS)
        return {"model": config.get("modelName")} | config | settings | body

    def to_chat_request(self, agent: str) -> ChatRequest:
        transcript = Transcript("messages", self.messages, _as_chat)
        inputs, regenerates = transcript.inputs(), self.trigger == "regenerate-message"
        if regenerates and not inputs:
            raise Invalid(("messages", "only a reply to a user's message can be regenerated"))
        is_edit = bool(inputs and self.message_id and self.message_id == inputs[-1].client_id)
        chat = ChatRequest(
            agent,
            self.id,
            transcript.history,
            inputs,
            answers=[answer for part in self._calls(transcript) if (answer := _answer(part))],
            repeat="redo" if regenerates else "redo_if_over" if is_edit else "replay",
            last_seen_send=0 if regenerates or is_edit else None,
            instructions=paragraphs([self.system, transcript.instructions()]) or None,
            tools=[tool.definition(name) for name, tool in (self.tools or {}).items()],
        )
        return self.applied_to(chat)

    def known_calls(self) -> set[str]:
        """Return the ids of the tool calls in the browser's last reply."""
        return {part.tool_call_id or "" for part in self._calls(Transcript("messages", self.messages, _as_chat))}

    def _calls(self, transcript: Transcript) -> list[_Part]:
        """Return the tool call parts of the last message before the inputs."""
        if (position := next(transcript.before_inputs(), None)) is None:
            return []
        with transcript.at(position) as given:
            return [part for part in _Message.model_validate(given).parts if part.tool_call_id]


def _answer(part: _Part) -> Answer | None:
    """Return the approval or the result that the browser put in a tool call's part, if it put one there."""
    id_ = part.tool_call_id or ""
    if part.state == "approval-responded" and part.approval and part.approval.approved is not None:
        return Answer(tool_call_id=id_, approve=part.approval.approved, reason=part.approval.reason)
    if part.provider_executed or not (result := part.result):
        return None
    return Answer(tool_call_id=id_, output=result.text if result.is_error else part.output, is_error=result.is_error)


def _as_chat(given: Json) -> list[Json]:
    message = _Message.model_validate(given)
    if message.role != "assistant":
        content = [
            {"type": "text", "text": p.text} if p.type == "text" else media_part(p.media_type, p.url, p.filename)
            for p in message.parts
            if p.type in ("text", "file")
        ]
        return [{"role": message.role, "content": content}]
    steps = groupby(message.parts, lambda part: part.type == "step-start")
    return [chat for is_start, parts in steps if not is_start for chat in _step(list(parts))]


def _step(parts: list[_Part]) -> list[Json]:
    """Convert one step of a UI message to an assistant message and its tool results."""
    text, reasoning = ("".join(part.text for part in parts if part.type == type_) for type_ in ("text", "reasoning"))
    calls, results = [], []
    for part in parts:
        if part.tool_call_id:
            name = part.tool_name or part.type.removeprefix("tool-")
            calls.append(chat_call(part.tool_call_id, name, dump(part.input or {})))
            if result := part.result:
                results.append({"role": "tool", "tool_call_id": part.tool_call_id, "content": result.text})
    reply = {"role": "assistant", "content": text, "reasoning_content": reasoning or None, "tool_calls": calls}
    return [reply, *results] if text or calls else []
