"""The request that AG-UI's `HttpAgent` posts, and its conversion to a `ChatRequest`."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import Field

from everloop.api.schemas.requests import SessionId
from everloop.domain.call import Answer
from everloop.domain.content import text_of
from everloop.domain.errors import Invalid
from everloop.domain.instructions import paragraphs
from everloop.domain.jsontext import Json, dump
from everloop.features.chats.request import ChatRequest, send_index_of
from everloop.features.histories.transcript import ChatFunction
from everloop.protocols.media import media_part
from everloop.protocols.reading import MAX_TOOLS, CamelCased, ClientId, Messages, NamedTool, Transcript, chat_call
from everloop.protocols.ui_options import UiOptions

QUESTION_PREFIX = "question-"


class _Source(CamelCased):
    type: Literal["data", "url", "file"]
    value: str
    mime_type: str | None = None


class _Part(CamelCased):
    type: str
    text: str = ""
    source: _Source | None = None
    metadata: Any = None
    # A `binary` part has these in place of `source` and `metadata`.
    mime_type: str | None = None
    data: str | None = None
    url: str | None = None
    id: str | None = None
    filename: str | None = None

    @property
    def file(self) -> _Source | None:
        """Where the part's file is, if it has one."""
        if self.type != "binary":
            return self.source
        for type_, value in (("data", self.data), ("url", self.url), ("file", self.id)):
            if value is not None:
                return _Source.model_validate({"type": type_, "value": value, "mimeType": self.mime_type})
        return None

    def as_chat(self) -> Json:
        if self.type == "text":
            return {"type": "text", "text": self.text}
        if not (source := self.file):
            needed = "data, a url or an id" if self.type == "binary" else "a source"
            raise ValueError(f"a part of type {self.type} needs {needed}")
        if source.type == "file":
            return {"type": "file", "file": {"file_id": source.value}}
        media_type = (source.mime_type or f"{self.type}/*").partition(";")[0].strip()
        url = f"data:{media_type};base64,{source.value}" if source.type == "data" else source.value
        filename = self.metadata.get("filename") if isinstance(self.metadata, dict) else self.filename
        return media_part(media_type, url, filename if isinstance(filename, str) else None)


class _Call(CamelCased):
    id: str
    function: ChatFunction


class _Message(CamelCased):
    id: ClientId | None = None
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | Annotated[list[_Part], Field(fail_fast=True)] | None = None
    tool_calls: Annotated[list[_Call], Field(fail_fast=True)] | None = None
    tool_call_id: str | None = None
    error: str | None = None

    @property
    def parts(self) -> list[Json]:
        if not isinstance(self.content, list):
            return [{"type": "text", "text": self.content or ""}]
        # A client may give a file in both forms, so that servers of either version of the protocol find it.
        sources = {part.source.value for part in self.content if part.source and part.type != "binary"}
        kept = (part for part in self.content if not (part.type == "binary" and (part.data or part.url) in sources))
        return [part.as_chat() for part in kept]

    @property
    def result(self) -> str:
        """The text of a tool's message. A tool that failed may have both a partial result and an error."""
        if any(part["type"] != "text" for part in self.parts):
            raise ValueError("a front-end tool's result can hold only text; attach a file to a user's message")
        return paragraphs(dict.fromkeys([text_of(self.parts), self.error]))


class RunContext(CamelCased):
    description: str
    value: str


