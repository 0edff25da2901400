"""Keeps work that grows with a caller's input off the event loop, and limits the CPU time that it may take."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager, suppress
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field
from functools import partial
from math import inf
from typing import ParamSpec, TypeVar
from weakref import WeakValueDictionary

from anyio.lowlevel import RunVar

from everloop.domain.party import current_party

P = ParamSpec("P")
T = TypeVar("T")

_SECONDS_ON_LOOP = 0.003
_PAUSE_SECONDS = 0.005
# Each busy thread competes with the event loop for the interpreter's lock, so more of them would only slow it.
_THREADS = 2


class OutOfTime(Exception):
    """The work has used up its allowance of CPU time."""


class _TooLongForLoop(BaseException):
    """Ends an attempt on the event loop. It is not an `Exception`, so that the work cannot take it for a failure."""


@dataclass(slots=True)
class _Workers:
    threads: ThreadPoolExecutor = field(default_factory=partial(ThreadPoolExecutor, _THREADS, "offload"))
    turns: WeakValueDictionary[Hashable, asyncio.Lock] = field(default_factory=WeakValueDictionary)


_workers_of_loop = RunVar[_Workers]("offload")
_allowed_until = ContextVar("allowed_until", default=inf)
_on_loop_until = ContextVar("on_loop_until", default=inf)


async def run(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Call a function on the event loop, and start it again with `in_thread` if it takes more than a moment.

    The function must be safe to interrupt and repeat, and must call `checkpoint` often.
    """
    started = time.thread_time()
    with suppress(_TooLongForLoop), _until(_on_loop_until, started + _SECONDS_ON_LOOP):
        result = function(*args, **kwargs)
        if time.thread_time() - started < _SECONDS_ON_LOOP / 3:
            return result
        # A caller may have hundreds of such calls to make in a row.
        await asyncio.sleep(0)
        return result
    return await in_thread(function, *args, **kwargs)


async def in_thread(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Call a function in a thread. Each tenant gets one thread at a time, so that it cannot keep others waiting."""
    async with turn(current_party().tenant_id):
        call = partial(copy_context().run, function, *args, **kwargs)
        return await asyncio.get_running_loop().run_in_executor(_workers().threads, call)


def turn(key: Hashable) -> asyncio.Lock:
    """Return the lock under which the heavy work with this key is done, one piece at a time."""
    return _workers().turns.setdefault(key, asyncio.Lock())


@asynccontextmanager
async def long_step() -> AsyncIterator[None]:
    """Run a step that a thread would not help with, because it is one call that keeps the interpreter's lock.

    A tenant's long steps run one at a time, each after a pause in which other requests are answered.
    """
    async with turn((long_step, current_party().tenant_id)):
        await asyncio.sleep(_PAUSE_SECONDS)
        yield


@contextmanager
def allowance(seconds: float) -> Iterator[None]:
    """Make `checkpoint` raise `OutOfTime` once the block has used this much CPU time."""
    with _until(_allowed_until, time.thread_time() + seconds):
        yield


def checkpoint() -> None:
    """Stop the work if its time is up."""
    if (now := time.thread_time()) > _on_loop_until.get():
        raise _TooLongForLoop
    if now > _allowed_until.get():
        raise OutOfTime


def leave_loop() -> None:
    """Give up an attempt on the event loop, before a long step that has no checkpoints."""
    if is_on_loop():
        raise _TooLongForLoop


def is_on_loop() -> bool:
    """Return whether `run` is making its attempt on the event loop."""
    return _on_loop_until.get() != inf


@contextmanager
def _until(deadline: ContextVar[float], moment: float) -> Iterator[None]:
    token = deadline.set(min(moment, deadline.get()))
    try:
        yield
    finally:
        deadline.reset(token)


def _workers() -> _Workers:
    if (workers := _workers_of_loop.get(None)) is None:
        _workers_of_loop.set(workers := _Workers())
    return workers
