"""Queries that find which agent a session or a send stands for in memory."""

from collections import defaultdict

from sqlalchemy import ARRAY, BigInteger, and_, any_, bindparam, func, select

from everloop.domain.agent import AgentSpec
from everloop.domain.errors import session_deleted
from everloop.domain.memory import MemoryIdentity
from everloop.store.database import Executor
from everloop.store.query import Query, Row
from everloop.store.tables import agent_versions, agents, sends

_VERSIONS = select(agents.c.name, agent_versions.c.spec).join_from(agents, agent_versions)
_OF_VERSION = Query(
    _VERSIONS.where(
        agents.c.id == bindparam("agent"),
        agent_versions.c.version == func.coalesce(bindparam("version", type_=BigInteger), agents.c.latest_version),
    )
)
_OF_SEND = Query(
    _VERSIONS.join(
        sends, and_(sends.c.agent_id == agents.c.id, sends.c.agent_version == agent_versions.c.version)
    ).where(sends.c.session_id == bindparam("session"), sends.c.index == bindparam("send"))
)
_ran = (
    select(*sends.c["session_id", "agent_id", "agent_version"], func.array_agg(sends.c.index).label("indexes"))
    .where(sends.c.session_id == any_(bindparam("sessions", type_=ARRAY(BigInteger))), ~sends.c.quiet)
    .group_by(*sends.c["session_id", "agent_id", "agent_version"])
    .subquery()
)
_OF_SESSIONS = Query(
    _VERSIONS.join(
        _ran, and_(_ran.c.agent_id == agents.c.id, _ran.c.agent_version == agent_versions.c.version)
    ).add_columns(_ran.c.session_id, _ran.c.indexes)
)


async def of_version(db: Executor, agent_id: int, version: int | None) -> MemoryIdentity:
    """Return the identity of one version of an agent, by default the latest."""
    return _read(await db.first(_OF_VERSION, agent=agent_id, version=version))


async def of_send(db: Executor, session_id: int, index: int) -> MemoryIdentity:
    """Return the identity of the agent that runs a send. The session's agent may have been changed since."""
    return _read(await db.first(_OF_SEND, session=session_id, send=index))


async def recallable_sends(db: Executor, reader: MemoryIdentity, session_ids: list[int]) -> dict[int, set[int]]:
    """Return the indexes of the sends that an agent may recall, by session id. A session with none is left out."""
    found = defaultdict[int, set[int]](set)
    for row in await db.all(_OF_SESSIONS, sessions=session_ids):
        if reader.may_recall(_read(row)):
            found[row["session_id"]].update(row["indexes"])
    return dict(found)


def _read(row: Row | None) -> MemoryIdentity:
    if row is None:
        raise session_deleted()
    return MemoryIdentity.of(row["name"], AgentSpec.model_validate(row["spec"]))
