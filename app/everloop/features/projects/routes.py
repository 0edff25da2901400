"""The routes that create, read, change and delete projects."""

from typing import Annotated

from fastapi import Query

from everloop.api.dependencies import CallerDep, IsRepeatDep, service
from everloop.api.examples import example_body
from everloop.api.problems import documented
from everloop.api.routing import v1_router
from everloop.api.schemas.views import PageView
from everloop.domain.errors import Conflict, NotFound
from everloop.domain.page import Page, Paging
from everloop.domain.project import Project
from everloop.features.projects.schemas import NewProject, ProjectRules, ProjectView
from everloop.features.projects.service import ProjectService

router = v1_router("workspace")

ProjectServiceDep = Annotated[ProjectService, service(ProjectService)]


@router.post(
    "/projects",
    status_code=201,
    response_model=ProjectView,
    responses=documented(NotFound, Conflict),
    openapi_extra=example_body({"name": "shop", "read_only": ["migrations/"]}),
)
async def create_project(
    caller: CallerDep, projects: ProjectServiceDep, body: NewProject, is_repeat: IsRepeatDep
) -> Project:
    """Create a project, which is a workspace that several sessions can share."""
    if is_repeat:
        return await projects.get(caller, body.name)
    return await projects.create(caller, body.name, body)


@router.get("/projects", response_model=PageView[ProjectView])
async def list_projects(
    caller: CallerDep, projects: ProjectServiceDep, paging: Annotated[Paging, Query()]
) -> Page[Project]:
    """List projects, sorted by name."""
    return await projects.page(caller, paging)


@router.get("/projects/{project}", response_model=ProjectView, responses=documented(NotFound))
async def get_project(caller: CallerDep, projects: ProjectServiceDep, project: str) -> Project:
    """Get a project, with its hidden and read-only patterns."""
    return await projects.get(caller, project)


@router.patch(
    "/projects/{project}",
    response_model=ProjectView,
    responses=documented(NotFound),
    openapi_extra=example_body({"hidden": ["customers/", "!.npmrc"]}),
)
async def update_project(caller: CallerDep, projects: ProjectServiceDep, project: str, body: ProjectRules) -> Project:
    """Change a project's patterns, from the next tool call on. A field that is left out keeps its value."""
    return await projects.edit(caller, project, body)


@router.delete("/projects/{project}", status_code=204, responses=documented(NotFound, Conflict))
async def delete_project(caller: CallerDep, projects: ProjectServiceDep, project: str) -> None:
    """Delete a project and its files. Its sessions stay, and so does a host's folder that it works on in place."""
    await projects.delete(caller, project)
