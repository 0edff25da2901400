"""How many bytes a response may hold, alone and together with the others that a process is sending."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from everloop.domain.budget import WAIT_SECONDS, Budget, Share
from everloop.domain.caller import Caller

MB = 2**20

PAGE_BYTES = 8 * MB
"""The most that a page holds, unless its one item is larger."""
ITEM_BYTES = 48 * MB
"""The most that is read as one piece. A message can hold the text of the largest body twice, and must fit."""
SMALL_BYTES = 128 * 1024
"""A response, or one write to a stream, needs no room in the budget if it is no larger than this."""
LONG_STEP_BYTES = MB
"""Parsing or encoding more than this in one call holds up other requests noticeably."""

_share = ContextVar[Share | None]("response_share", default=None)


def response_budget() -> Budget:
    """Return a process's budget of stored bytes. While they are encoded, they take about three times as much."""
    return Budget("large responses", total=96 * MB, per_tenant=32 * MB, per_user=16 * MB)


@contextmanager
def responding(budget: Budget, caller: Caller) -> Iterator[Share]:
    """Count what the block reads for its response against the caller's part of the budget, until the block ends."""
    token = _share.set(share := Share(budget, caller))
    try:
        yield share
    finally:
        _share.reset(token)
        share.release()


def try_to_make_room(size: int) -> bool:
    """Return True if this request may hold `size` bytes now."""
    return size <= SMALL_BYTES or not (share := _share.get()) or share.try_take(size)


async def make_room(size: int, wait_seconds: float | None = WAIT_SECONDS) -> None:
    """Wait until this request may hold `size` bytes. Never call this while holding a database connection."""
    if size > SMALL_BYTES and (share := _share.get()):
        await share.take(size, wait_seconds)


def room_held() -> int:
    """Return how many bytes this request has made room for."""
    return share.held if (share := _share.get()) else 0


def free_room() -> None:
    """Give back the room of this request, whose stream has sent what it had read."""
    if share := _share.get():
        share.release()
