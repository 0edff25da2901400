"""Processes of the service that skip its imports, which are most of the cost of a start."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from itertools import cycle
from pathlib import Path

# Python, the C library and OpenSSL have read these before the fork.
_READ_EARLY = ("PYTHON", "LD_", "LC_", "LANG", "TZ", "SSL_", "AIOHTTP_", "PYDANTIC_")


class Forks:
    def __init__(self, env):
        self._env = env
        # Forks share their parent's hash seed. With two parents in turn, a restart still changes the order of sets.
        self._servers = [_Server(env), _Server(env)]
        self._turns = cycle(self._servers)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for server in self._servers:
            server.close()

    def can_give(self, env):
        return all(env.get(name) == self._env.get(name) for name in env | self._env if name.startswith(_READ_EARLY))

    def start(self, command, env, cwd, output):
        server = next(self._turns)
        return Fork(server, command, server.ask(command=command, env=env, cwd=cwd, output=output))


class Fork:
    """What tests use of `subprocess.Popen`."""

    def __init__(self, server, args, pid):
        self._server, self.args, self.pid = server, args, pid
        self._polling = threading.Lock()
        self.returncode = None

    def poll(self):
        with self._polling:
            if self.returncode is None:
                self.returncode = self._server.ask(poll=self.pid)
        return self.returncode

    def wait(self, timeout=None):
        began = time.monotonic()
        while self.poll() is None:
            if timeout is not None and time.monotonic() - began > timeout:
                raise subprocess.TimeoutExpired(self.args, timeout)
            time.sleep(0.01)
        return self.returncode

    def send_signal(self, number):
        # Only a poll reaps it, so until then the pid cannot be another's.
        with self._polling:
            if self.returncode is None:
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


class _Server:
    def __init__(self, env):
        self._env, self._process, self._asking = env, None, threading.Lock()

    def ask(self, **request):
        with self._asking:
            self._process = self._process or subprocess.Popen(
                [sys.executable, "-P", Path(__file__).with_name("fork_server.py")],
                env=self._env,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
            print(json.dumps(request, default=os.fspath), file=self._process.stdin, flush=True)
            answer = self._process.stdout.readline()
        assert answer, "the fork server died; see whether `everloop serve` starts"
        return json.loads(answer)

    def close(self):
        if self._process:
            self._process.communicate()
