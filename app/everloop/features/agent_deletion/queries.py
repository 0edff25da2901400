"""The queries that find the work of deleted agents."""

from sqlalchemy import BigInteger, Text, and_, bindparam, cast, exists, literal_column, or_, select, update

from everloop.domain.set_aside import Item
from everloop.store.database import Executor
from everloop.store.query import Query
from everloop.store.set_aside import is_ready
from everloop.store.tables import agents, sends, sessions, timers

BATCH = 100
"""The most sessions that one query returns, and that are stopped at once."""

JOB = "deleted_agents"

_agent_id = bindparam("agent_key", type_=BigInteger)
_of_tenant = sessions.c.tenant_id == bindparam("tenant")
_runs_agent = exists().where(
    sends.c.session_id == sessions.c.id, sends.c.index == sessions.c.current_send, sends.c.agent_id == _agent_id
)
_WITH_WORK = Query(
    select(sessions.c.id).where(
        _of_tenant,
        sessions.c.status != literal_column("'idle'"),
        or_(and_(sessions.c.agent_id == _agent_id, sessions.c.queued > 0), _runs_agent),
    )
)
_agent_name = cast(sessions.c.agent_id, Text)
_HELD = Query(
    select(sessions.c.id, _agent_name, sessions.c.tenant_id)
    .join(agents, agents.c.id == sessions.c.agent_id)
    .where(sessions.c.held, agents.c.deleted, agents.c.paused, is_ready(JOB, sessions.c.id, _agent_name))
    .limit(BATCH)
)
_pause_timers = update(timers).where(timers.c.paused_by.is_distinct_from("api")).values(paused_by="api")
_PAUSE_TIMERS_OF_AGENT = Query(
    _pause_timers.where(timers.c.session_id == sessions.c.id, _of_tenant, sessions.c.agent_id == _agent_id)
)
_PAUSE_TIMERS_OF_SESSION = Query(_pause_timers.where(timers.c.session_id == bindparam("session")))


async def sessions_with_work(db: Executor, tenant_id: str, agent_id: int) -> list[int]:
    """Return the sessions in which a send of this agent has started or is queued."""
    return [row["id"] for row in await db.all(_WITH_WORK, tenant=tenant_id, agent_key=agent_id)]


async def held_sessions(db: Executor, skip: list[str]) -> list[Item]:
    """Return a batch of the sessions that wait for an agent that was deleted while paused, named by that agent's id."""
    return [Item(*row) for row in await db.all(_HELD, skip=skip)]


async def pause_timers_of_agent(db: Executor, tenant_id: str, agent_id: int) -> None:
    await db.all(_PAUSE_TIMERS_OF_AGENT, tenant=tenant_id, agent_key=agent_id)


async def pause_timers_of_session(db: Executor, session_id: int) -> None:
    await db.all(_PAUSE_TIMERS_OF_SESSION, session=session_id)
