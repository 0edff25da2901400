"""Queries that create, find, list and delete sessions. The changes that sends make are written by `store.state`."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import (
    ARRAY,
    BigInteger,
    ColumnElement,
    Integer,
    Text,
    any_,
    bindparam,
    case,
    exists,
    func,
    literal_column,
    or_,
    select,
    update,
)
from sqlalchemy.dialects.postgresql import insert

from everloop.domain.caller import Caller
from everloop.domain.page import Page, Paging
from everloop.domain.session import Session, SessionFilter
from everloop.domain.user_events import creation_entry, deletion_entry
from everloop.store import inline_agents, user_events
from everloop.store.database import Executor, Transaction
from everloop.store.paging import fetch_page
from everloop.store.query import Query, RowReader
from everloop.store.sizes import size_of_overview
from everloop.store.tables import conversations, projects, sends, sessions

read_session = RowReader(Session)

of_id = sessions.c.id == bindparam("session_id")
of_public_id = (sessions.c.tenant_id == bindparam("tenant"), sessions.c.public_id == bindparam("public"))

_kind = sessions.c.lineage.op("->>", return_type=Text)(literal_column("'kind'"))
_is_kept = sessions.c.keep_seconds.is_(None)
_is_conversation = sessions.c.parent_id.is_(None), _kind.is_distinct_from("workflow"), _is_kept

_opener = sessions.c.opened_by.op("->>", return_type=Text)(literal_column("'session_id'"))
# A session that a timer opened is listed for an operator unless its one send was silent. One that a timer or a trigger
# opened is listed for its user only once it has something for them to read or to answer. That must agree with
# `Session.is_listed`, which their stream follows.
_is_not_silent_run = or_(
    _opener.is_(None),
    sessions.c.last_send > 1,
    ~exists().where(sends.c.session_id == sessions.c.id, sends.c.silent),
)
_is_not_empty_run = or_(
    sessions.c.opened_by.is_(None), sessions.c.preview.is_not(None), sessions.c.unread > 0, sessions.c.read_event > 0
)
# This must agree with `Session.status_for_user`.
_is_busy_for_user = or_(
    sessions.c.current_send.is_not(None) & sessions.c.before_wake_up.is_(None),
    func.json_array_length(sessions.c.awaited_sends) > 0,
)
_status_for_user = case((_is_busy_for_user, sessions.c.status), else_="idle")

_CREATE_COLUMNS = (
    "tenant_id",
    "public_id",
    "agent_id",
    "agent",
    "pinned_version",
    "instructions",
    "replace_instructions",
    "user_id",
    "metadata",
    "title",
)
_OPTIONAL_COLUMNS = (
    "parent_id",
    "root_id",
    "lineage",
    "keep_seconds",
    "timezone",
    "opened_by",
    "project_id",
    "project",
)
_EDITABLE_COLUMNS = (
    "agent_id",
    "agent",
    "pinned_version",
    "metadata",
    "instructions",
    "replace_instructions",
    "lineage",
    "timezone",
)

_CREATE = Query(
    insert(sessions)
    .values({name: bindparam(name) for name in _CREATE_COLUMNS + _OPTIONAL_COLUMNS})
    .on_conflict_do_nothing()
    .returning(sessions)
)
_FIND = Query(select(sessions).where(*of_public_id))
_GET = Query(select(sessions).where(of_id))
_OF_USER = Query(
    select(sessions)
    .where(sessions.c.tenant_id == bindparam("tenant"), sessions.c.user_id == bindparam("user"))
    .where(sessions.c.parent_id.is_(None), _is_kept, _is_not_silent_run)
    .order_by(sessions.c.active_at.desc())
    .limit(bindparam("limit", type_=Integer))
)
_AGENT_ID = Query(select(sessions.c.agent_id).where(of_id))
_EDIT = Query(update(sessions).where(of_id).values({name: bindparam(name) for name in _EDITABLE_COLUMNS}))
_DELETE = Query(sessions.delete().where(of_id))
_DELETE_CONVERSATION = Query(
    conversations.delete().where(
        conversations.c.tenant_id == bindparam("tenant"), conversations.c.public_id == bindparam("public")
    )
)
_LAST_EVENTS = Query(
    select(sessions.c.id, sessions.c.last_event).where(sessions.c.id == any_(bindparam("ids", type_=ARRAY(BigInteger))))
)


async def create(db: Executor, **columns: Any) -> Session | None:
    """Insert a session and return it. Return None if the tenant already has one with that public id.

    This needs a transaction if the session has a user, a parent or an inline agent.
    """
    row = await db.first(_CREATE, **dict.fromkeys(_OPTIONAL_COLUMNS) | {"replace_instructions": False} | columns)
    if (session := read_session(row) if row else None) and (session.agent is None or session.parent_id):
        await inline_agents.keep(db, session.id, [session.agent_id, *inline_agents.agents_above(session)])
    if session:
        await user_events.add(db, session, creation_entry(session))
    return session


async def find(db: Executor, tenant_id: str, public_id: str) -> Session | None:
    """Return the tenant's session with this public id, or None."""
    row = await db.first(_FIND, tenant=tenant_id, public=public_id)
    return read_session(row) if row else None


