"""The only way a session changes: committed first, announced after."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from copy import copy

from app.bus.local import Bus
from app.domain.state import SessionState, Writes
from app.store import state as stored
from app.store.database import Database, Transaction

Lock = Callable[[Transaction], Awaitable[SessionState | None]]


class NoSession(Exception):
    """The lock found nothing to take."""


class Ledger:
    def __init__(self, db: Database, bus: Bus, lease_seconds: float) -> None:
        self.db = db
        self.bus = bus
        self.lease_seconds = lease_seconds

    @asynccontextmanager
    async def locked(self, lock: Lock) -> AsyncIterator[tuple[Transaction, SessionState]]:
        """Change a session under its row lock. An exception in the block writes nothing."""
        async with self.db.transaction() as tx:
            if (state := await lock(tx)) is None:
                raise NoSession
            before = copy(state.session)
            yield tx, state
            writes = state.take_writes()
            if writes == Writes() and state.session == before:
                return
            await stored.commit(tx, state.session, writes, self.lease_seconds)
        self._announce(state, writes)

    async def commit_if_unchanged(self, state: SessionState) -> bool:
        """The owner's way: one statement, no lock held between. It fails if anyone else has written."""
        writes = state.take_writes()
        if committed := await stored.commit(self.db, state.session, writes, self.lease_seconds):
            self._announce(state, writes)
        return committed

    def _announce(self, state: SessionState, writes: Writes) -> None:
        session = state.session
        if writes.events:
            self.bus.publish(session.id, writes.events)
        if not session.worker and session.status == "running":
            self.bus.announce_work()
        elif (send := state.send) and send.abort_reason:
            self.bus.announce_abort(session.id, send.index)
