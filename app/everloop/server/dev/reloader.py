"""The process that the user starts. It owns the socket, and forks a new service whenever a source changes.

It has imported Everloop but none of the project, so a fork starts quickly and with no stale module. Forking is safe
only with one thread, so the file watcher and the embedded database are in child processes too.
"""

import os
import signal
import socket
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing import parent_process
from multiprocessing.connection import Connection, wait
from pathlib import Path

from everloop.domain.errors import SetupError
from everloop.server.dev.child import Child
from everloop.server.dev.messages import MayAccept, Reading, Ready, Storage, Writing
from everloop.server.dev.service import DevOptions, run_service, run_stand_in
from everloop.server.dev.sources import Sources, discard_bytecode
from everloop.server.dev.watcher import run_watcher
from everloop.server.http import listen
from everloop.server.preload import preload
from everloop.server.signals import stop_signals
from everloop.settings import Settings
from everloop.store.embedded import embedded_postgres

# An idle service ends in less time, so its ports and locks are free before the next one loads.
_EXIT_SECONDS = 0.7
# Each replaced service that is still finishing a request holds database connections.
_MAX_REPLACED = 3
_STOP_SECONDS = 5
_NAMES_SHOWN = 3


def develop(host: str, port: int, load_settings: Callable[[], tuple[Settings, str | None]]) -> None:
    """Serve the project in the working folder, and reload it on each change, until a stop signal arrives."""
    with listen(host, port) as listener:
        listener.setblocking(False)
        # Some libraries read a variable, such as SSL_CERT_FILE, when they are imported.
        with _restoring_environment():
            with suppress(SetupError):
                load_settings()
            preload(["anthropic", "everloop.tools.json_schema", "everloop.tools.mcp.connection"])
        with _stop_signal_socket() as stops:
            Reloader(DevOptions(host, port, listener, load_settings), Sources(Path.cwd())).run(stops)


