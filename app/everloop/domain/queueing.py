"""Tells whether some work is waiting its turn for something that the process shares, such as a connection.

A timeout that blames the work for being slow leaves that time out, or overload would make healthy work look broken.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass(slots=True)
class Queues:
    """How many queues a piece of work is in right now."""

    count: int = 0


_watched = ContextVar[Queues | None]("queues", default=None)


@contextmanager
def watching_queues() -> Iterator[Queues]:
    """Count the queues that the block, and the tasks that it starts, are in."""
    token = _watched.set(queues := Queues())
    try:
        yield queues
    finally:
        _watched.reset(token)


@contextmanager
def in_queue() -> Iterator[None]:
    """Mark a block that only waits for its turn."""
    queues = _watched.get() or Queues()
    queues.count += 1
    try:
        yield
    finally:
        queues.count -= 1
