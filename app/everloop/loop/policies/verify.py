"""The hooks for an agent's `verify` check, which has to pass before a send completes."""

from everloop.context.digest import head_and_tail
from everloop.domain import offload
from everloop.domain.call import Result
from everloop.domain.jsontext import dump
from everloop.domain.permissions import strictest
from everloop.domain.send import NORMAL_ENDINGS
from everloop.hooks.points import SendFinishingPoint
from everloop.tools.arguments import BadArguments
from everloop.tools.tool import Invocation, Tool, invoke

_FAILED = "The work is not done: its check failed."
_SHOWN_CHARS = 6000


async def run_verify_check(check: Tool, point: SendFinishingPoint) -> None:
    """Run a check that is a command or a tool."""
    context, send, verify = point.context, point.context.send, point.context.agent.verify
    assert verify
    can_fix = strictest(context.agent.permissions, send.options.permissions) != "read_only"
    if not (can_fix and await _has_work_to_check(point)):
        return
    arguments = {"command": verify.command} if verify.command else verify.arguments
    key = f"verify_{context.session.id}_{send.index}_{send.rounds}"
    try:
        checked = await offload.run(check.check, dump(arguments))
        call = Invocation(context.session, send.index, key, checked, None, send.options.metadata, is_check=True)
        result = await invoke(check, call)
    except BadArguments as fault:
        result = Result.error(str(fault))
    if result.is_error:
        await reject(point, verify.command or verify.tool or "", result.text)


async def ask_for_judge(point: SendFinishingPoint) -> None:
    """Have the work judged by the rubric. `loop/judge.py` does that, since a hook cannot retry or park a model call."""
    point.needs_judge = await _has_work_to_check(point)


async def reject(point: SendFinishingPoint, check: str, output: str) -> None:
    """Give a failed check's output to the model, or stop as `stuck` after `max_attempts`."""
    context, verify = point.context, point.context.agent.verify
    assert verify
    shown = head_and_tail(output, _SHOWN_CHARS, "\n…\n")
    failures = 1 + sum(message.source == "hook" and message.text.startswith(_FAILED) for message in await context.log())
    if failures < verify.max_attempts:
        point.audit("change", "verify", "feedback")
        point.feedback = f"{_FAILED} Mend the cause, and it will run again.\n{check}\n{shown}"
    else:
        point.audit("stop", "verify", shown)
        context.stage(lambda state: state.stop("stuck"))


async def _has_work_to_check(point: SendFinishingPoint) -> bool:
    context, send = point.context, point.context.send
    if point.feedback or send.ending not in NORMAL_ENDINGS:
        return False
    called = (context.tools.get(call.name) for message in await context.log() for call in message.tool_calls or ())
    # A wake-up that said nothing and changed nothing has left no work to check.
    return not (send.ended_without_reply and all(tool.read_only and not tool.delegate for tool in called if tool))
