"""Stores what a request with an idempotency key has made, in the transaction that made it.

`keyed_requests.py` makes every route take effect once, and stores its response afterwards. This module is for the
routes whose repeat needs more: the send that it follows, or the id or secret that a crash kept from being stored in a
response. A `key` of None stands for a request without the header.
"""

from datetime import timedelta
from hashlib import sha256
from typing import Any

from sqlalchemy import Table, bindparam, case, func, select, tuple_, update
from sqlalchemy.dialects.postgresql import insert

from everloop.domain.caller import IdempotencyKey
from everloop.domain.errors import SetupError
from everloop.domain.jsontext import dump
from everloop.domain.keyed_request import key_reused, response_erased, response_lost
from everloop.store.database import Executor
from everloop.store.encryption import SecretCipher
from everloop.store.query import Query
from everloop.store.tables import idempotency_keys as keys
from everloop.store.tables import keyed_requests

LIFETIME = timedelta(hours=25)

_by_key = (keys.c.tenant_id == bindparam("tenant"), keys.c.digest == bindparam("key"))
_insert = insert(keys).values(tenant_id=bindparam("tenant"), digest=bindparam("key"), fingerprint=bindparam("body"))
# A key that was reserved and has no outcome belongs to a request that was then refused, so any request may take it.
_fingerprint = case((keys.c.outcome.is_(None), _insert.excluded.fingerprint), else_=keys.c.fingerprint)
# The conflict makes a second request wait for the first one's transaction, and then return its row.
_INSERT_OR_GET = Query(
    _insert.on_conflict_do_update(constraint=keys.primary_key, set_={"fingerprint": _fingerprint}).returning(keys)
)
_GET = Query(select(keys.c.outcome).where(*_by_key, keys.c.fingerprint == bindparam("body")))
_RECORD = Query(update(keys).where(*_by_key).values(outcome=bindparam("result"), session_id=bindparam("session")))


def _expiry(table: Table) -> Query:
    expired = select(*table.primary_key).where(func.now() - LIFETIME > table.c.created_at).limit(5000)
    return Query(table.delete().where(tuple_(*table.primary_key).in_(expired)).returning(table.c.digest))


_EXPIRE = _expiry(keyed_requests), _expiry(keys)


def identity(key: IdempotencyKey, *scope: str) -> dict[str, str]:
    """Return the query parameters `tenant` and `key`. The latter is a hash, so the key itself is never stored."""
    digest = sha256(dump([key.caller.name, key.route, key.key, *scope]).encode()).hexdigest()
    return {"tenant": key.caller.tenant_id, "key": digest}


async def reserve_or_get_outcome(tx: Executor, key: IdempotencyKey | None) -> Any:
    """Reserve the key, and return the outcome of an earlier request with it. Return None if this is the first.

    Raise `Conflict` if the earlier request had a different body, or its outcome has been deleted.
    """
    if key is None:
        return None
    (row,) = await tx.all(_INSERT_OR_GET, **identity(key), body=key.fingerprint)
    if row["fingerprint"] != key.fingerprint:
        raise key_reused()
    if key.has_finished and row["outcome"] is None:
        raise response_erased()
    return row["outcome"]


async def get_outcome(db: Executor, key: IdempotencyKey) -> Any:
    """Return the outcome of an earlier request with this key and body, or None. This does not reserve the key."""
    row = await db.first(_GET, **identity(key), body=key.fingerprint)
    return row["outcome"] if row else None


async def record(tx: Executor, key: IdempotencyKey | None, session_id: int | None, outcome: Any) -> None:
    """Store the outcome that repeats of this request will get. The row is deleted along with its session."""
    if key:
        await tx.all(_RECORD, **identity(key), result=outcome, session=session_id)


async def reserve_or_get_secret(tx: Executor, key: IdempotencyKey | None) -> Any:
    """Like `reserve_or_get_outcome`, for an outcome that `record_secret` stored."""
    if not (key and (sealed := await reserve_or_get_outcome(tx, key))):
        return None
    if (outcome := unseal(tx, key, sealed)) is None:
        raise response_lost()
    return outcome


async def record_secret(tx: Executor, key: IdempotencyKey | None, outcome: Any) -> None:
    """Store an outcome that belongs to no session, and that only a repeat of the request may read."""
    if key:
        await record(tx, key, None, seal(tx, key, outcome))


def seal(db: Executor, key: IdempotencyKey, value: Any) -> Any:
    """Encrypt a value so that only a repeat of the request can open it. The service's secret key is not needed."""
    sealed = _cipher(key).seal(value)
    return db.cipher.seal([sealed]) if db.cipher.has_key else [sealed]


def unseal(db: Executor, key: IdempotencyKey, stored: Any) -> Any:
    """Decrypt what `seal` returned. Return None if the admin key or the secret key has been replaced since."""
    try:
        return _cipher(key).open(db.cipher.open(stored)[0])
    except SetupError:
        return None


def _cipher(key: IdempotencyKey) -> SecretCipher:
    return SecretCipher([dump([key.key, key.credential])])


async def delete_expired(db: Executor) -> None:
    """Delete the keys that are older than `LIFETIME`."""
    for query in _EXPIRE:
        while await db.all(query):
            pass
