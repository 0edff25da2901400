"""Loads a session's state under its row lock, and commits changes to it in one statement."""

from contextlib import nullcontext
from datetime import datetime, timedelta
from functools import cache
from operator import attrgetter
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import (
    CTE,
    JSON,
    Boolean,
    ColumnElement,
    Interval,
    Select,
    Table,
    TableValuedAlias,
    bindparam,
    case,
    exists,
    func,
    literal_column,
    select,
    true,
    update,
)
from sqlalchemy.dialects.postgresql import insert

from everloop.domain.call import Call
from everloop.domain.clock import now
from everloop.domain.send import Options, Round, Send, SendMarks
from everloop.domain.session import Session
from everloop.domain.state import SessionState
from everloop.domain.webhook import events_for_webhooks
from everloop.domain.writes import PendingWrites
from everloop.store import agents, ledger, signals, user_events, webhook_outbox
from everloop.store import events as stored_events
from everloop.store import files as stored_files
from everloop.store import sends as stored_sends
from everloop.store.database import Executor, Transaction
from everloop.store.query import Query, Row, RowReader
from everloop.store.restore_marker import IS_CHECKED
from everloop.store.sessions import of_id, of_public_id, read_session
from everloop.store.tables import (
    Time,
    events,
    files,
    folds,
    hook_events,
    messages,
    projections,
    prompt_texts,
    rounds,
    sends,
    sessions,
    timers,
    title_requests,
    tool_calls,
    working_sets,
)

NeedsWorker = bool | datetime
"""When a session without an owner needs a worker: now (True), not at all (False), or at the given time."""

_COUNTERS = ("epoch", "owner_commits", "takeovers", "last_send", "last_started", "queued", "last_seq", "last_event")
_MUTABLE_COLUMNS = (
    *_COUNTERS,
    "attempt",
    "current_send",
    "worker",
    "pool",
    "status",
    "title",
    "title_stage",
    "preview",
    "usage",
    "horizon",
    "active_at",
    "last_hook_event",
    "remembered",
    "loose_ends",
    "awaited_sends",
    "has_children",
    "has_unknown_outcomes",
    "held",
    "reported_usage",
    "restored_at",
    "last_reply_at",
    "unread",
    "read_through",
    "read_event",
    "before_wake_up",
    "quiet_after",
)
# These are plain strings, because SQLAlchemy's subclass of str is many times slower to serialise as a JSON key.
_SEND_COLUMNS = [name for name in Send.__slots__ if name in sends.c]
_NO_OPTIONS, _NO_MARKS = Options(), SendMarks()
_UPDATED_IN_PLACE = (sends, tool_calls, rounds, projections, working_sets, prompt_texts, title_requests)

_read_call = RowReader(Call)
_mutable_values, _send_values = attrgetter(*_MUTABLE_COLUMNS), attrgetter(*_SEND_COLUMNS)
_dump_options = TypeAdapter(Options).serializer.to_python
_dump_marks = TypeAdapter(SendMarks).serializer.to_python
_dump_round = TypeAdapter(Round).serializer.to_python

_to_lock = select(sessions, IS_CHECKED.label("is_checked"))
# NO KEY UPDATE leaves other transactions free to insert rows that refer to the session.
_LOCK = Query(_to_lock.where(of_id).with_for_update(key_share=True))
_FIND_ID = Query(select(sessions.c.id).where(*of_public_id))
# Only this statement, which never waits for the lock, also reads the agent. A statement that waited would not see
# that the agent was paused during the wait.
_LOCK_BY_PUBLIC_ID_IF_FREE = Query(
    _to_lock.add_columns(agents.VERSION_IF_UNPAUSED)
    .where(*of_public_id)
    .with_for_update(key_share=True, skip_locked=True)
)
_LOCK_IF_FREE = Query(_to_lock.where(of_id).with_for_update(key_share=True, skip_locked=True))
_LOCK_IF_DUE = Query(
    _to_lock.where(of_id, sessions.c.due_at <= func.now(), IS_CHECKED).with_for_update(key_share=True, skip_locked=True)
)
_OPEN_CALLS = Query(
    select(tool_calls)
    .where(tool_calls.c.session_id == bindparam("session_id"), tool_calls.c.state != literal_column("'done'"))
    .order_by(tool_calls.c.position)
)


async def lock(tx: Transaction, session_id: int) -> SessionState | None:
    """Lock a session's row, waiting if necessary, and load its state. Return None if it does not exist."""
    row = await tx.first(_LOCK_IF_FREE, session_id=session_id) if tx.lock_wait else None
    return await _load(tx, row or await _wait_for_lock(tx, session_id))


