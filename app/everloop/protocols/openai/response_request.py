"""A request of the Responses API, and its conversion to a `ChatRequest`."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, StrictBool, model_validator

from everloop.api.schemas.requests import SessionId
from everloop.domain.call import Answer
from everloop.domain.caller import IdempotencyKey
from everloop.domain.content import text_of
from everloop.domain.errors import Invalid, NotFound
from everloop.domain.instructions import paragraphs
from everloop.domain.jsontext import Json
from everloop.features.chats.logs import ChatReply
from everloop.features.chats.request import ChatRequest
from everloop.protocols.media import media_part
from everloop.protocols.openai.request import ModelRequest, OutputFormat
from everloop.protocols.reading import MAX_TOOLS, ExternalModel, Messages, NamedTool, Transcript, chat_call

SERVER_LABEL = "everloop"

# The Agents SDK raises at an approval from a server that it does not know, and Pydantic AI drops any approval.
_NEED_OWN_SERVER = ("Agents/", "pydantic-ai/")
_RESPONSE_ID = re.compile(r"resp_([1-9][0-9]{0,8})_[0-9]+_([A-Za-z0-9_-]{1,128})")


class _Part(ExternalModel):
    type: Literal["input_text", "output_text", "refusal", "input_image", "input_file"]
    text: str = ""
    refusal: str = ""
    image_url: str | None = None
    file_id: str | None = None
    file_data: str | None = None
    filename: str | None = None

    def as_chat(self) -> Json:
        if self.file_id:
            return {"type": "file", "file": {"file_id": self.file_id}}
        if self.type == "input_image":
            return media_part("image/*", self.image_url or "")
        if self.type == "input_file":
            if not self.file_data:
                raise ValueError("give an input_file as file_data, or upload it to the session and give its file_id")
            return media_part("", self.file_data, self.filename)
        return {"type": "text", "text": self.text or self.refusal}


_Content = str | Annotated[list[_Part], Field(fail_fast=True)] | None


class _Item(ExternalModel):
    type: Literal[
        "message",
        "reasoning",
        "function_call",
        "function_call_output",
        "mcp_call",
        "mcp_approval_request",
        "mcp_approval_response",
    ] = "message"
    role: str | None = None
    content: _Content = None
    id: str | None = None
    call_id: str = ""
    name: str = ""
    arguments: str = "{}"
    output: _Content = None
    approval_request_id: str | None = None
    approve: StrictBool | None = None
    reason: str | None = None


class ResponseTool(NamedTool):
    """A function, or the MCP server `everloop`, which stands for the tools that the service runs."""

    type: Literal["function", "mcp"]
    name: str = ""
    server_label: str | None = None
    allowed_tools: Any = None
    require_approval: Any = None

    @model_validator(mode="after")
    def _check_server(self) -> "ResponseTool":
        if self.type == "mcp" and self.server_label != SERVER_LABEL:
            raise ValueError(f"the only server_label is {SERVER_LABEL}; list any other MCP server on the agent")
        if self.allowed_tools is not None or self.require_approval not in (None, "never"):
            raise ValueError("the agent decides its tools and approvals; leave out allowed_tools and require_approval")
        return self

    def echoed(self) -> Json:
        if self.type == "mcp":
            return self.model_dump(include={"type", "server_label"})
        return self.model_dump(include={"type", "name", "description", "parameters"}) | {"strict": False}


class ResponseText(ExternalModel):
    format: OutputFormat | None = None


class Conversation(ExternalModel):
    id: SessionId


def _as_items(given: Any) -> Any:
    return [{"role": "user", "content": given}] if isinstance(given, str) else given


class NewResponse(ModelRequest):
    input: Annotated[Messages, BeforeValidator(_as_items, json_schema_input_type=str | list[Json])]
    instructions: str | None = None
    conversation: SessionId | Conversation | None = Field(None, description="A session's id. It need not exist yet.")
    previous_response_id: str | None = None
    tools: Annotated[list[ResponseTool], Field(max_length=MAX_TOOLS, fail_fast=True)] | None = None
    text: ResponseText | None = None
    background: Literal[False] | None = None

    def to_chat_request(self, key: IdempotencyKey | None) -> ChatRequest:
        transcript = Transcript("input", self.input, _as_chat, [None] * len(self.input))
        session_id, previous_send = self._session_and_send()
        chat = ChatRequest(
            self.model,
            session_id,
            transcript.history,
            transcript.inputs(),
            answers=list(_answers(transcript)),
            last_seen_send=previous_send,
            continues_send=previous_send,
            instructions=paragraphs([self.instructions, transcript.instructions()]) or None,
            tools=[tool.definition(tool.name) for tool in self.tools or () if tool.type == "function"],
            output_schema=self.text.format.output_schema if self.text and self.text.format else None,
        )
        return self.complete(chat, key)

    def can_answer_approvals(self, user_agent: str) -> bool:
        return not user_agent.startswith(_NEED_OWN_SERVER) or any(tool.type == "mcp" for tool in self.tools or ())

    def _session_and_send(self) -> tuple[str, int | None]:
        """Return the session that the request names, or "", and the index of the send that it continues from."""
        if not self.previous_response_id:
            named = self.conversation
            return (named.id if isinstance(named, Conversation) else named or ""), None
        if self.conversation:
            raise Invalid(("previous_response_id", "give this or conversation, not both"))
        if found := _RESPONSE_ID.fullmatch(self.previous_response_id):
            return found[2], int(found[1])
        raise NotFound("send_not_found", "previous_response_id is not the id of a response from this service.")


def response_id(reply: ChatReply) -> str:
    """Make a response's id.

    A send that waits has several responses, so the id also names the message that was answered.
    """
    send = reply.send
    return f"resp_{send.index}_{reply.answered_message.seq if reply.answered_message else 0}_{send.public_session_id}"


def _answers(transcript: Transcript) -> Iterator[Answer]:
    """Yield the tool results and approvals that the client added after the last reply."""
    for position in transcript.before_inputs():
        with transcript.at(position) as given:
            if given.get("type") not in ("function_call_output", "mcp_approval_response"):
                return
            item = _Item.model_validate(given)
            if item.type == "function_call_output":
                yield Answer(tool_call_id=item.call_id, output=text_of(_parts(item.output)))
            else:
                yield Answer(tool_call_id=item.approval_request_id or "", approve=item.approve, reason=item.reason)


def _parts(content: str | list[_Part] | None) -> list[Json]:
    return [p.as_chat() for p in content] if isinstance(content, list) else [{"type": "text", "text": content or ""}]


def _as_chat(given: Json) -> list[Json]:
    if given.get("type") == "reasoning":
        return []
    item = _Item.model_validate(given)
    if item.type == "message":
        return [{"role": item.role, "content": _parts(item.content)}]
    id_ = item.call_id or item.id or ""
    call = {"role": "assistant", "tool_calls": [chat_call(id_, item.name, item.arguments)]}
    result = {"role": "tool", "tool_call_id": id_, "content": text_of(_parts(item.output))}
    converted: dict[str, list[Json]] = {
        "function_call": [call],
        "function_call_output": [result],
        "mcp_call": [call, result],
    }
    return converted.get(item.type, [])
