"""The routes that create, read, change and delete sessions, and list their messages."""

from typing import Annotated

from fastapi import Query

from everloop.api.authorization import Audience, allow
from everloop.api.dependencies import (
    CallerDep,
    IdempotencyKeyDep,
    SessionServiceDep,
    UserStreamServiceDep,
)
from everloop.api.examples import example_body
from everloop.api.problems import documented
from everloop.api.routing import v1_router
from everloop.api.schemas.requests import LogQuery, NewSession, SessionEdit, SessionQuery
from everloop.api.schemas.views import MessagePageView, SessionListPageView, SessionView
from everloop.domain.agent import DEFAULT_AGENT
from everloop.domain.caller import Caller
from everloop.domain.errors import Conflict, NotFound
from everloop.domain.jsontext import Json
from everloop.services.sessions import SessionEdits, SessionOverview

router = v1_router("sessions")


@router.post(
    "/sessions",
    status_code=201,
    response_model=SessionView,
    responses=documented(NotFound, Conflict),
    openapi_extra=example_body({"id": "ticket-42", "agent": "default", "user": "u-7"}),
)
@allow(Audience.END_USERS)
async def create_session(
    caller: CallerDep, sessions: SessionServiceDep, key: IdempotencyKeyDep, body: NewSession = NewSession()
) -> SessionOverview:
    """Create a session, which is one conversation with an agent."""
    return await sessions.create(
        caller,
        key,
        public_id=body.id,
        agent=body.agent if body.agent and "agent" in body.model_fields_set else _default_agent(caller),
        instructions=body.instructions,
        replace_instructions=bool(body.replace_instructions),
        title=body.title,
        user=body.user,
        timezone=body.timezone,
        metadata=body.metadata or {},
        project=body.project,
    )


@router.get("/sessions", response_model=SessionListPageView)
@allow(Audience.READERS)
async def list_sessions(
    caller: CallerDep,
    sessions: SessionServiceDep,
    user_streams: UserStreamServiceDep,
    query: Annotated[SessionQuery, Query()],
) -> Json:
    """List sessions, the most recently active first."""
    user = caller.user.id if caller.user else query.user
    # The cursor is read first, so that a change is in the list, in the stream, or in both.
    cursor = await user_streams.cursor_at_end(caller, user) if user else None
    page = await sessions.page(caller, query, query)
    return {"data": page.data, "next_cursor": page.next_cursor, "event_cursor": cursor}


@router.get("/sessions/{session_id}", response_model=SessionView, responses=documented(NotFound))
@allow(Audience.READERS)
async def get_session(caller: CallerDep, sessions: SessionServiceDep, session_id: str) -> SessionOverview:
    """Get a session, with its last send and its pending calls."""
    return await sessions.get(caller, session_id)


@router.patch(
    "/sessions/{session_id}",
    response_model=SessionView,
    responses=documented(NotFound),
    openapi_extra=example_body({"title": "A late order"}),
)
@allow(Audience.END_USERS)
async def update_session(
    caller: CallerDep, sessions: SessionServiceDep, session_id: str, body: SessionEdit
) -> SessionOverview:
    """Change a session. A field that is left out keeps its value, and `metadata` is merged.

    New instructions apply from the next model call, and a new agent from the next send that starts.
    """
    edits = SessionEdits()
    if "title" in body.model_fields_set:
        edits["title"] = body.title
    if "timezone" in body.model_fields_set:
        edits["timezone"] = body.timezone
    if "metadata" in body.model_fields_set:
        edits["metadata"] = body.metadata
    if "instructions" in body.model_fields_set:
        edits["instructions"] = body.instructions
    if "replace_instructions" in body.model_fields_set:
        edits["replace_instructions"] = body.replace_instructions
    if "read_through" in body.model_fields_set:
        edits["read_through"] = body.read_through
    if body.agent:
        edits["agent"] = body.agent
    return await sessions.edit(caller, session_id, edits)


@router.delete("/sessions/{session_id}", status_code=204, responses=documented(NotFound))
@allow(Audience.END_USERS)
async def delete_session(caller: CallerDep, sessions: SessionServiceDep, session_id: str) -> None:
    """Stop the session's work, and delete it with everything that belongs to it."""
    await sessions.delete(caller, session_id)


@router.get("/sessions/{session_id}/messages", response_model=MessagePageView, responses=documented(NotFound))
@allow(Audience.READERS)
async def list_messages(
    caller: CallerDep, sessions: SessionServiceDep, session_id: str, query: Annotated[LogQuery, Query()]
) -> Json:
    """List a session's messages: its inputs, the model's replies and the results of tools."""
    page, cursor = await sessions.messages(
        caller, session_id, query.include_superseded, query.includes_quiet(caller), query
    )
    return {"data": page.data, "next_cursor": page.next_cursor, "event_cursor": cursor}


def _default_agent(caller: Caller) -> str:
    return caller.user.agents[0] if caller.user else DEFAULT_AGENT
