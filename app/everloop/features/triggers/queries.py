"""The queries for triggers, their receipts and their deliveries.

A receipt is what makes a delivery count once. It holds only a hash, so it can outlive the delivery's session.
"""

from datetime import datetime, timedelta
from functools import partial
from typing import Any

from sqlalchemy import ColumnElement, Interval, Select, Table, Text, bindparam, func, literal_column, select, tuple_
from sqlalchemy.dialects.postgresql import insert

from everloop.domain.page import Page, Paging
from everloop.features.triggers.trigger import DeliveryStatus, InboundDelivery, Trigger, TriggerSpec
from everloop.store.database import Executor
from everloop.store.paging import fetch_page
from everloop.store.query import Query, Row, RowReader
from everloop.store.tables import sessions, triggers
from everloop.store.tables import trigger_deliveries as deliveries
from everloop.store.tables import trigger_receipts as receipts

_PRUNED_AT_ONCE = 5000
_REPLACED = ("spec", "secrets", "old_secret_expires_at")
_RECORDED = ("status", "sender_id", "code", "reason", "send_index")

_read_trigger, _read_delivery = RowReader(Trigger), RowReader(InboundDelivery)


def _with_trigger(*values: ColumnElement[Any]) -> Select[*tuple[Any, ...]]:
    """Select one row with the trigger's id and these values, or none if the trigger has just been deleted."""
    found = select(triggers.c.id, *values).where(triggers.c.id == bindparam("trigger"))
    return found.with_for_update(read=True, key_share=True)


def _pruning(table: Table, is_old: ColumnElement[bool]) -> Query:
    old = select(*table.primary_key).where(is_old).limit(_PRUNED_AT_ONCE).with_for_update(skip_locked=True)
    return Query(table.delete().where(tuple_(*table.primary_key).in_(old)).returning(table.c.trigger_id))


_of_tenant = triggers.c.tenant_id == bindparam("tenant")
_this = _of_tenant, triggers.c.name == bindparam("trigger_name")
_new = insert(triggers).values({name: bindparam(name) for name in ("id", "tenant_id", "name", *_REPLACED)})

_LOCK_TENANT = Query(select(func.pg_advisory_xact_lock(func.hashtext("triggers"), func.hashtext(bindparam("tenant")))))
_COUNT = Query(select(func.count()).where(_of_tenant))
_PUT = Query(
    _new.on_conflict_do_update(
        index_elements=["tenant_id", "name"], set_={name: _new.excluded[name] for name in (*_REPLACED, "updated_at")}
    ).returning(triggers)
)
_FIND = Query(select(triggers).where(*_this))
_FIND_BY_ID = Query(select(triggers).where(triggers.c.id == bindparam("trigger")))
_DELETE = Query(triggers.delete().where(*_this).returning(triggers.c.id))
_user = triggers.c.spec.op("->>", return_type=Text)(literal_column("'user'"))
_DELETE_OF_USER = Query(triggers.delete().where(_of_tenant, _user == bindparam("user"), ~_user.contains("{{")))
_ADD_RECEIPT = Query(
    insert(receipts)
    .from_select(
        ["trigger_id", "digest", "expires_at"],
        _with_trigger(bindparam("hash", type_=Text), func.now() + bindparam("memory", type_=Interval)),
    )
    .on_conflict_do_nothing()
    .returning(receipts.c.digest)
)
_ADD_DELIVERY = Query(
    insert(deliveries).from_select(
        ["trigger_id", "session_id", *_RECORDED],
        _with_trigger(*(bindparam(name, type_=deliveries.c[name].type) for name in ("session_id", *_RECORDED))),
    )
)
_PRUNES = (
    _pruning(receipts, receipts.c.expires_at < func.now()),
    _pruning(deliveries, deliveries.c.created_at < func.now() - literal_column("interval '7 days'")),
)


def _opened(db: Executor, row: Row) -> Trigger:
    return _read_trigger(dict(row.items()) | {"secrets": db.cipher.open(row["secrets"])})


async def count_locked(tx: Executor, tenant_id: str) -> int:
    """Count the tenant's triggers, and keep others from storing one until the transaction ends."""
    await tx.all(_LOCK_TENANT, tenant=tenant_id)
    return int((await tx.all(_COUNT, tenant=tenant_id))[0][0])


async def put(
    db: Executor, new_id: str, tenant_id: str, name: str, spec: TriggerSpec, secrets: list[str], expiry: datetime | None
) -> Trigger:
    """Store a trigger. If one has that name already, it keeps its id."""
    values = {"spec": spec.model_dump(), "secrets": db.cipher.seal(secrets), "old_secret_expires_at": expiry}
    (row,) = await db.all(_PUT, id=new_id, tenant_id=tenant_id, name=name, **values)
    return _opened(db, row)


async def find(db: Executor, tenant_id: str, name: str) -> Trigger | None:
    row = await db.first(_FIND, tenant=tenant_id, trigger_name=name)
    return _opened(db, row) if row else None


async def find_by_id(db: Executor, trigger_id: str) -> Trigger | None:
    row = await db.first(_FIND_BY_ID, trigger=trigger_id)
    return _opened(db, row) if row else None


async def page(db: Executor, tenant_id: str, paging: Paging) -> Page[Trigger]:
    listed = select(triggers).where(triggers.c.tenant_id == tenant_id)
    return await fetch_page(db, listed, [triggers.c.name], paging, partial(_opened, db))


async def delete(db: Executor, tenant_id: str, name: str) -> bool:
    return bool(await db.first(_DELETE, tenant=tenant_id, trigger_name=name))


async def delete_of_user(db: Executor, tenant_id: str, user: str) -> None:
    await db.all(_DELETE_OF_USER, tenant=tenant_id, user=user)


async def add_receipt(tx: Executor, trigger_id: str, digest: str, memory: timedelta | None) -> bool:
    """Return False if the delivery has a receipt already. If a copy of it is being stored, wait for how that ends."""
    return bool(await tx.first(_ADD_RECEIPT, trigger=trigger_id, hash=digest, memory=memory))


async def add_delivery(db: Executor, trigger_id: str, delivery: InboundDelivery, session_id: int | None) -> None:
    recorded = {name: getattr(delivery, name) for name in _RECORDED}
    await db.all(_ADD_DELIVERY, trigger=trigger_id, session_id=session_id, **recorded)


async def delivery_page(
    db: Executor, trigger_id: str, status: DeliveryStatus | None, paging: Paging
) -> Page[InboundDelivery]:
    listed = select(deliveries, sessions.c.public_id.label("public_session_id"))
    listed = listed.select_from(deliveries.outerjoin(sessions)).where(deliveries.c.trigger_id == trigger_id)
    listed = listed.where(deliveries.c.status == status) if status else listed
    return await fetch_page(db, listed, [deliveries.c.id], paging, _read_delivery, "desc")


async def prune(db: Executor) -> bool:
    """Delete a batch of expired receipts, and one of old deliveries. Return True if more may be due."""
    return _PRUNED_AT_ONCE in [len(await db.all(query)) for query in _PRUNES]
