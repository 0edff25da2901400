"""The queries for webhooks and their deliveries. A commit adds the deliveries: see `store.webhook_outbox`."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import (
    ARRAY,
    ColumnElement,
    Integer,
    Interval,
    Select,
    Text,
    any_,
    bindparam,
    case,
    cast,
    exists,
    func,
    insert,
    select,
    true,
    update,
)

from everloop.domain.page import Page, Paging
from everloop.domain.secrets import mask_url
from everloop.domain.webhook import Delivery, DeliveryStatus, Webhook, WebhookWithSecret
from everloop.store.database import Executor, Transaction
from everloop.store.paging import fetch_page
from everloop.store.query import Query, Row, RowReader
from everloop.store.restore_marker import IS_CHECKED
from everloop.store.set_aside import is_ready
from everloop.store.tables import Time, sessions, webhooks
from everloop.store.tables import webhook_deliveries as deliveries

JOB = "webhooks"

_CLAIMED_AT_ONCE = 64
_PRUNED_AT_ONCE = 5000


@dataclass(frozen=True, slots=True)
class ClaimedDelivery:
    """A delivery that this process has claimed, and is about to send."""

    id: str
    webhook_id: str
    tenant_id: str
    is_disabled: bool
    session_id: int
    event_number: int
    failures: int
    """The failed attempts since the delivery was created or last redelivered."""
    due_at: datetime
    """When the claim expires. This also tells this claim from a later one."""
    created_at: datetime
    secret: str
    """The JSON of the webhook's signing secret and its whole URL as they are stored, which may be encrypted."""


def _among(ids: Select[Any]) -> ColumnElement[bool]:
    """Match the deliveries with these ids. An array makes Postgres look each up, where a join might scan the table."""
    return deliveries.c.id == any_(func.array(ids.correlate(None).scalar_subquery()))


_webhook, _delivery, _claimed = RowReader(Webhook), RowReader(Delivery), RowReader(ClaimedDelivery)
_webhook_with_secret = RowReader(WebhookWithSecret)

_of_tenant = webhooks.c.tenant_id == bindparam("tenant")
_this = _of_tenant, webhooks.c.id == bindparam("webhook")
_of_webhook = deliveries.c.webhook_id == bindparam("webhook")
_public_id = sessions.c.public_id.label("public_session_id")

_LOCK_TENANT = Query(select(func.pg_advisory_xact_lock(func.hashtext("webhooks"), func.hashtext(bindparam("tenant")))))
_COUNT = Query(select(func.count()).where(_of_tenant))
_ADD = Query(
    insert(webhooks).values(
        {name: bindparam(name) for name in ("id", "tenant_id", "url", "events", "include_silent", "secret")}
    )
)
_GET = Query(select(webhooks).where(*_this))
_ENABLE = Query(update(webhooks).where(*_this).values(disabled_at=None, throttled_until=None))
_DISABLE = Query(
    update(webhooks)
    .where(*_this)
    .values(disabled_at=func.coalesce(webhooks.c.disabled_at, func.now()), throttled_until=None)
)
_pause_end = func.greatest(webhooks.c.throttled_until, func.now() + bindparam("pause", type_=Interval))
_THROTTLE = Query(update(webhooks).where(*_this).values(throttled_until=_pause_end))
_gone = webhooks.delete().where(*_this).returning(webhooks.c.id).cte("gone")
_DELETE = Query(select(_gone).add_cte(deliveries.delete().where(deliveries.c.webhook_id == _gone.c.id).cte("log")))
_this_delivery = _of_webhook, deliveries.c.id == bindparam("delivery"), sessions.c.id == deliveries.c.session_id
_GET_DELIVERY = Query(select(deliveries, _public_id).where(*_this_delivery))
_REDELIVER = Query(
    update(deliveries)
    .where(*_this_delivery)
    .values(status="pending", failures=0, due_at=func.now())
    .returning(deliveries, _public_id)
)
_RECORD = Query(
    update(deliveries)
    .where(deliveries.c.id == bindparam("delivery"), deliveries.c.due_at == bindparam("claim", type_=Time))
    .values(
        status=bindparam("outcome"),
        failures=bindparam("failed"),
        due_at=func.now() + bindparam("wait", type_=Interval),
        response_status=bindparam("answer"),
        error=bindparam("cause"),
    )
)
_long_ago = func.now() - bindparam("age", type_=Interval)
_old = select(deliveries.c.id).where(
    deliveries.c.created_at < _long_ago,
    func.coalesce(deliveries.c.due_at, deliveries.c.created_at) < _long_ago,
    deliveries.c.status != "held",
)
# A commit that overlaps a webhook's deletion leaves these. Nothing claims them, and the gauges would count them.
_orphans = select(deliveries.c.id).where(
    deliveries.c.due_at.is_not(None), ~exists().where(webhooks.c.id == deliveries.c.webhook_id)
)
_PRUNES = tuple(
    Query(
        deliveries.delete()
        .where(_among(ids.limit(_PRUNED_AT_ONCE).with_for_update(skip_locked=True)))
        .returning(deliveries.c.id)
    )
    for ids in (_old, _orphans)
)


