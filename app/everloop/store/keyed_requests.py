"""Stores which requests have used an `Idempotency-Key`, and their responses.

A request's row holds only hashes, and outlives its session and user, so that a late repeat cannot bring them back. Its
response is encrypted, and is deleted with them.
"""

from sqlalchemy import Boolean, Text, bindparam, func, select, update
from sqlalchemy.dialects.postgresql import insert

from everloop.domain.keyed_request import EarlierRequest, KeyedRequest, StoredResponse, key_reused
from everloop.store import idempotency
from everloop.store.database import Executor
from everloop.store.query import Query
from everloop.store.tables import idempotency_keys as outcomes
from everloop.store.tables import keyed_requests as requests
from everloop.store.tables import keyed_responses as responses
from everloop.store.tables import sessions

_tenant, _digest = bindparam("tenant", type_=Text), bindparam("key", type_=Text)
_this_request = requests.c.tenant_id == _tenant, requests.c.digest == _digest

_FIND = Query(
    select(requests, *responses.c["session_id", "response"], responses.c.digest.is_not(None).label("has_response"))
    .add_columns((func.now() - requests.c.created_at).label("age"))
    .outerjoin_from(requests, responses)
    .where(*_this_request)
)

_insert = insert(requests).values(
    tenant_id=_tenant,
    digest=_digest,
    fingerprint=bindparam("hash"),
    attempt=bindparam("by"),
    created_at=func.clock_timestamp(),
)
# The conflict makes a second attempt wait for the first one's transaction, and then return no row.
_claimed = (
    _insert.on_conflict_do_update(
        constraint=requests.primary_key,
        set_={"attempt": _insert.excluded.attempt},
        where=requests.c.attempt == _insert.excluded.attempt,
    )
    .returning(requests.c.tenant_id, requests.c.digest)
    .cte("claimed")
)
_made_session = select(outcomes.c.session_id).where(outcomes.c.tenant_id == _tenant, outcomes.c.digest == _digest)
_named_session = (
    select(sessions.c.id)
    .where(sessions.c.tenant_id == _tenant, sessions.c.public_id == bindparam("public"))
    .with_for_update(read=True, key_share=True)
)
# The response's row is made now and filled later, so that a session which is deleted in between takes it along.
_room_for_response = (
    insert(responses)
    .from_select(
        ["tenant_id", "digest", "session_id", "user_id"],
        select(
            _claimed,
            func.coalesce(_made_session.scalar_subquery(), _named_session.scalar_subquery()),
            bindparam("user", type_=Text),
        ).where(bindparam("stores_body", type_=Boolean)),
    )
    .on_conflict_do_nothing()
)
_CLAIM = Query(select(_claimed).add_cte(_room_for_response.cte("room")))

_finished = (
    update(requests)
    .where(*_this_request, requests.c.status.is_(None))
    .values(status=bindparam("code"))
    .returning(requests.c.tenant_id, requests.c.digest)
    .cte("finished")
)
_filled = (
    update(responses)
    .where(responses.c.tenant_id == _finished.c.tenant_id, responses.c.digest == _finished.c.digest)
    .values(response=bindparam("sealed"))
)
_FINISH = Query(select(_finished).add_cte(_filled.cte("filled")))
_RELEASE = Query(
    requests.delete().where(*_this_request, requests.c.attempt == bindparam("by"), requests.c.status.is_(None))
)
_DELETE_OF_USER = Query(
    responses.delete().where(responses.c.tenant_id == _tenant, responses.c.user_id == bindparam("user"))
)


async def find(db: Executor, request: KeyedRequest) -> EarlierRequest | None:
    """Return the request that has used this one's key. Raise `Conflict` if it asked for something else."""
    if not (row := await db.first(_FIND, **_identity(request))):
        return None
    if row["fingerprint"] != request.fingerprint:
        raise key_reused()
    opened = row["response"] and idempotency.unseal(db, request.key, row["response"])
    return EarlierRequest(
        row["age"].total_seconds(),
        row["status"],
        StoredResponse(**opened) if opened else None,
        was_erased=request.stores_body and not row["has_response"],
        session_id=row["session_id"],
    )


async def claim(db: Executor, request: KeyedRequest, attempt: str) -> bool:
    """Mark the key as used by this attempt at the request. Return False if another attempt has used it."""
    owners = {"stores_body": request.stores_body, "public": request.session_id, "user": request.user}
    return bool(await db.first(_CLAIM, **_identity(request), **owners, hash=request.fingerprint, by=attempt))


async def finish(db: Executor, request: KeyedRequest, status: int, response: StoredResponse | None) -> bool:
    """Store the response to a request that has claimed its key. Return False if one is stored already."""
    sealed = response and idempotency.seal(db, request.key, response)
    return bool(await db.first(_FINISH, **_identity(request), code=status, sealed=sealed))


async def release(db: Executor, request: KeyedRequest, attempt: str) -> None:
    """Undo this attempt's claim, so that the key can be used again."""
    await db.all(_RELEASE, **_identity(request), by=attempt)


async def delete_responses_of_user(db: Executor, tenant_id: str, user: str) -> None:
    await db.all(_DELETE_OF_USER, tenant=tenant_id, user=user)


def _identity(request: KeyedRequest) -> dict[str, str]:
    return idempotency.identity(request.key, *request.target)
