"""The query with which a process looks after the shells that it hosts."""

from sqlalchemy import ARRAY, BigInteger, any_, bindparam, select

from everloop.store.database import Executor
from everloop.store.query import Query
from everloop.store.tables import sessions

_CURRENT_SENDS = Query(
    select(sessions.c.id, sessions.c.current_send).where(
        sessions.c.id == any_(bindparam("ids", type_=ARRAY(BigInteger)))
    )
)


async def has_send(db: Executor, session_ids: list[int]) -> dict[int, bool]:
    """Return, for each of these sessions that exists, whether a send of it is running or waiting."""
    return {row["id"]: row["current_send"] is not None for row in await db.all(_CURRENT_SENDS, ids=session_ids)}
