"""The tools with which the model runs commands."""

from functools import partial

from everloop.domain.call import Result
from everloop.tools.builtin import object_schema
from everloop.tools.tool import Invocation, Tool
from everloop.tools.workspace.actions import as_preview, bind, process_result
from everloop.tools.workspace.reviews import review_command
from everloop.workspace.workspaces import Workspaces

# The tool's timeout is this much longer than the command's, so that a command that times out keeps its output.
_SPARE_SECONDS = 30


def shell_tools(workspaces: Workspaces) -> list[Tool]:
    seconds = workspaces.shell.limits.seconds
    return [
        Tool(
            "bash",
            "Run a command in your workspace, and get its output. Each call is a new shell with no input, and "
            "whatever it starts ends with it. Only the workspace's files last.",
            object_schema(
                "command",
                command={"type": "string", "minLength": 1},
                timeout_seconds={"type": "number", "minimum": 0, "description": f"At most {seconds:g}, the default."},
            ),
            bind(workspaces, _bash),
            remember="arguments",
            timeout_seconds=seconds + _SPARE_SECONDS,
            preview=partial(as_preview, bind(workspaces, _preview_command)),
            review=partial(review_command, workspaces),
        ),
    ]


async def _bash(workspaces: Workspaces, call: Invocation) -> Result:
    seconds = call.arguments.get("timeout_seconds") or workspaces.shell.limits.seconds
    process = await workspaces.shell.run(
        (await workspaces.folder(call.session)).root, call.arguments["command"], seconds
    )
    if process.stop_reason:
        return process_result(process, f"[The command and all that it started were stopped: {process.stop_reason}.]")
    return process_result(
        process, f"[Exit code {process.status}]" if process.status or not process.output.strip() else None
    )


async def _preview_command(workspaces: Workspaces, call: Invocation) -> Result:
    """Preview a `bash` call: check that commands can run here, and return the command."""
    await workspaces.shell.check((await workspaces.folder(call.session)).root)
    return Result.of(call.arguments["command"])
