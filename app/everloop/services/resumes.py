"""Continuing a send that waits, is parked or has failed.

A descendant's pending calls can be answered at any session above it.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import astuple, dataclass, replace
from functools import partial

from everloop.domain.answers import apply_answers, match_answers
from everloop.domain.call import Answer, Pending
from everloop.domain.caller import Caller, IdempotencyKey
from everloop.domain.errors import Conflict
from everloop.domain.event import Cursor
from everloop.domain.fields import MAX_INDEX
from everloop.domain.hold import refuse_if_held
from everloop.domain.jsontext import dump
from everloop.domain.priority import set_lane
from everloop.domain.send import OnOutage, Send
from everloop.domain.session import Session
from everloop.domain.step import Release, next_step
from everloop.loop.committer import NoSession
from everloop.services.continuations import continue_in_new_send, passed_send
from everloop.services.deferrals import wait_for_report
from everloop.services.edits import check_edit
from everloop.services.sends import AcceptedSend
from everloop.services.session_writer import LockedSession, SessionWriter, require_send
from everloop.services.signals import SignalService
from everloop.services.streams import SessionStream
from everloop.services.unparking import try_now
from everloop.store import children, deferrals, idempotency, sends, sessions
from everloop.store import state as stored
from everloop.store.database import Executor


@dataclass(frozen=True, slots=True)
class _Followed:
    """The send that a resume responds with. It is stored with the request's idempotency key."""

    session_id: int
    send_index: int
    event: int
    attempt: int
    """With `event`, where the session's stream stood before the resume."""

    @classmethod
    def of(cls, before: Session, send_index: int) -> "_Followed":
        return cls(before.id, send_index, before.last_event, before.attempt)