async def lock_by_public_id(tx: Transaction, tenant_id: str, public_id: str) -> SessionState | None:
    """Lock and load the tenant's session with this public id. Return None if it does not exist."""
    name = {"tenant": tenant_id, "public": public_id}
    if not (row := await tx.first(_LOCK_BY_PUBLIC_ID_IF_FREE, **name)) and (found := await tx.first(_FIND_ID, **name)):
        row = await _wait_for_lock(tx, found["id"])
    return await _load(tx, row)


async def _wait_for_lock(tx: Transaction, session_id: int) -> Row | None:
    # A transaction that already holds a lock, such as a parent's, cannot give its connection back to wait.
    async with tx.lock_wait.blocking(session_id) if tx.lock_wait else nullcontext():
        return await tx.first(_LOCK, session_id=session_id)


async def lock_if_free(tx: Transaction, session_id: int) -> SessionState | None:
    """Lock and load a session without waiting. Return None if it is locked or does not exist."""
    return await _load(tx, await tx.first(_LOCK_IF_FREE, session_id=session_id))


async def lock_if_due(tx: Transaction, session_id: int) -> SessionState | None:
    """Lock and load a session without waiting. Return None if it is locked or does not need a worker."""
    return await _load(tx, await tx.first(_LOCK_IF_DUE, session_id=session_id))


async def _load(tx: Transaction, row: Row | None) -> SessionState | None:
    if row is None:
        return None
    state = SessionState(session := read_session(row), may_be_restored=not row["is_checked"])
    state.latest_versions = dict([unpaused]) if (unpaused := row.get("unpaused")) else {}
    # These are separate statements, because a statement that waited for the lock sees other tables as they were
    # before the wait.
    if session.current_send:
        state.send = await stored_sends.get(tx, session.id, session.current_send)
        state.calls = {call.id: call for call in await open_calls(tx, session.id)}
    return state


async def open_calls(db: Executor, session_id: int) -> list[Call]:
    """Return the session's unfinished tool calls, in the order that the model made them."""
    return [_read_call(row) for row in await db.all(_OPEN_CALLS, session_id=session_id)]


async def commit(db: Executor, session: Session, writes: PendingWrites, lease_seconds: float, due: NeedsWorker) -> bool:
    """Store the session's row and all of `writes` in one statement, and return True.

    If another writer has changed the session since it was read, store nothing and return False. `session.revision` is
    incremented either way, so the caller must then reload the session.
    """
    rows = _rows(session, writes)
    webhook_events = [] if writes.is_imported else events_for_webhooks(session, writes.events)
    written = await db.first(
        _build_commit_query(
            tuple(rows),
            writes.has_user_input,
            bool(writes.charges or writes.childrens_cost),
            bool(writes.signals or writes.child_aborts),
            bool(webhook_events),
            bool(writes.revealed_files),
            bool(writes.feed_entries),
        ),
        feed_entries=writes.feed_entries,
        user=session.user_id,
        webhook_events=[
            {"number": event.number, "type": event.type, "send_index": event.send_index, "silent": event.quiet}
            for event in webhook_events
        ],
        revealed_files=writes.revealed_files,
        signals=writes.signals,
        stops=writes.child_aborts,
        has_work=due is True,
        wake_at=due if isinstance(due, datetime) else None,
        charges=writes.charges,
        childrens_cost=writes.childrens_cost,
        agent=writes.agent_id,
        shard=session.id % ledger.SHARDS,
        session_id=session.id,
        seen_revision=session.revision,
        lease=timedelta(seconds=lease_seconds) if writes.renews_lease and session.worker else None,
        delay=timedelta(seconds=writes.delay_seconds),
        **dict(zip(_MUTABLE_COLUMNS, _mutable_values(session), strict=True)),
        **_row_parameters(rows),
    )
    session.revision += 1
    return written is not None


async def add_rows(tx: Transaction, session: Session, writes: PendingWrites) -> None:
    """Store the rows of an imported history ahead of its commit, in a transaction that created or locked the session.

    The session's own row is not updated, since every version of it would slow the checks of the later rows' keys.
    """
    rows = _rows(session, writes)
    await tx.all(_build_add_query(tuple(rows)), session_id=session.id, **_row_parameters(rows))


def _rows(session: Session, writes: PendingWrites) -> dict[Table, list[Any]]:
    rows: dict[Table, list[Any]] = {
        sends: [_send_row(send) for send in writes.sends.values()],
        tool_calls: list(writes.calls.values()),
        messages: writes.messages,
        files: writes.files,
        rounds: [_round_row(record) for record in writes.rounds],
        projections: list(writes.projections.values()),
        folds: writes.folds,
        working_sets: [{"body": writes.working_set}] if writes.working_set else [],
        prompt_texts: [{"hash": hash_, "text": text} for hash_, text in writes.prompt_texts.items()],
        hook_events: writes.hook_events,
        title_requests: [_title_request_row(session, writes.title_request)] if writes.title_request else [],
        events: [stored_events.as_row(event) for event in writes.events],
    }
    return {table: listed for table, listed in rows.items() if listed}


