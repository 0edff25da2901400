"""Getting one reply, whatever it takes: a smaller prompt, a changed request, a wait, another model."""

import asyncio
import random
import time
from dataclasses import replace
from functools import partial

from app.context import layout, tokens
from app.domain.errors import Misfit, Overflow, SendFailed
from app.domain.model import Model
from app.domain.prompt import Injection, Reply
from app.domain.send import Notice, Round
from app.domain.usage import Usage
from app.hooks.points import MessageAppend, ModelAfter, ModelBefore
from app.loop.media import with_media
from app.loop.run import Run
from app.loop.tailor import Fitted, Tailor
from app.loop.timing import timed
from app.providers.errors import MAX_WAIT_SECONDS
from app.providers.provider import ModelCall, ignore
from app.store.database import patiently

_WORTH_RETRYING = ("rate_limit", "server", "timeout", "connection", "empty_response")
# Tries that change the request, and so need no wait.
_MOST_CORRECTIONS = 10
# A prompt was cut in silence if the provider counts under this share of our estimate, and the gap is no accident.
_CUT_SHARE, _CUT_TOKENS = 0.45, 256
_WAS_CUT = Notice(
    "prompt_truncated",
    "The provider read only part of a prompt. Raise its window (for Ollama, OLLAMA_CONTEXT_LENGTH), "
    "or give the model's `window` in everloop.toml.",
)


async def ask(run: Run, before: ModelBefore) -> tuple[Reply, Round]:
    """The agent's model, then each fallback."""
    name = run.agent.spec.model or run.runtime.models.default
    for fallback in run.agent.spec.fallback_models:
        try:
            return await _ask_model(run, before, name)
        except SendFailed as failure:
            _note_retry(run, failure, name := fallback)
    return await _ask_model(run, before, name)


async def _ask_model(run: Run, before: ModelBefore, name: str) -> tuple[Reply, Round]:
    models, policy = run.runtime.models, run.runtime.retries
    if not (model := models.at_hand(name)):
        async with run.effect():
            model = await models.resolve(name)
    tailor = Tailor(run, before := replace(before, inject=list(before.inject)), model)
    fitted, retries, corrections = await tailor.fit(), 0, 0
    while True:
        wait = 0.0
        try:
            reply, record = await _attempt(run, before, model, fitted)
            if not (smaller := await _after_silent_cut(run, tailor, model, fitted, reply)):
                tailor.accept(fitted, reply)
                models.learn(model)
                return reply, record
            _count_wasted(run, reply)
            fitted, failure = smaller, SendFailed("context_overflow", _WAS_CUT.message)
        except Overflow as overflow:
            fitted, failure = await tailor.refit(fitted, overflow), overflow
        except Misfit as misfit:
            if misfit.feedback and retries < policy.times:
                before.inject[:] = dict.fromkeys([*before.inject, Injection("retry", misfit.feedback, kept=True)])
                fitted, retries = await tailor.fit(), retries + 1
            elif model.adjusted(misfit.changes).profile == model.profile:
                raise
            model, failure = model.adjusted(misfit.changes), misfit
        except SendFailed as passing:
            if passing.code not in _WORTH_RETRYING or retries >= policy.times:
                raise
            backoff = policy.first_seconds * 2**retries * random.uniform(0.5, 1.5)
            # Jitter goes on top of a stated wait too, or all who were told the same would come back together.
            stated = passing.retry_after
            wait = min(backoff if stated is None else stated + min(backoff, 1) / 4, MAX_WAIT_SECONDS)
            failure, retries, corrections = passing, retries + 1, corrections - 1
        if (corrections := corrections + 1) > _MOST_CORRECTIONS:
            raise failure
        _note_retry(run, failure, name, wait)
        async with run.effect():
            await asyncio.sleep(wait)


async def _attempt(run: Run, before: ModelBefore, model: Model, fitted: Fitted) -> tuple[Reply, Round]:
    async with run.effect():
        send, prompt, db = run.state.current, fitted.prompt, run.runtime.ledger.db
        if fitted.has_media:
            prompt = await patiently(partial(with_media, db, run.session_id, prompt, model, send.index))
        # Text that a hook may yet rewrite must not reach anyone.
        on_delta = ignore if run.agent.hooks.watch(ModelAfter, MessageAppend) else run.begin_draft()
        started = time.monotonic()
        call = ModelCall(model, before.settings, prompt, send.index, send.rounds + 1)
        try:
            reply = await timed(
                run.runtime.models, run.runtime.ledger.observer, run.state.session, send, call, on_delta
            )
        except asyncio.CancelledError:
            _count_cut_short(run, model, fitted)
            raise
    if reply.finish == "end_turn" and not reply.calls and not reply.text.strip():
        _count_wasted(run, reply)
        raise SendFailed("empty_response", "The model answered with no text and no tool call.")
    return reply, Round(
        send_index=send.index,
        round=send.rounds + 1,
        agent_version=run.agent.version,
        renderer_version=layout.VERSION,
        model=model.name,
        provider=model.provider,
        plan=fitted.plan,
        request_hash=reply.request_hash,
        usage=reply.usage,
        latency_ms=int((time.monotonic() - started) * 1000),
        window=fitted.window,
        adjustments=model.adjustments or None,
    )


async def _after_silent_cut(run: Run, tailor: Tailor, model: Model, fitted: Fitted, reply: Reply) -> Fitted | None:
    """A smaller prompt, if this one was cut and there is one. The sign is not sure enough to fail a send by."""
    counted = reply.usage.input_tokens
    if not model.profile.truncates or reply.usage.estimated or fitted.has_media:
        return None
    if not _CUT_TOKENS <= counted < fitted.estimate * _CUT_SHARE:
        return None
    run.stage(lambda state: state.warn(_WAS_CUT))
    return await tailor.refit_if_possible(fitted, counted)


def _count_cut_short(run: Run, model: Model, fitted: Fitted) -> None:
    """A provider bills a call that is aborted, and sends no counts for it."""
    usage = Usage(fitted.estimate, (run.draft.length if run.draft else 0) // tokens.CHARS_PER_TOKEN, estimated=True)
    usage = replace(usage, cost=model.price.of(usage, cache_writes=0) if model.price else None)
    run.stage(lambda state: state.spend(usage, by_send=True))


def _count_wasted(run: Run, reply: Reply) -> None:
    """A reply that is thrown away was billed all the same, and must not slip past the limits."""
    if not reply.usage.estimated:
        run.stage(lambda state: state.spend(reply.usage, by_send=True))


def _note_retry(run: Run, failure: SendFailed, model: str, wait: float = 0) -> None:
    if run.take_draft():
        run.stage(lambda state: state.reset_draft("retry"))
    data = {"reason": failure.code, "model": model, "delay_seconds": round(wait, 2)}
    run.stage(lambda state: state.report("model.retrying", data))
