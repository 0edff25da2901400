"""The first half of a round: ask the model, and record its reply."""

from dataclasses import replace
from functools import partial

from everloop.context.reminders import as_notices
from everloop.domain.content import text_of, text_parts
from everloop.domain.hook import AuditItem, HookEvent
from everloop.domain.instructions import added_by
from everloop.domain.message import Message, ToolCall
from everloop.domain.placeholders import values_of
from everloop.domain.prompt import Injection, ModelReply
from everloop.domain.send import Notice, StopReason
from everloop.domain.state import SessionState
from everloop.domain.text import clean
from everloop.hooks.points import (
    ModelAfterPoint,
    ModelBeforePoint,
    RespondAction,
    RoundStartPoint,
    SkipAction,
    StopAction,
    ToolBeforePoint,
)
from everloop.loop.attempts import RoundReply, get_reply
from everloop.loop.lifecycle import run_message_hooks, start_round
from everloop.loop.model_choice import model_of, settings_of, with_model
from everloop.loop.reply_limits import calls_within_limits, limit_request
from everloop.loop.run import LimitReached, Run


async def call_model(run: Run) -> None:
    """Run the `model.before` hooks, ask the model unless a hook answers or stops the send, and record the reply."""
    spec, send = run.agent.spec, run.state.current
    model, settings = model_of(spec, send.options, run.runtime.models.default), settings_of(spec, send.options)
    session = run.state.session
    instructions = run.agent.instructions_for(send, added_by(session, send), values_of(spec, session), run.active.tools)
    request = ModelBeforePoint(run.context, model, instructions, dict(run.active.tools), settings)
    match await start_round(run, RoundStartPoint(run.context, None)) or await run.fire(request):
        case StopAction(reason):
            run.stage(lambda state: state.stop(reason))
        case RespondAction(text, calls):
            await _record_reply(run, request, RoundReply(ModelReply(text, list(calls))))
        case _:
            await _check_chosen_model(run, request)
            await limit_request(request)
            if request.closing:
                # The tools stay listed, since removing them would invalidate the provider's prompt cache.
                request.settings = request.settings | {"tool_choice": "none"}
            try:
                await _record_reply(run, request, await get_reply(run, request))
            except LimitReached as limit:
                _stop_at_limit(run, limit.reason)


async def _check_chosen_model(run: Run, request: ModelBeforePoint) -> None:
    """Check that the tenant has a grant for a model that the send or a hook chose."""
    spec, runtime = run.agent.spec, run.runtime
    if (request.model, request.settings) == (spec.model or runtime.models.default, spec.model_settings):
        return
    await run.check_grants(with_model(spec, request.model, request.settings))


def _stop_at_limit(run: Run, reason: StopReason) -> None:
    """End the send at its limit, keeping the text that was already streamed as the reply."""
    draft = run.take_draft()
    run.stage(lambda state: state.record_reply(draft, None, reason) if draft else state.stop(reason))
    run.stage(lambda state: state.update_marks(unfinished_reply=True))
    if not (draft and draft.text.strip()):
        run.stage(lambda state: state.warn(Notice("empty_reply", "A limit was reached before the model had answered.")))


async def _record_reply(run: Run, request: ModelBeforePoint, round_reply: RoundReply) -> None:
    """Pass the reply through the `model.after` and `message.append` hooks, and stage it with its tool calls."""
    reply, record, reminders = round_reply
    action = await run.fire(after := ModelAfterPoint(run.context, reply))
    allowed_calls = await calls_within_limits(run.context, after.reply.calls)
    text = clean(text_of(await run_message_hooks(run, "assistant", text_parts(after.reply.text))))
    ending = action.reason if isinstance(action, StopAction) else request.closing
    # Not every server obeys `tool_choice`, and a call that is written as text never does.
    may_call = not ending and request.settings.get("tool_choice") != "none"
    calls = [_with_visibility(run, call) for call in allowed_calls if may_call]
    message = Message("assistant", "model" if record else "hook", text, tool_calls=calls or None)
    message.public = run.agent.spec.public_reasoning
    message.reasoning, message.origin = after.reply.reasoning or None, after.reply.origin
    # A reply with nothing to show is left out of later prompts, so its reminders will be repeated.
    message.reminders = list(reminders) if reminders and (text.strip() or calls) else None
    run.draft = None
    kept_message = message if text or calls or message.reasoning else None
    finish = None if calls or reply.finish == "paused" else reply.finish
    # The model's own empty reply never gets here, since it is retried as a fault. So a hook has left this one empty.
    if finish == "end_turn" and run.state.current.is_wake_up and not (ending or text.strip() or after.reply.calls):
        ending = "passed"
    run.stage(lambda state: state.record_reply(kept_message, record, ending or finish))
    withheld = tuple(name for name in run.active.tools if name not in request.tools)
    is_unfinished = finish != "end_turn" or bool(after.reply.calls)
    run.stage(lambda state: state.update_marks(withheld=withheld, unfinished_reply=is_unfinished))
    if record and (ending or finish) and not reply.text.strip() and not isinstance(action, StopAction):
        run.stage(lambda state: state.warn(_empty_reply_warning(reply)))
    if record and (reminders or request.inject) and request.context.agent.hook_audit != "off":
        added = [*as_notices(reminders), *request.inject]
        run.stage(partial(_audit_injections, request, added, has_message=bool(kept_message)))
    if isinstance(action, SkipAction):
        for call in calls:
            run.stage(partial(SessionState.answer_call, call_id=call.id, result=action.result))


def _empty_reply_warning(reply: ModelReply) -> Notice:
    cause = {
        "length": "It reached its output cap first. Raise max_tokens, or lower reasoning_effort.",
        "content_filter": "The provider refused the request, or withheld the reply.",
    }.get(reply.finish, "It only asked for more tool calls, which could not run.")
    return Notice("empty_reply", f"The model's last reply has no text. {cause}")


def _with_visibility(run: Run, call: ToolCall) -> ToolCall:
    """Record who may see the call, so that a later spec cannot reveal it. The send need not be allowed its tool."""
    tool = run.tool(call.name) or run.agent.tools.get(call.name)
    if not tool or tool.private:
        return replace(call, private=bool(tool))
    spec = run.agent.spec
    approval = tool.approval_under(spec, run.state.current.options.permissions)
    is_put_to_user = approval.by == "user" if approval else bool(tool.waits_as)
    # A guard may stop the call or take something out of its arguments, so the user then sees only the pending call.
    for_user = is_put_to_user and not run.agent.custom_hooks.has_any(ToolBeforePoint)
    return replace(call, public=spec.public_tools if tool.public is None else tool.public, for_user=for_user)


def _audit_injections(
    request: ModelBeforePoint, added: list[Injection], state: SessionState, has_message: bool
) -> None:
    """Write an audit event for the text that hooks and policies added to the round's prompt."""
    in_full, send = request.context.agent.hook_audit == "full", state.current
    items = [AuditItem(i.name, i.source, "user", len(i.content), i.content if in_full else None) for i in added]
    seq = send.output_seq if has_message else None
    state.record_hook_event(
        HookEvent(request.name, "inject", send.index, send.rounds, None, seq, position="tail", items=items)
    )
