"""A process that the reloader has forked, and the pipe to it."""

import multiprocessing
import os
import signal
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from multiprocessing.connection import Connection

from everloop.domain.errors import SetupError
from everloop.server.signals import follow_parent, stop_signals

# The first signal starts a drain and the second cuts it short. A process that ignores both is stuck.
_SIGNALS_BEFORE_KILL = 2


class Child:
    """Runs `main` in a fork of this process, which must have only one thread. `main` gets the other end of `pipe`."""

    def __init__(self, main: Callable[[Connection], None]) -> None:
        self.pipe, theirs = multiprocessing.Pipe()
        self._signals = 0
        self._process = multiprocessing.get_context("fork").Process(target=_run, args=(main, theirs, stop_signals()))
        # Until it has reset them, the child has our signal handlers, and would pass its signals on to us.
        signal.pthread_sigmask(signal.SIG_BLOCK, stop_signals())
        try:
            self._process.start()
        finally:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, stop_signals())
        theirs.close()

    @property
    def sentinel(self) -> int:
        """A file descriptor that becomes readable when the process ends."""
        return self._process.sentinel

    @property
    def status(self) -> int | None:
        """The exit status, or None while the process runs."""
        return self._process.exitcode

    def messages(self) -> Iterator[object]:
        """Yield what the process has sent, without waiting."""
        with suppress(EOFError, OSError):
            while self.pipe.poll():
                yield self.pipe.recv()

    def tell(self, goes_on: bool) -> None:
        """Tell the process whether it is still wanted. One that is not finishes its work, and ends."""
        with suppress(OSError):
            self.pipe.send(goes_on)

    def stop(self) -> None:
        """Stop the process, more forcibly with each call."""
        self._signals += 1
        if self._signals > _SIGNALS_BEFORE_KILL:
            self.kill()
        else:
            self._process.terminate()

    def kill(self) -> None:
        """End the process at once, with the programs that it started."""
        self._process.kill()
        self.end_group()
        self._process.join()

    def end_group(self) -> None:
        """End the programs that the process has started and left running."""
        assert self._process.pid
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)

    def wait(self, seconds: float | None = None) -> None:
        self._process.join(seconds)


def _run(main: Callable[[Connection], None], pipe: Connection, signals: list[signal.Signals]) -> None:
    signal.set_wakeup_fd(-1)
    follow_parent()
    for number in signals:
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, signals)
    status = 1
    try:
        main(pipe)
        status = 0
    except SetupError as error:
        print(f"everloop: {error}", file=sys.stderr)
    except BaseException:  # noqa: BLE001
        traceback.print_exc()
    finally:
        with suppress(OSError, ValueError):
            sys.stdout.flush()
        # An ordinary exit would wait for any thread that the project has started.
        os._exit(status)
