"""Moves sessions with queued sends to the right pool after their agent's pool has changed."""

from sqlalchemy import Text, and_, func, literal_column, select, update

from everloop.domain.pool import DEFAULT_POOL
from everloop.store.database import Executor
from everloop.store.query import Query
from everloop.store.tables import agent_versions, agents, sessions

_unstarted = and_(
    sessions.c.due_at <= func.now(),
    sessions.c.worker.is_(None),
    sessions.c.current_send.is_(None),
    sessions.c.queued > 0,
    # Children are left alone, since one may have inherited its pool from a parent that is now deleted.
    sessions.c.lineage.is_(None),
)
_bindings = select(*sessions.c["agent_id", "pinned_version"]).where(_unstarted).distinct().subquery("bindings")
_pool_in_spec = agent_versions.c.spec.op("->>", return_type=Text)(literal_column("'pool'"))
# This is materialised, so that a spec is parsed once however many sessions wait on it.
_wanted = (
    select(_bindings, func.coalesce(_pool_in_spec, DEFAULT_POOL).label("pool"))
    .join(agents, agents.c.id == _bindings.c.agent_id)
    .join(agent_versions, agent_versions.c.agent_id == agents.c.id)
    .where(agent_versions.c.version == func.coalesce(_bindings.c.pinned_version, agents.c.latest_version))
    .cte("wanted")
    .prefix_with("MATERIALIZED")
)
_misrouted = (
    select(sessions.c.id, _wanted.c.pool)
    .join(_wanted, _wanted.c.agent_id == sessions.c.agent_id)
    .where(_unstarted, sessions.c.pinned_version.is_not_distinct_from(_wanted.c.pinned_version))
    .where(sessions.c.pool != _wanted.c.pool)
    .with_for_update(of=sessions, key_share=True, skip_locked=True)
    .cte("misrouted")
)
_REROUTE = Query(
    update(sessions)
    .where(sessions.c.id == _misrouted.c.id)
    .values(pool=_misrouted.c.pool, offered_at=None, revision=sessions.c.revision + 1)
)


async def reroute(db: Executor) -> None:
    """Put each due session whose next send has not started in the pool of the agent version that it will use."""
    await db.all(_REROUTE)
