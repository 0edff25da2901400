"""Streaming a session to a subscriber: its stored events and its live text, in order, each character once."""

import asyncio
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, closing, suppress
from dataclasses import dataclass

from everloop.bus.local import Bus
from everloop.domain import visibility
from everloop.domain.caller import Caller
from everloop.domain.errors import DatabaseUnavailable
from everloop.domain.event import STREAM_ENDING_EVENTS, Channel, Cursor, Event, cursor_tag
from everloop.domain.message import Message
from everloop.domain.response_size import SMALL_BYTES, free_room
from everloop.domain.send import Send
from everloop.domain.session import Session
from everloop.domain.silence import end_of_history
from everloop.services.quiet_filter import QuietFilter
from everloop.services.session_writer import SessionWriter, require_send
from everloop.store import events, sends, sessions
from everloop.store.database import Database

_DELTA_CHARS = SMALL_BYTES // 4
_SESSIONS_PER_CHECK = 1000
_RETRY_SECONDS = 0.5


@dataclass(slots=True)
class Delta:
    """A piece of a reply's text or reasoning, sent while the model is still writing."""

    send_index: int
    round: int
    channel: Channel
    text: str


Frame = tuple[Cursor, Event | Delta]
"""One thing to send to the subscriber, with the cursor from which it could rejoin afterwards."""


class SessionStream:
    """One subscriber's position in a session. It takes events from the bus, and reads missed ones from Postgres."""

    def __init__(self, db: Database, bus: Bus, session: Session, cursor: Cursor, send_index: int | None = None) -> None:
        """Follow the whole session from `cursor`. With `send_index`, follow that send until it waits or ends."""
        self.tag = cursor_tag(session)
        self.send_index = send_index
        self._db = db
        self._bus = bus
        self._cursor = cursor
        self._subscription = bus.subscribe(session.id)
        self._topic = self._subscription.topic
        self.is_for_operator = False
        self._of_child = session.lineage is not None
        self._quiet = None if send_index else QuietFilter(db, self._topic)
        self._must_read_stored = False
        self._draft_was_cut = False
        self.has_ended = False
        self._settled: Send | None = None

    def replaying(self) -> "SessionStream":
        """Begin by reading stored events. Only a stream opened at the session's end, under its lock, can skip that."""
        self._must_read_stored = True
        return self

    def shown_to(self, caller: Caller) -> "SessionStream":
        """Show an operator everything. Until this is called, the stream holds only what an end user may see."""
        self.is_for_operator = caller.user is None
        self._quiet = None if self.is_for_operator else self._quiet
        return self

    def shown(self, send: Send) -> Send:
        """Return a send of this session as the stream's events show it."""
        return send if self.is_for_operator else visibility.shown_send(send, self._of_child)

    async def batches(self, follow: bool = True) -> AsyncGenerator[list[Frame], None]:
        """Yield frames as soon as there are any, all that are ready in one batch.

        Without `follow`, stop when caught up. A stream can be read only once, and a batch only until the next.
        """
        with closing(self._subscription):
            while not (self.has_ended or self._topic.is_deleted):
                wakes = self._topic.wake_count
                frames = list(self._live_frames()) if self._subscription.events and not self._must_read_stored else []
                if self._is_behind() and not self.has_ended:
                    frames += await self._stored_frames()
                if frames := frames + self._draft_frames():
                    yield frames
                    # The reader's variables keep this list until the next batch, which may be hours away.
                    frames.clear()
                free_room()
                # While the process stops, only a send's own stream goes on reading, so as to reach the send's end.
                if self._draft_was_cut or (self._is_behind() and (self.send_index or not self._bus.closed)):
                    await asyncio.sleep(0)
                    continue
                if (
                    self.has_ended
                    or not follow
                    or (self._bus.closed and (self._must_read_stored or not self._subscription.events))
                ):
                    return
                await self._topic.wait(wakes)

    async def wait_until_settled(self) -> Send | None:
        """Wait until the send waits or ends, and return it.

        Return None if the process stops or the session is deleted.
        """
        async for _ in self.batches():
            pass
        return self._settled

    async def wait_until_settled_or_parked(self) -> Send | None:
        """Like `wait_until_settled`, but also return None as soon as the send is parked until its provider is back."""
        async with aclosing(self.batches()) as batches:
            async for frames in batches:
                if not self.has_ended and any(
                    isinstance(item, Event) and item.type == "send.parked" for _, item in frames
                ):
                    # The event may be a replay of an outage that is over.
                    send = await sends.get(self._db, self._topic.session_id, self.send_index or 0)
                    if send and send.parked and send.options.on_outage == "wait":
                        return None
        return self._settled

    def _is_behind(self) -> bool:
        """Return True if the database may hold events that this stream has not yet yielded."""
        if self._quiet and self._quiet.is_holding:
            return self._quiet.can_decide
        draft = self._topic.draft
        return self._must_read_stored or self._cursor.event < max(
            self._topic.last_event, draft.after_event if draft else 0
        )

    def _live_frames(self) -> Iterator[Frame]:
        """Yield the frames of the events that the bus has delivered, up to the first gap in their numbers."""
        waiting = self._subscription.events
        while waiting and waiting[0][0].number <= self._cursor.event + 1 and not self.has_ended:
            if (event := self._subscription.pop()).number > self._cursor.event:
                if self._stops_at(event):
                    return
                yield from self._frames_of(event)

    def _stops_at(self, event: Event) -> bool:
        """Return whether the event is held back. It is then read from the database once its send has been decided."""
        if self._quiet and self._quiet.holds(event):
            self._must_read_stored = True
            return True
        return False

    async def _stored_frames(self) -> list[Frame]:
        """Read the next page of events from the database. During an outage, wait briefly and return none."""
        with suppress(DatabaseUnavailable):
            if self._quiet and self._quiet.is_holding:
                if last_silent := await self._quiet.decide():
                    self._cursor = Cursor(last_silent)
                return []
            if (session := await sessions.get(self._db, self._topic.session_id)) is None:
                self.has_ended = True
                return []
            page, has_more = await events.page(
                self._db, session.id, self._cursor.event, session.last_event, self.send_index
            )
            frames: list[Frame] = []
            for event in page:
                if self._stops_at(event):
                    return frames
                frames += () if self.has_ended else self._frames_of(event)
            self._must_read_stored = has_more
            if not self._must_read_stored:
                self._move_to(session.last_event, session.attempt)
                frames += self._live_frames()
            return frames
        self.has_ended = self._bus.closed
        await asyncio.sleep(_RETRY_SECONDS)
        return []

    def _frames_of(self, stored: Event) -> Iterator[Frame]:
        """Move the cursor past an event, and yield what the subscriber needs of it."""
        event = stored if self.is_for_operator else visibility.shown_event(stored, self._of_child)
        if not event or (self._quiet and self._quiet.hides(stored)):
            self._move_to(stored.number, stored.attempt)
            return
        wanted = self.send_index in (None, event.send_index)
        if wanted and (message := event.message) and message.role == "assistant":
            self._move_to(event.number - 1, event.attempt - 1)
            yield from self._unsent_text("reasoning", message.reasoning or "", message)
            yield from self._unsent_text("text", message.text, message)
        self._move_to(event.number, event.attempt)
        settles = event.type in STREAM_ENDING_EVENTS
        was_resumed = settles and event.send and event.send.settled_event != event.number
        if wanted and not was_resumed:
            if settles and self.send_index:
                self.has_ended, self._settled = True, event.send
            yield self._cursor, event

    def _draft_frames(self) -> list[Frame]:
        """Return the text of the reply in progress that the subscriber does not have yet."""
        draft, cursor, self._draft_was_cut = self._topic.draft, self._cursor, False
        if self.has_ended or self._must_read_stored or not draft or self.send_index not in (None, draft.send_index):
            return []
        if draft.attempt != cursor.attempt or draft.after_event > cursor.event:
            return []
        frames: list[Frame] = []
        for channel, text in draft.channels.items():
            is_shown = self.is_for_operator or visibility.shows_channel(channel, draft.public_reasoning, self._of_child)
            if is_shown and text.length > (sent := cursor.offset(channel)):
                piece = text.since(sent, _DELTA_CHARS)
                self._cursor = self._cursor.with_offset(channel, sent + len(piece))
                frames.append((self._cursor, Delta(draft.send_index, draft.round, channel, piece)))
                if sent + len(piece) < text.length:
                    self._draft_was_cut = True
                    break
        return frames

    def _unsent_text(self, channel: Channel, whole: str, message: Message) -> Iterator[Frame]:
        """Yield the part of a stored message's text that the subscriber did not get as deltas."""
        if rest := whole[self._cursor.offset(channel) :]:
            self._cursor = self._cursor.with_offset(channel, len(whole))
            yield self._cursor, Delta(message.send_index, message.round, channel, rest)

    def _move_to(self, event: int, attempt: int) -> None:
        """Move the cursor. Its offsets into the draft are kept only while the attempt stays the same."""
        old = self._cursor
        self._cursor = (
            Cursor(event, attempt, old.reasoning, old.text) if attempt == old.attempt else Cursor(event, attempt)
        )


