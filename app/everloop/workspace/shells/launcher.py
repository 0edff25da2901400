"""Starts the sandbox of a session's shell."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Protocol, TypeVar

from everloop.domain.session import Session
from everloop.workspace.directory import InWorkspace
from everloop.workspace.sandboxes.backend import SandboxSpec
from everloop.workspace.sandboxes.manager import Sandboxes
from everloop.workspace.shells.connection import Connection, supervisor_command

T = TypeVar("T")


class OnDisk(Protocol):
    def __call__(self, work: Callable[[], T], /) -> Awaitable[T]: ...


@dataclass(slots=True)
class Launcher:
    sandboxes: Sandboxes
    in_workspace: InWorkspace
    """Runs blocking work on a session's workspace."""
    on_disk: OnDisk
    """Runs other blocking work. Both turn a failure of the disk into a `Problem`."""
    output_bytes: int
    has_worked: bool = False
    """Whether a sandbox has ever started in this process."""

    async def describe(self, session: Session) -> SandboxSpec:
        """Describe the sandbox that the session needs now."""
        command = supervisor_command(self.sandboxes.confines)
        return await self.in_workspace(session, lambda workspace: self.sandboxes.describe(workspace, command))

    async def rules(self, session: Session) -> object:
        """Return a value that changes with the path rules of the session's project, if it has one."""
        if session.project_id is None:
            return None
        return await self.in_workspace(session, lambda workspace: workspace.scanner and workspace.scanner.rules)

    async def connect(self, session: Session, spec: SandboxSpec) -> Connection:
        """Start a sandbox with a supervisor, or raise Conflict."""
        workspace = await self.in_workspace(session, lambda workspace: workspace)
        connection = Connection(await self.sandboxes.start(workspace, spec), self.output_bytes)
        try:
            await connection.open()
        except asyncio.CancelledError:
            await connection.close("its call was cancelled")
            raise
        self.has_worked = True
        return connection
