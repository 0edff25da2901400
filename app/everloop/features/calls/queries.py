"""The query for one tool call, with the outcome in its result's message."""

from sqlalchemy import and_, bindparam, select

from everloop.domain.call import Call
from everloop.domain.message import Message
from everloop.store.database import Executor
from everloop.store.messages import read_message
from everloop.store.query import Query, RowReader
from everloop.store.tables import messages, sends, tool_calls

_read_call = RowReader(Call)

_CALL = Query(
    select(tool_calls).where(tool_calls.c.session_id == bindparam("session"), tool_calls.c.id == bindparam("id"))
)
# The bound on `first_seq` keeps the search from reading the sends before the call's own.
_RESULT = Query(
    select(messages)
    .join(sends, and_(sends.c.session_id == messages.c.session_id, sends.c.first_seq <= messages.c.seq))
    .where(
        sends.c.session_id == bindparam("session"),
        sends.c.index == bindparam("send_index"),
        messages.c.tool_call_id == bindparam("id"),
    )
    .order_by(messages.c.seq)
    .limit(1)
)


async def call(db: Executor, session_id: int, call_id: str) -> Call | None:
    row = await db.first(_CALL, session=session_id, id=call_id)
    return _read_call(row) if row else None


async def result(db: Executor, session_id: int, done: Call) -> Message | None:
    row = await db.first(_RESULT, session=session_id, send_index=done.send_index, id=done.id)
    return read_message(row) if row else None