class StreamService:
    """Opens streams of events, and keeps them going when a notification is lost."""

    def __init__(self, writer: SessionWriter) -> None:
        self._writer = writer
        self._unchecked: list[int] = []

    async def of_session(self, caller: Caller, public_id: str, after: str | None) -> SessionStream:
        """Open a stream of a session's events, after the event id `after`."""
        session = await self._writer.get_session(caller, public_id)
        cursor = end_of_history(session)[1] if after == "now" and caller.user else _cursor(after, session)
        stream = SessionStream(self._writer.db, self._writer.bus, session, cursor)
        return stream.replaying().shown_to(caller)

    async def of_send(self, caller: Caller, public_id: str, index: int, after: str | None) -> SessionStream | None:
        """Open a stream of one send's events. Return None if the cursor is already at the send's end."""
        session = await self._writer.get_session(caller, public_id)
        send = await require_send(self._writer.db, session, index)
        cursor = max(_cursor(after, session), Cursor(send.first_event - 1))
        if send.settled_event and cursor.event >= send.settled_event:
            return None
        return SessionStream(self._writer.db, self._writer.bus, session, cursor, index).replaying().shown_to(caller)

    async def look_for_missed_events(self) -> None:
        """Check a batch of the subscribed sessions against the database.

        A lost notification then only delays a subscriber, and the streams of a deleted session end.
        """
        self._unchecked = self._unchecked or self._writer.bus.subscribed_session_ids()
        watched, self._unchecked = self._unchecked[:_SESSIONS_PER_CHECK], self._unchecked[_SESSIONS_PER_CHECK:]
        if watched:
            last_events = await sessions.last_events(self._writer.db, watched)
            for session_id in watched:
                self._writer.bus.note_stored(session_id, last_events.get(session_id))


def _cursor(after: str | None, session: Session) -> Cursor:
    if not after:
        return Cursor()
    return Cursor.at_end(session) if after == "now" else Cursor.parse(after, session)
