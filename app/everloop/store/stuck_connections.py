"""Closes the connections that hold row locks for a process that froze in the middle of a statement.

Postgres times out an idle transaction by itself. It does not time out one whose client has prepared a statement and not
run it, or has stopped reading a result.
"""

from datetime import timedelta

from sqlalchemy import DateTime, Interval, Text, bindparam, column, func, select, table

from everloop.store.connection import APPLICATION_NAME
from everloop.store.database import Executor
from everloop.store.query import Query

_activity = table(
    "pg_stat_activity",
    *map(column, ("pid", "datname", "usename", "backend_xid")),
    *(column(name, Text) for name in ("application_name", "state", "wait_event_type")),
    column("state_change", DateTime(timezone=True)),
).c
_TERMINATE = Query(
    select(func.pg_terminate_backend(_activity.pid)).where(
        _activity.datname == func.current_database(),
        _activity.usename == func.current_user(),
        _activity.application_name == APPLICATION_NAME,
        # A transaction gets its id when it first locks or writes a row.
        _activity.backend_xid.is_not(None),
        _activity.state == "active",
        _activity.wait_event_type == "Client",
        _activity.state_change < func.now() - bindparam("max_wait", type_=Interval),
    )
)


async def terminate(db: Executor, seconds: float) -> int:
    """Close the connections that have waited more than `seconds` for their client. Return how many were closed."""
    return len(await db.all(_TERMINATE, max_wait=timedelta(seconds=seconds)))
