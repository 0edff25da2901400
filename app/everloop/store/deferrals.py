"""Queries for the tasks that have taken over the calls of deferred sends. `domain.deferral` explains them."""

from sqlalchemy import ARRAY, JSON, BigInteger, Text, any_, bindparam, cast, func, literal_column, select, update
from sqlalchemy.dialects.postgresql import JSONB

from everloop.domain.call import Call
from everloop.domain.send import Send
from everloop.domain.session import Session
from everloop.store import sessions as stored_sessions
from everloop.store.children import in_background, is_deferred, made_by_call, made_by_send
from everloop.store.database import Executor, Transaction
from everloop.store.query import Query, RowReader
from everloop.store.sends import SENDS, read_send
from everloop.store.sessions import read_session
from everloop.store.tables import sends, sessions, signals, tool_calls

_read_call = RowReader(Call)
_parent, _task = bindparam("parent", type_=BigInteger), bindparam("task", type_=BigInteger)
_ids = any_(bindparam("ids", type_=ARRAY(BigInteger)))
_metadata = sends.c.options.op("->")(literal_column("'metadata'"))

_WAITING = Query(
    select(sessions.c.id, _metadata.op("->>", return_type=Text)(literal_column("'timer_id'")))
    .join(sends, (sends.c.session_id == sessions.c.id) & (sends.c.index == sessions.c.current_send))
    .where(sessions.c.root_id == _parent, sessions.c.status == literal_column("'waiting'"), is_deferred)
    .order_by(sessions.c.id.desc())
)
_OF_SEND = Query(
    select(sessions).where(sessions.c.parent_id == _parent, made_by_send == bindparam("send"), is_deferred).limit(1)
)
_has_call = sessions.c.root_id == _parent, tool_calls.c.id == bindparam("call")
_HOLDER = Query(select(sessions).join(tool_calls).where(*_has_call).limit(1))
_CALL = Query(select(tool_calls).join(sessions).where(*_has_call, is_deferred))
_REPORT = Query(
    SENDS.where(
        sends.c.session_id == _parent,
        sends.c.index > bindparam("after"),
        sends.c.source == "task",
        _metadata.op("->>", return_type=Text)(literal_column("'task_id'")) == bindparam("public"),
    )
    .order_by(sends.c.index.desc())
    .limit(1)
)

# Only a root defers its sends, so the task comes second among the ancestors.
_below_task = func.jsonb_insert(
    cast(sessions.c.lineage, JSONB), literal_column("'{ancestors,1}'"), func.to_jsonb(cast(bindparam("public"), Text))
)
_of_tasks_send = func.jsonb_set(_below_task, literal_column("'{send_index}'"), literal_column("'1'"))
# Incrementing the revision makes each session's owner reload it.
_reloaded = update(sessions).values(revision=sessions.c.revision + 1).returning(sessions.c.id)
_MOVE_CHILDREN = Query(
    _reloaded.where(
        sessions.c.parent_id == _parent,
        made_by_send == bindparam("send"),
        made_by_call == any_(bindparam("calls", type_=ARRAY(Text))),
        ~in_background,
    ).values(parent_id=_task, lineage=cast(_of_tasks_send, JSON))
)
_MOVE_LEVEL = Query(_reloaded.where(sessions.c.parent_id == _ids).values(lineage=cast(_below_task, JSON)))
_sender = cast(signals.c.report.op("->>", return_type=Text)(literal_column("'child_key'")), BigInteger)
_FORWARD_REPORTS = Query(update(signals).where(signals.c.target == _parent, _sender == _ids).values(target=_task))


async def waiting_tasks(db: Executor, parent: Session) -> dict[int, str | None]:
    """Return the ids of such tasks that wait for an answer, newest first, each with that of the timer behind it."""
    return {row[0]: row[1] for row in await db.all(_WAITING, parent=parent.id)} if parent.has_children else {}


async def task_above(db: Executor, session: Session) -> Session | None:
    """Return the session or its ancestor, if one of them has taken over the calls of a deferred send."""
    if not (session.parent_id and session.lineage):
        return None
    ancestors = session.lineage.ancestors
    top = await stored_sessions.find(db, session.tenant_id, ancestors[1]) if ancestors[1:] else session
    return top if top and top.parent_id == session.root_id and top.lineage and top.lineage.deferred else None


async def task_of_send(db: Executor, parent: Session, send: Send) -> Session | None:
    """Return the task that took over this send's calls, or None if the send was not deferred or the task is gone."""
    row = await db.first(_OF_SEND, parent=parent.id, send=send.index) if send.stop_reason == "deferred" else None
    return read_session(row) if row else None


async def task_with_call(db: Executor, parent: Session, call_id: str) -> Session | None:
    """Return the task that took over this call from `parent`, or took over the child that made it."""
    row = await db.first(_HOLDER, parent=parent.id, call=call_id) if parent.has_children else None
    return await task_above(db, read_session(row)) if row else None


async def call(db: Executor, parent: Session, call_id: str) -> tuple[int, Call] | None:
    """Return one of the parent's calls as it is in the task that took it over, after that task's id."""
    row = await db.first(_CALL, parent=parent.id, call=call_id)
    return (row["session_id"], _read_call(row)) if row else None


async def report(db: Executor, task: Session) -> Send | None:
    """Return the wake-up that tells the task's parent how it ended, if there is one yet."""
    assert task.lineage
    row = await db.first(_REPORT, parent=task.parent_id, after=task.lineage.send_index, public=task.public_id)
    return read_send(row) if row else None


async def move_children(tx: Transaction, parent: Session, send_index: int, call_ids: list[str], task: Session) -> None:
    """Make the children that these calls wait for the task's own, with the reports that they have already sent."""
    moved = await tx.all(
        _MOVE_CHILDREN, parent=parent.id, send=send_index, calls=call_ids, task=task.id, public=task.public_id
    )
    await tx.all(_FORWARD_REPORTS, parent=parent.id, ids=[row["id"] for row in moved], task=task.id)
    # Each level is locked before the next is read, so a child that is being created just now is not missed.
    while moved:
        moved = await tx.all(_MOVE_LEVEL, ids=[row["id"] for row in moved], public=task.public_id)
