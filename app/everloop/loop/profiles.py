"""The kinds of session. Each kind has a profile that chooses its tools and hooks, and says what it may do.

The loop never tests a session's kind: it asks the profile. To add a kind, subclass a profile and list it in `PROFILES`.
"""

from dataclasses import replace

from everloop.domain.agent import AgentSpec
from everloop.domain.lineage import MAX_DEPTH, Lineage
from everloop.domain.session import Session
from everloop.domain.task_result import result_in
from everloop.hooks.dispatch import Hooks
from everloop.hooks.points import SendFinishingPoint, ToolAfterPoint, ToolBeforePoint, ToolErrorPoint
from everloop.loop.agent import Agent
from everloop.loop.children import child_permissions, single_call
from everloop.loop.children.child_permissions import Ancestors
from everloop.loop.policies.chain import PolicyChain
from everloop.loop.policies.commands import refuse_if_denied
from everloop.tools.tool import Tool


class SessionProfile:
    """What one kind of session may do. The defaults are those of a conversation that a client created."""

    id_prefix = "ses"
    """The start of the public id that a child of this kind is given."""
    runs_agent = True
    """Whether the session starts work of its agent. Pausing an agent holds back only the sessions that do."""
    can_be_woken = True
    """Whether a timer or a finished task can start a send. Only then may the session start background work."""
    acts_for_parent = False
    """Whether the session only runs tool calls of its parent. Tools and hooks then see the parent's send."""
    shares_budget = False
    """Whether the session is given a share of its parent's token and cost budgets."""
    added_depth = 0
    """How many levels the session adds to the nesting of sub-agents, which `MAX_DEPTH` limits."""

    def adapt_agent(self, agent: Agent, session: Session, ancestors: Ancestors, policies: PolicyChain) -> Agent:
        """Return the agent with the spec, tools and hooks that it has in this session."""
        return agent


class ChildProfile(SessionProfile):
    """The base class for child sessions. A child never gets more than the `Grant` in its `Lineage` allows."""

    can_be_woken = False

    def adapt_agent(self, agent: Agent, session: Session, ancestors: Ancestors, policies: PolicyChain) -> Agent:
        lineage = session.lineage
        assert lineage
        child = child_permissions.restrict(agent, lineage, ancestors, self.inherits)
        return self.with_hooks(child, lineage, ancestors, policies)

    def inherits(self, tool: Tool, lineage: Lineage, is_listed: bool) -> bool:
        """Return whether the child gets a tool that it was granted. `is_listed` is true if its spec lists the tool."""
        return is_listed and tool.for_subagents and not (tool.delegate and lineage.depth >= MAX_DEPTH)

    def with_hooks(self, child: Agent, lineage: Lineage, ancestors: Ancestors, policies: PolicyChain) -> Agent:
        """Return the restricted agent with the hooks that run in this kind of session."""
        raise NotImplementedError


class SubagentProfile(ChildProfile):
    """A sub-agent, or one step of a workflow. It runs like a conversation, within its ancestors' limits."""

    shares_budget = True
    added_depth = 1

    def with_hooks(self, child: Agent, lineage: Lineage, ancestors: Ancestors, policies: PolicyChain) -> Agent:
        others = child_permissions.other_agents(child, ancestors)
        verify_tools = child.tools
        if ancestors:
            is_guarded = any(other.custom_hooks.has_any(ToolBeforePoint) for other in others)
            verify_tools = child_permissions.tools_for_verify(child.tools, child.spec, is_guarded)
        # The root of a workflow that was started through the API has no agent. The first ancestor is then one node's.
        root = ancestors[0] if ancestors and not lineage.is_under_api_workflow else None
        root_limits = root.spec.limits if root else None
        hooks = policies.hooks_for(child.spec, child.custom_hooks, verify_tools, bool(ancestors), root_limits)
        daily_limits = {
            other.id: limit
            for other in others
            if (limit := other.spec.limits.max_cost_per_day) and other.id != child.id
        }
        if daily_limits:
            hooks = policies.ancestor_cost_limits(daily_limits) + hooks
        return replace(child, hooks=hooks, has_ancestor_cost_limit=bool(daily_limits), root_limits=root_limits)


class TaskProfile(ChildProfile):
    """Tool calls that run in the background. The parent has run their `tool.before` hooks, which an edit repeats."""

    id_prefix = "task"
    runs_agent = False
    acts_for_parent = True

    def inherits(self, tool: Tool, lineage: Lineage, is_listed: bool) -> bool:
        return True

    def with_hooks(self, child: Agent, lineage: Lineage, ancestors: Ancestors, policies: PolicyChain) -> Agent:
        tool_hooks = child.custom_hooks.only(ToolBeforePoint, ToolAfterPoint, ToolErrorPoint)
        tool_hooks = tool_hooks.plus(ToolBeforePoint, refuse_if_denied, brief=True)
        return replace(child, hooks=tool_hooks.plus(SendFinishingPoint, _use_result_as_output, brief=True))


class WorkflowProfile(ChildProfile):
    """A workflow run. It only starts its steps and waits for them, so it runs no hooks and discovers no tools."""

    id_prefix = "run"
    runs_agent = False
    shares_budget = True

    def with_hooks(self, child: Agent, lineage: Lineage, ancestors: Ancestors, policies: PolicyChain) -> Agent:
        return replace(child, hooks=Hooks(), discoveries={})


class ToolStepProfile(ChildProfile):
    """A workflow's `tool` node. It makes the one call that its input describes, under the hooks for tools."""

    id_prefix = "step"

    def with_hooks(self, child: Agent, lineage: Lineage, ancestors: Ancestors, policies: PolicyChain) -> Agent:
        guards = policies.tool_hooks_for(child.spec, child.custom_hooks)
        # Asking a server that cannot have the tool would only delay the call.
        needed = {} if child.tools else child.discoveries
        return replace(child, hooks=single_call.HOOKS + guards, discoveries=needed)


class WaitProfile(ChildProfile):
    """A workflow's `wait` node. It has one pending call, and uses nothing of its agent but the pool."""

    id_prefix = "wait"
    runs_agent = False

    def with_hooks(self, child: Agent, lineage: Lineage, ancestors: Ancestors, policies: PolicyChain) -> Agent:
        return replace(child, spec=AgentSpec(), tools={}, discoveries={}, warnings=[], hooks=single_call.HOOKS)


CONVERSATION = SessionProfile()
PROFILES: dict[str, SessionProfile] = {
    "agent": SubagentProfile(),
    "task": TaskProfile(),
    "workflow": WorkflowProfile(),
    "tool": ToolStepProfile(),
    "wait": WaitProfile(),
}
"""The profile of each kind of child, by its `Lineage.kind`."""


def profile_of(session: Session) -> SessionProfile:
    return PROFILES[session.lineage.kind] if session.lineage else CONVERSATION


async def _use_result_as_output(point: SendFinishingPoint) -> None:
    result = result_in(await point.context.log())
    assert result
    point.output = {"text": result.text, "is_error": result.is_error, "ends_send": False}
