"""Queries for sends, and for the pending calls of a tenant's sends."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from typing import Any

from sqlalchemy import (
    ARRAY,
    BigInteger,
    ColumnElement,
    Integer,
    Text,
    all_,
    any_,
    bindparam,
    case,
    cast,
    exists,
    func,
    literal_column,
    select,
    true,
    tuple_,
    union,
    update,
)

from everloop.domain import unread
from everloop.domain.call import PendingInSession, PendingKind
from everloop.domain.caller import DEFAULT_TENANT
from everloop.domain.errors import RETRYABLE_CODES
from everloop.domain.page import Page, Paging
from everloop.domain.send import WAKE_UP_SOURCES, Send, SendFilter, TenantSend
from everloop.domain.session import Session
from everloop.store.database import Executor, Transaction
from everloop.store.paging import fetch_page, from_cursor
from everloop.store.query import Query, RowReader
from everloop.store.sizes import SizeOfRow, last_not_quiet
from everloop.store.tables import messages, sends, sessions, tenants, tool_calls

read_send, _read_tenant_send = RowReader(Send), RowReader(TenantSend)

_output = select(messages.c.text).where(
    messages.c.session_id == sends.c.session_id, messages.c.seq == sends.c.output_seq
)
SENDS = select(
    sends,
    sessions.c.public_id.label("public_session_id"),
    func.coalesce(_output.scalar_subquery(), "").label("output_text"),
).join_from(sends, sessions)
"""The base query for sends. It adds the session's public id and the output text."""

not_superseded = sends.c.superseded_at.is_(None)
"""The condition that a send has not been superseded by an edit."""
not_quiet = ~sends.c.quiet
"""The condition that a send is no wake-up that has said and done nothing. The index on `first_seq` needs it."""
_of_session = sends.c.session_id == bindparam("session")


def _has_status(status: str) -> ColumnElement[bool]:
    """Compare the status with a literal, because Postgres cannot match a partial index to a parameter."""
    return sends.c.status == literal_column(f"'{status}'")


_is_wake_up = sends.c.source.in_([literal_column(f"'{source}'") for source in WAKE_UP_SOURCES])
_QUEUE = SENDS.where(_of_session, _has_status("queued")).order_by(
    sends.c.urgent.desc(), _is_wake_up, func.coalesce(sends.c.steered_after, sends.c.index), sends.c.index
)
_GET = Query(SENDS.where(_of_session, sends.c.index == bindparam("index")))
_QUEUED = Query(_QUEUE)
_NEXT = Query(_QUEUE.limit(1))
_QUEUED_STEER = Query(
    select(sends.c.index).where(_of_session, _has_status("queued"), sends.c.steered_after.is_not(None)).limit(1)
)
_LAST = Query(
    SENDS.where(sessions.c.id == any_(bindparam("ids", type_=ARRAY(BigInteger))), sends.c.index == sessions.c.last_send)
)
_LAST_NOT_QUIET = Query(
    SENDS.where(sessions.c.id == any_(bindparam("ids", type_=ARRAY(BigInteger))), sends.c.index == last_not_quiet())
)
_LAST_STARTED = Query(
    SENDS.where(_of_session, not_quiet, sends.c.first_seq.is_not(None))
    # A send with no messages shares its `first_seq` with the next, which may be an imported one with an older time.
    .order_by(sends.c.first_seq.desc(), sends.c.last_seq.desc(), sends.c.started_at.desc())
    .limit(1)
)
_END_OF_SILENCE = Query(
    select(func.max(sends.c.settled_event)).where(
        _of_session, sends.c.silent, sends.c.silent_after == bindparam("after")
    )
)
_CURRENT = Query(
    SENDS.where(
        sessions.c.id == any_(bindparam("ids", type_=ARRAY(BigInteger))), sends.c.index == sessions.c.current_send
    )
)
_COUNT_QUEUED_EVENTS = Query(select(func.count()).where(_of_session, _has_status("queued"), sends.c.source == "event"))
_from_user = _of_session, sends.c.source == "user", not_quiet
_LAST_FROM_USER = Query(
    SENDS.where(*_from_user, sends.c.first_seq.is_not(None)).order_by(sends.c.first_seq.desc()).limit(1)
)
# Sends that have both started are compared by their places in the log, since an interrupt overtakes the queue.
_is_later = func.coalesce(
    sends.c.first_seq > bindparam("first_seq", type_=Integer),
    (sends.c.index > bindparam("index")) & (sends.c.first_seq.is_not(None) | ~_has_status("aborted")),
)
_LATER_FROM_USER = Query(select(sends.c.index).where(*_from_user, _is_later).limit(1))
_was_steered = exists().where(
    messages.c.session_id == sends.c.session_id,
    messages.c.seq.between(sends.c.first_seq, sends.c.last_seq),
    messages.c.source == "user",
)
_SUPERSEDE = Query(
    update(sends)
    .where(_of_session, sends.c.index > bindparam("after"), ~_has_status("queued"), not_superseded, not_quiet)
    .where(~_is_wake_up | _was_steered)
    .values(superseded_at=bindparam("at"))
    .returning(*sends.c["index", "first_seq", "ending"])
)
_REPLIES_AFTER = Query(
    select(*sends.c["index", "reply_event"]).where(
        _of_session, sends.c.reply_event > bindparam("after"), not_superseded
    )
)


