"""Writes every change to a session. A change is committed first, and only then announced to subscribers."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from copy import copy
from functools import partial

from everloop.bus.local import Bus
from everloop.domain import user_events
from everloop.domain.child_reports import signals_for_parent
from everloop.domain.deferral import deferral_time
from everloop.domain.state import SessionState
from everloop.domain.step import Release, next_step
from everloop.domain.writes import PendingWrites
from everloop.observe.observer import Observer
from everloop.store import state as stored
from everloop.store.database import Database, Executor, Transaction

Lock = Callable[[Transaction], Awaitable[SessionState | None]]
"""Locks one session in the transaction and loads its state. It returns None if it finds no session."""


class NoSession(Exception):
    """The lock found no session."""


class Committer:
    """Stores the pending writes of a `SessionState`, and then notifies the bus and the observer."""

    def __init__(self, db: Database, bus: Bus, lease_seconds: float, observer: Observer) -> None:
        self.db = db
        self.bus = bus
        self.lease_seconds = lease_seconds
        self.observer = observer

    @asynccontextmanager
    async def locked(self, lock: Lock) -> AsyncIterator[tuple[Transaction, SessionState]]:
        """Lock a session, yield its state, and commit the changes. If the block raises, nothing is written."""
        async with self.db.locking(lock) as (tx, state):
            if state is None:
                raise NoSession
            before = copy(state.session)
            yield tx, state
            if (writes := _take_writes(state)) == PendingWrites() and state.session == before:
                return
            await self._commit(tx, state, writes)
        self._announce(state, writes)

    async def commit_if_unchanged(self, state: SessionState) -> bool:
        """Commit in one statement, with no lock. Return False if anyone else has written the session.

        This is how the run that owns a session usually commits.
        """
        if committed := await self._commit(self.db, state, writes := _take_writes(state)):
            self._announce(state, writes)
        return committed

    async def write(self, tx: Transaction, state: SessionState) -> None:
        """Write another session that this transaction has created or locked, such as a child."""
        await self._commit(tx, state, writes := _take_writes(state))
        tx.after_commit.append(partial(self._announce, state, writes))

    async def _commit(self, db: Executor, state: SessionState, writes: PendingWrites) -> bool:
        return await stored.commit(db, state.session, writes, self.lease_seconds, _needs_worker(state))

    def _announce(self, state: SessionState, writes: PendingWrites) -> None:
        session = state.session
        if writes.events:
            self.bus.publish(session.id, writes.events)
        if writes.feed_entries:
            self.bus.announce_feed(session)
        if writes.signals or writes.child_aborts:
            self.bus.announce_signals()
        if _needs_worker(state) is True:
            self.bus.announce_work(session.id)
        if session.worker and (send := state.send) and send.abort_reason:
            self.bus.announce_abort(session.id, send.index)
        self.observer.committed(session, writes)


def _take_writes(state: SessionState) -> PendingWrites:
    """Take the state's pending writes, and add what reports its events to a parent session or to a user's feed."""
    writes = state.take_writes()
    writes.signals += signals_for_parent(state, writes.events)
    if user_events.has_feed(state.session):
        writes.feed_entries = _feed_entries(state, writes)
    return writes


def _feed_entries(state: SessionState, writes: PendingWrites) -> list[user_events.FeedEntry]:
    """Return the entries for a commit. Imported history is no news, so it only updates the session's summary."""
    sends = ({state.send.index: state.send} if state.send else {}) | writes.sends
    events = [] if writes.is_imported else writes.events
    entries = user_events.entries_for_events(events, sends.values(), state.session.last_event)
    if writes.lists_session:
        return [user_events.creation_entry(state.session), *entries]
    has_changed = writes.is_imported or writes.edits_summary or user_events.changes_summary(events, entries)
    if has_changed and state.session.is_listed:
        summary = user_events.SessionSummary.of(state.session)
        return user_events.with_update(entries, summary, writes.former_agent)
    return entries


def _needs_worker(state: SessionState) -> stored.NeedsWorker:
    """Return True if the session needs a worker now, the time when it will need one, or False."""
    if state.session.worker:
        return False
    return next_step(state) != Release() or min(filter(None, (state.next_expiry, deferral_time(state))), default=False)
