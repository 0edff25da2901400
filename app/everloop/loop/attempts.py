"""Gets one round's reply from a model.

When a provider rejects the request, a *correction* changes it, for example by shortening its prompt, and tries again at
once. `loop/retries.py` handles the other failures.
"""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from everloop.context import layout
from everloop.domain.agent import DEFAULT_AGENT
from everloop.domain.errors import (
    AdjustableRequestError,
    ContextOverflow,
    MediaRefused,
    SendFailed,
)
from everloop.domain.model import Model
from everloop.domain.prompt import ModelReply
from everloop.domain.reminder import Reminder
from everloop.domain.send import Notice, Round
from everloop.domain.usage import Usage
from everloop.hooks.points import MessageAppendPoint, ModelAfterPoint, ModelBeforePoint
from everloop.loop.observed_call import Payer, observed_call
from everloop.loop.policies.limits import cost_limit_of
from everloop.loop.prompt.builder import BuiltPrompt, PromptBuilder
from everloop.loop.prompt.media import with_media
from everloop.loop.prompt.tool_list import own_tools
from everloop.loop.retries import Backoff, first_answer, reset_draft, with_first_remedy
from everloop.loop.run import Run
from everloop.providers.interface import ModelCall, ignore_deltas

_MAX_CORRECTIONS = 10
_DEFAULT_AGENT_TOOLS = ["timers"]
# A prompt counts as truncated if the provider read under this share of our estimate, but at least this many tokens.
_TRUNCATED_SHARE, _TRUNCATED_MIN_TOKENS = 0.45, 256
_TRUNCATION_WARNING = Notice(
    "prompt_truncated",
    "The provider read only part of a prompt. Raise its window (for Ollama, OLLAMA_CONTEXT_LENGTH), "
    "or give the model's `window` in everloop.toml.",
)
_USE_PROMPT_TOOLS = 'Choose another model, or give this one `profile = { tools = "prompt" }` in everloop.toml.'


class RoundReply(NamedTuple):
    """The reply of one round, with what has to be stored beside it."""

    reply: ModelReply
    record: Round | None = None
    """The record of the model call. None if a hook supplied the reply."""
    reminders: Sequence[Reminder] = ()
    """The reminders that the prompt added just before this reply."""


class _Truncated(SendFailed):
    """The provider answered, but silently read only part of the prompt."""

    def __init__(self, smaller: BuiltPrompt) -> None:
        super().__init__("context_overflow", _TRUNCATION_WARNING.message)
        self.smaller = smaller


_CORRECTABLE = (_Truncated, ContextOverflow, MediaRefused, AdjustableRequestError)


async def get_reply(run: Run, request: ModelBeforePoint) -> RoundReply:
    """Return a reply from the round's model or, if that fails, from the first fallback model that answers."""

    async def ask(model: Model, backoff: Backoff) -> RoundReply:
        # A correction may add reminders, which must not carry over to a fallback model.
        own_request = replace(request, reminders=list(request.reminders))
        return await _Attempts(run, own_request, model, backoff).get_reply()

    return await first_answer(run, [request.model, *run.agent.spec.fallback_models], request.deadline, ask)


