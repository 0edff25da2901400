"""Puts a checkpoint on each side of a call that may change files, so that its changes are told from a user's."""

from dataclasses import replace

from everloop.domain.call import Result
from everloop.tools.tool import Invocation, Tool
from everloop.workspace.workspaces import Workspaces


def with_checkpoints(tool: Tool, workspaces: Workspaces) -> Tool:
    """Wrap the tool itself, since a `tool.before` hook runs before an approval, which may take hours."""
    if tool.read_only or not (run := tool.run):
        return tool

    async def run_between_checkpoints(call: Invocation) -> Result:
        runner = call.claim[0] if call.claim else call.session.id
        async with workspaces.checkpoints.claimed(call.session, call.send_index, runner):
            return await run(call)

    return replace(tool, run=run_between_checkpoints)
