"""The class of the routes whose body is an archive, which is too large to hold in memory."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from hashlib import sha256
from tempfile import TemporaryFile

from fastapi import Request
from starlette.types import Receive, Scope, Send

from everloop.api.arrival import arriving, expected_size
from everloop.api.idempotency import DigestedRequest
from everloop.api.routing import V1Route
from everloop.domain.budget import Share
from everloop.domain.errors import TemporaryFolderFailed
from everloop.workspace.unpacking import MAX_ARCHIVE_BYTES


class ArchiveRoute(V1Route):
    """A route whose body waits in a temporary file, the scope's `archive`, until the response has been sent."""

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        with ExitStack() as scope["archive_cleanup"]:
            await super().handle(scope, receive, send)

    def _body_reader(self) -> Callable[[Request], Awaitable[Request]]:
        return _with_archive


async def _with_archive(request: Request) -> Request:
    if isinstance(request, DigestedRequest):
        return request
    cleanup: ExitStack = request.scope["archive_cleanup"]
    on_disk, digest = Share(request.app.state.arrival_budget, request.scope["caller"]), sha256()
    cleanup.callback(on_disk.release)
    await on_disk.take(expected_size(request, MAX_ARCHIVE_BYTES))
    try:
        file = request.scope["archive"] = cleanup.enter_context(TemporaryFile())  # noqa: SIM115
        async for chunk in arriving(request, MAX_ARCHIVE_BYTES):
            digest.update(chunk)
            await asyncio.to_thread(file.write, chunk)
        await asyncio.to_thread(file.flush)
    except OSError as error:
        raise TemporaryFolderFailed(error) from None
    return DigestedRequest(request, digest.digest())
