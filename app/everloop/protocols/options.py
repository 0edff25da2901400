"""The options that a chat request may carry in any protocol: its user, its limits and its model settings.

The protocols ignore unknown fields, so every field that changes a reply is named here, to be followed or refused.
"""

from dataclasses import replace
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AliasChoices, AliasPath, Field, model_validator
from pydantic.alias_generators import to_camel

from everloop.domain.errors import Invalid
from everloop.domain.jsontext import Json
from everloop.domain.reply_limits import ReplyLimits, lowest
from everloop.domain.send import ForcedCall
from everloop.domain.timezones import Timezone
from everloop.features.chats.request import ChatRequest
from everloop.protocols.reading import ExternalModel

TokenCap = Annotated[int | None, Field(ge=1, le=10**9, description="The most tokens that one model call may write.")]
_StopText = Annotated[str, Field(max_length=1000)]
Stop = _StopText | Annotated[list[_StopText], Field(max_length=16)] | None
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
Verbosity = Literal["low", "medium", "high"]

_ON_THE_NATIVE_ROUTE = "set it on the agent, or use POST /v1/sessions/{id}/sends"
_REFUSED = {
    "moderation": "give the agent a hook",
    "allowed_tools": _ON_THE_NATIVE_ROUTE,
    "active_tools": _ON_THE_NATIVE_ROUTE,
    "exclude_tools": _ON_THE_NATIVE_ROUTE,
    "unattended": _ON_THE_NATIVE_ROUTE,
    "permissions": _ON_THE_NATIVE_ROUTE,
    "model_settings": _ON_THE_NATIVE_ROUTE,
    "limits": "set it on the agent",
}


class NamedChoice(ExternalModel):
    """A `tool_choice` that names a tool, as Responses, Chat Completions or the AI SDK writes it."""

    type: Literal["function", "tool"]
    name: str = Field(validation_alias=AliasChoices("name", AliasPath("function", "name"), "toolName"))


class Sampling(ExternalModel):
    """The options that replace the agent's `model_settings` of the same names."""

    temperature: float | None = Field(None, ge=0, le=2)
    top_p: float | None = Field(None, ge=0, le=1)
    top_k: int | None = Field(None, ge=-1, le=10**9)
    frequency_penalty: float | None = Field(None, ge=-2, le=2)
    presence_penalty: float | None = Field(None, ge=-2, le=2)
    seed: int | None = Field(None, ge=-(2**63), lt=2**63)
    logit_bias: Annotated[dict[str, Annotated[int, Field(ge=-100, le=100)]], Field(max_length=1024)] | None = None
    reasoning_effort: Effort | None = None
    verbosity: Verbosity | None = None


class ChatOptions(Sampling):
    """The base of every protocol's request. Each option may be written in snake case or in camel case."""

    refused: ClassVar[dict[str, str]] = _REFUSED
    """The options that cannot be followed, each with what to do instead."""

    user: str | None = Field(None, max_length=256, description="A session is continued only for its own user.")
    timezone: Timezone | None = Field(None, description="Sets the session's time zone, by its IANA name.")
    replace_instructions: bool | None = Field(
        None, description="If true, the request's system messages replace the agent's and the session's instructions."
    )
    max_tokens: TokenCap = None
    max_completion_tokens: TokenCap = None
    max_output_tokens: TokenCap = None
    max_tool_calls: int | None = Field(
        None, ge=0, le=10**9, description="The most calls that the reply may make to tools that the service runs."
    )
    tool_choice: Literal["auto", "none", "required"] | NamedChoice | None = None
    function_call: Literal["auto", "none"] | None = Field(None, description="The older name of `tool_choice`.")
    parallel_tool_calls: bool | None = None
    stop: Stop = None
    stop_sequences: Stop = None
    store: bool | None = Field(None, description="If false, the session is deleted once its reply is over.")

    @classmethod
    def option_names(cls) -> list[str]:
        """Return the names of the fields that are options."""
        return list(ChatOptions.model_fields)

    @classmethod
    def options_in(cls, body: Json) -> Json:
        """Return the object of a request's body that holds its options."""
        return body

    @model_validator(mode="before")
    @classmethod
    def _gather_options(cls, body: Any) -> Any:
        if not isinstance(body, dict):
            return body
        source = cls.options_in(body)
        given = {
            name: source[spelling]
            for name in (*cls.option_names(), *cls.refused)
            for spelling in (to_camel(name), name)
            if source.get(spelling) is not None
        }
        if refused := [name for name in cls.refused if name in given]:
            raise Invalid(*((name, f"a chat request cannot apply this; {cls.refused[name]}") for name in refused))
        fields = cls.model_fields
        return body | {fields[name].alias or name: value for name, value in given.items() if name in fields}

    def applied_to(self, chat: ChatRequest) -> ChatRequest:
        """Return `chat` with these options."""
        stops = (given if isinstance(given, list) else [given] for given in (self.stop, self.stop_sequences))
        limits = ReplyLimits(
            max_tokens=lowest(self.max_tokens, self.max_completion_tokens, self.max_output_tokens),
            max_tool_calls=self.max_tool_calls,
            no_tools="none" in (self.tool_choice, self.function_call),
            one_call_at_a_time=self.parallel_tool_calls is False,
            stop=tuple(text for texts in stops for text in texts if text),
        )
        choice = self.tool_choice
        named = choice.name if isinstance(choice, NamedChoice) else None
        return replace(
            chat,
            forced_call=ForcedCall(named) if named is not None or choice == "required" else None,
            model_settings={name: value for name in Sampling.model_fields if (value := getattr(self, name)) is not None}
            | chat.model_settings,
            user=self.user or None,
            timezone=self.timezone,
            replace_instructions=bool(self.replace_instructions),
            limits=limits,
            store=self.store is not False,
            tools=[] if limits.no_tools else chat.tools,
        )
