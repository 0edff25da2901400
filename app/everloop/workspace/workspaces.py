"""The entry point to sessions' workspaces, which applies the operator's settings."""

import asyncio
import json
import os
import secrets
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from cachetools import LRUCache

from everloop.domain.clock import now
from everloop.domain.errors import NotFound, Problem, SetupError
from everloop.domain.log import log
from everloop.domain.project import Project, project_deleted
from everloop.domain.session import Session
from everloop.domain.text import clean
from everloop.domain.workspace_copy import WorkspaceItem
from everloop.settings import Settings
from everloop.workspace import copies
from everloop.workspace.checkpoints.checkpoints import Checkpoints
from everloop.workspace.checkpoints.scan import Limits
from everloop.workspace.commands.reader import ScriptReader
from everloop.workspace.directory import WorkspaceDirectory
from everloop.workspace.disk import Size
from everloop.workspace.folder import ConfinedFolder
from everloop.workspace.guarded import GuardedFolder
from everloop.workspace.process import ProcessLimits, ProcessResult, run_process
from everloop.workspace.project_directory import ProjectDirectory, check_host_folder, leave_project, new_scanner
from everloop.workspace.reading import files_in_use
from everloop.workspace.restrictions import Scanner
from everloop.workspace.sandboxes.backend import Backend
from everloop.workspace.sandboxes.manager import Sandboxes
from everloop.workspace.shells.launcher import Launcher
from everloop.workspace.shells.pool import Shells
from everloop.workspace.threads import Threads

T = TypeVar("T")

DISABLED_REASON = "the workspace is off; the operator switches it on with EVERLOOP_WORKSPACE=true"
"""The reason given when something needs the workspace and it is disabled."""

