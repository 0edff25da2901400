"""Carries a session's workspace into an archive, and out of one into a new session."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from everloop.domain.archive import Archive
from everloop.domain.caller import Caller
from everloop.domain.errors import Conflict, DatabaseUnavailable, Forbidden, Invalid
from everloop.domain.project import Project
from everloop.domain.send import Notice
from everloop.domain.session import Session
from everloop.domain.workspace_copy import MAX_BYTES
from everloop.features.histories.contents import Contents
from everloop.services.workspace_access import require_workspace
from everloop.store import projects
from everloop.store.database import Executor
from everloop.store.tenants import TenantStore
from everloop.workspace import copies
from everloop.workspace.workspaces import DISABLED_REASON, Workspaces

LEFT_OUT = Notice("workspace_left_out", "The workspace's files were left out, as the request asked.")

_PROJECT_LEFT_OUT = "project_left_out"
_WAY_OUT = "To go on without the files, add ?workspace=false."


class WorkspaceCopier:
    """Copies workspaces for the callers who may use them. It refuses where it would otherwise lose files."""

    def __init__(self, workspaces: Workspaces, tenants: TenantStore, db: Executor) -> None:
        self._workspaces = workspaces
        self._tenants = tenants
        self._db = db

    async def read_into(self, copy: Contents, caller: Caller, session: Session, is_wanted: bool) -> None:
        """Add the session's workspace to its copy, or else a warning that it was left out."""
        archive = copy.head
        if session.project_id is not None:
            message = f"The session worked in the project {session.project}, whose files are not part of a copy."
            archive.warnings.append(Notice(_PROJECT_LEFT_OUT, message))
            return
        if await self._workspaces.run_in_thread(session, copies.is_empty):
            return
        if not is_wanted:
            archive.warnings.append(LEFT_OUT)
            return
        await self._require_usable(caller)
        # Its size is not known until it has been read.
        copy.spool.expect(MAX_BYTES)
        contents = await self._workspaces.run_in_thread(session, copies.read)
        archive.workspace = contents.items
        if contents.special:
            names = ", ".join(contents.special)[:500]
            archive.warnings.append(Notice("special_files_left_out", f"Pipes and sockets were left out: {names}."))

    async def project_to_share(self, caller: Caller, archive: Archive, original: Session) -> Project | None:
        """Return the project of a session that is being forked, unless it has none or that has been deleted."""
        if original.project_id is None or not (project := await projects.get(self._db, original.project_id)):
            return None
        await self._require_usable(caller)
        message = f"The fork works on the same files as its original, those of the project {project.name}."
        archive.warnings[:] = [*_without_project_notice(archive), Notice("project_is_shared", message)]
        return project

    async def project_to_join(self, caller: Caller, archive: Archive, name: str | None) -> Project | None:
        """Return the project that an import asks for. An export cannot choose one, as it may come from anywhere."""
        if name is None:
            return None
        if archive.workspace:
            raise Invalid(("project", f"the export has files of its own, which would be lost. {_WAY_OUT}"))
        await require_workspace(self._workspaces, self._tenants, caller)
        archive.warnings[:] = _without_project_notice(archive)
        return await projects.named(self._db, caller.tenant_id, name)

    @asynccontextmanager
    async def writing(self, caller: Caller, archive: Archive) -> AsyncIterator[Callable[[Session], Awaitable[None]]]:
        """Write the archive's files aside, and yield a function that makes them a new session's workspace.

        The block is the transaction that creates the session, which therefore never waits for the files to be written,
        and never commits without them.
        """
        given_to: list[Session] = []
        if not archive.workspace:
            yield _give_nothing
            return
        await self._require_usable(caller)
        async with self._workspaces.prepared(archive.workspace) as move_to:

            async def give(session: Session) -> None:
                given_to.append(session)
                await move_to(session)

            try:
                yield give
            except DatabaseUnavailable:
                # The session may have been committed, so its files must stay.
                raise
            except Exception:
                for session in given_to:
                    await self._workspaces.remove(session.workspace_name)
                raise

    async def _require_usable(self, caller: Caller) -> None:
        if not self._workspaces.enabled:
            raise Conflict("workspace_off", f"The session has workspace files, but {DISABLED_REASON}. {_WAY_OUT}")
        if not (await self._tenants.spec(caller.tenant_id)).grants.workspace:
            raise Forbidden("not_granted", f"The admin has not granted this tenant the workspace. {_WAY_OUT}")


def _without_project_notice(archive: Archive) -> list[Notice]:
    return [notice for notice in archive.warnings if notice.code != _PROJECT_LEFT_OUT]


async def _give_nothing(_: Session) -> None:
    pass
