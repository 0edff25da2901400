"""The registry of tool sets. It turns the `tools` entries of an agent's spec into tools that can run."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace

from everloop.domain.agent import (
    AgentSpec,
    BuiltinToolSpec,
    ClientToolSpec,
    DeclaredTool,
    HttpToolSpec,
    McpToolSpec,
    OpenApiToolSpec,
    PythonToolSpec,
    ToolPolicy,
    ToolSpec,
)
from everloop.domain.call import Result
from everloop.domain.jsontext import dump
from everloop.domain.session import Session
from everloop.domain.tenant import Grants
from everloop.store.database import Database
from everloop.store.search import RECALL_TOOLS
from everloop.tools.arguments import BadArguments, parameters_fault, schema_fault
from everloop.tools.builtin import CANNOT_PASS, PASS_TURN
from everloop.tools.http import Sender, http_tool, secret_fault
from everloop.tools.mcp import McpServers
from everloop.tools.mcp_tool_set import McpToolSet
from everloop.tools.openapi.tools import openapi_tools
from everloop.tools.outbound import OutboundClient
from everloop.tools.plugins import Plugins
from everloop.tools.python import with_database
from everloop.tools.recall import RecallToolSet
from everloop.tools.request_secrets import RequestSecrets
from everloop.tools.tasks import TaskToolSet
from everloop.tools.tool import Invocation, NoSuchTool, Tool
from everloop.tools.tool_set import Discovery, RoundInfo, ToolSet
from everloop.tools.url_template import template_fault

_POLICY_FIELDS = ("read_only", "approval", "on_crash", "background", "private", "public", "timeout_seconds")


class Toolbox:
    """Holds the built-in tool sets, builds an agent's tools, and validates the parts of a spec that concern tools."""

    def __init__(
        self,
        db: Database,
        outbound: OutboundClient,
        plugins: Plugins,
        mcp: McpServers,
        can_be_woken: Callable[[Session], bool],
    ) -> None:
        self._db = db
        self._outbound = outbound
        self._plugin_tools = plugins.tools
        self.memory_providers = plugins.memories
        self._mcp = mcp
        self._can_be_woken = can_be_woken
        self._recall = RecallToolSet(db)
        self._tasks = TaskToolSet(db)
        self._sets: dict[str, ToolSet] = {}

    def add(self, tool_set: ToolSet) -> None:
        """Let specs list this set as a `builtin` tool. Call this at start-up, since built agents are cached."""
        if self._sets.setdefault(tool_set.name, tool_set) is not tool_set:
            raise ValueError(f"There is already a tool set named {tool_set.name}.")

    @property
    def built_in_sets(self) -> list[ToolSet]:
        return [*self._sets.values(), self._tasks]

    @property
    def listable_sets(self) -> list[ToolSet]:
        """The built-in sets that a spec can list in this process."""
        return [tool_set for tool_set in self._sets.values() if not tool_set.unavailable]

    @property
    def plugin_tools(self) -> list[Tool]:
        return list(self._plugin_tools.values())

    @property
    def local_mcp_servers(self) -> list[str]:
        return self._mcp.stdio_names

    def sets_of(self, agent: AgentSpec) -> list[ToolSet]:
        """Return the built-in sets that the agent lists, including those that are unavailable."""
        listed = {entry.name for entry in agent.tools if entry.type == "builtin"}
        return [tool_set for name, tool_set in self._sets.items() if name in listed] if listed else []

    def standing_tools(self, session: Session) -> list[Tool]:
        """Return the tools that every agent can call in this session, whether or not its spec lists them.

        They are the recall tools and, if the session can be woken, the form of `pass_turn` that asks for a reply.
        """
        recall = self._recall.standing_tools(session)
        return [*recall, CANNOT_PASS] if self._can_be_woken(session) else recall

    def build(self, entry: ToolSpec, agent: AgentSpec, agent_id: int) -> list[Tool]:
        """Return the fixed tools of one entry of the spec. Raise `NoSuchTool` if this process cannot provide them."""
        tools = self._tools_of_entry(entry, agent, agent_id)
        return tools if isinstance(entry, OpenApiToolSpec) else _with_policy(tools, entry)

    def task_tools(self, agent: AgentSpec) -> list[Tool]:
        """Return the tools of the `tasks` set if the agent can start background work, and otherwise none."""
        plugin_tools = (self._plugin_tools.get(entry.name) for entry in agent.tools if entry.type == "python")
        choices = (choice for entry in agent.tools if entry.type == "openapi" for choice in entry.choices)
        if (
            agent.approvals.background
            or any(tool_set.starts_background_work for tool_set in self.sets_of(agent))
            or any(_goes_to_background(entry) for entry in (*agent.tools, *choices))
            or any(tool and tool.background for tool in plugin_tools)
        ):
            return _as_members(self._tasks, self._tasks.tools(agent))
        return []

    def discoveries(self, agent: AgentSpec, agent_id: int) -> dict[str, Discovery]:
        """Return a `Discovery` for each of the agent's sets whose tools can change, by the set's name."""
        return {
            entry.name: _discovery(tool_set, entry)
            for entry in agent.tools
            if (tool_set := self._set_of_entry(entry, agent_id)) and tool_set.discovers != "never"
        }

    def verify_tool(self, agent: AgentSpec, tools: dict[str, Tool], only_these_tools: bool = False) -> Tool | None:
        """Return the tool that the agent's `verify` check runs, or None if it has no such check.

        A command runs even if `tools` has no tool for it, unless `only_these_tools` is set. If the check cannot run,
        the result is a tool that always fails, so that unchecked work never passes.
        """
        if not (verify := agent.verify) or verify.rubric:
            return None
        name = verify.tool
        if verify.command and (commands := self._command_set()):
            name = commands.command_tool
            if not (only_these_tools or commands.unavailable):
                tools = {tool.name: tool for tool in commands.tools(agent)}
        tool = tools.get(name or "")
        return tool if tool and tool.run else Tool("verify", "", {}, _cannot_verify)

    def missing_grants(self, grants: Grants, agent: AgentSpec) -> Iterator[str]:
        """Name each grant that the agent's tool sets need and that `grants` does not include."""
        used = self.sets_of(agent)
        if agent.verify and agent.verify.command and (commands := self._command_set()) and commands not in used:
            used.append(commands)
        return filter(None, (tool_set.missing_grant(grants) for tool_set in used))

    def faults(self, agent: AgentSpec) -> Iterator[tuple[str, str]]:
        """Yield a field and a message for each problem with the spec's tools, memory provider or output schema."""
        if agent.memory_provider and agent.memory_provider not in self.memory_providers:
            yield "memory_provider", f"no plugin that the service has loaded defines {agent.memory_provider}"
        if agent.output_schema is not None and (fault := schema_fault(agent.output_schema)):
            yield "output_schema", fault
        # The standing tools reserve their names, except that an agent may list the recall tools as a set.
        names = Counter([PASS_TURN.name, *(() if agent.has_tool_set(self._recall.name) else RECALL_TOOLS)])
        tools: dict[str, Tool] = {}
        for position, entry in enumerate(agent.tools):
            if isinstance(entry, DeclaredTool) and (fault := parameters_fault(entry.parameters)):
                yield f"tools.{position}.parameters", fault
            elif isinstance(entry, HttpToolSpec) and (fault := template_fault(entry)):
                yield f"tools.{position}.url", fault
            if isinstance(entry, HttpToolSpec | OpenApiToolSpec) and (fault := secret_fault(entry.secret)):
                yield f"tools.{position}.secret", fault
            try:
                built = self.build(entry, agent, agent_id=0)
            except NoSuchTool as error:
                yield f"tools.{position}.name", str(error)
                continue
            names.update(tool.name for tool in built)
            if isinstance(entry, McpToolSpec | OpenApiToolSpec):
                names[entry.name] += 1
            # An import or a `PUT` can bring operations that this service did not read itself.
            for tool in built if isinstance(entry, OpenApiToolSpec) else ():
                if fault := parameters_fault(tool.parameters):
                    yield f"tools.{position}.resolved", f"{tool.name}: {fault}"
            tools |= {tool.name: tool for tool in built}
            if any(not tool.run and _goes_to_background(tool) for tool in built):
                yield f"tools.{position}", "only a tool that the service runs itself can go to the background"
        if fault := self._verify_fault(agent, tools):
            yield "verify", fault
        yield from (("tools", f"the name {name} is taken; give each tool its own") for name in names if names[name] > 1)

    def _verify_fault(self, agent: AgentSpec, tools: dict[str, Tool]) -> str | None:
        if not (verify := agent.verify) or verify.rubric:
            return None
        if verify.command:
            reason = commands.unavailable if (commands := self._command_set()) else "there is no workspace"
            return reason and f"a command runs in the workspace, but {reason}"
        if not (tool := tools.get(verify.tool or "")) or not tool.run or tool.approval:
            return f"{verify.tool} must be one of the agent's http, python or built-in tools, and need no approval"
        try:
            tool.check(dump(verify.arguments))
        except BadArguments as fault:
            return str(fault)
        return None

    def _command_set(self) -> ToolSet | None:
        return next((tool_set for tool_set in self._sets.values() if tool_set.command_tool), None)

    def _set_of_entry(self, entry: ToolSpec, agent_id: int) -> ToolSet | None:
        if isinstance(entry, McpToolSpec):
            return McpToolSet(self._mcp, entry, RequestSecrets(self._db, agent_id))
        return self._sets.get(entry.name) if isinstance(entry, BuiltinToolSpec) else None

    def _sender(self, entry: HttpToolSpec | OpenApiToolSpec, agent_id: int) -> Sender:
        return Sender(entry, RequestSecrets(self._db, agent_id), self._outbound)

    def _tools_of_entry(self, entry: ToolSpec, agent: AgentSpec, agent_id: int) -> list[Tool]:
        match entry:
            case HttpToolSpec():
                return [http_tool(self._sender(entry, agent_id), entry)]
            case OpenApiToolSpec():
                chosen = openapi_tools(entry, self._sender(entry, agent_id))
                return [built for tool, choice in chosen for built in _with_policy([tool], entry, choice)]
            case ClientToolSpec():
                return [Tool(entry.name, entry.description, entry.parameters, waits_as="client_tool")]
            case PythonToolSpec():
                if entry.name not in self._plugin_tools:
                    loaded = ", ".join(self._plugin_tools) or "none"
                    raise NoSuchTool(
                        f"no plugin that the service has loaded defines {entry.name}; they define: {loaded}"
                    )
                return [with_database(self._plugin_tools[entry.name], self._db)]
            case BuiltinToolSpec() | McpToolSpec():
                if not (tool_set := self._set_of_entry(entry, agent_id)):
                    raise NoSuchTool(f"there is no built-in set {entry.name}; there are: {', '.join(self._sets)}")
                if tool_set.unavailable:
                    raise NoSuchTool(tool_set.unavailable)
                tools = tool_set.tools(agent)
                names = [tool.name for tool in tools]
                if tool_set.discovers == "never" and (unknown := set(entry.only or ()).difference(names)):
                    raise NoSuchTool(f"{entry.name} has no {min(unknown)}; it has: {', '.join(names)}")
                return _as_members(tool_set, _selected(tools, entry))


