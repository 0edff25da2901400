"""The tools with which the model reads, finds and edits the files of its workspace."""

from collections.abc import Callable
from functools import partial

from everloop.domain.call import Result
from everloop.domain.jsontext import Json
from everloop.tools.builtin import object_schema
from everloop.tools.tool import Invocation, Tool
from everloop.tools.workspace.actions import as_preview, bind, process_result
from everloop.tools.workspace.reviews import review_edit
from everloop.workspace.changes import ChangeSet
from everloop.workspace.directory import SeenFiles, WorkspaceDirectory
from everloop.workspace.globs import SKIPPED_BY_GLOBSTAR, glob
from everloop.workspace.near_misses import require_path
from everloop.workspace.reading import PAGE_LINES, read_file
from everloop.workspace.workspaces import Workspaces

_TEXT: Json = {"type": "string"}
_PATH: Json = {"type": "string", "maxLength": 4096}
_PATTERN: Json = {"type": "string", "minLength": 1, "maxLength": 1000}
_SEARCH_PATH: Json = _PATH | {"description": "Where to search. By default the whole workspace."}
_MAX_RESULT_DIFF_CHARS, _MAX_PREVIEW_DIFF_CHARS = 8000, 200_000

PlanChanges = Callable[[ChangeSet, Json], None]
"""Adds the changes that a call's arguments describe to a change set."""


def file_tools(workspaces: Workspaces) -> list[Tool]:
    def editing_tool(name: str, description: str, parameters: Json, plan: PlanChanges) -> Tool:
        run, preview = bind(workspaces, partial(_change, plan, True)), bind(workspaces, partial(_change, plan, False))
        return Tool(
            name,
            description,
            parameters,
            run,
            edits_files=True,
            remember=True,
            preview=partial(as_preview, preview),
            review=partial(review_edit, workspaces),
        )

    return [
        Tool(
            "read_file",
            "Read a text file in your workspace, with line numbers. Read a file before you change it.",
            object_schema(
                "path",
                path=_PATH,
                offset={"type": "integer", "minimum": 0, "description": "The first line, from 1."},
                limit={"type": "integer", "minimum": 0, "description": "How many lines."},
            ),
            bind(workspaces, _read),
            read_only=True,
        ),
        editing_tool(
            "write_file",
            "Create a file, with any folders that it needs, or replace one that you have read.",
            object_schema("path", "content", path=_PATH, content=_TEXT),
            lambda changes, arguments: changes.write(arguments["path"], arguments["content"]),
        ),
        editing_tool(
            "edit_file",
            "Replace old_string, which must occur exactly once, in a file that you have read. Returns a diff.",
            object_schema(
                "path", "old_string", "new_string", path=_PATH, old_string=_TEXT | {"minLength": 1}, new_string=_TEXT
            ),
            lambda changes, arguments: changes.edit(
                arguments["path"], arguments["old_string"], arguments["new_string"]
            ),
        ),
        editing_tool(
            "apply_patch",
            "Add, change, move or delete files, all or none. Give a unified diff, or a patch between "
            "`*** Begin Patch` and `*** End Patch`. Read the existing files first.",
            object_schema("patch", patch=_TEXT),
            lambda changes, arguments: changes.patch(arguments["patch"]),
        ),
        Tool(
            "glob",
            "List files and folders by a pattern like `*` or `src/**/*.{py,md}`. "
            f"`**` skips {', '.join(SKIPPED_BY_GLOBSTAR)}.",
            object_schema("pattern", pattern=_PATTERN, path=_SEARCH_PATH),
            bind(workspaces, _glob),
            ignores_blanks=True,
            read_only=True,
        ),
        Tool(
            "grep",
            "Find the lines of text files that match a regular expression, as path:line:text.",
            object_schema(
                "pattern",
                pattern=_PATTERN,
                path=_SEARCH_PATH,
                glob={"type": "string", "maxLength": 1000, "description": "Only these files, such as `*.py`."},
                ignore_case={"type": "boolean"},
            ),
            bind(workspaces, _grep),
            ignores_blanks=True,
            read_only=True,
        ),
    ]


async def _read(workspaces: Workspaces, call: Invocation) -> Result:
    path = call.arguments["path"]
    first, count = int(call.arguments.get("offset") or 1), int(call.arguments.get("limit") or PAGE_LINES)
    page = await workspaces.run_in_thread(
        call.session, lambda workspace: read_file(workspace, call.session.id, path, first, count)
    )
    return Result.of(page)


async def _change(plan: PlanChanges, commit: bool, workspaces: Workspaces, call: Invocation) -> Result:
    """Work out a call's changes and return their diff. They are written only if `commit` is set."""

    def work(workspace: WorkspaceDirectory) -> str:
        with workspace.locked():
            changes = ChangeSet(workspace, SeenFiles(workspace, call.session.id))
            plan(changes, call.arguments)
            if commit:
                changes.commit()
        return "\n".join(changes.diff())

    diff = await workspaces.run_in_thread(call.session, work)
    if len(diff) > (limit := _MAX_RESULT_DIFF_CHARS if commit else _MAX_PREVIEW_DIFF_CHARS):
        diff = f"{diff[:limit]}\n[… the diff has {len(diff) - limit} more characters]"
    return Result.of(diff or "Nothing changes: the content is the same.")


async def _require_search_path(workspaces: Workspaces, call: Invocation) -> None:
    if path := call.arguments.get("path"):
        await workspaces.run_in_thread(call.session, lambda workspace: require_path(workspace.folder, path))


async def _glob(workspaces: Workspaces, call: Invocation) -> Result:
    await _require_search_path(workspaces, call)
    folder, arguments = await workspaces.folder(call.session), call.arguments
    return Result.of(
        await workspaces.run_in_thread(
            call.session, lambda _: glob(folder, arguments["pattern"], arguments.get("path", ""))
        )
    )


async def _grep(workspaces: Workspaces, call: Invocation) -> Result:
    await _require_search_path(workspaces, call)
    arguments = call.arguments
    found = await workspaces.grep(
        call.session,
        arguments["pattern"],
        arguments.get("path", ""),
        arguments.get("glob", ""),
        arguments.get("ignore_case", False),
    )
    notice = (
        found.stop_reason
        and f"[The search was stopped: {found.stop_reason}. Simplify the pattern, or narrow the path.]"
    )
    return process_result(found, notice)
