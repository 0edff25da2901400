"""The queries that store, list and delete projects."""

from sqlalchemy import bindparam, func, literal_column, select, update
from sqlalchemy.dialects.postgresql import insert

from everloop.domain.page import Page, Paging
from everloop.domain.project import Project
from everloop.features.projects.schemas import ProjectRules
from everloop.store.database import Executor
from everloop.store.paging import fetch_page
from everloop.store.projects import of_name, read_project
from everloop.store.query import Query
from everloop.store.tables import projects, sessions

_RULES = tuple(ProjectRules.model_fields)

_CREATE = Query(
    insert(projects)
    .values({name: bindparam(name) for name in ("tenant_id", "name", "folder", *_RULES)})
    .on_conflict_do_nothing()
    .returning(projects)
)
_EDIT = Query(
    update(projects)
    .where(*of_name)
    .values({name: func.coalesce(bindparam(name, type_=projects.c[name].type), projects.c[name]) for name in _RULES})
    .returning(projects)
)
_DELETE = Query(projects.delete().where(*of_name).returning(projects))
_RUNNING_SESSION = Query(
    select(sessions.c.public_id)
    .where(sessions.c.project_id == bindparam("project_id"), sessions.c.status == literal_column("'running'"))
    .limit(1)
)


async def create(db: Executor, tenant_id: str, name: str, rules: ProjectRules, folder: str | None) -> Project | None:
    """Insert a project and return it. Return None if the name is taken."""
    row = await db.first(_CREATE, tenant_id=tenant_id, name=name, folder=folder, **rules.model_dump(include={*_RULES}))
    return read_project(row) if row else None


async def edit(db: Executor, tenant_id: str, name: str, rules: ProjectRules) -> Project | None:
    """Store the rules that were given, and keep the others."""
    given = dict.fromkeys(_RULES) | rules.model_dump(exclude_unset=True)
    row = await db.first(_EDIT, tenant=tenant_id, project=name, **given)
    return read_project(row) if row else None


async def page(db: Executor, tenant_id: str, paging: Paging) -> Page[Project]:
    listed = select(projects).where(projects.c.tenant_id == tenant_id)
    return await fetch_page(db, listed, [projects.c.name], paging, read_project)


async def delete(db: Executor, tenant_id: str, name: str) -> Project | None:
    row = await db.first(_DELETE, tenant=tenant_id, project=name)
    return read_project(row) if row else None


async def running_session(db: Executor, project: Project) -> str | None:
    """Return the public id of a session that is running in the project, if there is one."""
    row = await db.first(_RUNNING_SESSION, project_id=project.id)
    return row["public_id"] if row else None
