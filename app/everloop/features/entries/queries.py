"""The query that erases a user's entries. The loop also reads and writes entries, so the rest is in the store."""

from sqlalchemy import bindparam, select

from everloop.store.database import Executor
from everloop.store.query import Query
from everloop.store.tables import entries

_of_user = entries.c.tenant_id == bindparam("tenant"), entries.c.scope == "user", entries.c.owner == bindparam("user")
_ANY_OF_USER = Query(select(entries.c.id).where(*_of_user).limit(1))
_DELETE_OF_USER = Query(entries.delete().where(*_of_user))


async def delete_of_user(db: Executor, tenant_id: str, user_id: str) -> None:
    # An edit replaces an entry's row, and a deletion that waited for the edit does not see the new row.
    while await db.first(_ANY_OF_USER, tenant=tenant_id, user=user_id):
        await db.all(_DELETE_OF_USER, tenant=tenant_id, user=user_id)
