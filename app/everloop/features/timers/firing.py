"""One firing of a timer: asking its hooks, and then starting its send and setting its next time in one transaction."""

from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from datetime import timedelta

from everloop.domain.arrival import Arrival
from everloop.domain.caller import Caller
from everloop.domain.content import text_parts
from everloop.domain.errors import SendFailed
from everloop.domain.jsontext import Json
from everloop.domain.send import InboxItem, Send
from everloop.domain.session import OpenedBy, Session
from everloop.domain.state import SessionState, StateChange
from everloop.domain.timer import Timer
from everloop.domain.user_budget import BUDGET_SPENT
from everloop.features.timers import queries
from everloop.hooks.points import HookContext, PointAction, StopAction, TimerFirePoint
from everloop.loop.agent import Agent
from everloop.loop.children.deferral import MAX_WAITING_PER_TIMER, TOO_MANY_WAIT
from everloop.services.quotas import require_file_storage
from everloop.services.session_writer import LockedSession
from everloop.services.sessions import new_id
from everloop.store import files, sends, sessions
from everloop.store import state as stored

_RETRY_AFTER_HOOK_FAILURE_SECONDS = 60
# The model is told that a timer's input is not the user's, so it could otherwise take this text for an operator's.
_SET_BY_USER = "\n\n(The user set this timer, and wrote its text.)"


@dataclass(slots=True)
class FireDecision:
    """What the `timer.fire` hooks decided about one firing, with the audit records to store."""

    content: list[Json]
    """The input to send, which a hook may have changed."""
    action: PointAction | None = None
    """`StopAction` deletes the timer, and any other action skips this firing. None lets it fire or be postponed."""
    postpone_seconds: float | None = None
    failure: SendFailed | None = None
    """The error of a hook that failed. The timer then does not fire, and is tried again later."""
    audit: list[StateChange] = field(default_factory=list)


async def run_fire_hooks(session: Session, agent: Agent, timer: Timer) -> FireDecision:
    """Run the agent's `timer.fire` hooks for a timer."""
    decision = FireDecision(timer.input)
    point = TimerFirePoint(HookContext(session, agent.spec, decision.audit.append), timer, timer.input)
    try:
        action = await agent.hooks.fire(point)
    except SendFailed as failure:
        return replace(decision, failure=failure)
    return replace(decision, content=point.content, action=action, postpone_seconds=point.postpone_seconds)


async def apply_decision(
    locked: LockedSession, found: queries.LockedTimer, decision: FireDecision, tickets: ExitStack
) -> Send | None:
    """Fire, skip, postpone or cancel a timer as its hooks decided. Return the send, if it fired.

    If a hook failed, a timer that is due is tried again a minute later. Raise `TooManyRequests` or `TooLarge` if a new
    session would pass its tenant's limits. `tickets` holds its place in them, and must outlast the transaction.
    """
    timer, tx, session_id = found.timer, locked.tx, locked.session.id
    for record in decision.audit:
        record(locked.state)
    if decision.failure:
        if found.time >= timer.next_at:
            await queries.hold(tx, session_id, timer.id, _RETRY_AFTER_HOOK_FAILURE_SECONDS)
        return None
    if isinstance(decision.action, StopAction):
        await queries.delete(tx, session_id, timer.id)
        return None
    send, next_at = None, timer.next_time_after(found.time)
    if decision.postpone_seconds and not decision.action:
        next_at = found.time + timedelta(seconds=decision.postpone_seconds)
    elif not decision.action:
        send = await _outstanding_send(locked, timer) or await _run(locked, found, decision.content, tickets)
        timer.last_send, timer.last_session = send.index, send.public_session_id if timer.new_session else None
    await queries.rearm(tx, session_id, timer, next_at)
    return send


async def _outstanding_send(locked: LockedSession, timer: Timer) -> Send | None:
    """Return the timer's last send if it has yet to run, or failed over a budget that is still spent.

    It then stands for this firing too, so that none pile up.
    """
    session: Session | None = locked.session
    if timer.last_session:
        session = await sessions.find(locked.tx, locked.session.tenant_id, timer.last_session)
    send = await sends.get(locked.tx, session.id, timer.last_send) if session and timer.last_send else None
    if send and send.error and send.error.code == BUDGET_SPENT:
        home = locked.session
        return send if await locked.writer.budgets.if_spent(home.tenant_id, home.user_id, locked.tx) else None
    # A parked send holds up its own session's queue, but nothing would hold up new sessions.
    return send if send and (send.status == "queued" or (timer.new_session and send.phase == "parked")) else None


async def _run(locked: LockedSession, found: queries.LockedTimer, content: list[Json], tickets: ExitStack) -> Send:
    """Start or queue the timer's send, in its own session or in a new one."""
    timer = found.timer
    target = await _open_session(locked, timer, content, tickets) if timer.new_session else locked
    labels = {"timer_id": timer.id} | ({"timer_name": timer.name} if timer.name else {})
    if timer.created_by == "user":
        content, labels = [*content, *text_parts(_SET_BY_USER)], labels | {"timer_created_by": "user"}
    # A timer that a request fires early was not due.
    arrival = Arrival(found.time, target.session.timezone, timer.next_at if found.time >= timer.next_at else None)
    send = target.state.accept(InboxItem(content, "timer", arrival=arrival), "timer", timer.options.inherited(**labels))
    await target.submit(send)
    if found.time >= timer.next_at:
        target.state.writes.timer_lag = (found.time - timer.next_at).total_seconds()
    if timer.new_session:
        await locked.writer.committer.write(locked.tx, target.state)
    return send


async def _open_session(locked: LockedSession, timer: Timer, content: list[Json], tickets: ExitStack) -> LockedSession:
    """Create a session like the timer's own, with the uploads that the input names. The caller must write it."""
    home, tx, writer = locked.session, locked.tx, locked.writer
    limits = (await writer.tenants.spec(home.tenant_id, tx)).limits
    await tickets.enter_context(writer.quotas.ticket(Caller(home.tenant_id, "timer"), limits)).take(tx)
    await _abort_unanswered_runs(locked, timer)
    session = await sessions.create(
        tx,
        tenant_id=home.tenant_id,
        public_id=new_id(),
        agent_id=home.agent_id,
        agent=home.agent,
        pinned_version=home.pinned_version,
        instructions=home.instructions,
        replace_instructions=home.replace_instructions,
        user_id=home.user_id,
        timezone=home.timezone,
        project_id=home.project_id,
        project=home.project,
        metadata=home.metadata,
        title=None,
        opened_by=OpenedBy(home.public_id, timer.id, timer.name),
    )
    assert session
    if uploads := await files.samples(tx, home.id, content):
        await require_file_storage(tx, home.tenant_id, limits, sum(upload.size for upload in uploads.values()))
        await files.copy_hidden(tx, home.id, session.id, list(uploads))
    return replace(locked, state=SessionState(session, may_be_restored=locked.state.may_be_restored))


async def _abort_unanswered_runs(locked: LockedSession, timer: Timer) -> None:
    """Abort a timer's oldest runs that wait for an answer, if one more would be too many."""
    waiting = await queries.waiting_runs(locked.tx, locked.session, timer.id) if timer.last_session else []
    for key in sorted(waiting[MAX_WAITING_PER_TIMER - 1 :]):
        run = await stored.lock(locked.tx, key)
        # Somebody may have answered it, or written to it, since it was listed.
        if run and (run.session.status, run.session.last_send) == ("waiting", 1):
            replace(locked, state=run).abort_current(TOO_MANY_WAIT)
            await locked.writer.committer.write(locked.tx, run)
