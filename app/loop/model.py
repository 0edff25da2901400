"""The first half of a round: ask the model, and record its reply."""

import time
from functools import partial

from app.context import layout
from app.domain.content import text_of, text_parts
from app.domain.errors import Overflow, SendFailed
from app.domain.message import Message
from app.domain.prompt import Reply
from app.domain.send import Round, StopReason
from app.domain.state import SessionState
from app.domain.text import clean
from app.hooks.points import MessageAppend, ModelAfter, ModelBefore, Respond, RoundStart, Skip, Stop
from app.loop.lifecycle import screened
from app.loop.run import Run
from app.loop.tailor import Fitted, Tailor
from app.providers.provider import ModelCall

# Each try is at least a quarter smaller, so this many reach a twentieth of the first.
_OVERFLOW_TRIES = 10


async def call_model(run: Run) -> None:
    instructions = run.agent.instructions_for(run.state.session, run.state.current)
    before = ModelBefore(run.turn, instructions, dict(run.tools), dict(run.agent.spec.model_settings))
    match await run.fire(RoundStart(run.turn)) or await run.fire(before):
        case Stop(reason):
            run.stage(lambda state: state.stop(reason))
        case Respond(text):
            await _record(run, Reply(text), None, before.closing)
        case _:
            reply, record = await _ask_any(run, before)
            await _record(run, reply, record, before.closing)


async def _ask_any(run: Run, before: ModelBefore) -> tuple[Reply, Round]:
    """The agent's model, then each fallback once."""
    model = run.agent.spec.model or run.runtime.models.default
    for fallback in run.agent.spec.fallback_models:
        try:
            return await _ask_until_it_fits(run, before, model)
        except SendFailed as failure:
            _note_retry(run, failure, model := fallback)
    return await _ask_until_it_fits(run, before, model)


async def _ask_until_it_fits(run: Run, before: ModelBefore, model: str) -> tuple[Reply, Round]:
    tailor = Tailor(run, before, model)
    fitted = await tailor.fit()
    for _ in range(_OVERFLOW_TRIES):
        try:
            reply, record = await _ask(run, ModelCall(model, before.settings, fitted.prompt, *tailor.place), fitted)
        except Overflow as overflow:
            fitted = await tailor.refit(fitted, overflow)
            _note_retry(run, overflow, model)
        else:
            tailor.accept(fitted, reply)
            return reply, record
    raise Overflow(f"The provider refused {_OVERFLOW_TRIES} prompts as too large, each smaller than the last.")


def _note_retry(run: Run, failure: SendFailed, model: str) -> None:
    if run.take_draft():
        run.stage(lambda state: state.reset_draft("retry"))
    run.stage(lambda state: state.report("model.retrying", {"reason": failure.code, "model": model}))


async def _ask(run: Run, call: ModelCall, fitted: Fitted) -> tuple[Reply, Round]:
    provider = run.runtime.models.provider(call.model)
    async with run.effect():
        # Text that a hook may yet rewrite must not reach anyone.
        on_text = _ignore if run.agent.hooks.watch(ModelAfter, MessageAppend) else run.begin_draft()
        started = time.monotonic()
        reply = await provider.complete(call, on_text)
    if reply.finish == "end_turn" and not reply.calls and not reply.text.strip():
        raise SendFailed("empty_response", "The model answered with no text and no tool call.")
    return reply, Round(
        send_index=call.send_index,
        round=call.round,
        agent_version=run.agent.version,
        renderer_version=layout.VERSION,
        model=call.model,
        provider=reply.provider,
        plan=fitted.plan,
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
