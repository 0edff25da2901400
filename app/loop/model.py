"""The first half of a round: ask the model, and record its reply."""

import time
from functools import partial

from app import context
from app.domain.content import text_of, text_parts
from app.domain.errors import SendFailed
from app.domain.message import Message
from app.domain.prompt import Reply
from app.domain.send import Round, StopReason
from app.domain.state import SessionState
from app.domain.text import clean
from app.hooks.points import MessageAppend, ModelAfter, ModelBefore, Respond, RoundStart, Skip, Stop
from app.loop.lifecycle import screened
from app.loop.run import Run
from app.providers.provider import ModelCall


async def call_model(run: Run) -> None:
    session, send, spec = run.state.session, run.state.current, run.agent.spec
    choices = (send.options.instructions, session.instructions, spec.instructions)
    instructions = next((text for text in choices if text is not None), None)
    before = ModelBefore(run.turn, instructions, dict(run.tools), dict(spec.model_settings))
    match await run.fire(RoundStart(run.turn)) or await run.fire(before):
        case Stop(reason):
            run.stage(lambda state: state.stop(reason))
        case Respond(text):
            await _record(run, Reply(text), None, before.closing)
        case _:
            reply, record = await _ask(run, before)
            await _record(run, reply, record, before.closing)


async def _ask(run: Run, before: ModelBefore) -> tuple[Reply, Round]:
    model = run.agent.spec.model or run.runtime.models.default
    provider = run.runtime.models.provider(model)
    offers = [] if before.closing else [tool.offer for tool in before.tools.values()]
    async with run.effect():
        send = run.state.current
        prompt = context.build(await run.conversation(), before.instructions, offers, before.inject)
        # Text that a hook may yet rewrite must not reach anyone.
        on_text = _ignore if run.agent.hooks.watch(ModelAfter, MessageAppend) else run.begin_draft()
        started = time.monotonic()
        reply = await provider.complete(ModelCall(model, before.settings, prompt, send.index, send.rounds + 1), on_text)
    if reply.finish == "end_turn" and not reply.calls and not reply.text.strip():
        raise SendFailed("empty_response", "The model answered with no text and no tool call.")
    return reply, Round(
        send_index=send.index,
        round=send.rounds + 1,
        agent_version=run.agent.version,
        renderer_version=context.RENDERER_VERSION,
        model=model,
        blocks=prompt.blocks,
        request_hash=reply.request_hash,
        usage=reply.usage,
        usage_estimated=reply.usage_estimated,
        latency_ms=int((time.monotonic() - started) * 1000),
    )


async def _record(run: Run, reply: Reply, record: Round | None, closing: StopReason | None) -> None:
    action = await run.fire(after := ModelAfter(run.turn, reply))
    ending = action.reason if isinstance(action, Stop) else closing
    calls = [] if ending else after.reply.calls
    text = clean(text_of(await screened(run, "assistant", text_parts(after.reply.text))))
    message = (
        Message("assistant", "model" if record else "hook", text, tool_calls=calls or None) if text or calls else None
    )
    run.draft = None
    run.stage(lambda state: state.record_reply(message, record, None if calls else ending or after.reply.finish))
    if isinstance(action, Skip):
        for call in calls:
            run.stage(partial(SessionState.record_result, call_id=call.id, result=action.result))


def _ignore(text: str) -> None:
    pass
