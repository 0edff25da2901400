"""Extends the bus across processes, by broadcasting batches of small messages called notes.

A draft's text is sent only while another process watches its session, and a process that is alone sends nothing.
A note is a JSON list:

    ["hello"], ["here"]              a process has started to listen, and the others answer "here"
    ["stored", session, number]      events up to that number are in the database
    ["feed", key]                    a user's feed has new entries
    ["watch", session]               the sender wants the session's draft, from its start
    ["text", session, attempt, after_event, send_index, round, public_reasoning, channel, offset, text]
    ["abort", session, send_index], ["work"], ["signals"]
"""

import asyncio
import secrets
import time
from collections.abc import Callable, Iterator
from typing import Any, Protocol

from pydantic_core import from_json

from everloop.bus.draft import Draft
from everloop.bus.local import Bus, Subscription, Topic
from everloop.domain.event import Channel, Event
from everloop.domain.jsontext import dump

_BATCH_SECONDS = 0.02
_WATCH_SECONDS = 30
_GREET_AGAIN_SECONDS = 0.5
# A character is at most six bytes of JSON, which leaves room for the rest of the note.
_BYTES_PER_CHARACTER = 7


class BroadcastChannel(Protocol):
    """A broadcast channel between processes. It may lose payloads, but it keeps the order of each sender's."""

    max_bytes: int

    async def send(self, payloads: list[str]) -> bool:
        """Broadcast the payloads. Return False if the channel is down."""

    async def listen(self, on_payload: Callable[[str], None], on_connect: Callable[[], None]) -> None:
        """Pass every payload, including this process's own, to `on_payload` until cancelled.

        `on_connect` is called each time the subscription starts, including after a lost connection.
        """


