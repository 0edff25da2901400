"""Applies permission modes and approvals. This is the last hook before a call, so it sees the final arguments."""

from functools import partial

from everloop.context.digest import head_and_tail
from everloop.domain.call import Result
from everloop.domain.caller import USER_PREFIX
from everloop.domain.jsontext import dump
from everloop.domain.permissions import Approval, Ask, Remember
from everloop.domain.text import clean
from everloop.hooks.points import SkipAction, ToolBeforePoint
from everloop.store import sessions
from everloop.store.database import Database, retry_on_outage
from everloop.tools.tool import Invocation

_PREVIEW_CHARS = 100_000


async def require_approval(db: Database, point: ToolBeforePoint) -> SkipAction | None:
    """Make the call wait for approval if it needs one and no remembered approval covers it.

    If the tool's preview shows that the call is bound to fail, that failure becomes its result and nobody is asked.
    """
    if not (approval := _required_approval(point)):
        return None
    # When a hook asks for approval of this particular call, no remembered approval covers it.
    own_rule = point.tool.remember if approval.remember is None else approval.remember
    remember = False if point.ask_approval else own_rule
    if remember and (approver := await _remembered_approver(db, point, approval, remember)):
        point.approved_by = approver
        return None
    preview = await _preview(point)
    # A failed preview proves nothing while earlier calls are unfinished, since they may make this one work.
    if isinstance(preview, Result) and not point.earlier:
        return SkipAction(preview)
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


def _required_approval(point: ToolBeforePoint) -> Approval | None:
    """Return the approval that the call needs, because of its tool, the permission mode or a hook.

    None if it needs none.
    """
    tool, agent = point.tool, point.context.agent
    approval = tool.approval_under(agent, point.context.send.options.permissions)
    return approval or (agent.approvals if point.ask_approval else None)


async def _preview(point: ToolBeforePoint) -> str | Result | None:
    if not point.tool.preview:
        return None
    context = point.context
    return await point.tool.preview(
        Invocation(context.session, context.send.index, point.call_id, point.arguments, None)
    )
