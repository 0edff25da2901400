"""How a job works through items, so that no item can stop it or hold up the others."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import TypeVar

from prometheus_client import Counter

from everloop.domain.errors import DatabaseUnavailable, describe_error
from everloop.domain.log import log
from everloop.domain.party import Party, working_for
from everloop.domain.queueing import Queues, watching_queues
from everloop.domain.set_aside import Item
from everloop.domain.text import clean
from everloop.loop.committer import NoSession
from everloop.observe.masking import Masker
from everloop.store import set_aside
from everloop.store.database import Database

T = TypeVar("T")

TIMEOUT_SECONDS, DELETION_TIMEOUT_SECONDS = 30, 120

_PATIENCE_SECONDS = 0.25
# A slow item may hold a connection.
_SLOW_ITEMS_PER_TENANT = 3
_SHORTEST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.02, 1
_MAX_BUSY_SECONDS = 10
_TICK_SECONDS = 1
_FORGET_BUSY_SECONDS = 5
_LOG_EVERY_SECONDS = 60
_ERROR_CHARS = 500


@dataclass(slots=True)
class _Busy:
    """An item that could not be worked on for a reason that usually passes. Times are the monotonic clock's."""

    since: float
    skip_until: float
    revision: int | None = None


class Worklist:
    """Runs the items of one job, each in a task of its own. `SetAsideService.worklist` makes one.

    - An item that raises or passes its timeout is set aside.
    - A slow item goes on in the background, while the job moves to the next.
    - An item that raises `NoSession` or `DatabaseUnavailable` is busy. It is tried again in a moment, and is set aside
      only if it stays busy.
    - While the database is down, recovers or waits for its standby, no item is blamed for being slow or busy.

    The job's query must select only keys, and must have the condition `store.set_aside.is_ready`.
    """

    def __init__(
        self, job: str, db: Database, failures: Counter, mask: Masker, timeout_seconds: float, wake: asyncio.Event
    ) -> None:
        self.job = job
        self.wake = wake
        """Set when an item that was left out can be tried again. Give it to the `Job`."""
        self.has_items_set_aside = True
        """While this is False, an item that succeeds costs no statement to clear its entry."""
        self._db, self._failures, self._mask = db, failures, mask
        self._timeout_seconds = timeout_seconds
        self._running: dict[Item, asyncio.Task[object]] = {}
        self._slow: set[Item] = set()
        self._busy: dict[str, _Busy] = {}
        self._next_log_at = 0.0

    @property
    def skip(self) -> list[str]:
        """The keys of the items that the job's query must leave out, besides those that are set aside."""
        self._forget_stale_busy(now := time.monotonic())
        return [*(item.key for item in self._slow), *(key for key, busy in self._busy.items() if now < busy.skip_until)]

    @property
    def stalled_tenants(self) -> list[str]:
        """The tenants that have so many slow items that no more of theirs are started."""
        return [tenant for tenant in {item.tenant_id for item in self._slow} if tenant and self._is_stalled(tenant)]

    async def work_through(self, items: Iterable[Item], work: Callable[[Item], Awaitable[object]]) -> bool:
        """Work on the items in order. Return False if none was tried, so that asking for more at once is useless."""
        tried, slowed = False, set[str | None]()
        for item in items:
            # A tenant whose items are slow keeps the others waiting only once for each batch.
            if item.tenant_id not in slowed and self._may_start(item):
                tried = True
                await self.attempt(item, work)
                if item in self._slow:
                    slowed.add(item.tenant_id)
        return tried

    async def attempt(self, item: Item, work: Callable[[Item], Awaitable[T]]) -> T | None:
        """Work on one item. Return the result, or None if the item failed, is busy or goes on in the background."""
        if not self._may_start(item):
            return None
        task = self.start(item, work)
        await asyncio.wait([task], timeout=_PATIENCE_SECONDS)
        if not task.done():
            self._slow.add(item)
        return task.result() if task.done() and not task.cancelled() else None

    def start(
        self, item: Item, work: Callable[[Item], Awaitable[T]], extra_seconds: float = 0
    ) -> "asyncio.Task[T | None]":
        """Start on an item without waiting, for a job that limits its own concurrency."""
        with working_for(Party(item.tenant_id)):
            task = asyncio.create_task(self._guard(item, work, self._timeout_seconds + extra_seconds))
        self._running[item] = task
        task.add_done_callback(lambda _: self._on_done(item, task))
        return task

    async def set_aside(self, item: Item, error: BaseException | str) -> None:
        """Record that an item has failed. At most one failure a minute is logged, however many there are."""
        cause = clean(self._mask(error if isinstance(error, str) else describe_error(error))[:_ERROR_CHARS])
        # If the database is away, the item is found and tried again when it is back.
        with suppress(DatabaseUnavailable):
            await set_aside.add(self._db, self.job, item, cause)
            self.has_items_set_aside = True
            self._failures.labels(self.job).inc()
            if time.monotonic() >= self._next_log_at:
                self._next_log_at = time.monotonic() + _LOG_EVERY_SECONDS
                details = {"cause": cause} if isinstance(error, str) else {"exc_info": error}
                log.error("an item was set aside; GET /v1/set-aside lists them all", job=self.job, **details)

    def cancel(self) -> None:
        """Cancel the items that are running, at shutdown."""
        for task in self._running.values():
            task.cancel()

    @property
    def _database_works(self) -> bool:
        return not (self._db.is_down or self._db.has_just_recovered)

    def _forget_stale_busy(self, now: float) -> None:
        """Forget the items that have not been found busy lately. The process may have been paused since."""
        self._busy = {key: busy for key, busy in self._busy.items() if now < busy.skip_until + _FORGET_BUSY_SECONDS}

    def _may_start(self, item: Item) -> bool:
        return item not in self._running and not self._is_stalled(item.tenant_id)

    def _is_stalled(self, tenant_id: str | None) -> bool:
        return sum(item.tenant_id == tenant_id for item in self._slow) >= _SLOW_ITEMS_PER_TENANT

    def _on_done(self, item: Item, task: "asyncio.Task[object]") -> None:
        if self._running.get(item) is task:
            del self._running[item]
        if item in self._slow:
            self._slow.remove(item)
            self.wake.set()

    async def _guard(self, item: Item, work: Callable[[Item], Awaitable[T]], seconds: float) -> T | None:
        started_at, timeout = time.monotonic(), asyncio.timeout(None)
        try:
            async with timeout:
                with watching_queues() as queues, self._expiring(timeout, seconds, queues):
                    result = await work(item)
        except (NoSession, DatabaseUnavailable) as error:
            await self._on_busy(item, started_at, error)
        except Exception as error:  # noqa: BLE001
            await self.set_aside(item, f"It did not finish in {seconds:g} seconds." if timeout.expired() else error)
        else:
            self._busy.pop(item.key, None)
            if self.has_items_set_aside:
                with suppress(DatabaseUnavailable):
                    await set_aside.clear(self._db, self.job, item)
            return result
        return None

    @contextmanager
    def _expiring(self, timeout: asyncio.Timeout, seconds: float, queues: Queues) -> Iterator[None]:
        """Expire `timeout` after `seconds` in which this process ran, the database worked and the item was in no queue.

        The time is counted in ticks, so that an item is not blamed for an outage or for a pause of the process. Also,
        cancelling a commit that waits for a synchronous standby would make it take effect without the standby.
        """
        timer: asyncio.TimerHandle

        def tick(seconds_left: float) -> None:
            nonlocal timer
            if self._database_works and not queues.count:
                seconds_left -= _TICK_SECONDS
            if seconds_left > 0:
                timer = loop.call_later(_TICK_SECONDS, tick, seconds_left)
            else:
                timeout.reschedule(0)

        loop = asyncio.get_running_loop()
        timer = loop.call_later(_TICK_SECONDS, tick, seconds)
        try:
            yield
        finally:
            timer.cancel()

    async def _on_busy(self, item: Item, started_at: float, error: NoSession | DatabaseUnavailable) -> None:
        now, is_locked = time.monotonic(), isinstance(error, NoSession)
        self._forget_stale_busy(now)
        # One lost connection says nothing about the item, however long that try took.
        busy = self._busy.setdefault(item.key, _Busy(started_at if is_locked else now, started_at))
        if not (is_locked or self._database_works):
            busy.since = now
        pause = min(max(now - busy.since, _SHORTEST_PAUSE_SECONDS), _LONGEST_PAUSE_SECONDS)
        busy.skip_until = now + (pause if is_locked else _LONGEST_PAUSE_SECONDS)
        if is_locked and pause == _LONGEST_PAUSE_SECONDS:
            # A session that keeps changing is in demand, or other processes get to it first. It is not stuck.
            with suppress(DatabaseUnavailable):
                if (revision := await set_aside.revision_of(self._db, item.session_id)) != busy.revision:
                    busy.revision, busy.since = revision, now - pause
        if now - busy.since > _MAX_BUSY_SECONDS and self._database_works:
            await self.set_aside(item, "Its session stays locked." if is_locked else error)
        elif is_locked:
            # The event loop's clock is coarser than ours, and the item must be ready when the job wakes.
            asyncio.get_running_loop().call_later(pause + 0.002, self.wake.set)
