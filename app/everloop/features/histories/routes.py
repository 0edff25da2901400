"""The routes that append history to a session, and fork, export and import one."""

from dataclasses import fields
from types import SimpleNamespace
from typing import Annotated

from fastapi import Query, Request
from fastapi.responses import StreamingResponse

from everloop.api.dependencies import (
    CallerDep,
    IdempotencyKeyDep,
    SessionServiceDep,
    service,
)
from everloop.api.examples import example_body
from everloop.api.problems import documented
from everloop.api.routing import v1_router
from everloop.api.schemas.requests import SessionId
from everloop.api.schemas.views import SessionView
from everloop.domain.archive import Archive
from everloop.domain.caller import Caller
from everloop.domain.errors import Conflict, NotFound
from everloop.domain.fields import Name
from everloop.features.histories.routing import CopyRoute
from everloop.features.histories.schemas import Fork, SessionCopyView, Transcript
from everloop.features.histories.service import Copy, HistoryService
from everloop.services.sessions import SessionOverview, SessionService

router = v1_router("histories")
router.route_class = CopyRoute

HistoryServiceDep = Annotated[HistoryService, service(HistoryService)]

WithWorkspace = Annotated[bool, Query(description="Whether the workspace's files come along.")]

_NOT_FOUND_OR_CONFLICT = documented(NotFound, Conflict)


@router.post(
    "/sessions/{session_id}/messages",
    status_code=201,
    response_model=SessionView,
    responses=_NOT_FOUND_OR_CONFLICT,
    openapi_extra=example_body(
        {"messages": [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hello. How can I help?"}]}
    ),
)
async def add_messages(
    caller: CallerDep,
    histories: HistoryServiceDep,
    sessions: SessionServiceDep,
    key: IdempotencyKeyDep,
    session_id: str,
    body: Transcript,
) -> SessionOverview:
    """Append existing history to an idle session. No model is called."""
    await histories.append(caller, session_id, body.messages, key)
    return await sessions.get(caller, session_id)


@router.post(
    "/sessions/{session_id}/fork",
    status_code=201,
    response_model=SessionCopyView,
    responses=_NOT_FOUND_OR_CONFLICT,
    openapi_extra=example_body({"send_index": 1}),
)
async def fork_session(
    caller: CallerDep,
    histories: HistoryServiceDep,
    sessions: SessionServiceDep,
    key: IdempotencyKeyDep,
    session_id: str,
    body: Fork = Fork(),
    workspace: WithWorkspace = True,
) -> SimpleNamespace:
    """Create a session with the history up to and including a send. It has no timers or pending calls."""
    forked = await histories.fork(caller, session_id, body.send_index, body.id, key, workspace)
    return await _with_overview(caller, sessions, forked)


@router.get("/sessions/{session_id}/export", response_model=Archive, responses=_NOT_FOUND_OR_CONFLICT)
async def export_session(
    caller: CallerDep, histories: HistoryServiceDep, request: Request, session_id: str, workspace: WithWorkspace = True
) -> StreamingResponse:
    """Get the whole session as one JSON document, which `POST /sessions/import` takes."""
    chunks = await histories.export(caller, request.scope["spool"], session_id, workspace)
    return StreamingResponse(chunks, media_type="application/json")


@router.post("/sessions/import", status_code=201, response_model=SessionCopyView, responses=documented(Conflict))
async def import_session(
    caller: CallerDep,
    sessions: SessionServiceDep,
    histories: HistoryServiceDep,
    key: IdempotencyKeyDep,
    request: Request,
    body: Archive,
    id: Annotated[
        SessionId | None,
        Query(description="The new session's id. By default the export's id, or a new one if that is taken."),
    ] = None,
    workspace: WithWorkspace = True,
    project: Annotated[Name | None, Query(description="The project that the new session works in.")] = None,
) -> SimpleNamespace:
    """Create a session from an export. Its timers are paused, and no call runs until a person says so."""
    imported = await histories.import_(caller, request.scope["contents"], id, key, workspace, project)
    return await _with_overview(caller, sessions, imported)


async def _with_overview(caller: Caller, sessions: SessionService, copy: Copy) -> SimpleNamespace:
    overview = await sessions.get(caller, copy.session.public_id)
    return SimpleNamespace(**{f.name: getattr(part, f.name) for part in (copy, overview) for f in fields(part)})
