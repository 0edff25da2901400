"""A send's limits, as hooks."""

from functools import partial

from app.domain.agent import Limits
from app.domain.prompt import Injection
from app.domain.send import Send
from app.hooks.points import ModelBefore, Stop, Turn
from app.store import usage
from app.store.database import Database, patiently

_OUT_OF_ROUNDS = (
    "You have used all the rounds allowed for this request, and can call no more tools. "
    "Tell the user what is done and what is left."
)


def left(limits: Limits, send: Send) -> dict[str, float]:
    """Of each budget that is set."""
    spent = {
        "max_total_tokens": send.usage.total_tokens,
        "max_seconds": send.running_seconds(),
        "max_cost": send.usage.cost or 0,
    }
    return {name: limit - used for name, used in spent.items() if (limit := getattr(limits, name))}


def over_budget(turn: Turn) -> bool:
    return turn.send.rounds > 0 and any(rest <= 0 for rest in left(turn.agent.limits, turn.send).values())


def keep_to_budget(point: ModelBefore) -> Stop | None:
    return Stop("budget") if over_budget(point.turn) else None


async def keep_to_daily_cost(db: Database, point: ModelBefore) -> Stop | None:
    limit = point.turn.agent.limits.max_cost_per_day
    spent = limit and await patiently(partial(usage.spent_today, db, point.turn.send.agent_id))
    return Stop("budget") if limit and spent and spent >= limit else None


def close_at_max_rounds(point: ModelBefore) -> None:
    if point.turn.send.rounds >= point.turn.agent.limits.max_rounds:
        point.closing = "max_rounds"
        point.inject.append(Injection("max_rounds", _OUT_OF_ROUNDS, kept=True))
