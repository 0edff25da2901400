"""Finds the agent version that each leaf of a workflow runs, and checks the leaf against it."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from pydantic import TypeAdapter, ValidationError

from everloop.domain import offload
from everloop.domain.agent import DEFAULT_AGENT, AgentChoice, AgentSpec
from everloop.domain.caller import Caller
from everloop.domain.errors import Invalid, NotFound
from everloop.domain.jsontext import Json, dump
from everloop.loop.agent import Agent
from everloop.loop.agent_catalog import AgentCatalog
from everloop.services.agents import AgentService
from everloop.store.agents import AgentBinding
from everloop.store.database import Transaction
from everloop.workflows.tool_checks import tool_faults
from everloop.workflows.validation import Fault, SpecValidation

_MAX_OPENAPI_AGENTS = 20

_parse_agent_choice = TypeAdapter[str | AgentSpec](AgentChoice).validate_python


class InlineAgent(NamedTuple):
    """An agent spec that is written in a leaf."""

    name: str
    """The name that stands for it in the spec of a run. No stored agent can have it, since versions start at 1."""
    spec: AgentSpec
    path: str
    leaf: Json


PinInline = Callable[[InlineAgent], Awaitable[AgentBinding]]
"""Returns the stored version of an inline agent. It may raise `Invalid`."""


class LeafAgents:
    def __init__(self, agents: AgentService, catalog: AgentCatalog) -> None:
        self._agents = agents
        self._catalog = catalog

    async def read_documents(self, caller: Caller, validation: SpecValidation) -> None:
        """Read the OpenAPI documents of the inline agents. This may fetch them, so call it before any transaction."""
        read: dict[str, str | AgentSpec] = {}
        for path, leaf in (each for each in validation.leaves if _has_openapi_tools(each[1].get("agent"))):
            try:
                if (key := dump(leaf["agent"])) not in read:
                    if len(read) == _MAX_OPENAPI_AGENTS:
                        limit = f"a spec may have {_MAX_OPENAPI_AGENTS} different inline agents with openapi tools"
                        raise Invalid(("agent", f"{limit}; store this one by name"))
                    read[key] = await self._agents.with_documents_read(caller, _parse_agent_choice(leaf["agent"]))
                leaf["agent"] = read[key]
            except ValidationError:
                continue  # `validate_spec` has already listed these errors.
            except Invalid as invalid:
                validation.faults += [(f"{path}.{field}", message) for field, message in invalid.faults]
                validation.raise_faults()

    async def pin(
        self, tx: Transaction, caller: Caller, validation: SpecValidation, pin_inline: PinInline
    ) -> dict[str, AgentBinding]:
        """Return the version of each agent by its name, or raise `Invalid` with all the spec's faults.

        A leaf with an inline agent is changed to name it. The key "" holds the default agent.
        """
        agents = {"": await self._agents.pin(tx, caller, DEFAULT_AGENT)}
        for number, (path, leaf) in enumerate(validation.leaves):
            try:
                if leaf["type"] == "wait":
                    continue
                choice = "" if leaf.get("agent") is None else _parse_agent_choice(leaf["agent"])
                if isinstance(choice, AgentSpec):
                    name = leaf["agent"] = f"inline-{number}@0"
                    agents[name] = await pin_inline(InlineAgent(name, choice, path, leaf))
                elif (name := choice) not in agents:
                    agents[name] = await self._agents.pin(tx, caller, name)
                load = self._catalog.stored if isinstance(choice, str) else self._catalog.uncommitted
                names_tools, binding = "tool" in leaf or "tools" in leaf, agents[name]
                if names_tools and (agent := await load(tx, binding.agent_id, binding.pinned_version or 1)):
                    validation.faults += await offload.run(_faults, path, leaf, agent)
            except ValidationError:
                continue  # `validate_spec` has already listed these errors.
            except NotFound as missing:
                validation.faults.append((f"{path}.agent", missing.detail))
            except Invalid as invalid:
                validation.faults += invalid.faults
        validation.raise_faults()
        return agents


def _has_openapi_tools(agent: object) -> bool:
    tools = agent.get("tools") if isinstance(agent, dict) else None
    return isinstance(tools, list) and any(isinstance(tool, dict) and tool.get("type") == "openapi" for tool in tools)


def _faults(path: str, leaf: Json, agent: Agent) -> list[Fault]:
    if isinstance(names := leaf.get("tools"), list):
        unknown = agent.unknown_tools_error([name for name in names if isinstance(name, str)])
        return [(f"{path}.tools", unknown)] if unknown else []
    if not isinstance(name := leaf.get("tool"), str):
        return []
    if unknown := agent.unknown_tools_error([name[:256]]):
        return [(f"{path}.tool", unknown)]
    if name in agent.discoveries and name not in agent.tools:
        return [(f"{path}.tool", f"{name} is a set; name one of its tools, as the agent's model would call it")]
    if agent.spec.permissions == "read_only" and (tool := agent.tools.get(name)) and not tool.read_only:
        return [(f"{path}.tool", f"{name} is not read-only, and the agent's permissions are read_only")]
    return tool_faults(path, leaf, agent.tools)
