"""The bodies and queries that the core routes accept."""

from typing import Annotated, Literal

from pydantic import Field, model_validator

from everloop.domain.agent import DEFAULT_AGENT, AgentChoice, ModelName, ModelSettings
from everloop.domain.call import Answer
from everloop.domain.caller import Caller
from everloop.domain.content import Content
from everloop.domain.fields import MAX_INDEX, Name, SendIndex, StrictModel
from everloop.domain.jsontext import Json
from everloop.domain.page import Paging
from everloop.domain.permissions import Permissions
from everloop.domain.send import OnBusy, OnOutage
from everloop.domain.session import SessionFilter
from everloop.domain.timezones import Timezone

SessionId = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,128}$")]
Title = Annotated[str, Field(max_length=1000)]
Reason = Annotated[str, Field(max_length=1000)]
AgentVersionChoice = Annotated[
    Literal["latest"] | None,
    Field(description="With `latest`, the send continues on its agent's latest version. By default it keeps its own."),
]

ReplaceInstructions = Annotated[
    bool, Field(description="If true, these instructions take the place of those that they would be added to.")
]


class NewSession(StrictModel):
    id: SessionId | None = Field(None, description="An id that an end user chooses is known to that user alone.")
    agent: AgentChoice | None = DEFAULT_AGENT
    instructions: str | None = Field(None, description="Added after the agent's instructions.")
    replace_instructions: ReplaceInstructions | None = None
    title: Title | None = Field(None, description="By default, the start of the first input.")
    user: str | None = Field(None, min_length=1, max_length=256)
    timezone: Timezone | None = Field(None, description="The IANA name of the user's time zone. By default, UTC.")
    metadata: Json | None = None
    project: Name | None = Field(None, description="The project to work in. By default it has a workspace of its own.")


class SessionEdit(StrictModel):
    title: Title | None = None
    timezone: Timezone | None = Field(None, description="The IANA name of the user's time zone. A null means UTC.")
    metadata: Json | None = Field(None, description="Merged into the session's metadata. A null deletes.")
    agent: AgentChoice | None = None
    instructions: str | None = Field(None, description="The session's new instructions. A null clears them.")
    replace_instructions: ReplaceInstructions = False
    read_through: int = Field(
        0, ge=0, description="Marks as read what the sends up to this index have said so far. It never marks as unread."
    )


class Delivery(StrictModel):
    """The fields that choose how a request that starts or resumes a send is answered."""

    stream: bool = Field(True, description="If false, respond with the send as JSON once it ends or waits.")
    background: bool = Field(False, description="If true, respond with the send at once, whatever `stream` says.")
    on_outage: OnOutage | None = Field(
        None,
        description="Whether the send waits for a provider that is out, or fails. By default it fails only if "
        "`stream` and `background` are both false, since such a request cannot be told that it waits.",
    )

    @property
    def outage_choice(self) -> OnOutage:
        return self.on_outage or ("wait" if self.stream or self.background else "fail")


class NewSend(Delivery):
    input: Content
    source: Literal["user", "event"] = Field(
        "user",
        description="An `event` is from the operator's system. The end user does not see its input, the model gets it "
        "as data and may pass, and it always queues.",
    )
    on_busy: OnBusy = "queue"
    after_send: int | None = Field(
        None, ge=0, le=MAX_INDEX, description="Supersedes the sends after this index, to edit or regenerate."
    )
    restore_files: bool = Field(
        False, description="With `after_send`, also puts the workspace's files back as they were before those sends."
    )
    force_restore: bool = Field(
        False, description="With `restore_files`, overwrites the paths that `workspace_changed` would name."
    )
    options_of: int | None = Field(
        None, ge=1, le=MAX_INDEX, description="The index of a send whose options this one has, apart from those given."
    )
    model: ModelName | None = Field(
        None, description="Replaces the agent's model. An end user may choose only one that the agent lists."
    )
    model_settings: ModelSettings | None = Field(
        None, description="Added to the agent's settings. A null removes a setting."
    )
    instructions: str | None = Field(None, description="Added after the agent's and the session's instructions.")
    replace_instructions: ReplaceInstructions = False
    tools: list[str] | None = Field(
        None, fail_fast=True, description="Narrows the agent's tools to these tools and built-in sets."
    )
    exclude_tools: list[str] | None = Field(
        None, max_length=1000, fail_fast=True, description="Leaves out these of the agent's tools and built-in sets."
    )
    unattended: bool = Field(
        False, description="If true, questions and approvals are declined at once, and the model is told why."
    )
    permissions: Permissions | None = Field(
        None, description="A permission mode that is at least as strict as the agent's."
    )
    output_schema: Json | None = Field(None, description="Replaces the agent's output schema.")
    metadata: Json | None = None

    @model_validator(mode="after")
    def _refuse_steer_with_after_send(self) -> "NewSend":
        if self.on_busy == "steer" and self.after_send is not None:
            raise ValueError("a steer joins the running send, so it cannot have after_send; use on_busy: interrupt")
        return self

    @model_validator(mode="after")
    def _refuse_restore_without_after_send(self) -> "NewSend":
        if self.restore_files and self.after_send is None:
            raise ValueError("restore_files undoes the sends that an edit replaces, so it needs after_send")
        if self.force_restore and not self.restore_files:
            raise ValueError("force_restore needs restore_files")
        return self

    @model_validator(mode="after")
    def _refuse_event_that_does_not_queue(self) -> "NewSend":
        if self.source == "event" and self.on_busy != "queue":
            raise ValueError(f"an event always queues, so it cannot have on_busy: {self.on_busy}")
        if self.source == "event" and self.after_send is not None:
            raise ValueError("an event only adds to the conversation, so it cannot have after_send")
        return self


class Resume(Delivery):
    answers: list[Answer] = Field(default_factory=list, fail_fast=True)
    send_index: SendIndex | None = Field(
        None, description="If given, the request fails unless this is the send that would be resumed."
    )
    agent_version: AgentVersionChoice = None


class Abort(StrictModel):
    reason: Reason | None = None
    queued: bool = Field(False, description="If true, the queued sends are aborted too.")


class SessionQuery(SessionFilter, Paging):
    """The filters and the paging of a list of sessions."""


class LogQuery(Paging):
    """The query of a list of a session's sends or messages."""

    include_superseded: bool = False
    include_silent: bool | None = Field(
        None,
        description="Whether to list the wake-ups that are silent, or have said and done nothing so far. By default "
        "an operator gets them. An end user never does.",
    )

    def includes_quiet(self, caller: Caller) -> bool:
        """Return whether the caller gets quiet sends. Raise `Forbidden` if an end user asks for them."""
        if self.include_silent:
            caller.require_operator("list silent wake-ups")
        return not caller.user and self.include_silent is not False
