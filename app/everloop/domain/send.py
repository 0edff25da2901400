"""Sends and rounds. A send is one input and all the work that it causes, and a round is one model call in it."""

from dataclasses import dataclass, field, fields, replace
from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from everloop.domain.arrival import Arrival
from everloop.domain.call import Pending
from everloop.domain.clock import now
from everloop.domain.context import Plan
from everloop.domain.errors import RETRYABLE_CODES, ErrorCode, RunErrorCode, SendFailed
from everloop.domain.fields import Seconds, StrictModel, Timestamp
from everloop.domain.jsontext import Json
from everloop.domain.permissions import Permissions
from everloop.domain.prompt import ToolDefinition
from everloop.domain.reply_files import ReplyFile
from everloop.domain.reply_limits import NO_LIMITS, ReplyLimits
from everloop.domain.text import clean
from everloop.domain.usage import Usage

Status = Literal["queued", "running", "waiting", "completed", "failed", "aborted"]
StopReason = Literal[
    "end_turn",
    "passed",
    "deferred",
    "max_rounds",
    "budget",
    "session_budget",
    "length",
    "content_filter",
    "stuck",
    "hook",
]
NORMAL_ENDINGS: tuple[StopReason, ...] = ("end_turn", "passed")
"""The stop reasons of a send that the model ended by itself. Any other means that it was cut short."""
Source = Literal["user", "timer", "task", "event", "parent"]
"""What caused a send: a user, a timer, a background task that ended, the operator's system, or a parent session."""
WAKE_UP_SOURCES: tuple[Source, ...] = ("timer", "task", "event")
Phase = Literal["model", "tools", "children", "parked"]
"""What a running send is busy with. A parked send waits for its provider, and no worker holds it."""
OnOutage = Literal["wait", "fail"]
"""Whether a send is parked during a provider's outage, or fails because its caller cannot wait that long."""
OnBusy = Literal["queue", "reject", "interrupt", "steer"]
"""What to do with a new input when the session already has a send in progress."""


@dataclass(frozen=True, slots=True)
class Notice:
    """An error or a warning."""

    code: str
    message: str

    @classmethod
    def of(cls, failure: SendFailed) -> "Notice":
        return cls(failure.code, clean(failure.message))

    @property
    def retryable(self) -> bool:
        """For an error, whether resuming its send may succeed with nothing changed."""
        return self.code in RETRYABLE_CODES


@dataclass(frozen=True, slots=True)
class Parking:
    """Why a send waits for a provider, and for how long. The times are the database's."""

    error: Notice
    model: str
    since: datetime
    retry_at: datetime
    """The end of the back-off. The send is tried in its turn after that."""
    deadline: datetime
    child_id: str | None = None
    """If the send waits for a parked child, that child. The other fields are then the child's."""


@dataclass(frozen=True, slots=True)
class ForcedCall:
    """A chat client's demand that the reply be a call to one of its own tools."""

    name: str | None = None
    """The tool to call at once. With no name any will do, and the agent's own tools may run first."""


@dataclass(frozen=True, slots=True)
class Options:
    """The settings that a request gave for one send."""

    instructions: str | None = None
    tools: list[str] | None = None
    after_send: int | None = None
    """The index of the send to continue from. The sends after it are superseded."""
    metadata: Json = field(default_factory=dict)
    output_schema: Json | None = None
    permissions: Permissions | None = None
    agents: list[str] | None = None
    """For an end user's send, the agents whose other sessions with that user may be recalled."""
    client_tools: list[ToolDefinition] = field(default_factory=list)
    """Tools that a chat request declared. If the agent has a tool with the same name, the agent's is used."""
    forced_call: ForcedCall | None = None
    client_id: str | None = None
    """The id that a chat client gave to this input."""
    input_hash: str | None = None
    """A hash of the input as the client sent it. It distinguishes a retry from an edit after a hook rewrote the input.
    """
    model: str | None = None
    model_settings: Json | None = None
    replace_instructions: bool = False
    limits: ReplyLimits = NO_LIMITS
    on_outage: OnOutage = "wait"
    restore_files: bool = False
    """Whether the workspace's files go back to how they were before the sends that `after_send` supersedes."""
    force_restore: bool = False
    exclude_tools: list[str] = field(default_factory=list)
    """The tools and tool sets that the send leaves out."""
    unattended: bool = False
    """Whether nobody is there to answer, so that questions and approvals are declined at once."""

    @property
    def all_limits(self) -> ReplyLimits:
        """The limits that the request asked for, directly or through `model_settings`."""
        return self.limits & ReplyLimits.of_settings(self.model_settings or {})

    def inherited(self, **metadata: str) -> "Options":
        """Return the options for a later send that this one causes, which inherits its restrictions."""
        return Options(
            tools=self.tools,
            exclude_tools=self.exclude_tools,
            permissions=self.permissions,
            unattended=self.unattended,
            agents=self.agents,
            limits=self.all_limits.passed_on,
            metadata=dict(metadata),
        )

    def under(self, parent: "Options") -> "Options":
        """Return these options for a send in a child session, with what passes down from its parent's send."""
        return replace(self, metadata=parent.metadata, exclude_tools=parent.exclude_tools, unattended=parent.unattended)

    def excludes(self, tool: str, group: str | None) -> bool:
        """Return whether the send leaves out this tool, by its own name or by its set's."""
        return tool in self.exclude_tools or group in self.exclude_tools

    def continued(self, **metadata: str) -> "Options":
        """Return the options for the wake-up that carries on this send's work, after the send was deferred."""
        return Options(metadata=self.metadata | metadata).filled_from(self, {"metadata"})

    def filled_from(self, earlier: "Options", given: set[str]) -> "Options":
        """Return the options for doing an earlier send again: its own, apart from the fields that are `given`."""
        own = given | {"after_send", "forced_call", "client_id", "input_hash", "on_outage"}
        own |= {"restore_files", "force_restore"}
        return replace(earlier, **{each.name: getattr(self, each.name) for each in fields(self) if each.name in own})

    def are_met_by(self, running: "Options") -> bool:
        """Return whether a send with the `running` options does all that these ask, so that a steer may join it.

        Every field counts unless `_LABELS` lists it, so a new option is never dropped by mistake.
        """
        unset, names = Options(), (each.name for each in fields(self) if each.name not in _LABELS)
        return all(getattr(self, name) in (getattr(unset, name), getattr(running, name)) for name in names)