_SCANNED_PROJECTS = 64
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
        get_project: Callable[[int], Awaitable[Project | None]] | None = None,
    ) -> None:
        """`is_deleted` is asked when a directory is created, so that late work cannot bring one back."""
        self._is_deleted, self._get_project = is_deleted, get_project
        self.enabled = settings.workspace
        self._root = settings.workspace_dir or settings.data_dir / "workspaces"
        if self.enabled:
            self._make_root()
        self.sandboxes = Sandboxes(settings, self._root, backends or {})
        self._threads = Threads()
        launcher = Launcher(self.sandboxes, self.run_in_thread, self._threads.run, settings.workspace_output_bytes)
        self.shells = Shells(settings, self._root, launcher)
        self.scripts = ScriptReader()
        self._disk_cap = Size(settings.workspace_disk_mb * 2**20, settings.workspace_files)
        self._own_folders = (self._root, settings.data_dir.resolve())
        self._scanners: LRUCache[int, Scanner] = LRUCache(_SCANNED_PROJECTS)
        covered = Limits(settings.workspace_checkpoint_mb * 2**20)
        self.checkpoints = Checkpoints(self.run_in_thread, self._has_processes, covered)

    async def run_in_thread(self, user: Session | Project, work: Callable[[WorkspaceDirectory], T]) -> T:
        """Run blocking `work` in a thread, passing it the directory of a project, or the one that a session works in.

        A session's own directory may not exist on disk yet.
        """
        if isinstance(user, Project):
            return await self._run_in_project(user, None, work)
        if user.project_id is None:
            is_deleted = _for_threads(lambda: self._was_deleted(user))
            return await self._run(user.workspace_name, partial(_settled, work), is_deleted)
        if not (project := await self._project(user.project_id)):
            raise project_deleted(user.project)
        return await self._run_in_project(project, user, work)

    def check_host_folder(self, folder: Path) -> Path:
        """Return the real path of a folder that a project can work on in place, or raise Conflict. This blocks."""
        return check_host_folder(folder, self._own_folders)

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

    async def _has_processes(self, session: Session) -> bool:
        return bool((await self.shells.stored(session)).running)

    async def _was_deleted(self, session: Session) -> bool:
        return bool(self._is_deleted and await self._is_deleted(session))

    async def _run(
        self, name: str, work: Callable[[WorkspaceDirectory], T], is_deleted: Callable[[], bool] | None = None
    ) -> T:
        workspace = WorkspaceDirectory(self._root / name, self.sandboxes.owner, is_deleted, self._disk_cap)
        return await self._threads.run_in(name, partial(work, workspace))

    async def _project(self, project_id: int) -> Project | None:
        return await self._get_project(project_id) if self._get_project else None

    async def _run_in_project(
        self, project: Project, session: Session | None, work: Callable[[WorkspaceDirectory], T]
    ) -> T:
        path = self._root / project.workspace_name
        # The scanner is kept for what it has listed, which holds only for as long as the rules do.
        scanner, kept = new_scanner(project, path, self._own_folders), self._scanners.get(project.id)
        scanner = self._scanners[project.id] = kept if kept and kept.rules == scanner.rules else scanner

        async def project_was_deleted() -> bool:
            return not await self._project(project.id)

        workspace = ProjectDirectory(
            project, path, self.sandboxes.owner, scanner, _for_threads(project_was_deleted), self._disk_cap
        )
        if session:
            is_deleted = _for_threads(lambda: self._was_deleted(session))
            workspace.use_from(self._root / session.workspace_name, session.root_id or session.id, is_deleted)

        def make_and_work() -> T:
            workspace.make()
            return _settled(work, workspace)

        return await self._threads.run_in(project.workspace_name, make_and_work)

    async def folder(self, session: Session) -> ConfinedFolder:
        """Return the session's folder, creating it if needed."""

        def create(workspace: WorkspaceDirectory) -> ConfinedFolder:
            workspace.make()
            return workspace.folder

        return await self.run_in_thread(session, create)

    async def grep(self, session: Session, pattern: str, path: str, glob: str, ignore_case: bool) -> ProcessResult:
        """Search the session's files in a separate process, with limits on time and memory."""
        folder, arguments = await self.folder(session), json.dumps([pattern, path, glob, ignore_case])
        command = [sys.executable, "-X", "utf8", "-m", "everloop.workspace.grep", str(folder.root), arguments]
        if isinstance(folder, GuardedFolder):
            command.append(json.dumps([folder.scanner.rules.hidden, str(folder.scanner.link_log)], ensure_ascii=False))
        limits = replace(_GREP_LIMITS, seconds=min(_GREP_LIMITS.seconds, self.shells.seconds))
        environment = {
            name: os.environ[name] for name in ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH") if name in os.environ
        }
        return await run_process(command, Path(__file__).parents[2], environment, limits)

    async def files_in_use(self, session: Session, max_chars: int) -> str:
        """Return the current text of the files that the session edited, and of the last 4 that it read."""
        if not self.enabled:
            return ""
        try:
            text = await self.run_in_thread(session, lambda workspace: files_in_use(workspace, session.id, max_chars))
        except Problem:
            # A conversation goes on after its project has been deleted, or its folder has gone.
            if session.project_id is None:
                raise
            return ""
        return clean(text)

    async def delete(self, name: str) -> None:
        """Delete a workspace if it exists. Raise a `Problem` if the disk refuses."""
        await self.shells.close_in(name)
        await self._forget_checkpoints(name)
        with suppress(NotFound):
            await self._run(name, lambda _: ConfinedFolder(self._root).delete(name))

    async def _forget_checkpoints(self, name: str) -> None:
        """If the directory is that of a session in a project, drop the session's checkpoints there."""
        if not (ids := await self._run(name, leave_project)) or not (project := await self._project(ids[0])):
            return
        try:
            await self.run_in_thread(project, partial(self.checkpoints.forget, ids[1]))
        except Problem:
            # A folder on the host may be gone for good, and must not keep the session's own files from going.
            if not project.folder:
                raise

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

    def _make_root(self) -> None:
        try:
            self._root.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._root.mkdir(mode=0o700, exist_ok=True)
        except OSError as error:
            raise SetupError(f"EVERLOOP_WORKSPACE_DIR: cannot make {self._root}: {error.strerror}.") from None
        self._root = self._root.resolve()


def _settled(work: Callable[[WorkspaceDirectory], T], workspace: WorkspaceDirectory) -> T:
    workspace.settle()
    return work(workspace)


def _for_threads(ask: Callable[[], Coroutine[None, None, bool]]) -> Callable[[], bool]:
    """Return a function with which a thread can put a question to this event loop."""
    loop = asyncio.get_running_loop()
    return lambda: asyncio.run_coroutine_threadsafe(ask(), loop).result(_CHECK_SECONDS)
