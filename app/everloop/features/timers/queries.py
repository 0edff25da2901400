"""The queries that store, lock, reschedule and delete timers."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import ARRAY, Integer, Interval, Text, and_, bindparam, func, select, true, update
from sqlalchemy.dialects.postgresql import insert

from everloop.domain.page import Page, Paging
from everloop.domain.session import Session
from everloop.domain.set_aside import Item
from everloop.domain.timer import PausedBy, Timer, TimerFilter, TimerInSession
from everloop.store.database import Executor, Transaction
from everloop.store.paging import fetch_page
from everloop.store.query import Query, RowReader
from everloop.store.restore_marker import IS_CHECKED
from everloop.store.set_aside import is_ready
from everloop.store.tables import Time, sessions, timers

JOB, HOOKS_JOB = "timers", "timer_hooks"

read_timer = RowReader(Timer)
_read_in_session = RowReader(TimerInSession)

_of_session = timers.c.session_id == bindparam("session")
_this = (_of_session, timers.c.id == bindparam("timer"))

_is_due = and_(
    timers.c.paused_by.is_(None),
    timers.c.next_at <= func.now(),
    func.coalesce(timers.c.held_until, func.now()) <= func.now(),
)

_ADD = Query(insert(timers).values({name: bindparam(name) for name in ("session_id", "tenant_id", *Timer.__slots__)}))
_LOCK = Query(select(timers, func.now().label("now"), _is_due.label("is_due")).where(*_this).with_for_update())
_GET = Query(select(timers).where(*_this))
_ARMED = Query(select(timers).where(_of_session).order_by(timers.c.next_at))
_due_tenants = select(timers.c.tenant_id).where(_is_due, timers.c.next_at >= bindparam("since", type_=Time), IS_CHECKED)
_DUE_TENANTS = Query(select(func.array(_due_tenants.distinct().scalar_subquery()), func.now()))
_asked = select(func.unnest(bindparam("tenants", type_=ARRAY(Text))).label("id")).subquery("asked")
_share = (
    select(*timers.c["session_id", "id", "tenant_id", "next_at"])
    .where(timers.c.tenant_id == _asked.c.id, _is_due)
    .where(*(is_ready(job, timers.c.session_id, timers.c.id) for job in (JOB, HOOKS_JOB)))
    .order_by(timers.c.next_at)
    .limit(bindparam("each", type_=Integer))
    .lateral("share")
)
_DUE = Query(select(_share).join_from(_asked, _share, true()).where(IS_CHECKED).order_by(_share.c.next_at))
_REARM = Query(
    update(timers).where(*_this).values(next_at=bindparam("slot"), last_send=bindparam("send"), held_until=None)
)
_HOLD = Query(update(timers).where(*_this).values(held_until=func.now() + bindparam("time", type_=Interval)))
_PAUSE = Query(update(timers).where(*_this).values(paused_by=bindparam("by"), next_at=bindparam("slot")))
_DELETE = Query(timers.delete().where(*_this).returning(timers.c.id))


async def add(db: Executor, session: Session, timer: Timer) -> None:
    fields = {name: getattr(timer, name) for name in Timer.__slots__}
    await db.all(_ADD, session_id=session.id, tenant_id=session.tenant_id, **fields)


@dataclass(frozen=True, slots=True)
class LockedTimer:
    """A timer under its row lock."""

    timer: Timer
    time: datetime
    """The current time by the database's clock."""
    is_due: bool


async def lock(tx: Transaction, session_id: int, timer_id: str) -> LockedTimer | None:
    row = await tx.first(_LOCK, session=session_id, timer=timer_id)
    return LockedTimer(read_timer(row), row["now"], row["is_due"]) if row else None


async def get(db: Executor, session_id: int, timer_id: str) -> Timer | None:
    row = await db.first(_GET, session=session_id, timer=timer_id)
    return read_timer(row) if row else None


async def hold(db: Executor, session_id: int, timer_id: str, seconds: float) -> None:
    """Keep a timer from being due for `seconds`, without changing when it is scheduled."""
    await db.all(_HOLD, session=session_id, timer=timer_id, time=timedelta(seconds=seconds))


async def armed(db: Executor, session_id: int) -> list[Timer]:
    """Return a session's timers, the next to fire first."""
    return [read_timer(row) for row in await db.all(_ARMED, session=session_id)]


async def page(db: Executor, session_id: int, paging: Paging) -> Page[Timer]:
    listed = select(timers).where(timers.c.session_id == session_id)
    return await fetch_page(db, listed, [timers.c.created_at, timers.c.id], paging, read_timer)


async def tenant_page(db: Executor, tenant_id: str, wanted: TimerFilter, paging: Paging) -> Page[TimerInSession]:
    """List a tenant's timers in the order that they were created, which a firing does not change."""
    equal = (
        (sessions.c.tenant_id, tenant_id),
        (sessions.c.public_id, wanted.session_id),
        (sessions.c.agent, wanted.agent),
        (sessions.c.user_id, wanted.user),
        (timers.c.paused_by, wanted.paused_by),
        (timers.c.created_by, wanted.created_by),
    )
    listed = (
        select(timers, sessions.c.public_id.label("public_session_id"), sessions.c.agent, sessions.c.user_id)
        .join_from(timers, sessions)
        .where(*(column == value for column, value in equal if value is not None))
    )
    if wanted.paused is not None:
        listed = listed.where(timers.c.paused_by.is_not(None) if wanted.paused else timers.c.paused_by.is_(None))
    if wanted.due_after:
        listed = listed.where(timers.c.next_at >= wanted.due_after)
    if wanted.due_before:
        listed = listed.where(timers.c.next_at < wanted.due_before)
    return await fetch_page(db, listed, list(timers.c["created_at", "session_id", "id"]), paging, _read_in_session)


async def set_paused(tx: Transaction, session_id: int, timer_id: str, by: PausedBy | None, next_at: datetime) -> None:
    """Pause a timer, or unpause it if `by` is None."""
    await tx.all(_PAUSE, session=session_id, timer=timer_id, by=by, slot=next_at)


async def due_tenants(db: Executor, since: datetime) -> tuple[list[str], datetime]:
    """Return the tenants that have a due timer whose slot is no older than `since`, and the database's time."""
    ((tenant_ids, time),) = await db.all(_DUE_TENANTS, since=since)
    return tenant_ids, time


async def due(db: Executor, skip: list[str], tenant_ids: list[str], each: int) -> list[Item]:
    """Return the most overdue timers of each of these tenants."""
    rows = await db.all(_DUE, skip=skip, tenants=tenant_ids, each=each)
    return [Item(row["session_id"], row["id"], row["tenant_id"]) for row in rows]


async def rearm(tx: Transaction, session_id: int, timer_id: str, next_at: datetime, last_send: int | None) -> None:
    """Set when a timer fires next, and remember the send that it last started."""
    await tx.all(_REARM, session=session_id, timer=timer_id, slot=next_at, send=last_send)


async def delete(db: Executor, session_id: int, timer_id: str) -> bool:
    return bool(await db.first(_DELETE, session=session_id, timer=timer_id))
