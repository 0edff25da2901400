"""Agent versions, made ready to run. A version never changes, so each is built once."""

from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass

from app.context.project import Projector
from app.domain.agent import AgentSpec
from app.domain.send import Notice, Send
from app.domain.session import Session
from app.domain.text import clean
from app.hooks.dispatch import Hooks
from app.loop.memory import Memory
from app.store import agents
from app.store.database import Executor
from app.tools.builtin import PASS_TURN
from app.tools.tool import Discovery, NoSuchTool, Tool
from app.tools.toolbox import Toolbox

_CACHED_VERSIONS = 256


@dataclass(frozen=True, slots=True)
class Agent:
    id: int
    version: int
    spec: AgentSpec
    tools: dict[str, Tool]
    discoveries: dict[str, Discovery]
    hooks: Hooks
    warnings: list[Notice]
    projector: Projector

    def tools_for(self, send: Send, discovered: Sequence[Tool] = ()) -> dict[str, Tool]:
        found = [tool.with_note() if self.spec.context.mode == "slice" else tool for tool in discovered]
        tools = self.tools | {tool.name: tool for tool in found if tool.name not in self.tools}
        if (names := send.options.tools) is not None:
            tools = {name: tool for name, tool in tools.items() if name in names or tool.group in names}
        for offer in send.options.client_tools:
            if offer.name not in self.tools:
                tools.setdefault(offer.name, Tool(offer.name, offer.description, offer.parameters, None, "client_tool"))
        return {**tools, PASS_TURN.name: PASS_TURN} if send.source in ("timer", "task") else tools

    def instructions_for(self, session: Session, send: Send) -> str | None:
        choices = (send.options.instructions, session.instructions, self.spec.instructions)
        chosen = next((text for text in choices if text is not None), None)
        guidance = [tool.guidance for tool in self.tools_for(send).values() if tool.guidance]
        return "\n\n".join(filter(None, [chosen, *guidance])) if guidance else chosen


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
                warnings.append(unavailable(entry.name, error))
        if spec.context.mode == "slice":
            tools = {name: tool.with_note() for name, tool in tools.items()}
        discoveries = {e.name: self._toolbox.discovery(e, agent_id) for e in spec.tools if e.type == "mcp"}
        own = {name: tool.project for name, tool in tools.items() if tool.project}
        hooks = self._memory.plug_into(self._hooks, spec)
        return Agent(
            agent_id, version, spec, tools, discoveries, hooks, warnings, Projector(spec.context.projection_chars, own)
        )


def unavailable(name: str, error: NoSuchTool) -> Notice:
    return Notice("tool_unavailable", clean(f"The model is not offered {name}: {error}."))
