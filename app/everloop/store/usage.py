"""Queries for the figures that limits are checked against: today's costs, and a tenant's active and recent sends."""

from sqlalchemy import (
    ColumnElement,
    Integer,
    bindparam,
    exists,
    func,
    literal_column,
    select,
)

from everloop.store.database import Executor
from everloop.store.ledger import TODAY
from everloop.store.query import Query
from everloop.store.tables import daily_costs, daily_usage, sends, sessions

_SPENT_TODAY = Query(
    select(func.sum(daily_costs.c.cost)).where(daily_costs.c.agent_id == bindparam("agent"), daily_costs.c.day == TODAY)
)
_TENANT_SPENT_TODAY = Query(
    select(func.sum(daily_usage.c.cost)).where(
        daily_usage.c.tenant_id == bindparam("tenant"), daily_usage.c.level == "tenant", daily_usage.c.day == TODAY
    )
)


def _capped_count_query(*conditions: ColumnElement[bool]) -> Query:
    found = select(sends.c.index).where(_of_tenant, *conditions).limit(bindparam("most", type_=Integer))
    return Query(select(func.count()).select_from(found.subquery()))


_of_tenant = sends.c.tenant_id == bindparam("tenant")
_is_workflow_run = exists().where(
    sessions.c.id == sends.c.session_id, sessions.c.parent_id.is_(None), sends.c.source == "parent"
)
_minute_ago = func.now() - literal_column("interval '1 minute'")
# A workflow run that was started through the API counts like a user's send. The sends of its nodes do not count.
_is_requested = (sends.c.source == "user") | (sends.c.source == "event") | _is_workflow_run
_counts_toward_rate = sends.c.created_at > _minute_ago, _is_requested
_COUNT_ACTIVE = _capped_count_query(
    sends.c.status.in_([literal_column("'queued'"), literal_column("'running'")]),
    sends.c.phase.is_distinct_from("children"),
)
_COUNT_IN_LAST_MINUTE = _capped_count_query(*_counts_toward_rate)
_SECONDS_UNTIL_OLDEST_EXPIRES = Query(
    select(func.extract("epoch", func.min(sends.c.created_at) - _minute_ago)).where(_of_tenant, *_counts_toward_rate)
)


async def spent_today(db: Executor, agent_id: int) -> float:
    """Return the agent's cost in the current UTC day, in US dollars."""
    return float((await db.all(_SPENT_TODAY, agent=agent_id))[0][0] or 0)


async def tenant_spent_today(db: Executor, tenant_id: str) -> float:
    """Return the tenant's cost in the current UTC day, in US dollars."""
    return float((await db.all(_TENANT_SPENT_TODAY, tenant=tenant_id))[0][0] or 0)


async def count_active_sends(db: Executor, tenant_id: str, at_most: int) -> int:
    """Count the tenant's queued and running sends, stopping at `at_most`.

    A send that waits for its children uses no worker, and is not counted.
    """
    return int((await db.all(_COUNT_ACTIVE, tenant=tenant_id, most=at_most))[0][0])


async def count_sends_in_last_minute(db: Executor, tenant_id: str, at_most: int) -> int:
    """Count the sends that the tenant's callers requested in the last minute, stopping at `at_most`."""
    return int((await db.all(_COUNT_IN_LAST_MINUTE, tenant=tenant_id, most=at_most))[0][0])


async def seconds_until_rate_limit_frees(db: Executor, tenant_id: str) -> float:
    """Return the seconds until the oldest send that `sent_in_minute` counts is a minute old, or 1 if there is none."""
    return float((await db.all(_SECONDS_UNTIL_OLDEST_EXPIRES, tenant=tenant_id))[0][0] or 1)
