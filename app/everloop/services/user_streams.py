"""Streaming the events of all of a user's conversations to one subscriber."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import suppress
from dataclasses import dataclass

from everloop.bus.feeds import FeedWatch
from everloop.bus.local import Bus
from everloop.domain import visibility
from everloop.domain.caller import Caller
from everloop.domain.clock import now
from everloop.domain.errors import DatabaseUnavailable
from everloop.domain.event import Event
from everloop.domain.response_size import free_room
from everloop.domain.user_events import Change, FeedCursor, SessionSummary, StoredFeedEntry, feed_key
from everloop.store import events, user_events
from everloop.store.database import Database

_FEEDS_PER_CHECK = 1000
_RETRY_SECONDS = 0.5
_IDLE_SECONDS = 15
# A caller is checked at most once a second.
_MIN_IDLE_SECONDS = 1.1


@dataclass(frozen=True, slots=True)
class SessionChange:
    change: Change
    summary: SessionSummary | None = None


UserFrame = tuple[FeedCursor, str, Event | SessionChange]
"""One thing to send, with the cursor from which the subscriber could rejoin afterwards, and its session's public id."""


class UserStream:
    """One subscriber's place in a user's feed. It holds only what the caller may see."""

    def __init__(self, db: Database, bus: Bus, caller: Caller, user_id: str, cursor: FeedCursor) -> None:
        self._db, self._bus = db, bus
        self._caller = caller
        self._cursor = cursor
        self._watch = bus.feeds.open(caller.tenant_id, user_id)
        self.key = self._watch.key

    async def batches(self, follow: bool = True) -> AsyncGenerator[list[UserFrame], None]:
        """Yield frames as soon as there are any. Without `follow`, stop when caught up.

        While it has nothing to show, it yields empty batches, so that its reader can notice that a token has ended.
        """
        try:
            while True:
                self._watch.woken.clear()
                try:
                    async for frames in self._stored_batches():
                        yield frames
                        free_room()
                except DatabaseUnavailable:
                    await asyncio.sleep(_RETRY_SECONDS)
                    self._watch.woken.set()
                else:
                    if not follow:
                        return
                if self._bus.closed:
                    return
                yield []
                while not await self._wait():
                    yield []
        finally:
            self._bus.feeds.close(self._watch)

    async def _wait(self) -> bool:
        """Wait until the feed may have grown. Return False if it is time to check the caller instead."""
        expiry = self._caller.user and self._caller.user.expires_at
        seconds = min(_IDLE_SECONDS, (expiry - now()).total_seconds()) if expiry else _IDLE_SECONDS
        with suppress(TimeoutError):
            async with asyncio.timeout(max(seconds, _MIN_IDLE_SECONDS)):
                return await self._watch.woken.wait()
        return False

    async def _stored_batches(self) -> AsyncGenerator[list[UserFrame], None]:
        """Yield the frames after the cursor, and move it, until there are no more or the process stops."""
        while True:
            first = self._cursor.position + (not self._cursor.event)
            entries = await user_events.page(self._db, *self._watch.user, first)
            for entry in entries:
                assert entry.public_session_id
                is_shown = bool(entry.session_id) and self._caller.covers(entry.public_session_id, entry.agent)
                has_more = is_shown and entry.last_event > entry.after_event
                while has_more:
                    frames, has_more = await self._next_events(entry, entry.public_session_id)
                    yield frames
                self._cursor = FeedCursor(entry.position)
                if change := self._change_of(entry, entry.public_session_id, is_shown):
                    yield [(self._cursor, entry.public_session_id, change)]
            self._watch.known_position = max(self._watch.known_position, self._cursor.position)
            if len(entries) < user_events.ENTRIES_PER_READ or self._bus.closed:
                return

    async def _next_events(self, entry: StoredFeedEntry, public_id: str) -> tuple[list[UserFrame], bool]:
        """Read the next page of an entry's events, and move the cursor past it. Also return whether it has more."""
        assert entry.session_id
        after = max(entry.after_event, self._cursor.event if self._cursor.position == entry.position else 0)
        page, has_more = await events.page(self._db, entry.session_id, after, entry.last_event, entry.only_send)
        frames: list[UserFrame] = []
        for stored in page:
            self._cursor = FeedCursor(entry.position, stored.number)
            event = visibility.shown_event(stored, of_child=False) if self._caller.user else stored
            if event and entry.has(stored):
                frames.append((self._cursor, public_id, event))
        return frames, has_more

    def _change_of(self, entry: StoredFeedEntry, public_id: str, is_shown: bool) -> SessionChange | None:
        if is_shown:
            return SessionChange(entry.change, entry.summary) if entry.change else None
        has_left = entry.change == "deleted" or entry.former_agent is not None
        return SessionChange("deleted") if has_left and self._caller.covers(public_id, entry.former_agent) else None


class UserStreamService:
    """Opens streams of users' feeds, and keeps them going when a notification is lost."""

    def __init__(self, db: Database, bus: Bus) -> None:
        self._db, self._bus = db, bus
        self._unchecked: list[FeedWatch] = []

    async def open(self, caller: Caller, user_id: str, after: str | None) -> UserStream:
        """Open a stream of a user's events, after the event id `after`."""
        caller.require_self(user_id)
        cursor = FeedCursor.at_start()
        if after:
            last = await user_events.last_position(self._db, caller.tenant_id, user_id)
            key = feed_key(caller.tenant_id, user_id)
            cursor = FeedCursor.at_end(last) if after == "now" else FeedCursor.parse(after, key, last)
        return UserStream(self._db, self._bus, caller, user_id, cursor)

    async def cursor_at_end(self, caller: Caller, user_id: str) -> str:
        """Return the event id from which a stream has everything that happens after this call."""
        last = await user_events.last_position(self._db, caller.tenant_id, user_id)
        return FeedCursor.at_end(last).id(feed_key(caller.tenant_id, user_id))

    async def look_for_missed_entries(self) -> None:
        """Check a batch of the watched feeds against the database, so that a lost notification only delays."""
        self._unchecked = self._unchecked or self._bus.feeds.all()
        watches, self._unchecked = self._unchecked[:_FEEDS_PER_CHECK], self._unchecked[_FEEDS_PER_CHECK:]
        if watches:
            positions = await user_events.last_positions(self._db, [watch.user for watch in watches])
            for watch in watches:
                if (position := positions.get(watch.user, 0)) > watch.known_position:
                    watch.known_position = position
                    watch.woken.set()
