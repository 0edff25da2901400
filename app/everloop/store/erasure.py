"""Queries that find the data to delete, and that keep work which is under way from bringing any of it back."""

from datetime import timedelta

from sqlalchemy import ARRAY, Integer, Interval, Text, all_, bindparam, exists, func, literal_column, select
from sqlalchemy.dialects.postgresql import insert

from everloop.domain.caller import Caller
from everloop.domain.errors import Unauthorized, session_deleted
from everloop.domain.session import Session
from everloop.domain.set_aside import Item
from everloop.store.database import Executor, Transaction
from everloop.store.query import Query
from everloop.store.set_aside import is_ready
from everloop.store.tables import (
    conversations,
    deleted_workspaces,
    sends,
    sessions,
    signals,
    timers,
    tokens,
    tool_calls,
)

BATCH = 100
"""The most sessions that one query returns."""

RETENTION_JOB, WORKSPACES_JOB = "retention", "workspaces"

_child = sessions.alias("child")
_roots = select(sessions.c.public_id).where(sessions.c.tenant_id == bindparam("tenant"), sessions.c.parent_id.is_(None))
_limit = bindparam("limit", BATCH, Integer)
_cutoff = func.now() - bindparam("age", type_=Interval)
_is_stale = (
    sessions.c.active_at < _cutoff,
    # A silent wake-up leaves `active_at` alone, but a session that still gets events is in use.
    ~exists().where(
        sends.c.session_id == sessions.c.id,
        sends.c.index == sessions.c.last_send,
        sends.c.quiet,
        sends.c.created_at >= _cutoff,
    ),
    sessions.c.status != "running",
    ~exists().where(timers.c.session_id == sessions.c.id, timers.c.ended_at.is_(None)),
    ~exists().where(_child.c.root_id == sessions.c.id, _child.c.status == "running"),
    ~exists().where(
        _child.c.root_id == sessions.c.id,
        tool_calls.c.session_id == _child.c.id,
        tool_calls.c.state == literal_column("'pending'"),
        tool_calls.c.kind != "approval",
        tool_calls.c.ask.op("->>")(literal_column("'expires_at'")).is_not(None),
    ),
)

_STALE = Query(
    _roots.add_columns(sessions.c.id)
    .where(*_is_stale, is_ready(RETENTION_JOB, sessions.c.id, sessions.c.public_id))
    .order_by(sessions.c.active_at)
    .limit(_limit)
)
# A conversation that a response has started goes with its session.
_its_session = sessions.c.tenant_id == conversations.c.tenant_id, sessions.c.public_id == conversations.c.public_id
_unused_conversations = (
    select(conversations.c.id)
    .where(conversations.c.tenant_id == bindparam("tenant"), ~exists().where(*_its_session))
    .where(conversations.c.used_at < _cutoff)
    .limit(_limit)
    .with_for_update(skip_locked=True)
    .cte("unused")
)
_DELETE_CONVERSATIONS = Query(
    conversations.delete().where(conversations.c.id.in_(select(_unused_conversations))).returning(conversations.c.id)
)
_STILL_STALE = Query(select(sessions.c.id).where(sessions.c.id == bindparam("session"), *_is_stale))
_OF_USER = Query(
    _roots.where(
        sessions.c.user_id == bindparam("user"), sessions.c.public_id != all_(bindparam("skip", type_=ARRAY(Text)))
    ).limit(_limit)
)
_HOLD_SESSION = Query(
    select(sessions.c.id).where(sessions.c.id == bindparam("session")).with_for_update(read=True, key_share=True)
)
_HOLD_TOKEN = Query(
    select(tokens.c.hash).where(tokens.c.hash == bindparam("digest")).with_for_update(read=True, key_share=True)
)
_EXISTS = Query(select(sessions.c.id).where(sessions.c.id == bindparam("session")))
_DELETE_ORPHANED_SIGNALS = Query(signals.delete().where(~exists().where(sessions.c.id == signals.c.target)))
_ADD_WORKSPACE = Query(insert(deleted_workspaces).values(name=bindparam("name")).on_conflict_do_nothing())
_WORKSPACES = Query(
    select(deleted_workspaces).where(is_ready(WORKSPACES_JOB, name=deleted_workspaces.c.name)).limit(_limit)
)
_FORGET_WORKSPACE = Query(deleted_workspaces.delete().where(deleted_workspaces.c.name == bindparam("name")))


async def hold_session(tx: Transaction, session_id: int) -> None:
    """Keep a session from being deleted until the transaction ends. Raise `NotFound` if it is already gone.

    A row that a session owns has a foreign key, which does the same. Call this before writing any other row on a
    session's behalf. A user's sessions are deleted before the rest of their data, so the erasure then finds that row.
    """
    if not await tx.first(_HOLD_SESSION, session=session_id):
        raise session_deleted()


async def hold_token(tx: Executor, caller: Caller) -> None:
    """Keep an end user's token from being revoked until the transaction ends. Raise `Unauthorized` if it has been.

    The caller was authenticated before the request's body arrived, perhaps from a cache, and may be erased by now.
    """
    if caller.user and caller.user.token_hash and not await tx.first(_HOLD_TOKEN, digest=caller.user.token_hash):
        raise Unauthorized("unauthorized", "The token has been revoked.")


async def is_deleted(db: Executor, session: Session) -> bool:
    return not await db.first(_EXISTS, session=session.id)


async def delete_orphaned_signals(db: Executor) -> None:
    """Delete the signals for deleted sessions. They hold children's reports, and have no foreign key."""
    await db.all(_DELETE_ORPHANED_SIGNALS)


async def add_deleted_workspace(tx: Transaction, name: str) -> None:
    """Note that a workspace has to be removed, in case this process fails to do so."""
    await tx.all(_ADD_WORKSPACE, name=name)


async def leftover_workspaces(db: Executor, skip: list[str]) -> list[Item]:
    return [Item(name=row["name"]) for row in await db.all(_WORKSPACES, skip=skip)]


async def forget_deleted_workspace(db: Executor, name: str) -> None:
    await db.all(_FORGET_WORKSPACE, name=name)


async def delete_stale_conversations(db: Executor, tenant_id: str, age: timedelta) -> bool:
    """Delete a batch of the OpenAI conversations that only store items and are unused. Return True if more may be."""
    return len(await db.all(_DELETE_CONVERSATIONS, tenant=tenant_id, age=age)) == BATCH


async def stale_sessions(db: Executor, tenant_id: str, age: timedelta, skip: list[str]) -> list[Item]:
    """Return a batch of root sessions that have been inactive for `age`, each named by its public id.

    A session is left out if it has a timer, if it or a descendant is running, or if a workflow of it has a `wait` that
    will end by itself.
    """
    return [
        Item(row["id"], row["public_id"], tenant_id)
        for row in await db.all(_STALE, tenant=tenant_id, age=age, skip=skip)
    ]


async def is_stale(db: Executor, session_id: int, age: timedelta) -> bool:
    """Return whether a session still meets the conditions of `stale_sessions`."""
    return bool(await db.first(_STILL_STALE, session=session_id, age=age))


async def sessions_of(db: Executor, tenant_id: str, user_id: str, skip: list[str]) -> list[str]:
    """Return the public ids of a batch of the user's root sessions, apart from those in `skip`."""
    return [row["public_id"] for row in await db.all(_OF_USER, tenant=tenant_id, user=user_id, skip=skip)]
