"""What the workspace's tools share: running an action, and turning its outcome into a result."""

from collections.abc import Awaitable, Callable
from functools import partial

from everloop.domain.call import Result
from everloop.domain.errors import Problem
from everloop.tools.tool import Invocation
from everloop.workspace.process import ProcessResult
from everloop.workspace.workspaces import Workspaces

Action = Callable[[Workspaces, Invocation], Awaitable[Result]]
ToolRunner = Callable[[Invocation], Awaitable[Result]]


def bind(workspaces: Workspaces, action: Action) -> ToolRunner:
    return partial(_run_action, action, workspaces)


async def _run_action(action: Action, workspaces: Workspaces, call: Invocation) -> Result:
    """Run the action, and turn a `Problem` into an error result."""
    try:
        return await action(workspaces, call)
    except Problem as problem:
        return Result.error(problem.detail)


async def as_preview(describe: ToolRunner, call: Invocation) -> str | Result:
    result = await describe(call)
    return result if result.is_error else result.text


def process_result(process: ProcessResult, notice: str | None) -> Result:
    text = "\n".join(filter(None, (process.output.removesuffix("\n"), notice)))
    return Result.of(text, is_error=bool(process.status or process.stop_reason))