def _row_parameters(rows: dict[Table, list[Any]]) -> dict[str, Any]:
    parameters = {f"new_{table.name}": listed for table, listed in rows.items() if table is not files}
    return parameters | stored_files.as_arrays(rows[files]) if files in rows else parameters


@cache
def _build_add_query(tables: tuple[Table, ...]) -> Query:
    head = select(sessions.c.id.label("session_id"), sessions.c.tenant_id).where(of_id).cte("head")
    return Query(_with_inserts(head, tables))


def _with_inserts(head: CTE, tables: tuple[Table, ...]) -> Select[Any]:
    statement = select(head.c.session_id)
    for table in tables:
        new = stored_files.rows_from_arrays() if table is files else _rows_from_json(table)
        values = [(head if column.name in head.c else new).c[column.name] for column in table.c]
        write = insert(table).from_select(table.c.keys(), select(*values).select_from(head.join(new, true())))
        if table in _UPDATED_IN_PLACE:
            changed = {column.name: write.excluded[column.name] for column in table.c if not column.primary_key}
            write = write.on_conflict_do_update(constraint=table.primary_key, set_=changed)
        statement = statement.add_cte(write.cte(f"write_{table.name}"))
    return statement


@cache
def _build_commit_query(
    tables: tuple[Table, ...],
    cancels_timers: bool,
    has_cost: bool,
    has_signals: bool,
    has_webhook_events: bool,
    reveals_files: bool,
    has_feed_entries: bool,
) -> Query:
    """Build the commit statement for one combination of tables.

    Every write selects from `head`, the update of the session's row, so nothing is written if that matches no row.
    """
    given = {name: bindparam(name, type_=sessions.c[name].type) for name in _MUTABLE_COLUMNS}
    lease, clock = bindparam("lease", type_=Interval), func.statement_timestamp()
    due_at = case(
        (lease.is_not(None), clock + lease),
        (given["worker"].is_not(None), sessions.c.due_at),
        (
            bindparam("has_work", type_=Boolean),
            func.least(sessions.c.due_at, clock + bindparam("delay", type_=Interval)),
        ),
        else_=bindparam("wake_at", type_=Time),
    )
    head = (
        update(sessions)
        .where(of_id, sessions.c.revision == bindparam("seen_revision"))
        .values(**given, revision=sessions.c.revision + 1, due_at=due_at)
        .returning(sessions.c.id.label("session_id"), sessions.c.tenant_id)
        .cte("head")
    )
    statement = _with_inserts(head, tables)
    if cancels_timers:
        to_cancel = timers.c.session_id == bindparam("session_id"), timers.c.cancel_on_user_input, exists(head.select())
        statement = statement.add_cte(timers.delete().where(*to_cancel).cte("cancel_timers"))
    if has_cost:
        statement = statement.add_cte(*ledger.commit_ctes(head))
    if has_signals:
        statement = statement.add_cte(*signals.commit_ctes(head))
    if has_webhook_events:
        statement = statement.add_cte(webhook_outbox.commit_cte(head))
    if reveals_files:
        statement = statement.add_cte(stored_files.reveal_cte(head))
    if has_feed_entries:
        statement = statement.add_cte(user_events.commit_cte(head))
    return Query(statement, outwaits_standby=True)


def _send_row(send: Send) -> Any:
    row = dict(zip(_SEND_COLUMNS, _send_values(send), strict=True))
    return row | {
        "options": {} if send.options == _NO_OPTIONS else _dump_options(send.options, exclude_defaults=True),
        "marks": {} if send.marks == _NO_MARKS else _dump_marks(send.marks, exclude_defaults=True),
    }


def _title_request_row(session: Session, send_index: int) -> Any:
    return {"send_index": send_index, "pool": session.pool, "attempts": 0, "due_at": now()}


def _round_row(record: Round) -> Any:
    """Convert a round to a row. Defaults are left out to save space, since every model call has a row."""
    return _dump_round(record, mode="json", exclude_defaults=True) | {"created_at": record.created_at}


def _rows_from_json(table: Table) -> TableValuedAlias:
    row_type: ColumnElement[Any] = literal_column(f"NULL::{table.fullname}")
    rows = func.json_populate_recordset(row_type, bindparam(f"new_{table.name}", type_=JSON))
    return rows.table_valued(*table.c.keys())
