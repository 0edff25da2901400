"""Notices the files that a project opens while it loads, so that a change to any of them causes a reload."""

import os
import site
import sys
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any

import everloop
from everloop.server.dev.messages import Reading, Writing
from everloop.server.dev.sources import stamp_of


class OpenedFiles:
    """Listens to Python's audit events, which also name the files that could not be opened."""

    def __init__(self, report: Callable[[Reading | Writing], None]) -> None:
        self._report = report
        self._reporting_pid: int | None = None
        installed = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
        self._skipped = tuple(f"{each}/" for each in (*installed, *everloop.__path__, "/dev", "/proc", "/sys"))
        sys.addaudithook(self._on_event)

    @contextmanager
    def reported(self) -> Iterator[None]:
        """Report the files that this process opens until the block ends."""
        self._reporting_pid = os.getpid()
        try:
            yield
        finally:
            self._reporting_pid = None

    def _on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            self._note(arguments[0], writes=bool(arguments[2] & (os.O_WRONLY | os.O_RDWR)))
        elif event == "os.rename":
            self._note(arguments[1], writes=True)

    def _note(self, file: Any, writes: bool) -> None:
        if self._reporting_pid != os.getpid() or isinstance(file, int):
            return
        # An exception here would come out of the project's own call to `open`.
        with suppress(OSError, ValueError):
            name = os.path.abspath(os.fsdecode(file))  # noqa: PTH100 - It also removes each `..`.
            if name.startswith(self._skipped):
                return
            if writes:
                return self._report(Writing(Path(name)))
            path = Path(source_from_cache(name) if name.endswith(".pyc") else name)
            self._report(Reading(path, stamp_of(path)))
