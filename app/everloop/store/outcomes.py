"""Queries for the tool calls whose outcome is, or once was, unknown."""

from typing import Any

from sqlalchemy import CTE, BigInteger, ColumnElement, Text, bindparam, cast, exists, func, literal_column, or_, select
from sqlalchemy.dialects.postgresql import JSONB, insert

from everloop.domain.call import Call
from everloop.domain.outcomes import UnknownOutcome, still_unknown
from everloop.domain.session import Session
from everloop.store.database import Executor, Transaction
from everloop.store.query import Query, RowReader
from everloop.store.tables import sends, sessions, signals, tool_calls

_read_call = RowReader(Call)
_calls = tool_calls.c
_same_call = _calls.fingerprint == bindparam("fingerprint")
_has_outcome = _calls.outcome.is_not(None)
_is_running = _calls.state == literal_column("'started'")


def _running_calls_with_ancestors() -> CTE:
    """Select each running call with the fingerprint, once for its own session and once for each session above it."""
    place = sessions.c["id", "parent_id", "current_send"]
    own = (
        select(_calls.id.label("call_id"), (sessions.c.due_at <= func.now()).label("lease_expired"), *place)
        .join_from(tool_calls, sessions)
        .where(_same_call, _is_running)
        .cte("running", recursive=True)
    )
    return own.union_all(select(own.c.call_id, own.c.lease_expired, *place).where(sessions.c.id == own.c.parent_id))


# An abort reaches a child some time after the parent's next send has started, so the child's call still looks alive.
_running = _running_calls_with_ancestors()
_being_interrupted = select(_running.c.call_id).where(
    or_(
        _running.c.lease_expired,
        exists().where(signals.c.target == _running.c.id, signals.c.abort_reason.is_not(None)),
        exists().where(
            sends.c.session_id == _running.c.id,
            sends.c.index == _running.c.current_send,
            sends.c.abort_reason.is_not(None),
        ),
    )
)
_LIKE = Query(
    select(tool_calls).where(_same_call, _has_outcome | _calls.id.in_(_being_interrupted)).order_by(_calls.created_at)
)

_in_family = sessions.c.root_id == bindparam("root")
_OF_FAMILY = Query(
    select(tool_calls)
    .join(sessions)
    .where(_in_family | (sessions.c.id == bindparam("root")), _has_outcome)
    .order_by(_calls.created_at)
)

_is_below = cast(sessions.c.lineage, JSONB).op("->")(literal_column("'ancestors'")).bool_op("?")
_child_and_below = select(sessions.c.id).where(
    (sessions.c.id == bindparam("child")) | (_in_family & _is_below(bindparam("public", type_=Text)))
)
_REMAINS: dict[str, ColumnElement[Any]] = {
    "session_id": bindparam("parent", type_=BigInteger),
    "state": literal_column("'done'"),
    "arguments": literal_column("''"),
    "outcome": func.coalesce(_calls.outcome, literal_column("'unknown'")),
    **{name: _calls[name] for name in ("id", "name", "key", "fingerprint", "created_at")},
    **{name: _calls[name] for name in ("send_index", "position", "read_only", "attempts")},
}
# The rows are copied, because updating them could deadlock with a commit of a descendant that is still running.
_copy = insert(tool_calls).from_select(
    list(_REMAINS),
    select(*_REMAINS.values()).where(
        _calls.session_id.in_(_child_and_below), _calls.fingerprint.is_not(None), _has_outcome | _is_running
    ),
)
# The parent already has a row for a call that a task took over from it.
_HAND_OVER = Query(
    _copy.on_conflict_do_update(
        constraint=tool_calls.primary_key,
        set_={name: _copy.excluded[name] for name in ("key", "fingerprint", "outcome")},
    )
)


async def with_fingerprint(db: Executor, fingerprint: str) -> list[Call]:
    """Return the calls with this fingerprint that have an `outcome`, or are being interrupted now, oldest first."""
    return [_read_call(row) for row in await db.all(_LIKE, fingerprint=fingerprint)]


async def unknown_in_family(db: Executor, session: Session) -> list[UnknownOutcome]:
    """Return the unknown outcomes of the session's root and all of that root's descendants."""
    return still_unknown(map(_read_call, await db.all(_OF_FAMILY, root=session.root_id or session.id)))


async def hand_to_parent(tx: Transaction, child: Session) -> None:
    """Copy the outcomes of a child and its descendants to its parent, before the child is deleted.

    The deletion interrupts the calls that are running, so their outcomes are unknown too. No arguments are kept.
    """
    if child.parent_id and (child.has_unknown_outcomes or child.has_children or child.current_send):
        await tx.all(_HAND_OVER, child=child.id, public=child.public_id, root=child.root_id, parent=child.parent_id)
