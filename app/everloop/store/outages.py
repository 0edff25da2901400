"""The pace at which each model's parked sends are tried, which all processes share. Times are the database's.

A model has a row in `outages` while sends are parked on it. Each try that succeeds raises the row's rate, and each
that fails lowers it. The rate therefore stays at its floor in an outage, and then finds what the provider can take.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Double,
    Integer,
    Interval,
    Text,
    bindparam,
    cast,
    exists,
    func,
    literal,
    literal_column,
    select,
    update,
)
from sqlalchemy.dialects.postgresql import insert

from everloop.domain.set_aside import Item
from everloop.store.database import Database, Executor
from everloop.store.query import Query, RowReader
from everloop.store.restore_marker import IS_CHECKED
from everloop.store.set_aside import is_ready
from everloop.store.tables import Time, outages, sends, sessions

JOB = "parked_sends"

_GAIN_PER_SUCCESS, _SHARE_AFTER_FAILURE, _MAX_PER_SECOND = 0.5, 0.75, 200.0
# A tenant's own prompts or keys may be what fails. After a failure, it goes behind the other tenants for this long.
_TIME_BEHIND_OTHERS = timedelta(seconds=30)


@dataclass(frozen=True, slots=True)
class Turn:
    """One process's right to start some of a model's parked sends now."""

    model: str
    per_second: float


def parking_field(name: str) -> ColumnElement[Any]:
    """Return an SQL expression for a field of a send's `Parking`, as text."""
    return sends.c.parked.op("->>", return_type=Text)(literal_column(f"'{name}'"))


_read_turn = RowReader(Turn)
_model, _floor = bindparam("name", type_=Text), bindparam("floor", type_=Double)
_of_model, _rate = outages.c.model == _model, outages.c.per_second
_clock = func.statement_timestamp()

_slower = func.greatest(_rate * bindparam("share", type_=Double), _floor)
_RECORD_FAILURE = Query(
    insert(outages)
    .values(model=_model, per_second=_floor, next_at=_clock)
    .on_conflict_do_update(index_elements=[outages.c.model], set_={"per_second": _slower})
    .returning(_clock.label("time"))
)
_RECORD_SUCCESS = Query(
    update(outages).where(_of_model).values(per_second=func.least(_rate + _GAIN_PER_SUCCESS, _MAX_PER_SECOND))
)
_due = select(outages.c.model).where(outages.c.next_at <= _clock, IS_CHECKED).with_for_update(skip_locked=True)
_gap = func.greatest(literal(timedelta(seconds=1), Interval).op("/")(_rate), bindparam("gap", type_=Interval))
_TAKE_TURNS = Query(
    update(outages).where(outages.c.model.in_(_due)).values(next_at=_clock + _gap).returning(outages.c.model, _rate)
)

# A send that only waits for a parked child has the phase `children`.
_on_model = sends.c.parked.is_not(None), parking_field("model") == _model, parking_field("child_id").is_(None)
_waiting = (
    select(sends.c.session_id, sends.c.tenant_id)
    .join_from(sends, sessions)
    .where(*_on_model, sends.c.phase == "parked", sessions.c.restored_at.is_(None))
    .where(is_ready(JOB, sends.c.session_id))
)
_limit = bindparam("limit", type_=Integer)
_retry_at, _deadline = cast(parking_field("retry_at"), Time), cast(parking_field("deadline"), Time)
# A parked send's `last_progress_at` is when it last failed.
_tenant_failed_at = func.max(sends.c.last_progress_at).over(partition_by=sends.c.tenant_id).label("tenant_failed_at")
_each = _waiting.add_columns(sends.c.source, _retry_at.label("retry_at"), _tenant_failed_at).subquery().c
_has_just_failed = _each.tenant_failed_at > _clock - literal(_TIME_BEHIND_OTHERS, Interval)
_place_in_tenant = func.row_number().over(
    partition_by=_each.tenant_id, order_by=(_each.source != "user", _each.retry_at)
)
_READY = Query(
    select(_each.session_id, _each.tenant_id)
    .where(_each.retry_at <= _clock)
    .order_by(_has_just_failed, _place_in_tenant, _each.tenant_failed_at)
    .limit(_limit)
)
_EXPIRED = Query(_waiting.where(_deadline <= _clock).limit(_limit))
_COUNTS = Query(select(func.count().label("parked"), func.count(sends.c.worker).label("trying")).where(*_on_model))
_LOCK = Query(select(outages.c.model).where(_of_model).with_for_update())
_DELETE_IF_OVER = Query(outages.delete().where(_of_model, ~exists().where(*_on_model)))


async def record_failure(db: Executor, model: str, floor: float, was_in_turn: bool) -> datetime:
    """Give a model a pace of at least `floor` sends a second, unless it has one. Return the database's time.

    Only a try that was made in its turn lowers the pace. Callers can make other failures as often as they like.
    Call this in the transaction that parks a send, so that no parked send is left without a row.
    """
    (row,) = await db.all(_RECORD_FAILURE, name=model, floor=floor, share=_SHARE_AFTER_FAILURE if was_in_turn else 1.0)
    time: datetime = row["time"]
    return time


async def record_success(db: Executor, model: str) -> None:
    """Speed a model's parked sends up, because one of them has got its reply."""
    await db.all(_RECORD_SUCCESS, name=model)


async def take_turns(db: Executor, min_gap_seconds: float) -> list[Turn]:
    """Take the turns that are due. No other process gets a turn of these models until the next is due."""
    return [_read_turn(row) for row in await db.all(_TAKE_TURNS, gap=timedelta(seconds=min_gap_seconds))]


async def count(db: Executor, model: str) -> tuple[int, int]:
    """Return how many sends are parked on a model, and how many of those a worker is trying now."""
    (row,) = await db.all(_COUNTS, name=model)
    return row["parked"], row["trying"]


async def ready(db: Executor, model: str, limit: int, skip: list[str]) -> list[Item]:
    """Return the sessions whose send has waited out its back-off. Tenants take turns, and in each, people go first."""
    return [Item(id_, tenant_id=tenant) for id_, tenant in await db.all(_READY, name=model, limit=limit, skip=skip)]


async def expired(db: Executor, model: str, limit: int, skip: list[str]) -> list[Item]:
    """Return the sessions whose parked send has passed its deadline."""
    return [Item(id_, tenant_id=tenant) for id_, tenant in await db.all(_EXPIRED, name=model, limit=limit, skip=skip)]


async def delete_if_over(db: Database, model: str) -> None:
    """Forget a model's pace, unless a send is parked on it."""
    async with db.transaction() as tx:
        # A statement that waited for this lock would not see the send that was parked meanwhile.
        await tx.all(_LOCK, name=model)
        await tx.all(_DELETE_IF_OVER, name=model)
