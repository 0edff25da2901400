import os
import pty
import select
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress

import pytest

from tests.support.service import EVERLOOP, environment
from tests.support.waiting import until


@pytest.fixture
def run(service):
    def command(*arguments, typed="", url=service.url, cwd=None, **settings):
        given = [EVERLOOP, *arguments, "--url", url]
        return subprocess.run(
            given, input=typed, cwd=cwd, env=environment(**settings), capture_output=True, text=True, timeout=90
        )

    return command


class Terminal:
    """Runs the command on a pseudo-terminal, as a user would."""

    def __init__(self, *arguments, cwd=None, **settings):
        self._ours, theirs = pty.openpty()
        env = environment(**{"TERM": "xterm", "NO_COLOR": 1} | settings)
        # A runner in the background ignores Ctrl-C, and its children inherit that.
        program = (
            "from signal import *; signal(SIGINT, default_int_handler); from everloop.cli.main import main; main()"
        )
        command = [sys.executable, "-P", "-c", program, *arguments]
        self.process = subprocess.Popen(command, cwd=cwd, env=env, stdin=theirs, stdout=theirs, stderr=theirs)
        os.close(theirs)
        self._output, self._seen = b"", 0

    @property
    def output(self):
        with suppress(OSError):
            while select.select([self._ours], [], [], 0)[0] and (data := os.read(self._ours, 65536)):
                self._output += data
        # Only some builds of Python's readline switch the terminal's paste mode on and off.
        return self._output.decode(errors="replace").replace("\x1b[?2004h", "").replace("\x1b[?2004l\r", "")

    def wait_for(self, text):
        """Wait for text that comes after the text that was last waited for."""
        until(lambda: self.process.poll() is not None or text in self.output[self._seen :], 90)
        self._seen = self.output.index(text, self._seen) + len(text)

    def type(self, text):
        os.write(self._ours, text.encode())

    def enter(self, line, expected):
        """Type a line, and wait for the expected text."""
        self.type(f"{line}\n")
        self.wait_for(expected)

    def interrupt(self):
        self.process.send_signal(signal.SIGINT)

    def close(self):
        print(self.output)
        self.process.kill()
        self.process.wait()
        os.close(self._ours)


@pytest.fixture
def chat(service):
    with ExitStack() as stack:

        def start(session, url=service.url, arguments=()):
            terminal = Terminal("chat", "--session", session.id, "--url", url, *arguments)
            stack.callback(terminal.close)
            return terminal

        yield start
