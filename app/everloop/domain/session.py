"""The session, which is one conversation with an agent."""

import json
from dataclasses import dataclass, field
from datetime import datetime
from hashlib import sha256
from typing import Literal

from pydantic import Field

from everloop.domain.context import ContextHorizon
from everloop.domain.fields import StrictModel
from everloop.domain.hold import Hold
from everloop.domain.jsontext import Json
from everloop.domain.lineage import Lineage
from everloop.domain.usage import Usage

SessionStatus = Literal["idle", "running", "waiting"]


@dataclass(frozen=True, slots=True)
class OpenedBy:
    """The timer that opened a session for one of its runs, or the trigger that opened it for a delivery."""

    session_id: str | None = None
    """The public id of the session that has the timer."""
    timer_id: str | None = None
    timer_name: str | None = None
    trigger: str | None = None


@dataclass(frozen=True, slots=True)
class BeforeWakeUp:
    """How a session stood when a quiet send started. `domain.silence` explains those."""

    last_event: int
    last_seq: int
    horizon: ContextHorizon
    title: str | None = None
    """The title that the send's input gives the session, unless the send ends silent."""


@dataclass(slots=True)
class Session:
    """A session's row in the database. Change it through `SessionState`."""

    id: int
    """The internal key. The API uses `public_id`."""
    tenant_id: str
    public_id: str
    agent_id: int
    agent: str | None
    """The agent's name, or None if its spec was given inline."""
    pinned_version: int | None
    """The agent version that every send uses, or None if each send uses the latest."""
    instructions: str | None
    replace_instructions: bool
    """Whether `instructions` take the place of the agent's. Otherwise they are added after them."""
    user_id: str | None
    metadata: Json
    title: str | None
    preview: str | None
    """The start of the latest input or reply, for lists of sessions."""
    status: SessionStatus
    usage: Usage
    created_at: datetime
    active_at: datetime

    revision: int
    """Incremented by every write. If it is unchanged, the owner's copy of the state is still current."""
    epoch: int
    """Incremented by every claim and eviction. An owner with an older epoch is fenced and cannot commit."""
    worker: str | None
    """The name of the process that owns the session, or None if no process does."""
    pool: str
    """The pool of the current send, or of the next one if none is in progress."""
    owner_commits: int
    """The number of commits by owners. An owner that lost its connection checks it to see if its commit arrived."""
    takeovers: int
    """How many times the session was taken from an unresponsive owner since it last made progress."""

    last_send: int
    """The index of the send that was accepted last."""
    last_started: int
    """The index of the send that was started last."""
    current_send: int | None
    """The index of the send that is running or waiting."""
    queued: int
    """The number of sends that have not started."""
    last_seq: int
    last_event: int
    attempt: int
    """The number of the current draft. Each event that ends a draft increments it."""
    horizon: ContextHorizon
    """How far the log has been shortened for prompts."""
    has_entries: bool
    last_hook_event: int
    remembered: dict[str, str]
    """The approvals that last for the rest of the session and its descendants, each with who gave it."""
    loose_ends: list[int]
    """The indexes of the ended sends whose `send.end` hooks have not run yet."""
    held: bool
    """Whether the session's queue is waiting for its agent to be unpaused."""
    has_children: bool
    has_unknown_outcomes: bool
    """Whether one of the session's own calls has ever had an unknown outcome, so that a later call may repeat it."""
    parent_id: int | None
    root_id: int | None
    """The internal id of the topmost ancestor, or None if the session has no parent."""
    lineage: Lineage | None
    """Where a child session or a workflow run came from. It is None for any other session."""
    reported_usage: Usage | None
    """The part of `usage` that has been reported to the parent."""
    keep_seconds: int | None
    """Set only on a temporary session, which is never listed, and is deleted once it has been idle for this long."""
    restored_at: datetime | None = None
    """When a restore was noticed that brought back unfinished work of this session. None once that is settled."""
    before_wake_up: BeforeWakeUp | None = None
    """Set while the current send is quiet."""
    quiet_after: int | None = None
    """If the latest events are all quiet, the number of the one before them."""
    awaited_sends: list[int] = field(default_factory=list)
    """The indexes of the unfinished sends that a person waits for. `domain.priority` explains them."""
    title_stage: Literal["plain", "requested"] | None = None
    """`plain` if the title is the start of an input, and `requested` once a model has been asked for a better one."""
    last_reply_at: datetime | None = None
    unread: int = 0
    """How many sends have a reply or a request that the user has not read. `domain.unread` keeps this count."""
    read_through: int = 0
    """The highest index of a send that the user has marked as read."""
    read_event: int = 0
    """The number of the event of the last reply that the user has read."""
    timezone: str | None = None
    """The IANA name of the user's time zone. None means UTC."""
    opened_by: OpenedBy | None = None
    project_id: int | None = None
    """The internal id of the project whose files the session works on. The project may have been deleted."""
    project: str | None = None
    """The name of that project."""

    @property
    def hold(self) -> Hold | None:
        """The hold that keeps the session's work from going on, if there is one."""
        return Hold(self.restored_at) if self.restored_at else None

    @property
    def status_for_user(self) -> SessionStatus:
        """The status without the wake-ups that may yet be silent. No event would tell the user that one has ended."""
        is_busy = (self.current_send and not self.before_wake_up) or self.awaited_sends
        return self.status if is_busy else "idle"

    @property
    def queued_for_user(self) -> int:
        """The number of queued sends without the wake-ups, for the same reason."""
        return sum(index != self.current_send for index in self.awaited_sends)

    @property
    def is_listed(self) -> bool:
        """Whether its user's list has the session. One that a timer or a trigger opened needs something to show."""
        return not self.opened_by or bool(self.preview or self.unread or self.read_event)

    @property
    def is_conversation(self) -> bool:
        """Whether the session is neither a child, a workflow run nor temporary."""
        return not self.lineage and self.keep_seconds is None

    @property
    def wants_title(self) -> bool:
        """Whether a model may write the title, because no person has given one and no model has been asked."""
        has_none = self.title is None and self.title_stage is None
        return self.is_conversation and (has_none or self.title_stage == "plain")

    @property
    def workspace_name(self) -> str:
        """The name of the workspace that a root session shares with its descendants. It is never a project's.

        It includes the creation time, since another database on this machine may have a session with the same id.
        """
        return self.lineage.home if self.lineage else f"{self.id}-{self.created_at:%Y%m%d%H%M%S%f}"

    @property
    def parent(self) -> str | None:
        """The public id of the parent session, if there is one."""
        return self.lineage.ancestors[-1] if self.parent_id and self.lineage else None

    def approval_key(self, tool: str, arguments: str | None = None) -> str:
        """Return the key in the root's `remembered` for any call of the tool, or for calls with these arguments."""
        # In a workflow started through the API, each node has its own agent, and two agents' tools may share a name.
        if (lineage := self.lineage) and lineage.is_under_api_workflow:
            tool = f"{lineage.grant.agents[0][0] if lineage.grant.agents else self.agent_id}/{tool}"
        if arguments is None:
            return tool
        return f"{tool} {sha256(json.dumps(json.loads(arguments), sort_keys=True).encode()).hexdigest()[:24]}"

    @property
    def may_have_entries(self) -> bool:
        """Whether any entries could be visible to the session. If not, the query for them can be skipped."""
        return bool(self.has_entries or self.user_id or self.has_children or self.parent_id)


class SessionFilter(StrictModel):
    status: SessionStatus | None = None
    user: str | None = None
    agent: str | None = None
    project: str | None = None
    opened_by: str | None = Field(
        None, description="Only the sessions that this session's timers opened, including those whose run passed."
    )
    unread: bool | None = Field(None, description="Only sessions with unread replies, or only those with none.")
