"""The query for the key that signs links to files."""

from sqlalchemy import select

from everloop.store.database import Executor
from everloop.store.query import Query
from everloop.store.tables import link_key as link_key_table

_KEY = Query(select(link_key_table.c.key))


async def link_key(db: Executor) -> bytes:
    [(key,)] = await db.all(_KEY)
    return str(key).encode()