_LABELS = ("metadata", "client_id", "input_hash", "on_outage")
"""The options that describe an input or its caller, and have no effect on what the model may do."""


@dataclass(frozen=True, slots=True)
class InboxItem:
    """An input that has been accepted but is not in the log yet."""

    content: list[Json]
    source: str
    steer: Options | None = None
    """Set only on a steer. If the send ends before the steer is delivered, it becomes a send with these options."""
    steered_after: int | None = None
    """For a steer, the index of the last send that had been accepted when it arrived."""
    public: bool = False
    """Whether this is a background task's result that end users may see."""
    files: list[ReplyFile] | None = None
    """The files of a background task, which the send gets when this input enters the log."""
    arrival: Arrival | None = None
    """When the input was first accepted. A hook's feedback has none."""


@dataclass(frozen=True, slots=True)
class SendMarks:
    """Facts about a send's hooks and children, stored so that code can change the send without loading its agent."""

    follows_up: bool = False
    """Whether a hook must run after the send ends."""
    screens_results: bool = False
    """Whether hooks must see each tool result before it enters the log."""
    withheld: tuple[str, ...] = ()
    """The names of the tools that a hook removed from the latest round."""
    unfinished_reply: bool = False
    """Whether the latest reply was cut off or called tools, so that it cannot be the send's output."""
    lent: dict[str, float] = field(default_factory=dict)
    """How much of each budget is reserved for unfinished children."""
    borrowers: int = 0
    """How many unfinished children have a share of `lent`."""
    parked_children: tuple[str, ...] = ()
    """The public ids of the parked children that the send waits for."""
    tool_steps: int = 0
    """For a workflow run, how many attempts its `tool` nodes have started."""
    writes_titles: bool = False
    """Whether the send's agent has `titles`."""
    asked: tuple[str, ...] = ()
    """The ids of the latest calls that the user was asked to answer, for the send or its background children."""
    files_in_messages: int = 0
    """How many of the send's files, from the first, its messages carry."""
    is_wait_timed: bool = False
    """Whether `last_progress_at` is when the send began to wait. It is not for a wait that 0.2.0 stored."""