def _build_claim_query() -> Query:
    """Build the query that claims due deliveries. Each tenant and each webhook has its own share."""
    later, is_open = deliveries.alias("later"), deliveries.c.due_at.is_not(None)
    # Steps through the index from one webhook with open deliveries to the next.
    active = select(func.min(deliveries.c.webhook_id).label("id")).where(is_open).cte("active", recursive=True)
    following = select(func.min(later.c.webhook_id)).where(
        later.c.due_at.is_not(None), later.c.webhook_id > active.c.id
    )
    active = active.union_all(select(following.scalar_subquery()).where(active.c.id.is_not(None)))
    busy = func.cardinality(func.array_positions(bindparam("busy", type_=ARRAY(Text)), active.c.id))
    due = (
        select(later.c.id, later.c.due_at)
        .where(later.c.webhook_id == active.c.id, later.c.due_at <= func.now())
        .where(func.coalesce(webhooks.c.throttled_until, func.now()) <= func.now())
        .where(is_ready(JOB, later.c.session_id, later.c.id))
        .order_by(later.c.due_at)
        .limit(bindparam("each", type_=Integer) - busy)
        .with_for_update(skip_locked=True)
        .lateral("due")
    )
    # Tenants take turns, and so do the webhooks of each. By age alone, old backlogs would fill every batch.
    in_webhook = busy + func.row_number().over(partition_by=active.c.id, order_by=due.c.due_at)
    ranked = (
        select(due, webhooks.c.tenant_id, in_webhook.label("place"))
        .select_from(active.join(webhooks, webhooks.c.id == active.c.id).join(due, true()))
        .subquery("ranked")
    )
    under_way = func.cardinality(func.array_positions(bindparam("tenants", type_=ARRAY(Text)), ranked.c.tenant_id))
    in_tenant = under_way + func.row_number().over(
        partition_by=ranked.c.tenant_id, order_by=(ranked.c.place, ranked.c.due_at)
    )
    turns = select(ranked.c.id, ranked.c.due_at, in_tenant.label("place")).subquery("turns")
    room = bindparam("room", type_=Integer)
    # No tenant gets more than is free, so that a few whose URLs hang leave room for the others.
    chosen = (
        select(turns.c.id)
        .where(turns.c.place <= room)
        .order_by(turns.c.place, turns.c.due_at)
        .limit(bindparam("limit", type_=Integer))
    )
    is_disabled = webhooks.c.disabled_at.is_not(None)
    return Query(
        update(deliveries)
        .where(_among(chosen), webhooks.c.id == deliveries.c.webhook_id, IS_CHECKED)
        .values(
            due_at=func.now() + bindparam("lease", type_=Interval),
            attempts=deliveries.c.attempts + case((is_disabled, 0), else_=1),
            attempted_at=case((is_disabled, deliveries.c.attempted_at), else_=func.now()),
        )
        .returning(
            deliveries,
            webhooks.c.tenant_id,
            is_disabled.label("is_disabled"),
            cast(webhooks.c.secret, Text).label("secret"),
        )
    )


_CLAIM = _build_claim_query()


async def count_locked(tx: Transaction, tenant_id: str) -> int:
    """Count a tenant's webhooks, under a lock that lasts until the transaction ends."""
    await tx.all(_LOCK_TENANT, tenant=tenant_id)
    return int((await tx.all(_COUNT, tenant=tenant_id))[0][0])


async def add(
    db: Executor, tenant_id: str, webhook_id: str, url: str, events: list[str], include_silent: bool, secret: str
) -> None:
    sealed = db.cipher.seal({"secret": secret, "url": url})
    wanted = {"events": events, "include_silent": include_silent}
    await db.all(_ADD, id=webhook_id, tenant_id=tenant_id, url=mask_url(url), secret=sealed, **wanted)


