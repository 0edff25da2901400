"""The entry point to sessions' workspaces, which applies the operator's settings."""

import asyncio
import json
import os
import secrets
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from everloop.config import DEFAULT_PATH
from everloop.domain.clock import now
from everloop.domain.errors import Conflict, NotFound, Problem, SetupError
from everloop.domain.log import log
from everloop.domain.session import Session
from everloop.domain.text import clean
from everloop.domain.workspace_copy import WorkspaceItem
from everloop.settings import Settings
from everloop.workspace import copies
from everloop.workspace.directory import WorkspaceDirectory
from everloop.workspace.folder import ConfinedFolder
from everloop.workspace.process import ProcessLimits, ProcessResult, run_process
from everloop.workspace.reading import files_in_use
from everloop.workspace.sandbox import Sandbox
from everloop.workspace.sandboxes.backend import Backend
from everloop.workspace.sandboxes.manager import Sandboxes
from everloop.workspace.shell import Shell

T = TypeVar("T")

DISABLED_REASON = "the workspace is off; the operator switches it on with EVERLOOP_WORKSPACE=true"
"""The reason given when something needs the workspace and it is disabled."""

_THREADS = 8
_CHECK_SECONDS = 30
_INCOMING = "incoming-"
_ABANDONED_SECONDS = 3600
_GREP_LIMITS = ProcessLimits(seconds=20, memory_mb=512, output_bytes=200_000, file_mb=16)


class Workspaces:
    """Finds each session's workspace on disk, and runs file operations on it off the event loop."""

    def __init__(
        self,
        settings: Settings,
        is_deleted: Callable[[Session], Awaitable[bool]] | None = None,
        backends: Mapping[str, Backend] | None = None,
    ) -> None:
        """`is_deleted` is asked when a directory is created, so that late work cannot bring one back."""
        self._is_deleted = is_deleted
        self.enabled = settings.workspace
        self._root = settings.workspace_dir or settings.data_dir / "workspaces"
        limits = ProcessLimits(
            settings.workspace_seconds,
            settings.workspace_memory_mb,
            settings.workspace_output_bytes,
            settings.workspace_file_mb,
        )
        self.shell = Shell(self._set_up(settings) if self.enabled else None, limits)
        self.sandboxes = Sandboxes(settings, self._root, backends or {})
        # A separate pool keeps a slow disk from delaying the rest of the service.
        self._threads = ThreadPoolExecutor(_THREADS, "workspace")

    async def run_in_thread(self, session: Session, work: Callable[[WorkspaceDirectory], T]) -> T:
        """Run blocking `work` in a thread, passing it the session's directory, which may not exist on disk yet."""
        loop = asyncio.get_running_loop()

        def is_deleted() -> bool:
            return asyncio.run_coroutine_threadsafe(self._was_deleted(session), loop).result(_CHECK_SECONDS)

        def settled_work(workspace: WorkspaceDirectory) -> T:
            workspace.settle()
            return work(workspace)

        return await self._run(session.workspace_name, settled_work, is_deleted)

    @asynccontextmanager
    async def prepared(self, items: list[WorkspaceItem]) -> AsyncIterator[Callable[[Session], Awaitable[None]]]:
        """Write a workspace aside, and yield a function that moves it to a new session. If it stays, it is deleted."""
        name = _INCOMING + secrets.token_hex(12)

        async def move_to(session: Session) -> None:
            await self.run_in_thread(session, lambda workspace: (self._root / name).rename(workspace.path))

        try:
            await self._run(name, lambda workspace: copies.write(workspace, items))
            yield move_to
        finally:
            await self._run(name, lambda _: self._delete_quietly(name))

    async def remove_abandoned(self) -> None:
        """Delete the workspaces that a process was preparing when it died."""

        def remove(_: WorkspaceDirectory) -> None:
            for path in self._root.glob(f"{_INCOMING}*"):
                with suppress(FileNotFoundError):
                    if now().timestamp() - path.stat().st_mtime > _ABANDONED_SECONDS:
                        self._delete_quietly(path.name)

        await self._run(_INCOMING, remove)

    def _delete_quietly(self, name: str) -> None:
        with suppress(Problem):
            ConfinedFolder(self._root).delete(name)

    async def _was_deleted(self, session: Session) -> bool:
        return bool(self._is_deleted and await self._is_deleted(session))

    async def _run(
        self, name: str, work: Callable[[WorkspaceDirectory], T], is_deleted: Callable[[], bool] | None = None
    ) -> T:
        workspace = WorkspaceDirectory(self._root / name, self.sandboxes.owner, is_deleted)
        try:
            return await asyncio.get_running_loop().run_in_executor(self._threads, work, workspace)
        except OSError as error:
            log.warning("a workspace's disk failed", cause=str(error))
            raise Conflict("workspace_unusable", f"The workspace's disk refused: {error.strerror}.") from None

    async def folder(self, session: Session) -> ConfinedFolder:
        """Return the session's folder, creating it if needed."""

        def create(workspace: WorkspaceDirectory) -> ConfinedFolder:
            workspace.make()
            return workspace.folder

        return await self.run_in_thread(session, create)

    async def grep(self, session: Session, pattern: str, path: str, glob: str, ignore_case: bool) -> ProcessResult:
        """Search the session's files in a separate process, with limits on time and memory."""
        root, arguments = (await self.folder(session)).root, json.dumps([pattern, path, glob, ignore_case])
        command = [sys.executable, "-X", "utf8", "-m", "everloop.workspace.grep", str(root), arguments]
        limits = replace(_GREP_LIMITS, seconds=min(_GREP_LIMITS.seconds, self.shell.limits.seconds))
        environment = {
            name: os.environ[name] for name in ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH") if name in os.environ
        }
        return await run_process(command, Path(__file__).parents[2], environment, limits)

    async def files_in_use(self, session: Session, max_chars: int) -> str:
        """Return the current text of the files that the session edited, and of the last 4 that it read."""
        if not self.enabled:
            return ""
        return clean(
            await self.run_in_thread(session, lambda workspace: files_in_use(workspace, session.id, max_chars))
        )

    async def delete(self, name: str) -> None:
        """Delete a workspace if it exists. Raise a `Problem` if the disk refuses."""
        with suppress(NotFound):
            await self._run(name, lambda _: ConfinedFolder(self._root).delete(name))

    async def remove(self, name: str) -> bool:
        """Delete a workspace, and return whether it is gone. A failure is only logged, as its session is already gone.

        This also runs while workspaces are disabled, because they may have been enabled earlier.
        """
        for last_try in (False, False, True):
            try:
                await self.delete(name)
                return True
            except Problem as problem:
                if last_try:
                    log.warning("a workspace was left behind", folder=self._root / name, cause=problem.detail)
                else:
                    # A command that has not been stopped yet may still be creating files.
                    await asyncio.sleep(1)
        return False

    def _set_up(self, settings: Settings) -> Sandbox | None:
        """Create the root directory, and return the configured sandbox or None if it is turned off."""
        try:
            self._root.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._root.mkdir(mode=0o700, exist_ok=True)
        except OSError as error:
            raise SetupError(f"EVERLOOP_WORKSPACE_DIR: cannot make {self._root}: {error.strerror}.") from None
        self._root = self._root.resolve()
        if settings.workspace_sandbox == "off":
            return None
        private = [self._root, settings.data_dir, (settings.config or DEFAULT_PATH).resolve(), Path(".env").resolve()]
        read_only = [Path(path).expanduser() for path in settings.workspace_read_only]
        return Sandbox(settings.workspace_network, read_only, private, settings.workspace_memory_mb)
