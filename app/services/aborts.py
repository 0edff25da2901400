"""Ending a send, wherever it runs."""

import asyncio
from contextlib import suppress
from functools import partial

from app.domain.caller import Caller
from app.domain.event import Cursor
from app.domain.send import Send
from app.domain.session import Session
from app.loop import lifecycle
from app.loop.ledger import NoSession
from app.services.desk import Change, Desk, existing_send
from app.services.stream import Stream
from app.store import sends
from app.store import state as stored

OWNER_GRACE_SECONDS = 2


class Aborts:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk

    async def abort_current(self, caller: Caller, public_id: str, reason: str | None, drop_queue: bool) -> None:
        async with self._desk.change(caller, public_id) as change:
            state = change.state
            if state.send is None and (first := await sends.next_queued(change.tx, change.session.id)):
                # To the user the send that was about to start is the current one, and its input stays.
                state.evict("aborted")
                await lifecycle.start(change.tx, state, first, await change.agent())
            await _abort(change, state.send, reason, drop_queue)
        if state.send:
            await self.see_through(change.session, state.send.index)

    async def abort_send(
        self, caller: Caller, public_id: str, index: int, reason: str | None, drop_queue: bool
    ) -> Send:
        async with self._desk.change(caller, public_id) as change:
            send = await existing_send(change.tx, change.session, index)
            await _abort(change, send, reason, drop_queue)
        if change.session.current_send == index:
            await self.see_through(change.session, index)
        return await existing_send(self._desk.db, change.session, index)

    async def see_through(self, session: Session, index: int) -> None:
        """Wait for the owner to act on a stored abort. If it does not, take the session and close the send here."""
        stream = Stream(self._desk.db, self._desk.bus, session, Cursor.at_end(session), index).replaying()
        with suppress(TimeoutError):
            async with asyncio.timeout(OWNER_GRACE_SECONDS):
                await stream.settle()
        with suppress(NoSession):
            async with self._desk.change_by(partial(stored.lock, session_id=session.id)) as change:
                if change.session.current_send == index:
                    change.state.evict("aborted")
                    change.state.abort()


async def _abort(change: Change, send: Send | None, reason: str | None, drop_queue: bool) -> None:
    state, reason = change.state, reason or "stopped by request"
    if send and send.status == "queued":
        state.drop(send, reason)
    elif send and not send.is_over:
        if drop_queue:
            state.requeue_steers(state.current)
        change.abort_current(reason)
    if drop_queue:
        for queued in await change.queue():
            state.drop(queued, reason)
