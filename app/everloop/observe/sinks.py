"""Delivers stored events to sinks. Each sink has a thread and a bounded queue, so it cannot slow anything else.

A sink is a file or a plugin's function that receives every stored event.
"""

import asyncio
import inspect
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from typing import Any, NamedTuple

from prometheus_client import Counter

from everloop.domain.clock import now
from everloop.domain.errors import describe_error
from everloop.domain.event import Event
from everloop.domain.jsontext import Json, dump
from everloop.domain.log import log
from everloop.domain.session import Session
from everloop.domain.writes import PendingWrites
from everloop.observe.masking import Masker
from everloop.observe.observer import EventSerializer, Observer
from everloop.observe.private_calls import without_private_calls

MAX_QUEUED_CHARS = 64_000_000

_BATCH_SIZE = 500
_PAUSE_SECONDS = 0.2
_CLOSE_SECONDS = 2
_WRITE_SECONDS = 60

Write = Callable[[list[Json]], Any]
"""A sink's function. It takes a batch of events, and may be async."""


class _Queued(NamedTuple):
    session: Session
    event: Event
    time: datetime
    chars: int


class Sink(Observer):
    """Queues committed events and passes them, masked and in batches, to `write`. A full queue drops new events."""

    def __init__(
        self, name: str, write: Write, serialize: EventSerializer, mask: Masker, capacity: int, counts: Counter
    ) -> None:
        self._name, self._write = name, write
        self._serialize, self._mask = serialize, mask
        self._capacity = capacity
        self._written, self._dropped, self._failed = (counts.labels(name, o) for o in ("written", "dropped", "failed"))
        self._queue: list[_Queued] = []
        self._queued_chars = 0
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._is_failing = False
        self._writing_since: float | None = None
        self._thread = threading.Thread(target=self._deliver_until_closed, name=f"sink {name}", daemon=True)
        self._thread.start()

    def committed(self, session: Session, writes: PendingWrites) -> None:
        if not writes.events:
            return
        # The session keeps changing, so the queue holds a copy, without the large fields that sinks do not get.
        snapshot, committed_at = replace(session, instructions=None, metadata={}), now()
        with self._lock:
            for event in writes.events:
                if len(self._queue) < self._capacity and self._queued_chars < MAX_QUEUED_CHARS:
                    self._queue.append(queued := _Queued(snapshot, event, committed_at, len(dump(event))))
                    self._queued_chars += queued.chars
                else:
                    self._dropped.inc()

    def fault(self) -> str | None:
        if (since := self._writing_since) and time.monotonic() - since > _WRITE_SECONDS:
            return "it hangs"
        return "it fails" if self._is_failing else None

    async def close(self) -> None:
        """Wait briefly for the queued events to be delivered. A sink that hangs does not delay the exit any longer."""
        self._closing.set()
        await asyncio.to_thread(self._thread.join, _CLOSE_SECONDS)

    def _deliver_until_closed(self) -> None:
        with asyncio.Runner() as loop:
            is_last = False
            while not is_last:
                is_last = self._closing.wait(_PAUSE_SECONDS)
                while batch := self._take_batch():
                    self._deliver(batch, loop)

    def _take_batch(self) -> list[_Queued]:
        with self._lock:
            batch, self._queue = self._queue[:_BATCH_SIZE], self._queue[_BATCH_SIZE:]
            self._queued_chars -= sum(queued.chars for queued in batch)
        return batch

    def _payload(self, item: _Queued) -> Json:
        event = without_private_calls(item.session, item.event)
        masked: Json = self._mask(self._serialize(item.session, event, item.time))
        return masked

    def _deliver(self, batch: list[_Queued], loop: asyncio.Runner) -> None:
        self._writing_since = time.monotonic()
        try:
            outcome = self._write(list(map(self._payload, batch)))
            if inspect.isawaitable(outcome):
                loop.run(asyncio.wait_for(outcome, _WRITE_SECONDS))
        except BaseException as error:  # noqa: BLE001
            if not self._is_failing:
                log.warning("a sink fails, and its events are lost", sink=self._name, cause=describe_error(error))
            self._failed.inc(len(batch))
            self._is_failing = True
        else:
            self._written.inc(len(batch))
            self._is_failing = False
        self._writing_since = None
