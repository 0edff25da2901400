"""Finds the sessions to offer to a dispatcher such as Temporal, and records the offers.

A session is due when it needs a worker. To offer it is to ask the dispatcher to find one.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import ARRAY, BigInteger, Integer, Interval, and_, any_, bindparam, func, literal, or_, select, update

from everloop.domain.priority import Lane
from everloop.store.database import Executor
from everloop.store.lanes import IS_LIVE
from everloop.store.leases import CLAIMS_JOB
from everloop.store.query import Query, RowReader
from everloop.store.restore_marker import IS_CHECKED
from everloop.store.set_aside import is_ready
from everloop.store.tables import Time, sessions

JOB = "dispatch"

_MIN_REOFFER_DELAY, _MAX_REOFFER_DELAY = timedelta(seconds=5), timedelta(minutes=1)


@dataclass(frozen=True, slots=True)
class OutboxEntry:
    """A session that needs a worker."""

    id: int
    tenant_id: str
    pool: str
    due_at: datetime
    """When the session became due. It distinguishes this wait for a worker from the session's other waits."""
    is_live: bool

    @property
    def lane(self) -> Lane:
        return "live" if self.is_live else "background"


_read_entry = RowReader(OutboxEntry)

_ids = bindparam("ids", type_=ARRAY(BigInteger))
_offered_at, _due_at = sessions.c["offered_at", "due_at"]
_due = select(*sessions.c["id", "tenant_id", "pool", "due_at"], IS_LIVE.label("is_live"))
_due = _due.where(_due_at <= func.now(), IS_CHECKED)
_due = _due.where(*(is_ready(job, sessions.c.id) for job in (JOB, CLAIMS_JOB)))
# A dispatcher may lose an offer, so offers are repeated. The delay grows with the time that the session has waited,
# so that a long backlog is seldom offered again.
_reoffer_delay = func.least(
    func.greatest(_offered_at - _due_at, literal(_MIN_REOFFER_DELAY, Interval)), literal(_MAX_REOFFER_DELAY, Interval)
)

_AMONG = Query(_due.where(sessions.c.id == any_(_ids)))
_OUTSTANDING = Query(
    _due.where(or_(_offered_at.is_(None), _offered_at < _due_at, _offered_at + _reoffer_delay < func.now()))
    .order_by(IS_LIVE.desc(), _due_at)
    .limit(bindparam("limit", type_=Integer))
)

_offered = select(func.unnest(_ids).label("id"), func.unnest(bindparam("times", type_=ARRAY(Time))).label("at")).cte(
    "offered"
)
_still_due = (
    select(sessions.c.id)
    .join(_offered, and_(sessions.c.id == _offered.c.id, _due_at == _offered.c.at))
    .with_for_update(of=sessions, key_share=True, skip_locked=True)
    .cte("still_due")
)
_MARK_OFFERED = Query(update(sessions).where(sessions.c.id == _still_due.c.id).values(offered_at=func.now()))


async def due_among(db: Executor, session_ids: list[int]) -> list[OutboxEntry]:
    """Return the given sessions that are due, whether or not they have been offered before."""
    return [_read_entry(row) for row in await db.all(_AMONG, ids=session_ids, skip=[])]


async def due_for_offer(db: Executor, limit: int) -> list[OutboxEntry]:
    """Return the due sessions that have not been offered yet or should be offered again, live and old ones first."""
    return [_read_entry(row) for row in await db.all(_OUTSTANDING, limit=limit, skip=[])]


async def mark_offered(db: Executor, entries: list[OutboxEntry]) -> None:
    """Record that these sessions were offered, unless their due time has changed since they were read."""
    await db.all(_MARK_OFFERED, ids=[entry.id for entry in entries], times=[entry.due_at for entry in entries])
