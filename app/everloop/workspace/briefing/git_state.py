"""Asks git for a workspace's branch, status and last commits. It runs in a sandbox in which nothing can be changed."""

import asyncio
import os
from dataclasses import replace

from everloop.domain.errors import Problem
from everloop.domain.session import Session
from everloop.domain.text import clean, shorten
from everloop.workspace.directory import WorkspaceDirectory
from everloop.workspace.git.repositories import Repository, enclosing
from everloop.workspace.git.shadow import why_unsupported
from everloop.workspace.sandboxes.backend import SandboxSpec
from everloop.workspace.workspaces import Workspaces

_SECONDS = 10
_MAX_BYTES = 100_000
_LINE_CHARS = 160
_END = "end of status"
_SCRIPT = f"""
git() {{ command git -c core.fsmonitor=false -c core.quotepath=false -c log.showsignature=false "$@"; }}
git status --porcelain --branch --ignore-submodules=dirty 2>&1 | sed -n '1,200p;201s/.*/.../p'
echo {_END}
git log -5 --no-color --format='%h %<(100,trunc)%s' 2>/dev/null
"""
_SUBFOLDER = (
    "The workspace is a subfolder of a git repository. Git cannot work in it, because the rest of the repository is "
    "outside the sandbox. Do not run `git init`. The user can commit your changes, or start you in the top folder."
)


async def read_git_state(workspaces: Workspaces, session: Session) -> list[str]:
    """Return lines that describe the workspace's repository, or none if it has none."""

    def describe(workspace: WorkspaceDirectory) -> tuple[WorkspaceDirectory, SandboxSpec] | list[str]:
        root, sandboxes = workspace.folder.root, workspaces.sandboxes
        if not (workspace.exists and sandboxes.confines):
            return []
        sandboxes.git.before_command(workspace)
        if not os.path.lexists(root / ".git"):
            return [_SUBFOLDER] if workspace.is_bound and enclosing(root) else []
        if workspace.is_bound and (reason := why_unsupported(Repository.at(root), root)):
            return [f"Git cannot change this repository, and may be unable to read it, because {reason}."]
        spec = sandboxes.describe(workspace, ("bash", "-c", _SCRIPT), read_only=["."])
        return workspace, replace(spec, network=False, proxy=None)

    found = await workspaces.run_in_thread(session, describe)
    if isinstance(found, list):
        return found
    try:
        output = await _output_of(workspaces, *found)
    except TimeoutError:
        return [f"This is a git repository. Its status took over {_SECONDS} seconds, and is not shown."]
    except Problem:
        output = ""
    status, ended, commits = output.partition(f"{_END}\n")
    if not ended:
        return ["This is a git repository. Its status could not be read."]
    branch, *changes = status.splitlines() or [""]
    lines = [f"Branch: {branch[3:]}" if branch.startswith("## ") else branch]
    lines += ["Last commits:", *commits.splitlines()] if commits else []
    lines += ["Changes:", *changes] if changes else ["No changes."] * branch.startswith("## ")
    return [line.rstrip() if len(line) <= _LINE_CHARS else shorten(line, _LINE_CHARS) for line in map(clean, lines)]


async def _output_of(workspaces: Workspaces, workspace: WorkspaceDirectory, spec: SandboxSpec) -> str:
    sandbox = await workspaces.sandboxes.start(workspace, spec)
    try:
        async with asyncio.timeout(_SECONDS):
            output = await sandbox.stdout.readexactly(_MAX_BYTES)
    except asyncio.IncompleteReadError as whole:
        output = whole.partial
    finally:
        await sandbox.stop()
    return output.decode(errors="replace")