class RelayedBus(Bus):
    """A bus that also exchanges its events, drafts and announcements with other processes over a `BroadcastChannel`."""

    def __init__(self, broadcast: BroadcastChannel) -> None:
        super().__init__()
        self._broadcast = broadcast
        self._sender_id = secrets.token_hex(4)
        self._notes: list[list[Any]] = []
        self._has_notes = asyncio.Event()
        self._watched_until: dict[int, float] = {}
        """When other processes' interest in a session's draft expires, by session id."""
        self._unsent: dict[tuple[int, Channel], tuple[Draft, int]] = {}
        """The draft and the offset from which its text has yet to be broadcast, by session id and channel."""

    async def run(self) -> None:
        """Send and receive notes until cancelled."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._broadcast.listen(self._receive, self._greet))
            tasks.create_task(self._renew_watches())
            while True:
                await self._has_notes.wait()
                await self.flush()
                await asyncio.sleep(_BATCH_SECONDS)

    async def flush(self) -> None:
        """Send the queued notes and any unsent draft text now."""
        self._has_notes.clear()
        notes, self._notes = [*self._notes, *self._take_text_notes()], []
        if notes and not await self._broadcast.send(list(self._pack_into_payloads(notes))) and ["hello"] in notes:
            # If the greeting were lost, two processes could each go on assuming that they are alone.
            asyncio.get_running_loop().call_later(_GREET_AGAIN_SECONDS, self._greet)

    def subscribe(self, session_id: int) -> Subscription:
        self._queue_note("watch", session_id)
        return super().subscribe(session_id)

    def publish(self, session_id: int, events: list[Event]) -> None:
        super().publish(session_id, events)
        self._queue_note("stored", session_id, events[-1].number)

    def write(self, topic: Topic, draft: Draft, channel: Channel, text: str) -> None:
        if topic.session_id in self._watched_until:
            unsent = self._unsent.get((topic.session_id, channel))
            if not unsent or unsent[0] is not draft:
                self._unsent[topic.session_id, channel] = draft, draft.channels[channel].length
            self._has_notes.set()
        super().write(topic, draft, channel, text)

    def announce_abort(self, session_id: int, send_index: int) -> None:
        super().announce_abort(session_id, send_index)
        self._queue_note("abort", session_id, send_index)

    def announce_work(self, session_id: int) -> None:
        super().announce_work(session_id)
        self._queue_note("work")

    def announce_signals(self) -> None:
        super().announce_signals()
        self._queue_note("signals")

    def _wake_feed(self, key: str) -> None:
        super()._wake_feed(key)
        self._queue_note("feed", key)

    def _queue_note(self, *note: Any) -> None:
        if not self.is_alone:
            self._notes.append(list(note))
            self._has_notes.set()

    def _greet(self) -> None:
        self._notes.append(["hello"])
        self._has_notes.set()

    def _watch_all(self) -> None:
        for session_id in self.subscribed_session_ids():
            self._queue_note("watch", session_id)

    async def _renew_watches(self) -> None:
        """Keep renewing this process's watches, and drop the expired watches of other processes."""
        while True:
            await asyncio.sleep(_WATCH_SECONDS / 3)
            self._watch_all()
            self._watched_until = {key: end for key, end in self._watched_until.items() if end > time.monotonic()}

    def _take_text_notes(self) -> Iterator[list[Any]]:
        unsent, self._unsent = self._unsent, {}
        size = self._broadcast.max_bytes // _BYTES_PER_CHARACTER
        for (session_id, channel), (draft, offset) in unsent.items():
            head = ["text", session_id, draft.attempt, draft.after_event, draft.send_index, draft.round]
            head += [draft.public_reasoning, channel]
            text = draft.channels[channel].since(offset)
            for start in range(0, len(text), size):
                yield [*head, offset + start, text[start : start + size]]

    def _pack_into_payloads(self, notes: list[list[Any]]) -> Iterator[str]:
        """Yield JSON lists that each fit the channel's size limit and start with the sender's id."""
        batch, size = [dump(self._sender_id)], 16
        for note in map(dump, notes):
            length = len(note.encode()) + 1
            if size + length > self._broadcast.max_bytes:
                yield f"[{','.join(batch)}]"
                batch, size = batch[:1], 16
            batch.append(note)
            size += length
        yield f"[{','.join(batch)}]"

    def _receive(self, payload: str) -> None:
        try:
            sender, *notes = from_json(payload)
        except (ValueError, TypeError):
            # The Postgres or Valkey server may be shared, and anyone on it can write to the channel.
            return
        if sender == self._sender_id:
            return
        self.is_alone = False
        for note in notes:
            match note:
                case ["hello"]:
                    self._queue_note("here")
                    self._watch_all()
                case ["here"]:
                    self._watch_all()
                case ["stored", session_id, number]:
                    self.note_stored(session_id, number)
                case ["feed", str(key)]:
                    self.feeds.wake(key)
                case ["watch", session_id]:
                    self._start_relaying(session_id)
                case ["text", session_id, attempt, after_event, send_index, round_, public, channel, offset, text]:
                    incoming = MirroredDraft(attempt, after_event, send_index, round_, public)
                    self._append_remote_text(session_id, incoming, channel, offset, text)
                case ["abort", session_id, send_index]:
                    super().announce_abort(session_id, send_index)
                case ["work"]:
                    self.work_available.set()
                case ["signals"]:
                    super().announce_signals()

    def _start_relaying(self, session_id: int) -> None:
        """Begin to send a session's draft to other processes, starting with the text that it already has."""
        self._watched_until[session_id] = time.monotonic() + _WATCH_SECONDS
        if (topic := self._topics.get(session_id)) and topic.draft and not isinstance(topic.draft, MirroredDraft):
            self._unsent |= {(session_id, channel): (topic.draft, 0) for channel in topic.draft.channels}
            self._has_notes.set()

    def _append_remote_text(
        self, session_id: int, incoming: "MirroredDraft", channel: Channel, offset: int, text: str
    ) -> None:
        """Add text from another process to the local copy of its draft. If some text was missed, ask for it again."""
        if not (topic := self._topics.get(session_id)):
            return
        draft = topic.draft if topic.draft and topic.draft.attempt >= incoming.attempt else incoming
        if draft.attempt != incoming.attempt or not isinstance(draft, MirroredDraft):
            return
        if offset > (length := draft.channels[channel].length):
            self._queue_note("watch", session_id)
        elif new := text[length - offset :]:
            super().write(topic, draft, channel, new)


class MirroredDraft(Draft):
    """A copy of a draft that another process is writing."""
