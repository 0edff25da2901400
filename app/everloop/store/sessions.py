"""Queries that create, find, list and delete sessions. The changes that sends make are written by `store.state`."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import ARRAY, BigInteger, Integer, Text, any_, bindparam, literal_column, select, update
from sqlalchemy.dialects.postgresql import insert

from everloop.domain.caller import Caller
from everloop.domain.page import Page, Paging
from everloop.domain.session import Session, SessionFilter
from everloop.store import inline_agents
from everloop.store.database import Executor, Transaction
from everloop.store.paging import fetch_page
from everloop.store.query import Query, RowReader
from everloop.store.sizes import size_of_overview
from everloop.store.tables import conversations, sessions

read_session = RowReader(Session)

of_id = sessions.c.id == bindparam("session_id")
of_public_id = (sessions.c.tenant_id == bindparam("tenant"), sessions.c.public_id == bindparam("public"))

_kind = sessions.c.lineage.op("->>", return_type=Text)(literal_column("'kind'"))
_is_kept = sessions.c.keep_seconds.is_(None)
_is_conversation = sessions.c.parent_id.is_(None), _kind.is_distinct_from("workflow"), _is_kept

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
_OPTIONAL_COLUMNS = ("parent_id", "root_id", "lineage", "keep_seconds", "timezone")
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
    .where(sessions.c.parent_id.is_(None), _is_kept)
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
    """Insert a session and return it. Return None if the tenant already has one with that public id."""
    row = await db.first(_CREATE, **dict.fromkeys(_OPTIONAL_COLUMNS) | {"replace_instructions": False} | columns)
    if (session := read_session(row) if row else None) and (session.agent is None or session.parent_id):
        await inline_agents.keep(db, session.id, [session.agent_id, *inline_agents.agents_above(session)])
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

    Workflow runs and temporary sessions are left out.
    """
    filters = ((sessions.c.user_id, wanted.user), (sessions.c.agent, wanted.agent))
    listed = select(sessions).where(
        sessions.c.tenant_id == caller.tenant_id,
        *_is_conversation,
        *(column == value for column, value in filters if value is not None),
    )
    if wanted.status:
        # This is a literal, because Postgres cannot match a partial index to a parameter.
        listed = listed.where(sessions.c.status == literal_column(f"'{wanted.status}'"))
    if user := caller.user:
        listed = listed.where(sessions.c.user_id == user.id, sessions.c.lineage.is_(None))
        listed = listed.where(sessions.c.agent == any_(bindparam("agents", list(user.agents), ARRAY(Text))))
        named = sessions.c.public_id == any_(bindparam("ids", caller.session_ids(user.session_id or ""), ARRAY(Text)))
        listed = listed.where(*([named] if user.session_id else []))
    return await fetch_page(
        db, listed, [sessions.c.active_at, sessions.c.id], paging, read_session, "desc", size_of_overview
    )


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


async def last_events(db: Executor, session_ids: Collection[int]) -> dict[int, int]:
    """Return the number of each session's last event, by session id."""
    return {row["id"]: row["last_event"] for row in await db.all(_LAST_EVENTS, ids=list(session_ids))}
