"""The queries that read the ledger. A report reads whole days from the daily totals, and only the rest from charges."""

import asyncio
import time
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Double,
    Numeric,
    Select,
    Table,
    Text,
    any_,
    case,
    cast,
    column,
    func,
    literal,
    literal_column,
    or_,
    select,
    table,
    tuple_,
    union_all,
)

from everloop.domain.charge import Charge
from everloop.domain.errors import DatabaseUnavailable
from everloop.domain.page import Page, Paging
from everloop.domain.usage import Grouping, UsageGroup
from everloop.store.database import Executor
from everloop.store.ledger import BLANK, COUNTS, LEVELS, amounts_of, day_of
from everloop.store.paging import fetch_page
from everloop.store.query import Query, Row, RowReader
from everloop.store.tables import charges, daily_usage, tenants

Position = tuple[Decimal, int, str]
"""A group's place in a report: its cost and its input tokens, both negated, and its key."""

_DAY = timedelta(days=1)
_COLUMNS = {"user": "user_id", "session": "public_session_id", "tenant": "tenant_id"}
_POLL_SECONDS, _LONGEST_WAIT_SECONDS = 0.005, 30

_read_group, _read_charge = RowReader(UsageGroup), RowReader(Charge)

_locks = table("pg_locks", *map(column, ("virtualtransaction", "database", "relation", "mode")))
_databases = table("pg_database", column("oid"), column("datname"))
_this_database = select(_databases.c.oid).where(_databases.c.datname == func.current_database())
_writers = select(_locks.c.virtualtransaction).where(
    _locks.c.database == _this_database.scalar_subquery(),
    _locks.c.relation == literal_column(f"'{charges.fullname}'::regclass"),
    _locks.c.mode == "RowExclusiveLock",
)
_WRITERS = Query(select(func.statement_timestamp(), func.array(_writers.scalar_subquery())))


@dataclass(frozen=True, slots=True)
class Scope:
    """The charges that a request asks about."""

    tenant_id: str | None
    """None stands for every tenant."""
    user: str | None
    since: datetime | None
    until: datetime


async def settled_time(db: Executor) -> datetime:
    """Return the present time, once every transaction that may hold an earlier charge has ended.

    Commits do not finish in the order of their times, so without this a page could pass a charge that appears later.
    """
    deadline, (present, writers) = time.monotonic() + _LONGEST_WAIT_SECONDS, (await db.all(_WRITERS))[0]
    while writers:
        if time.monotonic() > deadline:
            raise DatabaseUnavailable("a write to the ledger has not finished")
        await asyncio.sleep(_POLL_SECONDS)
        writers = set(writers) & set((await db.all(_WRITERS))[0][1])
    return present  # type: ignore[no-any-return]


async def charge_page(db: Executor, scope: Scope, paging: Paging) -> Page[Charge]:
    """Return a page of single charges, oldest first."""
    columns = (cast(each, Double).label("cost") if each is charges.c.cost else each for each in charges.c)
    listed = select(*columns).where(*_of(scope, charges), *_between(scope.since, scope.until))
    return await fetch_page(db, listed, [charges.c.created_at, charges.c.id], paging, _read_charge)


async def groups(
    db: Executor, scope: Scope, by: Grouping | None, present: datetime, after: Position | None, paging: Paging
) -> list[tuple[UsageGroup, Position]]:
    """Sum charges by group, the most costly first, and return one more group than the page holds if there is one."""
    parts = union_all(*_parts(scope, by, present)).subquery()
    sums = select(parts.c.key, *(func.sum(each).label(each.name) for each in parts.c if each.name != "key"))
    group = sums.group_by(parts.c.key).subquery().c
    cost = case((group.priced > 0, group.cost))
    position = -func.coalesce(cost, literal_column("-1")), -group.input_tokens, group.key
    is_reversed = paging.order == "asc"
    statement = select(
        func.nullif(group.key, BLANK).label("key"),
        *(cast(group[name], BigInteger).label(name) for name in ("calls", *COUNTS)),
        cast(cost, Double).label("cost"),
        cast(func.greatest(group.calls - group.priced, 0), BigInteger).label("unpriced_calls"),
        (group.estimated > 0).label("estimated"),
        position[0].label("rank"),
    ).where(or_(group.calls > 0, group.priced > 0))
    if after:
        last = tuple_(literal(after[0], Numeric), literal(after[1], Numeric), literal(after[2], Text))
        statement = statement.where(tuple_(*position) < last if is_reversed else tuple_(*position) > last)
    statement = statement.order_by(*(each.desc() if is_reversed else each for each in position))
    return [_with_position(row) for row in await db.all(Query(statement.limit(paging.limit + 1)))]


