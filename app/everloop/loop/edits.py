"""Decides what becomes of a call whose arguments an approver has edited.

The edit goes through the schema and the `tool.before` hooks, as the model's arguments did. It runs only as it was
approved, so if either wants something else, the approver is asked again.
"""

from contextlib import suppress
from dataclasses import replace

from everloop.domain import offload
from everloop.domain.call import Call, CallDecision
from everloop.domain.edit import Edit, is_same
from everloop.domain.jsontext import Json, dump, parse
from everloop.domain.outcomes import fingerprint
from everloop.domain.permissions import Ask
from everloop.hooks.points import ToolBeforePoint
from everloop.loop.run import Run
from everloop.tools.arguments import BadArguments
from everloop.tools.tool import Tool

_REWRITTEN = "A hook changed the edited arguments. Approve again to run the call as it is now."


def refuse_edit(run: Run, call: Call, tool: Tool, fault: BadArguments) -> None:
    """Put the call to its approver again, as it was before an edit that does not fit the schema."""
    ask = _ask_again(run, call, tool, f"The edit was refused. {fault}")
    decision = CallDecision(call.arguments, tool.read_only, "approval", ask, fingerprint=call.fingerprint)
    decision = replace(decision, edit=call.without_unchecked_edit().edit)
    run.stage(lambda state: state.apply_call_decision(call.id, decision))


def settle_edit(run: Run, call: Call, edit: Edit, checked: Json, point: ToolBeforePoint) -> Edit:
    """Mark the point as approved if the hooks left the `checked` arguments alone. Return the edit as it now is."""
    if is_same(point.arguments, checked):
        point.ask, point.approved_by = None, edit.by
    else:
        preview = "\n\n".join(filter(None, [_REWRITTEN, point.ask.preview if point.ask else None]))
        point.ask, point.approved_by = _ask_again(run, call, point.tool, preview), None
    point.in_background = False
    return replace(edit, after=dump(point.arguments))


async def fingerprint_of_edit(run: Run, call: Call, tool: Tool, edit: Edit) -> str:
    """Return the fingerprint of the call that the model would write to repeat the edited one."""
    written = parse(edit.before)
    for logged in (each for message in await run.context.log() for each in message.tool_calls or ()):
        if logged.id == call.id:
            with suppress(BadArguments):
                written = await offload.run(tool.check, logged.arguments)
    return fingerprint(run.state.session, tool.name, edit.applied_to(written))


def _ask_again(run: Run, call: Call, tool: Tool, preview: str) -> Ask:
    expiry = (tool.approval or run.agent.spec.approvals).expiry()
    return replace(call.ask or Ask(), preview=preview, expires_at=expiry)