class Reloader:
    """Keeps one child serving: the service, or after a mistake its stand-in."""

    def __init__(self, options: DevOptions, sources: Sources) -> None:
        self._options, self._sources = options, sources
        self._replaced: list[Child] = []
        self._is_loading = True
        self._is_asking = False
        """Whether the child that serves has a waiting client, and needs our answer."""
        self._database: tuple[Storage, Child] | None = None
        self._banner = ""
        self._watched = (sources.folders, sources.paths)
        self._watcher = Child(partial(run_watcher, *self._watched))
        self._start_service()

    def run(self, stops: socket.socket) -> None:
        """React to the children until `stops` is readable, and then stop them all."""
        try:
            while True:
                ends = [child.sentinel for child in (self._serving, *self._replaced)]
                if stops in (woken := wait([stops, self._serving.pipe, self._watcher.pipe, *ends])):
                    return
                self._react(was_nudged=self._watcher.pipe in woken)
        finally:
            self._stop_all(stops)

    def _react(self, was_nudged: bool) -> None:
        status = self._serving.status
        self._read_messages()
        if was_nudged:
            list(self._watcher.messages())
        if was_nudged or (self._is_asking and self._sources.may_have_changed()):
            scanned = self._sources.scan()
            # A loading service reports a file before it writes it, so this tells its writes from the user's.
            self._read_messages()
            if changed := self._sources.update(scanned):
                self._reload(changed)
                status = None
            self._renew_watcher()
        if self._is_asking:
            self._is_asking = False
            self._serving.tell(True)
        if status is not None:
            self._stand_in(status)
        self._forget_ended()

    def _read_messages(self) -> None:
        for message in self._serving.messages():
            match message:
                case MayAccept():
                    self._is_asking = True
                case Reading(path, stamp):
                    self._sources.add(path, stamp)
                case Writing(path):
                    self._sources.exclude(path)
                case Storage():
                    self._use_storage(message)
                case Ready(banner):
                    self._announce(banner)

    def _start_service(self) -> None:
        self._started_at = time.monotonic()
        self._is_loading, self._is_asking = True, False
        self._serving = Child(partial(run_service, self._options))

    def _reload(self, changed: list[Path]) -> None:
        names = [os.path.relpath(path, self._sources.root) for path in changed[:_NAMES_SHOWN]]
        more = f" and {len(changed) - len(names)} more" if len(changed) > len(names) else ""
        print(f"Changed: {', '.join(names)}{more}", flush=True)
        if self._is_loading:
            # It has no work yet, and may be stuck in an import.
            self._serving.kill()
        else:
            self._serving.tell(False)
            self._serving.wait(_EXIT_SECONDS)
            self._replaced.append(self._serving)
        for oldest in self._replaced[:-_MAX_REPLACED]:
            oldest.stop()
        discard_bytecode(changed)
        self._start_service()

    def _announce(self, banner: str) -> None:
        self._is_loading = False
        self._renew_watcher()
        if banner == self._banner:
            print(f"Reloaded in {time.monotonic() - self._started_at:.1f} s.", flush=True)
        else:
            print(f"{banner}\nWatching {self._sources.root} for changes. Ctrl-C stops.", flush=True)
        self._banner = banner

    def _stand_in(self, status: int) -> None:
        self._serving.end_group()
        self._renew_watcher()
        what = "The project did not load" if self._is_loading else f"The service ended with status {status}"
        print(f"{what}. Save a file to try again.", file=sys.stderr, flush=True)
        self._is_loading = False
        self._serving = Child(partial(run_stand_in, self._options.listener))

    def _forget_ended(self) -> None:
        for child in [child for child in self._replaced if child.status is not None]:
            child.end_group()
            self._replaced.remove(child)

    def _renew_watcher(self) -> None:
        """Start another watcher if there is something new to watch."""
        wanted = (self._sources.folders, self._sources.paths)
        if wanted != self._watched:
            self._watcher.kill()
            self._watched, self._watcher = wanted, Child(partial(run_watcher, *wanted))
        elif self._watcher.status is not None:
            raise SetupError("The files cannot be watched. To poll them instead, set WATCHFILES_FORCE_POLLING=true.")

    def _use_storage(self, storage: Storage) -> None:
        self._sources.exclude(storage.data_dir)
        self._sources.exclude(storage.workspace_dir or storage.data_dir / "workspaces")
        if not (self._database and self._database[0] == storage):
            self._release_database()
            self._database = (storage, Child(partial(_hold_database, storage))) if storage.is_embedded else None

    def _release_database(self) -> None:
        if self._database:
            self._database[1].tell(False)
            self._database[1].wait()

    def _stop_all(self, stops: socket.socket) -> None:
        """Stop the children. Each further signal, and each wait that is in vain, makes that more forcible."""
        self._watcher.kill()
        children = [self._serving, *self._replaced]
        while running := [child for child in children if child.status is None]:
            with suppress(BlockingIOError):
                stops.recv(64)
            for child in running:
                child.stop()
            deadline = time.monotonic() + _STOP_SECONDS
            while running and (left := deadline - time.monotonic()) > 0:
                if stops in wait([stops, *(child.sentinel for child in running)], left):
                    break
                running = [child for child in running if child.status is None]
        for child in children:
            child.end_group()
        self._release_database()


def _hold_database(storage: Storage, reloader: Connection) -> None:
    """Keep the embedded Postgres running from one service to the next."""
    for number in stop_signals():
        signal.signal(number, lambda *_: None)
    parent = parent_process()
    assert parent
    # The service meets the same error, and reports it.
    with suppress(SetupError), embedded_postgres(storage.data_dir, storage.postgres_bin):
        wait([reloader, parent.sentinel])


@contextmanager
def _restoring_environment() -> Iterator[None]:
    original = dict(os.environ)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(original)


@contextmanager
def _stop_signal_socket() -> Iterator[socket.socket]:
    """Yield a socket that becomes readable when a stop signal arrives."""
    reader, writer = socket.socketpair()
    with reader, writer:
        reader.setblocking(False)
        writer.setblocking(False)
        signal.set_wakeup_fd(writer.fileno())
        for number in stop_signals():
            signal.signal(number, lambda *_: None)
        try:
            yield reader
        finally:
            signal.set_wakeup_fd(-1)
