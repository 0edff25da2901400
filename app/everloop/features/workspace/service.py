"""Listing, uploading, downloading and deleting the files of a session's workspace or of a project."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from typing import IO, BinaryIO
from weakref import WeakValueDictionary

from everloop.domain.caller import Caller
from everloop.domain.page import Page, Paging
from everloop.domain.project import Project
from everloop.domain.response_size import SMALL_BYTES
from everloop.domain.session import Session
from everloop.services.session_writer import SessionWriter
from everloop.services.workspace_access import require_workspace
from everloop.store import projects
from everloop.workspace import packing, transfer, unpacking
from everloop.workspace.transfer import FileInfo
from everloop.workspace.unpacking import Placement, Unpacked
from everloop.workspace.workspaces import Workspaces

_UNPACKING_AT_ONCE = 2


class WorkspaceService:
    """Gives the API access to the folders that agents work in."""

    def __init__(self, writer: SessionWriter, workspaces: Workspaces) -> None:
        self._writer = writer
        self._workspaces = workspaces
        self._unpacking: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()

    async def of_session(self, caller: Caller, public_id: str) -> "WorkspaceFiles":
        """Check that the caller may use the files that a session works on, and return them."""
        return await self._open(caller, await self._writer.get_session(caller, public_id))

    async def of_project(self, caller: Caller, name: str) -> "WorkspaceFiles":
        return await self._open(caller, await projects.named(self._writer.db, caller.tenant_id, name))

    async def _open(self, caller: Caller, user: Session | Project) -> "WorkspaceFiles":
        await require_workspace(self._workspaces, self._writer.tenants, caller)
        unpacking = self._unpacking.setdefault(caller.tenant_id, asyncio.Semaphore(_UNPACKING_AT_ONCE))
        return WorkspaceFiles(self._workspaces, user, unpacking)


class WorkspaceFiles:
    """The files of one workspace, for a caller who may use them."""

    def __init__(self, workspaces: Workspaces, user: Session | Project, unpacking: asyncio.Semaphore) -> None:
        """`unpacking` keeps a tenant's archives from taking all the threads that its tools need."""
        self._run, self._user = workspaces.run_in_thread, user
        self._by_user = workspaces.checkpoints.by_user
        self._unpacking = unpacking

    async def page(self, path: str, paging: Paging) -> Page[FileInfo]:
        return await self._run(self._user, lambda home: transfer.list_files(home, path, paging))

    async def put(self, path: str, data: bytes, executable: bool | None) -> tuple[FileInfo, bool]:
        """Write a file. Return it, and True if it is new."""
        return await self._run(self._user, self._by_user(lambda home: transfer.upload(home, path, data, executable)))

    async def get(self, path: str) -> AsyncIterator[bytes]:
        """Open a file, and return an iterator over its bytes."""
        return _chunks(*await self._run(self._user, lambda home: transfer.open_for_download(home, path)))

    async def delete(self, path: str) -> None:
        await self._run(self._user, self._by_user(lambda home: transfer.delete(home, path)))

    async def unpack(self, archive: IO[bytes], placement: Placement) -> Unpacked:
        async with self._unpacking:
            return await self._run(self._user, self._by_user(lambda home: unpacking.unpack(home, archive, placement)))

    async def pack(self, path: str) -> Iterator[bytes]:
        """Return the chunks of a tar.gz file of a folder. Reading them blocks."""
        return await self._run(self._user, lambda home: packing.pack(home, path))


async def _chunks(file: BinaryIO, size: int) -> AsyncIterator[bytes]:
    """Read a file up to the size that it had when opened, since a command may still be adding to it."""
    with file:
        while chunk := await asyncio.to_thread(file.read, min(size, SMALL_BYTES)):
            size -= len(chunk)
            yield chunk
