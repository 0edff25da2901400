"""Collects what goes wrong inside the service during a test, so that the test can fail with it."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from types import TracebackType
from typing import Any, TypeVar

from everloop import PublicError
from everloop.domain.errors import SetupError
from everloop.tools.plugins import Plugins

_PACKAGE = Path(__file__).parents[1]

A = TypeVar("A")
R = TypeVar("R")
E = TypeVar("E", bound=BaseException)


class Faults:
    """The exceptions that the service caught, in order. In production it would only go on."""

    def __init__(self) -> None:
        self._found: list[BaseException] = []
        self._expected: list[tuple[type[BaseException], list[Any]]] = []

    def add(self, error: BaseException) -> None:
        self._found.append(error)

    def take(self) -> list[BaseException]:
        """Return the faults and forget them. Each traceback now begins in the user's code."""
        found, self._found = self._found, []
        return [error.with_traceback(_users_frames(error)) for error in found]

    @contextmanager
    def expecting(self, kind: type[E]) -> Iterator[list[E]]:
        """Yield a list that gets the exceptions of this kind from tools and hooks, which are then no faults."""
        self._expected.append((kind, caught := list[E]()))
        try:
            yield caught
        finally:
            self._expected.pop()

    def watch(self, plugins: Plugins) -> None:
        """Have the plugins' tools and hooks report their exceptions."""
        for name, tool in plugins.tools.items():
            plugins.tools[name] = replace(tool, run=tool.run and self._watched(tool.run, f"tool {name}"))
        for name, hook in plugins.hooks.items():
            plugins.hooks[name] = replace(hook, function=self._watched(hook.function, f"hook {name}"))

    def _watched(self, function: Callable[[A], Awaitable[R]], what: str) -> Callable[[A], Awaitable[R]]:
        async def run(argument: A) -> R:
            try:
                return await function(argument)
            except (Exception, SystemExit) as error:
                self._report(error, what)
                raise

        return run

    def _report(self, error: BaseException, what: str) -> None:
        if expected := [caught for kind, caught in self._expected if isinstance(error, kind)]:
            expected[-1].append(error)
        elif not isinstance(error, PublicError):
            advice = f"If the test means it to, send inside `with everloop.raises({type(error).__name__}):`."
            error.add_note(f"The {what} raised this. {advice}")
            self.add(error)


def _users_frames(error: BaseException) -> TracebackType | None:
    frames = None if isinstance(error, SetupError) else error.__traceback__
    while frames and Path(frames.tb_frame.f_code.co_filename).is_relative_to(_PACKAGE):
        frames = frames.tb_next
    return frames
