"""The queries that store, lock, reschedule and delete timers."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import (
    ARRAY,
    Boolean,
    ColumnElement,
    Integer,
    Interval,
    Text,
    and_,
    any_,
    bindparam,
    case,
    func,
    literal_column,
    select,
    true,
    update,
)
from sqlalchemy.dialects.postgresql import insert

from everloop.domain.caller import Caller
from everloop.domain.page import Page, Paging
from everloop.domain.session import Session
from everloop.domain.set_aside import Item
from everloop.domain.timer import Timer, TimerFilter, TimerInSession
from everloop.store.database import Executor, Transaction
from everloop.store.paging import fetch_page
from everloop.store.query import Query, RowReader
from everloop.store.restore_marker import IS_CHECKED
from everloop.store.sessions import open_to
from everloop.store.set_aside import is_ready
from everloop.store.tables import Time, sessions, timers

JOB, HOOKS_JOB = "timers", "timer_hooks"

read_timer = RowReader(Timer)
_read_in_session = RowReader(TimerInSession)

_of_session = timers.c.session_id == bindparam("session")
_this = (_of_session, timers.c.id == bindparam("timer"))
_is_called = (timers.c.id == bindparam("timer")) | (timers.c.name == bindparam("timer"))
_is_armed = timers.c.ended_at.is_(None)
_is_not_hidden = (timers.c.created_by != "api") | timers.c.public
_of_user = sessions.c.tenant_id == bindparam("tenant"), sessions.c.user_id == bindparam("user")
_IN_SESSIONS = (
    select(timers, sessions.c.public_id.label("public_session_id"), sessions.c.agent, sessions.c.user_id)
    .join_from(timers, sessions)
    .where(_is_armed)
)

_is_due = and_(
    timers.c.paused_by.is_(None),
    timers.c.next_at <= func.now(),
    func.coalesce(timers.c.held_until, func.now()) <= func.now(),
)

_ADD = Query(insert(timers).values({name: bindparam(name) for name in ("session_id", "tenant_id", *Timer.__slots__)}))
_SAVE = Query(
    update(timers)
    .where(*_this)
    .values({name: bindparam(name) for name in Timer.__slots__ if name != "id"})
    .values(held_until=case((timers.c.next_at == bindparam("next_at"), timers.c.held_until)))
)
_to_lock = select(timers, func.now().label("now"), _is_due.label("is_due")).where(_of_session).with_for_update()
_LOCK = Query(_to_lock.where(_is_called))
_LOCK_FOLLOWERS = Query(_to_lock.where(timers.c.follows_session))
_GET = Query(select(timers).where(_of_session, _is_called))
_for_model = _IN_SESSIONS.add_columns(sessions.c.agent_id, sessions.c.pinned_version).where(_is_not_hidden)
_FOR_MODEL = Query(_for_model.where(_of_session).order_by(timers.c.next_at))
_agents = bindparam("agents", type_=ARRAY(Text))
_FOR_MODEL_ELSEWHERE = Query(
    _for_model.where(*_of_user, ~_of_session, sessions.c.lineage.is_(None), sessions.c.keep_seconds.is_(None))
    .where(_agents.is_(None) | (sessions.c.agent == any_(_agents)))
    .order_by(timers.c.next_at)
    .limit(bindparam("limit", type_=Integer))
)
_LOCK_USER = Query(
    select(func.pg_advisory_xact_lock(func.hashtext("timers"), func.hashtext(bindparam("user", type_=Text))))
)
_COUNT_SET_BY_USER = Query(_IN_SESSIONS.with_only_columns(func.count()).where(*_of_user, timers.c.created_by == "user"))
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
_with_last_run = update(timers).where(*_this).values(last_send=bindparam("send"), last_session=bindparam("opened"))
_REARM = Query(_with_last_run.values(next_at=bindparam("slot"), held_until=None))
# The pause keeps an ended timer out of every index and query of due timers.
_END = Query(_with_last_run.values(ended_at=func.now(), paused_by="api"))
_HOLD = Query(update(timers).where(*_this).values(held_until=func.now() + bindparam("time", type_=Interval)))
_DELETE = Query(
    timers.delete()
    .where(_of_session, _is_called, bindparam("even_if_hidden", type_=Boolean) | _is_not_hidden)
    .returning(timers.c.id)
)

_opener, _opening_timer = (
    sessions.c.opened_by.op("->>", return_type=Text)(literal_column(f"'{name}'")) for name in ("session_id", "timer_id")
)
_WAITING_RUNS = Query(
    select(sessions.c.id)
    .where(sessions.c.tenant_id == bindparam("tenant"), sessions.c.opened_by.is_not(None), _opener == bindparam("home"))
    .where(_opening_timer == bindparam("timer"), sessions.c.status == literal_column("'waiting'"))
    .where(sessions.c.last_send == 1)
    .order_by(sessions.c.id.desc())
)


async def add(db: Executor, session: Session, timer: Timer) -> None:
    fields = {name: getattr(timer, name) for name in Timer.__slots__}
    await db.all(_ADD, session_id=session.id, tenant_id=session.tenant_id, **fields)


async def save(tx: Transaction, session_id: int, timer: Timer) -> None:
    """Store the changes to a locked timer. A hold on it ends if its next time has changed."""
    await tx.all(_SAVE, session=session_id, timer=timer.id, **{name: getattr(timer, name) for name in Timer.__slots__})


@dataclass(slots=True)
class LockedTimer:
    """A timer under its row lock."""

    timer: Timer
    time: datetime
    """The current time by the database's clock."""
    is_due: bool
    was_held: bool = False
    """Whether this firing has been put off before."""


