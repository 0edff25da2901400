"""Passes a request to the service process that hosts a session's shell, over a Unix socket beside its record.

The host greets, the caller sends one request, and the host sends one answer. Hanging up cancels the request.
"""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from functools import partial
from pathlib import Path

import msgspec

from everloop.domain.errors import Conflict
from everloop.workspace.shells.requests import Answer, AnyRequest, Released

_GREETING_SECONDS = 10
_MAX_LINE_BYTES = 2**26
_MAX_ADDRESS_BYTES = 100

Handler = Callable[[AnyRequest], Awaitable[Answer]]


class Unreachable(Exception):
    """The host is dead, frozen or on another machine. It has not been given the request."""


class HungUp(Exception):
    """The host took the request, and went away without an answer."""


@asynccontextmanager
async def serving(path: Path, handle: Handler) -> AsyncIterator[None]:
    """Take requests until the block ends. Those that are under way are still answered."""
    # The event loop uses the address again when it closes the server.
    with _address(path) as address:
        server = await asyncio.start_unix_server(partial(_answer, handle), address, limit=_MAX_LINE_BYTES)
        with closing(server):
            yield


async def ask(path: Path, request: AnyRequest) -> Answer:
    """Return the host's answer. Raise `Released`, `Unreachable` or `HungUp` if there is none."""
    try:
        with _address(path) as address:
            reader, writer = await asyncio.open_unix_connection(address, limit=_MAX_LINE_BYTES)
    except (ConnectionError, FileNotFoundError):
        raise Unreachable from None
    except OSError as error:
        raise Conflict("workspace_unusable", f"The session's shell cannot be reached: {error.strerror}.") from None
    with closing(writer):
        try:
            await asyncio.wait_for(reader.readexactly(1), _GREETING_SECONDS)
        except (OSError, EOFError):
            raise Unreachable from None
        try:
            writer.write(msgspec.json.encode(request) + b"\n")
            answer: Answer | None = msgspec.json.decode(await reader.readuntil(), type=Answer | None)
        except (OSError, EOFError):
            raise HungUp from None
    if answer is None:
        raise Released
    return answer


async def _answer(handle: Handler, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with closing(writer), suppress(OSError, EOFError):
        writer.write(b"\n")
        work = asyncio.ensure_future(handle(msgspec.json.decode(await reader.readuntil(), type=AnyRequest)))
        hang_up = asyncio.create_task(_wait_for_hang_up(reader))
        try:
            await asyncio.wait([work, hang_up], return_when=asyncio.FIRST_COMPLETED)
            if work.done():
                answer = None if isinstance(work.exception(), Released) else work.result()
                writer.write(msgspec.json.encode(answer) + b"\n")
                await writer.drain()
        finally:
            work.cancel()
            hang_up.cancel()


async def _wait_for_hang_up(reader: asyncio.StreamReader) -> None:
    with suppress(OSError):
        await reader.read(1)


@contextmanager
def _address(path: Path) -> Iterator[str]:
    """Yield a name for the path that fits in a socket's address."""
    if len(bytes(path)) <= _MAX_ADDRESS_BYTES:
        yield str(path)
        return
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{folder}/{path.name}"
    finally:
        os.close(folder)
