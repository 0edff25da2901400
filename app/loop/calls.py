"""The second half of a round: prepare each tool call, execute it, finalise its result."""

import asyncio
from dataclasses import dataclass, replace
from functools import partial

import structlog

from app.domain import jsontext
from app.domain.call import Call, PendingKind, Result
from app.domain.content import text_of, text_parts
from app.domain.errors import describe
from app.domain.state import SessionState
from app.domain.text import clean, shorten
from app.hooks.points import MessageAppend, Skip, Stop, ToolAfter, ToolBefore, ToolError, Turn
from app.loop.run import Run
from app.loop.step import RunTools
from app.tools.arguments import BadArguments
from app.tools.tool import Invocation

log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class Outcome:
    call_id: str
    result: Result
    retry: bool = False
    stop: Stop | None = None

    def apply(self, state: SessionState) -> None:
        if self.retry:
            state.move_call(self.call_id, "ready")
        else:
            state.record_result(self.call_id, self.result)


async def prepare(run: Run, call_id: str) -> None:
    """Decide whether a planned call runs, waits for someone, or has its result already."""
    call = run.state.calls[call_id]
    tool = run.tool(call.name)
    if call.answer:
        return await _settle(run, call, call.answer)
    if tool is None:
        offered = ", ".join(run.tools) or "none"
        return await _settle(run, call, Result.error(f"There is no tool {shorten(call.name, 80)!r}. Tools: {offered}."))
    try:
        point = ToolBefore(run.turn, tool, call_id, tool.check(call.arguments))
    except BadArguments as fault:
        return await _settle(run, call, Result.error(str(fault)))
    # Hooks have had their say on an approved call, and must not change what was approved.
    action = None if call.approved_by else await run.fire(point)
    match action:
        case Stop(reason):
            run.stage(lambda state: state.stop(reason))
        case Skip(result):
            await _settle(run, call, result)
        case _:
            unchanged = point.arguments == jsontext.parse(call.arguments)
            arguments = call.arguments if unchanged else jsontext.dump(point.arguments)
            waits_as: PendingKind | None = "approval" if point.ask_approval else tool.waits_as
            if waits_as == "client_tool" and _follows_undecided_change(run, call):
                waits_as = None
            run.stage(lambda state: state.admit_call(call_id, arguments, tool.read_only, waits_as))


async def run_tools(run: Run, call_ids: tuple[str, ...]) -> None:
    if for_client := [id_ for id_ in call_ids if (tool := run.tool(run.state.calls[id_].name)) and tool.waits_as]:
        for call_id in for_client:
            run.stage(partial(SessionState.move_call, call_id=call_id, state="pending", kind="client_tool"))
        return
    # Only an abort can come between, and then `effect` raises before anything runs.
    run.stage_step(RunTools(call_ids), lambda state: state.start_calls(call_ids))
    outcomes: list[Outcome] = []
    tasks: list[asyncio.Task[Outcome]] = []
    try:
        while len(outcomes) < len(call_ids):
            # Entering commits: first the starts, then each result that came while others still ran.
            async with run.effect():
                tasks = tasks or [
                    asyncio.create_task(_execute(run, run.turn, run.state.calls[id_])) for id_ in call_ids
                ]
                await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            outcomes += _collect(run, tasks)
    finally:
        for task in tasks:
            task.cancel()
        # A call that finished as the run was interrupted keeps its result.
        _collect(run, tasks)
    if stop := next((outcome.stop for outcome in outcomes if outcome.stop), None):
        run.stage(lambda state: state.stop(stop.reason))


def _follows_undecided_change(run: Run, call: Call) -> bool:
    """A client acts as soon as it hears of a call, so it must not hear of one before that call's turn."""
    earlier = (other for other in run.state.calls.values() if other.position < call.position)
    return any(other.kind in ("approval", "interrupted") and not other.read_only for other in earlier)


def recover(run: Run, call_id: str) -> None:
    """The call was started by a process that is gone."""
    call = run.state.calls[call_id]
    match tool.crash_policy if (tool := run.tool(call.name)) else "report":
        case "retry":
            run.stage(lambda state: state.move_call(call_id, "ready"))
        case "pause":
            run.stage(lambda state: state.move_call(call_id, "pending", "interrupted"))
        case "report":
            result = Result.cut_short("The service stopped while this call was running.", read_only=False)
            run.stage(lambda state: state.record_result(call_id, result))


def _collect(run: Run, tasks: list[asyncio.Task[Outcome]]) -> list[Outcome]:
    """Stage the outcomes of the tasks that are done, and take those off the list."""
    outcomes = []
    for task in [task for task in tasks if task.done()]:
        tasks.remove(task)
        outcomes.append(outcome := task.result())
        run.stage(outcome.apply)
    return outcomes


async def _execute(run: Run, turn: Turn, call: Call) -> Outcome:
    tool = run.tool(call.name)
    if tool is None or tool.run is None:
        return await _finalise(run, turn, call, Result.error(f"The tool {call.name} is no longer available."))
    invocation = Invocation(turn.session, call.send_index, call.id, jsontext.parse(call.arguments), call.approved_by)
    try:
        async with asyncio.timeout(tool.timeout_seconds) as deadline:
            result = await tool.run(invocation)
    except (Exception, SystemExit, asyncio.CancelledError) as error:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        if deadline.expired():
            result = Result.cut_short(f"The call timed out after {tool.timeout_seconds:g} seconds.", tool.read_only)
        else:
            log.warning("tool failed", session=turn.session.public_id, tool=tool.name, exc_info=error)
            result = Result.error(describe(error))
    return await _finalise(run, turn, call, result)


async def _finalise(run: Run, turn: Turn, call: Call, result: Result) -> Outcome:
    hooks = run.agent.hooks
    point = (ToolError if result.is_error else ToolAfter)(turn, call.name, call.id, result)
    action = await hooks.fire(point)
    stop = action if isinstance(action, Stop) else None
    if point.retry and call.state == "started" and call.attempts == 1 and not stop:
        return Outcome(call.id, result, retry=True)
    await hooks.fire(message := MessageAppend(turn, "tool", text_parts(point.result.text)))
    return Outcome(call.id, replace(point.result, text=clean(text_of(message.content))), stop=stop)


async def _settle(run: Run, call: Call, result: Result) -> None:
    """Close a call without running it."""
    if run.agent.hooks.watch(ToolAfter, ToolError, MessageAppend):
        async with run.effect():
            outcome = await _finalise(run, run.turn, call, result)
    else:
        outcome = Outcome(call.id, result)
    run.stage(outcome.apply)
    if stop := outcome.stop:
        run.stage(lambda state: state.stop(stop.reason))
