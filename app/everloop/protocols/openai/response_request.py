"""A request of the Responses API, and its conversion to a `ChatRequest`."""

import re
from collections.abc import Iterator
from itertools import takewhile
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field, model_validator

from everloop.api.schemas.requests import SessionId
from everloop.domain.call import Answer
from everloop.domain.caller import IdempotencyKey
from everloop.domain.errors import Invalid, NotFound
from everloop.domain.instructions import paragraphs
from everloop.domain.jsontext import Json
from everloop.features.chats.logs import ChatReply
from everloop.features.chats.request import ChatRequest
from everloop.protocols.openai.items import Item, as_chat
from everloop.protocols.openai.request import NO_LOGPROBS, ModelRequest, OutputFormat, Unsupported, session_in
from everloop.protocols.options import Effort, Verbosity
from everloop.protocols.reading import MAX_TOOLS, ExternalModel, Messages, NamedTool, Transcript

SERVER_LABEL = "everloop"

# The Agents SDK raises at an approval from a server that it does not know, and Pydantic AI drops any approval.
_NEED_OWN_SERVER = ("Agents/", "pydantic-ai/")
_SEND_AND_SESSION = r"([1-9][0-9]{0,8})_[0-9]+_([A-Za-z0-9_-]{1,128})"
_RESPONSE_ID = re.compile(f"resp_{_SEND_AND_SESSION}")
_ITEM_ID = re.compile(f"(?:msg|rs)_[0-9]+_{_SEND_AND_SESSION}")
_FITS_ITSELF = "the agent's context settings keep the prompt within the model's window"
_OF_THE_MODEL = "set it in the agent's model_settings"


class ResponseTool(NamedTool):
    """A function, or the MCP server `everloop`, which stands for the tools that the service runs."""

    type: Literal["function", "mcp"]
    name: str = ""
    server_label: str | None = None
    allowed_tools: Any = None
    require_approval: Any = None
    async_: Literal[False] | None = Field(None, alias="async")
    defer_loading: Literal[False] | None = None
    allowed_callers: list[Literal["direct"]] | None = None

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
    verbosity: Verbosity | None = None


class ResponseReasoning(ExternalModel):
    effort: Effort | None = None


class Conversation(ExternalModel):
    id: SessionId


def _as_items(given: Any) -> Any:
    return [{"role": "user", "content": given}] if isinstance(given, str) else given


class NewResponse(ModelRequest):
    unsupported: ClassVar = {
        "access_programs": Unsupported(_OF_THE_MODEL),
        "background": Unsupported("a send goes on by itself if its connection closes", (False,)),
        "background_options": Unsupported("a send goes on by itself if its connection closes"),
        "context_management": Unsupported(_FITS_ITSELF, ([],)),
        "image.context_compression": Unsupported(_FITS_ITSELF, ("auto",)),
        "prompt": Unsupported("give instructions, or set them on the agent"),
        "prompt_cache_options.prewarm": Unsupported("every request gets a reply", (False,)),
        "reasoning.context": Unsupported(_OF_THE_MODEL, ("auto",)),
        "reasoning.experimental": Unsupported(_OF_THE_MODEL),
        "reasoning.mode": Unsupported(_OF_THE_MODEL, ("standard",)),
        "response_format": Unsupported("give text.format"),
        "top_logprobs": NO_LOGPROBS,
        "truncation": Unsupported(_FITS_ITSELF, ("auto",)),
    }

    input: Annotated[Messages, BeforeValidator(_as_items, json_schema_input_type=str | list[Json])]
    instructions: str | None = None
    conversation: SessionId | Conversation | None = Field(None, description="A session's id. It need not exist yet.")
    previous_response_id: str | None = None
    tools: Annotated[list[ResponseTool], Field(max_length=MAX_TOOLS, fail_fast=True)] | None = None
    text: ResponseText | None = None
    background: Literal[False] | None = None
    reasoning: ResponseReasoning | None = None
    include: Annotated[list[str], Field(fail_fast=True)] | None = None

    @property
    def conversation_id(self) -> str | None:
        return self.conversation.id if isinstance(self.conversation, Conversation) else self.conversation

    @property
    def holds_whole_history(self) -> bool:
        """Whether the request is the whole conversation, and leans on nothing that the service has stored."""
        return not (self.conversation or self.previous_response_id or self._has_references)

    @property
    def _has_references(self) -> bool:
        return any(item.get("type") == "item_reference" for item in self.input)

    def to_chat_request(self, key: IdempotencyKey | None) -> ChatRequest:
        if "message.output_text.logprobs" in (self.include or ()):
            raise Invalid(("include", f"this is not supported: {NO_LOGPROBS.advice}"))
        transcript = Transcript("input", self.input, as_chat, [None] * len(self.input))
        named = self._named_session()
        session_id, previous_send = named or self._session_of_last_reply(transcript)
        settings = {
            "reasoning_effort": self.reasoning and self.reasoning.effort,
            "verbosity": self.text and self.text.verbosity,
        }
        chat = ChatRequest(
            self.model,
            session_id,
            transcript.history,
            transcript.inputs(),
            answers=list(_answers(transcript)),
            last_seen_send=previous_send,
            continues_send=previous_send,
            is_recognised=bool(session_id and not named),
            instructions=paragraphs([self.instructions, transcript.instructions()]) or None,
            tools=[tool.definition(tool.name) for tool in self.tools or () if tool.type == "function"],
            output_schema=self.text.format.output_schema if self.text and self.text.format else None,
            model_settings={name: value for name, value in settings.items() if value},
        )
        return self.complete(chat, key)

    def can_answer_approvals(self, user_agent: str) -> bool:
        return not user_agent.startswith(_NEED_OWN_SERVER) or any(tool.type == "mcp" for tool in self.tools or ())

    def _session_of_last_reply(self, transcript: Transcript) -> tuple[str, int | None]:
        """Return the session that the last reply's ids lead to, or "", and the index of its send if they tell it.

        Only references and open approvals are followed. Any other history may have been edited by the client.
        """
        reply = list(
            takewhile(lambda item: item.get("role") != "user", (self.input[n] for n in transcript.before_inputs()))
        )
        is_open = bool(reply) and str(reply[0].get("type")).startswith("mcp_approval") and self.store is not False
        if not (is_open or self._has_references):
            return "", None
        for item in reply:
            if item.get("type") == "item_reference" and (found := _ITEM_ID.fullmatch(str(item.get("id")))):
                return found[2], int(found[1])
        ids = (item.get(name) for item in reply for name in ("id", "call_id", "approval_request_id"))
        return next(filter(None, map(session_in, ids)), ""), None

    def _named_session(self) -> tuple[str, int | None] | None:
        """Return the session that the request names, and the index of the send that it continues from."""
        if not self.previous_response_id:
            return (self.conversation_id, None) if self.conversation_id else None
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
            # The Vercel AI SDK puts a reference to each approval's request before its answer.
            if given.get("type") == "item_reference" and str(given.get("id")).startswith("call_"):
                continue
            if given.get("type") not in ("function_call_output", "mcp_approval_response"):
                return
            item = Item.model_validate(given)
            if item.type == "function_call_output":
                yield Answer(tool_call_id=item.call_id, output=item.result)
            else:
                yield Answer(tool_call_id=item.approval_request_id or "", approve=item.approve, reason=item.reason)
