"""The fields and ids that Chat Completions and Responses requests share."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Literal, NamedTuple

from pydantic import Field, model_validator

from everloop.domain.call import Answer
from everloop.domain.caller import IdempotencyKey
from everloop.domain.errors import Invalid, NotFound
from everloop.domain.jsontext import Json
from everloop.features.chats.request import ChatRequest, fingerprint
from everloop.protocols.options import ChatOptions
from everloop.protocols.reading import AGENT_NAME, ExternalModel
from everloop.services.sessions import new_id

_TAGGED = re.compile(r"(call_[0-9a-f]{24})-([A-Za-z0-9_-]{1,128})")


class OutputFormat(ExternalModel):
    type: Literal["text", "json_object", "json_schema"] = "text"
    schema_: Json | None = Field(None, alias="schema")
    description: str | None = None

    @property
    def output_schema(self) -> Json | None:
        return None if self.type == "text" else self.described_schema

    @property
    def described_schema(self) -> Json:
        """The schema, with the format's description in it, since the model is shown only the schema."""
        schema = self.schema_ or {"type": "object"}
        return schema | {"description": self.description} if self.description else schema


class Unsupported(NamedTuple):
    """A field that would change the result, and that the service cannot follow."""

    advice: str
    harmless: tuple[object, ...] = ()
    """The values that ask for nothing."""


NO_LOGPROBS = Unsupported("a reply is made of several model calls, and has no log probabilities", (False, 0))


class ModelRequest(ChatOptions):
    """The fields that both APIs share."""

    unsupported: ClassVar[dict[str, Unsupported]] = {}
    """The fields to refuse, each by its dotted path."""

    model: str = Field(description="An agent's name, or `name@version`.")
    stream: bool | None = None
    metadata: Json | None = None

    @model_validator(mode="before")
    @classmethod
    def _refuse_unsupported(cls, body: Any) -> Any:
        if refused := [
            (path, f"this is not supported: {field.advice}")
            for path, field in cls.unsupported.items()
            if _at(body, path) not in (None, *field.harmless)
        ]:
            raise Invalid(*refused)
        return body

    def complete(self, chat: ChatRequest, key: IdempotencyKey | None) -> ChatRequest:
        """Return `chat` with the fields that both APIs share filled in.

        If the request names no session, it uses the one that its tool results came from, or else a new one.
        """
        if not re.fullmatch(AGENT_NAME, self.model):
            raise NotFound("agent_not_found", f"There is no agent {self.model[:64]!r}. GET /v1/models lists them.")
        answers, session_of_calls = _untagged(chat.answers)
        inputs = chat.inputs
        if key and inputs:
            inputs = [*inputs[:-1], replace(inputs[-1], client_id=f"key-{fingerprint(key.key)}")]
        fresh = f"ses_{fingerprint([key.caller.tenant_id, key.caller.name, key.route, key.key])}" if key else new_id()
        return replace(
            self.applied_to(chat),
            session_id=chat.session_id or (not inputs and session_of_calls) or fresh,
            names_session=bool(chat.session_id),
            inputs=inputs,
            answers=answers,
            input_answers_questions=True,
            restates_tools=True,
            metadata=self.metadata or {},
            repeat="append" if key else chat.repeat,
            key=key,
        )


def tagged(call_id: str, session_id: str | None) -> str:
    """Append the session id to a call id, so that a client which names no session brings it back with the result."""
    return f"{call_id}-{session_id}" if session_id else call_id


def session_in(id_: object) -> str | None:
    """Return the session id that `tagged` put in the id of a call, or of its item."""
    found = _TAGGED.fullmatch(id_.removeprefix("mcp_")) if isinstance(id_, str) else None
    return found[2] if found else None


def only(given: Json, *fields: str) -> dict[str, Any]:
    """Return just these fields of a JSON object."""
    return {name: given[name] for name in fields if name in given}


def _at(value: Any, path: str) -> Any:
    for name in path.split("."):
        value = value.get(name) if isinstance(value, dict) else None
    return value


def _untagged(answers: Sequence[Answer]) -> tuple[list[Answer], str | None]:
    """Remove the session's id from the answers' call ids. Return the answers and that id."""
    plain, session_id = [], None
    for answer in answers:
        if found := _TAGGED.fullmatch(answer.tool_call_id):
            answer, session_id = answer.model_copy(update={"tool_call_id": found[1]}), found[2]
        plain.append(answer)
    return plain, session_id
