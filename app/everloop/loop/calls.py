"""The second half of a round: decide whether each tool call may run, run it, and pass its result through the hooks."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from everloop.domain import jsontext, offload
from everloop.domain.attaching import CHANGED_BY_HOOK
from everloop.domain.call import Call, CallDecision, PendingKind, Result
from everloop.domain.content import text_of, text_parts
from everloop.domain.errors import SendFailed
from everloop.domain.file import Upload
from everloop.domain.outcomes import fingerprint, visible_id
from everloop.domain.state import SessionState, StateChange
from everloop.domain.step import RunTools
from everloop.domain.text import clean, shorten
from everloop.hooks.points import (
    RESULT_POINTS,
    MessageAppendPoint,
    SendContext,
    SkipAction,
    StopAction,
    ToolAfterPoint,
    ToolBeforePoint,
    ToolErrorPoint,
)
from everloop.loop.edits import fingerprint_of_edit, refuse_edit, settle_edit
from everloop.loop.outcomes import check_for_repeat, hold_if_repeat
from everloop.loop.policies.commands import refuse_if_denied
from everloop.loop.profiles import PROFILES
from everloop.loop.progress import ProgressEvents
from everloop.loop.reply_files import with_files
from everloop.loop.run import Run
from everloop.tools.arguments import BadArguments
from everloop.tools.tool import Invocation, invoke

_RESULT_WITHHELD = "The call has ended, but a hook failed on its result, which is lost. Check before you repeat it."


@dataclass(slots=True)
class CallOutcome:
    """One call's result, and what the hooks asked for when they saw it."""

    call_id: str
    result: Result
    from_tool: Result | None = None
    """If the tool ran, its result before any hook changed it."""
    uploads: list[Upload] = field(default_factory=list)
    """The bytes of the files that the tool attached. They are committed with the result, or not at all."""
    retry: bool = False
    is_safe_to_repeat: bool = False
    stop: StopAction | None = None
    failure: SendFailed | None = None
    hook_changes: list[StateChange] = field(default_factory=list)
    """The changes that hooks staged.

    They are held back until the call is done, because other calls' results are committed in the meantime.
    """

    def apply(self, state: SessionState) -> None:
        """Record the result, or run the call again if a hook asked. Only a person may risk a second effect."""
        for change in self.hook_changes:
            change(state)
        if self.from_tool:
            state.note_outcome(self.call_id, self.from_tool)
        if not self.retry:
            state.record_result(self.call_id, self.result, self.uploads)
        elif self.is_safe_to_repeat:
            state.set_call_state(self.call_id, "ready")
        else:
            state.interrupt_call(self.call_id)


async def prepare(run: Run, call_id: str) -> None:
    """Decide whether a planned call runs, waits for someone, goes to a child, or already has its result."""
    call = run.state.calls[call_id]
    tool = run.tool(call.name)
    if call.answer:
        return await _finish_without_running(run, call, call.answer)
    if tool is None or call.name in run.state.current.marks.withheld:
        offered = ", ".join(run.offered_tools) or "none"
        return await _finish_without_running(
            run, call, Result.error(f"There is no tool {shorten(call.name, 80)!r}. Tools: {offered}.")
        )
    earlier = [other for other in run.state.calls.values() if other.position < call.position]
    edit = call.unchecked_edit
    try:
        arguments = await offload.run(tool.check, edit.after if edit else call.arguments)
    except BadArguments as fault:
        if edit:
            return refuse_edit(run, call, tool, fault)
        return await _finish_without_running(run, call, Result.error(str(fault)))
    point = ToolBeforePoint(run.context, tool, visible_id(run.state.session, call), earlier, arguments)
    point.approved_by = call.approved_by

    # This is taken before the hooks run, since one that adds a request id would make every call look new.
    may_change = tool.run and not tool.read_only
    same_as = call.fingerprint or (fingerprint(run.state.session, tool.name, point.arguments) if may_change else None)

    # The hooks have already run for an approved call, and must not change it. Its agent may be a newer version.
    match await (refuse_if_denied(point) if call.approved_by else run.fire(point)):
        case StopAction(reason):
            run.stage(lambda state: state.stop(reason))
        case SkipAction(result):
            await _finish_without_running(run, replace(call, arguments=edit.after) if edit else call, result)
        case _:
            if edit:
                call = replace(call, edit=(edit := settle_edit(run, call, edit, arguments, point)))
                same_as = same_as and await fingerprint_of_edit(run, call, tool, edit)
            decision = await check_for_repeat(run, call, tool, replace(_decide(run, call, point), fingerprint=same_as))
            run.stage(partial(SessionState.apply_call_decision, call_id=call_id, decision=decision))