async def get(db: Executor, tenant_id: str, webhook_id: str) -> WebhookWithSecret | None:
    row = await db.first(_GET, tenant=tenant_id, webhook=webhook_id)
    return _with_secret(db, row) if row else None


def _with_secret(db: Executor, row: Row) -> WebhookWithSecret:
    return _webhook_with_secret(dict(row.items()) | {"secret": db.cipher.open(row["secret"])["secret"]})


async def enable(db: Executor, tenant_id: str, webhook_id: str) -> None:
    await db.all(_ENABLE, tenant=tenant_id, webhook=webhook_id)


async def disable(db: Executor, tenant_id: str, webhook_id: str) -> None:
    await db.all(_DISABLE, tenant=tenant_id, webhook=webhook_id)


async def throttle(db: Executor, tenant_id: str, webhook_id: str, seconds: float) -> None:
    """Keep all of a webhook's deliveries waiting for at least this long."""
    await db.all(_THROTTLE, tenant=tenant_id, webhook=webhook_id, pause=timedelta(seconds=seconds))


async def page(db: Executor, tenant_id: str, paging: Paging) -> Page[Webhook]:
    listed = select(webhooks).where(webhooks.c.tenant_id == tenant_id)
    return await fetch_page(db, listed, [webhooks.c.created_at, webhooks.c.id], paging, _webhook)


async def delete(db: Executor, tenant_id: str, webhook_id: str) -> bool:
    return bool(await db.first(_DELETE, tenant=tenant_id, webhook=webhook_id))


async def delivery_page(db: Executor, webhook_id: str, status: DeliveryStatus | None, paging: Paging) -> Page[Delivery]:
    """List a webhook's deliveries, the newest first."""
    listed = select(deliveries, _public_id).join_from(deliveries, sessions).where(deliveries.c.webhook_id == webhook_id)
    listed = listed.where(deliveries.c.status == status) if status else listed
    return await fetch_page(db, listed, [deliveries.c.created_at, deliveries.c.id], paging, _delivery, "desc")


async def get_delivery(db: Executor, webhook_id: str, delivery_id: str) -> Delivery | None:
    row = await db.first(_GET_DELIVERY, webhook=webhook_id, delivery=delivery_id)
    return _delivery(row) if row else None


async def redeliver(db: Executor, webhook_id: str, delivery_id: str) -> Delivery | None:
    """Make a delivery due now, with its count of failures reset. Return None if there is no such delivery."""
    row = await db.first(_REDELIVER, webhook=webhook_id, delivery=delivery_id)
    return _delivery(row) if row else None


async def claim(
    db: Executor, room: int, each: int, busy: Collection[ClaimedDelivery], seconds: float
) -> list[ClaimedDelivery]:
    """Claim a batch of due deliveries for `seconds`, so that no webhook has more than `each` under way.

    `busy` has those that are already under way, and `room` is how many more may be.
    """
    rows = await db.all(
        _CLAIM,
        room=room,
        limit=min(_CLAIMED_AT_ONCE, (room + 1) // 2),
        each=each,
        busy=[delivery.webhook_id for delivery in busy],
        tenants=[delivery.tenant_id for delivery in busy],
        lease=timedelta(seconds=seconds),
        skip=[],
    )
    return [_claimed(row) for row in rows]


async def release(db: Executor, claimed: ClaimedDelivery, error: str) -> None:
    """Make a delivery due again without using up a retry, since the fault was not its receiver's."""
    outcome = {"outcome": "pending", "failed": claimed.failures, "wait": timedelta(0), "answer": None, "cause": error}
    await db.all(_RECORD, delivery=claimed.id, claim=claimed.due_at, **outcome)


async def record(
    db: Executor, claimed: ClaimedDelivery, response_status: int | None, error: str | None, retry_seconds: float | None
) -> None:
    """Store the outcome of an attempt, unless the delivery has been claimed again since."""
    await db.all(
        _RECORD,
        delivery=claimed.id,
        claim=claimed.due_at,
        outcome="delivered" if error is None else "failed" if retry_seconds is None else "pending",
        failed=claimed.failures + (error is not None),
        wait=None if retry_seconds is None else timedelta(seconds=retry_seconds),
        answer=response_status,
        cause=error,
    )


async def prune(db: Executor, age: timedelta) -> bool:
    """Delete a batch of old and orphaned deliveries. Return True if more may be left."""
    return _PRUNED_AT_ONCE in [len(await db.all(query, age=age)) for query in _PRUNES]
