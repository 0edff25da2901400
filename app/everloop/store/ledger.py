"""Writes the ledger: a charge for each model call, and the daily totals that reports and cost limits read.

A charge and its totals are written in one statement, and a charge whose id is already stored changes nothing.
"""

import time
import zlib
from collections.abc import Sequence
from dataclasses import asdict
from datetime import timedelta
from typing import Any

from sqlalchemy import (
    ARRAY,
    CTE,
    JSON,
    BigInteger,
    ColumnElement,
    Date,
    Double,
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
    literal_column,
    select,
    true,
    union_all,
    update,
)
from sqlalchemy.dialects.postgresql import Insert, insert

from everloop.domain.charge import Charge
from everloop.store.database import Database
from everloop.store.query import Query
from everloop.store.tables import Time, agents, charges, daily_costs, daily_usage, facts

TODAY: ColumnElement[Any] = literal_column("(now() AT TIME ZONE 'UTC')::date")
BLANK: ColumnElement[Any] = literal_column("''")
"""What `daily_usage` holds in place of null, which its primary key cannot."""
SHARDS = 8
"""How many rows share one total, so that a tenant's commits do not all wait for one row's lock."""
LEVELS = {
    "tenant": (),
    "agent": ("agent", "model", "source"),
    "user": ("user_id", "agent", "model", "source"),
    "session": ("user_id", "public_session_id"),
}
"""The levels at which each day is totalled, from the fewest rows to the most, with the columns that each keeps."""
COUNTS = ("input_tokens", "output_tokens", "cached_tokens", "reasoning_tokens")

_KEYS = [column.name for column in daily_usage.primary_key]
_SUMS = [column.name for column in daily_usage.c if not column.primary_key]
_PERSONAL = ("user_id", "public_session_id", "root_session_id")
_ERASED_AT_ONCE = 5000
_ERASURE_BUCKETS = 4096


def day_of(moment: ColumnElement[Any]) -> ColumnElement[Any]:
    """Return the UTC day of a time."""
    return cast(func.timezone(literal_column("'UTC'"), moment), Date)


def amounts_of(charge: Any) -> dict[str, ColumnElement[Any]]:
    """Return what one charge adds to each sum of `daily_usage`. `charge` is a collection of its columns."""
    return {name: charge[name] for name in ("calls", *COUNTS)} | {
        "cost": func.coalesce(charge.cost, literal_column("0")),
        "priced": cast(charge.cost.is_not(None), Integer),
        "estimated": cast(charge.estimated, Integer),
    }


def commit_ctes(head: CTE | None) -> list[CTE]:
    """Build the CTEs that store the parameter `charges`, and add `childrens_cost` to the daily cost of `agent`.

    `head` is a commit's update of its session. If it matches no row, nothing is stored.
    """
    is_committed = exists(head.select()) if head is not None else true()
    given = func.json_populate_recordset(literal_column(f"NULL::{charges.fullname}"), bindparam("charges", type_=JSON))
    new = given.table_valued(*charges.c.keys())
    # Readers rely on this time being taken while the statement already holds its lock on the table.
    values = [func.clock_timestamp() if column.name == "created_at" else column for column in new.c]
    write = insert(charges).from_select(charges.c.keys(), select(*values).where(is_committed))
    charged = write.on_conflict_do_nothing().returning(charges).cte("charged")
    totals = union_all(*(_totals_at(level, charged) for level in LEVELS)).subquery()
    return [_add_to_totals(totals.c).cte("add_daily_usage"), _add_agent_costs(charged, is_committed)]


def _totals_at(level: str, charged: CTE) -> Select[Any]:
    kept = {name: charged.c[name] for name in LEVELS[level]}
    shard: ColumnElement[Any] = bindparam("shard", type_=Integer)
    if "user_id" in kept:
        # One user's commits seldom overlap, so their totals need no shards.
        shard = case((charged.c.user_id.is_(None), shard), else_=literal_column("0"))
    columns = dict.fromkeys(_KEYS, BLANK) | {name: func.coalesce(column, BLANK) for name, column in kept.items()}
    columns |= {"tenant_id": charged.c.tenant_id, "level": literal_column(f"'{level}'"), "shard": shard}
    columns |= {"day": day_of(charged.c.created_at), **amounts_of(charged.c)}
    return select(*(column.label(name) for name, column in columns.items()))


def _add_to_totals(rows: Any) -> Insert:
    """Add rows to `daily_usage`. They are written in the order of their keys, so that writers cannot deadlock."""
    keys = [rows[name] for name in _KEYS]
    summed = select(*keys, *(func.sum(rows[name]) for name in _SUMS)).group_by(*keys).order_by(*keys)
    add = insert(daily_usage).from_select(_KEYS + _SUMS, summed)
    totals = {name: daily_usage.c[name] + add.excluded[name] for name in _SUMS}
    return add.on_conflict_do_update(constraint=daily_usage.primary_key, set_=totals)