class ResumeService:
    """Applies answers to pending calls, and restarts failed sends."""

    def __init__(self, writer: SessionWriter, signals: SignalService) -> None:
        self._writer = writer
        self._signals = signals

    async def resume(
        self,
        caller: Caller,
        public_id: str,
        answers: Sequence[Answer],
        index: int | None,
        to_latest: bool = False,
        key: IdempotencyKey | None = None,
        on_outage: OnOutage = "wait",
        abort_reason: str | None = None,
    ) -> AcceptedSend:
        """Answer pending calls. With no answers, continue a failed send, or have a parked one tried now.

        If `index` is given, it must name the send that is continued. `to_latest` moves a failed or parked send to its
        agent's latest version. Return the session's own send, or a child's if all the answers were for background work.
        A repeated idempotency key changes nothing, and returns the same send as it is now. With `abort_reason`, the
        answers are stored and the send is aborted, before its model can act on them.
        """
        if not answers:
            caller.require_operator("resume without answers")
        if to_latest:
            caller.require_operator("move a send to another version of its agent")
        accepted = await self._resume(caller, public_id, answers, index, to_latest, key, on_outage, abort_reason)
        return accepted.shown_to(caller)

    async def deferred_task(self, caller: Caller, public_id: str, resumed: Send) -> Session | None:
        """Return the task that has the calls which a resume answered, if they were those of a deferred send."""
        if resumed.source != "parent" or resumed.public_session_id == public_id:
            return None
        child = await sessions.find(self._writer.db, caller.tenant_id, resumed.public_session_id)
        task = child and await deferrals.task_above(self._writer.db, child)
        return task if task and task.parent_id == (await self._writer.get_session(caller, public_id)).id else None

    async def follow_to_reply(self, caller: Caller, task: Session, resumed: AcceptedSend) -> AcceptedSend:
        """Wait for a deferred send's task, and return the send in which the model goes on, or else the task's own."""
        if report := await self.report_of(task):
            return report.shown_to(caller)
        if resumed.send.public_session_id == task.public_id:
            return resumed
        # The child that was answered may have ended, and only the task's send lists what waits now.
        return (await self._follow(self._writer.db, _Followed.of(task, task.last_started))).shown_to(caller)

    async def report_of(self, task: Session) -> AcceptedSend | None:
        """Wait for a deferred send's task, and return the send that tells the model its outcome, if that can run."""
        if not (found := await wait_for_report(self._writer, self._signals, task)):
            return None
        session, send = found
        stream = SessionStream(self._writer.db, self._writer.bus, session, Cursor(send.first_event - 1), send.index)
        return AcceptedSend(send, stream.replaying())

    async def replay(self, key: IdempotencyKey) -> AcceptedSend | None:
        """Return the send that a resume with this key continued, or None if there was no such resume."""
        earlier = await idempotency.get_outcome(self._writer.db, key)
        return await self._follow(self._writer.db, _Followed(*earlier)) if earlier else None

    async def _resume(
        self,
        caller: Caller,
        public_id: str,
        answers: Sequence[Answer],
        index: int | None,
        to_latest: bool,
        key: IdempotencyKey | None,
        on_outage: OnOutage,
        abort_reason: str | None,
    ) -> AcceptedSend:
        async with self._writer.lock(caller, public_id) as locked:
            if earlier := await idempotency.reserve_or_get_outcome(locked.tx, key):
                return await self._follow(locked.tx, _Followed(*earlier))
            state, before = locked.state, replace(locked.session)
            send = await _send_to_answer(locked, index) if answers else await _send_to_retry(locked, index)
            is_retry = not answers and _can_retry(send)
            if to_latest and not is_retry:
                raise _not_failed()
            pairs = [] if is_retry else await _match_answers(locked, caller, send, answers)
            answered = await self._answer_descendants(locked, caller, pairs)
            if own_answers := [given for call, given in pairs if not call.child_id]:
                apply_answers(state, own_answers, caller.name)
            elif is_retry:
                send = await _retry(locked, send, on_outage, to_latest)
            remembered = dict.fromkeys(_approvals_to_remember(pairs, before, answered), caller.name)
            if not before.root_id:
                locked.session.remembered = before.remembered | remembered
            is_own = is_retry or bool(own_answers) or any([await _is_awaited(locked, child) for child in answered])
            if is_own and answers:
                state.set_on_outage(send, on_outage)
            if is_own and abort_reason:
                locked.abort_current(abort_reason)
            # A child's lane is its parent's, and an answer does not make a whole workflow run live.
            if is_own and send.source != "parent" and not send.has_ended:
                set_lane(locked.session, send, "live")
            followed = _Followed.of(*(before, send.index) if is_own else (answered[0], answered[0].last_started))
            await idempotency.record(locked.tx, key, before.id, astuple(followed))
            if not send.settled_event and (state.writes.events or is_retry) and next_step(state) != Release():
                locked.claim_if_room()
            stream = SessionStream(self._writer.db, self._writer.bus, before, Cursor.at_end(before), send.index)

        if remembered and before.root_id:
            # This is a separate transaction, because locking an ancestor after its descendant could deadlock.
            with suppress(NoSession):
                async with self._writer.lock_by(partial(stored.lock, session_id=before.root_id)) as root:
                    root.session.remembered = root.session.remembered | remembered
        # A send that still waits may have emitted no event that would end the stream.
        if not answered and not 0 < (send.settled_event or 0) <= before.last_event:
            return AcceptedSend(send, stream)
        for child in answered:
            await self._signals.deliver_up(child, before)
        return await self._follow(self._writer.db, followed)

    async def _follow(self, db: Executor, followed: _Followed) -> AcceptedSend:
        """Return a resumed send as it is now, with a stream of all that has happened to it since the resume."""
        if not (session := await sessions.get(db, followed.session_id)):
            raise _nothing_to_resume("The answers were taken, and the session that they were for is gone.")
        send = await require_send(db, session, followed.send_index)
        # If the send still waits and has no new events, the stream repeats its `send.waiting` and ends.
        cursor = Cursor(min(followed.event, (send.settled_event or MAX_INDEX) - 1), followed.attempt)
        stream = SessionStream(self._writer.db, self._writer.bus, session, cursor, send.index)
        return AcceptedSend(send, stream.replaying())

    async def resume_failed(
        self, caller: Caller, public_id: str, index: int, delay: float, dry_run: bool, to_latest: bool
    ) -> None:
        """Queue a failed or parked send to be continued. A worker takes it after `delay` seconds."""
        async with self._writer.lock(caller, public_id) as locked:
            send = await _send_to_retry(locked, index)
            if not _can_retry(send):
                raise _nothing_to_resume(f"Send {send.index} is {send.status}.")
            # `resume_failed` refuses a send that a parent started, and a dry run must report that too.
            if not dry_run or (send.source, send.status) == ("parent", "failed"):
                locked.state.writes.delay_seconds = delay
                set_lane(locked.session, await _retry(locked, send, "wait", to_latest), "background")

    async def dismiss(self, caller: Caller, public_id: str, index: int) -> Send:
        """Mark a failed send as one that nobody means to resume."""
        async with self._writer.lock(caller, public_id) as locked:
            send = await require_send(locked.tx, locked.session, index)
            if send.status != "failed":
                raise Conflict("not_failed", f"Send {index} is {send.status}. Only a failed send can be dismissed.")
            locked.state.dismiss(send)
        return send

    async def _answer_descendants(
        self, locked: LockedSession, caller: Caller, pairs: list[tuple[Pending, Answer]]
    ) -> list[Session]:
        """Store the answers to descendants' calls. Return those sessions as they were before."""
        names = {call.child_id for call, _ in pairs if call.child_id}
        found = [await sessions.find(locked.tx, caller.tenant_id, name) for name in names]
        answered = []
        # An ancestor is older than its descendants, so everyone takes these locks in the same order.
        for key in sorted(session.id for session in found if session):
            if not (child := await stored.lock(locked.tx, key)) or not child.send or child.send.status != "waiting":
                raise _nothing_to_resume("A call was answered or closed a moment ago.")
            answered.append(replace(child.session))
            apply_answers(
                child, [given for call, given in pairs if call.child_id == child.session.public_id], caller.name
            )
            await self._writer.committer.write(locked.tx, child)
        return answered


