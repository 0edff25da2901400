"""The tools with which the model runs commands and looks after its background processes.

Writing to a process is a form of `bash`, so that every approval, hook and filter for commands also covers it.
"""

from functools import partial

from everloop.domain.call import Result
from everloop.domain.errors import Conflict
from everloop.domain.jsontext import Json
from everloop.tools.builtin import object_schema
from everloop.tools.tool import Invocation, Tool
from everloop.tools.workspace.actions import as_preview, bind
from everloop.tools.workspace.reviews import refuse_hidden_history, review_command
from everloop.workspace.shells.requests import Answer, Read, Run, Start, Stop, Write
from everloop.workspace.workspaces import Workspaces

# The tool's timeout is this much longer than the command's, so that a command that times out keeps its output.
_SPARE_SECONDS = 45
# Linux accepts 128 KB in one variable, including its name.
_MAX_COMMAND_BYTES = 128 * 1024 - 32
_END_OF_INPUT = ("^D", "\x04")
_ID: Json = {"type": "integer"}
_SECONDS: Json = {"type": "number", "minimum": 0}


def shell_tools(workspaces: Workspaces) -> list[Tool]:
    seconds = workspaces.shells.seconds
    return [
        Tool(
            "bash",
            "Run a command in your workspace, and get its output. The working folder and variables carry over to "
            "later calls. Only the workspace's files last.",
            object_schema(
                "command",
                command={"type": "string", "minLength": 1},
                timeout_seconds=_SECONDS | {"description": f"At most {seconds:g}, the default."},
                background={"type": "boolean", "description": "Leave it running, as for a server."},
                to_process=_ID | {"description": "Send `command` as a line of input to this process. ^D ends input."},
            ),
            bind(workspaces, _bash),
            remember="arguments",
            timeout_seconds=seconds + _SPARE_SECONDS,
            preview=partial(as_preview, bind(workspaces, _preview)),
            review=partial(review_command, workspaces),
        ),
        Tool(
            "read_process",
            "Get a background process's new output. Without an id, list the processes.",
            object_schema(
                id=_ID,
                wait_seconds=_SECONDS | {"description": "Wait this long for output, or for its exit if until_exit."},
                until_exit={"type": "boolean"},
            ),
            bind(workspaces, _read_process),
            read_only=True,
            timeout_seconds=seconds + _SPARE_SECONDS,
        ),
        Tool(
            "stop_process",
            "Stop a background process.",
            object_schema("id", id=_ID),
            bind(workspaces, _stop_process),
            on_crash="retry",
            remember=True,
        ),
    ]


async def _bash(workspaces: Workspaces, call: Invocation) -> Result:
    shells, arguments, command = workspaces.shells, call.arguments, _command_of(call)
    seconds = min(arguments.get("timeout_seconds") or shells.seconds, shells.seconds)
    if call.is_check:
        return _result(await shells.run_alone(call.session, command, seconds))
    await refuse_hidden_history(workspaces, call)
    request: Run | Start | Write
    if process_id := arguments.get("to_process"):
        line = command.removesuffix("\n")
        request = Write(call.call_id, int(process_id), "" if line in _END_OF_INPUT else f"{line}\n")
    elif arguments.get("background"):
        request = Start(call.call_id, command)
    else:
        request = Run(call.call_id, command, seconds)
    return _result(await shells.ask(call.session, request))


async def _preview(workspaces: Workspaces, call: Invocation) -> Result:
    """Preview a `bash` call: check that it can run here, and return the command with where it would go."""
    command, record = _command_of(call), await workspaces.shells.stored(call.session)
    if process_id := call.arguments.get("to_process"):
        return Result.of(f"# Input for process {record.process(int(process_id)).label}\n{command}")
    await refuse_hidden_history(workspaces, call)
    await workspaces.shells.check(call.session)
    lines = [f"# In {record.state.quoted_folder}"] if record.state.folder else []
    lines += ["# Left running in the background"] if call.arguments.get("background") else []
    return Result.of("\n".join([*lines, command]))


async def _read_process(workspaces: Workspaces, call: Invocation) -> Result:
    shells, arguments = workspaces.shells, call.arguments
    if not arguments.get("id"):
        processes = (await shells.current(call.session)).processes
        return Result.of("\n".join(process.status for process in processes) or "There are no processes.")
    until_exit = bool(arguments.get("until_exit"))
    seconds = min(arguments.get("wait_seconds") or (shells.seconds if until_exit else 0), shells.seconds)
    return _result(await shells.ask(call.session, Read(call.call_id, int(arguments["id"]), seconds, until_exit)))


async def _stop_process(workspaces: Workspaces, call: Invocation) -> Result:
    return _result(await workspaces.shells.ask(call.session, Stop(call.call_id, int(call.arguments["id"]))))


def _command_of(call: Invocation) -> str:
    command: str = call.arguments["command"]
    if len(command.encode()) > _MAX_COMMAND_BYTES:
        raise Conflict("too_long", "A command may be at most 128 KB. Write it to a file, and run that.")
    return command


def _result(answer: Answer) -> Result:
    if answer.outcome_unknown:
        return Result.interrupted(answer.text, read_only=False)
    return Result.of(answer.text, is_error=answer.is_error)
