from datetime import datetime

from sqlalchemy import Integer, bindparam, func, select, update
from sqlalchemy.dialects.postgresql import insert

from app.domain.page import Page, Paging
from app.domain.timer import Timer
from app.store.database import Executor, Query, Rows, Transaction
from app.store.paging import fetch_page
from app.store.tables import timers

read_timer = Rows(Timer)

_of_session = timers.c.session_id == bindparam("session")
_this = (_of_session, timers.c.id == bindparam("timer"))

_ADD = Query(insert(timers).values({column.name: bindparam(column.name) for column in timers.c}))
_LOCK = Query(select(timers, func.now().label("now")).where(*_this).with_for_update())
_ARMED = Query(select(timers).where(_of_session).order_by(timers.c.next_at))
_DUE = Query(
    select(timers.c.session_id, timers.c.id)
    .where(timers.c.next_at <= func.now())
    .order_by(timers.c.next_at)
    .limit(bindparam("limit", type_=Integer))
)
_REARM = Query(update(timers).where(*_this).values(next_at=bindparam("slot"), last_send=bindparam("send")))
_DELETE = Query(timers.delete().where(*_this).returning(timers.c.id))


async def add(db: Executor, session_id: int, timer: Timer) -> None:
    await db.all(_ADD, session_id=session_id, **{name: getattr(timer, name) for name in Timer.__slots__})


async def lock(tx: Transaction, session_id: int, timer_id: str) -> tuple[Timer, datetime] | None:
    """The timer, and the time by the database's clock."""
    row = await tx.first(_LOCK, session=session_id, timer=timer_id)
    return (read_timer(row), row["now"]) if row else None


async def armed(db: Executor, session_id: int) -> list[Timer]:
    return [read_timer(row) for row in await db.all(_ARMED, session=session_id)]


async def page(db: Executor, session_id: int, paging: Paging) -> Page[Timer]:
    listed = select(timers).where(timers.c.session_id == session_id)
    return await fetch_page(db, listed, [timers.c.created_at, timers.c.id], paging, read_timer)


async def due(db: Executor, limit: int) -> list[tuple[int, str]]:
    return [(row["session_id"], row["id"]) for row in await db.all(_DUE, limit=limit)]


async def rearm(tx: Transaction, session_id: int, timer_id: str, next_at: datetime, last_send: int) -> None:
    await tx.all(_REARM, session=session_id, timer=timer_id, slot=next_at, send=last_send)


async def delete(db: Executor, session_id: int, timer_id: str) -> bool:
    return bool(await db.first(_DELETE, session=session_id, timer=timer_id))
