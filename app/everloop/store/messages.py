"""Queries for the messages in a session's log."""

from sqlalchemy import ARRAY, BigInteger, Integer, and_, any_, bindparam, select

from everloop.domain.fields import MAX_INDEX
from everloop.domain.message import Message
from everloop.domain.page import Page, Paging
from everloop.domain.response_size import PAGE_BYTES
from everloop.store.database import Executor
from everloop.store.paging import fetch_page
from everloop.store.query import Query, RowReader
from everloop.store.sizes import fitting, full_size, size_within
from everloop.store.tables import messages, sends

read_message = RowReader(Message)

_MESSAGES = select(messages, sends.c.superseded_at.is_not(None).label("superseded")).join(
    sends, and_(sends.c.session_id == messages.c.session_id, sends.c.index == messages.c.send_index)
)
_of_session = messages.c.session_id == bindparam("session")
_RANGE = select(messages).where(_of_session, messages.c.seq > bindparam("after"), messages.c.seq <= bindparam("until"))
_BETWEEN = Query(_RANGE.order_by(messages.c.seq))
# The bounds on `first_seq` keep this query's cost from growing with the session's length.
_SUPERSEDED = select(sends.c.index).where(
    sends.c.session_id == bindparam("session"),
    sends.c.first_seq > bindparam("after"),
    sends.c.first_seq <= bindparam("until"),
    sends.c.superseded_at < bindparam("as_of"),
)
_CONVERSATION = Query(_RANGE.where(messages.c.send_index.not_in(_SUPERSEDED)).order_by(messages.c.seq))
_BY_SEQS = Query(_MESSAGES.where(_of_session, messages.c.seq == any_(bindparam("seqs", type_=ARRAY(Integer)))))
_RESULTS = Query(
    select(messages)
    .where(messages.c.session_id == any_(bindparam("sessions", type_=ARRAY(BigInteger))), messages.c.role == "tool")
    .order_by(messages.c.is_error, messages.c.seq)
)
_SIZES = Query(
    select(messages.c.seq, full_size(messages.c)).where(
        _of_session, messages.c.seq == any_(bindparam("seqs", type_=ARRAY(Integer)))
    )
)
_MEASURED_RANGE = Query(
    _RANGE.with_only_columns(
        messages.c.seq, size_within(PAGE_BYTES, lambda measure: measure(messages.c), [messages.c.seq])
    ).order_by(messages.c.seq)
)


async def sizes(db: Executor, session_id: int, seqs: list[int]) -> dict[int, int]:
    """Return the size in bytes of each of these messages, by its `seq`."""
    return {row[0]: row[1] for row in await db.all(_SIZES, session=session_id, seqs=seqs)}


async def end_of_page(db: Executor, session_id: int, after: int, until: int) -> tuple[int, int]:
    """Return the `seq`, at most `until`, up to which the messages after `after` fit in a page, and their size."""
    rows = await db.all(_MEASURED_RANGE, session=session_id, after=after, until=until)
    count, size = fitting([row[1] for row in rows], PAGE_BYTES)
    return until if count == len(rows) else rows[count - 1][0], size


async def between(db: Executor, session_id: int, after: int, until: int) -> list[Message]:
    """Return the messages with `after < seq <= until`, including superseded ones."""
    return [read_message(row) for row in await db.all(_BETWEEN, session=session_id, after=after, until=until)]


async def conversation(db: Executor, session_id: int, after: int, until: int, as_of: int = MAX_INDEX) -> list[Message]:
    """Return the messages with `after < seq <= until`, leaving out superseded sends. `after` must end a send.

    With `as_of`, a send is left out only if it was already superseded when the log ended at that `seq`.
    """
    rows = await db.all(_CONVERSATION, session=session_id, after=after, until=until, as_of=as_of)
    return [read_message(row) for row in rows]


async def by_seqs(db: Executor, session_id: int, seqs: list[int]) -> list[Message]:
    """Return the messages with the given `seq` values, in no particular order."""
    return [read_message(row) for row in await db.all(_BY_SEQS, session=session_id, seqs=seqs)]


async def results_of_tasks(db: Executor, task_ids: list[int]) -> dict[int, Message]:
    """Return the result of each of these tasks, by its id. Of several results, that is the last error if any failed."""
    rows = await db.all(_RESULTS, sessions=task_ids) if task_ids else []
    return {row["session_id"]: read_message(row) for row in rows}


async def page(db: Executor, session_id: int, last_seq: int, with_superseded: bool, paging: Paging) -> Page[Message]:
    listed = _MESSAGES.where(messages.c.session_id == session_id, messages.c.seq <= last_seq)
    if not with_superseded:
        listed = listed.where(sends.c.superseded_at.is_(None))
    return await fetch_page(db, listed, [messages.c.seq], paging, read_message)
