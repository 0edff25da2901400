"""The bus within one process: it passes each session's events and streamed text to that session's subscribers."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from weakref import WeakSet, WeakValueDictionary

import msgspec

from everloop.bus.draft import Draft
from everloop.bus.feeds import FeedWatches
from everloop.domain.event import Channel, Event
from everloop.domain.response_size import SMALL_BYTES
from everloop.domain.session import Session
from everloop.domain.user_events import feed_key, has_feed

# Writing to a socket is most of a token's cost, so tokens are batched. At this interval text still looks continuous.
_TEXT_INTERVAL_SECONDS = 0.03
# This stands for the fields of an event that `_size` does not measure.
_EVENT_BYTES = 400
_encode = msgspec.json.Encoder(enc_hook=str).encode

ALL_WORK = 0
"""In place of a send's index, this aborts whatever runs for a session."""


class Topic:
    """One session's live state. It exists only while a run or a subscription refers to it."""

    def __init__(self, session_id: int) -> None:
        self.session_id = session_id
        self.draft: Draft | None = None
        self.last_event = 0
        """The number of the last event known to be stored, even if this process did not see the event itself."""
        self.is_deleted = False
        """Whether the session has been deleted."""
        self.subscriptions: WeakSet[Subscription] = WeakSet()
        self.wake_count = 0
        """How many times `wake` has been called."""
        self._woken = asyncio.Event()
        self._next_wake_at = 0.0
        self._delayed_wake: asyncio.TimerHandle | None = None

    def show(self, draft: Draft) -> None:
        """Wake the subscribers for a draft's new text: at once after a pause, or else when the interval has passed."""
        seconds_left = self._next_wake_at - time.monotonic()
        if seconds_left <= 0 or draft is not self.draft:
            self.draft = draft
            self._wake_for_text()
        elif self._delayed_wake is None:
            self._delayed_wake = asyncio.get_running_loop().call_later(seconds_left, self._wake_for_text)

    def wake(self) -> None:
        self.wake_count += 1
        self._woken.set()
        self._woken.clear()

    async def wait(self, seen_wake_count: int) -> None:
        """Wait for the next `wake`. Return at once if there was one since the caller read `wake_count`."""
        if self.wake_count == seen_wake_count:
            await self._woken.wait()

    def _wake_for_text(self) -> None:
        if self._delayed_wake:
            self._delayed_wake.cancel()
        self._delayed_wake, self._next_wake_at = None, time.monotonic() + _TEXT_INTERVAL_SECONDS
        self.wake()


class Subscription:
    """One subscriber's queue of events.

    It holds at most `SMALL_BYTES`. A subscriber finds a gap where an event did not fit, and reads that from the
    database. A subscription also ends when it is garbage collected, so a response that never starts leaks nothing.
    """

    def __init__(self, topic: Topic) -> None:
        self.topic = topic
        self.events: deque[tuple[Event, int]] = deque()
        """The events, each with its size."""
        self._size = 0
        topic.subscriptions.add(self)

    def offer(self, event: Event, size: int) -> None:
        if self._size + size <= SMALL_BYTES:
            self.events.append((event, size))
            self._size += size

    def pop(self) -> Event:
        event, size = self.events.popleft()
        self._size -= size
        return event

    def close(self) -> None:
        self.topic.subscriptions.discard(self)
        self.events.clear()


class Bus:
    """Passes events and drafts to subscribers, and tells the worker about aborts, due sessions and signals."""

    def __init__(self) -> None:
        self.closed = False
        self.is_alone = True
        """True until a message arrives from another process."""
        self.work_available = asyncio.Event()
        """Set when a session may need a worker."""
        self.signals_available = asyncio.Event()
        """Set when one session may have left a signal for another."""
        self.on_abort: Callable[[int, int], None] = lambda session_id, send_index: None
        """Called when any process announces that a send is to be aborted."""
        self.on_work: Callable[[int], None] = lambda session_id: None
        """Called with each session that needs a worker because of this process, and not of another one."""
        self.feeds = FeedWatches()
        self._topics: WeakValueDictionary[int, Topic] = WeakValueDictionary()

    def topic(self, session_id: int) -> Topic:
        """Return a session's topic, creating it if there is none."""
        return self._topics.get(session_id) or self._topics.setdefault(session_id, Topic(session_id))

    def subscribe(self, session_id: int) -> Subscription:
        return Subscription(self.topic(session_id))

    def subscribed_session_ids(self) -> list[int]:
        """Return the ids of the sessions that have a subscriber in this process."""
        return [session_id for session_id, topic in self._topics.items() if topic.subscriptions]

    def publish(self, session_id: int, events: list[Event]) -> None:
        """Pass events to the session's subscribers. Call this only after the events have been committed."""
        if topic := self._topics.get(session_id):
            if topic.draft and topic.draft.attempt < events[-1].attempt:
                topic.draft = None
            subscriptions = list(topic.subscriptions)
            for event in events if subscriptions else ():
                size = _size(event)
                for subscription in subscriptions:
                    subscription.offer(event, size)
            topic.last_event = max(topic.last_event, events[-1].number)
            topic.wake()

    def write(self, topic: Topic, draft: Draft, channel: Channel, text: str) -> None:
        """Append streamed text to a draft, and show it to subscribers unless a newer draft has replaced it."""
        draft.channels[channel].append(text)
        if topic.draft is None or topic.draft.attempt <= draft.attempt:
            topic.show(draft)

    def note_stored(self, session_id: int, last_event: int | None) -> None:
        """Tell subscribers that the database has events up to `last_event`. None means the session was deleted."""
        topic = self._topics.get(session_id)
        if topic and (last_event is None or last_event > topic.last_event):
            topic.is_deleted, topic.last_event = last_event is None, last_event or 0
            topic.wake()

    def announce_feed(self, session: Session) -> None:
        """Tell the subscribers of a user's feed that an entry for this session has been committed."""
        if session.user_id and has_feed(session):
            self._wake_feed(feed_key(session.tenant_id, session.user_id))

    def _wake_feed(self, key: str) -> None:
        self.feeds.wake(key)

    def announce_abort(self, session_id: int, send_index: int) -> None:
        """Tell the process that runs a send that an abort of it has been stored."""
        self.on_abort(session_id, send_index)

    def announce_work(self, session_id: int) -> None:
        """Tell the workers that a session is due, which means that it needs a worker."""
        self.on_work(session_id)
        self.work_available.set()

    def announce_signals(self) -> None:
        """Tell the workers that a signal between sessions is waiting to be delivered."""
        self.signals_available.set()

    def close(self) -> None:
        """End every stream once it has caught up."""
        self.closed = True
        for topic in self._topics.values():
            topic.wake()
        for watch in self.feeds.all():
            watch.woken.set()


def _size(event: Event) -> int:
    """Return about how many bytes an event takes in a stream."""
    send = event.send and (event.send.output_text, event.send.output, event.send.pending, event.send.options.metadata)
    return _EVENT_BYTES + len(_encode((event.data, event.message, send)))
