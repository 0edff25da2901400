"""Storing workflows by name, with versions.

The inline agent of a leaf is stored as an agent with no name, which the workflow owns and gives new versions. Its
secrets are therefore encrypted, masked and replaced exactly as those of a named agent.
"""

import json
from functools import partial
from typing import Any

from everloop.domain import offload, secrets
from everloop.domain.caller import Caller
from everloop.domain.errors import Invalid, NotFound
from everloop.domain.jsontext import Json
from everloop.domain.page import Page, Paging
from everloop.domain.workflow import Workflow
from everloop.features.workflows import queries
from everloop.features.workflows.leaf_agents import InlineAgent, LeafAgents
from everloop.features.workflows.queries import WorkflowVersion
from everloop.services.agents import AgentService
from everloop.store.agents import AgentBinding
from everloop.store.database import Database, Transaction
from everloop.workflows.validation import SpecValidation, validate_spec

_NAMES_OF_ROUTES = ("runs", "schema")


class StoredWorkflowService:
    """Validates, stores and deletes a tenant's named workflows."""

    def __init__(self, db: Database, agents: AgentService, leaf_agents: LeafAgents) -> None:
        self._db = db
        self._agents = agents
        self._leaf_agents = leaf_agents

    async def put(self, caller: Caller, name: str, spec: Any) -> WorkflowVersion:
        """Check a spec and store it, as a new version if it has changed."""
        if name in _NAMES_OF_ROUTES:
            raise Invalid(("name", f"/v1/workflows/{name} is another route; choose another name"))
        validation = await offload.run(validate_spec, spec, "")
        await self._leaf_agents.read_documents(caller, validation)
        async with self._db.transaction() as tx:
            workflow_id = await queries.lock_or_create(tx, caller.tenant_id, name)
            pins = await self._store_inline_agents(tx, caller, workflow_id, validation)
            shown = Workflow.model_validate(spec).model_dump(mode="json", by_alias=True, exclude_unset=True)
            latest = await queries.find(tx, caller.tenant_id, name)
            if not latest or (_canonical(latest.spec), latest.agents) != (_canonical(shown), pins):
                await queries.add_version(tx, workflow_id, latest.version + 1 if latest else 1, shown, pins)
            return await find_version(tx, caller, name)

    async def get(self, caller: Caller, name: str) -> WorkflowVersion:
        if found := await queries.find(self._db, caller.tenant_id, name):
            return found
        raise _not_found(name)

    async def page(self, caller: Caller, paging: Paging) -> Page[WorkflowVersion]:
        return await queries.page(self._db, caller.tenant_id, paging)

    async def versions(self, caller: Caller, name: str, paging: Paging) -> Page[WorkflowVersion]:
        return await queries.version_page(self._db, (await self.get(caller, name)).workflow_id, paging)

    async def delete(self, caller: Caller, name: str) -> None:
        """Delete a workflow with its versions and secrets. Each run has its own copy of the spec."""
        async with self._db.transaction() as tx:
            if not await queries.delete(tx, caller.tenant_id, name):
                raise _not_found(name)

    async def _store_inline_agents(
        self, tx: Transaction, caller: Caller, workflow_id: int, validation: SpecValidation
    ) -> dict[str, AgentBinding]:
        """Check every leaf, and store its inline agent. Leave that in the spec with its secrets masked."""
        owned, masked = await queries.agents_of(tx, workflow_id), list[tuple[InlineAgent, Json]]()

        async def store(inline: InlineAgent) -> AgentBinding:
            leaf = _leaf_key(inline)
            agent = await self._agents.put_inline(tx, caller, owned.get(leaf), inline.spec, f"{inline.path}.agent.")
            if leaf not in owned:
                await queries.add_agent(tx, workflow_id, leaf, owned.setdefault(leaf, agent.id))
            masked.append((inline, agent.spec.model_dump(mode="json", exclude_defaults=True)))
            return AgentBinding(agent.id, None, agent.version)

        agents = await self._leaf_agents.pin(tx, caller, validation, store)
        for inline, shown in masked:
            inline.leaf["agent"] = shown
        return {inline.name: agents[inline.name] for inline, _ in masked}


async def find_version(tx: Transaction, caller: Caller, choice: str) -> WorkflowVersion:
    """Return the version that `name` or `name@version` stands for. It cannot be deleted until the transaction ends."""
    name, _, pin = choice.partition("@")
    if (latest := await queries.hold(tx, caller.tenant_id, name)) is None:
        raise _not_found(name)
    if found := await queries.find(tx, caller.tenant_id, name, int(pin) if pin else latest):
        return found
    raise NotFound("workflow_not_found", f"The workflow {name} has no version {pin}. Its latest is {latest}.")


def _leaf_key(inline: InlineAgent) -> str:
    """Return what identifies a leaf from one version to the next."""
    if isinstance(node_id := inline.leaf.get("id"), str):
        return node_id[:64]
    # A position would hand the secrets to another leaf, or lose them, as soon as a step is added before this one.
    if secrets.split(inline.spec, {})[1]:
        raise Invalid((f"{inline.path}.id", "give this node an id, under which the secrets of its agent are kept"))
    return inline.name


_canonical = partial(json.dumps, sort_keys=True)


def _not_found(name: str) -> NotFound:
    return NotFound("workflow_not_found", f"There is no workflow {name[:64]!r}. PUT /v1/workflows/{{name}} stores one.")
