"""The items that jobs have set aside. Times are the database's, and all processes share the back-off."""

from datetime import timedelta
from typing import Any

from sqlalchemy import (
    ARRAY,
    BigInteger,
    ColumnElement,
    Double,
    Interval,
    Text,
    all_,
    bindparam,
    exists,
    func,
    literal,
    literal_column,
    or_,
    select,
    update,
)
from sqlalchemy.dialects.postgresql import insert

from everloop.domain.page import Page, Paging
from everloop.domain.set_aside import Item, SetAsideItem
from everloop.store.database import Executor
from everloop.store.paging import fetch_page
from everloop.store.query import Query, RowReader
from everloop.store.tables import sessions
from everloop.store.tables import set_aside_items as items

_FIRST_PAUSE, _LONGEST_PAUSE = timedelta(seconds=2), timedelta(minutes=5)
_JUST_NOW = timedelta(seconds=2)
# An item can also end without its job, as a timer does when it is deleted. Its entry goes once it has not been tried
# for this long, which is more than any try may take.
_LAPSE = timedelta(seconds=150)

_read = RowReader(SetAsideItem)
_job, _name = bindparam("of_job", type_=Text), bindparam("item", type_=Text)
_session = bindparam("session", type_=BigInteger)
_doubled = literal(_FIRST_PAUSE, Interval).op("*")(func.power(literal(2.0, Double), func.least(items.c.failures, 20)))
_new = insert(items).values(
    job=_job, session_id=_session, name=_name, error=bindparam("cause"), retry_at=func.now() + _FIRST_PAUSE
)
_ADD = Query(
    _new.on_conflict_do_update(
        index_elements=list(items.c["job", "session_id", "name"]),
        set_={
            "failures": items.c.failures + 1,
            "error": _new.excluded.error,
            "last_failed_at": func.now(),
            "retry_at": func.now() + func.least(_doubled, literal(_LONGEST_PAUSE, Interval)),
        },
    )
)
_CLEAR = Query(items.delete().where(items.c.job == _job, items.c.session_id == _session, items.c.name == _name))
_JOBS = Query(
    select(items.c.job, func.bool_or(items.c.retry_at.between(func.now() - _JUST_NOW, func.now()))).group_by(
        items.c.job
    )
)
_is_orphan = (items.c.session_id != 0) & ~exists().where(sessions.c.id == items.c.session_id).correlate(items)
_obsolete = select(items.c.id).where(or_(items.c.retry_at < func.now() - _LAPSE, _is_orphan))
_PRUNE = Query(items.delete().where(items.c.id.in_(_obsolete.with_for_update(skip_locked=True).correlate(None))))
_listed = select(items, sessions.c.tenant_id, sessions.c.public_id.label("public_session_id")).outerjoin_from(
    items, sessions, sessions.c.id == items.c.session_id
)
_REVISION = Query(select(sessions.c.revision).where(sessions.c.id == _session))
_of_id = items.c.id == bindparam("entry")
_GET = Query(_listed.where(_of_id))
_RETRY_NOW = Query(update(items).where(_of_id).values(retry_at=func.now()))


def is_ready(
    job: str, session_id: ColumnElement[Any] | None = None, name: ColumnElement[Any] | None = None
) -> ColumnElement[bool]:
    """Return the condition that leaves the items which must wait out of the query that finds a job's work.

    The columns are those of `Item`. The query takes the parameter `skip`, which is the job's `Worklist.skip`.
    """
    session_id = literal_column("0") if session_id is None else session_id
    name = literal_column("''") if name is None else name
    is_set_aside = exists().where(
        items.c.job == job, items.c.session_id == session_id, items.c.name == name, items.c.retry_at > func.now()
    )
    key = func.concat(session_id, literal_column("'/'"), name)
    return ~is_set_aside.correlate_except(items) & (key != all_(bindparam("skip", type_=ARRAY(Text))))


async def add(db: Executor, job: str, item: Item, error: str) -> None:
    """Set an item aside, for twice as long as the last time."""
    await db.all(_ADD, of_job=job, session=item.session_id, item=item.name, cause=error)


async def clear(db: Executor, job: str, item: Item) -> None:
    await db.all(_CLEAR, of_job=job, session=item.session_id, item=item.name)


async def revision_of(db: Executor, session_id: int) -> int | None:
    """Return the number that each commit to a session raises. It can be read even if the rest of the row cannot."""
    row = await db.first(_REVISION, session=session_id)
    return row["revision"] if row else None


async def jobs_with_items(db: Executor) -> dict[str, bool]:
    """Return the jobs that have set items aside, each with whether a back-off has just ended."""
    return {job: has_ended for job, has_ended in await db.all(_JOBS)}  # noqa: C416


async def prune(db: Executor) -> None:
    """Delete the entries that have lapsed, and those of deleted sessions, since an error may quote a row."""
    await db.all(_PRUNE)


async def page(db: Executor, job: str | None, tenant_id: str | None, paging: Paging) -> Page[SetAsideItem]:
    equal = (items.c.job, job), (sessions.c.tenant_id, tenant_id)
    listed = _listed.where(*(column == value for column, value in equal if value is not None))
    return await fetch_page(db, listed, [items.c.id], paging, _read)


async def get(db: Executor, entry_id: int) -> SetAsideItem | None:
    row = await db.first(_GET, entry=entry_id)
    return _read(row) if row else None


async def end_backoff(db: Executor, entry_id: int) -> None:
    await db.all(_RETRY_NOW, entry=entry_id)