@dataclass(slots=True)
class Send:
    """One input and all the work that it causes. Sends are numbered from 1 within their session."""

    public_session_id: str
    index: int
    source: Source
    agent_id: int
    first_event: int
    """The number of the event from which the send's stream starts."""
    options: Options = field(default_factory=Options)
    inbox: list[InboxItem] = field(default_factory=list)
    """The inputs that are not in the log yet, oldest first."""
    urgent: bool = False
    """Whether the send goes to the front of the queue, as one that interrupted another does."""
    steered_after: int | None = None
    """Set only if the input came as a steer. The send then queues just behind the send with this index."""
    status: Status = "queued"
    agent: str | None = None
    agent_version: int | None = None
    rounds: int = 0
    usage: Usage = Usage()
    pending: list[Pending] = field(default_factory=list)
    ending: StopReason | None = None
    """If set, the send completes for this reason once its calls are closed, unless a steer arrives first."""
    abort_reason: str | None = None
    error: Notice | None = None
    warnings: list[Notice] = field(default_factory=list)
    output_seq: int | None = None
    """The `seq` of the latest assistant message."""
    output_text: str = ""
    output: Any = None
    """The structured output, such as the value parsed by the output schema. Plain text is in `output_text`."""
    files: list[ReplyFile] = field(default_factory=list)
    """The files that were attached for the user. The list is replaced and never changed, since events share it."""
    corrections: int = 0
    """How many times a hook has asked the model to fix its output."""
    marks: SendMarks = field(default_factory=SendMarks)
    settled_event: int | None = None
    """The number of the event that closes the send's stream. It is set while the send is waiting or has ended."""
    first_seq: int | None = None
    last_seq: int | None = None
    """Once the send has started, all messages from `first_seq` to `last_seq` belong to it."""
    superseded_at: int | None = None
    """If an edit removed the send from the conversation, the log's last `seq` at that time."""
    dismissed: bool = False
    """Whether an operator has taken this failed send off the list of failures."""
    quiet: bool = False
    """Whether this is a wake-up that has said and done nothing so far. `domain.silence` has the rules."""
    silent: bool = False
    """Whether the send passed while it was quiet. Only operators see such a send."""
    held_from_feed: bool = False
    """Whether the user's feed lacks the send's events, because the send was quiet at its last commit."""
    reply_event: int | None = None
    """The number of the event of its latest reply, or of its latest request for the user's answer."""
    silent_after: int | None = None
    """For a silent send, the event after which all events up to its last are quiet. A stream skips those at once."""
    phase: Phase | None = None
    parked: Parking | None = None
    """Set from the send's first parking until the model answers, and so also while a worker tries it again."""
    worker: str | None = None
    earlier_seconds: float = 0
    """The time spent running before `running_since`. Time spent waiting does not count."""
    running_since: datetime | None = None
    created_at: datetime = field(default_factory=now)
    started_at: datetime | None = None
    last_progress_at: datetime | None = None
    ended_at: datetime | None = None

    @property
    def has_ended(self) -> bool:
        return self.status in ("completed", "failed", "aborted")

    @property
    def is_wake_up(self) -> bool:
        """Whether a timer, a task or an event started the send, so that nobody asked for a reply."""
        return self.source in WAKE_UP_SOURCES

    @property
    def input_source(self) -> Source:
        """The send's source, or `user` if it is a timer whose text the user wrote."""
        is_by_user = self.source == "timer" and self.options.metadata.get("timer_created_by") == "user"
        return "user" if is_by_user else self.source

    @property
    def queue_position(self) -> tuple[bool, bool, int, int]:
        """The key by which queued sends are sorted: urgent ones first and wake-ups last, each in order of arrival."""
        return not self.urgent, self.is_wake_up, self.steered_after or self.index, self.index

    @property
    def superseded(self) -> bool:
        return self.superseded_at is not None

    @property
    def stop_reason(self) -> StopReason | None:
        return self.ending if self.status == "completed" else None

    @property
    def ended_without_reply(self) -> bool:
        """For a send that is finishing, whether it is a wake-up that passed or was stopped before its reply."""
        return self.is_wake_up and (self.ending == "passed" or self.output_seq != self.last_seq)

    def running_seconds(self) -> float:
        """Return the total time that the send has spent running."""
        return self.earlier_seconds + ((now() - self.running_since).total_seconds() if self.running_since else 0)


@dataclass(frozen=True, slots=True)
class Round:
    """The record of one model call. It holds enough to rebuild the request and check it against `request_hash`."""

    send_index: int
    round: int
    agent_version: int
    renderer_version: int
    model: str
    provider: str
    plan: Plan
    request_hash: str
    usage: Usage
    latency_ms: int
    window: int | None = None
    adjustments: Json | None = None
    error: str | None = None
    """If no whole reply came, an error code or `interrupted`. A later attempt at the round replaces the record."""
    created_at: datetime = field(default_factory=now)

    @property
    def context_fill(self) -> float | None:
        """The fraction of the model's context window that the prompt used, if the window is known."""
        return round(self.usage.input_tokens / self.window, 4) if self.window else None


@dataclass(slots=True, kw_only=True)
class TenantSend(Send):
    """A send in a list that may span tenants."""

    tenant_id: str


class SendFilter(StrictModel):
    all_tenants: bool = Field(False, description="Match the sends of every tenant. Only the admin may.")
    status: Status | None = None
    error_code: Literal[ErrorCode, RunErrorCode] | None = Field(
        None, description="Only sends that failed with this error."
    )
    retryable: bool | None = Field(None, description="Only sends that failed with this value of `error.retryable`.")
    agent: str | None = None
    source: Source | None = None
    since: Timestamp | None = Field(None, description="Only sends created at or after this time.")
    until: Timestamp | None = Field(None, description="Only sends created before this time.")
    parked: bool | None = Field(
        None, description="Only sends that wait for a provider's outage to end, or only others."
    )
    dismissed: bool = Field(False, description="Match the failed sends that were dismissed, in place of all others.")
    stalled_seconds: Seconds | None = Field(
        None, description="Only running sends that have made no progress for this many seconds."
    )