class _Attempts:
    """The attempts of one round on one model."""

    def __init__(self, run: Run, request: ModelBeforePoint, model: Model, backoff: Backoff) -> None:
        self._run = run
        self._request = request
        self._model = model
        self._backoff = backoff
        self._builder = PromptBuilder(run, request, model)

    async def get_reply(self) -> RoundReply:
        """Send the request, and correct it each time that the provider rejects it."""
        built, corrections = await self._builder.build(), 0
        while True:
            try:
                return await self._send_with_retries(built)
            except _CORRECTABLE as rejection:
                built = await self._correct(built, rejection)
                corrections += 1
                if corrections > _MAX_CORRECTIONS:
                    raise
                await self._backoff.before_correction(rejection)

    async def _send_with_retries(self, built: BuiltPrompt) -> RoundReply:
        """Send one prompt, and repeat it after each temporary failure."""
        self._check_tool_support()
        while True:
            try:
                reply, record = await self._attempt(built)
                await self._check_truncation(built, reply)
            except _CORRECTABLE:
                raise
            except SendFailed as failure:
                await self._backoff.wait_or_raise(failure)
            else:
                self._builder.accept(built, reply)
                self._run.runtime.models.learn(self._model)
                return RoundReply(reply, record, built.reminders)

    async def _correct(self, built: BuiltPrompt, rejection: SendFailed) -> BuiltPrompt:
        """Change the prompt or the model's profile, and return the prompt to send next. Raise if nothing can help."""
        match rejection:
            case _Truncated():
                return rejection.smaller
            case ContextOverflow():
                return await self._builder.rebuild_after_overflow(built, rejection)
            case MediaRefused() if smaller := await self._builder.rebuild_without_media(built):
                message = f"Earlier images or files are now shown as labels. {rejection.message}"
                _warn(self._run, "media_dropped", message)
                return smaller
            # Asking the model to do better may fail in the same way again, so it also counts as a retry.
            case AdjustableRequestError() if rejection.feedback and self._backoff.take_retry():
                feedback = Reminder("retry", f"after {self._run.state.session.last_seq}", rejection.feedback)
                self._request.reminders[:] = dict.fromkeys([*self._request.reminders, feedback])
                return await self._builder.build()
            case AdjustableRequestError():
                self._model = with_first_remedy(self._model, rejection)
                return built
        raise rejection

    def _check_tool_support(self) -> None:
        """Fail if the model cannot call the agent's tools, since it might answer as if it had used them.

        The built-in default agent only gets a warning, because nobody chose its tools.
        """
        run, name = self._run, self._model.name
        if self._model.profile.tools != "none" or not own_tools(self._request.tools):
            return
        send = run.state.current
        is_default = (
            send.agent == DEFAULT_AGENT and [tool.name for tool in run.agent.spec.tools] == _DEFAULT_AGENT_TOOLS
        )
        if send.options.client_tools or not is_default:
            raise SendFailed("invalid_request", f"The model {name} does not support tools. {_USE_PROMPT_TOOLS}")
        _warn(run, "tools_unsupported", f"{name} does not support tools, so it has none. {_USE_PROMPT_TOOLS}")

    async def _check_truncation(self, built: BuiltPrompt, reply: ModelReply) -> None:
        """Raise `_Truncated` if the provider seems to have cut the prompt, and a smaller one can be built.

        The evidence is only a low token count, so with no smaller prompt the reply is kept, with a warning.
        """
        profile, tokens_read = self._model.profile, reply.usage.input_tokens
        if not profile.truncates or profile.tools == "none" or reply.usage.estimated or built.has_media:
            return
        if not _TRUNCATED_MIN_TOKENS <= tokens_read < built.estimate * _TRUNCATED_SHARE:
            return
        self._run.stage(lambda state: state.warn(_TRUNCATION_WARNING))
        if smaller := await self._builder.rebuild_after_truncation(built, tokens_read):
            raise _Truncated(smaller)

    async def _attempt(self, built: BuiltPrompt) -> tuple[ModelReply, Round]:
        """Call the model once. Return its reply, and the record of the round."""
        run, model = self._run, self._model
        async with run.effect(self._request.deadline):
            send, db, budget = run.state.current, run.runtime.committer.db, run.runtime.media_budget
            async with with_media(db, run.state.session, built.prompt, model, send.index, budget) as prompt:
                started = time.monotonic()
                call = ModelCall(model, self._request.settings, prompt, send.index, send.rounds + 1)
                try:
                    reply = await _stream_reply(run, call)
                    if reply.finish == "end_turn" and not reply.calls and not reply.text.strip():
                        raise SendFailed("empty_response", "The model answered with no text and no tool call.")
                except (SendFailed, asyncio.CancelledError) as error:
                    self._record_unanswered(built, call, started, error)
                    raise
        if reply.text_was_reasoning:
            reset_draft(run, "reasoning")
        if ignored := run.runtime.models.ignored_settings(call):
            _warn(run, "setting_ignored", f"{model.name} does not take {', '.join(ignored)}, so that was left out.")
        return reply, self._record(built, call, reply.usage, started)

    def _record_unanswered(self, built: BuiltPrompt, call: ModelCall, started: float, error: BaseException) -> None:
        """Stage the record of a request that failed or was stopped, so that its prompt can be looked at."""
        if call.meter.request_hash:
            size = int(built.estimate * self._run.state.session.horizon.token_ratio)
            record = self._record(built, call, Usage(size, estimated=True), started)
            record = replace(record, error=error.code if isinstance(error, SendFailed) else "interrupted")
            self._run.stage(lambda state: state.record_unanswered(record, built.texts))

    def _record(self, built: BuiltPrompt, call: ModelCall, usage: Usage, started: float) -> Round:
        return Round(
            send_index=call.send_index,
            round=call.round,
            agent_version=self._run.agent.version,
            renderer_version=layout.VERSION,
            model=call.model.name,
            provider=call.model.provider,
            plan=built.plan,
            request_hash=call.meter.request_hash,
            usage=usage,
            latency_ms=int((time.monotonic() - started) * 1000),
            window=built.window,
            adjustments=call.model.adjustments or None,
        )


async def _stream_reply(run: Run, call: ModelCall) -> ModelReply:
    """Make the call, streaming its text to subscribers as a draft."""
    runtime = run.runtime
    # Text that a hook may still rewrite must not reach any subscriber.
    on_delta = ignore_deltas if run.agent.hooks.has_any(ModelAfterPoint, MessageAppendPoint) else run.begin_draft()
    session, send = run.state.session, run.state.current
    payer = Payer(session, send, send.index, await cost_limit_of(runtime.tenants, runtime.budgets, session, run.agent))
    return await observed_call(runtime.models, runtime.committer.observer, payer, call, on_delta, run.charge)


def _warn(run: Run, code: str, message: str) -> None:
    run.stage(lambda state: state.warn(Notice(code, message)))
