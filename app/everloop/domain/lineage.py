"""How a child session relates to its parent: what it was granted, and the signals that pass between the two."""

from dataclasses import dataclass, field
from typing import Any, Literal

from everloop.domain.call import Pending
from everloop.domain.jsontext import Json
from everloop.domain.permissions import Permissions
from everloop.domain.reply_files import ReplyFile
from everloop.domain.reply_limits import NO_LIMITS, ReplyLimits
from everloop.domain.send import NORMAL_ENDINGS, Notice, Parking, Status, StopReason
from everloop.domain.usage import Usage

ChildKind = Literal["agent", "task", "workflow", "tool", "wait"]
"""What a child session runs: a sub-agent, tool calls in the background (`task`), a workflow, or a workflow's
`tool` or `wait` node."""
Lifecycle = Literal["ephemeral", "linked", "detached"]
"""When a child is deleted: once it has finished (`ephemeral`), with its parent (`linked`), or only on request."""

MAX_DEPTH = 3
"""The most levels of sub-agents below a root session. A workflow run does not count as a level."""
SHARED_BUDGETS = ("max_total_tokens", "max_cost")
"""The budgets that a parent splits among its children. Time is not split, since they run at the same time."""
HALT_REASON = "another node of its workflow failed"
"""The reason with which a workflow aborts the leaves that it no longer needs."""


@dataclass(frozen=True, slots=True)
class Grant:
    """The most tools, permissions and budget that a child may have, in any of its sends."""

    agents: list[tuple[int, int]] = field(default_factory=list)
    """The id and version of each agent above the child, from the root down.

    The child's tools come from the first of them. The list is empty under a workflow run that was started through the
    API.
    """
    tools: list[str] | None = None
    """The names of the tools that the child may use. None means all."""
    permissions: Permissions = "auto"
    limits: dict[str, float] = field(default_factory=dict)
    """The child's limits, by their names in the agent spec's `limits`."""
    borrowed: dict[str, float] = field(default_factory=dict)
    """The part of each shared budget that the parent's send has set aside for the child."""
    reply_limits: ReplyLimits = NO_LIMITS
    """The limits that the requests above the child put on the model's replies."""


@dataclass(frozen=True, slots=True)
class Lineage:
    """Where a child session came from. It is stored with the session."""

    kind: ChildKind
    lifecycle: Lifecycle
    ancestors: list[str]
    """The public ids of the sessions above the child, from the root to the parent."""
    home: str
    """The name of the workspace that the child shares with its root."""
    depth: int
    """The number of sub-agent levels between the root and the child, including the child."""
    send_index: int
    """The index of the parent's send that created the child."""
    call_id: str
    """The id of the parent's tool call that created the child."""
    grant: Grant
    background: bool = False
    """Whether the child runs in the background. If so, no call waits for it, and its end wakes the parent."""
    node: str | None = None
    """The path of the child's node, if it is a step of a workflow."""
    deferred: bool = False
    """Whether the child is a task that took over a deferred send's calls. `call_id` is then the first of them."""

    @property
    def is_under_api_workflow(self) -> bool:
        """Whether the root is a workflow run that was started through the API, and not a conversation."""
        return self.ancestors[:1] == [self.home]


@dataclass(frozen=True, slots=True)
class ChildSendState:
    """The state of the send that a parent started in its child."""

    status: Status
    pending: list[Pending]
    stop_reason: StopReason | None
    error: Notice | None
    abort_reason: str | None
    text: str
    output: Any
    last_seq: int = 0
    """The `seq` of the send's last message. The child's log up to there may hold findings that `text` lacks."""
    parked: Parking | None = None
    files: list[ReplyFile] = field(default_factory=list)

    @property
    def has_ended(self) -> bool:
        return self.status in ("completed", "failed", "aborted")

    @property
    def incomplete_reason(self) -> str | None:
        """Why the send ended without finishing its work, or None if it did finish."""
        if self.error:
            return f"it failed with {self.error.code}: {self.error.message}"
        if self.status == "aborted":
            return f"it was aborted: {self.abort_reason}"
        return None if self.stop_reason in NORMAL_ENDINGS else f"it stopped at {self.stop_reason}"


@dataclass(frozen=True, slots=True)
class ChildReport:
    """A child's report to its parent. It is self-contained, since the child may be deleted before it is read."""

    child_key: int
    """The child's internal id. `child_id` is its public id."""
    child_id: str
    agent_id: int
    lineage: Lineage
    title: str | None
    events: list[tuple[str, Json]]
    """The type and data of each event to pass on to the parent's subscribers."""
    news: ChildSendState | None
    """The new state of the child's send, or None if it has not changed."""
    usage: Usage
    """The child's usage since its last report."""
    is_spent: bool = False
    """Whether the child is ephemeral and has nothing left to do, so that it can be deleted."""

    @property
    def tells_of_parking(self) -> bool:
        """Whether the child or one of its descendants has just been parked."""
        return bool(self.news and self.news.parked) or any(type_ == "child.parked" for type_, _ in self.events)


@dataclass(frozen=True, slots=True)
class Signal:
    """A report or an abort that one session stores for another in its own commit, so that neither locks the other."""

    target: int
    """The internal id of the session that is to receive the signal."""
    report: ChildReport | None = None
    abort_reason: str | None = None
