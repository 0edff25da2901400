"""Creating, changing, listing, pausing, cancelling and manually firing timers."""

import secrets
from contextlib import ExitStack
from dataclasses import replace

from everloop.domain.caller import Caller, IdempotencyKey
from everloop.domain.content import dump_parts
from everloop.domain.errors import Conflict, Invalid, NotFound
from everloop.domain.page import Page, Paging
from everloop.domain.send import Send
from everloop.domain.session import Session
from everloop.domain.timer import PausedBy, Timer, TimerFilter, TimerInSession
from everloop.features.timers import end_users, queries
from everloop.features.timers.firing import apply_decision, run_fire_hooks
from everloop.features.timers.schemas import NewTimer
from everloop.services.attachments import check_media
from everloop.services.sends import SendService
from everloop.services.session_writer import LockedSession, SessionWriter, require_send, session_not_found
from everloop.store import idempotency, sessions
from everloop.store.database import Executor, Transaction

_REFUSED = "A timer.fire hook kept it from firing."


class TimerService:
    """Manages timers for the API. `TimerScheduler` fires them when they are due.

    A `timer_id` may also be a timer's name. To an end user, a hidden timer is one that does not exist.
    """

    def __init__(self, writer: SessionWriter, sends: SendService) -> None:
        self._writer = writer
        self._sends = sends

    async def create(self, caller: Caller, public_id: str, body: NewTimer, key: IdempotencyKey | None) -> Timer:
        """Create a timer with no name."""
        async with self._writer.lock(caller, public_id) as locked:
            if earlier_timer := await idempotency.reserve_or_get_outcome(locked.tx, key):
                return queries.read_timer(earlier_timer)
            timer = await self._wanted(caller, locked, body)
            await self._add(caller, locked, timer)
            await idempotency.record(locked.tx, key, locked.session.id, timer)
        return timer

    async def put(
        self, caller: Caller, public_id: str, name: str, body: NewTimer, key: IdempotencyKey | None
    ) -> tuple[Timer, bool]:
        """Create or change the timer with this name. Return it, and whether it is new."""
        async with self._writer.lock(caller, public_id) as locked:
            if earlier := await idempotency.reserve_or_get_outcome(locked.tx, key):
                return queries.read_timer(earlier[0]), earlier[1]
            outcome = await self._put(caller, locked, name, body)
            await idempotency.record(locked.tx, key, locked.session.id, outcome)
        return outcome

    async def get(self, caller: Caller, public_id: str, timer_id: str) -> Timer:
        session = await self._writer.get_session(caller, public_id)
        timer = await queries.get(self._writer.db, session.id, timer_id)
        if timer and _is_there(caller, timer):
            return timer
        raise _timer_not_found(timer_id)

    async def page(self, caller: Caller, public_id: str, paging: Paging) -> Page[Timer]:
        session = await self._writer.get_session(caller, public_id)
        return await queries.page(self._writer.db, session.id, not caller.user, paging)

    async def across_sessions(
        self, caller: Caller, user: str | None, wanted: TimerFilter, paging: Paging
    ) -> Page[TimerInSession]:
        """List the timers that match a filter, in all of a user's sessions or all of the tenant's."""
        caller.require_self(user)
        return await queries.tenant_page(self._writer.db, caller, user, wanted, paging)

    async def set_paused(self, caller: Caller, public_id: str, timer_id: str, paused: bool) -> Timer:
        """Pause or unpause a timer. A repeating timer skips the times that passed while it was paused."""
        async with self._writer.lock(caller, public_id) as locked:
            found = await _lock_timer(caller, locked, timer_id)
            _set_paused(caller, found, paused)
            await queries.save(locked.tx, locked.session.id, found.timer)
        return found.timer

    async def delete(self, caller: Caller, public_id: str, timer_id: str) -> None:
        """Delete a timer. For a named one that has ended, this lets the same PUT start it again."""
        session = await self._writer.get_session(caller, public_id)
        if not await queries.delete(self._writer.db, session.id, timer_id, even_if_hidden=not caller.user):
            raise _timer_not_found(timer_id)

    async def delete_of_user(self, caller: Caller, user: str, timer_id: str) -> None:
        """Delete a timer from whichever of a user's sessions has it. Raise `Conflict` if several have one."""
        caller.require_self(user)
        found = await queries.sessions_with_timer(self._writer.db, caller, user, timer_id)
        if len(found) > 1:
            detail = f"Several sessions have a timer {timer_id[:64]!r}. Delete it under its session's path."
            raise Conflict("timer_ambiguous", detail)
        if not (found and await queries.delete(self._writer.db, found[0], timer_id, even_if_hidden=not caller.user)):
            raise _timer_not_found(timer_id, "user")

    async def fire_now(self, caller: Caller, public_id: str, timer_id: str, key: IdempotencyKey | None) -> Send:
        """Fire a timer ahead of its schedule, even if it is paused, and return its send.

        Raise `Conflict` if a hook stops it. A repeated key gets the first request's outcome, and runs no hook.
        """
        async with self._writer.lock(caller, public_id) as locked:
            if outcome := await idempotency.reserve_or_get_outcome(locked.tx, key):
                return await _send_or_refusal(locked.tx, locked.session, outcome)
            timer, agent = (await _lock_timer(caller, locked, timer_id)).timer, await locked.agent()
        # Hooks may take time, so they run outside any transaction.
        decision = await run_fire_hooks(locked.session, agent, timer)
        with ExitStack() as tickets:
            async with self._writer.lock(caller, public_id) as locked:
                if outcome := await idempotency.reserve_or_get_outcome(locked.tx, key):
                    return await _send_or_refusal(locked.tx, locked.session, outcome)
                send = await apply_decision(locked, await _lock_timer(caller, locked, timer.id), decision, tickets)
                # A hook that failed has decided nothing, so a repeat may ask it again.
                if not decision.failure:
                    await idempotency.record(locked.tx, key, locked.session.id, _outcome_of(send, locked.session))
        if not send:
            raise Conflict("held_by_hook", decision.failure.message if decision.failure else _REFUSED)
        return send

    async def _put(self, caller: Caller, locked: LockedSession, name: str, body: NewTimer) -> tuple[Timer, bool]:
        wanted = replace(await self._wanted(caller, locked, body), name=name)
        found = await queries.lock(locked.tx, locked.session.id, name)
        if found and found.timer.is_hidden:
            caller.require_operator("use this name for a timer")
        if found and not found.timer.ended_at:
            before, found.timer = found.timer, found.timer.changed_to(wanted)
            # An application may repeat its PUT at each start, which must not lift a pause that somebody else made.
            if "paused" in body.model_fields_set or before.paused_by == _pauser(caller):
                _set_paused(caller, found, body.paused)
            if caller.user:
                await end_users.admit(caller, locked, self._sends, adds_timer=before.created_by != "user")
            await queries.save(locked.tx, locked.session.id, found.timer)
            return found.timer, False
        if found and found.timer.has_served(wanted):
            return replace(found.timer, paused_by=None), False
        if found:
            wanted.name = found.timer.name
            await queries.delete(locked.tx, locked.session.id, found.timer.id)
        await self._add(caller, locked, wanted)
        return wanted, True

    async def _wanted(self, caller: Caller, locked: LockedSession, body: NewTimer) -> Timer:
        """Check a request, and return the timer that it asks for."""
        locked.require_conversation()
        session, content = locked.session, dump_parts(body.input)
        if body.new_session and (session.lineage or session.keep_seconds is not None):
            raise Invalid(("new_session", "a sub-agent's session, or a temporary one, cannot open others"))
        options = end_users.checked_options(caller, body, content)
        await check_media(locked, content, "input")
        id_ = f"timer_{secrets.token_hex(12)}"
        return replace(
            Timer.from_schedule(body, session.timezone, id_, content, "user" if caller.user else "api"),
            cancel_on_user_input=body.cancel_on_user_input,
            paused_by=_pauser(caller) if body.paused else None,
            new_session=body.new_session,
            public=body.public,
            options=options,
        )

    async def _add(self, caller: Caller, locked: LockedSession, timer: Timer) -> None:
        if caller.user:
            await end_users.admit(caller, locked, self._sends, adds_timer=True)
        await queries.add(locked.tx, locked.session, timer)


