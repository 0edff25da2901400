"""Keeps a workspace's repositories in step with the sandbox around each call that may run a command."""

import asyncio
from contextlib import suppress
from dataclasses import replace

from everloop.domain.call import Result
from everloop.domain.errors import Problem
from everloop.domain.text import clean
from everloop.tools.tool import Invocation, Tool
from everloop.workspace.workspaces import Workspaces


def with_git(workspaces: Workspaces, tool: Tool) -> Tool:
    """Return the tool with git's chores around it. What they find is added to its result."""
    git, run = workspaces.sandboxes.git, tool.run
    assert run

    async def finish(call: Invocation) -> list[str]:
        with suppress(Problem):
            return await workspaces.run_in_thread(call.session, git.after_command)
        return []

    async def run_with_git(call: Invocation) -> Result:
        try:
            await workspaces.run_in_thread(call.session, git.before_command)
        except Problem as problem:
            return Result.error(problem.detail)
        try:
            result = await run(call)
        finally:
            # An aborted command may have written as much as any other.
            notices = await asyncio.shield(finish(call))
        if not notices:
            return result
        return replace(result, text=clean("\n".join((result.text, *(f"[{notice}]" for notice in notices)))))

    return replace(tool, run=run_with_git)
