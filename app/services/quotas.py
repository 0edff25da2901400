"""How much a tenant and its end users may send. The database is asked about once a second, and at a limit."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta

from app.domain.caller import Caller
from app.domain.clock import now
from app.domain.errors import TooMany
from app.domain.tenant import TenantLimits
from app.store import usage
from app.store.database import Executor

_COUNT_SECONDS = 1
_MINUTE = 60
_MOST_USERS = 100_000


@dataclass(slots=True)
class _Meter:
    """The database's last count, and what this process has let in since."""

    count: int = 0
    counted_at: float = -_COUNT_SECONDS
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)


@dataclass(slots=True)
class _Load:
    at_once: _Meter = field(default_factory=_Meter)
    in_minute: _Meter = field(default_factory=_Meter)
    uncommitted: int = 0


class Quotas:
    def __init__(self) -> None:
        self._loads: dict[str, _Load] = {}
        self._users: dict[tuple[str, str], deque[float]] = {}

    @contextmanager
    def ticket(self, caller: Caller, limits: TenantLimits) -> Iterator[Callable[[Executor], Awaitable[None]]]:
        """Wraps the transaction that stores a send. What it gives is called in there, and raises past a limit."""
        load, tenant, taken = self._loads.setdefault(caller.tenant_id, _Load()), caller.tenant_id, False

        async def take(db: Executor) -> None:
            nonlocal taken
            self._pace_user(caller, limits.sends_per_user_per_minute)
            await _check_spend(db, tenant, limits.max_cost_per_day)
            if (most := limits.sends_at_once) and not await _admit(
                load, load.at_once, most, lambda: usage.at_work(db, tenant, most)
            ):
                raise TooMany(
                    "too_many_sends", f"The tenant has {most} sends queued or running, which is its limit.", 1
                )
            if (rate := limits.sends_per_minute) and not await _admit(
                load, load.in_minute, rate, lambda: usage.sent_in_minute(db, tenant, rate)
            ):
                wait = await usage.seconds_to_next_send(db, tenant)
                raise TooMany("rate_limited", f"The tenant may make {rate} sends a minute.", wait)
            load.uncommitted += 1
            taken = True

        try:
            yield take
        finally:
            load.uncommitted -= taken

    def _pace_user(self, caller: Caller, rate: int | None) -> None:
        if not (caller.user and rate):
            return
        key, moment = (caller.tenant_id, caller.user.id), time.monotonic()
        # Put last, so that the first is the one unheard from for longest.
        times = self._users[key] = self._users.pop(key, deque())
        while times and times[0] <= moment - _MINUTE:
            times.popleft()
        if len(times) >= rate:
            raise TooMany("rate_limited", f"A user may make {rate} sends a minute.", times[0] + _MINUTE - moment)
        times.append(moment)
        while len(self._users) > _MOST_USERS or self._users[next(iter(self._users))][-1] <= moment - _MINUTE:
            del self._users[next(iter(self._users))]


async def _admit(load: _Load, meter: _Meter, limit: int, count: Callable[[], Awaitable[int]]) -> bool:
    async with meter.turn:
        if meter.count >= limit or time.monotonic() - meter.counted_at > _COUNT_SECONDS:
            meter.count = load.uncommitted + await count()
            meter.counted_at = time.monotonic()
        if has_room := meter.count < limit:
            meter.count += 1
        return has_room


async def _check_spend(db: Executor, tenant_id: str, limit: float | None) -> None:
    if limit and await usage.tenant_spent_today(db, tenant_id) >= limit:
        midnight = now().replace(hour=0, minute=0, second=0, microsecond=0) + timedelta(days=1)
        detail = f"The tenant has spent its ${limit:g} for this UTC day."
        raise TooMany("spend_limit", detail, (midnight - now()).total_seconds())
