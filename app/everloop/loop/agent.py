"""An agent version in the form that the loop runs: its spec, with its tools and hooks already built."""

from collections.abc import Sequence
from dataclasses import dataclass

from everloop.context import shortening
from everloop.context.projection import Projector
from everloop.domain import placeholders
from everloop.domain.agent import AgentSpec, Limits
from everloop.domain.instructions import Instructions, joined, layer
from everloop.domain.permissions import strictest
from everloop.domain.send import Notice, Send
from everloop.hooks.dispatch import Hooks
from everloop.tools.builtin import PASS_TURN
from everloop.tools.tool import Tool
from everloop.tools.tool_set import Discovery


@dataclass(frozen=True, slots=True)
class Agent:
    id: int
    version: int
    spec: AgentSpec
    tools: dict[str, Tool]
    """The agent's fixed tools, by name."""
    discoveries: dict[str, Discovery]
    """The agent's tool sets whose tools can change, by name."""
    custom_hooks: Hooks
    """The plugin and HTTP hooks that the spec lists."""
    hooks: Hooks
    """Every hook that runs for this agent: the service's policies and `custom_hooks`."""
    warnings: list[Notice]
    """A warning for each tool that the spec lists and that this process cannot provide."""
    projector: Projector
    """Makes projections, which are the short forms of finished sends."""
    pool: str
    """The group of workers that runs the agent's sends."""
    has_ancestor_cost_limit: bool = False
    """Whether the agent runs as a child whose cost counts toward the daily limit of an agent above it."""
    root_limits: Limits | None = None
    """If the agent runs as a child, the limits of its root's agent. Their session limits apply to the child too."""

    @property
    def manages_context(self) -> bool:
        """Whether the model may shorten results. Its prompts then number them, and say how full the context is."""
        return shortening.TOOL_NAME in self.tools and self.spec.has_tool_set("context")

    def tools_for(self, send: Send, discovered: Sequence[Tool] = ()) -> dict[str, Tool]:
        """Return the tools that this send may call, after applying its options and its permission mode."""
        found = [tool.with_note() if self.spec.context.mode == "slice" else tool for tool in discovered]
        tools = self.tools | {tool.name: tool for tool in found if tool.name not in self.tools}
        if (names := send.options.tools) is not None:
            tools = {name: tool for name, tool in tools.items() if name in names or tool.group in names}
        if send.options.exclude_tools:
            tools = {name: tool for name, tool in tools.items() if not send.options.excludes(name, tool.group)}
        for declared in send.options.client_tools:
            if declared.name not in self.tools:
                client_tool = Tool(declared.name, declared.description, declared.parameters, waits_as="client_tool")
                tools.setdefault(declared.name, client_tool)
        if strictest(self.spec.permissions, send.options.permissions) == "read_only":
            tools = {name: tool for name, tool in tools.items() if tool.read_only}
        return {**tools, PASS_TURN.name: PASS_TURN} if send.is_wake_up else tools

    def unknown_tools_error(self, names: list[str]) -> str | None:
        """Return an error message if any of these names is neither a tool nor a tool set of the agent."""
        known = dict.fromkeys(name for tool in self.tools.values() for name in (tool.group, tool.name) if name)
        known |= dict.fromkeys(self.discoveries)
        # Discovered tools are not known yet, so any name that begins with their set's name is accepted.
        prefixes = tuple(f"{set_name}_" for set_name in self.discoveries)
        unknown = [name for name in names if name not in known and not name.startswith(prefixes)]
        return f"the agent has no {', '.join(unknown)}; it has: {', '.join(known) or 'none'}" if unknown else None

    def instructions_for(
        self, send: Send, added: Instructions | None, values: placeholders.Values, tools: dict[str, Tool] | None = None
    ) -> str | None:
        """Return the system prompt: the agent's instructions, then those `added` to them, then its tools' guidance.

        Only the agent's own take the session's `values`, since a model may have written what is added.
        `tools` are the send's tools with the discovered ones. By default, only its fixed tools count.
        """
        guidance = map(layer, dict.fromkeys(tool.guidance for tool in (tools or self.tools_for(send)).values()))
        whole = joined(layer(placeholders.expanded(self.spec, values)), added, *guidance)
        return whole.text if whole else None