async def recent_of_user(db: Executor, session: Session, limit: int) -> list[Session]:
    """Return the most recently active root sessions of this session's user."""
    rows = await db.all(_OF_USER, tenant=session.tenant_id, user=session.user_id, limit=limit)
    return [read_session(row) for row in rows]


async def get(db: Executor, session_id: int) -> Session | None:
    """Return the session with this internal id, or None."""
    row = await db.first(_GET, session_id=session_id)
    return read_session(row) if row else None


async def page(db: Executor, caller: Caller, wanted: SessionFilter, paging: Paging) -> Page[Session]:
    """Return a page of the root sessions that the caller may see, most recently active first.

    Workflow runs, temporary sessions and timers' runs that came to nothing are left out.
    """
    filters = ((sessions.c.user_id, wanted.user), (sessions.c.agent, wanted.agent), (_opener, wanted.opened_by))
    listed = select(sessions).where(
        *open_to(caller),
        *_is_conversation,
        *(column == value for column, value in filters if value is not None),
    )
    if wanted.opened_by is not None:
        # Postgres uses the partial index only if its condition is spelled out.
        listed = listed.where(sessions.c.opened_by.is_not(None))
    if wanted.project is not None:
        named = select(projects.c.id).where(projects.c.tenant_id == caller.tenant_id, projects.c.name == wanted.project)
        listed = listed.where(sessions.c.project_id == named.scalar_subquery())
    if wanted.status:
        # This is a literal, because Postgres cannot match a partial index to a parameter.
        status = _status_for_user if caller.user else sessions.c.status
        listed = listed.where(status == literal_column(f"'{wanted.status}'"))
    if caller.user:
        listed = listed.where(_is_not_empty_run)
    elif wanted.opened_by is None:
        listed = listed.where(_is_not_silent_run)
    if wanted.unread is not None:
        listed = listed.where(sessions.c.unread > 0 if wanted.unread else sessions.c.unread == 0)
    return await fetch_page(
        db, listed, [sessions.c.active_at, sessions.c.id], paging, read_session, "desc", size_of_overview
    )


async def conversations_of(db: Executor, caller: Caller, user_id: str, limit: int) -> list[Session]:
    """Return the sessions that a user's own list would start with, as far as the caller may access them."""
    listed = select(sessions).where(
        *open_to(caller), *_is_conversation, _is_not_empty_run, sessions.c.user_id == user_id
    )
    return [read_session(row) for row in await db.all(Query(listed.order_by(sessions.c.active_at.desc()).limit(limit)))]


def open_to(caller: Caller) -> list[ColumnElement[bool]]:
    """Return the conditions that select the sessions which a caller may access, as `Caller.can_access` does."""
    conditions = [sessions.c.tenant_id == caller.tenant_id]
    if user := caller.user:
        conditions += [sessions.c.user_id == user.id, sessions.c.lineage.is_(None)]
        conditions.append(sessions.c.agent == any_(bindparam("agents", list(user.agents), ARRAY(Text))))
        if user.session_id:
            ids = bindparam("ids", caller.session_ids(user.session_id), ARRAY(Text))
            conditions.append(sessions.c.public_id == any_(ids))
    return conditions


async def edit(tx: Transaction, session: Session) -> None:
    """Store the session's columns that a normal commit does not write, such as its agent and its metadata."""
    [(old_agent_id,)] = await tx.all(_AGENT_ID, session_id=session.id)
    await tx.all(_EDIT, session_id=session.id, **{name: getattr(session, name) for name in _EDITABLE_COLUMNS})
    if old_agent_id != session.agent_id:
        await inline_agents.replace(tx, session, old_agent_id)


async def delete(tx: Transaction, session: Session) -> None:
    """Delete a session, its descendants, its OpenAI conversation, and the inline agents that no other session uses."""
    used = await inline_agents.used_by_family(tx, session)
    await tx.all(_DELETE, session_id=session.id)
    await tx.all(_DELETE_CONVERSATION, tenant=session.tenant_id, public=session.public_id)
    await inline_agents.collect(tx, used)
    await user_events.add(tx, session, deletion_entry(session))


async def last_events(db: Executor, session_ids: Collection[int]) -> dict[int, int]:
    """Return the number of each session's last event, by session id."""
    return {row["id"]: row["last_event"] for row in await db.all(_LAST_EVENTS, ids=list(session_ids))}
