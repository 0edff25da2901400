"""Agent versions, made ready to run. A version never changes, so each is built once."""

from collections import OrderedDict
from dataclasses import dataclass

from app.context.project import Projector
from app.domain.agent import AgentSpec
from app.domain.send import Notice, Send
from app.domain.session import Session
from app.hooks.dispatch import Hooks
from app.loop.memory import Memory
from app.store import agents
from app.store.database import Executor
from app.tools.builtin import PASS_TURN
from app.tools.tool import Tool
from app.tools.toolbox import NoSuchTool, Toolbox

_CACHED_VERSIONS = 256


@dataclass(frozen=True, slots=True)
class Agent:
    id: int
    version: int
    spec: AgentSpec
    tools: dict[str, Tool]
    hooks: Hooks
    warnings: list[Notice]
    projector: Projector

    def tools_for(self, send: Send) -> dict[str, Tool]:
        tools = self.tools
        if (names := send.options.tools) is not None:
            tools = {name: tool for name, tool in tools.items() if name in names or tool.group in names}
        return {**tools, PASS_TURN.name: PASS_TURN} if send.source in ("timer", "task") else dict(tools)

    def instructions_for(self, session: Session, send: Send) -> str | None:
        choices = (send.options.instructions, session.instructions, self.spec.instructions)
        return next((text for text in choices if text is not None), None)


class AgentCatalog:
    def __init__(self, toolbox: Toolbox, hooks: Hooks, memory: Memory) -> None:
        self._toolbox = toolbox
        self._hooks = hooks
        self._memory = memory
        self._cache: OrderedDict[tuple[int, int], Agent] = OrderedDict()

    async def of_session(self, db: Executor, session: Session) -> Agent:
        """The version that a send would start with now."""
        version = session.pinned_version or await agents.latest_version(db, session.agent_id)
        return await self.version(db, session.agent_id, version)

    async def version(self, db: Executor, agent_id: int, version: int) -> Agent:
        key = agent_id, version
        if key not in self._cache:
            stored = await agents.get(db, agent_id, version)
            if stored is None:
                raise LookupError(f"agent {agent_id} has no version {version}")
            self._cache[key] = self._build(agent_id, version, stored.spec)
        self._cache.move_to_end(key)
        if len(self._cache) > _CACHED_VERSIONS:
            self._cache.popitem(last=False)
        return self._cache[key]

    def _build(self, agent_id: int, version: int, spec: AgentSpec) -> Agent:
        tools: dict[str, Tool] = {}
        warnings = []
        for entry in spec.tools:
            try:
                tools |= {tool.name: tool for tool in self._toolbox.build(entry, agent_id)}
            except NoSuchTool as error:
                warnings.append(Notice("tool_unavailable", f"The model is not offered {entry.name}: {error}."))
        if spec.context.mode == "slice":
            tools = {name: tool.with_note() for name, tool in tools.items()}
        own = {name: tool.project for name, tool in tools.items() if tool.project}
        hooks = self._memory.plug_into(self._hooks, spec)
        return Agent(agent_id, version, spec, tools, hooks, warnings, Projector(spec.context.projection_chars, own))