def _decide(run: Run, call: Call, point: ToolBeforePoint) -> CallDecision:
    """Return how the call proceeds, now that the `tool.before` hooks have let it through."""
    tool = point.tool
    arguments = _arguments_text(point.arguments, call.arguments)
    may_background = bool(tool.run) and run.profile.can_be_woken
    approve_in_background = point.in_background and may_background
    delegate = "task" if approve_in_background or (tool.background and may_background) else tool.delegate
    waits_as: PendingKind | None = "approval" if point.ask and not approve_in_background else tool.waits_as
    # A client runs a call as soon as it is pending, so it must wait for earlier calls that may change something.
    if waits_as == "client_tool" and any(_is_undecided_change(other) for other in point.earlier):
        waits_as = None
    read_only = tool.read_only and not delegate
    return CallDecision(arguments, read_only, waits_as, point.ask, point.approved_by, delegate, edit=call.edit)


def _arguments_text(arguments: jsontext.Json, original_text: str) -> str:
    """Return the arguments as JSON. Keep the text that the model wrote if it has the same value."""
    text = jsontext.dump(arguments)
    with suppress(ValueError):
        return original_text if jsontext.dump(jsontext.parse(original_text)) == text else text
    return text


def _is_undecided_change(call: Call) -> bool:
    """Return whether the call may change something, and still waits for a person or a child."""
    return not call.read_only and (call.kind in ("approval", "interrupted") or bool(call.delegate))


async def run_tools(run: Run, call_ids: tuple[str, ...]) -> None:
    """Run these calls concurrently, and commit each result as it arrives. Client tools are made pending instead."""
    if for_client := [id_ for id_ in call_ids if (tool := run.tool(run.state.calls[id_].name)) and tool.waits_as]:
        for call_id in for_client:
            run.stage(partial(SessionState.set_call_state, call_id=call_id, state="pending", kind="client_tool"))
        return
    if not await _commit_starts(run, call_ids):
        return
    outcomes: list[CallOutcome] = []
    tasks: list[asyncio.Task[CallOutcome]] = []
    progress = ProgressEvents(run)
    try:
        while len(outcomes) < len(call_ids):
            # Entering the effect commits the progress and the results of the last pass.
            async with run.effect():
                tasks = tasks or [
                    asyncio.create_task(_execute(run, run.context, run.state.calls[id_], progress)) for id_ in call_ids
                ]
                awaited: list[asyncio.Future[Any]] = [*tasks, progress.arrived]
                await asyncio.wait(awaited, return_when=asyncio.FIRST_COMPLETED)
            progress.stage()
            outcomes += _collect_finished(run, tasks)
    finally:
        for task in tasks:
            task.cancel()
        # A call that finished as the run was interrupted keeps its result.
        _collect_finished(run, tasks)
    _fail_or_stop(run, outcomes)


async def _commit_starts(run: Run, call_ids: tuple[str, ...]) -> bool:
    """Commit that the calls have started, and return True. If this returns False, they must not run."""
    if any([await hold_if_repeat(run, run.state.calls[id_]) for id_ in call_ids]):
        return False
    # The commit may reveal an abort or a child's result, which then comes first.
    run.stage_step(RunTools(call_ids), lambda state: state.start_calls(call_ids))
    await run.commit()
    return all((call := run.state.calls.get(id_)) and call.state == "started" for id_ in call_ids)


def recover(run: Run, call_id: str) -> None:
    """Apply the tool's `on_crash` policy to a call that was started by a process that has since stopped."""
    call = run.state.calls[call_id]
    result = Result.interrupted("The service stopped while this call was running.", read_only=False)
    run.stage(lambda state: state.note_outcome(call_id, result))
    match tool.crash_policy if (tool := run.tool(call.name)) else "report":
        case "retry":
            run.stage(lambda state: state.set_call_state(call_id, "ready"))
        case "pause":
            run.stage(lambda state: state.interrupt_call(call_id))
        case "report":
            run.stage(lambda state: state.answer_call(call_id, result))


