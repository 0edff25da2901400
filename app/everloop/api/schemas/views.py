"""The bodies that the core routes respond with. A later release may add values to any enum."""

from datetime import datetime
from typing import Annotated, Any, Generic, TypeVar, get_args

from pydantic import AliasPath, BaseModel, BeforeValidator, ConfigDict, Field

from everloop.domain.agent import AgentSpec
from everloop.domain.call import PendingKind
from everloop.domain.call_outcome import Outcome
from everloop.domain.errors import ErrorCode
from everloop.domain.jsontext import Json
from everloop.domain.lineage import ChildKind, Lifecycle
from everloop.domain.message import Role
from everloop.domain.permissions import Remember
from everloop.domain.send import Phase, Source, Status, StopReason
from everloop.domain.session import SessionStatus

T = TypeVar("T")


def one_of(values: Any) -> Any:
    """Describe a field as one of a `Literal`'s values, without making it a closed enum in OpenAPI."""
    return Field(
        description=f"One of {', '.join(f'`{value}`' for value in get_args(values))}.",
        json_schema_extra={"x-extensible-enum": list(get_args(values))},
    )


def at(*path: str, description: str | None = None) -> Any:
    """Read a field from a nested attribute of the object that the view is made from."""
    return Field(validation_alias=AliasPath(*path), description=description)


def maybe_at(*path: str, description: str | None = None) -> Any:
    """Like `at`, but the field is None if the path is missing."""
    return Field(None, validation_alias=AliasPath(*path), description=description)


ETag = Annotated[str, Field(description="Send this as `If-Match`, so that your change overwrites no other.")]


class View(BaseModel):
    """The base of every response body. Its fields are read from the attributes of a domain object."""

    model_config = ConfigDict(
        from_attributes=True,
        json_schema_serialization_defaults_required=True,
    )


class PageView(View, Generic[T]):
    data: list[T]
    next_cursor: str | None


class UsageView(View):
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    reasoning_tokens: int
    cost: float | None = Field(description="The cost in US dollars, or null for a model with no price.")
    estimated: bool = Field(description="True if a provider gave no counts for some call, so they were estimated.")


class PendingView(View):
    """A tool call that waits for a person or a client."""

    tool_call_id: str
    kind: str = one_of(PendingKind)
    name: str
    arguments: str = Field(description="A JSON object, as text: exactly what will run.")
    by: str | None = maybe_at(
        "ask", "by", description="Who may approve: `operator`, or `user`, which also admits operators."
    )
    edit_by: str | None = maybe_at("ask", "edit_by", description="Who may change the arguments as they approve.")
    preview: str | None = maybe_at("ask", "preview", description="What the call would do, such as a diff.")
    expires_at: datetime | None = maybe_at("ask", "expires_at")
    remember: Remember | None = maybe_at("ask", "remember", description="The most that an approval may `remember`.")
    interruption: int | None = maybe_at(
        "ask", "interruption", description="For an interrupted call, the number to give with `rerun`."
    )
    repeats: str | None = maybe_at(
        "ask", "repeats", description="The id of the same call, made earlier, that may already have taken effect."
    )
    child_id: str | None = Field(description="The child session, at any depth, that made the call.")
    private: bool = Field(description="If true, end users are never shown the call's arguments.")
    public: bool = Field(description="If true, end users are shown the call, even if it is not theirs to answer.")


class ErrorView(View):
    code: str = one_of(ErrorCode)
    message: str
    retryable: bool = Field(description="True if trying again may succeed with nothing changed.")


class ParkingView(View):
    """Why a send waits for a provider's outage to end, and for how long."""

    error: ErrorView
    model: str
    since: datetime
    retry_at: datetime = Field(description="The send is tried again in its turn, no earlier than this.")
    deadline: datetime = Field(description="If the model has not answered by then, the send fails with `error`.")
    child_id: str | None = Field(description="If it is a child that is parked, that child. The send waits for it.")


class WarningView(View):
    code: str
    message: str


class InputView(View):
    content: list[Json]


class ReplyFileView(View):
    """A file that was attached to a reply, for the user to download."""

    id: str
    session_id: str
    filename: str
    media_type: str
    size: int = Field(description="In bytes.")
    url: str = Field(description="The path to GET, below the service's address, with the same key or token.")


class SendView(View):
    """One input to a session, and all the work that it causes."""

    session_id: str = at("public_session_id")
    index: int
    status: str = one_of(Status)
    stop_reason: str | None = one_of(StopReason)
    source: str = one_of(Source)
    agent: str | None
    agent_version: int | None
    output_text: str = Field(description="The text of its last assistant message.")
    output: Any = Field(description="The reply as a JSON value, if the send has an `output_schema`.")
    files: list[ReplyFileView] = Field(description="The files that its tools and children have attached for the user.")
    pending: list[PendingView]
    error: ErrorView | None
    abort_reason: str | None
    warnings: list[WarningView]
    usage: UsageView
    rounds: int
    superseded: bool = Field(description="True if a later send's `after_send` took it out of the conversation.")
    silent: bool = Field(description="True if it is a wake-up that passed and did nothing else.")
    dismissed: bool = Field(description="True if it failed, and an operator took it off the list of failures.")
    inbox: list[InputView] = Field(description="Its inputs that are not among the messages yet. In events it is empty.")
    metadata: Json = at("options", "metadata")
    created_at: datetime
    started_at: datetime | None
    ended_at: datetime | None
    phase: str | None = one_of(Phase)
    parked: ParkingView | None
    last_progress_at: datetime | None
    worker: str | None


