"""The queries for one user's entries. The loop also reads and writes entries, so the rest is in the store."""

from collections.abc import Sequence

from sqlalchemy import ARRAY, ColumnElement, Text, and_, any_, bindparam, or_, select

from everloop.domain.context import ContextPolicy
from everloop.domain.entry import MADE_PUBLIC
from everloop.store import agents, memory_identities
from everloop.store.database import Executor
from everloop.store.query import Query
from everloop.store.tables import entries

_of_user = entries.c.tenant_id == bindparam("tenant"), entries.c.scope == "user", entries.c.owner == bindparam("user")
_ANY_OF_USER = Query(select(entries.c.id).where(*_of_user).limit(1))
_DELETE_OF_USER = Query(entries.delete().where(*_of_user))


def is_memory_of(agent_names: Sequence[str]) -> ColumnElement[bool]:
    """Select what these agents' models wrote or an operator made public, unless it belongs to another agent."""
    names = bindparam("agents", list(agent_names), ARRAY(Text))
    is_theirs = or_(entries.c.agent == "", entries.c.agent == any_(names))
    writers = [*agent_names, MADE_PUBLIC] if agent_names else []
    is_public = entries.c.noted_by == any_(bindparam("writers", writers, ARRAY(Text)))
    return and_(entries.c.kind != "lesson", is_public, is_theirs)


async def entries_budget(db: Executor, tenant_id: str, agent: str | None) -> int:
    """Return the tokens that an agent has for entries, or the default if there is no such agent."""
    if agent and (found := await agents.find_id(db, tenant_id, agent)):
        return (await memory_identities.of_version(db, *found)).entries_budget
    return ContextPolicy().entries_budget


async def delete_of_user(db: Executor, tenant_id: str, user_id: str) -> None:
    # An edit replaces an entry's row, and a deletion that waited for the edit does not see the new row.
    while await db.first(_ANY_OF_USER, tenant=tenant_id, user=user_id):
        await db.all(_DELETE_OF_USER, tenant=tenant_id, user=user_id)
