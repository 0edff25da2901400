"""Queries for agents, their versions and their secrets."""

from dataclasses import dataclass
from functools import partial

from pydantic import TypeAdapter
from sqlalchemy import Integer, bindparam, case, func, select, update
from sqlalchemy.dialects.postgresql import array, insert

from everloop.domain.agent import AgentSpec, AgentVersion
from everloop.domain.page import Page, Paging
from everloop.domain.secrets import Secrets
from everloop.store.database import Executor, Transaction
from everloop.store.paging import fetch_page
from everloop.store.query import Query, Row, RowReader
from everloop.store.tables import agent_versions, agents, sessions


@dataclass(frozen=True, slots=True)
class AgentBinding:
    """The agent that a session uses, and the version that it is pinned to, if any."""

    agent_id: int
    name: str | None
    pinned_version: int | None


_read_version = RowReader(AgentVersion)
_validate_secrets = TypeAdapter(Secrets).validate_python

_VERSIONS = select(*agents.c["id", "name", "paused", "secrets"], agent_versions).join_from(agents, agent_versions)
_of_id = agents.c.id == bindparam("id")
_by_name = (agents.c.tenant_id == bindparam("tenant"), agents.c.name == bindparam("agent"), ~agents.c.deleted)
_wanted_version = agent_versions.c.version == func.coalesce(
    bindparam("version", type_=Integer), agents.c.latest_version
)

VERSION_IF_UNPAUSED = (
    select(array([agents.c.id, agents.c.latest_version]))
    .where(agents.c.id == sessions.c.agent_id, ~agents.c.paused)
    .scalar_subquery()
    .label("unpaused")
)
"""A column with the id and latest version of a session's agent, or null if the agent is paused.

Selecting it with the session saves a send the round trip of `version_to_start`.
"""

_insert = insert(agents).values(tenant_id=bindparam("tenant"), name=bindparam("agent"))
_LOCK = Query(
    _insert.on_conflict_do_update(
        index_elements=["tenant_id", "name"], index_where=~agents.c.deleted, set_={"name": _insert.excluded.name}
    ).returning(agents)
)
_ADD_VERSION = Query(
    insert(agent_versions).values(agent_id=bindparam("id"), version=bindparam("number"), spec=bindparam("body"))
)
_SAVE = Query(
    update(agents)
    .where(agents.c.id == bindparam("agent_id"))
    .values(latest_version=bindparam("number"), built_in=bindparam("is_built_in"))
)
_SAVE_SECRETS = Query(update(agents).where(agents.c.id == bindparam("agent_id")).values(secrets=bindparam("sealed")))
_FIND = Query(_VERSIONS.where(*_by_name, _wanted_version))
_FIND_ID = Query(select(agents.c.id, agents.c.latest_version).where(*_by_name))
_GET = Query(_VERSIONS.where(_of_id, _wanted_version))
_LATEST = Query(select(agents.c.latest_version, agents.c.paused).where(_of_id))
_STILL_PAUSED = Query(select(agents.c.paused).where(_of_id).with_for_update(read=True))
_PAUSE = Query(update(agents).where(*_by_name).values(paused=bindparam("to")).returning(agents.c.id))
_due_at = func.coalesce(sessions.c.due_at, case((sessions.c.queued > 0, func.now())))
_RELEASE_HELD_SESSIONS = Query(
    update(sessions)
    .where(sessions.c.agent_id == bindparam("agent_key"), sessions.c.held)
    .values(held=False, revision=sessions.c.revision + 1, due_at=_due_at)
)
_SECRETS = Query(select(agents.c.secrets).where(_of_id))
_SOFT_DELETE = Query(
    update(agents).where(*_by_name).values(deleted=True, secrets={}).returning(agents.c.id, agents.c.paused)
)
_ALL_VERSIONS = Query(_VERSIONS.where(*_by_name).order_by(agent_versions.c.version))


def read_secrets(db: Executor, row: Row) -> Secrets:
    """Decrypt the secrets in a row of `agents`."""
    stored = _validate_secrets(db.cipher.open(row["secrets"]))
    # Earlier releases also stored an entry for each tool that has no secrets.
    return {name: found for name, found in stored.items() if not found.is_empty}


def _with_secrets(db: Executor, row: Row) -> tuple[AgentVersion, Secrets]:
    return _read_version(row), read_secrets(db, row)


async def lock(tx: Executor, tenant_id: str, name: str | None) -> tuple[int, bool, Secrets]:
    """Lock an agent's row, creating it if needed. A `name` of None always creates a new inline agent.

    Return the agent's id, whether a user has stored a spec for it, and its secrets.
    """
    (row,) = await tx.all(_LOCK, tenant=tenant_id, agent=name)
    return row["id"], bool(row["latest_version"] and not row["built_in"]), read_secrets(tx, row)


