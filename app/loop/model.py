"""The first half of a round: ask the model, and record its reply."""

from functools import partial

from app.domain.content import text_of, text_parts
from app.domain.message import Message
from app.domain.prompt import Reply
from app.domain.send import Round, StopReason
from app.domain.state import SessionState
from app.domain.text import clean
from app.hooks.points import ModelAfter, ModelBefore, Respond, RoundStart, Skip, Stop
from app.loop import attempts
from app.loop.lifecycle import screened
from app.loop.run import Run


async def call_model(run: Run) -> None:
    instructions = run.agent.instructions_for(run.state.session, run.state.current)
    before = ModelBefore(run.turn, instructions, dict(run.tools), dict(run.agent.spec.model_settings))
    match await run.fire(RoundStart(run.turn)) or await run.fire(before):
        case Stop(reason):
            run.stage(lambda state: state.stop(reason))
        case Respond(text):
            await _record(run, Reply(text), None, before.closing)
        case _:
            reply, record = await attempts.ask(run, before)
            await _record(run, reply, record, before.closing)


async def _record(run: Run, reply: Reply, record: Round | None, closing: StopReason | None) -> None:
    action = await run.fire(after := ModelAfter(run.turn, reply))
    ending = action.reason if isinstance(action, Stop) else closing
    calls = [] if ending else after.reply.calls
    text = clean(text_of(await screened(run, "assistant", text_parts(after.reply.text))))
    message = Message("assistant", "model" if record else "hook", text, tool_calls=calls or None)
    message.reasoning, message.origin = after.reply.reasoning or None, after.reply.origin
    run.draft = None
    said = message if text or calls or message.reasoning else None
    run.stage(lambda state: state.record_reply(said, record, None if calls else ending or after.reply.finish))
    if isinstance(action, Skip):
        for call in calls:
            run.stage(partial(SessionState.record_result, call_id=call.id, result=action.result))
