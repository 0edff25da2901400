"""A server that imports Everloop once, then forks a process for each `everloop` command. `forks.py` is its client.

It inherits a listening Unix socket, whose file descriptor is its only argument. Each connection carries one request and
one answer, both in JSON:

    {"command", "env", "cwd", "stdout", "stderr"}   starts a process, and is answered with its pid
    {"poll": pid}                                   is answered with the exit status, or null while the process runs

When its stdin closes, the server kills the processes that are left and exits.
"""

import gc
import json
import os
import select
import signal
import socket
import sys
import tempfile
from contextlib import suppress

# Loading a plugin from the `tests` package imports pytest.
_PRELOADED = ("everloop.cli.main", "pytest")


def wait_for_request(listener):
    """Return True when a client connects, or False when stdin closes."""
    readable, _, _ = select.select([listener, sys.stdin], [], [])
    return sys.stdin not in readable


def serve(listener):
    """Answer requests until stdin closes. This returns only in a new child, with the request that started it."""
    children = set()
    while wait_for_request(listener):
        with listener.accept()[0] as client, client.makefile() as incoming:
            if not (line := incoming.readline()):
                continue
            request = json.loads(line)
            if "poll" in request:
                ended, status = os.waitpid(request["poll"], os.WNOHANG)
                children.discard(ended)
                answer = os.waitstatus_to_exitcode(status) if ended else None
            elif answer := os.fork():
                children.add(answer)
            else:
                return request
            with suppress(ConnectionError):
                client.sendall(f"{json.dumps(answer)}\n".encode())
    for pid in children:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
    os._exit(0)


def set_up_child(command, env, cwd, stdout, stderr):
    """Give this process the arguments, environment, working folder and output files that the client asked for."""
    with open(os.devnull) as nothing, open(stdout, "a") as output, open(stderr, "a") as errors:  # noqa: PTH123
        for descriptor, file in enumerate((nothing, output, errors)):
            os.dup2(file.fileno(), descriptor)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    tempfile.tempdir = None
    sys.argv = command


if __name__ == "__main__":
    with socket.socket(fileno=int(sys.argv[1])) as listener:
        # A test run that starts no service does not pay for the imports.
        if not wait_for_request(listener):
            sys.exit()
        gc.disable()
        from everloop.server.preload import preload

        preload(_PRELOADED)
        request = serve(listener)
    set_up_child(**request)
    sys.modules["everloop.cli.main"].main()