async def lock(tx: Transaction, session_id: int, timer_id: str) -> LockedTimer | None:
    """Lock the timer with this id or name, even if it has ended."""
    row = await tx.first(_LOCK, session=session_id, timer=timer_id)
    return LockedTimer(read_timer(row), row["now"], row["is_due"], bool(row["held_until"])) if row else None


async def lock_followers(tx: Transaction, session_id: int) -> list[LockedTimer]:
    """Lock the timers that follow their session's time zone."""
    rows = await tx.all(_LOCK_FOLLOWERS, session=session_id)
    return [LockedTimer(read_timer(row), row["now"], row["is_due"]) for row in rows]


async def lock_and_count_set_by_user(tx: Transaction, tenant_id: str, user: str) -> int:
    """Count the timers that an end user has set. The user's other transactions wait here until this one has ended."""
    await tx.all(_LOCK_USER, user=f"{tenant_id}/{user}")
    [(count,)] = await tx.all(_COUNT_SET_BY_USER, tenant=tenant_id, user=user)
    return int(count)


async def get(db: Executor, session_id: int, timer_id: str) -> Timer | None:
    row = await db.first(_GET, session=session_id, timer=timer_id)
    return read_timer(row) if row else None


async def hold(db: Executor, session_id: int, timer_id: str, seconds: float) -> None:
    """Keep a timer from being due for `seconds`, without changing when it is scheduled."""
    await db.all(_HOLD, session=session_id, timer=timer_id, time=timedelta(seconds=seconds))


async def for_model(db: Executor, session_id: int) -> list[TimerInSession]:
    """Return the timers of a session that are not hidden, the next to fire first."""
    return [_read_in_session(row) for row in await db.all(_FOR_MODEL, session=session_id)]


async def for_model_elsewhere(
    db: Executor, session: Session, agents: list[str] | None, limit: int
) -> list[tuple[TimerInSession, tuple[int, int | None]]]:
    """Like `for_model`, for the user's other conversations with these agents, or with any if `agents` is None.

    Each timer comes with the id and the pinned version of its session's agent.
    """
    wanted = {"tenant": session.tenant_id, "user": session.user_id, "agents": agents, "limit": limit}
    rows = await db.all(_FOR_MODEL_ELSEWHERE, session=session.id, **wanted)
    return [(_read_in_session(row), (row["agent_id"], row["pinned_version"])) for row in rows]


