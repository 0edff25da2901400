"""Reads what a root session and its descendants have used so far."""

from pydantic import TypeAdapter
from sqlalchemy import JSON, BigInteger, bindparam, cast, literal_column, null, or_, select, union_all

from everloop.domain.usage import Usage
from everloop.store.database import Executor
from everloop.store.query import Query
from everloop.store.tables import sessions, signals

_read_usage = TypeAdapter(Usage).validate_python

_root = bindparam("root", type_=BigInteger)
_is_unfinished = sessions.c.status.in_([literal_column("'running'"), literal_column("'waiting'")])
_is_counted = or_(sessions.c.id == _root, (sessions.c.root_id == _root) & _is_unfinished)
_in_reports = signals.c.report.op("->", return_type=JSON)(literal_column("'usage'"))
# Usage moves from a child's row to a signal, and from there to the parent's row. One statement sees it exactly once.
_PARTS = Query(
    union_all(
        select(sessions.c.id, sessions.c.usage, sessions.c.reported_usage).where(_is_counted),
        select(signals.c.target, _in_reports, cast(null(), JSON)).where(
            signals.c.target.in_(select(sessions.c.id).where(_is_counted))
        ),
    )
)


async def with_descendants(db: Executor, root_id: int) -> Usage:
    """Return a root session's usage, including what its running descendants have not reported to it yet."""
    total = Usage()
    for row in await db.all(_PARTS, root=root_id):
        total += _read_usage(row["usage"] or {})
        # A root that was once a child has reported to a parent that is gone.
        if row["id"] != root_id:
            total -= _read_usage(row["reported_usage"] or {})
    return total
