"""A send's limits, as hooks."""

from functools import partial

from app.domain.agent import Limits
from app.domain.prompt import Injection
from app.domain.send import Send
from app.hooks.points import ModelBefore, Stop, Turn
from app.store import usage
from app.store.database import Database, patiently
from app.store.tenants import Tenants

_OUT_OF_ROUNDS = (
    "You have used all the rounds allowed for this request, and can call no more tools. "
    "Tell the user what is done and what is left."
)


def left(limits: Limits, send: Send) -> dict[str, float]:
    """Of each budget that is set, but for what children may yet spend."""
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


def over_budget(turn: Turn) -> bool:
    return turn.send.rounds > 0 and any(rest <= 0 for rest in left(turn.agent.limits, turn.send).values())


def keep_to_budget(point: ModelBefore) -> Stop | None:
    return Stop("budget") if over_budget(point.turn) else None


async def keep_to_ancestors_costs(db: Database, daily: dict[int, float], point: ModelBefore) -> Stop | None:
    """`daily` has the limits of the other agents above a child, which are charged for it only when it ends."""
    send = point.turn.send
    # What a model with no price spends cannot be kept within a limit.
    if send.rounds and send.usage.cost is None:
        return Stop("budget")
    for agent_id, limit in daily.items():
        if await patiently(partial(usage.spent_today, db, agent_id)) + (send.usage.cost or 0) >= limit:
            return Stop("budget")
    return None


async def keep_to_daily_cost(db: Database, tenants: Tenants, point: ModelBefore) -> Stop | None:
    turn = point.turn
    of_tenant = (await patiently(partial(tenants.spec, turn.session.tenant_id))).limits.max_cost_per_day
    for limit, spent in (
        (turn.agent.limits.max_cost_per_day, partial(usage.spent_today, db, turn.send.agent_id)),
        (of_tenant, partial(usage.tenant_spent_today, db, turn.session.tenant_id)),
    ):
        if limit and await patiently(spent) >= limit:
            return Stop("budget")
    return None


def close_at_max_rounds(point: ModelBefore) -> None:
    if point.turn.send.rounds >= point.turn.agent.limits.max_rounds:
        point.closing = "max_rounds"
        point.inject.append(Injection("max_rounds", _OUT_OF_ROUNDS, kept=True))
