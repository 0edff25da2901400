"""Decides when an inline agent goes: its secrets once no session can run it, and the rest once none refers to it.

Each session that needs an inline agent has a row for that use, in one of three states:

current    It is the session's agent, the agent of a session above it, or an agent of its workflow's leaves.
replaced   The session has another agent now, but a send that has this one may still run.
past       Only ended sends refer to it. Exporting them and rebuilding their prompts takes its spec.

An inline agent of a stored workflow is kept whole until that workflow is deleted.
"""

from collections.abc import Collection, Iterable

from sqlalchemy import ARRAY, BigInteger, Text, any_, bindparam, cast, exists, literal_column, or_, select, update
from sqlalchemy.dialects.postgresql import insert

from everloop.domain.session import Session
from everloop.domain.set_aside import Item
from everloop.store.database import Executor, Transaction
from everloop.store.query import Query
from everloop.store.set_aside import is_ready
from everloop.store.tables import agents, sends, sessions, workflow_agents
from everloop.store.tables import inline_agent_uses as uses

JOB = "replaced_agents"
BATCH = 100

_session_id = bindparam("session", type_=BigInteger)
_listed = agents.c.id == any_(bindparam("ids", type_=ARRAY(BigInteger))), agents.c.name.is_(None)
_this_use = uses.c.session_id == _session_id, uses.c.agent_id == bindparam("agent")
_can_run = uses.c.state != "past"

_KEEP = Query(
    insert(uses)
    .from_select(["session_id", "agent_id"], select(_session_id, agents.c.id).where(*_listed), include_defaults=False)
    .on_conflict_do_nothing()
)
_SET_STATE = Query(update(uses).where(*_this_use).values(state=bindparam("to")))
_FORGET = Query(uses.delete().where(*_this_use))

_sends_of_use = exists().where(sends.c.session_id == uses.c.session_id, sends.c.agent_id == uses.c.agent_id)
_is_open = sends.c.status != "completed", sends.c.status != "aborted"
_may_still_run = or_(
    # The last send can be resumed if it has failed, and an ended one may have `send.end` hooks left to run.
    _sends_of_use.where(sends.c.index >= sessions.c.last_started, *_is_open),
    cast(sessions.c.loose_ends, Text) != "[]",
)
_settled = (
    select(uses.c.session_id, uses.c.agent_id, _sends_of_use.label("has_sends"))
    .join_from(uses, sessions)
    .where(uses.c.state == literal_column("'replaced'"), ~_may_still_run)
    .with_for_update(of=sessions, key_share=True, skip_locked=True)
)
_SETTLED_OF_SESSION = Query(_settled.where(uses.c.session_id == _session_id))
_SETTLED = Query(_settled.add_columns(sessions.c.tenant_id).where(is_ready(JOB, uses.c.session_id)).limit(BATCH))

_below = select(sessions.c.id).where(sessions.c.id == _session_id).cte("below", recursive=True)
_below = _below.union_all(select(sessions.c.id).join(_below, sessions.c.parent_id == _below.c.id))
_LOCK_BELOW = Query(
    select(sessions.c.id)
    .where(sessions.c.id.in_(select(_below)))
    .order_by(sessions.c.id)
    .with_for_update(key_share=True)
)
_USED_BELOW = Query(
    select(uses.c.agent_id)
    .where(uses.c.session_id.in_(select(_below)))
    # Leaving out what the parent runs spares each of its children a lock on the agent that they share.
    .except_(select(uses.c.agent_id).where(uses.c.session_id == bindparam("parent"), _can_run))
)

_uses_of_agent = exists().where(uses.c.agent_id == agents.c.id)
_LOCK = Query(select(agents.c.id).where(*_listed).order_by(agents.c.id).with_for_update(key_share=True))
_unowned = *_listed, ~exists().where(workflow_agents.c.agent_id == agents.c.id)
_DELETE_UNUSED = Query(agents.delete().where(*_unowned, ~_uses_of_agent))
_RETIRE = Query(update(agents).where(*_unowned, ~_uses_of_agent.where(_can_run)).values(secrets={}, deleted=True))


async def keep(db: Executor, session_id: int, agent_ids: Iterable[int]) -> None:
    """Record that a session uses these agents. Those that have a name are ignored."""
    await db.all(_KEEP, session=session_id, ids=list(set(agent_ids)))


async def keep_for_past_sends(tx: Transaction, session: Session, agent_ids: Iterable[int]) -> None:
    """Record that a new session's sends refer to these agents, besides its own."""
    others = set(agent_ids) - {session.agent_id}
    await keep(tx, session.id, others)
    for agent_id in others:
        await tx.all(_SET_STATE, session=session.id, agent=agent_id, to="replaced")


async def replace(tx: Transaction, session: Session, old_agent_id: int) -> None:
    """Record that a locked session has changed its agent."""
    await keep(tx, session.id, [session.agent_id])
    if old_agent_id not in agents_above(session):
        await tx.all(_SET_STATE, session=session.id, agent=old_agent_id, to="replaced")
    await end_settled_uses(tx, session.id)


async def sessions_with_settled_uses(db: Executor, skip: list[str]) -> list[Item]:
    """Return a batch of the sessions in which the last send of a replaced agent has ended."""
    return [Item(row["session_id"], tenant_id=row["tenant_id"]) for row in await db.all(_SETTLED, skip=skip)]


async def end_settled_uses(tx: Transaction, session_id: int) -> None:
    """End a session's uses of the replaced agents whose last send has ended."""
    for use in await tx.all(_SETTLED_OF_SESSION, session=session_id):
        await _end_use(tx, *use)


async def used_by_family(tx: Transaction, session: Session) -> list[int]:
    """Return the agents to `collect` after a locked session and its descendants are deleted."""
    if session.has_children:
        # Otherwise a descendant could be given an agent between this reading and its deletion.
        await tx.all(_LOCK_BELOW, session=session.id)
    return [row[0] for row in await tx.all(_USED_BELOW, session=session.id, parent=session.parent_id)]


async def collect(tx: Transaction, agent_ids: Collection[int]) -> None:
    """Delete those of these agents that have no use, and the secrets of those that no session can run."""
    # The lock comes first, or two transactions that each end a use would both still see the other's.
    for query in (_LOCK, _DELETE_UNUSED, _RETIRE) if agent_ids else ():
        await tx.all(query, ids=list(agent_ids))


def agents_above(session: Session) -> list[int]:
    """Return the agents of a child's ancestors, whose tools and hooks it has."""
    return [agent_id for agent_id, _ in session.lineage.grant.agents] if session.lineage else []


async def _end_use(tx: Transaction, session_id: int, agent_id: int, has_sends: bool) -> None:
    await tx.all(_SET_STATE if has_sends else _FORGET, session=session_id, agent=agent_id, to="past")
    await collect(tx, [agent_id])
