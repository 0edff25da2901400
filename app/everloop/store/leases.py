"""Finds the sessions that need a worker, and renews the leases of those that have one. Times are the database's."""

from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import (
    ARRAY,
    BigInteger,
    Boolean,
    Integer,
    Interval,
    Text,
    all_,
    and_,
    bindparam,
    case,
    func,
    select,
    update,
)

from everloop.domain.priority import Lane
from everloop.store.database import Executor
from everloop.store.lanes import IS_LIVE
from everloop.store.query import Query, RowReader
from everloop.store.restore_marker import IS_CHECKED
from everloop.store.set_aside import is_ready
from everloop.store.tables import sends, sessions

CLAIMS_JOB = "claims"


@dataclass(frozen=True, slots=True)
class DueSession:
    """A session that needs a worker. If `worker` is set, that worker's lease has expired."""

    id: int
    tenant_id: str
    pool: str
    worker: str | None
    takeovers: int


@dataclass(frozen=True, slots=True)
class OwnedSession:
    """A session that this process still owns."""

    id: int
    is_live: bool
    aborted_send: int | None
    """The index of the current send if an abort of it was requested, or else None."""
    is_renewal_blocked: bool
    """Whether the lease is running out because others keep the session's row locked."""


_read_due, _read_owned = RowReader(DueSession), RowReader(OwnedSession)

_ids = bindparam("ids", type_=ARRAY(BigInteger))
_DUE = Query(
    select(*sessions.c["id", "tenant_id", "pool", "worker", "takeovers"])
    .where(sessions.c.pool == bindparam("pool"), IS_CHECKED, is_ready(CLAIMS_JOB, sessions.c.id))
    .where(IS_LIVE.self_group() == bindparam("is_live", type_=Boolean))
    .where(sessions.c.due_at <= func.now() - bindparam("overdue", type_=Interval), sessions.c.id != all_(_ids))
    .where(
        sessions.c.worker.is_(None) | (sessions.c.takeovers != all_(bindparam("skip_takeovers", type_=ARRAY(Integer))))
    )
    .where(sessions.c.tenant_id != all_(bindparam("skip_tenants", type_=ARRAY(Text))))
    .order_by(sessions.c.due_at)
    .limit(bindparam("limit", type_=Integer))
)

_claims = select(
    func.unnest(_ids).label("id"), func.unnest(bindparam("epochs", type_=ARRAY(Integer))).label("epoch")
).cte("claims")
_still_owned = and_(sessions.c.id == _claims.c.id, sessions.c.epoch == _claims.c.epoch)
# A locked row is skipped until the next renewal, so that it cannot delay the others.
_needs_renewal = (
    select(sessions.c.id)
    .join(_claims, _still_owned)
    .where(
        sessions.c.worker.is_not(None),
        sessions.c.due_at < func.statement_timestamp() + bindparam("margin", type_=Interval),
    )
    .with_for_update(of=sessions, key_share=True, skip_locked=True)
    .cte("needs_renewal")
)
_renewed = (
    update(sessions)
    .where(sessions.c.id == _needs_renewal.c.id)
    .values(due_at=func.statement_timestamp() + bindparam("lease", type_=Interval))
)
_is_blocked = and_(
    sessions.c.worker.is_not(None),
    sessions.c.due_at < func.now() + bindparam("last_margin", type_=Interval),
    sessions.c.id.not_in(select(_needs_renewal.c.id)),
)
_RENEW = Query(
    select(sessions.c.id, case((sends.c.abort_reason.is_not(None), sends.c.index)).label("aborted_send"))
    .add_columns(IS_LIVE.label("is_live"))
    .add_columns(_is_blocked.label("is_renewal_blocked"))
    .join(_claims, _still_owned)
    .outerjoin(sends, and_(sends.c.session_id == sessions.c.id, sends.c.index == sessions.c.current_send))
    .add_cte(_renewed.cte("renewed"))
)


async def due_sessions(
    db: Executor,
    limit: int,
    skip_ids: list[int],
    skip_takeovers: list[int],
    pool: str,
    lane: Lane,
    skip_tenants: list[str],
    skip: list[str],
    overdue_seconds: float = 0,
) -> list[DueSession]:
    """Return the sessions of a pool and lane that have needed a worker for at least `overdue_seconds`, oldest first.

    Sessions in `skip_ids` or of `skip_tenants` are left out. So are expired leases whose number of takeovers is in
    `skip_takeovers`.
    """
    overdue = timedelta(seconds=overdue_seconds)
    rows = await db.all(
        _DUE,
        limit=limit,
        ids=skip_ids,
        skip_takeovers=skip_takeovers,
        pool=pool,
        is_live=lane == "live",
        skip_tenants=skip_tenants,
        skip=skip,
        overdue=overdue,
    )
    return [_read_due(row) for row in rows]


async def renew(db: Executor, epochs: dict[int, int], lease_seconds: float) -> dict[int, OwnedSession]:
    """Extend the leases that have used a fifth of their time. `epochs` gives our epoch for each session id.

    Return the sessions that we still own. Any that is missing has been taken over or deleted.
    """
    lease = timedelta(seconds=lease_seconds)
    rows = await db.all(
        _RENEW, ids=list(epochs), epochs=list(epochs.values()), lease=lease, margin=lease * 0.8, last_margin=lease * 0.6
    )
    return {row["id"]: _read_owned(row) for row in rows}