async def get(db: Executor, session_id: int, index: int) -> Send | None:
    row = await db.first(_GET, session=session_id, index=index)
    return read_send(row) if row else None


async def queued(db: Executor, session_id: int) -> list[Send]:
    """Return the session's queued sends, in the order that they will run."""
    return [read_send(row) for row in await db.all(_QUEUED, session=session_id)]


async def count_queued_events(db: Executor, session_id: int) -> int:
    return int((await db.all(_COUNT_QUEUED_EVENTS, session=session_id))[0][0])


async def next_queued(db: Executor, session_id: int) -> Send | None:
    row = await db.first(_NEXT, session=session_id)
    return read_send(row) if row else None


async def has_queued_steer(db: Executor, session_id: int) -> bool:
    """Return whether an input that came as a steer waits in the session's queue."""
    return await db.first(_QUEUED_STEER, session=session_id) is not None


async def last_from_user(db: Executor, session_id: int) -> Send | None:
    """Return the user's send that started last."""
    row = await db.first(_LAST_FROM_USER, session=session_id)
    return read_send(row) if row else None


async def has_later_from_user(db: Executor, session_id: int, send: Send) -> bool:
    """Return whether a user's send comes after this one, other than one that was dropped from the queue."""
    return await db.first(_LATER_FROM_USER, session=session_id, first_seq=send.first_seq, index=send.index) is not None


async def last_of(db: Executor, session_ids: Sequence[int], with_quiet: bool = True) -> dict[int, Send]:
    """Return the most recently accepted send of each session, by session id."""
    return await _by_session(db, _LAST if with_quiet else _LAST_NOT_QUIET, session_ids)


async def last_started(db: Executor, session_id: int) -> Send | None:
    """Return the send that started last, leaving out quiet ones."""
    row = await db.first(_LAST_STARTED, session=session_id)
    return read_send(row) if row else None


async def end_of_silence(db: Executor, session_id: int, silent: Send) -> int:
    """Return the number of the last event in the unbroken run of silent sends that this one is part of."""
    return int((await db.all(_END_OF_SILENCE, session=session_id, after=silent.silent_after))[0][0] or 0)


async def current_of(db: Executor, session_ids: Sequence[int]) -> dict[int, Send]:
    """Return the running or waiting send of each session that has one, by session id."""
    return await _by_session(db, _CURRENT, session_ids)


async def _by_session(db: Executor, query: Query, session_ids: Sequence[int]) -> dict[int, Send]:
    rows = await db.all(query, ids=session_ids) if session_ids else []
    return {row["session_id"]: read_send(row) for row in rows}


async def unread_replies(tx: Transaction, session: Session, changed: Iterable[Send]) -> dict[int, int]:
    """Return the `reply_event` of each unread send by its index. `changed` are the sends that are not committed yet."""
    rows = await tx.all(_REPLIES_AFTER, session=session.id, after=session.read_event) if session.unread else []
    return unread.unread_replies(session, {row["index"]: row["reply_event"] for row in rows}, changed)


async def supersede(tx: Transaction, session: Session, after: int) -> tuple[int | None, list[int]]:
    """Mark the sends after index `after` as superseded, so that prompts leave them out.

    Queued sends stay, and so do wake-ups that hold no message of the user. Return the `seq` of the first message that
    was superseded, if any was, and the indexes of the superseded sends that had been deferred.
    """
    rows = await tx.all(_SUPERSEDE, session=session.id, after=after, at=session.last_seq)
    first_seq = min((row["first_seq"] for row in rows if row["first_seq"]), default=None)
    return first_seq, [row["index"] for row in rows if row["ending"] == "deferred"]


async def session_page(
    db: Executor,
    session_id: int,
    with_superseded: bool,
    with_quiet: bool,
    paging: Paging,
    loaded_with: SizeOfRow | None = None,
) -> Page[Send]:
    listed = SENDS.where(sends.c.session_id == session_id, true() if with_quiet else not_quiet)
    if not with_superseded:
        listed = listed.where(not_superseded)
    return await fetch_page(db, listed, [sends.c.index], paging, read_send, loaded_with=loaded_with)


