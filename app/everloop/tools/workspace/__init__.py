"""The `workspace` tool set, with which the model reads and edits files and runs commands."""

from functools import partial

from everloop.domain.agent import AgentSpec
from everloop.domain.tenant import Grants
from everloop.tools.tool import Tool
from everloop.tools.tool_set import ToolSet
from everloop.tools.workspace.checkpoints import with_checkpoints
from everloop.tools.workspace.files import file_tools
from everloop.tools.workspace.git import with_git
from everloop.tools.workspace.shell import shell_tools
from everloop.workspace.briefing.briefer import WorkspaceBriefer
from everloop.workspace.workspaces import DISABLED_REASON, Workspaces


class WorkspaceToolSet(ToolSet):
    name = "workspace"
    command_tool = "bash"

    def __init__(self, workspaces: Workspaces) -> None:
        self.unavailable = None if workspaces.enabled else DISABLED_REASON
        self.files_in_use = workspaces.files_in_use
        tools = workspace_tools(workspaces) if workspaces.enabled else []
        self._tools = [with_checkpoints(tool, workspaces) for tool in tools]
        self.briefer = partial(WorkspaceBriefer, workspaces) if workspaces.enabled else None

    def missing_grant(self, grants: Grants) -> str | None:
        return None if grants.workspace else "the workspace"

    def tools(self, agent: AgentSpec) -> list[Tool]:
        return self._tools


def workspace_tools(workspaces: Workspaces) -> list[Tool]:
    """Return the set's tools. The workspace must be enabled."""
    return [*file_tools(workspaces), *(with_git(workspaces, tool) for tool in shell_tools(workspaces))]
