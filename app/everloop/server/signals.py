"""What SIGINT, SIGTERM and SIGHUP do: they stop a service gracefully once it is ready, and interrupt anything else."""

import asyncio
import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from everloop.domain.log import log
from everloop.main import Process
from everloop.server.allocator import release_large_blocks

# At the default of 700, collections keep walking the objects of sends that are still running.
_GC_ALLOCATIONS = 20_000


def stop_signals() -> list[signal.Signals]:
    """Return the signals that stop a process. SIGHUP is left out if it is being ignored, as it is under `nohup`."""
    ignores_hangup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    return [signal.SIGINT, signal.SIGTERM, *([] if ignores_hangup else [signal.SIGHUP])]


def follow_parent() -> None:
    """Make this child process get its stop signals only from the parent, and stop if the parent dies."""
    # In the terminal's process group, one Ctrl-C would arrive twice, and a second signal skips the drain.
    os.setpgid(0, 0)
    parent = multiprocessing.parent_process()
    assert parent

    def stop_when_parent_ends() -> None:
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=stop_when_parent_ends, daemon=True).start()


class Interrupted(BaseException):
    """A stop signal arrived before a command had finished, or before a service was ready."""

    def __init__(self, number: int) -> None:
        self.signal = signal.Signals(number)


def interrupt_on_stop_signal() -> None:
    """Make a stop signal raise `Interrupted`. This is for the time when no event loop is running."""

    def interrupt(number: int, _frame: object) -> NoReturn:
        raise Interrupted(number)

    for number in stop_signals():
        signal.signal(number, interrupt)


def cancel_on_stop_signal() -> list[signal.Signals]:
    """Make a stop signal cancel the current task, until `finish_startup`. The list returned collects those signals."""
    task, received = asyncio.current_task(), list[signal.Signals]()
    assert task

    def cancel(number: signal.Signals) -> None:
        received.append(number)
        task.cancel()

    for number in stop_signals():
        asyncio.get_running_loop().add_signal_handler(number, cancel, number)
    return received


@contextmanager
def failing_if_interrupted(advice: str) -> Iterator[None]:
    """End a command that is interrupted with a message, and with the status that a shell gives for that signal."""
    try:
        yield
    except Interrupted as interruption:
        print(f"everloop: {interruption.signal.name} stopped the command before it finished. {advice}", file=sys.stderr)
        sys.exit(128 + interruption.signal)


class StopRequest:
    """Handles the stop signals from the moment it is created.

    The first signal ends `wait`, after which the caller drains the process. A second signal interrupts the running
    sends, so that they are handed over at once.
    """

    def __init__(self, process: Process) -> None:
        self._runner = process.runner
        self._requested = asyncio.Event()
        for number in stop_signals():
            asyncio.get_running_loop().add_signal_handler(number, self.request)

    def request(self) -> None:
        """Act as if a stop signal had arrived."""
        if self._requested.is_set():
            self._runner.stop_all_now()
        self._requested.set()

    def request_when_stdin_closes(self) -> None:
        """Stop at once, without a drain, when the program that holds this process's stdin ends in any way."""
        loop = asyncio.get_running_loop()

        def stop() -> None:
            loop.remove_reader(sys.stdin)
            self._runner.stop_all_now()
            self.request()

        loop.add_reader(sys.stdin, stop)

    async def wait(self) -> None:
        await self._requested.wait()
        if self._runner.run_count:
            log.info("finishing or handing over; signal again to hand over now", sends=self._runner.run_count)


def finish_startup(running: Process) -> StopRequest:
    """Turn garbage collection back on, and begin to handle the stop signals."""
    stop = StopRequest(running)
    # The objects made during start-up live until exit. Frozen, they are not walked by every full collection.
    release_large_blocks()
    gc.freeze()
    gc.set_threshold(_GC_ALLOCATIONS)
    gc.enable()
    return stop