def _discovery(tool_set: ToolSet, entry: ToolSpec) -> Discovery:
    async def find(round_info: RoundInfo) -> list[Tool]:
        if tool_set.unavailable:
            raise NoSuchTool(tool_set.unavailable)
        return _with_policy(_as_members(tool_set, _selected(await tool_set.discover(round_info), entry)), entry)

    return Discovery(find, each_round=tool_set.discovers == "each_round")


def _selected(tools: list[Tool], entry: ToolSpec) -> list[Tool]:
    """Apply the `only` list of a built-in entry. `McpServers` applies an MCP entry's, which may use other names."""
    only = entry.only if isinstance(entry, BuiltinToolSpec) else None
    return tools if only is None else [tool for tool in tools if tool.name in only]


def _as_members(tool_set: ToolSet, tools: list[Tool]) -> list[Tool]:
    """Return copies of the tools that are marked as belonging to this set."""
    return [replace(tool, group=tool_set.name, for_subagents=tool_set.for_subagents) for tool in tools]


def _with_policy(tools: list[Tool], *entries: ToolPolicy) -> list[Tool]:
    """Apply the policy fields that the entries set, in order. One can add an approval, but cannot remove one."""
    fields = ((name, getattr(entry, name, None)) for entry in entries for name in _POLICY_FIELDS)
    changes = {name: value for name, value in fields if value is not None}
    return [replace(tool, **changes) for tool in tools]


def _goes_to_background(tool: Tool | ToolPolicy) -> bool:
    return bool(tool.background or (tool.approval and tool.approval.background))


async def _cannot_verify(call: Invocation) -> Result:
    return Result.error("The check cannot run here: its tool is not available.")