def _collect_finished(run: Run, tasks: list[asyncio.Task[CallOutcome]]) -> list[CallOutcome]:
    """Stage and return the outcomes of the finished tasks, and remove those tasks from the list."""
    outcomes = []
    for task in [task for task in tasks if task.done()]:
        tasks.remove(task)
        outcomes.append(outcome := task.result())
        run.stage(outcome.apply)
    return outcomes


async def _execute(run: Run, context: SendContext, call: Call, progress: ProgressEvents) -> CallOutcome:
    tool = run.tool(call.name)
    if tool is None or tool.run is None:
        return await _run_result_hooks(
            run, context, call, Result.error(f"The tool {call.name} is no longer available.")
        )
    assert call.key, "a call gets its key when its start is committed"
    invocation = Invocation(
        context.session,
        context.send.index,
        call.key,
        jsontext.parse(call.arguments),
        call.approved_by,
        send_metadata=context.send.options.metadata,
        claim=(run.session_id, run.epoch),
        progress=progress.listener(call),
    )
    result, uploads = await with_files(run, await invoke(tool, invocation), invocation.files)
    outcome = await _run_result_hooks(run, context, call, result)
    outcome.uploads = uploads
    # If a hook failed on the result, the model never learns what happened.
    outcome.from_tool = Result.interrupted(_RESULT_WITHHELD, call.read_only) if outcome.failure else result
    outcome.is_safe_to_repeat = not result.outcome_unknown or tool.crash_policy == "retry"
    return outcome


async def _run_result_hooks(run: Run, context: SendContext, call: Call, result: Result) -> CallOutcome:
    """Pass a result through the hooks that may change it. If one of them fails, the result is withheld."""
    if not (hooks := run.agent.hooks).has_any(*RESULT_POINTS):
        return CallOutcome(call.id, replace(result, text=clean(result.text)))
    outcome = CallOutcome(call.id, result)
    context = replace(context, stage=outcome.hook_changes.append)
    point = (ToolErrorPoint if result.is_error else ToolAfterPoint)(
        context, replace(call, id=visible_id(run.state.session, call)), result
    )
    try:
        # The receipt for a background task is not the tool's result. Hooks see the real result inside the task.
        is_receipt = call.delegate and PROFILES[call.delegate].acts_for_parent and not result.is_error
        action = None if is_receipt else await hooks.fire(point)
        outcome.stop = action if isinstance(action, StopAction) else None
        outcome.retry = point.retry and call.state == "started" and call.attempts == 1 and not outcome.stop
        if not outcome.retry:
            await hooks.fire(message := MessageAppendPoint(context, "tool", text_parts(point.result.text), call.id))
            text = text_of(message.content)
            # If a hook replaced the text, the images that went with it are dropped too.
            images = point.result.parts if text == point.result.text else None
            outcome.result = replace(point.result, text=clean(text), parts=images)
            # A hook cannot read or rewrite a file, which may hold whatever it objected to in the text.
            if outcome.stop or point.result.is_error != result.is_error or text != result.text:
                outcome.result = replace(outcome.result, files_refused=CHANGED_BY_HOOK)
    except SendFailed as failure:
        outcome.result, outcome.failure = Result.error(_RESULT_WITHHELD, result.shown_outcome), failure
    return outcome


async def _finish_without_running(run: Run, call: Call, result: Result) -> None:
    """Give a call its result without running it."""
    if run.agent.hooks.has_any(*RESULT_POINTS):
        async with run.effect():
            outcome = await _run_result_hooks(run, run.context, call, result)
    else:
        outcome = CallOutcome(call.id, result)
    run.stage(outcome.apply)
    _fail_or_stop(run, [outcome])


def _fail_or_stop(run: Run, outcomes: list[CallOutcome]) -> None:
    """Fail or stop the send if a hook did so for any of these outcomes."""
    if failure := next((outcome.failure for outcome in outcomes if outcome.failure), None):
        raise failure
    if stop := next((outcome.stop for outcome in outcomes if outcome.stop), None):
        run.stage(lambda state: state.stop(stop.reason))
