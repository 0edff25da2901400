"""Lets the service accept connections on a port of a sandbox's own loopback interface.

The sandbox's first program opens the port and hands its socket to the service, so no process has to relay the traffic.
"""

import asyncio
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

# This port is above the range from which Linux picks, and servers seldom ask for it.
_PORT = 61080
_DIRECT = "localhost,127.0.0.1,::1,0.0.0.0"
_VARIABLES = {
    "http_proxy": f"http://127.0.0.1:{_PORT}",
    "https_proxy": f"http://127.0.0.1:{_PORT}",
    "no_proxy": _DIRECT,
}
PROXY_ENVIRONMENT = _VARIABLES | {name.upper(): value for name, value in _VARIABLES.items()}
# Python ignores two signals, and the next program would inherit that.
_OPEN_PORT = f"""
import os, signal, socket, sys
with socket.socket(fileno=int(sys.argv[1])) as service, socket.create_server(("127.0.0.1", {_PORT})) as port:
    socket.send_fds(service, [b"."], [port.fileno()])
for number in (signal.SIGPIPE, signal.SIGXFSZ):
    signal.signal(number, signal.SIG_DFL)
os.execvp(sys.argv[2], sys.argv[2:])
"""


def opening_command(descriptor: int) -> list[str]:
    """Return a command that opens the port, sends it over the socket `descriptor`, and then runs its arguments."""
    return ["python3", "-I", "-S", "-c", _OPEN_PORT, str(descriptor)]


@asynccontextmanager
async def serving(
    serve: Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]],
) -> AsyncIterator[socket.socket]:
    """Yield the socket for `opening_command`, and serve the port that arrives on it until the block ends."""
    loop, (ours, theirs) = asyncio.get_running_loop(), socket.socketpair()
    arrived = asyncio.Event()

    async def accept() -> None:
        await arrived.wait()
        loop.remove_reader(ours.fileno())
        for descriptor in socket.recv_fds(ours, 1, 1)[1]:
            port = socket.socket(fileno=descriptor)
            port.set_inheritable(False)
            server = await asyncio.start_server(serve, sock=port)
            try:
                await loop.create_future()
            finally:
                server.close()

    with ours, theirs:
        loop.add_reader(ours.fileno(), arrived.set)
        accepting = asyncio.create_task(accept())
        try:
            yield theirs
        finally:
            loop.remove_reader(ours.fileno())
            accepting.cancel()
