"""The few things that differ between the two clients by more than `async` and `await`.

The sync client is generated from `aio/`, with the prefixes `Async` and `async_` dropped from every name.
"""

import inspect
from collections.abc import Callable
from functools import partial
from threading import Lock
from time import sleep
from typing import Any

from anyio import Lock as AsyncLock
from anyio import sleep as async_sleep
from anyio import to_thread

from everloop_client.errors import InvalidArgument

__all__ = [
    "AsyncLock",
    "Lock",
    "async_invoke",
    "async_require_usable",
    "async_sleep",
    "invoke",
    "require_usable",
    "sleep",
]


async def async_invoke(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    """Call a user's function. A plain one runs in a thread, since it may block."""
    call = partial(function, *arguments, **keywords)
    result = call() if inspect.iscoroutinefunction(function) else await to_thread.run_sync(call)
    return await result if inspect.isawaitable(result) else result


def invoke(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    """Call a user's function."""
    if inspect.iscoroutine(result := function(*arguments, **keywords)):
        result.close()
        raise _needs_async_client(function)
    return result


def async_require_usable(function: object) -> None:
    """Raise if the client cannot call this."""
    if not callable(function):
        raise InvalidArgument(f"A handler or a client tool must be a function, and not {type(function).__name__}.")


def require_usable(function: object) -> None:
    """Raise if the client cannot call this."""
    async_require_usable(function)
    if inspect.iscoroutinefunction(function):
        raise _needs_async_client(function)


def _needs_async_client(function: object) -> InvalidArgument:
    return InvalidArgument(f"{getattr(function, '__name__', 'The function')} is async, so it needs AsyncEverloop.")
