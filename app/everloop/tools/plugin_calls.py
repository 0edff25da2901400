"""Runs a plugin's code so that it can neither block the event loop nor stop it."""

import asyncio
import inspect
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextvars import copy_context
from typing import Any, TypeVar

from everloop.domain.errors import describe_error
from everloop.tools.callables import is_async

T = TypeVar("T")

THREAD_NAME = "everloop plugin"


async def call_plugin(function: Callable[[], Any]) -> Any:
    """Call a function of any kind, and return its result."""

    async def call() -> Any:
        return await awaited(function() if is_async(function) else await in_thread(function))

    return await in_task(call)


async def awaited(value: Any) -> Any:
    """Wait for a value that is still to come, as when a plain decorator returns the coroutine of an `async def`."""
    while is_still_to_come(value):
        value = await (asyncio.wrap_future(value) if isinstance(value, Future) else value)
    return value


def is_still_to_come(value: Any) -> bool:
    return isinstance(value, Future) or inspect.isawaitable(value)


async def in_task(function: Callable[[], Awaitable[T]]) -> T:
    """Run an async function in a task of its own.

    In Python 3.11 a `TaskGroup` that fails leaves its task marked as cancelled, which we would take for an abort.
    """

    async def run() -> tuple[T] | BaseException:
        try:
            return (await function(),)
        except (Exception, asyncio.CancelledError):
            raise
        except BaseException as error:  # noqa: BLE001
            # If SystemExit or KeyboardInterrupt left a task, it would stop the event loop.
            return _catchable(error)

    if isinstance(outcome := await asyncio.create_task(run()), BaseException):
        raise outcome
    return outcome[0]


def in_thread(function: Callable[[], T]) -> asyncio.Future[T]:
    """Run a function in a new daemon thread, and return a future of its result.

    No pool is used, so a function that hangs cannot block other calls or delay a shutdown.
    """
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def work() -> None:
        try:
            future.set_result(function())
        except BaseException as error:  # noqa: BLE001
            future.set_exception(_catchable(error))

    threading.Thread(target=copy_context().run, args=(work,), name=THREAD_NAME, daemon=True).start()
    return asyncio.wrap_future(future)


def _catchable(error: BaseException) -> BaseException:
    """Replace an exception that callers do not expect, or that a future cannot hold, as it cannot a StopIteration."""
    if isinstance(error, Exception | SystemExit) and not isinstance(error, StopIteration):
        return error
    return RuntimeError(describe_error(error)).with_traceback(error.__traceback__)
