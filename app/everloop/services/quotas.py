"""The rate, concurrency and spending limits on a tenant's and an end user's sends.

They hold across processes. An end user's rates are counted in the database. So are a tenant's sends, one at a time,
when it is near a limit. Far below its limits, a process counts in memory and asks the database about once a second.
A process that is alone sees every request, so for it a tenant is near a limit only once the count has reached it.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta

from everloop.domain.caller import Caller
from everloop.domain.clock import now
from everloop.domain.errors import TooLarge, TooManyRequests
from everloop.domain.tenant import TenantLimits
from everloop.store import files, rates, usage
from everloop.store.database import Executor

_RECOUNT_SECONDS = 1
_MINUTE = 60
# This is more than all processes together accept from one tenant between two counts.
_NEAR_LIMIT = 1000


class _SlidingMinute:
    """The times at which this process admitted something during the last minute."""

    def __init__(self) -> None:
        self.times: deque[float] = deque()

    def count(self) -> int:
        while self.times and self.times[0] <= time.monotonic() - _MINUTE:
            self.times.popleft()
        return len(self.times)

    def check(self, rate: int | None, detail: str) -> None:
        """Raise `TooManyRequests` if `rate` things have already been admitted in the last minute."""
        if rate and self.count() >= rate:
            raise TooManyRequests("rate_limited", detail, self.times[0] + _MINUTE - time.monotonic())


@dataclass(slots=True)
class _TenantLoad:
    """This process's view of how many sends a tenant has: queued or running, and started in the last minute."""

    at_once: int = 0
    in_minute: int = 0
    """This and `at_once` are the database's last count, plus what this process has admitted since."""
    counted_at: float = -_RECOUNT_SECONDS
    uncommitted: int = 0
    """The sends that this process has admitted and whose transactions are still open."""
    admitted_here: _SlidingMinute = field(default_factory=_SlidingMinute)
    """The sends that this process admitted. The database's count misses those of deleted sessions."""
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    """Held during a count, which would otherwise overwrite the sends that were admitted meanwhile."""

    @property
    def is_stale(self) -> bool:
        return time.monotonic() - self.counted_at > _RECOUNT_SECONDS


@dataclass(slots=True)
class QuotaTicket:
    """One send's request to be admitted under its tenant's limits."""

    caller: Caller
    limits: TenantLimits
    load: _TenantLoad
    margin: int
    """How many sends other processes may have admitted since the last count."""
    is_uncommitted: bool = False
    """Whether the send is counted in `load.uncommitted`."""

    async def take(self, tx: Executor, adds_work: bool = True) -> None:
        """Count the send, or raise `TooManyRequests` if it would exceed a limit.

        `adds_work` is False for a steer or an interrupt, which the limit on concurrent sends does not apply to.
        """
        load, rate = self.load, self.limits.sends_per_minute
        max_at_once = self.limits.sends_at_once if adds_work else None
        await _check_spend(tx, self.caller.tenant_id, self.limits.max_cost_per_day)
        await limit_user_rate(tx, self.caller, self.limits, "sends")
        load.admitted_here.check(rate, self._too_fast)
        async with load.lock:
            if load.is_stale and not self._is_near_a_limit():
                await self._recount(tx)
            if is_far := not self._is_near_a_limit():
                load.uncommitted, self.is_uncommitted = load.uncommitted + 1, True
        if not is_far:
            await self._check_exactly(tx, max_at_once)
        load.at_once, load.in_minute = load.at_once + 1, load.in_minute + 1
        if rate:
            load.admitted_here.times.append(time.monotonic())

    @property
    def _too_fast(self) -> str:
        return f"The tenant may make {self.limits.sends_per_minute} sends a minute."

    def _is_near_a_limit(self) -> bool:
        limits, load = self.limits, self.load
        return self._is_near(load.at_once, limits.sends_at_once) or self._is_near(
            load.in_minute, limits.sends_per_minute
        )

    def _is_near(self, count: int, limit: int | None) -> bool:
        return bool(limit and count + self.margin >= limit)

    async def _check_exactly(self, tx: Executor, max_at_once: int | None) -> None:
        tenant, rate = self.caller.tenant_id, self.limits.sends_per_minute
        # This also locks the tenant's row until the commit, so the next send is counted after this one is stored.
        if wait := await rates.add(tx, rates.subject_of("sends", tenant), rate):
            raise TooManyRequests("rate_limited", self._too_fast, wait)
        async with self.load.lock:
            await self._recount(tx)
        if max_at_once and self.load.at_once >= max_at_once:
            detail = f"The tenant has {max_at_once} sends queued or running, its limit."
            raise TooManyRequests("too_many_sends", detail, 1)
        # The row above lacks the sends that were admitted far below the limit.
        if rate and self.load.in_minute >= rate:
            raise TooManyRequests(
                "rate_limited", self._too_fast, await usage.seconds_until_rate_limit_frees(tx, tenant)
            )

    async def _recount(self, tx: Executor) -> None:
        """Count for each limit that is near, and about once a second for the other. A count reads every send in it."""
        load, tenant = self.load, self.caller.tenant_id
        uncommitted, is_stale = load.uncommitted, load.is_stale
        if (max_at_once := self.limits.sends_at_once) and (is_stale or self._is_near(load.at_once, max_at_once)):
            load.at_once = uncommitted + await usage.count_active_sends(tx, tenant, max_at_once)
        if (rate := self.limits.sends_per_minute) and (is_stale or self._is_near(load.in_minute, rate)):
            load.in_minute = uncommitted + await usage.count_sends_in_last_minute(tx, tenant, rate)
        if is_stale:
            load.counted_at = time.monotonic()


