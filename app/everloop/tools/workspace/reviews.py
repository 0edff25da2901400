"""Works out what a call of a workspace tool would do, for the agent's patterns and for the floor."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from everloop.domain import jsontext, offload
from everloop.domain.call import Call
from everloop.domain.errors import Forbidden, Problem
from everloop.domain.jsontext import Json
from everloop.domain.permissions import CANNOT_UNDO
from everloop.tools.tool import Invocation, Review
from everloop.workspace.changes import MAX_FILE_BYTES
from everloop.workspace.commands import floor
from everloop.workspace.commands.revisions import shown_files
from everloop.workspace.commands.script import Script
from everloop.workspace.directory import WorkspaceDirectory
from everloop.workspace.folder import MOUNT
from everloop.workspace.git.repositories import is_dot_git
from everloop.workspace.patches.parsing import parse_patch
from everloop.workspace.shells.record import ShellState
from everloop.workspace.workspaces import Workspaces

_MAX_TREES = 100


async def review_command(workspaces: Workspaces, call: Invocation, earlier: Sequence[Call]) -> Review:
    """Review a `bash` call. The round's earlier calls have not run yet, and may change the shell's folder."""
    before = [command for other in earlier if (command := _command_of(other))]
    state, root = await _shell_of(workspaces, call)
    read = partial(
        workspaces.scripts.read,
        call.arguments["command"],
        folder=state.folder_name or root,
        variables=state.variables,
        root=root,
    )
    # An earlier call may yet be refused, or fail, and then leaves the shell as it is.
    script = await read(earlier=())
    effect = await _irreparable(workspaces, call, script)
    if before and not script.is_past_limit and not (after := await read(earlier=before)).is_past_limit:
        script, effect = after, effect or await _irreparable(workspaces, call, after)
    if call.arguments.get("to_process"):
        # The process need not be a shell, so its input may mean something else, and need not parse.
        script = replace(script, plain=None, doubt=script.doubt if script.is_past_limit else None)
    return Review(script, effect)


async def review_edit(workspaces: Workspaces, call: Invocation, earlier: Sequence[Call]) -> Review:
    """Review a call of a file tool. Undo does not cover the files in `.git`."""
    with suppress(Problem):
        if path := await workspaces.run_in_thread(call.session, partial(_path_in_git, call.arguments)):
            return Review(irreparable=f"{CANNOT_UNDO} the call changes {path!r}, which is inside .git.")
    return Review()


async def refuse_hidden_history(workspaces: Workspaces, call: Invocation) -> None:
    """Raise Forbidden if a `bash` call asks git for a hidden file. No setting of git keeps it from printing one."""
    if call.session.project_id is None or "git" not in (command := call.arguments["command"]) or ":" not in command:
        return
    state, root = await _shell_of(workspaces, call)
    folder = state.folder_name or root
    script = await workspaces.scripts.read(command, earlier=(), folder=folder, variables=state.variables, root=root)
    paths = await offload.run(shown_files, script)

    def first_hidden(workspace: WorkspaceDirectory) -> str | None:
        return next(("/".join(parts) for parts in paths if workspace.folder.is_hidden(parts)), None)

    if paths and (path := await workspaces.run_in_thread(call.session, first_hidden)):
        raise Forbidden(
            "path_hidden",
            f"The command was not run, because {path} is hidden in this project, and so is its history. "
            "If you need something from it, ask the user.",
        )


async def _shell_of(workspaces: Workspaces, call: Invocation) -> tuple[ShellState, str]:
    """Return the state in which the command starts, and the workspace's folder as the command sees it."""
    # If the disk refuses, so will the command.
    with suppress(Problem):
        root = MOUNT if workspaces.sandboxes.confines else str((await workspaces.folder(call.session)).root)
        return ShellState() if call.is_check else (await workspaces.shells.stored(call.session)).state, root
    return ShellState(), MOUNT


def _command_of(call: Call) -> str | None:
    if call.name != "bash" or call.answer or call.state == "planned":
        return None
    arguments = jsontext.parse(call.arguments)
    return None if arguments.get("background") or arguments.get("to_process") else str(arguments["command"])


async def _irreparable(workspaces: Workspaces, call: Invocation, script: Script) -> str | None:
    effect = await offload.run(floor.irreparable_effect, script)
    if not effect and (trees := await offload.run(floor.removed_trees, script)):

        def removes_repository(workspace: WorkspaceDirectory) -> bool:
            return any(floor.removes_repository(script, tree, workspace.folder) for tree in trees[:_MAX_TREES])

        with suppress(Problem):
            effect = floor.CHANGES_GIT if await workspaces.run_in_thread(call.session, removes_repository) else None
    return effect and f"{CANNOT_UNDO} the command {effect}."


def _path_in_git(arguments: Json, workspace: WorkspaceDirectory) -> str | None:
    return next((path for path in edited_paths(arguments, workspace) if any(map(is_dot_git, path.split("/")))), None)


def edited_paths(arguments: Json, workspace: WorkspaceDirectory) -> list[str]:
    """Return the paths that a call of a file tool names, with links followed."""

    def exists(path: str) -> bool:
        with suppress(Problem), workspace.folder.locate(path) as resolved:
            return resolved.status is not None
        return False

    named, paths = [arguments["path"]] if "path" in arguments else [], []
    if "patch" in arguments and len(arguments["patch"]) <= MAX_FILE_BYTES:
        with suppress(Problem):
            files = parse_patch(arguments["patch"], exists)
            named += [path for file in files for path in (file.path, file.move_to) if path]
    for path in named:
        with suppress(Problem), workspace.folder.locate(path) as resolved:
            paths.append(resolved.path)
    return paths
