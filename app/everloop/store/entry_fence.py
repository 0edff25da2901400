"""Keeps a tool from writing entries once another process has taken over its session."""

from sqlalchemy import bindparam, select

from everloop.store.database import Transaction
from everloop.store.query import Query
from everloop.store.tables import sessions

# A parent's id is lower than its child's, and a parent must be locked first.
_LOCK = Query(
    select(sessions.c.id, sessions.c.epoch)
    .where(sessions.c.id.in_([bindparam("acting_for"), bindparam("claimed")]))
    .order_by(sessions.c.id)
    .with_for_update(key_share=True)
)


async def hold_claim(tx: Transaction, acting_for: int, claimed: int, epoch: int) -> bool:
    """Return whether the session `claimed` still has this epoch, which it then keeps until the transaction ends.

    `acting_for` is the session whose entries are written. It is the parent, if `claimed` is a background task.
    """
    rows = await tx.all(_LOCK, acting_for=acting_for, claimed=claimed)
    return any((row["id"], row["epoch"]) == (claimed, epoch) for row in rows)
