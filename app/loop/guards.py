"""The service's own hooks."""

from app.domain.prompt import Injection
from app.hooks.dispatch import Hooks
from app.hooks.points import ModelBefore, RoundStart, Stop, ToolBefore, Turn

_OUT_OF_ROUNDS = (
    "You have used all the rounds allowed for this request, and can call no more tools. "
    "Tell the user what is done and what is left."
)


def standard_hooks() -> Hooks:
    return (
        Hooks().plus(RoundStart, keep_to_budget).plus(ModelBefore, close_at_max_rounds).plus(ToolBefore, ask_approval)
    )


def over_budget(turn: Turn) -> bool:
    limits, send = turn.agent.limits, turn.send
    tokens = send.usage.input_tokens + send.usage.output_tokens
    spent = ((tokens, limits.max_total_tokens), (send.running_seconds(), limits.max_seconds))
    return send.rounds > 0 and any(limit and used >= limit for used, limit in spent)


def keep_to_budget(point: RoundStart) -> Stop | None:
    return Stop("budget") if over_budget(point.turn) else None


def close_at_max_rounds(point: ModelBefore) -> None:
    if point.turn.send.rounds >= point.turn.agent.limits.max_rounds:
        point.closing = "max_rounds"
        point.inject.append(Injection("max_rounds", _OUT_OF_ROUNDS, kept=True))


def ask_approval(point: ToolBefore) -> None:
    if point.tool.approval:
        point.ask_approval = True
