"""Enforces the limits on a whole session's tokens and cost.

A root session's limits hold for all its descendants together. Each of them reads the family's total before a model
call, so nothing has to be set aside for a child that runs in the background.
"""

from functools import partial

from everloop.domain.agent import Limits
from everloop.domain.send import Notice
from everloop.domain.session import Session
from everloop.domain.usage import Usage
from everloop.hooks.points import SendPoint, StopAction
from everloop.store import session_usage
from everloop.store.database import Database, retry_on_outage


async def enforce(db: Database, root_limits: Limits | None, point: SendPoint) -> StopAction | None:
    """Stop the send, with a warning that names the limit, if its session or its root has reached one."""
    context = point.context
    if not (notice := await reached(db, context.session, context.agent.limits, root_limits)):
        return None
    context.stage(lambda state: state.warn(notice))
    return StopAction("session_budget")


async def reached(db: Database, session: Session, own: Limits, root_limits: Limits | None) -> Notice | None:
    """Return a notice of a session limit that is reached, or None. `root_limits` are those of a child's root."""
    # A detached child becomes a root when its parent is deleted, and keeps the limits that it had.
    of_family = root_limits or (None if session.root_id else own)
    if of_family and of_family.limits_session:
        used = await retry_on_outage(partial(session_usage.with_descendants, db, session.root_id or session.id))
        if notice := _notice(of_family, used):
            return notice
    return _notice(own, session.usage)


def left_for_children(limits: Limits, session: Session) -> dict[str, float]:
    """Return what remains of a child's own session limits, under the names of the budgets that its children get."""
    if not session.root_id:
        return {}
    budgets = (
        ("max_total_tokens", limits.max_session_tokens, session.usage.total_tokens),
        ("max_cost", limits.max_session_cost, session.usage.cost or 0),
    )
    return {name: limit - used for name, limit, used in budgets if limit}


def _notice(limits: Limits, used: Usage) -> Notice | None:
    if limits.max_session_tokens and used.total_tokens >= limits.max_session_tokens:
        name, amounts = "max_session_tokens", f"{used.total_tokens:,} of its {limits.max_session_tokens:,} tokens"
    elif limits.max_session_cost and (used.cost or 0) >= limits.max_session_cost:
        name, amounts = "max_session_cost", f"${used.cost:g} of its ${limits.max_session_cost:g}"
    else:
        return None
    return Notice("session_budget", f"The session has used {amounts}. Raise limits.{name}, and send again.")