async def _match_answers(
    locked: LockedSession, caller: Caller, send: Send, answers: Sequence[Answer]
) -> list[tuple[Pending, Answer]]:
    """Pair each answer with its pending call, and check that the caller may give it."""
    pending = [call for call in send.pending if not call.child_id]
    pending += (await children.pending_calls_of_descendants(locked.tx, [locked.session]))[locked.session.id]
    if not pending:
        raise _nothing_to_resume(f"Send {send.index} is {send.status}, and waits for no answer.")
    pairs = match_answers(pending, answers, send.index)
    for call in (call for call, _ in pairs if not call.is_for_user):
        caller.require_operator(f"answer this {call.kind}")
    for call, given in pairs:
        if given.if_arguments is not None and call.private:
            caller.require_operator("compare the arguments of a private call")
        if given.if_arguments not in (None, call.arguments):
            raise Conflict("stale_answer", f"The arguments of {call.name} have changed. Read the call again.")
    return [(call, await check_edit(locked, caller, call, given, at)) for at, (call, given) in enumerate(pairs)]


def _approvals_to_remember(
    pairs: list[tuple[Pending, Answer]], session: Session, descendants: list[Session]
) -> Iterator[str]:
    """Yield the key of each approval that was given with `remember`."""
    sessions_by_child_id: dict[str | None, Session] = {None: session} | {
        child.public_id: child for child in descendants
    }
    for call, answer in pairs:
        if answer.remember:
            approved = call.arguments if answer.arguments is None else dump(answer.arguments)
            yield sessions_by_child_id[call.child_id].approval_key(
                call.name, None if answer.remember is True else approved
            )


async def _is_awaited(locked: LockedSession, descendant: Session) -> bool:
    """Return True if the session's current send waits for this descendant."""
    assert descendant.lineage
    path = [*descendant.lineage.ancestors, descendant.public_id]
    child = await sessions.find(locked.tx, descendant.tenant_id, path[path.index(locked.session.public_id) + 1])
    call = locked.state.calls.get(child.lineage.call_id) if child and child.lineage else None
    return bool(call and call.state == "awaiting")


async def _send_to_answer(locked: LockedSession, index: int | None) -> Send:
    """Return the session's last send. Answers may name a deferred one instead, since its calls are still open."""
    if index and index != locked.session.last_started:
        named = await sends.get(locked.tx, locked.session.id, index)
        if named and named.stop_reason == "deferred":
            return named
    return await _last_started_send(locked, index)


async def _send_to_retry(locked: LockedSession, index: int | None) -> Send:
    """Return the send that a resume without answers is for: the last, or a user's that only wake-ups have followed."""
    passed = await passed_send(locked, index)
    if passed and index:
        return passed
    last = await _last_started_send(locked, index)
    return passed if passed and not _can_retry(last) else last


def _can_retry(send: Send) -> bool:
    return send.status == "failed" or (send.status == "running" and send.parked is not None)


async def _retry(locked: LockedSession, send: Send, on_outage: OnOutage, to_latest: bool) -> Send:
    """Set a failed or parked send going, and return the send that does its work."""
    if send.status == "failed" and send.index != locked.session.last_started:
        return await continue_in_new_send(locked, send, on_outage)
    if send.status == "failed":
        await locked.resume_failed(send, on_outage, to_latest)
        return send
    refuse_if_held(locked.session.hold)
    if to_latest:
        # Another version might lack the tools that open calls need, and a worker keeps the version that it loaded.
        if send.phase != "parked" or send.source == "parent":
            raise _not_failed()
        await locked.move_to_latest(send)
    await try_now(locked)
    return send


def _not_failed() -> Conflict:
    return Conflict("not_failed", "Only a failed or parked send can move to another version of its agent.")


async def _last_started_send(locked: LockedSession, index: int | None) -> Send:
    """Return the send that started last, which is the only one that can be resumed. Raise if `index` names another."""
    session = locked.session
    if index and index != session.last_started:
        named = await sends.get(locked.tx, session.id, index)
        if named and named.started_at:
            raise Conflict(
                "send_superseded", f"Send {session.last_started} has started since send {index}. Make a new send."
            )
        raise _nothing_to_resume(f"Send {index} has not started.")
    if send := locked.state.send or await sends.get(locked.tx, session.id, session.last_started):
        return send
    raise _nothing_to_resume("No send has started in this session.")


def _nothing_to_resume(why: str) -> Conflict:
    return Conflict("nothing_to_resume", f"{why} Only a waiting or parked send, or a failed last one, can be resumed.")
