"""Queries for a session's children and their descendants.

A child is a session that another session's tool call created, and a root is a session with no parent. `domain.lineage`
describes the kinds of child.
"""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import (
    ARRAY,
    BigInteger,
    Boolean,
    ColumnElement,
    Integer,
    Text,
    any_,
    bindparam,
    case,
    cast,
    literal_column,
    select,
    update,
)

from everloop.domain.call import Pending
from everloop.domain.lineage import ChildKind
from everloop.domain.page import Page, Paging
from everloop.domain.session import Session
from everloop.store.database import Executor, Transaction
from everloop.store.paging import fetch_page
from everloop.store.query import Query, Row, RowReader
from everloop.store.sessions import read_session
from everloop.store.sizes import size_of_overview
from everloop.store.tables import sessions, signals, tool_calls


def _lineage_field(name: str) -> ColumnElement[Any]:
    return sessions.c.lineage.op("->>", return_type=Text)(literal_column(f"'{name}'"))


in_background = cast(_lineage_field("background"), Boolean)
"""An SQL expression for whether a child session runs in the background."""
made_by_send = cast(_lineage_field("send_index"), Integer)
"""An SQL expression for the index of the parent's send that created a child session."""
made_by_call = _lineage_field("call_id")
"""An SQL expression for the id of the parent's call that created a child session."""
is_deferred = cast(_lineage_field("deferred"), Boolean)
"""The condition that a session is a task that took over the calls of a deferred send."""

_read_pending = RowReader(Pending)
_calls = tool_calls.c
_of_root = sessions.c.root_id == bindparam("root")

_IS_PRIVATE = Query(
    select(_calls.private).where(_calls.session_id == bindparam("parent"), _calls.id == bindparam("call"))
)
_UNFINISHED = Query(
    select(sessions).where(_of_root, sessions.c.status.in_([literal_column("'running'"), literal_column("'waiting'")]))
)
_PENDING = Query(
    select(*_calls["kind", "name", "arguments", "ask", "private", "public"], _calls.id.label("tool_call_id"))
    .add_columns(sessions.c.public_id.label("child_id"), *sessions.c["lineage", "root_id"])
    .join_from(sessions, tool_calls)
    .where(sessions.c.root_id == any_(bindparam("roots", type_=ARRAY(BigInteger))), sessions.c.status == "waiting")
    .where(_calls.state == literal_column("'pending'"))
    .order_by(_calls.created_at, _calls.position)
)
_DETACHED = Query(select(sessions).where(_of_root, _lineage_field("lifecycle") == "detached").order_by(sessions.c.id))
_subtree = select(sessions.c.id).where(sessions.c.id == bindparam("child")).cte("below", recursive=True)
_subtree = _subtree.union_all(select(sessions.c.id).join(_subtree, sessions.c.parent_id == _subtree.c.id))
_is_subtree_root = sessions.c.id == bindparam("child")
_SIGNAL_IN_SUBTREE = Query(select(signals.c.id).where(signals.c.target.in_(select(_subtree.c.id))).limit(1))
# Incrementing the revision makes each session's owner reload it.
_MAKE_ROOT = Query(
    update(sessions)
    .where(sessions.c.id.in_(select(_subtree.c.id)))
    .values(
        parent_id=case((~_is_subtree_root, sessions.c.parent_id)),
        root_id=case((~_is_subtree_root, bindparam("child", type_=BigInteger))),
        revision=sessions.c.revision + 1,
    )
)


def is_descendant(session: Session, ancestor: Session) -> bool:
    """Return whether `session` is a descendant of `ancestor`."""
    return bool(session.lineage and ancestor.public_id in session.lineage.ancestors)


async def unfinished_descendants(db: Executor, session: Session) -> list[Session]:
    """Return the session's running and waiting descendants, at any depth."""
    rows = await db.all(_UNFINISHED, root=session.root_id or session.id) if session.has_children else []
    return [found for found in map(read_session, rows) if is_descendant(found, session)]


async def has_reports_to_come(db: Executor, session: Session) -> bool:
    """Return whether a descendant still runs, or has made a report that has not reached the session yet."""
    if not session.has_children:
        return False
    return bool(await unfinished_descendants(db, session) or await db.first(_SIGNAL_IN_SUBTREE, child=session.id))


async def pending_calls_of_descendants(db: Executor, parents: Sequence[Session]) -> dict[int, list[Pending]]:
    """Return the pending calls of each parent's descendants, by the parent's id."""
    roots = [parent.root_id or parent.id for parent in parents if parent.has_children]
    rows = await db.all(_PENDING, roots=roots) if roots else []

    def is_below(row: Row, parent: Session) -> bool:
        # A lineage can name a deleted ancestor, whose public id another session may have taken since.
        return row["root_id"] == (parent.root_id or parent.id) and parent.public_id in row["lineage"]["ancestors"]

    return {parent.id: [_read_pending(row) for row in rows if is_below(row, parent)] for parent in parents}


async def page(db: Executor, parent_id: int, background: bool | None, paging: Paging) -> Page[Session]:
    """Return a page of a session's direct children. `background` filters them unless it is None."""
    listed = select(sessions).where(sessions.c.parent_id == parent_id)
    if background is not None:
        listed = listed.where(in_background == background)
    return await fetch_page(db, listed, [sessions.c.id], paging, read_session, "asc", size_of_overview)


async def page_of_kind(db: Executor, tenant_id: str, kind: ChildKind, paging: Paging) -> Page[Session]:
    """Return a page of the tenant's child sessions of one kind, newest first."""
    listed = select(sessions).where(
        sessions.c.tenant_id == tenant_id, _lineage_field("kind") == literal_column(f"'{kind}'")
    )
    return await fetch_page(db, listed, [sessions.c.id], paging, read_session, "desc", size_of_overview)


async def promote_detached_to_roots(tx: Transaction, session: Session) -> None:
    """Make the session's topmost detached descendants into roots, so that deleting the session does not delete them."""
    promoted: list[Session] = []
    for child in map(read_session, await tx.all(_DETACHED, root=session.root_id or session.id)):
        if is_descendant(child, session) and not any(is_descendant(child, other) for other in promoted):
            await tx.all(_MAKE_ROOT, child=child.id)
            promoted.append(child)


async def is_from_private_call(db: Executor, parent_id: int, call_id: str) -> bool:
    """Return whether the parent's call that created a child was of a private tool. The call may be done."""
    row = await db.first(_IS_PRIVATE, parent=parent_id, call=call_id)
    return bool(row and row["private"])


async def count_in_background(db: Executor, parent: Session) -> int:
    """Count the unfinished background children that a session's model has started. Only a root can have any."""
    lineages = (child.lineage for child in await unfinished_descendants(db, parent) if child.lineage)
    return sum(lineage.background and not lineage.deferred for lineage in lineages)
