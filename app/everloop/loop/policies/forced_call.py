"""Hooks for a forced `tool_choice`: ask for a call to a client's tool, and accept no prose in its place."""

from everloop.domain.errors import SendFailed
from everloop.hooks.points import ModelBeforePoint, SendContext, SendFinishingPoint
from everloop.loop.policies.output import MAX_CORRECTIONS


def ask_for_call(point: ModelBeforePoint) -> None:
    """Force a call in the request's settings. Some models take no such setting, so the prompt says it too."""
    if not (forced := point.context.send.options.forced_call) or point.closing:
        return
    if not (names := _wanted_tools(point.context)):
        cause = "the agent has a tool of the same name, or allows only tools that are read-only"
        raise SendFailed("invalid_request", f"The tool that tool_choice asks for cannot be called: {cause}.")
    if forced.name:
        point.tools = {forced.name: point.context.tools[forced.name]}
    choice = {"type": "function", "function": {"name": forced.name}} if forced.name else "required"
    point.settings = point.settings | {"tool_choice": choice}
    point.remind("tool_choice", f"Make a call to {' or '.join(names)} before you answer in text.")


def check_call(point: SendFinishingPoint) -> None:
    """Ask the model again, or fail with `invalid_output`. Had it made the call, the send would be waiting."""
    send = point.context.send
    if not send.options.forced_call or send.ending != "end_turn":
        return
    names = " or ".join(_wanted_tools(point.context))
    if send.corrections >= MAX_CORRECTIONS:
        raise SendFailed("invalid_output", f"The model did not call {names}, which tool_choice asks for.")
    point.corrects_output, point.feedback = True, f"An answer in text cannot be used here. Call {names}."


def _wanted_tools(context: SendContext) -> list[str]:
    forced = context.send.options.forced_call
    of_client = [name for name, tool in context.tools.items() if tool.waits_as == "client_tool"]
    return [name for name in of_client if forced and forced.name in (None, name)]