async def follow_timezone(tx: Transaction, session: Session) -> None:
    """Move the timers that follow a locked session's time zone to the one that it now has."""
    for found in await queries.lock_followers(tx, session.id):
        found.timer.move_to(session.timezone or "UTC", found.time)
        await queries.save(tx, session.id, found.timer)


def _pauser(caller: Caller) -> PausedBy:
    return "user" if caller.user else "api"


def _set_paused(caller: Caller, found: queries.LockedTimer, paused: bool) -> None:
    timer = found.timer
    if not paused:
        if timer.paused_by in ("import", "restore"):
            caller.require_operator("unpause a timer that an import or a restore paused")
        timer.unpause(found.time)
    elif not (caller.user and timer.paused):
        timer.paused_by = _pauser(caller)


def _is_there(caller: Caller, timer: Timer) -> bool:
    return not (timer.ended_at or (caller.user and timer.is_hidden))


async def _lock_timer(caller: Caller, locked: LockedSession, timer_id: str) -> queries.LockedTimer:
    found = await queries.lock(locked.tx, locked.session.id, timer_id)
    if found and _is_there(caller, found.timer):
        return found
    raise _timer_not_found(timer_id)


def _outcome_of(send: Send | None, session: Session) -> int | str | tuple[str, int]:
    if not send:
        return _REFUSED
    return send.index if send.public_session_id == session.public_id else (send.public_session_id, send.index)


async def _send_or_refusal(db: Executor, session: Session, outcome: int | str | tuple[str, int]) -> Send:
    """Return the send that an earlier firing made, or raise the error that it got."""
    if isinstance(outcome, str):
        raise Conflict("held_by_hook", outcome)
    if isinstance(outcome, int):
        return await require_send(db, session, outcome)
    if opened := await sessions.find(db, session.tenant_id, outcome[0]):
        return await require_send(db, opened, outcome[1])
    raise session_not_found(outcome[0])


def _timer_not_found(timer_id: str, owner: str = "session") -> NotFound:
    return NotFound(
        "timer_not_found", f"The {owner} has no timer {timer_id[:64]!r}. A one-shot timer is removed once it has fired."
    )
