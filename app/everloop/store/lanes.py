"""The lanes of `domain.priority`, in SQL."""

from sqlalchemy import BigInteger, Boolean, Text, bindparam, cast, func, literal_column, select, update

from everloop.store.database import Transaction
from everloop.store.query import Query
from everloop.store.tables import sessions

IS_LIVE = func.json_array_length(sessions.c.awaited_sends) > literal_column("0")
"""The condition that a session's work is in the live lane. The index of due sessions has the same expression."""

_is_waited_for = (
    sessions.c.status != literal_column("'idle'"),
    cast(sessions.c.lineage.op("->>", return_type=Text)(literal_column("'background'")), Boolean).is_not(True),
)
_children = (
    select(sessions.c.id)
    .where(sessions.c.parent_id == bindparam("parent", type_=BigInteger), *_is_waited_for)
    .cte("descendants", recursive=True)
)
_descendants = _children.union_all(select(sessions.c.id).where(sessions.c.parent_id == _children.c.id, *_is_waited_for))
# An ancestor is older than its descendants, so this takes the locks in the same order as every other transaction.
_locked = (
    select(sessions.c.id)
    .where(sessions.c.id.in_(select(_descendants.c.id)), ~IS_LIVE, *_is_waited_for)
    .order_by(sessions.c.id)
    .with_for_update(key_share=True)
    .cte("locked")
)
_PROMOTE_DESCENDANTS = Query(
    update(sessions)
    .where(sessions.c.id == _locked.c.id)
    .values(
        awaited_sends=func.json_build_array(func.coalesce(sessions.c.current_send, sessions.c.last_send)),
        revision=sessions.c.revision + 1,
    )
)


async def promote_descendants(tx: Transaction, session_id: int) -> None:
    """Move the children that a locked session waits for, and those that they wait for, to the live lane."""
    await tx.all(_PROMOTE_DESCENDANTS, parent=session_id)
