"""Applies an agent's `allow` and `deny` patterns to the calls that run shell commands."""

from collections.abc import Sequence
from dataclasses import replace

from everloop.domain import offload
from everloop.domain.call import Result
from everloop.hooks.points import SkipAction, ToolBeforePoint
from everloop.tools.tool import Invocation, Review, Tool
from everloop.workspace.commands import patterns


async def review_of(point: ToolBeforePoint) -> Review:
    """Return what the call would do. It is empty for a tool that cannot say."""
    return await point.tool.review(point.invocation, point.earlier) if point.tool.review else Review()


async def denial(review: Review, deny: Sequence[str]) -> Result | None:
    """Return the result that refuses the call, if a pattern denies it."""
    reason = await offload.run(patterns.denial, review.script, deny) if review.script and deny else None
    return Result.denied(reason) if reason else None


async def refuse_if_denied(point: ToolBeforePoint) -> SkipAction | None:
    """Apply `deny` alone, to a call that somebody has already approved or edited."""
    deny = point.context.agent.deny
    return SkipAction(result) if deny and (result := await denial(await review_of(point), deny)) else None


async def is_allowed(point: ToolBeforePoint, review: Review) -> bool:
    """Return whether the call's commands are allowed by its agent, and by each agent above it that would ask."""
    lists = point.tool.allow_lists or (point.context.agent.allow,)
    if not (review.script and all(lists)):
        return False
    return all([await offload.run(patterns.is_allowed, review.script, each) for each in lists])


def refusing_denied(tool: Tool, deny: Sequence[str]) -> Tool:
    """Return a copy of the tool that applies `deny` itself, for a caller that runs no hooks."""
    run, review = tool.run, tool.review
    if not (run and review and deny):
        return tool

    async def run_unless_denied(call: Invocation) -> Result:
        return await denial(await review(call, ()), deny) or await run(call)

    return replace(tool, run=run_unless_denied)
