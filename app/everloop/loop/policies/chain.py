"""Combines the service's policies, the features' hooks and an agent's own hooks, in the order in which they run."""

from collections.abc import Callable
from functools import partial

from everloop.domain.agent import AgentSpec, Limits
from everloop.hooks.dispatch import Hooks
from everloop.hooks.points import (
    ModelBeforePoint,
    ModelRetryPoint,
    SendFinishingPoint,
    ToolAfterPoint,
    ToolBeforePoint,
    ToolErrorPoint,
)
from everloop.loop.policies import forced_call, limits, output, repetition, session_limits, waits
from everloop.loop.policies.approvals import require_approval
from everloop.loop.policies.briefing import briefing_hooks
from everloop.loop.policies.memory import MemoryPolicy
from everloop.loop.policies.verify import ask_for_judge, run_verify_check
from everloop.store.database import Database
from everloop.store.tenants import TenantStore
from everloop.store.user_budgets import UserBudgets
from everloop.tools.tool import Tool
from everloop.tools.toolbox import Toolbox

Policy = Callable[[AgentSpec], Hooks]
"""Returns the hooks that a feature needs for an agent with this spec. It may return an empty `Hooks`."""


class PolicyChain:
    """Builds the complete list of hooks for an agent. Features add theirs with `add`."""

    def __init__(
        self, db: Database, tenants: TenantStore, budgets: UserBudgets, toolbox: Toolbox, memory: MemoryPolicy
    ) -> None:
        self._db = db
        self._tenants = tenants
        self._budgets = budgets
        self._toolbox = toolbox
        self._memory = memory
        self._added: list[Policy] = []

    def add(self, policy: Policy) -> None:
        """Add a feature's hooks, which run just before the agent's own. Call this at start-up: agents are cached."""
        self._added.append(policy)

    def hooks_for(
        self,
        agent: AgentSpec,
        custom_hooks: Hooks,
        tools: dict[str, Tool],
        only_these_tools: bool = False,
        root_limits: Limits | None = None,
    ) -> Hooks:
        """Return every hook of an agent that calls a model.

        `tools` and `only_these_tools` say what the agent's `verify` check may run: see `Toolbox.verify_tool`.
        `root_limits` is `Agent.root_limits`.
        """
        daily_cost = partial(limits.enforce_daily_cost, self._db, self._tenants)
        user_budget = partial(limits.enforce_user_budget, self._budgets)
        hooks = (
            self._session_limits(agent.limits, root_limits)
            .plus(ModelBeforePoint, limits.enforce_budget)
            .plus(ModelBeforePoint, daily_cost)
            .plus(ModelBeforePoint, user_budget)
            .plus(ModelRetryPoint, limits.enforce_budget_on_retry)
            .plus(ModelRetryPoint, daily_cost)
            .plus(ModelRetryPoint, user_budget)
            .plus(ModelBeforePoint, limits.close_at_max_rounds)
            .plus(ModelBeforePoint, output.ask_for_output)
            .plus(SendFinishingPoint, output.check_output, brief=True)
            .plus(ModelBeforePoint, forced_call.ask_for_call)
            .plus(SendFinishingPoint, forced_call.check_call, brief=True)
        )
        if agent.context.timestamps:
            hooks = hooks.plus(ModelBeforePoint, waits.tell_time_after_wait, brief=True)
        if agent.limits.max_repeats:
            hooks = hooks.plus(ModelBeforePoint, repetition.close_when_stuck)
            hooks = hooks.plus(ToolBeforePoint, repetition.refuse_repeats, brief=True)
        if verify_tool := self._toolbox.verify_tool(agent, tools, only_these_tools):
            hooks = hooks.plus(SendFinishingPoint, partial(run_verify_check, verify_tool))
        if agent.verify and agent.verify.rubric:
            hooks = hooks.plus(SendFinishingPoint, ask_for_judge, brief=True)
        hooks += briefing_hooks(agent, self._toolbox.sets_of(agent))
        hooks += self._memory.hooks(agent, self._toolbox.sets_of(agent), custom_hooks)
        return hooks + self._last_hooks(agent, custom_hooks)

    def tool_hooks_for(self, agent: AgentSpec, custom_hooks: Hooks) -> Hooks:
        """Return the hooks that guard a tool call which no model made."""
        return self._last_hooks(agent, custom_hooks).only(ToolBeforePoint, ToolAfterPoint, ToolErrorPoint)

    def _session_limits(self, own: Limits, root_limits: Limits | None) -> Hooks:
        if not any(each and each.limits_session for each in (own, root_limits)):
            return Hooks()
        check = partial(session_limits.enforce, self._db, root_limits)
        return Hooks().plus(ModelBeforePoint, check).plus(ModelRetryPoint, check)

    def _last_hooks(self, agent: AgentSpec, custom_hooks: Hooks) -> Hooks:
        hooks = sum((policy(agent) for policy in self._added), Hooks()) + custom_hooks
        return hooks.plus(ToolBeforePoint, partial(require_approval, self._db), brief=True)

    def ancestor_cost_limits(self, daily_limits: dict[int, float]) -> Hooks:
        """Return the hooks that keep a child within the daily cost limits of its ancestors, given by agent id."""
        check = partial(limits.enforce_ancestor_costs, self._db, daily_limits)
        return Hooks().plus(ModelBeforePoint, check).plus(ModelRetryPoint, check)
