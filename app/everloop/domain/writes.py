"""The changes to a session that one commit stores."""

from dataclasses import dataclass, field
from datetime import datetime

from everloop.domain.call import Call
from everloop.domain.charge import Charge
from everloop.domain.context import Fold, Projection, WorkingSet
from everloop.domain.event import Event
from everloop.domain.file import Upload
from everloop.domain.hook import HookEvent
from everloop.domain.jsontext import Json
from everloop.domain.lineage import Signal
from everloop.domain.message import Message
from everloop.domain.send import Round, Send
from everloop.domain.user_events import FeedEntry


@dataclass(slots=True)
class PendingWrites:
    """The rows for one commit, with the facts that metrics and other observers need about it."""

    sends: dict[int, Send] = field(default_factory=dict)
    calls: dict[str, Call] = field(default_factory=dict)
    messages: list[Message] = field(default_factory=list)
    files: list[Upload] = field(default_factory=list)
    revealed_files: list[str] = field(default_factory=list)
    """The ids of stored files that are no longer hidden, because a send has got them from a child."""
    rounds: list[Round] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    projections: dict[int, Projection] = field(default_factory=dict)
    folds: list[Fold] = field(default_factory=list)
    prompt_texts: dict[str, str] = field(default_factory=dict)
    """Prompt texts to store, by hash."""
    working_set: WorkingSet | None = None
    hook_events: list[HookEvent] = field(default_factory=list)
    signals: list[Signal] = field(default_factory=list)
    child_aborts: list[Json] = field(default_factory=list)
    """Requests to abort children. Each has the `send` that made them, a `reason`, and a `background` flag.

    Background children are aborted only if the flag is set.
    """
    charges: list[Charge] = field(default_factory=list)
    childrens_cost: float = 0
    """The cost of children that ran as another agent. Their own commits have already charged the tenant."""
    agent_id: int | None = None
    """The agent whose daily cost `childrens_cost` is added to."""
    title_request: int | None = None
    """The index of the send from which a model is to write the session's title."""
    feed_entries: list[FeedEntry] = field(default_factory=list)
    edits_summary: bool = False
    """Whether something in the session's `SessionSummary` has changed with no event."""
    lists_session: bool = False
    """Whether a session that a timer opened enters its user's list with this commit."""
    former_agent: str | None = None
    """If the session's agent has changed, the name of the one before."""
    renews_lease: bool = False
    has_user_input: bool = False
    """Whether a user's input arrived, which cancels the timers that have `cancel_on_user_input`."""
    delay_seconds: float = 0
    """How long workers should wait before they claim the session, even though it has work."""
    is_imported: bool = False
    """Whether the sends were imported or forked. Observers and webhooks are not notified of such sends."""
    took_over: bool = False
    """Whether this commit takes the session from an owner whose lease expired."""
    timer_lag: float | None = None
    """If a timer fired, how many seconds late it was."""
    ran_since: dict[int, datetime | None] = field(default_factory=dict)
    """When the send last started or resumed, by the number of each event that ends it, parks it or makes it wait."""