async def save(
    tx: Executor, agent_id: int, spec: AgentSpec, new_secrets: Secrets, built_in: bool, first: int = 1
) -> AgentVersion:
    """Store the secrets, and store the spec as a new version unless it equals the latest. Return the latest version.

    `first` is the number to use if the agent has no version yet.
    """
    latest = await get(tx, agent_id)
    number = latest.version if latest else first - 1
    if not latest or latest.spec != spec:
        number += 1
        await tx.all(_ADD_VERSION, id=agent_id, number=number, body=spec.model_dump(mode="json"))
    await tx.all(_SAVE, agent_id=agent_id, number=number, is_built_in=built_in)
    # Secrets that an earlier release stored in clear stay usable without a key, as long as they are not changed.
    if new_secrets != await secrets(tx, agent_id):
        await tx.all(_SAVE_SECRETS, agent_id=agent_id, sealed=tx.cipher.seal(new_secrets))
    return _read_version((await tx.all(_GET, id=agent_id, version=number))[0])


async def find(db: Executor, tenant_id: str, name: str) -> tuple[AgentVersion, Secrets] | None:
    """Return the latest version and the secrets of the agent with this name, or None."""
    row = await db.first(_FIND, tenant=tenant_id, agent=name, version=None)
    return _with_secrets(db, row) if row else None


async def find_id(db: Executor, tenant_id: str, name: str) -> tuple[int, int] | None:
    """Return the id and the latest version number of the agent with this name, or None."""
    row = await db.first(_FIND_ID, tenant=tenant_id, agent=name)
    return (row["id"], row["latest_version"]) if row else None


async def get(db: Executor, agent_id: int, version: int | None = None) -> AgentVersion | None:
    """Return one version of an agent, by default the latest."""
    row = await db.first(_GET, id=agent_id, version=version)
    return _read_version(row) if row else None


async def latest_version(db: Executor, agent_id: int) -> int:
    (row,) = await db.all(_LATEST, id=agent_id)
    return int(row["latest_version"])


async def version_to_start(tx: Transaction, agent_id: int) -> int | None:
    """Return the latest version number, or None if the agent is paused.

    A paused agent's row stays locked until this transaction ends. Otherwise it could be unpaused just before the caller
    marks its session as held, and nothing would release that session.
    """
    (row,) = await tx.all(_LATEST, id=agent_id)
    return None if row["paused"] and (await tx.all(_STILL_PAUSED, id=agent_id))[0][0] else int(row["latest_version"])


async def set_paused(tx: Transaction, tenant_id: str, name: str, paused: bool) -> bool:
    """Pause or unpause an agent, and return whether it exists. Unpausing releases the sessions that it held."""
    if (row := await tx.first(_PAUSE, tenant=tenant_id, agent=name, to=paused)) and not paused:
        await tx.all(_RELEASE_HELD_SESSIONS, agent_key=row["id"])
    return row is not None


async def secrets(db: Executor, agent_id: int) -> Secrets:
    row = await db.first(_SECRETS, id=agent_id)
    return read_secrets(db, row) if row else {}


async def page(db: Executor, tenant_id: str, paging: Paging) -> Page[tuple[AgentVersion, Secrets]]:
    """Return a page of the tenant's named agents, each at its latest version."""
    listed = _VERSIONS.where(
        agents.c.tenant_id == tenant_id,
        agents.c.name.is_not(None),
        ~agents.c.deleted,
        agent_versions.c.version == agents.c.latest_version,
    )
    return await fetch_page(db, listed, [agents.c.name], paging, partial(_with_secrets, db))


async def version_page(db: Executor, agent_id: int, paging: Paging) -> Page[tuple[AgentVersion, Secrets]]:
    versions = _VERSIONS.where(agents.c.id == agent_id)
    return await fetch_page(db, versions, [agent_versions.c.version], paging, partial(_with_secrets, db))


async def all_versions(db: Executor, tenant_id: str, name: str) -> list[AgentVersion]:
    """Return every version of the agent with this name, oldest first."""
    return [_read_version(row) for row in await db.all(_ALL_VERSIONS, tenant=tenant_id, agent=name)]


async def soft_delete(db: Executor, tenant_id: str, name: str) -> tuple[int, bool] | None:
    """Mark an agent as deleted, which frees its name and drops its secrets. Return its id and whether it is paused.

    Its versions are kept, because sessions and their rounds refer to them.
    """
    row = await db.first(_SOFT_DELETE, tenant=tenant_id, agent=name)
    return (row["id"], row["paused"]) if row else None
