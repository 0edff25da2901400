"""The routes for a session's children and background tasks."""

from typing import Annotated

from fastapi import Query

from everloop.api.authorization import Audience, allow
from everloop.api.dependencies import (
    CallerDep,
    service,
)
from everloop.api.problems import documented
from everloop.api.routing import v1_router
from everloop.api.schemas.views import PageView, SessionView
from everloop.domain.errors import NotFound
from everloop.domain.page import Page, Paging
from everloop.domain.task import Task
from everloop.features.children.schemas import TaskView
from everloop.features.children.service import ChildService
from everloop.services.sessions import SessionOverview

router = v1_router("children")

ChildServiceDep = Annotated[ChildService, service(ChildService)]

_TASKS = "/sessions/{session_id}/tasks"
_NOT_FOUND = documented(NotFound)


@router.get("/sessions/{session_id}/children", response_model=PageView[SessionView], responses=_NOT_FOUND)
async def list_children(
    caller: CallerDep, children: ChildServiceDep, session_id: str, paging: Annotated[Paging, Query()]
) -> Page[SessionOverview]:
    """List the session's sub-agents, tasks and workflow runs, the oldest first."""
    return await children.page(caller, session_id, paging)


@router.get(_TASKS, response_model=PageView[TaskView], responses=_NOT_FOUND)
@allow(Audience.READERS, scope="tasks")
async def list_tasks(
    caller: CallerDep, children: ChildServiceDep, session_id: str, paging: Annotated[Paging, Query()]
) -> Page[Task]:
    """List the children that run in the background."""
    return await children.tasks(caller, session_id, paging)


@router.get(_TASKS + "/{task_id}", response_model=TaskView, responses=_NOT_FOUND)
@allow(Audience.READERS, scope="tasks")
async def get_task(caller: CallerDep, children: ChildServiceDep, session_id: str, task_id: str) -> Task:
    """Get a background task, with its result once it has ended."""
    return await children.task(caller, session_id, task_id)


@router.post(_TASKS + "/{task_id}/abort", response_model=TaskView, responses=_NOT_FOUND)
@allow(Audience.END_USERS, scope="tasks")
async def abort_task(caller: CallerDep, children: ChildServiceDep, session_id: str, task_id: str) -> Task:
    """Abort a task, and respond once it has ended. This does not wake the session."""
    return await children.cancel(caller, session_id, task_id)
