"""The queries that read and write the restore marker, and that hold, release and drop restored work."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from hashlib import sha256
from pathlib import Path
from typing import Any

import asyncpg
from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Integer,
    Text,
    and_,
    bindparam,
    cast,
    func,
    literal_column,
    or_,
    select,
    text,
    update,
)
from sqlalchemy.dialects.postgresql import insert

from everloop.domain.lineage import ChildReport
from everloop.domain.timer import Timer
from everloop.features.restores.birth_time import birth_time_ns
from everloop.features.restores.evidence import Place
from everloop.store.database import Executor, Transaction
from everloop.store.query import Query, RowReader
from everloop.store.restore_marker import IS_CHECKED, IS_INTACT
from everloop.store.tables import restore_marker as marker
from everloop.store.tables import sessions, signals, timers
from everloop.store.tables import webhook_deliveries as deliveries

_ROWS_PER_BATCH = 500


@dataclass(frozen=True, slots=True)
class Marker:
    """The stored record of where the database was, and of the last restore that was noticed."""

    is_intact: bool
    place: Place
    restored_at: datetime | None
    evidence: str | None


@dataclass(frozen=True, slots=True)
class Selection:
    """Which held work to act on. By default, all of it."""

    tenant_id: str | None = None
    session: str | None = None
    """The public id of a session. Its descendants are included."""


@dataclass(frozen=True, slots=True)
class HeldWork:
    """How much work is held."""

    sessions: int
    timers: int
    deliveries: int

    def __bool__(self) -> bool:
        return bool(self.sessions or self.timers or self.deliveries)


@dataclass(frozen=True, slots=True)
class HeldSession:
    id: int
    tenant_id: str
    public_id: str
    status: str
    queued: int


_read_marker, _read_place, _read_timer = RowReader(Marker), RowReader(Place), RowReader(Timer)
_read_work, _read_session, _read_report = RowReader(HeldWork), RowReader(HeldSession), RowReader(ChildReport)

# The marker

_IS_CHECKED = Query(select(IS_CHECKED))
# pg_restore adds a table's primary key only after it has loaded the table's rows.
_IS_LOADED = Query(
    select(
        and_(
            *(
                func.to_regclass(literal_column(f"'{table.fullname}_pkey'")).is_not(None)
                for table in (marker, sessions, signals, timers, deliveries)
            )
        )
    )
)
_marker = select(marker, IS_INTACT.label("is_intact"))
_GET, _LOCK = Query(_marker), Query(_marker.with_for_update())
_now_true: dict[str, Any] = {
    "written_by": cast(literal_column("pg_current_xact_id()::xid"), Text),
    "server_started_at": func.pg_postmaster_start_time(),
    "place": bindparam("here", type_=marker.c.place.type),
}
_insert = insert(marker).values(id=1, **_now_true)
_WRITE = Query(
    _insert.on_conflict_do_update(
        constraint=marker.primary_key, set_={name: _insert.excluded[name] for name in _now_true}
    )
)
_RECORD_RESTORE = Query(
    update(marker).values(written_by=_now_true["written_by"], restored_at=func.now(), evidence=bindparam("found"))
)

_PLACE = Query(
    text(f"""
    SELECT oid AS database, '{marker.fullname}'::regclass::oid AS table,
        current_setting('server_version_num')::int / 10000 AS major_version,
        has_function_privilege('pg_control_system()', 'execute') AS may_read_cluster,
        has_function_privilege('pg_read_file(text, bigint, bigint, boolean)', 'execute') AS may_read_files
    FROM pg_database WHERE datname = current_database()""")
)
_CLUSTER = Query(text("SELECT system_identifier FROM pg_control_system()"))
_WAL_FILE = Query(text("SELECT pg_walfile_name(pg_current_wal_lsn())"))
_READ_FILE = Query(text("SELECT coalesce(pg_read_file(:path, 0, 1000000, true), '')"))
_FOLDER_CHANGED_AT = Query(text("SELECT extract(epoch FROM change)::float8 FROM pg_stat_file('PG_VERSION')"))
_SAVEPOINT, _ROLL_BACK = Query(text("SAVEPOINT probe")), Query(text("ROLLBACK TO SAVEPOINT probe"))
_RELEASE_SAVEPOINT = Query(text("RELEASE SAVEPOINT probe"))

# The held work

_has_work = or_(
    sessions.c.status != "idle", sessions.c.due_at.is_not(None), sessions.c.id.in_(select(signals.c.target))
)
_HOLDS = (
    # The owner that the backup names is fenced, in case it still runs.
    Query(
        update(sessions)
        .where(_has_work)
        .values(
            restored_at=func.now(),
            due_at=None,
            worker=None,
            epoch=sessions.c.epoch + 1,
            revision=sessions.c.revision + 1,
        )
    ),
    Query(update(timers).where(timers.c.paused_by.is_(None)).values(paused_by="restore")),
    Query(update(deliveries).where(deliveries.c.due_at.is_not(None)).values(status="held", due_at=None)),
)

_tenant, _session = bindparam("tenant", type_=Text), bindparam("session", type_=Text)
_is_selected = and_(
    or_(_tenant.is_(None), sessions.c.tenant_id == _tenant),
    or_(
        _session.is_(None),
        sessions.c.public_id == _session,
        func.jsonb_exists(literal_column(f"({sessions.fullname}.lineage -> 'ancestors')::jsonb"), _session),
    ),
)
_held_sessions = sessions.c.restored_at.is_not(None), _is_selected
_held_timers = timers.c.paused_by == "restore", timers.c.session_id == sessions.c.id, _is_selected
_held_deliveries = deliveries.c.status == "held", deliveries.c.session_id == sessions.c.id, _is_selected


def _count(name: str, where: tuple[ColumnElement[bool], ...]) -> ColumnElement[int]:
    return select(func.count()).where(*where).scalar_subquery().label(name)


_COUNT = Query(
    select(_count("sessions", _held_sessions), _count("timers", _held_timers), _count("deliveries", _held_deliveries))
)
_SESSIONS = Query(
    select(*sessions.c["id", "tenant_id", "public_id", "status", "queued"])
    .where(*_held_sessions, sessions.c.id > bindparam("after", type_=BigInteger))
    .order_by(sessions.c.id)
    .limit(bindparam("limit", type_=Integer))
)
_OVERDUE_TIMERS = Query(
    select(timers)
    .where(*_held_timers, timers.c.next_at <= bindparam("time"))
    .limit(_ROWS_PER_BATCH)
    .with_for_update(of=timers)
)
_to_session = signals.c.target == bindparam("key")
_SIGNALS = Query(select(signals).where(_to_session))
_REPLACE_REPORT = Query(
    update(signals).where(_to_session, signals.c.id == bindparam("signal")).values(report=bindparam("new"))
)
_RELEASE_TIMERS = Query(update(timers).where(*_held_timers).values(paused_by=None))
_RELEASE_DELIVERIES = Query(update(deliveries).where(*_held_deliveries).values(status="pending", due_at=func.now()))
_DROP_DELIVERIES = Query(update(deliveries).where(*_held_deliveries).values(status="failed", error=bindparam("cause")))


async def _value(db: Executor, query: Query, **parameters: Any) -> Any:
    return (await db.all(query, **parameters))[0][0]


def _parameters(selection: Selection) -> dict[str, str | None]:
    return {"tenant": selection.tenant_id, "session": selection.session}


async def is_checked(db: Executor) -> bool:
    """Return True if the marker was written since the database was last loaded and its server last started."""
    return bool(await _value(db, _IS_CHECKED))


async def is_loaded(db: Executor) -> bool:
    """Return False if pg_restore is still loading the tables that hold work."""
    return bool(await _value(db, _IS_LOADED))


async def get_marker(db: Executor, lock: bool = False) -> Marker:
    """Return the marker. A missing one counts as not intact, since only a partial restore loses it."""
    row = await db.first(_LOCK if lock else _GET)
    return _read_marker(row) if row else Marker(False, Place(), None, None)


async def write_marker(tx: Transaction, place: Place) -> None:
    await tx.all(_WRITE, here=place)


async def read_place(tx: Transaction, data_dir: Path | None) -> tuple[Place, str]:
    """Return where the database is, and the history of its timeline, as far as our role may read them."""
    (row,) = await tx.all(_PLACE)
    place, history = _read_place(row), ""
    if row["may_read_cluster"]:
        async with _unless_refused(tx):
            place = replace(place, cluster=await _value(tx, _CLUSTER))
    if row["may_read_files"]:
        async with _unless_refused(tx):
            timeline = (await _value(tx, _WAL_FILE))[:8]
            history = await _value(tx, _READ_FILE, path=f"pg_wal/{timeline}.history")
            label = await _value(tx, _READ_FILE, path="backup_label.old")
            place = replace(
                place, timeline=int(timeline, 16), backup_label=label and sha256(label.encode()).hexdigest()
            )
    # A server's files are left out, because some images change their owner, and so their `ctime`, at every start.
    if data_dir:
        born_at = birth_time_ns(data_dir / "postgres" / "PG_VERSION")
        place = replace(place, folder_changed_at=await _value(tx, _FOLDER_CHANGED_AT), folder_born_at=born_at)
    return place, history


@asynccontextmanager
async def _unless_refused(tx: Transaction) -> AsyncIterator[None]:
    """Give up the block if the server refuses a statement of it. No work runs until the check has ended."""
    await tx.all(_SAVEPOINT)
    try:
        yield
    except asyncpg.PostgresError:
        await tx.all(_ROLL_BACK)
    # Inside a savepoint, the marker would be written under another transaction id than the one that it records.
    await tx.all(_RELEASE_SAVEPOINT)


async def hold_all(tx: Transaction, evidence: str) -> None:
    """Hold every session that has unfinished work, every timer and every undelivered webhook."""
    await tx.all(_RECORD_RESTORE, found=evidence)
    for query in _HOLDS:
        await tx.all(query)


async def count_held(db: Executor, selection: Selection) -> HeldWork:
    return _read_work((await db.all(_COUNT, **_parameters(selection)))[0])


async def held_sessions(db: Executor, selection: Selection, after: int, limit: int) -> list[HeldSession]:
    """Return the held sessions whose ids follow `after`. A parent comes before its children."""
    return [_read_session(row) for row in await db.all(_SESSIONS, **_parameters(selection), after=after, limit=limit)]


async def reports_to(tx: Transaction, session_id: int) -> list[tuple[int, ChildReport]]:
    """Return the children's reports that a session has not taken yet, each with its signal's id."""
    return [(row["id"], _read_report(row["report"])) for row in await tx.all(_SIGNALS, key=session_id) if row["report"]]


async def replace_report(tx: Transaction, session_id: int, signal_id: int, report: ChildReport) -> None:
    await tx.all(_REPLACE_REPORT, key=session_id, signal=signal_id, new=report)


async def lock_overdue_timers(tx: Transaction, selection: Selection, time: datetime) -> list[tuple[int, Timer]]:
    """Lock a batch of the held timers that were due by `time`. Return each with its session's id."""
    rows = await tx.all(_OVERDUE_TIMERS, **_parameters(selection), time=time)
    return [(row["session_id"], _read_timer(row)) for row in rows]


async def release_timers(db: Executor, selection: Selection) -> None:
    await db.all(_RELEASE_TIMERS, **_parameters(selection))


async def release_deliveries(db: Executor, selection: Selection) -> None:
    await db.all(_RELEASE_DELIVERIES, **_parameters(selection))


async def drop_deliveries(db: Executor, selection: Selection, cause: str) -> None:
    """Mark the held deliveries as failed. Each can still be redelivered."""
    await db.all(_DROP_DELIVERIES, **_parameters(selection), cause=cause)
