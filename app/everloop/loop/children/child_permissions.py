"""Restricts a child's agent, so that it never has more tools, permissions or budget than the send that made it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from everloop.domain.agent import AgentSpec, ToolSpec
from everloop.domain.jsontext import Json
from everloop.domain.lineage import Grant, Lineage
from everloop.domain.permissions import strictest
from everloop.domain.pool import DEFAULT_POOL
from everloop.hooks.points import ToolAfterPoint, ToolBeforePoint, ToolErrorPoint
from everloop.loop.agent import Agent
from everloop.loop.policies.commands import refusing_denied
from everloop.tools.tool import Tool
from everloop.tools.tool_set import Discovery, RoundInfo

Ancestors = Sequence[Agent | None]
"""The agents of the sessions above a child, from the root down. None stands for a version that no longer exists."""

Inherits = Callable[[Tool, Lineage, bool], bool]
"""Decides whether a child gets a granted tool. The last argument says whether the child's own spec lists the tool."""


def restrict(agent: Agent, lineage: Lineage, ancestors: Ancestors, inherits: Inherits) -> Agent:
    """Return the agent as a child may use it. The caller still has to choose its `hooks`.

    The child's tools come from its first ancestor, not from its own spec, and the tool hooks of every ancestor apply.
    """

    def inherited(tools: Iterable[Tool]) -> list[Tool]:
        own = (_as_own(tool, agent) for tool in _inherited_tools(tools, agent, lineage, inherits))
        return [_with_allow_lists(tool, agent, ancestors, lineage.grant) for tool in own]

    def narrowed(discovery: Discovery) -> Discovery:
        async def find(round_info: RoundInfo) -> list[Tool]:
            return inherited(await discovery.find(round_info))

        return replace(discovery, find=find)

    tools: dict[str, Tool] = {}
    discoveries: dict[str, Discovery] = {}
    if source := ancestors[0] if ancestors else agent:
        tools = {tool.name: tool for tool in inherited(source.tools.values())}
        listed = {entry.name for entry in agent.spec.tools}
        discoveries = {name: narrowed(discovery) for name, discovery in source.discoveries.items() if name in listed}
    custom_hooks = agent.custom_hooks
    for other in reversed(other_agents(agent, ancestors)):
        custom_hooks += other.custom_hooks.only(ToolBeforePoint, ToolAfterPoint, ToolErrorPoint)
    return replace(
        agent,
        spec=_restricted_spec(agent, (source or agent).spec, lineage, ancestors),
        tools=tools,
        discoveries=discoveries,
        custom_hooks=custom_hooks,
        pool=next((each.pool for each in (agent, *reversed(ancestors)) if each and each.spec.pool), DEFAULT_POOL),
    )


def other_agents(agent: Agent, ancestors: Ancestors) -> list[Agent]:
    """Return each version among the ancestors once, leaving out the child's own."""
    by_version = {(ancestor.id, ancestor.version): ancestor for ancestor in ancestors if ancestor}
    by_version.pop((agent.id, agent.version), None)
    return list(by_version.values())


def tools_for_verify(tools: dict[str, Tool], spec: AgentSpec, is_guarded: bool) -> dict[str, Tool]:
    """Return the tools that a child's `verify` check may run, given that the check skips approvals and hooks.

    `is_guarded` says whether an ancestor has a `tool.before` hook.
    """
    may_write = spec.permissions == "auto" and not is_guarded
    usable = (tool for tool in tools.values() if not tool.approval and (tool.read_only or may_write))
    return {tool.name: refusing_denied(tool, spec.deny) for tool in usable}


def _restricted_spec(agent: Agent, source: AgentSpec, lineage: Lineage, ancestors: Ancestors) -> AgentSpec:
    """Cap the limits and the permissions. `source` provides the child's tools, so it also says who approves them."""
    spec, grant, caps = agent.spec, lineage.grant, lineage.grant.limits
    changes: Json = {"permissions": strictest(spec.permissions, grant.permissions), "approvals": source.approvals}
    changes["deny"] = list(dict.fromkeys(rule for each in (*ancestors, agent) if each for rule in each.spec.deny))
    parent = ancestors[-1] if ancestors else None
    # These settings also hold for the steps of a workflow that the model wrote, or that would be a way around them.
    if parent and lineage.kind == "agent":
        caps = parent.spec.subagents.limits.applied_to(caps)
        if parent.id == agent.id:
            changes["model"] = spec.subagents.model or spec.model
    limits: Json = {name: min(cap, getattr(spec.limits, name) or cap) for name, cap in caps.items()}
    if (agent.id, agent.version) in grant.agents:
        # The child runs an ancestor's own agent on part of the work, and these two judge the whole of it.
        changes |= {"verify": None, "output_schema": None}
        # The ancestor's session limits already count the child.
        limits |= {"max_session_tokens": None, "max_session_cost": None}
    return spec.model_copy(update=changes | {"limits": spec.limits.model_copy(update=limits)})


def _inherited_tools(source: Iterable[Tool], child: Agent, lineage: Lineage, inherits: Inherits) -> list[Tool]:
    """Select the child's tools. They run in the foreground, and the child's own spec may add approvals to them."""
    tools = []
    for tool in (tool for tool in source if _is_granted(tool, lineage.grant)):
        entry = _own_policy(child, tool)
        if inherits(tool, lineage, entry is not None):
            approval = tool.approval or (entry.approval if entry else None)
            is_unchanged = approval is tool.approval and not tool.background
            tools.append(tool if is_unchanged else replace(tool, approval=approval, background=False))
    return tools


def _with_allow_lists(tool: Tool, child: Agent, ancestors: Ancestors, grant: Grant) -> Tool:
    """Let a command skip its approval only if every agent that would ask for one allows it."""
    if not (tool.review and ancestors):
        return tool

    def asks(agent: Agent | None) -> bool:
        policy = _own_policy(agent, tool) if agent else None
        return not agent or agent.spec.permissions != "auto" or bool(policy and policy.approval)

    # The root's send may have chosen a stricter mode than its agent has.
    root, *others = ancestors
    asking = [root] * (asks(root) or grant.permissions != "auto") + [each for each in (*others, child) if asks(each)]
    return replace(tool, allow_lists=tuple(each.spec.allow if each else () for each in asking or [root]))


def _as_own(tool: Tool, agent: Agent) -> Tool:
    """Give a delegating tool the child's own parameters, which list the agents that the child's spec lets it start."""
    own = agent.tools.get(tool.name) if tool.delegate else None
    return replace(tool, parameters=own.parameters) if own and own.parameters != tool.parameters else tool


def _is_granted(tool: Tool, grant: Grant) -> bool:
    # A parent grants tools one by one. Only a workflow that was started through the API may name a whole set.
    return grant.tools is None or tool.name in grant.tools or (not grant.agents and tool.group in grant.tools)


def _own_policy(child: Agent, tool: Tool) -> ToolSpec | Tool | None:
    """Return what the child's own spec says of a tool, or None if it does not list it."""
    entry = next((entry for entry in child.spec.tools if _entry_lists_tool(entry, tool)), None)
    # An API's entry chooses its operations, and each may have an approval of its own.
    return child.tools.get(tool.name) if entry and entry.type == "openapi" else entry


def _entry_lists_tool(entry: ToolSpec, tool: Tool) -> bool:
    only = getattr(entry, "only", None)
    is_selected = only is None or tool.name in only or tool.name.removeprefix(f"{tool.group}_") in only
    return entry.name == (tool.group or tool.name) and is_selected
