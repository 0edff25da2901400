"""Queries for the messages in a session's log."""

from dataclasses import replace
from typing import Any

from sqlalchemy import (
    ARRAY,
    BigInteger,
    ColumnElement,
    Integer,
    Select,
    and_,
    any_,
    asc,
    bindparam,
    desc,
    func,
    literal,
    literal_column,
    select,
    true,
    union_all,
)

from everloop.domain.message import Message, ToolCall
from everloop.domain.page import Page, Paging
from everloop.domain.task_result import is_public_result
from everloop.store.database import Executor
from everloop.store.paging import cursor_position, fetch_page
from everloop.store.query import Query, RowReader
from everloop.store.sends import not_quiet, not_superseded
from everloop.store.sizes import full_size
from everloop.store.tables import messages, sends

read_message = RowReader(Message)

_MESSAGES = select(messages, sends.c.superseded_at.is_not(None).label("superseded"), sends.c.quiet).join(
    sends, and_(sends.c.session_id == messages.c.session_id, sends.c.index == messages.c.send_index)
)
_of_session = messages.c.session_id == bindparam("session")
_RANGE = select(messages).where(_of_session, messages.c.seq > bindparam("after"), messages.c.seq <= bindparam("until"))
_BETWEEN = Query(_RANGE.order_by(messages.c.seq))
_spans = select(*sends.c["first_seq", "last_seq"]).where(sends.c.session_id == bindparam("session"))
# Messages are found through their sends, so that the cost does not grow with the session's length or its silent sends.
_in_conversation = union_all(
    _spans.where(
        not_quiet,
        sends.c.first_seq > bindparam("after"),
        sends.c.first_seq <= bindparam("until"),
        not_superseded | (sends.c.superseded_at >= bindparam("as_of")),
    ),
    _spans.where(sends.c.quiet, sends.c.index == bindparam("running")),
).subquery()
# The order keeps Postgres from flattening this into a join, which might read the whole range.
_of_span = (
    _RANGE.where(messages.c.seq.between(*_in_conversation.c))
    .order_by(messages.c.seq)
    .correlate(_in_conversation)
    .lateral()
)
_CONVERSATION = Query(select(_of_span).select_from(_in_conversation.join(_of_span, true())).order_by(_of_span.c.seq))
_BY_SEQS = Query(_MESSAGES.where(_of_session, messages.c.seq == any_(bindparam("seqs", type_=ARRAY(Integer)))))
_RESULTS = Query(
    select(messages)
    .where(messages.c.session_id == any_(bindparam("sessions", type_=ARRAY(BigInteger))), messages.c.role == "tool")
    .order_by(messages.c.is_error, messages.c.seq)
)
_first_call = messages.c.tool_calls.op("->")(literal_column("0"))
_CALLS = Query(
    select(
        messages.c.session_id,
        *(_first_call.op("->")(literal_column(f"'{key}'")) for key in ("name", "public", "private")),
    )
    .where(
        messages.c.session_id == any_(bindparam("sessions", type_=ARRAY(BigInteger))), messages.c.role == "assistant"
    )
    .where(messages.c.tool_calls.is_not(None))
)
_SIZES = Query(
    select(messages.c.seq, full_size(messages.c)).where(
        _of_session, messages.c.seq == any_(bindparam("seqs", type_=ARRAY(Integer)))
    )
)


async def sizes(db: Executor, session_id: int, seqs: list[int]) -> dict[int, int]:
    """Return the size in bytes of each of these messages, by its `seq`."""
    return {row[0]: row[1] for row in await db.all(_SIZES, session=session_id, seqs=seqs)}


async def between(db: Executor, session_id: int, after: int, until: int) -> list[Message]:
    """Return the messages with `after < seq <= until`, including superseded ones."""
    return [read_message(row) for row in await db.all(_BETWEEN, session=session_id, after=after, until=until)]


async def conversation(
    db: Executor, session_id: int, after: int, until: int, running: int, as_of: int
) -> list[Message]:
    """Return the messages with `after < seq <= until` for a prompt of the send `running`. `after` must end a send.

    Other quiet sends are left out, and so are those that were superseded when the log ended at the `seq` of `as_of`.
    """
    rows = await db.all(_CONVERSATION, session=session_id, after=after, until=until, running=running, as_of=as_of)
    return [read_message(row) for row in rows]


