"""Queries that find a project. `features.projects` has those that change one."""

from sqlalchemy import bindparam, select

from everloop.domain.project import Project, project_not_found
from everloop.store.database import Executor
from everloop.store.query import Query, RowReader
from everloop.store.tables import projects

read_project = RowReader(Project)

of_name = (projects.c.tenant_id == bindparam("tenant"), projects.c.name == bindparam("project"))

_FIND = Query(select(projects).where(*of_name))
_GET = Query(select(projects).where(projects.c.id == bindparam("project_id")))


async def named(db: Executor, tenant_id: str, name: str) -> Project:
    """Return the tenant's project with this name. Raise `NotFound` if there is none."""
    if row := await db.first(_FIND, tenant=tenant_id, project=name):
        return read_project(row)
    raise project_not_found(name)


async def get(db: Executor, project_id: int) -> Project | None:
    """Return the project with this internal id, or None."""
    row = await db.first(_GET, project_id=project_id)
    return read_project(row) if row else None
