"""The service's own hooks."""

from functools import partial

from app.domain.prompt import Injection
from app.hooks.dispatch import Hooks
from app.hooks.points import ModelBefore, RoundStart, SendFinishing, Stop, ToolBefore, Turn
from app.loop.output import ask_for_output, check_output
from app.store import usage
from app.store.database import Database, patiently

_OUT_OF_ROUNDS = (
    "You have used all the rounds allowed for this request, and can call no more tools. "
    "Tell the user what is done and what is left."
)


def standard_hooks(db: Database) -> Hooks:
    return (
        Hooks()
        .plus(RoundStart, keep_to_budget)
        .plus(RoundStart, partial(keep_to_daily_cost, db))
        .plus(ModelBefore, close_at_max_rounds)
        .plus(ModelBefore, ask_for_output)
        .plus(ToolBefore, ask_approval)
        .plus(SendFinishing, check_output)
    )


def over_budget(turn: Turn) -> bool:
    limits, send = turn.agent.limits, turn.send
    tokens = send.usage.input_tokens + send.usage.output_tokens
    spent = (
        (tokens, limits.max_total_tokens),
        (send.running_seconds(), limits.max_seconds),
        (send.usage.cost or 0, limits.max_cost),
    )
    return send.rounds > 0 and any(limit and used >= limit for used, limit in spent)


def keep_to_budget(point: RoundStart) -> Stop | None:
    return Stop("budget") if over_budget(point.turn) else None


async def keep_to_daily_cost(db: Database, point: RoundStart) -> Stop | None:
    limit = point.turn.agent.limits.max_cost_per_day
    spent = limit and await patiently(partial(usage.spent_today, db, point.turn.send.agent_id))
    return Stop("budget") if limit and spent and spent >= limit else None


def close_at_max_rounds(point: ModelBefore) -> None:
    if point.turn.send.rounds >= point.turn.agent.limits.max_rounds:
        point.closing = "max_rounds"
        point.inject.append(Injection("max_rounds", _OUT_OF_ROUNDS, kept=True))


def ask_approval(point: ToolBefore) -> None:
    if point.tool.approval:
        point.ask_approval = True
