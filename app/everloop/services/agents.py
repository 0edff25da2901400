"""Storing and reading agents, and choosing the agent of a new session."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from everloop.domain import offload, placeholders, secrets
from everloop.domain.agent import DEFAULT_AGENT, AgentSpec, AgentVersion
from everloop.domain.archive import ArchivedAgent
from everloop.domain.caller import Caller
from everloop.domain.declared_agent import DeclaredAgent
from everloop.domain.errors import Forbidden, Invalid, NotFound, SetupError
from everloop.domain.page import Page, Paging
from everloop.domain.precondition import Precondition
from everloop.domain.session import Session
from everloop.domain.tenant import TenantLimits
from everloop.loop.run import Runtime
from everloop.settings import DEMO_MODEL
from everloop.store import agents, configured_agents
from everloop.store.agents import AgentBinding
from everloop.store.database import Executor, Transaction
from everloop.store.encryption import SecretKeyRequired
from everloop.tools.openapi.resolver import Fetch, OpenApiResolver

_FAULTS_SHOWN = 20
_BUDGET_THAT_0_2_STORED = 24_000


@dataclass(frozen=True, slots=True)
class AgentDiff:
    """What storing a spec would change. Both specs have their secrets masked."""

    changes: bool
    version: int | None
    before: AgentSpec | None
    after: AgentSpec
    changed_secrets: list[str]


class AgentService:
    """Validates and stores a tenant's agents, and resolves the agent that a session uses."""

    def __init__(self, runtime: Runtime, openapi: OpenApiResolver) -> None:
        self._runtime = runtime
        self._openapi = openapi
        self._db, self._catalog, self._models = runtime.committer.db, runtime.agents, runtime.models

    async def put(self, caller: Caller, name: str, spec: AgentSpec, condition: Precondition) -> AgentVersion:
        """Check a spec and store it, as a new version if it has changed."""
        spec = await self._prepare(caller.tenant_id, name, spec)
        async with self._db.transaction() as tx:
            agent_id, _, old_secrets = await agents.lock(tx, caller.tenant_id, name)
            latest = await agents.get(tx, agent_id)
            condition.check(latest.etag if latest else None, f"The agent {name}")
            return await _store_version(tx, agent_id, old_secrets, spec, "")

    async def put_inline(
        self, tx: Transaction, caller: Caller, agent_id: int | None, spec: AgentSpec, field: str
    ) -> AgentVersion:
        """Like `put`, for an inline agent whose owner keeps it from being changed meanwhile. None makes a new one."""
        spec = await self._prepare(caller.tenant_id, None, spec, field, tx, fetch="never")
        agent_id = agent_id or (await agents.lock(tx, caller.tenant_id, None))[0]
        return await _store_version(tx, agent_id, await agents.secrets(tx, agent_id), spec, field)

    async def diff(self, caller: Caller, name: str, spec: AgentSpec) -> AgentDiff:
        """Return what `put` would change, or raise what it would raise. Nothing is stored."""
        spec = await self._prepare(caller.tenant_id, name, spec)
        latest, old_secrets = await agents.find(self._db, caller.tenant_id, name) or (None, {})
        new_spec, new_secrets = _split_secrets(spec, old_secrets, "")
        if new_secrets != old_secrets:
            # This raises if the service has no key to encrypt them with.
            self._db.cipher.seal(new_secrets)
        return AgentDiff(
            changes=not latest or (latest.spec, old_secrets) != (new_spec, new_secrets),
            version=latest.version if latest else None,
            before=_as_shown(latest.spec, old_secrets) if latest else None,
            after=_as_shown(new_spec, new_secrets),
            changed_secrets=list(secrets.changed(spec, old_secrets)),
        )

    async def store_configured(self, tenant_id: str, declared: Sequence[DeclaredAgent]) -> AgentVersion:
        """Store the project's agents that have changed, at start-up. Return the default agent.

        They are stored together, so that a mistake in one does not leave half of a change in place.
        """
        await self._runtime.tenants.add(tenant_id)
        specs = []
        for agent in declared:
            with _naming_its_place(agent):
                # A cost limit can be lifted only through the API, so it must not stop the start. The send is refused.
                specs.append(
                    await self._prepare(tenant_id, agent.name, agent.spec, limits=TenantLimits(), fetch="if_new")
                )
        async with self._db.transaction() as tx:
            # Replicas that start together lock the rows in one order, so they cannot deadlock.
            for agent, spec in sorted(zip(declared, specs, strict=True), key=lambda pair: pair[0].name):
                with _naming_its_place(agent):
                    if await _has_changed_in_file(tx, tenant_id, agent.name, agent.spec):
                        await _store(tx, tenant_id, agent.name, spec, "")
        return await self.ensure_default(tenant_id)

    async def ensure_default(self, tenant_id: str) -> AgentVersion:
        """Store the built-in `default` agent for the service's settings, unless a user has stored their own."""
        sets = ["timers", "ask_user", "demo"] if self._models.default == DEMO_MODEL else ["timers"]
        tools = [{"type": "builtin", "name": name} for name in sets]
        spec = AgentSpec.model_validate(
            {"model": self._models.default, "tools": tools, "public_tools": self._models.default == DEMO_MODEL}
        )
        async with self._db.transaction() as tx:
            agent_id, is_user_defined, _ = await agents.lock(tx, tenant_id, DEFAULT_AGENT)
            existing = await agents.get(tx, agent_id) if is_user_defined else None
            return existing or await agents.save(tx, agent_id, spec, {}, built_in=True)

    async def get(self, caller: Caller, name: str) -> AgentVersion:
        """Return an agent's latest version with its secrets masked. Raise `NotFound` if the caller may not use it."""
        if _may_use(caller, name) and (found := await agents.find(self._db, caller.tenant_id, name)):
            return _with_secrets_masked(*found)
        raise _agent_not_found(name)

    async def page(self, caller: Caller, paging: Paging) -> Page[AgentVersion]:
        """List the agents that the caller may use, with their secrets masked."""
        page = await agents.page(self._db, caller.tenant_id, paging)
        usable = [_with_secrets_masked(*found) for found in page.data if _may_use(caller, found[0].name)]
        return Page(usable, page.next_cursor)

    async def versions(self, caller: Caller, name: str, paging: Paging) -> Page[AgentVersion]:
        """List an agent's versions, with their secrets masked."""
        page = await agents.version_page(self._db, (await self.get(caller, name)).id, paging)
        return Page([_with_secrets_masked(*found) for found in page.data], page.next_cursor)

    async def set_paused(self, caller: Caller, name: str, paused: bool) -> AgentVersion:
        """Pause or unpause an agent. The sends of a paused agent stay queued."""
        async with self._db.transaction() as tx:
            await agents.set_paused(tx, caller.tenant_id, name, paused)
        return await self.get(caller, name)

    async def delete(self, caller: Caller, name: str, condition: Precondition) -> tuple[int, bool]:
        """Delete an agent's name and secrets. Return its id, and whether it was paused, which it then stays."""
        async with self._db.transaction() as tx:
            if not (deleted := await agents.soft_delete(tx, caller.tenant_id, name)):
                raise _agent_not_found(name)
            if latest := await agents.get(tx, deleted[0]):
                condition.check(latest.etag, f"The agent {name}")
        if name == DEFAULT_AGENT:
            await self.ensure_default(caller.tenant_id)
        return deleted

    async def with_documents_read(self, caller: Caller, agent: str | AgentSpec) -> str | AgentSpec:
        """Fetch an inline agent's OpenAPI documents, which `bind` does not do because it holds a connection."""
        if isinstance(agent, str) or caller.user:
            return agent
        return await self._openapi.resolve(caller.tenant_id, None, agent, "agent.")

    async def bind(self, tx: Executor, caller: Caller, agent: str | AgentSpec, field: str = "agent.") -> AgentBinding:
        """Resolve `name`, `name@version` or an inline spec to the agent that a session will use.

        An inline spec is validated and stored. `field` is the prefix of the field paths in its errors.
        """
        if not isinstance(agent, str) or not _may_use(caller, agent):
            caller.require_operator("use an agent that their token does not name")
        if isinstance(agent, AgentSpec):
            agent = await self._prepare(caller.tenant_id, None, agent, field, tx, fetch="never")
            return AgentBinding((await _store(tx, caller.tenant_id, None, agent, field)).id, None, None)
        name, _, pin = agent.partition("@")
        if not (found := await agents.find_id(tx, caller.tenant_id, name)):
            raise _agent_not_found(name)
        agent_id, latest = found
        if pin and not 1 <= int(pin) <= latest:
            raise NotFound("agent_not_found", f"The agent {name} has no version {pin}. Its latest is {latest}.")
        return AgentBinding(agent_id, name, int(pin) if pin else None)

    async def pin(self, tx: Transaction, caller: Caller, agent: str | AgentSpec, field: str = "agent.") -> AgentBinding:
        """Like `bind`, but always fix the version: the current one, unless the name gives another."""
        found = await self.bind(tx, caller, agent, field)
        return replace(found, pinned_version=found.pinned_version or await agents.latest_version(tx, found.agent_id))

    async def bind_imported(self, tx: Transaction, caller: Caller, agent: ArchivedAgent, field: str) -> AgentBinding:
        """Resolve the agent of an imported session.

        It is the tenant's agent of that name if that has the same version and spec, and the secrets that the export
        names. Otherwise it is an inline copy, whose tools and hooks are not called if they lack their secrets.
        """
        found = await agents.find_id(tx, caller.tenant_id, agent.name) if agent.name else None
        existing = await agents.get(tx, found[0], agent.version) if found else None
        if (
            existing
            and _is_same(existing.spec, agent.spec)
            and not secrets.missing(agent.spec, await agents.secrets(tx, existing.id))
        ):
            return AgentBinding(existing.id, existing.name, existing.version)
        await self._check(caller.tenant_id, agent.spec, field, tx)
        agent_id, _, _ = await agents.lock(tx, caller.tenant_id, None)
        await agents.save(tx, agent_id, *secrets.split(agent.spec, {}), built_in=False, first=agent.version)
        return AgentBinding(agent_id, None, None)

    async def missing_secrets(self, db: Executor, agent_id: int, version: int | None) -> list[secrets.MissingSecret]:
        """Return the secrets that a stored version, by default the latest, was set up with and does not have now."""
        agent = await agents.get(db, agent_id, version)
        return secrets.missing(agent.spec, await agents.secrets(db, agent_id)) if agent else []

    async def bind_forked(
        self, tx: Transaction, caller: Caller, session: Session, agent: ArchivedAgent
    ) -> AgentBinding:
        """Bind a fork to its original's agent.

        An inline agent is deleted with its session, so it is copied, with its secrets.
        """
        if session.agent:
            return AgentBinding(session.agent_id, session.agent, session.pinned_version)
        agent_id, _, _ = await agents.lock(tx, caller.tenant_id, None)
        await agents.save(tx, agent_id, agent.spec, await agents.secrets(tx, session.agent_id), False, agent.version)
        return AgentBinding(agent_id, None, None)

    async def _prepare(
        self,
        tenant_id: str,
        name: str | None,
        spec: AgentSpec,
        prefix: str = "",
        tx: Executor | None = None,
        limits: TenantLimits | None = None,
        fetch: Fetch = "always",
    ) -> AgentSpec:
        """Return a spec that a user wrote as it is to be stored, or raise if it cannot be used."""
        spec = await self._openapi.resolve(tenant_id, name, spec, prefix, fetch)
        if spec.expand_instructions is None and placeholders.has_any(spec):
            found = await agents.find(tx or self._db, tenant_id, name) if name else None
            # Braces that 0.2.0 stored are text. They stay so when a program or a file gives the same text again.
            old = found[0].spec if found else None
            if not (old and old.expand_instructions is None and old.instructions == spec.instructions):
                spec = spec.model_copy(update={"expand_instructions": True})
        await self._check(tenant_id, spec, prefix, tx, limits)
        return spec

    async def _check(
        self,
        tenant_id: str,
        spec: AgentSpec,
        prefix: str,
        tx: Executor | None = None,
        limits: TenantLimits | None = None,
    ) -> None:
        """Raise if the spec cannot be used. Grants are checked first, since other errors list what the service has."""
        tenant = await self._runtime.tenants.spec(tenant_id, tx)
        if missing := list(dict.fromkeys(tenant.grants.missing(spec, self._runtime.grant_rules)))[:20]:
            raise Forbidden("not_granted", f"The admin has not granted this tenant {', '.join(missing)}.")
        faults = await offload.run(lambda: [*self._catalog.faults(spec), *placeholders.faults(spec)])
        if faults := [*faults, *self._models.validation_errors(spec, limits or tenant.limits)]:
            raise Invalid(*((prefix + field, message) for field, message in faults))


