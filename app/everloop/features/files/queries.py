"""The queries that sign and check links to files."""

from sqlalchemy import bindparam, select, union_all

from everloop.store.database import Executor
from everloop.store.query import Query
from everloop.store.tables import keys, tokens
from everloop.store.tables import link_key as link_key_table

_KEY = Query(select(link_key_table.c.key))
_UNREVOKED = Query(
    union_all(
        select(keys.c.id).where(keys.c.id == bindparam("issuer"), keys.c.revoked_at.is_(None)),
        select(tokens.c.hash)
        .outerjoin(keys, keys.c.id == tokens.c.key_id)
        .where(tokens.c.hash == bindparam("issuer"), keys.c.revoked_at.is_(None)),
    )
)


async def link_key(db: Executor) -> bytes:
    [(key,)] = await db.all(_KEY)
    return str(key).encode()


async def is_unrevoked(db: Executor, issuer: str) -> bool:
    """Return whether a key's id or a token's hash names one that was not revoked. A token may have expired."""
    return await db.first(_UNREVOKED, issuer=issuer) is not None
