"""Loads agent versions and builds their tools and hooks. A version never changes, so the result is cached."""

from collections.abc import Iterator

from cachetools import LRUCache

from everloop.context.projection import Projector
from everloop.domain.agent import AgentSpec
from everloop.domain.pool import DEFAULT_POOL
from everloop.domain.send import Notice
from everloop.domain.session import Session
from everloop.domain.state import SessionState
from everloop.hooks.custom import CustomHooks
from everloop.hooks.tool_filter import ToolFilters
from everloop.loop.agent import Agent
from everloop.loop.policies.chain import PolicyChain
from everloop.loop.profiles import profile_of
from everloop.loop.tool_discovery import unavailable_warning
from everloop.store import agents
from everloop.store.database import Executor, Transaction
from everloop.tools.tool import NoSuchTool, Tool
from everloop.tools.toolbox import Toolbox

_CACHED_VERSIONS = 256


class AgentCatalog:
    """Gives the loop and the services an `Agent` for a session or for a stored version."""

    def __init__(self, toolbox: Toolbox, custom_hooks: CustomHooks, policies: PolicyChain) -> None:
        self._toolbox = toolbox
        self._custom_hooks = custom_hooks
        self._policies = policies
        self._cache = LRUCache[tuple[int, int], Agent](_CACHED_VERSIONS)

    def faults(self, spec: AgentSpec) -> Iterator[tuple[str, str]]:
        """Yield a field and a message for each problem with the spec's tools and hooks."""
        yield from self._toolbox.faults(spec)
        yield from self._custom_hooks.faults(spec)
        if any(hook.tools is not None for hook in spec.hooks):
            yield from ToolFilters(spec, self._tools(spec, 0)[0], self._toolbox.discoveries(spec, 0)).faults()

    async def for_next_send(self, db: Executor, session: Session) -> Agent:
        """Return the version that a new send of this session would use: the pinned one, or else the latest."""
        version = session.pinned_version or await agents.latest_version(db, session.agent_id)
        return await self.version(db, session, session.agent_id, version)

    async def for_next_send_unless_paused(self, tx: Transaction, state: SessionState) -> Agent | None:
        """Return the same as `for_next_send`. If the agent is paused, mark the session as held and return None."""
        session, known_latest = state.session, state.latest_versions.get(state.session.agent_id)
        latest = None if session.held else known_latest or await agents.version_to_start(tx, session.agent_id)
        session.held = latest is None
        return await self.version(tx, session, session.agent_id, session.pinned_version or latest) if latest else None

    async def version(self, db: Executor, session: Session, agent_id: int, version: int) -> Agent:
        """Return that version of the agent, with the tools and hooks that the session's profile chooses."""
        if (agent := await self.stored(db, agent_id, version)) is None:
            raise LookupError(f"agent {agent_id} has no version {version}")
        ancestors = [await self.stored(db, *key) for key in session.lineage.grant.agents] if session.lineage else []
        return profile_of(session).adapt_agent(agent, session, ancestors, self._policies)

    async def stored(self, db: Executor, agent_id: int, version: int) -> Agent | None:
        """Return that version of the agent exactly as its spec describes it, or None if there is no such version."""
        key = agent_id, version
        if (agent := self._cache.get(key)) is None and (stored := await agents.get(db, agent_id, version)):
            agent = self._cache[key] = self._build(agent_id, version, stored.spec)
        return agent

    async def uncommitted(self, tx: Transaction, agent_id: int, version: int) -> Agent | None:
        """Like `stored`, but cache nothing. If this transaction is rolled back, another spec may get the number."""
        stored = await agents.get(tx, agent_id, version)
        return self._build(agent_id, version, stored.spec) if stored else None

    def _tools(self, spec: AgentSpec, agent_id: int) -> tuple[dict[str, Tool], list[Notice]]:
        """Return the agent's fixed tools, and a warning for each entry that this process cannot provide."""
        tools: dict[str, Tool] = {}
        warnings = []
        for entry in spec.tools:
            try:
                tools |= {tool.name: tool for tool in self._toolbox.build(entry, spec, agent_id)}
            except NoSuchTool as error:
                warnings.append(unavailable_warning(entry.name, str(error)))
        tools |= {tool.name: tool for tool in self._toolbox.task_tools(spec) if tool.name not in tools}
        return tools, warnings

    def _build(self, agent_id: int, version: int, spec: AgentSpec) -> Agent:
        tools, warnings = self._tools(spec, agent_id)
        discoveries = self._toolbox.discoveries(spec, agent_id)
        filters = ToolFilters(spec, tools, discoveries)
        custom_hooks = self._custom_hooks.build(spec, agent_id, filters)
        hooks = self._policies.hooks_for(spec, custom_hooks, tools)
        if spec.context.mode == "slice":
            tools = {name: tool.with_note() for name, tool in tools.items()}
        tool_projectors = {name: tool.project for name, tool in tools.items() if tool.project}
        return Agent(
            id=agent_id,
            version=version,
            spec=spec,
            tools=tools,
            discoveries={name: filters.checked(name, discovery) for name, discovery in discoveries.items()},
            custom_hooks=custom_hooks,
            hooks=hooks,
            warnings=warnings,
            projector=Projector(spec.context.projection_chars, tool_projectors),
            pool=spec.pool or DEFAULT_POOL,
        )
