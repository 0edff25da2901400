"""Aborting a send, in whichever process it runs."""

import asyncio
from contextlib import suppress
from functools import partial

from everloop.domain.caller import Caller
from everloop.domain.errors import Conflict
from everloop.domain.event import Cursor
from everloop.domain.send import Send
from everloop.domain.session import Session
from everloop.loop import lifecycle
from everloop.loop.committer import NoSession
from everloop.services.session_writer import LockedSession, SessionWriter, require_send
from everloop.services.signals import SignalService
from everloop.services.streams import SessionStream
from everloop.store import children, sends, sessions
from everloop.store import state as stored

OWNER_GRACE_SECONDS = 2
"""How long the process that runs a send gets to act on an abort, before the send is closed without it."""


class AbortService:
    """Aborts sends, and waits until they and their children have stopped."""

    def __init__(self, writer: SessionWriter, signals: SignalService) -> None:
        self._writer = writer
        self._signals = signals

    async def abort_current(self, caller: Caller, public_id: str, reason: str | None, drop_queue: bool) -> None:
        """Abort the session's current send, and return once it has ended. `drop_queue` aborts the queued sends too."""
        async with self._writer.lock(caller, public_id) as locked:
            state = locked.state
            if state.send is None and (first := await sends.next_queued(locked.tx, locked.session.id)):
                # To the user, the send that was about to start is the current one. Starting it keeps its input.
                state.evict_owner("aborted")
                await lifecycle.start(locked.tx, state, first, await locked.agent())
            await _abort(locked, send := state.send, reason, drop_queue)
        if send:
            await self.wait_for_abort(locked.session, send.index)

    async def abort_send(
        self, caller: Caller, public_id: str, index: int, reason: str | None, drop_queue: bool
    ) -> Send:
        """Abort one send, whether it is queued or has started. Return it once it has ended."""
        async with self._writer.lock(caller, public_id) as locked:
            send = await locked.get_send(index) or await require_send(locked.tx, locked.session, index)
            await _abort(locked, send, reason, drop_queue)
        if send.abort_reason and send.started_at:
            await self.wait_for_abort(locked.session, index)
        elif send.stop_reason == "deferred":
            await self._wait_for_children(locked.session, index)
        return await require_send(self._writer.db, locked.session, index)

    async def withdraw_steers(self, caller: Caller, public_id: str, index: int) -> None:
        """Abort the steers that have joined a send and that its model has not seen. The send itself goes on."""
        async with self._writer.lock(caller, public_id) as locked:
            send = await locked.get_send(index) or await require_send(locked.tx, locked.session, index)
            if send.has_ended or not any(item.steer for item in send.inbox):
                raise Conflict("nothing_to_withdraw", f"No steer waits in send {index}. The model may have seen it.")
            for queued in locked.state.requeue_steers(send):
                locked.state.abort_queued(queued, "withdrawn")

    async def wait_for_abort(self, session: Session, index: int) -> None:
        """Wait for the send's process to act on a stored abort. If it does not, take the session and close the send."""
        with suppress(NoSession):
            if session.current_send == index:
                cursor = Cursor.at_end(session)
                stream = SessionStream(self._writer.db, self._writer.bus, session, cursor, index).replaying()
                with suppress(TimeoutError):
                    async with asyncio.timeout(OWNER_GRACE_SECONDS):
                        await stream.wait_until_settled()
                async with self._writer.lock_by(partial(stored.lock, session_id=session.id)) as locked:
                    if (session := locked.session).current_send == index:
                        locked.state.evict_owner("aborted")
                        locked.state.abort()
            if session.has_children:
                await self._wait_for_children(session, index)

    async def _wait_for_children(self, session: Session, index: int) -> None:
        """Deliver the abort to the send's descendants now. A worker would, but perhaps after the response has gone."""

        async def stop(child: Session) -> None:
            await self._signals.deliver_to(child.id)
            fresh = await sessions.get(self._writer.db, child.id)
            if fresh and (last := await sends.get(self._writer.db, fresh.id, fresh.last_started)) and last.abort_reason:
                await self.wait_for_abort(fresh, last.index)

        # Level by level, since a child that has stopped already may have children that have not.
        levels: dict[int, list[Session]] = {}
        for child in await children.unfinished_descendants(self._writer.db, session):
            if child.lineage and (child.parent_id != session.id or child.lineage.send_index == index):
                levels.setdefault(len(child.lineage.ancestors), []).append(child)
        for depth in sorted(levels):
            await asyncio.gather(*map(stop, levels[depth]))
        for child in (child for depth in sorted(levels, reverse=True) for child in levels[depth] if child.has_children):
            await self._signals.deliver_to(child.id)
        await self._signals.deliver_to(session.id)


async def _abort(locked: LockedSession, send: Send | None, reason: str | None, drop_queue: bool) -> None:
    """Abort a queued send at once, or request the abort of one that has started, or of a deferred one's calls."""
    state, reason = locked.state, reason or "stopped by request"
    if send and send.status == "queued":
        state.abort_queued(send, reason)
    elif send and not send.has_ended:
        if drop_queue:
            state.requeue_steers(state.current)
        locked.abort_current(reason)
    elif send and send.stop_reason == "deferred":
        state.stop_children(f"its parent was aborted: {reason}", background=True, of_send=send.index)
    if drop_queue:
        for queued in await locked.queued_sends():
            state.abort_queued(queued, reason)
