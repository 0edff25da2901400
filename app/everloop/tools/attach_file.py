"""The `attach_file` tool set, with which the model gives the user a file from its workspace."""

from pathlib import PurePosixPath

from everloop.domain.agent import AgentSpec
from everloop.domain.call import Result
from everloop.domain.errors import Problem
from everloop.domain.reply_files import MAX_FILE_BYTES
from everloop.domain.tenant import Grants
from everloop.tools.builtin import object_schema
from everloop.tools.plugin_types import File
from everloop.tools.tool import Invocation, Tool
from everloop.tools.tool_set import ToolSet
from everloop.workspace.directory import WorkspaceDirectory
from everloop.workspace.workspaces import DISABLED_REASON, Workspaces

_PARAMETERS = object_schema(
    "path",
    path={"type": "string", "maxLength": 4096},
    filename={"type": "string", "maxLength": 255, "description": "The name that the user sees. By default its own."},
)


class AttachFileToolSet(ToolSet):
    """This is not part of the `workspace` set, because it opens the workspace to the session's end user."""

    name = "attach_file"

    def __init__(self, workspaces: Workspaces) -> None:
        self.unavailable = None if workspaces.enabled else DISABLED_REASON
        self._workspaces = workspaces

    def missing_grant(self, grants: Grants) -> str | None:
        return None if grants.workspace else "the workspace"

    def tools(self, agent: AgentSpec) -> list[Tool]:
        description = (
            "Attach a file from your workspace to your reply, for the user to download. "
            "They get a copy as it is now, and cannot open the workspace."
        )
        return [Tool("attach_file", description, _PARAMETERS, self._attach, read_only=True, ignores_blanks=True)]

    async def _attach(self, call: Invocation) -> Result:
        path = call.arguments["path"]

        def read(workspace: WorkspaceDirectory) -> bytes:
            with workspace.folder.locate(path) as resolved, resolved.open() as file:
                return file.read(MAX_FILE_BYTES + 1)

        try:
            data = await self._workspaces.run_in_thread(call.session, read)
        except Problem as problem:
            return Result.error(problem.detail)
        try:
            call.files[:] = [File(call.arguments.get("filename") or PurePosixPath(path).name, data)]
        except ValueError as error:
            return Result.error(f"{error}.")
        return Result(f"Copied {path}.")
