"""Arming timers, and firing them: each slot queues its send in the transaction that moves the timer on."""

import secrets
from contextlib import suppress
from datetime import datetime
from functools import partial

from app.domain.caller import Caller, IdempotencyKey
from app.domain.errors import NotFound
from app.domain.jsontext import Json
from app.domain.page import Page, Paging
from app.domain.send import Input, Options, Send
from app.domain.timer import Schedule, Timer
from app.loop.ledger import NoSession
from app.services.desk import Change, Desk, existing_send
from app.services.sends import check_media
from app.store import idempotency, sends, timers
from app.store import state as stored

_BATCH = 200


class Timers:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk

    async def create(
        self,
        caller: Caller,
        public_id: str,
        schedule: Schedule,
        content: list[Json],
        cancel_on_user_input: bool,
        key: IdempotencyKey | None,
    ) -> Timer:
        async with self._desk.change(caller, public_id) as change:
            if first := await idempotency.first_outcome(change.tx, key):
                return timers.read_timer(first)
            await check_media(change, content, "input")
            timer = Timer.on(schedule, f"timer_{secrets.token_hex(12)}", content, "api")
            timer.cancel_on_user_input = cancel_on_user_input
            await timers.add(change.tx, change.session.id, timer)
            await idempotency.record(change.tx, key, change.session.id, timer)
        return timer

    async def page(self, caller: Caller, public_id: str, paging: Paging) -> Page[Timer]:
        return await timers.page(self._desk.db, (await self._desk.session(caller, public_id)).id, paging)

    async def delete(self, caller: Caller, public_id: str, timer_id: str) -> None:
        if not await timers.delete(self._desk.db, (await self._desk.session(caller, public_id)).id, timer_id):
            raise _no_timer(timer_id)

    async def fire_now(self, caller: Caller, public_id: str, timer_id: str, key: IdempotencyKey | None) -> Send:
        async with self._desk.change(caller, public_id) as change:
            if index := await idempotency.first_outcome(change.tx, key):
                return await existing_send(change.tx, change.session, index)
            if not (found := await timers.lock(change.tx, change.session.id, timer_id)):
                raise _no_timer(timer_id)
            send = await _fire(change, *found)
            await idempotency.record(change.tx, key, change.session.id, send.index)
        return send

    async def fire_due(self) -> bool:
        """Whether more may be due."""
        due = await timers.due(self._desk.db, _BATCH)
        for session_id, timer_id in due:
            with suppress(NoSession):
                async with self._desk.change_by(partial(stored.lock_if_free, session_id=session_id)) as change:
                    # Another replica may have fired it since we looked.
                    found = await timers.lock(change.tx, session_id, timer_id)
                    if found and found[0].next_at <= found[1]:
                        await _fire(change, *found)
        return len(due) == _BATCH


async def _fire(change: Change, timer: Timer, time: datetime) -> Send:
    session_id = change.session.id
    send = await sends.get(change.tx, session_id, timer.last_send) if timer.last_send else None
    if send is None or send.status != "queued":
        send = change.state.accept(Input(timer.input, "timer"), "timer", Options(metadata={"timer_id": timer.id}))
        await change.submit(send)
    if next_at := timer.slot_after(time):
        await timers.rearm(change.tx, session_id, timer.id, next_at, send.index)
    else:
        await timers.delete(change.tx, session_id, timer.id)
    return send


def _no_timer(timer_id: str) -> NotFound:
    return NotFound("timer_not_found", f"The session has no timer {timer_id[:64]!r}. One that is spent is removed.")