async def tenant_page(
    db: Executor, tenant_id: str, wanted: SendFilter, paging: Paging, among: Sequence[str] = ()
) -> Page[TenantSend]:
    """Return a page of the sends that match `wanted`, newest first, leaving out superseded ones.

    They are the tenant's, unless `wanted` asks for all tenants. If `among` lists statuses, only sends with one of those
    are returned. It cannot select `completed` sends.
    """
    keys, conditions = (
        sends.c["created_at", "session_id", "index"].values(),
        [not_superseded, *_filter_conditions(wanted)],
    )
    if among:
        # The first condition lets Postgres use the partial index of sends that are not completed.
        conditions += [~_has_status("completed"), sends.c.status == any_(bindparam("among", among, ARRAY(Text)))]
    if wanted.all_tenants:
        # Every index starts with the tenant, so the page is chosen from a page of each tenant, and not by a full sort.
        tenant = union(select(tenants.c.id), select(literal_column(f"'{DEFAULT_TENANT}'"))).subquery("tenant")
        of_one = select(*sends.primary_key).where(sends.c.tenant_id == tenant.c.id, *conditions).correlate(tenant)
        page = from_cursor(of_one, keys, paging, "desc").limit(paging.limit + 1).lateral("page")
        conditions = [tuple_(*sends.primary_key).in_(select(page).select_from(tenant.join(page, true())))]
    else:
        conditions.append(sends.c.tenant_id == tenant_id)
    return await fetch_page(db, SENDS.where(*conditions), keys, paging, _read_tenant_send, "desc")


def _filter_conditions(wanted: SendFilter) -> Iterator[ColumnElement[Any]]:
    code = sends.c.error.op("->>", return_type=Text)(literal_column("'code'"))
    yield sends.c.dismissed if wanted.dismissed else ~sends.c.dismissed
    if wanted.status:
        yield _has_status(wanted.status)
    if wanted.error_code:
        yield _has_status("failed") & (code == wanted.error_code)
    if wanted.retryable is not None:
        codes = bindparam("retryable", list(RETRYABLE_CODES), ARRAY(Text))
        yield _has_status("failed") & (code == any_(codes) if wanted.retryable else code != all_(codes))
    if wanted.agent is not None:
        yield sends.c.agent == wanted.agent
    if wanted.source:
        yield sends.c.source == literal_column(f"'{wanted.source}'")
    if wanted.since:
        yield sends.c.created_at >= wanted.since
    if wanted.until:
        yield sends.c.created_at < wanted.until
    if wanted.parked is not None:
        yield sends.c.parked.is_not(None) if wanted.parked else sends.c.parked.is_(None)
    if wanted.stalled_seconds is not None:
        yield sends.c.phase.is_distinct_from("children") & sends.c.phase.is_distinct_from("parked")
        yield _has_status("running") & (
            func.now() - sends.c.last_progress_at >= timedelta(seconds=wanted.stalled_seconds)
        )


_read_pending = RowReader(PendingInSession)


def _send_of_root() -> ColumnElement[int]:
    """Return an expression for the index of the root's send that started a descendant, or the child above it."""
    top = sessions.alias("top")
    ancestors = select(func.json_array_elements_text(sessions.c.lineage.op("->")(literal_column("'ancestors'"))))
    line = func.array_append(func.array(ancestors.correlate(sessions).scalar_subquery()), sessions.c.public_id)
    return (
        select(cast(top.c.lineage.op("->>", return_type=Text)(literal_column("'send_index'")), Integer))
        .where(top.c.tenant_id == sessions.c.tenant_id, top.c.public_id == any_(line))
        .where(top.c.parent_id == sessions.c.root_id)
        .correlate(sessions)
        .scalar_subquery()
    )


async def pending_page(
    db: Executor, tenant_id: str, kind: PendingKind | None, paging: Paging
) -> Page[PendingInSession]:
    """Return a page of the tenant's tool calls that wait for a person or a client, oldest first.

    A descendant's call is listed under its root session, and under the root's send that led to it.
    """
    calls, root = tool_calls.c, sessions.alias("root")
    send_index = case((root.c.id.is_(None), calls.send_index), else_=_send_of_root())
    listed = (
        select(
            *calls["kind", "name", "arguments", "ask", "private", "public", "created_at"],
            send_index.label("send_index"),
            calls.id.label("tool_call_id"),
        )
        .add_columns(func.coalesce(root.c.public_id, sessions.c.public_id).label("session_id"))
        .add_columns(case((root.c.id.is_not(None), sessions.c.public_id)).label("child_id"))
        .select_from(sends.join(sessions).join(tool_calls, calls.session_id == sends.c.session_id))
        .outerjoin(root, root.c.id == sessions.c.root_id)
        .where(sends.c.tenant_id == tenant_id, _has_status("waiting"), calls.state == literal_column("'pending'"))
    )
    if kind:
        listed = listed.where(calls.kind == kind)
    return await fetch_page(db, listed, [calls.created_at, calls.id], paging, _read_pending)