class RunResume(CamelCased):
    """The client's response to one interrupt: an approval or a question."""

    interrupt_id: str
    status: Literal["resolved", "cancelled"]
    payload: Any = Field(None, description='For an approval, `{"approved": true}`. For a question, the answer.')

    def answer(self, position: int) -> Answer:
        """Convert this to an answer to the pending call. `position` is its place in `resume`, for errors."""
        call_id = self.interrupt_id.removeprefix(QUESTION_PREFIX)
        if self.status == "cancelled":
            return Answer(tool_call_id=call_id, approve=False)
        if call_id != self.interrupt_id:
            return Answer(tool_call_id=call_id, output=self.payload)
        decision = self.payload if isinstance(self.payload, dict) else {"approved": self.payload}
        approved, reason = decision.get("approved"), decision.get("reason")
        if not isinstance(approved, bool) or not isinstance(reason, str | None):
            raise Invalid(
                (f"resume.{position}.payload", 'give {"approved": true} or {"approved": false, "reason": "…"}')
            )
        if not isinstance(edited := decision.get("editedArgs") if approved else None, dict | None):
            raise Invalid((f"resume.{position}.payload.editedArgs", "give an object with all of the call's arguments"))
        return Answer(tool_call_id=call_id, approve=approved, reason=reason, arguments=edited)


class RunInput(CamelCased, UiOptions):
    """The request that AG-UI's `HttpAgent` posts."""

    thread_id: SessionId = Field(description="The session's id.")
    run_id: ClientId
    messages: Messages = Field(default_factory=list, description="If there are none, the run loads the stored thread.")
    tools: Annotated[list[NamedTool], Field(max_length=MAX_TOOLS, fail_fast=True)] | None = None
    context: Annotated[list[RunContext], Field(fail_fast=True)] | None = None
    state: Any = Field(None, description="The application's state. Unless it is empty, it is added to `context`.")
    resume: Annotated[list[RunResume], Field(fail_fast=True)] | None = None
    forwarded_props: Any = Field(None, description='`{"regenerate": true}` asks for another reply to the last input.')

    @classmethod
    def options_in(cls, body: Json) -> Json:
        """Also read `forwardedProps`, which is the only place where `HttpAgent` lets its caller add fields."""
        forwarded = body.get("forwardedProps")
        return (forwarded if isinstance(forwarded, dict) else {}) | body

    @property
    def resumed(self) -> list[Answer]:
        return [entry.answer(position) for position, entry in enumerate(self.resume or ())]

    def to_chat_request(self, agent: str) -> ChatRequest:
        transcript = Transcript("messages", self.messages, _as_chat)
        regenerates = isinstance(self.forwarded_props, dict) and self.forwarded_props.get("regenerate") is True
        earlier = (send_index_of(self.messages[position].get("id")) for position in transcript.before_inputs())
        chat = ChatRequest(
            agent,
            self.thread_id,
            transcript.history,
            transcript.inputs(),
            answers=[*_results(transcript), *self.resumed],
            repeat="redo" if regenerates else "replay_or_edit",
            # A client that posts only its new message does not show which send it saw last.
            last_seen_send=next(filter(None, earlier), 0 if regenerates or len(self.messages) > 1 else None),
            instructions=transcript.instructions(),
            context=self._context(),
            tools=[tool.definition(tool.name) for tool in self.tools or ()],
        )
        return self.applied_to(chat)

    def _context(self) -> str:
        entries = [f"{entry.description}:\n{entry.value}" for entry in self.context or ()]
        state = [] if self.state in (None, {}, [], "") else [f"The application's state:\n{dump(self.state)}"]
        return "\n\n".join([*entries, *state])


def _results(transcript: Transcript) -> Iterator[Answer]:
    """Yield the tool results that the front end added after the last reply."""
    for position in transcript.before_inputs():
        with transcript.at(position) as given:
            if given.get("role") != "tool":
                return
            message = _Message.model_validate(given)
            if message.tool_call_id and not send_index_of(message.id):
                yield Answer(tool_call_id=message.tool_call_id, output=message.result, is_error=bool(message.error))


def _as_chat(given: Json) -> list[Json]:
    if given.get("role") in ("reasoning", "activity"):
        return []
    message = _Message.model_validate(given)
    calls = [chat_call(call.id, call.function.name, call.function.arguments) for call in message.tool_calls or ()]
    content = message.result if message.error else message.parts
    return [{"role": message.role, "content": content, "tool_calls": calls, "tool_call_id": message.tool_call_id}]
