"""Queries for the workflows that are stored by name, and for which of them a run came from."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import ARRAY, BigInteger, Integer, any_, bindparam, func, select, update
from sqlalchemy.dialects.postgresql import insert

from everloop.domain.jsontext import Json
from everloop.domain.page import Page, Paging
from everloop.store import inline_agents
from everloop.store.agents import AgentBinding
from everloop.store.database import Executor, Transaction
from everloop.store.paging import fetch_page
from everloop.store.query import Query, RowReader
from everloop.store.tables import agents, workflow_agents, workflow_runs, workflow_versions, workflows


@dataclass(frozen=True, slots=True)
class WorkflowVersion:
    """One stored version of a workflow."""

    workflow_id: int
    name: str
    version: int
    spec: Json
    """Its inline agents have masks for their secrets, and are here only to be shown."""
    agents: dict[str, AgentBinding]
    """The stored version of each inline agent, by the name that stands for it in a run."""
    created_at: datetime


@dataclass(frozen=True, slots=True)
class RunOrigin:
    """The stored workflow that a run was started from."""

    workflow: str
    workflow_version: int


_read_version, _read_origin = RowReader(WorkflowVersion), RowReader(RunOrigin)
_versions = select(workflows.c.name, workflow_versions).join_from(workflows, workflow_versions)
_named = workflows.c.tenant_id == bindparam("tenant"), workflows.c.name == bindparam("named")
_of_id = workflows.c.id == bindparam("key")
_is_wanted = workflow_versions.c.version == func.coalesce(
    bindparam("number", type_=Integer), workflows.c.latest_version
)

_insert = insert(workflows).values(tenant_id=bindparam("tenant"), name=bindparam("named"))
_LOCK_OR_CREATE = Query(
    _insert.on_conflict_do_update(index_elements=["tenant_id", "name"], set_={"name": _insert.excluded.name}).returning(
        workflows.c.id
    )
)
_LOCK = Query(select(workflows.c.id).where(*_named).with_for_update())
_HOLD = Query(select(workflows.c.latest_version).where(*_named).with_for_update(read=True, key_share=True))
_FIND = Query(_versions.where(*_named, _is_wanted))
_ADD_VERSION = Query(
    insert(workflow_versions)
    .values(workflow_id=bindparam("key"), version=bindparam("number"), spec=bindparam("body"), agents=bindparam("pins"))
    .add_cte(update(workflows).where(_of_id).values(latest_version=bindparam("number")).cte("latest"))
)
_DELETE = Query(workflows.delete().where(_of_id))

_AGENTS = Query(select(*workflow_agents.c["leaf", "agent_id"]).where(workflow_agents.c.workflow_id == bindparam("key")))
_ADD_AGENT = Query(
    insert(workflow_agents).values({column.name: bindparam(column.name) for column in workflow_agents.c})
)
_ids = bindparam("ids", type_=ARRAY(BigInteger))
_DROP_SECRETS = Query(update(agents).where(agents.c.id == any_(_ids)).values(secrets={}))

_SET_ORIGIN = Query(
    update(workflow_runs)
    .where(workflow_runs.c.session_id == bindparam("run"))
    .values(workflow=bindparam("named"), workflow_version=bindparam("number"))
)
_ORIGINS = Query(
    select(*workflow_runs.c["session_id", "workflow", "workflow_version"]).where(
        workflow_runs.c.session_id == any_(_ids), workflow_runs.c.workflow.is_not(None)
    )
)


async def lock_or_create(tx: Transaction, tenant_id: str, name: str) -> int:
    """Lock a workflow's row, creating it if needed, and return its id."""
    (row,) = await tx.all(_LOCK_OR_CREATE, tenant=tenant_id, named=name)
    return int(row["id"])


async def hold(tx: Transaction, tenant_id: str, name: str) -> int | None:
    """Keep a workflow from being deleted until the transaction ends. Return its latest version, if it exists."""
    row = await tx.first(_HOLD, tenant=tenant_id, named=name)
    return row["latest_version"] if row else None


async def find(db: Executor, tenant_id: str, name: str, version: int | None = None) -> WorkflowVersion | None:
    """Return one version of a workflow, by default the latest."""
    row = await db.first(_FIND, tenant=tenant_id, named=name, number=version)
    return _read_version(row) if row else None


async def add_version(
    tx: Transaction, workflow_id: int, number: int, spec: Json, pins: dict[str, AgentBinding]
) -> None:
    await tx.all(_ADD_VERSION, key=workflow_id, number=number, body=spec, pins=pins)


async def page(db: Executor, tenant_id: str, paging: Paging) -> Page[WorkflowVersion]:
    """Return a page of the tenant's workflows, each at its latest version."""
    is_latest = workflow_versions.c.version == workflows.c.latest_version
    listed = _versions.where(workflows.c.tenant_id == tenant_id, is_latest)
    return await fetch_page(db, listed, [workflows.c.name], paging, _read_version)


async def version_page(db: Executor, workflow_id: int, paging: Paging) -> Page[WorkflowVersion]:
    listed = _versions.where(workflows.c.id == workflow_id)
    return await fetch_page(db, listed, [workflow_versions.c.version], paging, _read_version)


async def agents_of(db: Executor, workflow_id: int) -> dict[str, int]:
    """Return the id of each inline agent that a version of the workflow has had, by its leaf."""
    return {row["leaf"]: row["agent_id"] for row in await db.all(_AGENTS, key=workflow_id)}


async def add_agent(tx: Transaction, workflow_id: int, leaf: str, agent_id: int) -> None:
    await tx.all(_ADD_AGENT, workflow_id=workflow_id, leaf=leaf, agent_id=agent_id)


async def delete(tx: Transaction, tenant_id: str, name: str) -> bool:
    """Delete a workflow, its secrets, and those of its inline agents that no run uses. Return whether it existed."""
    if not (row := await tx.first(_LOCK, tenant=tenant_id, named=name)):
        return False
    agent_ids = list((await agents_of(tx, row["id"])).values())
    await tx.all(_DELETE, key=row["id"])
    await inline_agents.collect(tx, agent_ids)
    await tx.all(_DROP_SECRETS, ids=agent_ids)
    return True


async def set_origin(tx: Transaction, run_id: int, stored: WorkflowVersion) -> None:
    await tx.all(_SET_ORIGIN, run=run_id, named=stored.name, number=stored.version)


async def origins(db: Executor, run_ids: Collection[int]) -> dict[int, RunOrigin]:
    """Return the origin of each of these runs that was started from a stored workflow."""
    return {row["session_id"]: _read_origin(row) for row in await db.all(_ORIGINS, ids=list(run_ids))}
