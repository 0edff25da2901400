"""The queries for keys and tokens. Only their hashes are stored."""

from dataclasses import replace
from datetime import timedelta
from hashlib import sha256

from sqlalchemy import Interval, bindparam, func, select, update
from sqlalchemy.dialects.postgresql import insert

from everloop.domain.caller import Caller, EndUser
from everloop.domain.page import Page, Paging
from everloop.domain.tenant import Key
from everloop.store.database import Executor
from everloop.store.paging import fetch_page
from everloop.store.query import Query, RowReader
from everloop.store.tables import keys, tokens

_key = RowReader(Key)

_ADD_KEY = Query(insert(keys).values({n: bindparam(n) for n in ("id", "tenant_id", "name", "hash")}).returning(keys))
_FIND_KEY = Query(select(keys).where(keys.c.hash == bindparam("digest"), keys.c.revoked_at.is_(None)))
_KEY_WITH = Query(select(keys).where(keys.c.hash == bindparam("digest")))
_REVOKE = Query(
    update(keys)
    .where(keys.c.id == bindparam("key"))
    .values(revoked_at=func.coalesce(keys.c.revoked_at, func.now()))
    .returning(keys.c.id)
)
_ADD_TOKEN = Query(insert(tokens).values({column.name: bindparam(column.name) for column in tokens.c}))
_FIND_TOKEN = Query(
    select(tokens)
    .outerjoin(keys, keys.c.id == tokens.c.key_id)
    .where(tokens.c.hash == bindparam("digest"), keys.c.revoked_at.is_(None))
)
_DROP_TOKENS = Query(
    tokens.delete().where(tokens.c.tenant_id == bindparam("tenant"), tokens.c.user_id == bindparam("user"))
)
_EXPIRE = Query(tokens.delete().where(tokens.c.expires_at < func.now() - bindparam("kept_for", type_=Interval)))


def digest(secret: str) -> str:
    """Hash a key or a token. They are long and random, so a fast hash is enough."""
    return sha256(secret.encode()).hexdigest()


async def add_key(db: Executor, key_id: str, tenant_id: str, name: str | None, secret: str) -> Key:
    return _key((await db.all(_ADD_KEY, id=key_id, tenant_id=tenant_id, name=name, hash=digest(secret)))[0])


async def key_with(db: Executor, secret: str) -> Key:
    """Return the key that was issued with this secret, even if it is revoked."""
    return _key((await db.all(_KEY_WITH, digest=digest(secret)))[0])


async def find_key_holder(db: Executor, secret: str) -> Caller | None:
    """Return the caller that holds a key, or None if the key is unknown or revoked."""
    row = await db.first(_FIND_KEY, digest=digest(secret))
    return Caller(row["tenant_id"], row["id"], key_id=row["id"]) if row else None


async def revoke(db: Executor, key_id: str) -> bool:
    """Revoke a key. Return False if there is no such key."""
    return bool(await db.first(_REVOKE, key=key_id))


async def page(db: Executor, tenant_id: str | None, paging: Paging) -> Page[Key]:
    listed = select(keys).where(*([keys.c.tenant_id == tenant_id] if tenant_id else []))
    return await fetch_page(db, listed, [keys.c.created_at, keys.c.id], paging, _key)


async def add_token(db: Executor, issuer: Caller, user: EndUser, secret: str) -> None:
    terms = {name: getattr(user, name) for name in ("agents", "session_id", "read_only", "scopes", "expires_at")}
    await db.all(
        _ADD_TOKEN, hash=digest(secret), tenant_id=issuer.tenant_id, key_id=issuer.key_id, user_id=user.id, **terms
    )


async def find_token_holder(db: Executor, secret: str) -> Caller | None:
    """Return the caller that holds a token, even an expired one. Return None if the key that made it is revoked."""
    if not (row := await db.first(_FIND_TOKEN, digest=digest(secret))):
        return None
    user = EndUser(row["user_id"], tuple(row["agents"]), row["session_id"], row["read_only"], row["expires_at"])
    return Caller.of_user(row["tenant_id"], replace(user, token_hash=row["hash"], scopes=tuple(row["scopes"])))


async def drop_tokens(db: Executor, tenant_id: str, user_id: str) -> None:
    await db.all(_DROP_TOKENS, tenant=tenant_id, user=user_id)


async def expire_tokens(db: Executor, kept_for: timedelta) -> None:
    await db.all(_EXPIRE, kept_for=kept_for)
