"""The export format, which holds a whole session as one JSON document. Fields may be added, but never changed."""

from functools import cache
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import ConfigDict, Field, TypeAdapter, model_validator

from everloop.domain.agent import AgentSpec
from everloop.domain.call import Call
from everloop.domain.call_outcome import Outcome
from everloop.domain.clock import now
from everloop.domain.content import StoredParts
from everloop.domain.context import Fold, Projection
from everloop.domain.cron import check_cron
from everloop.domain.edit import Edit
from everloop.domain.entry import EntryAgent, Fidelity, NewEntry
from everloop.domain.fields import Name, Seconds, StrictModel, TimeOrLocalTime, Timestamp
from everloop.domain.filetypes import MEDIA_TYPE_PATTERN
from everloop.domain.hook import HookEvent
from everloop.domain.jsontext import Json
from everloop.domain.memory import MemoryIdentity
from everloop.domain.message import Origin, Role, ToolCall
from everloop.domain.outcomes import UnknownOutcome
from everloop.domain.reminder import Reminder
from everloop.domain.reply_files import ReplyFile
from everloop.domain.send import Notice, Options, Round, Source, Status, StopReason
from everloop.domain.timer import CreatedBy, Schedule
from everloop.domain.timezones import Timezone, clean_timezone
from everloop.domain.usage import Usage
from everloop.domain.workspace_copy import WorkspaceCopy

T = TypeVar("T")

# These limits are far below what a column holds, so that an imported session has room to grow.
Count = Annotated[int, Field(ge=0, le=10**9)]
Number = Annotated[int, Field(ge=1, le=10**9)]
FailFastList = Annotated[list[T], Field(fail_fast=True)]


class Archived(StrictModel):
    """The base of the export's parts, which can be built from the attributes of domain objects."""

    model_config = ConfigDict(from_attributes=True)


class ArchivedAgent(Archived):
    name: Name | None
    version: Number
    spec: AgentSpec

    @property
    def memory_name(self) -> str:
        """The name by which the agent owns entries."""
        return MemoryIdentity.of(self.name, self.spec).agent


class ArchivedSession(Archived):
    id: str = Field(pattern=r"^[A-Za-z0-9_-]{1,128}$")
    agent: Count = Field(description="The index of the session's agent in `agents`.")
    pinned: bool
    instructions: str | None
    replace_instructions: bool = False
    title: str | None
    timezone: Timezone | None = None
    user: str | None = Field(min_length=1, max_length=256)
    metadata: Json
    usage: Usage
    projected_through: Count


class ArchivedArrival(Archived):
    at: Timestamp
    timezone: Timezone | None = None
    due_at: Timestamp | None = None


class ArchivedMessage(Archived):
    seq: Number
    round: Count
    role: Role
    source: Literal["user", "timer", "task", "event", "parent", "hook", "model", "tool"]
    text: str
    parts: StoredParts | None
    tool_calls: FailFastList[ToolCall] | None
    tool_call_id: str | None
    reasoning: str | None
    origin: Origin | None
    is_error: bool
    partial: bool
    private: bool = False
    public: bool = False
    reminders: FailFastList[Reminder] | None = None
    edit: Edit | None = None
    outcome: Outcome | None = None
    files: FailFastList[ReplyFile] | None = None
    arrival: ArchivedArrival | None = None
    undated: bool = False
    created_at: Timestamp


class ArchivedSend(Archived):
    index: Number
    agent: Count = Field(description="The index of the send's agent in `agents`.")
    source: Source
    status: Status
    ending: StopReason | None
    abort_reason: str | None
    error: Notice | None
    warnings: FailFastList[Notice]
    options: Options
    inbox: FailFastList[StoredParts]
    rounds: Count
    output: Any
    files: FailFastList[ReplyFile] = Field(default_factory=list)
    usage: Usage
    superseded_at: Count | None
    dismissed: bool = False
    silent: bool = False
    created_at: Timestamp
    started_at: Timestamp | None
    ended_at: Timestamp | None
    messages: FailFastList[ArchivedMessage]


class ArchivedEntry(NewEntry, Archived):
    scope: Literal["session", "board"]
    author: str
    agent: EntryAgent | None = None
    demoted_from: Fidelity | None = None
    created_at: Timestamp
    updated_at: Timestamp


class ArchivedTimer(Archived):
    input: StoredParts
    next_at: Timestamp
    cron: str | None
    timezone: str
    every_seconds: float | None
    created_by: CreatedBy
    cancel_on_user_input: bool
    options: Options = Field(default_factory=Options)
    id: str = Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")
    paused: bool = Field(False, description="Whether it was paused. An imported timer is paused in either case.")
    created_at: Timestamp = Field(default_factory=now)
    name: Name | None = None
    follows_session: bool = False
    at: TimeOrLocalTime | None = None
    delay_seconds: Seconds | None = None
    jitter_seconds: Seconds = 0
    new_session: bool = False
    public: bool = False
    ended_at: Timestamp | None = None

    @model_validator(mode="after")
    def _validate_schedule(self) -> "ArchivedTimer":
        if self.every_seconds is not None:
            Schedule(cron=self.cron, every_seconds=self.every_seconds)
        if self.cron:
            check_cron(self.cron, may_have_seconds=True)
        # Stored timers may name any zone that the system knows, such as `posix/Europe/Paris`.
        try:
            ZoneInfo(self.timezone)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            self.timezone = clean_timezone(self.timezone)
        return self


class ArchivedFile(Archived):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    id: str = Field(max_length=64)
    filename: str = Field(max_length=255)
    media_type: str = Field(pattern=MEDIA_TYPE_PATTERN)
    data: bytes
    hidden: bool = False
    created_at: Timestamp


class Archive(StrictModel):
    """An exported session, which can be imported into this service or another."""

    format: Literal["everloop.session"]
    version: Literal[1]
    session: ArchivedSession
    agents: FailFastList[ArchivedAgent] = Field(
        description="Every agent version that the session or a send uses, without secrets."
    )
    sends: FailFastList[ArchivedSend] = Field(description="The sends, in the order that they ran.")
    open_calls: FailFastList[Call]
    rounds: FailFastList[Round]
    projections: FailFastList[Projection]
    folds: FailFastList[Fold]
    prompt_texts: dict[str, str]
    entries: FailFastList[ArchivedEntry]
    timers: FailFastList[ArchivedTimer]
    files: FailFastList[ArchivedFile]
    hook_events: FailFastList[HookEvent] = Field(default_factory=list)
    unknown_outcomes: FailFastList[UnknownOutcome] = Field(
        default_factory=list, description="The calls that may have taken effect. A repeat of one waits for a person."
    )
    workspace: WorkspaceCopy = Field(default_factory=list)
    warnings: FailFastList[Notice] = Field(
        default_factory=list, description="What the session has, and this export does not hold."
    )


LISTS = frozenset(name for name, field in Archive.model_fields.items() if get_origin(field.annotation) is list)
"""The fields of an `Archive` that are lists."""


@cache
def adapter_of_parts(kind: str) -> TypeAdapter[list[Any]]:
    """Return an adapter for a list of the parts of one field of an `Archive`, or of `messages`.

    An export can be too large to handle whole. A part is an item of a list or of an object, or else the field's value.
    """
    type_: Any = list[ArchivedMessage] if kind == "messages" else Archive.model_fields[kind].annotation
    part = get_args(type_)[-1] if get_origin(type_) in (list, dict) else type_
    return TypeAdapter(list[part], config=Archive.model_config)  # type: ignore[valid-type]
