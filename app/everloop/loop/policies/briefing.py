"""The hook that tells the model what a tool set knows of its surroundings, such as a workspace's AGENTS.md."""

from functools import partial

from everloop.domain.agent import AgentSpec
from everloop.domain.errors import describe_error
from everloop.domain.log import log
from everloop.hooks.dispatch import Hooks
from everloop.hooks.points import ModelBeforePoint
from everloop.tools.tool_set import ToolSet


def briefing_hooks(agent: AgentSpec, tool_sets: list[ToolSet]) -> Hooks:
    """Return a hook for each of the agent's tool sets that has a briefing, unless the agent has turned them off."""
    hooks = Hooks()
    for tool_set in tool_sets:
        if agent.context.briefing and tool_set.briefer:
            hooks = hooks.plus(ModelBeforePoint, partial(_brief, tool_set))
    return hooks


async def _brief(tool_set: ToolSet, point: ModelBeforePoint) -> None:
    context, key = point.context, f"briefer {tool_set.name}"
    # A send that may not use the set is not shown what the set could read.
    names = {name for name, tool in context.tools.items() if tool.group == tool_set.name}
    if not (names and tool_set.briefer):
        return
    if key not in context.scratch:
        context.scratch[key] = tool_set.briefer(context.session)
    messages = await context.log() if context.send.rounds else []
    calls = [call for message in messages for call in message.tool_calls or () if call.name in names]
    try:
        point.briefings.append(await context.scratch[key](calls, not context.send.rounds))
    except Exception as error:  # noqa: BLE001
        # The model can still look for itself, and its tools will then say what is wrong.
        log.warning("a briefing was left out", tool_set=tool_set.name, cause=describe_error(error))