def _add_agent_costs(charged: CTE, is_committed: ColumnElement[bool]) -> CTE:
    costs = union_all(
        select(charged.c.agent_id, cast(charged.c.cost, Double).label("cost")),
        select(bindparam("agent", type_=BigInteger), bindparam("childrens_cost", type_=Double)).where(is_committed),
    ).subquery()
    summed = (
        select(costs.c.agent_id, TODAY, bindparam("shard", type_=Integer), func.sum(costs.c.cost))
        .where(costs.c.cost > literal_column("0"), exists().where(agents.c.id == costs.c.agent_id))
        .group_by(costs.c.agent_id)
    )
    add = insert(daily_costs).from_select(daily_costs.c.keys(), summed)
    total = {"cost": daily_costs.c.cost + add.excluded.cost}
    return add.on_conflict_do_update(constraint=daily_costs.primary_key, set_=total).cte("add_daily_costs")


_tenant = bindparam("tenant", type_=Text)
_last_erasure = bindparam("fact", type_=Text)
_erasure_lock = func.hashtext(literal_column("'ledger'")), func.hashtext(_tenant)
_LOCK_OUT_ERASURES = Query(select(func.pg_advisory_xact_lock_shared(*_erasure_lock)))
_LOCK_FOR_ERASURE = Query(select(func.pg_advisory_xact_lock(*_erasure_lock)))
_note = insert(facts).values(name=_last_erasure, value=cast(func.clock_timestamp(), Text))
_NOTE_ERASURE = Query(_note.on_conflict_do_update(constraint=facts.primary_key, set_={"value": _note.excluded.value}))
_ERASED_WITHIN = Query(
    select(cast(facts.c.value, Time) > func.now() - bindparam("age", type_=Interval)).where(
        facts.c.name == _last_erasure
    )
)
_KEEP_AGENTS = Query(
    select(agents.c.id)
    .where(agents.c.id == any_(bindparam("ids", type_=ARRAY(BigInteger))))
    .with_for_update(read=True, key_share=True)
)
_ADD_ALONE = Query(select(literal_column("1")).add_cte(*commit_ctes(None)))

_of_user = select(charges.c.id).where(charges.c.tenant_id == _tenant, charges.c.user_id == bindparam("user"))
_ERASE_CHARGES = Query(
    update(charges)
    .where(charges.c.id == any_(func.array(_of_user.limit(_ERASED_AT_ONCE).correlate(None).scalar_subquery())))
    .values(dict.fromkeys(_PERSONAL))
    .returning(charges.c.id)
)
_moved = (
    daily_usage.delete()
    .where(daily_usage.c.tenant_id == _tenant, daily_usage.c.user_id == bindparam("user"))
    .where(daily_usage.c.user_id != BLANK)
    .returning(*(BLANK.label(column.name) if column.name in _PERSONAL else column for column in daily_usage.c))
    .cte("moved")
)
_ERASE_TOTALS = Query(_add_to_totals(_moved.c).add_cte(_moved))


async def add_alone(db: Database, late: Sequence[Charge], seen_at: float) -> None:
    """Store one session's charges without a commit of that session, which existed at the monotonic time `seen_at`.

    If its user may have been erased since then, the charges name nobody.
    """
    tenant_id, rows = late[0].tenant_id, [asdict(charge) for charge in late]
    async with db.transaction() as tx:
        await tx.all(_LOCK_OUT_ERASURES, tenant=tenant_id)
        if user_id := late[0].user_id:
            # The age is taken after the transaction has begun, so that a wait for a connection cannot hide an erasure.
            age = timedelta(seconds=time.monotonic() - seen_at)
            erased = await tx.first(_ERASED_WITHIN, fact=_erasure_fact(tenant_id, user_id), age=age)
            if erased and erased[0]:
                rows = [row | dict.fromkeys(_PERSONAL) for row in rows]
        await tx.all(_KEEP_AGENTS, ids=[charge.agent_id for charge in late])
        await tx.all(_ADD_ALONE, charges=rows, shard=0, agent=None, childrens_cost=0)


async def erase_user(db: Database, tenant_id: str, user_id: str) -> None:
    """Remove a user's id, and the ids of their sessions, from the ledger. Every amount stays."""
    async with db.transaction() as tx:
        await tx.all(_LOCK_FOR_ERASURE, tenant=tenant_id)
        await tx.all(_NOTE_ERASURE, fact=_erasure_fact(tenant_id, user_id))
    while await db.all(_ERASE_CHARGES, tenant=tenant_id, user=user_id):
        pass
    await db.all(_ERASE_TOTALS, tenant=tenant_id, user=user_id)


def _erasure_fact(tenant_id: str, user_id: str) -> str:
    """Name the fact that holds the time of a user's erasure. Many ids share each name, so it does not identify one."""
    return f"last erasure in {tenant_id}, bucket {zlib.crc32(user_id.encode()) % _ERASURE_BUCKETS}"