class Quotas:
    """Holds this process's counts for each tenant. `is_shared` says whether there are other processes."""

    def __init__(self, is_shared: Callable[[], bool]) -> None:
        self._is_shared = is_shared
        self._loads: dict[str, _TenantLoad] = {}

    @contextmanager
    def ticket(self, caller: Caller, limits: TenantLimits) -> Iterator[QuotaTicket]:
        """Yield a ticket for one send.

        Enter this block before the transaction that stores the send, and call `take` inside that transaction.
        """
        load = self._loads.get(caller.tenant_id) or self._loads.setdefault(caller.tenant_id, _TenantLoad())
        ticket = QuotaTicket(caller, limits, load, margin=_NEAR_LIMIT if self._is_shared() else 0)
        try:
            yield ticket
        finally:
            load.uncommitted -= ticket.is_uncommitted


async def limit_user_rate(db: Executor, caller: Caller, limits: TenantLimits, resource: str, per_send: int = 1) -> None:
    """Limit how fast an end user creates a resource, such as sessions, to `per_send` for each send allowed."""
    if caller.user and limits.sends_per_user_per_minute:
        rate = limits.sends_per_user_per_minute * per_send
        if wait := await rates.add(db, rates.subject_of(resource, caller.tenant_id, caller.user.id), rate):
            raise TooManyRequests("rate_limited", f"A user may make {rate} {resource} a minute.", wait)


async def require_file_storage(db: Executor, tenant_id: str, limits: TenantLimits, added_bytes: int) -> None:
    """Raise `TooLarge` if the tenant's files would pass its limit with this many more bytes."""
    if fault := await files.storage_fault(db, tenant_id, limits, added_bytes):
        raise TooLarge("file_storage_full", f"There is no room: {fault}. Deleting a session frees its files.")


async def _check_spend(db: Executor, tenant_id: str, limit: float | None) -> None:
    if limit and await usage.tenant_spent_today(db, tenant_id) >= limit:
        midnight = now().replace(hour=0, minute=0, second=0, microsecond=0) + timedelta(days=1)
        detail = f"The tenant has spent its ${limit:g} for this UTC day."
        raise TooManyRequests("spend_limit", detail, (midnight - now()).total_seconds())
