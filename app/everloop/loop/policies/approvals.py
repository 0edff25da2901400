"""Applies permission modes and approvals. This is the last hook before a call, so it sees the final arguments."""

from functools import partial

from everloop.context.digest import head_and_tail
from everloop.domain.call import Result
from everloop.domain.caller import USER_PREFIX
from everloop.domain.jsontext import dump
from everloop.domain.permissions import Approval, Ask, Remember
from everloop.domain.text import clean
from everloop.hooks.points import SkipAction, ToolBeforePoint
from everloop.loop.policies import commands
from everloop.store import sessions
from everloop.store.database import Database, retry_on_outage

_PREVIEW_CHARS = 100_000


async def require_approval(db: Database, point: ToolBeforePoint) -> SkipAction | None:
    """Refuse a denied call, and make a call wait if it needs an approval that no pattern or earlier answer gives.

    If the tool's preview shows that the call is bound to fail, that failure becomes its result and nobody is asked.
    """
    review = await commands.review_of(point)
    if refusal := await commands.denial(review, point.context.agent.deny):
        return SkipAction(refusal)
    # When a hook or the floor asks about this particular call, no pattern or remembered approval covers it.
    must_ask = point.ask_approval or bool(review.irreparable)
    if not (approval := _required_approval(point, must_ask)):
        return None
    if not must_ask and await commands.is_allowed(point, review):
        return None
    own_rule = point.tool.remember if approval.remember is None else approval.remember
    remember = False if must_ask else own_rule
    if remember and (approver := await _remembered_approver(db, point, approval, remember)):
        point.approved_by = approver
        return None
    preview = await point.tool.preview(point.invocation) if point.tool.preview else None
    # A failed preview proves nothing while earlier calls are unfinished, since they may make this one work.
    if isinstance(preview, Result) and not point.earlier:
        return SkipAction(preview)
    if review.irreparable:
        preview = f"{review.irreparable}\n\n{preview}" if isinstance(preview, str) else review.irreparable
    point.ask = Ask(
        approval.by,
        head_and_tail(clean(preview), _PREVIEW_CHARS, "\n…\n") if isinstance(preview, str) else None,
        approval.expiry(),
        remember,
        edit_by=approval.edit_by,
    )
    point.in_background = approval.background
    return None


async def _remembered_approver(
    db: Database, point: ToolBeforePoint, approval: Approval, remember: Remember
) -> str | None:
    """Return who approved this tool or these arguments for the rest of the session, if anyone with the right did."""
    session, name = point.context.session, point.tool.name
    if not (session.root_id or session.remembered):
        return None
    # The session in memory would miss an approval that was revoked while the model was writing this call.
    root = await retry_on_outage(partial(sessions.get, db, session.root_id or session.id))
    keys = [session.approval_key(name, dump(point.arguments))]
    if remember is True:
        keys.append(session.approval_key(name))
    approvers = (root.remembered.get(key) for key in keys) if root and root.remembered else ()
    return next((by for by in approvers if by and (approval.by == "user" or not by.startswith(USER_PREFIX))), None)


def _required_approval(point: ToolBeforePoint, must_ask: bool) -> Approval | None:
    """Return the approval that the call needs, because of its tool, the permission mode or `must_ask`.

    None if it needs none.
    """
    tool, agent = point.tool, point.context.agent
    approval = tool.approval_under(agent, point.context.send.options.permissions)
    return approval or (agent.approvals if must_ask else None)
