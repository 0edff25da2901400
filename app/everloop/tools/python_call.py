"""Runs one call of a Python tool to its result, whether the function is plain or async, and returns or yields."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Generator, Iterator
from contextlib import aclosing, closing
from functools import partial
from io import IOBase
from typing import Any

from everloop.domain.call import Result
from everloop.domain.plain_values import MAX_ITEMS, TOO_MANY_ITEMS, is_small_and_plain
from everloop.tools.callables import is_async
from everloop.tools.images import result_of_output
from everloop.tools.plugin_calls import awaited, in_task, in_thread, is_still_to_come
from everloop.tools.progress import Progress, ProgressListener


class PythonCall:
    """One call. Create it in the task that a timeout or an abort will cancel."""

    def __init__(self, yields_progress: bool, listener: ProgressListener | None) -> None:
        """`yields_progress` is False for a function that only returns an iterator, whose items are its result."""
        self._progress = Progress(listener or ProgressListener(lambda _: None)) if yields_progress else None
        self._task = asyncio.current_task()
        self._has_returned = False
        self._last_yield: Result | None = None
        self._last_is_result = False

    def is_over(self) -> bool:
        """Return whether nobody waits for the call any longer. Its code may still be running, in any thread."""
        return self._has_returned or bool(self._task and self._task.cancelling())

    async def run(self, function: Callable[[], Any]) -> Result:
        sending = self._progress and asyncio.create_task(self._progress.keep_sending())
        try:
            return await in_task(partial(self._run, function))
        finally:
            if self._progress and sending:
                sending.cancel()
                if not self.is_over():
                    self._progress.end(self._last_is_result)
            self._has_returned = True

    async def _run(self, function: Callable[[], Any]) -> Result:
        value = await awaited(function() if is_async(function) else await in_thread(partial(self._call, function)))
        if isinstance(value, _Finished):
            return value.result
        if isinstance(value, AsyncGenerator):
            async with aclosing(value):
                return await (self._follow_async(value) if self._progress else self._gather_async(value))
        if isinstance(value, AsyncIterator):
            return await self._gather_async(value)
        return await _off_loop(self._finish, value)

    def _call(self, function: Callable[[], Any]) -> Any:
        """Call a plain function, and read its value in the same thread. A cursor, for one, may work in no other."""
        value = function()
        return value if is_still_to_come(value) or isinstance(value, AsyncIterator) else _Finished(self._finish(value))

    def _finish(self, value: Any) -> Result:
        if isinstance(value, Generator):
            with closing(value):
                return self._follow(value) if self._progress else self._gather(value)
        is_iterator = isinstance(value, Iterator) and not isinstance(value, IOBase)
        return self._gather(value) if is_iterator else result_of_output(value)

    def _follow(self, generator: Generator[Any, None, Any]) -> Result:
        while True:
            try:
                value = next(generator)
            except StopIteration as end:
                return self._result_by_last_yield() if end.value is None else self._finish(end.value)
            self._stop_if_over()
            self._note(value, result_of_output(value))

    async def _follow_async(self, generator: AsyncGenerator[Any, None]) -> Result:
        async for value in generator:
            self._stop_if_over()
            self._note(value, await _off_loop(result_of_output, value))
            # A generator that never awaits would otherwise keep the event loop from its timeout.
            await asyncio.sleep(0)
        return self._result_by_last_yield()

    def _note(self, value: Any, as_result: Result) -> None:
        if value is not None and self._progress:
            self._last_yield = as_result
            self._progress.add(as_result, is_json=not isinstance(value, str))

    def _result_by_last_yield(self) -> Result:
        self._last_is_result = True
        return self._last_yield or result_of_output(None)

    def _gather(self, iterator: Iterator[Any]) -> Result:
        items: list[Any] = []
        while True:
            try:
                item = next(iterator)
            except StopIteration as end:
                # A generator returns a value when a decorator has hidden that it is the tool itself.
                return result_of_output(items if end.value is None else end.value)
            if not self._keep(item, items):
                return result_of_output(items)

    async def _gather_async(self, iterator: AsyncIterator[Any]) -> Result:
        items: list[Any] = []
        async for item in iterator:
            if not self._keep(item, items):
                break
            await asyncio.sleep(0)
        return await _off_loop(result_of_output, items)

    def _keep(self, item: Any, items: list[Any]) -> bool:
        """Add an item to the result, and return whether there is room for another."""
        self._stop_if_over()
        items.append(item if len(items) < MAX_ITEMS else TOO_MANY_ITEMS)
        return len(items) <= MAX_ITEMS

    def _stop_if_over(self) -> None:
        if self.is_over():
            raise asyncio.CancelledError


class _Finished:
    """Tells a result that is ready from a value of the tool's own."""

    def __init__(self, result: Result) -> None:
        self.result = result


async def _off_loop(convert: Callable[[Any], Result], value: Any) -> Result:
    return convert(value) if is_small_and_plain(value) else await in_thread(partial(convert, value))
