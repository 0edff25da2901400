"""Shares the pool's connections between tenants, and between requests and the work that they must not starve."""

import asyncio
import math
from collections import Counter, deque

from everloop.domain.errors import DatabaseUnavailable
from everloop.domain.party import Party
from everloop.domain.queueing import in_queue

MAX_STALL_SECONDS = 30
"""How long a request waits in a queue that does not move. A burst makes a long queue, but one that moves."""
# With this ratio and ten connections, four parties can each hold all that they may, and none is left without.
_MAX_HELD_PER_FREE = 1.5


class PoolShares:
    """Decides who gets the next connection.

    A statement cannot be made to give its connection back, so some are always kept free for parties that have none:
    the fewer are free, the fewer a party may hold. Requests together never get the last fifth of the pool. Until a
    second tenant turns up, only one connection is kept free.
    """

    def __init__(self, size: int) -> None:
        self._free = size
        self._free_for_requests = size - max(1, size // 5) if size > 1 else 1
        self._first_tenant_id: str | None = None
        self._has_several_tenants = False
        self._held = Counter[Party]()
        self._waiting: dict[Party, deque[asyncio.Future[None]]] = {}
        """Each party's waiters, oldest first. The party that was served last comes last."""
        self._moved_at: dict[Party, float] = {}
        """When each party's queue last moved. It is forgotten once the queue is empty."""
        self._waiting_for_second: deque[tuple[Party, asyncio.Future[None]]] = deque()

    async def acquire(self, party: Party, is_second: bool) -> None:
        """Wait for the party's turn.

        A task that already holds a connection sets `is_second`, and gets any that is free. If it waited for its
        party's share, it could be waiting for itself.
        """
        if party.tenant_id:
            self._first_tenant_id = self._first_tenant_id or party.tenant_id
            self._has_several_tenants |= party.tenant_id != self._first_tenant_id
        has_turn = party not in self._waiting and self._may_take(party)
        if has_turn or (is_second and self._free):
            return self._count(party, 1)
        turn = asyncio.get_running_loop().create_future()
        if is_second:
            self._waiting_for_second.append((party, turn))
        else:
            self._waiting.setdefault(party, deque()).append(turn)
        try:
            with in_queue():
                await (self._wait_unless_stalled(party, turn) if party.is_request else turn)
        except BaseException as error:
            if turn.done() and not turn.cancelled():
                self.release(party)
            if isinstance(error, TimeoutError):
                raise DatabaseUnavailable(f"no connection came free in {MAX_STALL_SECONDS} seconds") from None
            raise

    def release(self, party: Party) -> None:
        """Give a connection back, and wake the waiters whose turn it is."""
        self._count(party, -1)
        while waiter := self._take_next_waiter():
            party, turn = waiter
            if not turn.cancelled():
                self._count(party, 1)
                turn.set_result(None)

    async def _wait_unless_stalled(self, party: Party, turn: asyncio.Future[None]) -> None:
        """Wait for a turn. Raise `TimeoutError` once the party's queue has stood still for too long."""
        loop = asyncio.get_running_loop()
        timer: asyncio.TimerHandle

        def check() -> None:
            nonlocal timer
            if (seconds_left := self._moved_at.get(party, -math.inf) + MAX_STALL_SECONDS - loop.time()) > 0:
                timer = loop.call_later(seconds_left, check)
            elif not turn.done():
                timeout.reschedule(loop.time())

        timer = loop.call_later(MAX_STALL_SECONDS, check)
        try:
            async with asyncio.timeout(None) as timeout:
                await turn
        finally:
            timer.cancel()

    def _take_next_waiter(self) -> tuple[Party, asyncio.Future[None]] | None:
        if self._waiting_for_second and self._free:
            return self._waiting_for_second.popleft()
        party = min(filter(self._may_take, self._waiting), key=self._held.__getitem__, default=None)
        if party is None:
            return None
        turn = (turns := self._waiting.pop(party)).popleft()
        if turns:
            self._waiting[party], self._moved_at[party] = turns, asyncio.get_running_loop().time()
        else:
            self._moved_at.pop(party, None)
        return party, turn

    def _may_take(self, party: Party) -> bool:
        free = min(self._free, self._free_for_requests) if party.is_request else self._free
        if free > 1 and not self._has_several_tenants:
            return True
        return self._held[party] <= _MAX_HELD_PER_FREE * (free - 1)

    def _count(self, party: Party, taken: int) -> None:
        self._free -= taken
        self._free_for_requests -= taken * party.is_request
        self._held[party] += taken
        if not self._held[party]:
            del self._held[party]