async def _store(tx: Executor, tenant_id: str, name: str | None, spec: AgentSpec, prefix: str) -> AgentVersion:
    """Store a spec, with its secrets kept apart from it. An agent with no name is an inline one."""
    agent_id, _, old_secrets = await agents.lock(tx, tenant_id, name)
    return await _store_version(tx, agent_id, old_secrets, spec, prefix)


async def _store_version(
    tx: Executor, agent_id: int, old_secrets: secrets.Secrets, spec: AgentSpec, prefix: str
) -> AgentVersion:
    spec, agent_secrets = _split_secrets(spec, old_secrets, prefix)
    return _with_secrets_masked(await agents.save(tx, agent_id, spec, agent_secrets, built_in=False), agent_secrets)


def _split_secrets(spec: AgentSpec, stored: secrets.Secrets, prefix: str) -> tuple[AgentSpec, secrets.Secrets]:
    if faults := [(prefix + field, message) for field, message in secrets.faults(spec, stored)]:
        raise Invalid(*faults[:_FAULTS_SHOWN])
    return secrets.split(spec, stored)


@contextmanager
def _naming_its_place(agent: DeclaredAgent) -> Iterator[None]:
    """Turn the refusal of a project's agent into a `SetupError` with its file and line."""
    try:
        yield
    except (Invalid, Forbidden, SecretKeyRequired) as error:
        faults = error.faults if isinstance(error, Invalid) else [("", error.detail)]
        raise SetupError("\n".join(agent.describe(*fault) for fault in faults)) from None


