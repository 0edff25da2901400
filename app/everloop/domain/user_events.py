"""A user's feed, which puts the events of all their conversations in one order.

A commit adds entries to the feed. An entry points at stored events, and may also say what became of the session.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from hashlib import blake2b
from itertools import groupby
from typing import Literal, NamedTuple

from everloop.domain.clock import now
from everloop.domain.errors import BadRequest
from everloop.domain.event import Event
from everloop.domain.jsontext import dump
from everloop.domain.send import Send
from everloop.domain.session import Session, SessionStatus

Change = Literal["created", "updated", "deleted"]

CURSOR_LIFETIME = timedelta(days=30)
ENTRY_LIFETIME = CURSOR_LIFETIME + timedelta(days=1)
"""An entry outlasts the cursors before it, so none is deleted under a stream that is replaying."""

_CHANGES_TO_WHAT_WAITS = ("child.waiting", "child.ended", "call.answered")


@dataclass(frozen=True, slots=True)
class SessionSummary:
    """What a list of conversations shows of a session. Its user may see all of it."""

    id: str
    agent: str | None
    status: SessionStatus
    title: str | None
    preview: str | None
    unread: int
    read_through: int
    last_reply_at: datetime | None
    last_active_at: datetime
    created_at: datetime

    @classmethod
    def of(cls, session: Session) -> "SessionSummary":
        return cls(
            *(session.public_id, session.agent, session.status_for_user, session.title, session.preview),
            *(session.unread, session.read_through, session.last_reply_at, session.active_at, session.created_at),
        )


@dataclass(frozen=True, slots=True)
class FeedEntry:
    """The events of one session with `after_event < number <= last_event`, and then perhaps a change of the session."""

    after_event: int = 0
    last_event: int = 0
    only_send: int | None = None
    """If set, the entry has only the events that this send had while it was quiet."""
    change: Change | None = None
    summary: SessionSummary | None = None
    former_agent: str | None = None
    """If the session has just left an agent, that agent. A token that names only that one loses the session."""
    public_session_id: str | None = None
    """Set only on a deletion, of which nothing else is kept."""

    def has(self, event: Event) -> bool:
        """Return whether an event in the entry's range belongs to it."""
        return not self.only_send or (event.send_index == self.only_send and event.quiet)


@dataclass(frozen=True, slots=True, kw_only=True)
class StoredFeedEntry(FeedEntry):
    position: int
    session_id: int | None
    agent: str | None
    """The session's agent now."""


def has_feed(session: Session) -> bool:
    """Return whether the session is a conversation of a user, and so belongs in their feed."""
    return bool(session.user_id) and session.is_conversation


def feed_key(tenant_id: str, user_id: str) -> str:
    """Return the name by which processes tell each other of a feed. It does not give away the user's id."""
    return blake2b(dump([tenant_id, user_id]).encode(), digest_size=12).hexdigest()


def creation_entry(session: Session) -> FeedEntry:
    return FeedEntry(change="created", summary=SessionSummary.of(session))


def deletion_entry(session: Session) -> FeedEntry:
    return FeedEntry(change="deleted", former_agent=session.agent, public_session_id=session.public_id)


def entries_for_events(events: list[Event], sends: Iterable[Send], last_event: int) -> list[FeedEntry]:
    """Return the entries for a commit's events. `sends` are the current send and those that the commit changes.

    The events of a quiet wake-up are held back. They follow when it stops being quiet, and never if it ends silent.
    This also updates `Send.held_from_feed`.
    """
    entries, had_quiet_event = [], {event.send_index for event in events if event.quiet}
    for send in sends:
        if not send.quiet and (send.held_from_feed or send.index in had_quiet_event):
            entries.append(FeedEntry(send.first_event - 1, last_event, only_send=send.index))
        send.held_from_feed = send.quiet
    return entries + list(_runs_of([event for event in events if not event.quiet]))


def changes_summary(events: Iterable[Event], entries: list[FeedEntry]) -> bool:
    """Return whether a commit with these events and entries tells of something that a list of conversations shows."""
    return any(entry.only_send for entry in entries) or any(
        event.send or (event.message and event.message.role != "tool") or event.type in _CHANGES_TO_WHAT_WAITS
        for event in events
        if not event.quiet
    )


def with_update(entries: list[FeedEntry], summary: SessionSummary, former_agent: str | None) -> list[FeedEntry]:
    """Return the entries with the session's new summary at their end."""
    last = entries[-1] if entries else FeedEntry()
    return [*entries[:-1], replace(last, change="updated", summary=summary, former_agent=former_agent)]


def _runs_of(events: list[Event]) -> Iterator[FeedEntry]:
    for _, run in groupby(enumerate(events), key=lambda each: each[1].number - each[0]):
        numbers = [event.number for _, event in run]
        yield FeedEntry(numbers[0] - 1, numbers[-1])


def position_at(time: datetime) -> int:
    """Return the lowest position that an entry can get at this time. A position is a time in microseconds."""
    return int(time.timestamp() * 1_000_000)


class FeedCursor(NamedTuple):
    """A subscriber's place in a feed.

    They have all entries before `position`. Of that entry they have the events up to `event`, or with 0 everything.
    """

    position: int
    event: int = 0

    @classmethod
    def at_start(cls) -> "FeedCursor":
        return cls(position_at(now() - CURSOR_LIFETIME))

    @classmethod
    def at_end(cls, last_position: int) -> "FeedCursor":
        """Return the place after the last entry. In a feed that has been idle it is recent, so that it lasts."""
        yesterday = (now() - timedelta(days=1)).replace(hour=0, minute=0, second=0, microsecond=0)
        return cls(max(last_position, position_at(yesterday)))

    @classmethod
    def parse(cls, text: str, key: str, last_position: int) -> "FeedCursor":
        """Read a cursor from an event id. Raise `BadRequest` if it is not from this feed, or has expired."""
        found = re.fullmatch(key[:8] + "-([0-9]{1,18})-([0-9]{1,9})", text)
        if not found or (cursor := cls(*map(int, found.groups()))).position > max(last_position, position_at(now())):
            advice = "Use the id of one of their events, the `event_cursor` of their list of sessions, or `now`."
            raise BadRequest("invalid_cursor", f"{text[:80]!r} is not a cursor of this user. {advice}")
        if cursor < cls.at_start():
            advice = "List the user's sessions again, and use that list's `event_cursor`."
            raise BadRequest("invalid_cursor", f"This cursor is over {CURSOR_LIFETIME.days} days old. {advice}")
        return cursor

    def id(self, key: str) -> str:
        """Format the cursor as an SSE event id. `key` comes from `feed_key`."""
        return f"{key[:8]}-{self.position}-{self.event}"
