"""Measures the work that is waiting in the database, for metrics.

Each figure is read from an index of the waiting rows, so its cost does not grow with the history.
"""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Double, cast, extract, func, literal_column, select

from everloop.store.database import Executor
from everloop.store.outages import parking_field
from everloop.store.query import Query, RowReader
from everloop.store.tables import Time, sends, sessions, set_aside_items, timers, tool_calls, webhook_deliveries


@dataclass(frozen=True, slots=True)
class Backlog:
    """For each kind of waiting work, the number of items and the age of the oldest."""

    queue_depth: int
    queue_age_seconds: float
    due_sessions: int
    due_sessions_age_seconds: float
    parked_sends: int
    parked_sends_age_seconds: float
    pending_calls: int
    pending_calls_age_seconds: float
    due_timers: int
    due_timers_age_seconds: float
    undelivered_webhooks: int
    undelivered_webhooks_age_seconds: float
    set_aside_items: int
    set_aside_items_age_seconds: float


def _count_and_age(count: str, age: str, since: ColumnElement[Any], *where: ColumnElement[bool]) -> Any:
    seconds = func.greatest(cast(extract("epoch", func.now() - func.min(since)), Double), literal_column("0"))
    return select(func.count().label(count), seconds.label(f"{age}_age_seconds")).where(*where).subquery()


# These are literals, because Postgres cannot match a partial index to a parameter.
_queued = sends.c.status == literal_column("'queued'")
_pending = tool_calls.c.state == literal_column("'pending'")
_not_held = timers.c.paused_by.is_(None) & (func.coalesce(timers.c.held_until, func.now()) <= func.now())
_undelivered = webhook_deliveries.c.due_at.is_not(None)
_parts = (
    _count_and_age("queue_depth", "queue", sends.c.created_at, _queued),
    _count_and_age("due_sessions", "due_sessions", sessions.c.due_at, sessions.c.due_at <= func.now()),
    _count_and_age("parked_sends", "parked_sends", cast(parking_field("since"), Time), sends.c.parked.is_not(None)),
    _count_and_age("pending_calls", "pending_calls", tool_calls.c.created_at, _pending),
    _count_and_age("due_timers", "due_timers", timers.c.next_at, timers.c.next_at <= func.now(), _not_held),
    _count_and_age("undelivered_webhooks", "undelivered_webhooks", webhook_deliveries.c.created_at, _undelivered),
    _count_and_age("set_aside_items", "set_aside_items", set_aside_items.c.first_failed_at),
)

BACKLOG = Query(select(*_parts))
_read_backlog = RowReader(Backlog)


async def backlog(db: Executor) -> Backlog:
    (row,) = await db.all(BACKLOG)
    return _read_backlog(row)
