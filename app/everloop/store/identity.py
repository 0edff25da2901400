"""Tells one database from another, even from a restored copy of itself."""

from sqlalchemy import text

from everloop.store.database import Executor
from everloop.store.query import Query

_DATABASE = Query(
    text("""
    SELECT oid::bigint, has_function_privilege('pg_control_system()', 'execute') AS may_read_control
    FROM pg_database WHERE datname = current_database()""")
)
_CLUSTER = Query(text("SELECT system_identifier FROM pg_control_system()"))


async def database_id(db: Executor) -> str:
    """Return an id that is the same for every process of this database, and stays the same after a failover."""
    (database,) = await db.all(_DATABASE)
    # Some hosts withhold the cluster's id.
    clusters = await db.all(_CLUSTER) if database["may_read_control"] else []
    return ":".join(str(part) for part in (*(row["system_identifier"] for row in clusters), database["oid"]))