async def _has_changed_in_file(tx: Transaction, tenant_id: str, name: str, spec: AgentSpec) -> bool:
    """Record what the file says about an agent, and return whether that is new."""
    if (has_changed := await configured_agents.record(tx, tenant_id, name, spec)) is not None:
        return has_changed
    # Releases up to 0.2.0 kept no record. If the file matches only an older version, a `PUT` has replaced that since.
    matches = [_is_same(spec, version.spec) for version in await agents.all_versions(tx, tenant_id, name)]
    return not any(matches) or matches[-1]


def _is_same(spec: AgentSpec, stored: AgentSpec) -> bool:
    """Return whether `stored` is what this or an earlier release would store for `spec`, apart from its secrets."""
    spec, stored = secrets.without_secrets(spec), secrets.without_secrets(stored)
    if spec.context.budget_tokens is None and stored.context.budget_tokens == _BUDGET_THAT_0_2_STORED:
        spec.context = spec.context.model_copy(update={"budget_tokens": _BUDGET_THAT_0_2_STORED})
    return spec == stored


def _may_use(caller: Caller, name: str | None) -> bool:
    return not caller.user or name in caller.user.agents


def _with_secrets_masked(agent: AgentVersion, stored: secrets.Secrets) -> AgentVersion:
    return replace(agent, spec=_as_shown(agent.spec, stored))


def _as_shown(spec: AgentSpec, stored: secrets.Secrets) -> AgentSpec:
    """Return a stored spec with its secrets masked, in a form that means the same if it is stored again."""
    shown = secrets.masked(spec, stored)
    if shown.expand_instructions is None and placeholders.has_any(shown):
        shown.expand_instructions = False
    return shown


def _agent_not_found(name: str) -> NotFound:
    return NotFound("agent_not_found", f"There is no agent {name[:64]!r}. PUT /v1/agents/{{name}} stores one.")
