"""Keeps quiet sends out of an end user's stream of a session. `domain.silence` says which sends those are.

The stream stops before a quiet send's first event until that send says or does something, and then goes on in order.
If the send ends silent, the stream skips it. A cursor therefore never passes an event that its holder may yet be due.
"""

from everloop.bus.local import Topic
from everloop.domain.event import Event
from everloop.store import sends
from everloop.store.database import Database


class QuietFilter:
    """What one stream knows of the quiet send that it reached last."""

    def __init__(self, db: Database, topic: Topic) -> None:
        self._db = db
        self._topic = topic
        self._shown = self._silent = 0
        self._held: Event | None = None
        self._checked_at = 0

    def hides(self, event: Event) -> bool:
        """Return whether an event is skipped. Whether a wake-up will say anything is not known while it is queued."""
        return event.quiet and (event.type == "send.queued" or event.send_index == self._silent)

    def holds(self, event: Event) -> bool:
        """Return whether the stream must stop before this event, until `decide` has ruled on its send."""
        if not event.quiet or self.hides(event) or event.send_index == self._shown:
            return False
        self._held, self._checked_at = event, 0
        return True

    @property
    def is_holding(self) -> bool:
        return self._held is not None

    @property
    def can_decide(self) -> bool:
        """Whether anything has happened since `decide` last found the held send still quiet."""
        return self._checked_at <= self._topic.last_event or self._is_speaking()

    async def decide(self) -> int | None:
        """Look at the held send. If it begins a run of silent ones, return the last event of that run."""
        event = self._held
        assert event
        checked_at, session_id = self._topic.last_event + 1, self._topic.session_id
        send = await sends.get(self._db, session_id, event.send_index)
        if send and send.silent:
            # Otherwise an event of something else came in the middle of the send, and must not be skipped.
            is_in_run = send.silent_after is not None and send.silent_after < event.number
            last = await sends.end_of_silence(self._db, session_id, send) if is_in_run else None
            self._silent, self._held = send.index, None
            return last
        if not (send and send.quiet) or self._is_speaking():
            self._shown, self._held = event.send_index, None
        self._checked_at = checked_at
        return None

    def _is_speaking(self) -> bool:
        draft, held = self._topic.draft, self._held
        return bool(draft and held and draft.send_index == held.send_index and draft.channels["text"].since(0).strip())