def _with_position(row: Row) -> tuple[UsageGroup, Position]:
    return _read_group(row), (row["rank"], -row["input_tokens"], row["key"] or "")


def _parts(scope: Scope, by: Grouping | None, present: datetime) -> list[Select[Any]]:
    """Return the selects whose rows add up to the scope: the totals of whole days, and a correction at each end.

    An end is corrected from whichever side of it has less time, so a period that ends now reads no older charge.
    """
    since, until = scope.since, scope.until
    first, last = since and _nearest_midnight(since, present), _nearest_midnight(until, present)
    if since and first and first >= last:
        return [_charges(scope, by, since, until)]
    parts = [_totals(scope, by, first, last)]
    for start, end in ((since, first), (last, until)):
        if start and end and start != end:
            parts.append(_charges(scope, by, min(start, end), max(start, end), is_subtracted=end < start))
    return parts


def _nearest_midnight(moment: datetime, present: datetime) -> datetime:
    """Return the UTC midnight before or after a moment, whichever has less of the past between it and the moment."""
    before = moment.replace(hour=0, minute=0, second=0, microsecond=0)
    return before if moment - before <= max(min(before + _DAY, present) - moment, timedelta()) else before + _DAY


def _totals(scope: Scope, by: Grouping | None, first: datetime | None, last: datetime) -> Select[Any]:
    needed = {_COLUMNS.get(by or "", by), scope.user and "user_id"} - {None, "day", "tenant_id"}
    level = next(level for level, kept in LEVELS.items() if needed <= set(kept))
    totals = daily_usage.c
    return select(_key(by, daily_usage, totals.day), *(totals[name] for name in amounts_of(charges.c))).where(
        *_of(scope, daily_usage),
        totals.level == literal_column(f"'{level}'"),
        totals.day < last.date(),
        *([totals.day >= first.date()] if first else []),
        # This repeats the condition of a partial index, which Postgres cannot match to a parameter.
        *([totals.user_id != BLANK] if scope.user else []),
    )


def _charges(
    scope: Scope, by: Grouping | None, start: datetime, end: datetime, is_subtracted: bool = False
) -> Select[Any]:
    amounts = ((-each if is_subtracted else each).label(name) for name, each in amounts_of(charges.c).items())
    key = _key(by, charges, day_of(charges.c.created_at))
    return select(key, *amounts).where(*_of(scope, charges), *_between(start, end))


def _key(by: Grouping | None, source: Table, day: ColumnElement[Any]) -> ColumnElement[Any]:
    if by == "day":
        return func.to_char(day, literal_column("'YYYY-MM-DD'")).label("key")
    return (func.coalesce(source.c[_COLUMNS.get(by, by)], BLANK) if by else cast(BLANK, Text)).label("key")


def _of(scope: Scope, source: Table) -> list[ColumnElement[bool]]:
    # Every index begins with the tenant, so a report on all tenants names each of them.
    tenant = scope.tenant_id or any_(func.array(select(tenants.c.id).scalar_subquery()))
    return [source.c.tenant_id == tenant, *([source.c.user_id == scope.user] if scope.user else [])]


def _between(start: datetime | None, end: datetime) -> list[ColumnElement[bool]]:
    return [charges.c.created_at < end, *([charges.c.created_at >= start] if start else [])]
