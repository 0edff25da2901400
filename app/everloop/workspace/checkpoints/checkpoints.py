"""The entry point to workspaces' checkpoints, which runs the work on them off the event loop."""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO, TypeVar

from everloop.domain.errors import Problem
from everloop.domain.log import log
from everloop.domain.session import Session
from everloop.workspace.checkpoints.claims import (
    RENEW_SECONDS,
    lasting_claim_name,
    new_claim_name,
    open_claim,
    read_claims,
)
from everloop.workspace.checkpoints.entry import USER
from everloop.workspace.checkpoints.history import History, claims_folder, has_history
from everloop.workspace.checkpoints.scan import Limits
from everloop.workspace.directory import InWorkspace, WorkspaceDirectory

T = TypeVar("T")

FindPaths = Callable[[WorkspaceDirectory], list[str]]
"""Returns the only paths that a call can change."""


class Checkpoints:
    """Opens a session's history, and records what its tool calls change."""

    def __init__(
        self, in_workspace: InWorkspace, has_processes: Callable[[Session], Awaitable[bool]], limits: Limits
    ) -> None:
        """`has_processes` says whether a session has background processes that are running."""
        self._in_workspace = in_workspace
        self._has_processes = has_processes
        self._limits = limits
        self._claims: dict[asyncio.Task[None], int] = {}
        """The tasks that keep this process's claims, each with the id of the session that runs the call."""

    async def run(self, session: Session, work: Callable[[History], T]) -> T:
        """Run blocking `work` in a thread, with the session's workspace locked."""
        return await self._in_workspace(session, partial(self._run_locked, work))

    async def read(self, session: Session, work: Callable[[History], list[T]]) -> list[T]:
        """Like `run`, but return an empty list and create nothing if the workspace has no checkpoints."""
        return await self._in_workspace(session, lambda home: self._run_locked(work, home) if has_history(home) else [])

    @asynccontextmanager
    async def claimed(
        self, session: Session, send_index: int, runner: int, paths: FindPaths | None = None
    ) -> AsyncIterator[None]:
        """Put what changes during the block down to the session's root. `runner` is the session that runs the call.

        The block runs even if no checkpoint can be taken, since it may be what frees a full disk.
        """
        has_begun, has_ended = asyncio.Event(), asyncio.Event()
        # The claim has a task of its own, so that an abort cannot leave it open.
        begin = partial(_claim, session, send_index, paths)
        task = asyncio.create_task(self._keep_claim(session, begin, has_begun, has_ended))
        self._claims[task] = runner
        task.add_done_callback(self._claims.pop)
        task.add_done_callback(lambda _: has_begun.set())
        try:
            await has_begun.wait()
            yield
        finally:
            has_ended.set()
            await asyncio.shield(task)

    async def wait_for_calls(self, runner: int, seconds: float) -> None:
        """Wait until the session's cancelled calls have stopped, and what they changed has been stored."""
        if tasks := [task for task, session in self._claims.items() if session == runner]:
            await asyncio.wait(tasks, timeout=seconds)

    def by_user(self, work: Callable[[WorkspaceDirectory], T]) -> Callable[[WorkspaceDirectory], T]:
        """Wrap a change that a request makes, so that it is not put down to a tool that is running."""
        return partial(self._run_as_user, work)

    def forget(self, session_id: int, workspace: WorkspaceDirectory) -> None:
        """Drop a deleted session's checkpoints from a project's history. This blocks."""
        if has_history(workspace):
            with History.locked(workspace, self._limits) as history:
                history.record()
                history.store.forget(session_id)
                history.store.commit()

    def _run_as_user(self, work: Callable[[WorkspaceDirectory], T], workspace: WorkspaceDirectory) -> T:
        claim = claims_folder(workspace) / new_claim_name(USER)

        def record_if_claimed() -> None:
            if any(each.session != USER for each in read_claims(claim.parent)):
                self._run_locked(History.record, workspace)

        # The change goes ahead whatever happens here, since it may be what frees a full disk.
        with suppress(OSError, Problem):
            record_if_claimed()
            claim.touch()
        try:
            return work(workspace)
        finally:
            with suppress(OSError, Problem):
                claim.touch()
                record_if_claimed()
                claim.unlink()

    def _run_locked(self, work: Callable[[History], T], workspace: WorkspaceDirectory) -> T:
        with History.locked(workspace, self._limits) as history:
            return work(history)

    async def _keep_claim(
        self, session: Session, begin: Callable[[History], BinaryIO], has_begun: asyncio.Event, has_ended: asyncio.Event
    ) -> None:
        try:
            with await self.run(session, begin) as file:
                claim = Path(file.name)
                has_begun.set()
                while not has_ended.is_set():
                    with suppress(OSError):
                        await asyncio.to_thread(os.utime, claim)
                    with suppress(TimeoutError):
                        await asyncio.wait_for(has_ended.wait(), RENEW_SECONDS)
                has_processes = await self._has_processes(session)
                await self._in_workspace(session, partial(self._release, session, claim, has_processes))
        except Problem as problem:
            log.warning("a checkpoint failed", session=session.public_id, cause=problem.detail)

    def _release(self, session: Session, claim: Path, has_processes: bool, workspace: WorkspaceDirectory) -> None:
        claim.touch()
        # If the scan fails, the claim stays for the next one.
        with History.locked(workspace, self._limits) as history:
            history.record()
            claim.unlink(missing_ok=True)
            lasting = claim.with_name(lasting_claim_name(session.root_id or session.id, session.id))
            # In a folder on the host, a change between calls may be the work of its user's editor.
            if has_processes and not workspace.is_bound:
                lasting.touch()
            else:
                lasting.unlink(missing_ok=True)


def _claim(session: Session, send_index: int, paths: FindPaths | None, history: History) -> BinaryIO:
    if session.parent_id:
        history.record()
    else:
        history.start_send(session.id, send_index)
    claim = claims_folder(history.workspace) / new_claim_name(session.root_id or session.id)
    return open_claim(claim, paths(history.workspace) if paths else None)
