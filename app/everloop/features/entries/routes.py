"""The routes that list, write and delete entries."""

from typing import Annotated

from fastapi import Query, Response

from everloop.api.authorization import Audience, allow
from everloop.api.dependencies import (
    CallerDep,
    IsRepeatDep,
    service,
)
from everloop.api.examples import example_body
from everloop.api.preconditions import PreconditionDep, with_etag
from everloop.api.problems import documented
from everloop.api.routing import v1_router
from everloop.api.schemas.views import PageView
from everloop.domain.entry import Entry
from everloop.domain.errors import Conflict, NotFound
from everloop.domain.page import Page
from everloop.domain.precondition import PreconditionFailed
from everloop.features.entries.schemas import EntryEditBody, EntryQuery, EntryView, NewEntryBody, UserEntryQuery
from everloop.features.entries.service import EntryService

router = v1_router("entries")

EntryServiceDep = Annotated[EntryService, service(EntryService)]

_OF_SESSION, _OF_USER = "/sessions/{session_id}/entries", "/users/{user:path}/entries"
_NOT_FOUND = documented(NotFound)
_NOT_DELETED, _NOT_WRITTEN = (
    documented(NotFound, PreconditionFailed),
    documented(NotFound, Conflict, PreconditionFailed),
)


@router.get(_OF_SESSION, response_model=PageView[EntryView], responses=_NOT_FOUND)
async def list_entries(
    caller: CallerDep, entries: EntryServiceDep, session_id: str, query: Annotated[EntryQuery, Query()]
) -> Page[Entry]:
    """List every agent's entries in the session's scopes: its own, its user's, and the board of its family."""
    return await (await entries.of_session(caller, session_id)).page(query.scope, query)


@router.post(
    _OF_SESSION,
    status_code=201,
    response_model=EntryView,
    responses=_NOT_WRITTEN,
    openapi_extra=example_body({"path": "customer/name", "body": "Prefers to be called Sam."}),
)
async def put_entry(
    caller: CallerDep,
    entries: EntryServiceDep,
    session_id: str,
    body: NewEntryBody,
    is_repeat: IsRepeatDep,
    condition: PreconditionDep,
    response: Response,
) -> Entry:
    """Store an entry. It replaces any entry with the same path, scope and agent."""
    found = await entries.of_session(caller, session_id)
    return with_etag(response, await (found.stored_as(body) if is_repeat else found.put(body, condition)))


@router.patch(
    _OF_SESSION + "/{entry_id}",
    response_model=EntryView,
    responses=_NOT_WRITTEN,
    openapi_extra=example_body({"pinned": True}),
)
async def update_entry(
    caller: CallerDep,
    entries: EntryServiceDep,
    session_id: str,
    entry_id: str,
    body: EntryEditBody,
    is_repeat: IsRepeatDep,
    condition: PreconditionDep,
    response: Response,
) -> Entry:
    """Change an entry that the session can see. A field that is left out keeps its value."""
    found = await entries.of_session(caller, session_id)
    return with_etag(response, await (found.get(entry_id) if is_repeat else found.edit(entry_id, body, condition)))


@router.delete(_OF_SESSION + "/{entry_id}", status_code=204, responses=_NOT_DELETED)
async def delete_entry(
    caller: CallerDep, entries: EntryServiceDep, session_id: str, entry_id: str, condition: PreconditionDep
) -> None:
    """Delete an entry that the session can see."""
    await (await entries.of_session(caller, session_id)).delete(entry_id, condition)


@router.get(_OF_USER, response_model=PageView[EntryView])
@allow(Audience.READERS, scope="memories")
async def list_user_entries(
    caller: CallerDep, entries: EntryServiceDep, user: str, query: Annotated[UserEntryQuery, Query()]
) -> Page[Entry]:
    """List a user's entries, which outlive their sessions. An end user gets only their `public` ones."""
    return await entries.of_user(caller, user).page(None, query)


@router.patch(
    _OF_USER + "/{entry_id}",
    response_model=EntryView,
    responses=_NOT_WRITTEN,
    openapi_extra=example_body({"pinned": True}),
)
@allow(Audience.END_USERS, scope="memories")
async def update_user_entry(
    caller: CallerDep,
    entries: EntryServiceDep,
    user: str,
    entry_id: str,
    body: EntryEditBody,
    is_repeat: IsRepeatDep,
    condition: PreconditionDep,
    response: Response,
) -> Entry:
    """Change one of a user's entries. A field that is left out keeps its value. An end user may set only `body`."""
    found = entries.of_user(caller, user)
    return with_etag(response, await (found.get(entry_id) if is_repeat else found.edit(entry_id, body, condition)))


@router.delete(_OF_USER + "/{entry_id}", status_code=204, responses=_NOT_DELETED)
@allow(Audience.END_USERS, scope="memories")
async def delete_user_entry(
    caller: CallerDep, entries: EntryServiceDep, user: str, entry_id: str, condition: PreconditionDep
) -> None:
    """Delete one of a user's entries."""
    await entries.of_user(caller, user).delete(entry_id, condition)
