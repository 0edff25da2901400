"""Every way in which a session can change, as methods on its in-memory state.

Each method changes the state and records the resulting rows and events in `writes`. Nothing is stored until
`store.state.commit` writes them all in one statement.

A session's owner is the one process that may run it, for as long as it renews its lease. A former owner is fenced,
which means that its commits are refused. A send's inbox holds the inputs that are not in the log yet, and a steer is an
input that joins the current send instead of starting a new one.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import islice
from typing import Any

from everloop.domain import attaching, jsontext, outcomes, silence, unattended, unread
from everloop.domain.arrival import Arrival
from everloop.domain.call import EXPIRED_RESULTS, Call, CallDecision, CallState, Pending, PendingKind, Result
from everloop.domain.charge import Charge
from everloop.domain.clock import now
from everloop.domain.content import text_of, text_parts
from everloop.domain.context import Fold
from everloop.domain.event import STREAM_ENDING_EVENTS, Event
from everloop.domain.file import Upload, inline_upload
from everloop.domain.hold import refuse_if_held
from everloop.domain.hook import HookEvent
from everloop.domain.jsontext import Json
from everloop.domain.lineage import SHARED_BUDGETS
from everloop.domain.message import Message
from everloop.domain.permissions import Ask
from everloop.domain.priority import set_lane
from everloop.domain.reply_files import with_labels
from everloop.domain.reply_limits import ReplyLimits
from everloop.domain.send import (
    InboxItem,
    Notice,
    OnOutage,
    Options,
    Parking,
    Round,
    Send,
    SendMarks,
    Source,
    Status,
    StopReason,
)
from everloop.domain.session import Session
from everloop.domain.text import shorten
from everloop.domain.usage import Usage
from everloop.domain.writes import PendingWrites

TITLE_LENGTH = 80
PREVIEW_LENGTH = 160
MAX_RELAYED_CALLS = 20


@dataclass(slots=True)
class SessionState:
    """A session with its current send and open tool calls, and the changes that are not stored yet."""

    session: Session
    send: Send | None = None
    """The send that is running or waiting, if there is one."""
    calls: dict[str, Call] = field(default_factory=dict)
    """The send's unfinished tool calls by id, in the order that the model made them."""
    writes: PendingWrites = field(default_factory=PendingWrites)
    latest_versions: dict[int, int] = field(default_factory=dict)
    """The agent's latest version by its id, if the query that locked the session read it too.

    Starting a send then needs no query for it. This is empty if the agent is paused.
    """
    last_appended: list[Message] = field(default_factory=list)
    """The messages that the last commit appended, kept so that a run that starts next need not read them back."""
    may_be_restored: bool = False
    """Whether the database has yet to be checked for a restore. Work is then left to a worker, which waits for that."""
    was_listed: bool = field(init=False)
    """Whether the session was in its user's list as of the last commit."""

    def __post_init__(self) -> None:
        self.was_listed = self.session.is_listed

    @property
    def current(self) -> Send:
        """The current send, for code that knows there is one."""
        assert self.send is not None
        return self.send

    @property
    def pending(self) -> list[Pending]:
        """The calls that wait for a person or a client: the session's own, then some of its children's.

        At most `MAX_RELAYED_CALLS` of the children's are listed, because the list is stored often.
        """
        own = [
            Pending(c.id, c.kind, c.name, c.arguments, c.ask, private=c.private, public=c.public)
            for c in self.calls.values()
            if c.kind
        ]
        relayed = (each for call in self.calls.values() for listed in call.relayed.values() for each in listed)
        return [*own, *islice(relayed, MAX_RELAYED_CALLS)]

    @property
    def next_expiry(self) -> datetime | None:
        """The earliest time at which a pending call expires, if any does. A hold puts that off."""
        if self.session.hold:
            return None
        asks = (call.ask for call in self.calls.values() if call.kind in EXPIRED_RESULTS and call.ask)
        return min((ask.expires_at for ask in asks if ask.expires_at), default=None)

    def take_writes(self) -> PendingWrites:
        """Update the derived fields, such as the session's status. Return the unstored changes, and start a new set."""
        session, send = self.session, self.send
        if send and send.status == "waiting":
            session.status = "waiting"
        else:
            session.status = "running" if send or session.queued else "idle"
        if (
            send
            and send.status == "running"
            and send.phase != "parked"
            and (self.writes.renews_lease or send.worker != session.worker or not send.phase)
        ):
            send.worker, send.last_progress_at = session.worker, now()
            send.phase = "tools" if self.calls else "model"
            if any(call.state == "awaiting" for call in self.calls.values()):
                send.phase = "children"
            self._mark_changed(send)
        writes, self.writes = self.writes, PendingWrites()
        writes.lists_session = session.is_listed and not self.was_listed
        self.last_appended, self.was_listed = writes.messages, session.is_listed
        return writes

    # Ownership

    def claim(self, worker: str) -> None:
        """Make `worker` the session's owner, evicting the previous owner if there is one."""
        if self.session.worker:
            self.evict_owner("takeover")
            self.session.takeovers += 1
            self.writes.took_over = True
        self.session.epoch += 1
        self.session.worker = worker
        self.writes.renews_lease = True

    def evict_owner(self, reason: str) -> None:
        """Remove and fence the session's owner. Its draft is lost, so subscribers are told to discard it."""
        if self.send and not self.calls:
            self.reset_draft(reason)
        self.session.epoch += 1
        self.session.worker = None

    def renew_lease(self) -> None:
        """Make the next commit extend the owner's lease, and count that commit in `Session.owner_commits`."""
        self.session.owner_commits += 1
        self.writes.renews_lease = True

    def release(self) -> None:
        """Give up ownership of the session."""
        self.session.worker = None

    # Input

    def accept(self, first_input: InboxItem, source: Source, options: Options, urgent: bool = False) -> Send:
        """Create a send for an input and give it the next index. The caller must then `queue` or `start` it."""
        session = self.session
        session.last_send += 1
        send = Send(session.public_id, session.last_send, source, session.agent_id, session.last_event + 1, options)
        send.inbox, send.urgent, send.agent = [self._with_arrival(first_input)], urgent, session.agent
        send.quiet = source in silence.QUIET_SOURCES
        session.active_at = session.active_at if send.quiet else now()
        session.queued += 1
        if source == "user":
            set_lane(session, send, "live")
        return self._mark_changed(send)

    def queue(self, send: Send) -> None:
        """Emit the event that says an accepted send is waiting for its turn."""
        self._emit_send_event("send.queued", send)

    def make_urgent(self, queued: Send) -> None:
        """Move a queued send ahead of those that are not urgent."""
        self._mark_changed(queued).urgent = True

    def steer(self, steer: InboxItem) -> None:
        """Add an input to the current send's inbox. It enters the log when no tool call is open."""
        steer = self._with_arrival(steer) if steer.steer else steer
        self._mark_changed(self.current).inbox.append(replace(steer, steered_after=self.session.last_send))
        set_lane(self.session, self.current, "live")
        if steer.source != "hook":
            self._end_quiet()

    def requeue_steers(self, send: Send) -> list[Send]:
        """Turn the steers that are still in a send's inbox into queued sends. Return those, in order of arrival."""
        queued = []
        for item in send.inbox:
            if item.steer:
                requeued = self.accept(InboxItem(item.content, item.source, arrival=item.arrival), "user", item.steer)
                requeued.steered_after = item.steered_after
                self.queue(requeued)
                queued.append(requeued)
        self._mark_changed(send).inbox = [item for item in send.inbox if not item.steer]
        return queued

    def start(self, send: Send, agent_version: int, warnings: list[Notice], marks: SendMarks) -> None:
        """Take a send off the queue and make it the current one."""
        session = self.session
        session.queued -= 1
        session.last_started = send.index
        send.agent_id, send.agent, send.agent_version = session.agent_id, session.agent, agent_version
        send.started_at, send.warnings, send.marks = now(), warnings, marks
        send.first_seq, send.last_seq = session.last_seq + 1, session.last_seq
        silence.begin(session, send)
        self._set_running(send, "send.started")

    def deliver_input(self, content: list[Json], is_stopped: bool = False, with_time: bool = True) -> None:
        """Move the oldest input from the inbox to the log. `content` is the input after hooks have changed it.

        `with_time` says whether prompts show when it arrived. That is settled here, so that it never changes.
        """
        send = self._mark_changed(self.current)
        send.ending = None
        item = send.inbox.pop(0)
        if item.files:
            is_intact = not is_stopped and text_of(item.content) in text_of(content)
            labels = attaching.attach(send, self.writes, item.files, None if is_intact else attaching.CHANGED_BY_HOOK)
            content = content + text_parts("".join(f"\n{label}" for label in labels))
        message = replace(Message.of_input(content, item.source), public=item.public)
        message.arrival = item.arrival if with_time else None
        self._append_message(message, send.rounds + 1)

    def _with_arrival(self, item: InboxItem) -> InboxItem:
        return item if item.arrival else replace(item, arrival=Arrival(now(), self.session.timezone))

    # Rounds

    def record_reply(self, reply: Message | None, record: Round | None, ending: StopReason | None) -> None:
        """Count a round, append the model's reply, and open a planned call for each tool call in it.

        `reply` is None if the reply was empty, and `record` is None if there is no finished model call to record. With
        `ending`, the send completes for that reason once its calls are closed.
        """
        self.unpark()
        send = self._mark_changed(self.current)
        send.rounds += 1
        send.ending = ending
        if record:
            self.writes.rounds.append(record)
        if reply:
            self._append_message(attaching.as_reply(send, reply), send.rounds)
            for position, call in enumerate(reply.tool_calls or ()):
                planned = Call(call.id, send.index, position, call.name, call.arguments, private=call.private)
                planned.public = call.public
                self.calls[call.id] = self.writes.calls[call.id] = planned

    def record_unanswered(self, record: Round, texts: dict[str, str]) -> None:
        """Keep what is needed to rebuild a prompt that got no whole reply."""
        self.writes.rounds.append(record)
        self.writes.prompt_texts |= texts

    def reset_draft(self, reason: str, draft: Message | None = None) -> None:
        """Tell subscribers to discard what has been streamed in this round. `draft` is that, if it is known."""
        if draft is None or silence.is_broken_by(draft, self.current):
            self._end_quiet()
        self.session.attempt += 1
        self._emit("draft.reset", self.current.index, {"reason": reason})

    def set_call_state(self, call_id: str, state: CallState, kind: PendingKind | None = None) -> Call:
        """Set an open call's state, mark it to be stored, and return it."""
        call = self.writes.calls[call_id] = self.calls[call_id]
        call.state, call.kind = state, kind
        return call

    def apply_call_decision(self, call_id: str, decision: CallDecision) -> None:
        """Apply the hooks' decision to a planned call, which becomes ready or pending."""
        call = self.set_call_state(call_id, "pending" if decision.pending_kind else "ready", decision.pending_kind)
        call.arguments, call.read_only, call.ask = decision.arguments, decision.read_only, decision.ask
        call.approved_by, call.delegate = decision.approved_by, decision.delegate
        call.fingerprint, call.key = decision.fingerprint, call.key or decision.key
        call.edit = decision.edit
        self._decline_if_unattended(call)

    def interrupt_call(self, call_id: str) -> None:
        """Make a call wait for a person to say whether it runs again."""
        call = self.set_call_state(call_id, "pending", "interrupted")
        before = call.ask or Ask()
        call.ask = Ask(preview=before.preview, interruption=(before.interruption or 0) + 1, repeats=before.repeats)
        self._decline_if_unattended(call)

    def _decline_if_unattended(self, call: Call) -> None:
        if self.current.options.unattended and (refusal := unattended.refusal(call)):
            self.answer_call(call.id, refusal)

    def note_outcome(self, call_id: str, result: Result) -> None:
        """Store what a result says about a call's effect. Pass the result as it was before any hook changed it.

        An ordinary error says nothing about an earlier attempt under the same key, so it changes nothing.
        """
        call = self.calls[call_id]
        own_key = outcomes.visible_id(self.session, call)
        if result.outcome_unknown and call.has_run_here and not call.read_only:
            # A call that 0.2.0 started has no fingerprint or key yet.
            call.fingerprint = call.fingerprint or outcomes.fingerprint(
                self.session, call.name, jsontext.parse(call.arguments)
            )
            call.key, call.outcome = call.key or own_key, "unknown"
        elif not result.is_error and (call.outcome or call.key not in (None, own_key)):
            call.outcome = "known"
        else:
            return
        self.writes.calls[call_id], self.session.has_unknown_outcomes = call, True

    def await_child(self, call_id: str) -> None:
        """Start a call whose work a child session does, and leave it waiting for that child."""
        self.start_calls([call_id])
        self.set_call_state(call_id, "awaiting")

    def answer_call(self, call_id: str, result: Result) -> None:
        """Give a call a result that did not come from running it here, such as a child's.

        The owner appends the result to the log later, so that hooks see it.
        """
        call = self.set_call_state(call_id, "planned")
        call.answer, call.relayed = result, {}

    def start_calls(self, call_ids: Iterable[str]) -> None:
        """Mark calls as started. This is committed before they run, so that a crash during one can be detected."""
        for call_id in call_ids:
            call = self.set_call_state(call_id, "started")
            call.attempts += 1
            if not call.read_only:
                self._end_quiet()
            call.key = call.key or outcomes.new_key(self.session, call)
            data = {"tool_call_id": call.id, "name": call.name, "public": call.public}
            self._emit("tool.started", call.send_index, data)

    def record_result(self, call_id: str, result: Result, uploads: Sequence[Upload] = ()) -> None:
        """Close a call and append its result to the log. `uploads` has the bytes of the files that its tool made."""
        call = self.set_call_state(call_id, "done")
        if result.files:
            refused = attaching.PRIVATE_TOOL if call.private else result.files_refused
            labels = attaching.attach(self.current, self.writes, result.files, refused, uploads)
            result = replace(result, text=with_labels(result.text, labels))
        call.arguments, call.answer, call.ask, call.relayed = "", None, None, {}
        if not call.outcome:
            call.fingerprint = call.key = None
        del self.calls[call_id]
        message = Message(
            "tool", "tool", result.text, tool_call_id=call_id, is_error=result.is_error, private=call.private
        )
        message.public, message.edit, call.edit = call.shows(result), call.edit, None
        message.outcome = result.shown_outcome
        if result.parts:
            images = (self._store_as_upload(part, hidden=not message.public) for part in result.parts)
            message.parts = [*text_parts(result.text), *images]
        self._append_message(message, self.current.rounds)
        if result.ends_send:
            self._mark_changed(self.current).ending = "passed"

    def set_output(self, output: Any) -> None:
        """Give the current send an output before it ends, which it keeps even if it fails or is aborted."""
        self._mark_changed(self.current).output = output

    def stop(self, reason: StopReason) -> None:
        """Close the open calls, and make the send complete without another round."""
        self._close_open_calls(f"<stopped: {reason}>")
        self._mark_changed(self.current).ending = reason

    # Context

    def update_horizon(self, **changes: Any) -> None:
        """Set the given fields of the session's `ContextHorizon`."""
        horizon = self.session.horizon
        if any(getattr(horizon, name) != value for name, value in changes.items()):
            self.session.horizon = replace(horizon, **changes)

    def record_fold(self, fold: Fold) -> None:
        """Store a fold and use it for the following prompts."""
        self.update_horizon(fold=fold.number, last_fold=fold.number)
        self.writes.folds.append(fold)
        self.emit_event("context.folded", {"through_send": fold.last_send, "strategy": fold.strategy})

    def charge(self, charge: Charge) -> None:
        """Add a model call to the ledger, to the session's usage, and to its send's if that is still current."""
        self.writes.charges.append(charge)
        self.session.usage += charge
        if self.send and self.send.index == charge.send_index:
            self._mark_changed(self.send).usage += charge

    def warn(self, warning: Notice) -> None:
        """Add a warning to the current send, unless it already has the same one."""
        send = self._mark_changed(self.current)
        send.warnings = list(dict.fromkeys([*send.warnings, warning]))

    def add_feedback(self, feedback: InboxItem, is_correction: bool) -> None:
        """Give the model feedback as a steer. With `is_correction`, count it as a request to fix the output."""
        self.steer(feedback)
        self.current.corrections += is_correction

    def add_child_usage(self, send: Send | None, usage: Usage, paid_by_another_agent: bool) -> None:
        """Add a child's usage to this session and to `send`, which created the child and may have ended.

        If the child ran as another agent, its cost is also added to this agent's daily cost.
        """
        self.session.usage += usage
        if send:
            self._mark_changed(send).usage += usage
        if paid_by_another_agent:
            self.writes.childrens_cost += usage.cost or 0
            self.writes.agent_id = send.agent_id if send else self.session.agent_id

    def reserve_budget(self, send: Send, limits: dict[str, float], sign: int = 1) -> None:
        """Reserve part of the send's budgets for a child. With a `sign` of -1, release the reservation."""
        if shares := {name: limits[name] for name in SHARED_BUDGETS if name in limits}:
            lent, count = send.marks.lent, send.marks.borrowers + sign
            lent = lent | {name: lent.get(name, 0) + sign * share for name, share in shares.items()}
            self._mark_changed(send).marks = replace(
                send.marks, lent=lent if count > 0 else {}, borrowers=max(count, 0)
            )

    def update_marks(self, **changes: Any) -> None:
        """Set the given fields of the current send's `SendMarks`."""
        send = self.current
        if any(getattr(send.marks, name) != value for name, value in changes.items()):
            self._mark_changed(send).marks = replace(send.marks, **changes)

    def record_hook_event(self, event: HookEvent) -> None:
        """Number and store an audit record of what a hook did."""
        self.session.last_hook_event += 1
        self.writes.hook_events.append(replace(event, number=self.session.last_hook_event))

    def emit_event(self, type_: str, data: Json) -> None:
        """Emit an event that belongs to the most recently started send."""
        self._emit(type_, self.session.last_started, data)

    def set_options(self, send: Send, options: Options) -> None:
        """Change a send's options, from its next model call."""
        self._mark_changed(send).options = options

    def add_limits(self, send: Send, limits: ReplyLimits) -> None:
        """Hold the rest of a send to these limits too."""
        self._mark_changed(send).options = replace(send.options, limits=send.options.limits & limits)

    @contextmanager
    def restoring_send(self, send: Send, calls: Iterable[Call] = ()) -> Iterator[None]:
        """Add a send from an import or a fork, with the events that it would have had if it had run here.

        The block adds its messages with `restore_message`, and may store the pending writes as it goes.
        A send that had ended, or was waiting for a person, keeps its status. Any other send is aborted.
        """
        session, original = self.session, copy(send)
        self.writes.is_imported = True
        session.last_send, session.active_at = max(session.last_send, send.index), now()
        session.read_through = session.read_through if session.unread else session.last_send
        send.public_session_id, send.first_event, send.silent = session.public_id, session.last_event + 1, False
        if not send.started_at:
            send.status, send.abort_reason = "aborted", send.abort_reason or "imported"
            self._emit_send_event("send.aborted", send)
            yield
            return
        session.last_started = send.index
        send.first_seq, send.last_seq = session.last_seq + 1, session.last_seq
        send.ending, send.error, send.ended_at, send.usage, send.rounds = None, None, None, Usage(), 0
        send.output, send.quiet = None, original.silent and send.source in silence.QUIET_SOURCES
        send.files = []
        self._set_running(send, "send.started")
        yield
        send.ending, send.error, send.usage, send.rounds = (
            original.ending,
            original.error,
            original.usage,
            original.rounds,
        )
        send.output, send.files = original.output, attaching.in_session(original.files, session.public_id)
        self.calls = {call.id: call for call in calls}
        self.writes.calls |= self.calls
        for call in self.calls.values():
            call.fingerprint = call.fingerprint and outcomes.moved_to(session, call.fingerprint)
            session.has_unknown_outcomes |= bool(call.outcome)
        if original.status == "waiting" and not any(call.state == "awaiting" for call in self.calls.values()):
            self.wait_for_answers()
        elif original.has_ended:
            self._end(original.status, original.ended_at)
        else:
            self.request_abort("imported")
            self.abort()

    def restore_message(self, message: Message) -> None:
        """Append a message of the send that is being restored. It keeps its `seq` if it has one."""
        self.session.last_seq = max(self.session.last_seq, message.seq - 1)
        message.files = message.files and attaching.in_session(message.files, self.session.public_id)
        self._append_message(message, message.round)

    def restore_unknown_outcomes(self, unknown_outcomes: Iterable[outcomes.UnknownOutcome]) -> None:
        """Add the unknown outcomes of an import or a fork, before its sends, so that a repeat waits here too."""
        for unknown in unknown_outcomes:
            call = Call(unknown.tool_call_id, 0, 0, unknown.name, "", "done", key=unknown.key, outcome="unknown")
            call.fingerprint = outcomes.moved_to(self.session, unknown.fingerprint)
            self.writes.calls[call.id], self.session.has_unknown_outcomes = call, True

    # Outages

    def park(self, parking: Parking, delay_seconds: float) -> None:
        """Stop the current send's clock while it waits for its provider, or for a child that does."""
        send = self.current
        # The chat adapters forward this event, which is how their users hear of the wait.
        retry = {"reason": parking.error.code, "model": parking.model, "delay_seconds": round(delay_seconds, 2)}
        self._emit("model.retrying", send.index, retry)
        self.writes.ran_since[self.session.last_event + 1] = send.running_since
        # Failed tries must not use up `max_seconds`, or a long outage would complete the send with no reply.
        if not send.parked:
            send.earlier_seconds = send.running_seconds()
        send.running_since, send.parked = None, parking
        set_lane(self.session, send, "background")
        if not parking.child_id:
            send.phase, send.worker, send.last_progress_at = "parked", None, now()
        self._emit_send_event("send.parked", send)

    def try_parked(self) -> None:
        """Make the parked send due for a worker."""
        send = self._mark_changed(self.current)
        send.phase = "model"
        send.running_since = send.last_progress_at = now()

    def end_backoff(self) -> None:
        """Let the parked send be tried as soon as its turn comes."""
        if parking := (send := self.current).parked:
            self._mark_changed(send).parked = replace(parking, retry_at=parking.since)

    def unpark(self) -> None:
        """If the current send was parked, record that it no longer waits for a provider."""
        if (send := self.current).parked:
            send.parked, send.marks = None, replace(send.marks, parked_children=())
            if send.status == "running":
                send.running_since = send.running_since or now()
            self._emit_send_event("send.unparked", send)

    def set_on_outage(self, send: Send, on_outage: OnOutage) -> None:
        """Record whether the caller who now continues a send can wait. A child leaves that to its parent."""
        if send.source != "parent":
            self._mark_changed(send).options = replace(send.options, on_outage=on_outage)

    def fail_queued(self, queued: Send, error: Notice) -> None:
        """Fail a send that never started. Its input stays in its inbox, out of the conversation."""
        self.session.queued -= 1
        queued.error, queued.ended_at = error, now()
        self._settle(queued, "failed")

    # Waiting and ending

    def wait_for_answers(self) -> None:
        """Make the current send wait for answers to its pending calls."""
        send = self.current
        send.pending, send.last_progress_at = self.pending, now()
        self.update_marks(is_wait_timed=True)
        self._settle(send, "waiting")
        self.count_requests(send, send.pending)

    def count_requests(self, send: Send, pending: list[Pending]) -> None:
        """Make the send unread if one of these calls asks its user something new."""
        if new := unread.new_requests(send, pending):
            send.marks = replace(send.marks, asked=(*send.marks.asked, *new)[-unread.REMEMBERED_REQUESTS :])
            self._count_reply(send)

    def _count_reply(self, send: Send) -> None:
        """Make the send unread, because the last event is for its user. History that is imported has been read."""
        if not self.writes.is_imported:
            unread.count_reply(self.session, self._mark_changed(send))

    def keep_waiting(self) -> None:
        """Go on waiting, now that the pending calls have changed.

        Listing hundreds of calls again after each answer would make the events grow with the square of their number.
        So a long list is repeated only each time that it halves, and the events in between name the answered calls.
        """
        send, pending = self.current, self.pending
        before, left = ({call.tool_call_id: call for call in calls} for calls in (send.pending, pending))
        only_shrank = len(left) < len(before) and all(before.get(id_) == call for id_, call in left.items())
        has_halved = (len(left) - 1).bit_length() < (len(before) - 1).bit_length()
        if send.status != "waiting" or len(left) <= MAX_RELAYED_CALLS or has_halved or not only_shrank:
            return self.wait_for_answers()
        self._mark_changed(send).pending = pending
        for id_ in (id_ for id_ in before if id_ not in left):
            self._emit("call.answered", send.index, {"tool_call_id": id_})

    def resume(self, send: Send) -> None:
        """Set a waiting or failed send running again. Raise `Conflict` if the session is on hold."""
        refuse_if_held(self.session.hold)
        if send.error and send.error.code == "invalid_output" and send.ending:
            # This makes a truncated reply count as ordinary invalid output, so the model is asked again.
            send.ending = "end_turn"
        send.pending, send.error, send.ended_at, send.corrections = [], None, None, 0
        send.dismissed = False
        self._set_running(send, "send.resumed")

    def dismiss(self, failed: Send) -> None:
        """Take a failed send off the list of failures. It can still be resumed."""
        self._mark_changed(failed).dismissed = True

    def complete(self, output: Any = None) -> None:
        """End the current send as completed."""
        self.current.output = output
        self._append_remaining_files()
        self._end("completed")

    def fail(self, error: Notice) -> None:
        """Close the open calls, and end the current send as failed."""
        self._close_open_calls(f"<failed: {error.code}>")
        self.current.error = error
        self._end("failed")

    def evict_and_fail(self, error: Notice) -> None:
        """Evict the owner, and fail the running send, or abort it if that was requested.

        If no send is running, the owner was running `send.end` hooks, and those that remain are given up.
        """
        self.evict_owner("failed")
        if self.send and self.send.abort_reason:
            self.abort()
        elif self.send and self.send.status == "running":
            self.fail(error)
        else:
            self.session.loose_ends = []
        self.session.takeovers = 0

    def record_end_hooks_done(self, index: int) -> None:
        """Record that the `send.end` hooks of the send with this index have run."""
        self.session.loose_ends = [other for other in self.session.loose_ends if other != index]

    def request_abort(self, reason: str) -> None:
        """Record that the current send should be aborted. `next_step` then returns `Abort`."""
        send = self._mark_changed(self.current)
        send.abort_reason = send.abort_reason or reason

    def abort(self, draft: Message | None = None) -> None:
        """End the current send as aborted, and abort its children. `draft` is the partial reply to keep."""
        send = self.current
        if draft:
            self._append_message(attaching.as_reply(send, draft), send.rounds + 1)
        self._close_open_calls(f"<aborted: {send.abort_reason}>")
        self.stop_children(f"its parent was aborted: {send.abort_reason}", background=True)
        self._append_remaining_files()
        self._end("aborted")

    def abort_queued(self, queued: Send, reason: str) -> None:
        """Abort a send that never started. Its input stays in its inbox, out of the conversation."""
        self.session.queued -= 1
        queued.abort_reason, queued.ended_at = reason, now()
        self._settle(queued, "aborted")

    def stop_children(self, reason: str, background: bool, of_send: int | None = None) -> None:
        """Abort the children that a send waits for, by default the current one. With `background`, abort all it has."""
        if self.session.has_children:
            index = of_send or self.current.index
            self.writes.child_aborts.append({"send": index, "reason": reason, "background": background})

    def _set_running(self, send: Send, event: str) -> None:
        self.send, self.session.current_send = send, send.index
        self.session.takeovers = 0
        send.status, send.settled_event = "running", None
        send.running_since = send.last_progress_at = now()
        self._emit_send_event(event, send)

    def _end(self, status: Status, time: datetime | None = None) -> None:
        send = self.current
        send.pending, send.ended_at = [], time or now()
        if send.parked:
            send.parked, send.marks = None, replace(send.marks, parked_children=())
        self.send = self.session.current_send = None
        if send.marks.follows_up:
            self.session.loose_ends = [*self.session.loose_ends, send.index]
        self.requeue_steers(send)
        self._settle(send, status)

    def _settle(self, send: Send, status: Status) -> None:
        """Stop the send's clock, and emit the event that says it is waiting or has ended."""
        self.writes.ran_since[self.session.last_event + 1] = send.running_since
        send.earlier_seconds, send.running_since = send.running_seconds(), None
        send.status, send.phase, send.worker = status, None, None
        if send.quiet:
            silence.settle(self.session, send)
        else:
            self.session.active_at = now()
        if send.has_ended:
            set_lane(self.session, send, "background")
        if status == "aborted" and not (self.send or self.session.queued):
            # No send is left to hold.
            self.session.restored_at = None
        self._emit_send_event(f"send.{status}", send)
        has_text = send.reply_event and (send.source == "user" or send.output_text)
        if send.marks.writes_titles and has_text and self.session.wants_title:
            self.session.title_stage, self.writes.title_request = "requested", send.index

    def _close_open_calls(self, label: str) -> None:
        """Give every open call a result: its answer if that can be used, or else an error that starts with `label`."""
        if not self.current.abort_reason and any(call.state == "awaiting" for call in self.calls.values()):
            self.stop_children("its parent stopped", background=False)
        for call in list(self.calls.values()):
            if not (result := call.answer):
                self.note_outcome(call.id, result := call.missing_result(label))
            elif self.current.marks.screens_results:
                result = Result.error(f"{label} Its result came, and was not used.", result.shown_outcome)
            self.record_result(call.id, result)

    def _append_remaining_files(self) -> None:
        """Give a message to the files that no reply has carried. A child's files get theirs in its root."""
        if not self.session.lineage and (files := attaching.files_without_message(self.current)):
            self._append_message(Message("assistant", "model", "", files=files), self.current.rounds + 1)

    def _store_as_upload(self, part: Json, hidden: bool) -> Json:
        """Store the part's bytes as a file of the session, which keeps them out of lists and events."""
        if not (upload := inline_upload(part)):
            return part
        self.writes.files.append(upload := replace(upload, filename=upload.media_type.replace("/", "."), hidden=hidden))
        return upload.as_reference()

    def _append_message(self, message: Message, round_: int) -> None:
        session, send = self.session, self._mark_changed(self.current)
        session.last_seq = send.last_seq = session.last_seq + 1
        session.takeovers = 0
        is_from_user = message.source in ("user", "parent")
        message = replace(message, seq=session.last_seq, send_index=send.index, round=round_)
        if silence.is_broken_by(message, send):
            self._end_quiet()
        # End users see the title, so it must not come from a hidden input such as a timer's.
        if message.role == "user" and session.title is None and (is_from_user or not session.user_id):
            silence.set_title(session, shorten(message.text, TITLE_LENGTH) or None)
            session.title_stage = session.title_stage or "plain"
        if message.text and not send.quiet and (message.role == "assistant" or is_from_user):
            session.preview = shorten(message.text, PREVIEW_LENGTH)
        if message.role == "assistant":
            session.attempt += 1
            if not message.only_carries_files:
                send.output_seq, send.output_text = message.seq, message.text
        if message.files:
            self.update_marks(files_in_messages=send.marks.files_in_messages + len(message.files))
        self.writes.messages.append(message)
        self._emit("message.created", send.index, message=message)
        if unread.is_reply(message):
            session.last_reply_at = message.created_at
            self._count_reply(send)

    def _end_quiet(self) -> None:
        if self.current.quiet:
            silence.end_quiet(self.session, self._mark_changed(self.current))

    def _emit_send_event(self, type_: str, send: Send) -> None:
        if type_ in STREAM_ENDING_EVENTS:
            send.settled_event = self.session.last_event + 1
        self._mark_changed(send)
        snapshot = replace(send, inbox=[], phase=None, worker=None, last_progress_at=None)
        self._emit(type_, send.index, send=snapshot)

    def _emit(
        self, type_: str, index: int, data: Json | None = None, message: Message | None = None, send: Send | None = None
    ) -> None:
        session = self.session
        session.last_event += 1
        event = Event(session.last_event, session.attempt, type_, index, data or {}, message, send)
        silence.mark(session, event, self.send, self.calls)
        self.writes.events.append(event)
        if self.send and silence.keeps_others_waiting(session, self.send):
            self._end_quiet()

    def _mark_changed(self, send: Send) -> Send:
        """Include the send in the next commit, and return it."""
        self.writes.sends[send.index] = send
        return send


StateChange = Callable[[SessionState], object]
"""A function that changes a session's state. It may be applied again if a commit has to be retried."""