async def by_seqs(db: Executor, session_id: int, seqs: list[int]) -> list[Message]:
    """Return the messages with the given `seq` values, in no particular order."""
    return [read_message(row) for row in await db.all(_BY_SEQS, session=session_id, seqs=seqs)]


async def calls_of_tasks(db: Executor, task_ids: list[int]) -> dict[int, ToolCall]:
    """Return the call of each of these tasks, by its id. The arguments, which may be large, are left out."""
    rows = await db.all(_CALLS, sessions=task_ids) if task_ids else []
    return {
        id_: ToolCall(name, "{}", public=bool(public), private=bool(private)) for id_, name, public, private in rows
    }


async def results_of_tasks(db: Executor, task_ids: list[int]) -> dict[int, Message]:
    """Return the result of each of these tasks, by its id.

    Of several results, that is the last error if any failed. It is public only if all of them are.
    """
    rows = await db.all(_RESULTS, sessions=task_ids) if task_ids else []
    results = [(row["session_id"], read_message(row)) for row in rows]
    hidden = {id_ for id_, result in results if not is_public_result(result)}
    return {id_: replace(result, public=id_ not in hidden) for id_, result in results}


async def next_in_conversation(db: Executor, session_id: int, after: int, limit: int) -> list[int]:
    """Return the `seq` of up to `limit` messages after `after`, leaving out superseded and quiet sends."""
    return [row[0] for row in await db.all(Query(_next_seqs(session_id, literal(after), True, False, True, limit)))]


async def page(
    db: Executor,
    session_id: int,
    seqs: range,
    paging: Paging,
    *,
    with_superseded: bool = False,
    with_quiet: bool = False,
    with_events: bool = False,
) -> Page[Message]:
    """Return a page of the messages whose `seq` is in `seqs`. `with_events` includes the inputs of events."""
    listed = _MESSAGES.where(messages.c.session_id == session_id, messages.c.seq.between(seqs.start, seqs.stop - 1))
    if not with_superseded:
        listed = listed.where(not_superseded)
    if not with_events:
        listed = listed.where(messages.c.source != "event")
    if not with_quiet:
        ascending, position = paging.order != "desc", cursor_position(paging, messages.c.seq)
        past = func.greatest(position, seqs.start - 1) if ascending else func.least(position, seqs.stop)
        wanted = _next_seqs(session_id, past, ascending, with_superseded, with_events, paging.limit + 1)
        listed = listed.where(messages.c.seq == any_(func.array(wanted.correlate(None).scalar_subquery())))
    return await fetch_page(db, listed, [messages.c.seq], paging, read_message)


def _next_seqs(
    session_id: int, past: ColumnElement[int], ascending: bool, with_superseded: bool, with_events: bool, limit: int
) -> Select[Any]:
    """Select the `seq` of the messages that follow or precede `past`, without reading any row of a quiet send."""
    direction, of_session = asc if ascending else desc, (sends.c.session_id == session_id, not_quiet)
    spans = select(*sends.c["first_seq", "last_seq"]).where(*of_session, sends.c.last_seq >= sends.c.first_seq)
    if ascending:
        begun = select(func.max(sends.c.first_seq)).where(*of_session, sends.c.first_seq <= past).correlate(None)
        spans = spans.where(sends.c.first_seq >= func.coalesce(begun.scalar_subquery(), 0))
    else:
        spans = spans.where(sends.c.first_seq < past)
    spans = spans.where(true() if with_superseded else not_superseded)
    if not with_events:
        # An event that failed before any reply has no message to list, and must not take the place of a send that has.
        spans = spans.where((sends.c.source != "event") | (sends.c.last_seq > sends.c.first_seq))
    # The first of these sends may have no message left.
    span = spans.order_by(direction(sends.c.first_seq)).limit(limit + 1).correlate(None).subquery()
    log = messages.alias("log")
    of_span = (
        select(log.c.seq)
        .where(log.c.session_id == session_id, log.c.seq.between(*span.c))
        .where(log.c.seq > past if ascending else log.c.seq < past)
        .where(true() if with_events else log.c.source != "event")
        .order_by(direction(log.c.seq))
        .limit(limit)
        .correlate(span)
        .lateral()
    )
    joined = select(of_span.c.seq).select_from(span.join(of_span, true()))
    return joined.order_by(direction(span.c.first_seq), direction(of_span.c.seq)).limit(limit)
