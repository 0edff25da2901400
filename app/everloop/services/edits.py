"""Checks an approver's edit of a call's arguments when it is given, so that they can correct it."""

from everloop.domain import jsontext, offload
from everloop.domain.call import Answer, Pending
from everloop.domain.caller import Caller
from everloop.domain.edit import is_same
from everloop.domain.errors import Invalid
from everloop.services.session_writer import LockedSession, require_send
from everloop.store import sessions
from everloop.tools.arguments import BadArguments
from everloop.tools.tool import Tool


async def check_edit(locked: LockedSession, caller: Caller, call: Pending, answer: Answer, position: int) -> Answer:
    """Return the answer with the arguments that would run. Raise if they are invalid, or not the caller's to edit."""
    if answer.arguments is None:
        return answer
    # This is asked first for a private call, because the comparison would let an end user guess its arguments.
    if call.private:
        caller.require_operator("edit a private call")
    if is_same(answer.arguments, jsontext.parse(call.arguments)):
        return answer.model_copy(update={"arguments": None})
    if not (call.ask and call.ask.edit_by == "user"):
        caller.require_operator("edit this call's arguments")
    if not (tool := await _known_tool(locked, call)):
        return answer
    try:
        return answer.model_copy(update={"arguments": await offload.run(tool.check, jsontext.dump(answer.arguments))})
    except BadArguments as fault:
        raise Invalid((f"answers.{position}.arguments", str(fault))) from None


async def _known_tool(locked: LockedSession, call: Pending) -> Tool | None:
    """Return the call's tool, unless only a worker knows it, as with an MCP server's. The worker checks again."""
    session = locked.session
    if not (owner := await sessions.find(locked.tx, session.tenant_id, call.child_id) if call.child_id else session):
        return None
    send = await require_send(locked.tx, owner, owner.last_started)
    assert send.agent_version
    agent = await locked.writer.agents.version(locked.tx, owner, send.agent_id, send.agent_version)
    return agent.tools_for(send).get(call.name)