async def page(db: Executor, session_id: int, with_hidden: bool, paging: Paging) -> Page[Timer]:
    listed = select(timers).where(timers.c.session_id == session_id, _is_armed)
    listed = listed if with_hidden else listed.where(_is_not_hidden)
    return await fetch_page(db, listed, [timers.c.created_at, timers.c.id], paging, read_timer)


async def tenant_page(
    db: Executor, caller: Caller, user: str | None, wanted: TimerFilter, paging: Paging
) -> Page[TimerInSession]:
    """List the timers that the caller may see, in the order that they were created, which a firing does not change."""
    equal = (
        (sessions.c.agent, wanted.agent),
        (sessions.c.user_id, user),
        (timers.c.name, wanted.name),
        (timers.c.paused_by, wanted.paused_by),
        (timers.c.created_by, wanted.created_by),
    )
    listed = _IN_SESSIONS.where(*_open_to(caller), *(column == value for column, value in equal if value is not None))
    if wanted.session_id is not None:
        ids = bindparam("wanted_ids", caller.session_ids(wanted.session_id), ARRAY(Text))
        listed = listed.where(sessions.c.public_id == any_(ids))
    if wanted.paused is not None:
        listed = listed.where(timers.c.paused_by.is_not(None) if wanted.paused else timers.c.paused_by.is_(None))
    if wanted.due_after:
        listed = listed.where(timers.c.next_at >= wanted.due_after)
    if wanted.due_before:
        listed = listed.where(timers.c.next_at < wanted.due_before)
    return await fetch_page(db, listed, list(timers.c["created_at", "session_id", "id"]), paging, _read_in_session)


async def sessions_with_timer(db: Executor, caller: Caller, user: str, timer_id: str) -> list[int]:
    """Return up to two of a user's sessions in which the caller may see a timer with this id or name."""
    found = _IN_SESSIONS.with_only_columns(timers.c.session_id).where(*_of_user, *_open_to(caller), _is_called).limit(2)
    return [row[0] for row in await db.all(Query(found), tenant=caller.tenant_id, user=user, timer=timer_id)]


def _open_to(caller: Caller) -> list[ColumnElement[bool]]:
    return [*open_to(caller), *([_is_not_hidden] if caller.user else [])]


async def waiting_runs(db: Executor, home: Session, timer_id: str) -> list[int]:
    """Return the sessions that a timer opened and whose only send waits for an answer, newest first."""
    return [row[0] for row in await db.all(_WAITING_RUNS, tenant=home.tenant_id, home=home.public_id, timer=timer_id)]


async def due_tenants(db: Executor, since: datetime) -> tuple[list[str], datetime]:
    """Return the tenants that have a due timer whose slot is no older than `since`, and the database's time."""
    ((tenant_ids, time),) = await db.all(_DUE_TENANTS, since=since)
    return tenant_ids, time


async def due(db: Executor, skip: list[str], tenant_ids: list[str], each: int) -> list[Item]:
    """Return the most overdue timers of each of these tenants."""
    rows = await db.all(_DUE, skip=skip, tenants=tenant_ids, each=each)
    return [Item(row["session_id"], row["id"], row["tenant_id"]) for row in rows]


async def rearm(tx: Transaction, session_id: int, timer: Timer, next_at: datetime | None) -> None:
    """Store a timer's next time and its last run. With no next time, end a named timer and delete any other."""
    last_run = {"send": timer.last_send, "opened": timer.last_session}
    if next_at or timer.name:
        await tx.all(_REARM if next_at else _END, session=session_id, timer=timer.id, slot=next_at, **last_run)
    else:
        await delete(tx, session_id, timer.id)


async def delete(db: Executor, session_id: int, timer_id: str, even_if_hidden: bool = True) -> bool:
    """Delete the timer with this id or name. Return False if there is none."""
    return bool(await db.first(_DELETE, session=session_id, timer=timer_id, even_if_hidden=even_if_hidden))
