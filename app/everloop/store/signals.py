"""Queries for signals, which are the reports and aborts that one session leaves for another.

The transaction that handles a signal also deletes it, so each signal is handled exactly once.
"""

from sqlalchemy import (
    ARRAY,
    CTE,
    JSON,
    BigInteger,
    Boolean,
    Insert,
    Integer,
    Text,
    bindparam,
    column,
    exists,
    func,
    insert,
    or_,
    select,
    true,
)

from everloop.domain.lineage import Signal
from everloop.domain.set_aside import Item
from everloop.store.children import in_background, made_by_send
from everloop.store.database import Executor, Transaction
from everloop.store.query import Query, RowReader
from everloop.store.restore_marker import IS_CHECKED
from everloop.store.set_aside import is_ready
from everloop.store.tables import sessions, signals

JOB = "signals"

_read_signal = RowReader(Signal)
_new_signals = (
    func.json_to_recordset(bindparam("signals", type_=JSON))
    .table_valued(column("target", BigInteger), column("report", JSON), column("abort_reason", Text))
    .render_derived(with_types=True)
)
_insert: Insert = insert(signals)
_for_target = signals.c.target == bindparam("session")
# A report can start more work, such as a workflow's next step, so a session that is on hold takes only aborts.
_is_deliverable = or_(
    signals.c.abort_reason.is_not(None),
    ~exists().where(sessions.c.id == signals.c.target, sessions.c.restored_at.is_not(None)),
)
_oldest = (
    select(signals.c.id)
    .where(_for_target, _is_deliverable)
    .order_by(signals.c.id)
    .limit(bindparam("limit", type_=Integer))
)

_columns = [*_new_signals.c.keys(), "tenant_id"]
_ADD = Query(
    _insert.from_select(
        _columns, select(_new_signals, sessions.c.tenant_id).where(sessions.c.id == _new_signals.c.target)
    )
)
# This steps through the index from one tenant to the next, so it reads one signal of each.
_later = signals.alias("later")
_tenant = select(func.min(signals.c.tenant_id).label("id")).cte("tenant", recursive=True)
_next_tenant = select(func.min(_later.c.tenant_id)).where(_later.c.tenant_id > _tenant.c.id).scalar_subquery()
_tenant = _tenant.union_all(select(_next_tenant).where(_tenant.c.id.is_not(None)))
_TENANTS = Query(select(_tenant).where(_tenant.c.id.is_not(None), IS_CHECKED))
_asked = select(func.unnest(bindparam("tenants", type_=ARRAY(Text))).label("id")).subquery("asked")
_share = (
    select(signals.c.target, signals.c.id)
    .where(signals.c.tenant_id == _asked.c.id, _is_deliverable, is_ready(JOB, signals.c.target))
    .order_by(signals.c.id)
    .limit(bindparam("each", type_=Integer))
    .lateral("share")
)
_TARGETS = Query(
    select(_share.c.target, _asked.c.id).join_from(_asked, _share, true()).where(IS_CHECKED).order_by(_share.c.id)
)
_TAKE = Query(signals.delete().where(_for_target, signals.c.id.in_(_oldest)).returning(signals))
_DISCARD = Query(signals.delete().where(_for_target, ~exists().where(sessions.c.id == bindparam("session"))))


def commit_ctes(head: CTE) -> list[CTE]:
    """Return the parts of a commit statement that insert its signals, and an abort for each child that it stops.

    `head` is the commit's update of the session. If it matches no row, these insert nothing.
    """
    stops = (
        func.json_to_recordset(bindparam("stops", type_=JSON))
        .table_valued(column("send", Integer), column("reason", Text), column("background", Boolean))
        .render_derived(with_types=True)
    )
    stopped = (
        select(sessions.c.id, stops.c.reason, sessions.c.tenant_id)
        .select_from(head.join(sessions, sessions.c.parent_id == head.c.session_id))
        .join(stops, (made_by_send == stops.c.send) & or_(stops.c.background, ~in_background))
        .where(sessions.c.status != "idle")
    )
    return [
        _insert.from_select(
            _columns, select(_new_signals, head.c.tenant_id).select_from(head.join(_new_signals, true()))
        ).cte("write_signals"),
        _insert.from_select(["target", "abort_reason", "tenant_id"], stopped).cte("stop_children"),
    ]


async def add(db: Executor, given: list[Signal]) -> None:
    await db.all(_ADD, signals=given)


async def waiting_tenants(db: Executor) -> list[str]:
    return [row["id"] for row in await db.all(_TENANTS)]


async def targets(db: Executor, skip: list[str], tenant_ids: list[str], each: int) -> list[Item]:
    """Return the session that each of these tenants' oldest signals is addressed to."""
    rows = await db.all(_TARGETS, skip=skip, tenants=tenant_ids, each=each)
    return [Item(target, tenant_id=tenant_id) for target, tenant_id in rows]


async def take(tx: Transaction, session_id: int, limit: int) -> list[Signal]:
    """Delete and return the oldest signals for a session."""
    rows = await tx.all(_TAKE, session=session_id, limit=limit)
    return [_read_signal(row) for row in sorted(rows, key=lambda row: row["id"])]


async def discard_if_orphaned(db: Executor, session_id: int) -> None:
    """Delete the signals for a session if that session no longer exists."""
    await db.all(_DISCARD, session=session_id)