class LineageView(View):
    """How a child session was created, and how it relates to its parent."""

    kind: str = one_of(ChildKind)
    lifecycle: str = one_of(Lifecycle)
    depth: int
    background: bool
    send_index: int = Field(description="The index of the parent's send that created this child.")
    tool_call_id: str = at("call_id")
    node: str | None = Field(description="The child's node path, if it is part of a workflow.")


class HoldView(View):
    """Why a session's unfinished work does not go on."""

    reason: str = Field(description="`restore`: the work came back with a backup, and may have run already.")
    message: str
    since: datetime


class OpenedByView(View):
    """What opened a session: a timer, with the session that has that timer, or else a trigger."""

    session_id: str | None
    timer_id: str | None
    timer_name: str | None
    trigger: str | None = Field(description="The trigger's name. End users get null.")


class SessionView(View):
    """One conversation with an agent."""

    id: str = at("session", "public_id")
    status: Annotated[str, one_of(SessionStatus)] = at("session", "status")
    pending: list[PendingView]
    title: str | None = at("session", "title")
    preview: str | None = at("session", "preview", description="The start of the last message.")
    last_send: SendView | None
    queued: int = at("session", "queued")
    hold: HoldView | None = at("session", "hold")
    usage: UsageView = at("session", "usage")
    agent: str | None = at("session", "agent", description="The agent's name, or null for an inline spec.")
    agent_version: int | None = at(
        "session", "pinned_version", description="The version that the session pins, or null."
    )
    instructions: str | None = at("session", "instructions")
    replace_instructions: bool = at("session", "replace_instructions")
    user: str | None = at("session", "user_id")
    timezone: str | None = at("session", "timezone", description="The IANA name of its time zone. Null means UTC.")
    project: str | None = at("session", "project", description="The project that it works in, or null.")
    metadata: Json = at("session", "metadata")
    remembered_approvals: Annotated[list[str], BeforeValidator(list)] = at("session", "remembered")
    parent: str | None = at("session", "parent")
    lineage: LineageView | None = at("session", "lineage", description="Null unless it is a child or a workflow run.")
    opened_by: OpenedByView | None = at("session", "opened_by", description="Null unless a timer or a trigger did.")
    created_at: datetime = at("session", "created_at")
    last_active_at: datetime = at("session", "active_at")
    last_reply_at: datetime | None = at("session", "last_reply_at", description="When the assistant last replied.")
    unread: int = at(
        "session", "unread", description="How many sends have a reply or a request that the user has not read."
    )
    read_through: int = at("session", "read_through", description="The highest send that was marked as read, or 0.")


class SessionListPageView(PageView[SessionView]):
    event_cursor: str | None = Field(
        description="If the list is of one user, pass this as `after` to stream all that happened since it was read."
    )


class SessionSummaryView(View):
    """The fields of a session that a list of conversations shows."""

    id: str
    agent: str | None
    status: str = one_of(SessionStatus)
    title: str | None
    preview: str | None
    unread: int
    read_through: int
    last_reply_at: datetime | None
    last_active_at: datetime
    created_at: datetime


class ToolCallView(View):
    id: str
    name: str
    arguments: str


class EditView(View):
    """How an approver changed a call's arguments. Both versions are JSON objects, as text."""

    by: str = Field(description="The name of the key that made the edit, or `user:` and the end user's id.")
    before: str = Field(description="The arguments that were put to the approver.")
    after: str = Field(description="The arguments that the result is for.")


class MessageView(View):
    """One stored input, reply or tool result."""

    seq: int
    send_index: int
    round: int
    role: str = one_of(Role)
    source: str = Field(description="For an input, its send's source. Otherwise `model`, `tool` or `hook`.")
    content: list[Json]
    text: str
    reasoning: str | None
    tool_calls: Annotated[list[ToolCallView], BeforeValidator(lambda calls: calls or [])]
    files: Annotated[list[ReplyFileView], BeforeValidator(lambda files: files or [])] = Field(
        description="For a reply, the files that were attached since its send's last reply."
    )
    tool_call_id: str | None
    edit: EditView | None = Field(description="For a tool's result, the approver's edit of the call, if any.")
    outcome: str | None = one_of(Outcome)
    is_error: bool
    partial: bool
    superseded: bool
    created_at: datetime


class MessagePageView(PageView[MessageView]):
    event_cursor: str = Field(description="Pass this as `after` to stream all that happened since this list was read.")


class AgentView(View):
    """One version of an agent."""

    name: str
    version: int
    spec: AgentSpec
    paused: bool
    created_at: datetime
    etag: ETag


class AgentDiffView(View):
    """What storing a spec would change. Both specs have their secrets masked."""

    changes: bool = Field(description="Whether the spec or one of its secrets differs from what is stored.")
    version: int | None = Field(description="The agent's latest version, or null if there is no such agent.")
    before: AgentSpec | None
    after: AgentSpec
    changed_secrets: list[str] = Field(
        description="The fields whose secret would get another value, such as `tools.0.headers.Authorization`."
    )
