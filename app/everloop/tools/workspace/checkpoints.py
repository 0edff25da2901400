"""Puts a checkpoint on each side of a call that may change files, so that its changes are told from a user's."""

from dataclasses import replace
from functools import partial

from everloop.domain.call import Result
from everloop.tools.tool import Invocation, Tool
from everloop.tools.workspace.reviews import edited_paths
from everloop.workspace.commands.read_only import only_reads
from everloop.workspace.folder import MOUNT
from everloop.workspace.workspaces import Workspaces


def with_checkpoints(tool: Tool, workspaces: Workspaces) -> Tool:
    """Wrap the tool itself, since a `tool.before` hook runs before an approval, which may take hours."""
    if tool.read_only or not (run := tool.run):
        return tool

    async def run_between_checkpoints(call: Invocation) -> Result:
        if await _is_reading_command(workspaces, call):
            return await run(call)
        paths = partial(edited_paths, call.arguments) if tool.edits_files else None
        runner = call.claim[0] if call.claim else call.session.id
        async with workspaces.checkpoints.claimed(call.session, call.send_index, runner, paths):
            return await run(call)

    return replace(tool, run=run_between_checkpoints)


async def _is_reading_command(workspaces: Workspaces, call: Invocation) -> bool:
    arguments = call.arguments
    if "command" not in arguments or arguments.get("background") or arguments.get("to_process"):
        return False
    return only_reads(await workspaces.scripts.read(arguments["command"], (), MOUNT, {}, MOUNT))
