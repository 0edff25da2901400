"""Creating, changing and deleting projects, and binding one to a folder on the host."""

import asyncio
import os
import re
from hashlib import sha256
from pathlib import Path

from everloop.domain.caller import Caller
from everloop.domain.errors import Conflict
from everloop.domain.page import Page, Paging
from everloop.domain.project import Project, project_not_found
from everloop.features.projects import queries
from everloop.features.projects.schemas import ProjectRules
from everloop.services.session_writer import SessionWriter
from everloop.services.workspace_access import require_workspace
from everloop.store import erasure, projects
from everloop.workspace.workspaces import Workspaces


class ProjectService:
    """Manages the projects of the caller's tenant."""

    def __init__(self, writer: SessionWriter, workspaces: Workspaces) -> None:
        self._db, self._tenants = writer.db, writer.tenants
        self._workspaces = workspaces

    async def create(self, caller: Caller, name: str, rules: ProjectRules) -> Project:
        await require_workspace(self._workspaces, self._tenants, caller)
        if project := await queries.create(self._db, caller.tenant_id, name, rules, None):
            return project
        raise _project_exists(name)

    async def bind(self, caller: Caller, folder: Path, name: str | None = None) -> Project:
        """Return the project whose files are a folder on this host, and create it if there is none.

        By default its name comes from the folder's path. No route may call this, since it opens the host's files.
        """
        await require_workspace(self._workspaces, self._tenants, caller)
        folder = await asyncio.to_thread(self._workspaces.check_host_folder, folder)
        name = name or _name_of(folder)
        created = await queries.create(self._db, caller.tenant_id, name, ProjectRules(), str(folder))
        if (project := created or await self.get(caller, name)).folder != str(folder):
            raise _project_exists(name)
        return project

    async def get(self, caller: Caller, name: str) -> Project:
        return await projects.named(self._db, caller.tenant_id, name)

    async def page(self, caller: Caller, paging: Paging) -> Page[Project]:
        return await queries.page(self._db, caller.tenant_id, paging)

    async def edit(self, caller: Caller, name: str, rules: ProjectRules) -> Project:
        if project := await queries.edit(self._db, caller.tenant_id, name, rules):
            return project
        raise project_not_found(name)

    async def delete(self, caller: Caller, name: str) -> None:
        """Delete a project and the files that the service keeps for it. Its sessions and a host's folder stay."""
        async with self._db.transaction() as tx:
            if not (project := await queries.delete(tx, caller.tenant_id, name)):
                raise project_not_found(name)
            if session_id := await queries.running_session(tx, project):
                raise Conflict("project_busy", f"Session {session_id} is running in {name}. Wait for it, or abort it.")
            await erasure.add_deleted_workspace(tx, project.workspace_name)
        # A process without workspaces may not have their disk, so it leaves the removal to one that does.
        if await self._workspaces.remove(project.workspace_name) and self._workspaces.enabled:
            await erasure.forget_deleted_workspace(self._db, project.workspace_name)


def _name_of(folder: Path) -> str:
    return f"{re.sub(r'[^A-Za-z0-9_-]', '_', folder.name)[:48]}-{sha256(os.fsencode(folder)).hexdigest()[:12]}"


def _project_exists(name: str) -> Conflict:
    return Conflict("project_exists", f"There is already a project {name}. Give another name.")
