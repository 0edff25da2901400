"""Hooks that enforce the limits on a send's rounds, tokens, time and cost, the daily cost limits and users' budgets."""

import asyncio
from functools import partial

from everloop.domain.agent import Limits
from everloop.domain.errors import SendFailed
from everloop.domain.send import Send
from everloop.domain.session import Session
from everloop.domain.user_budget import BUDGET_SPENT
from everloop.hooks.points import ModelBeforePoint, ModelRetryPoint, SendContext, SendPoint, StopAction
from everloop.loop.agent import Agent
from everloop.providers.models import cost_limit_name
from everloop.store import usage
from everloop.store.database import Database, retry_on_outage
from everloop.store.tenants import TenantStore
from everloop.store.user_budgets import UserBudgets

_OUT_OF_ROUNDS = (
    "You have used all the rounds allowed for this request, and can call no more tools for it. "
    "Tell the user what is done and what is left."
)


def remaining_budgets(limits: Limits, send: Send) -> dict[str, float]:
    """Return what remains of each budget that is set, after subtracting what was set aside for children."""
    spent = {
        "max_total_tokens": send.usage.total_tokens,
        "max_seconds": send.running_seconds(),
        "max_cost": send.usage.cost or 0,
    }
    return {
        name: limit - used - send.marks.lent.get(name, 0)
        for name, used in spent.items()
        if (limit := getattr(limits, name))
    }


def over_budget(context: SendContext) -> bool:
    """Return whether the send has used up one of its budgets. A send always gets its first attempt."""
    return bool(context.send.rounds or context.send.parked) and _is_any_budget_used_up(context)


def enforce_budget(point: ModelBeforePoint) -> StopAction | None:
    """Stop a send that is over budget. Otherwise set the model call's deadline from the time that remains."""
    if over_budget(point.context):
        return StopAction("budget")
    point.deadline = deadline_of(point.context)
    return None


def deadline_of(context: SendContext) -> float | None:
    """Return the time, on the event loop's clock, at which the send reaches `max_seconds`, if it has that limit."""
    if not context.agent.limits.max_seconds:
        return None
    return asyncio.get_running_loop().time() + remaining_budgets(context.agent.limits, context.send)["max_seconds"]


def enforce_budget_on_retry(point: ModelRetryPoint) -> StopAction | None:
    """Stop the send, instead of retrying its model call, if one of its budgets is used up."""
    return StopAction("budget") if _is_any_budget_used_up(point.context) else None


def _is_any_budget_used_up(context: SendContext) -> bool:
    return any(remaining <= 0 for remaining in remaining_budgets(context.agent.limits, context.send).values())


async def enforce_ancestor_costs(db: Database, daily_limits: dict[int, float], point: SendPoint) -> StopAction | None:
    """Stop a child whose cost would take one of its ancestors' agents past its daily limit.

    `daily_limits` is by agent id. Those agents are charged for the child only when it ends, so its cost is added here.
    """
    send = point.context.send
    for agent_id, limit in daily_limits.items():
        if await retry_on_outage(partial(usage.spent_today, db, agent_id)) + (send.usage.cost or 0) >= limit:
            return StopAction("budget")
    return None


async def enforce_daily_cost(db: Database, tenants: TenantStore, point: SendPoint) -> StopAction | None:
    """Stop the send if its agent or its tenant has reached today's cost limit."""
    context = point.context
    is_reached = await is_daily_limit_reached(
        db, tenants, context.session.tenant_id, context.send.agent_id, context.agent.limits
    )
    return StopAction("budget") if is_reached else None


async def is_daily_limit_reached(
    db: Database, tenants: TenantStore, tenant_id: str, agent_id: int, limits: Limits
) -> bool:
    """Return whether the agent or the tenant has reached its cost limit for today."""
    tenant_limit = (await retry_on_outage(partial(tenants.spec, tenant_id))).limits.max_cost_per_day
    for limit, spent in (
        (limits.max_cost_per_day, partial(usage.spent_today, db, agent_id)),
        (tenant_limit, partial(usage.tenant_spent_today, db, tenant_id)),
    ):
        if limit and await retry_on_outage(spent) >= limit:
            return True
    return False


async def enforce_user_budget(budgets: UserBudgets, point: SendPoint) -> None:
    await fail_if_user_budget_is_spent(budgets, point.context.session)


async def fail_if_user_budget_is_spent(budgets: UserBudgets, session: Session) -> None:
    """Raise `SendFailed` if the session's user has spent their budget.

    The send fails instead of completing, so that the operator hears of it, and it can be resumed.
    """
    if status := await retry_on_outage(partial(budgets.if_spent, session.tenant_id, session.user_id)):
        raise SendFailed(BUDGET_SPENT, status.refusal)


async def cost_limit_of(tenants: TenantStore, budgets: UserBudgets, session: Session, agent: Agent) -> str | None:
    """Name one of the cost limits that the agent's model calls count toward. Return None if there is none."""
    if agent.has_ancestor_cost_limit:
        return "a parent's limits.max_cost_per_day"
    if agent.root_limits and agent.root_limits.max_session_cost:
        return "a parent's limits.max_session_cost"
    tenant = await retry_on_outage(partial(tenants.spec, session.tenant_id))
    if name := cost_limit_name(agent.spec.limits, tenant.limits):
        return name
    is_limited = await retry_on_outage(partial(budgets.is_limited, session.tenant_id, session.user_id))
    return "the user's budget" if is_limited else None


def close_at_max_rounds(point: ModelBeforePoint) -> None:
    """After `max_rounds` rounds, make the next one the last, and tell the model to sum up without tools."""
    if point.context.send.rounds >= point.context.agent.limits.max_rounds:
        point.closing = "max_rounds"
        point.remind("max_rounds", _OUT_OF_ROUNDS)
