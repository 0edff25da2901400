"""Asks a model to write the summaries for a fold, in steps that fit that model's own window."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

from everloop.context import tokens
from everloop.context.folds import MIN_INPUT_TOKENS, FoldInput, FoldStep, max_input_tokens
from everloop.context.repair import valid_history
from everloop.context.summary import has_required_form
from everloop.domain.call import Result
from everloop.domain.charge import Charge
from everloop.domain.errors import ContextOverflow, SendFailed
from everloop.domain.log import log
from everloop.domain.message import Message, ToolCall
from everloop.domain.model import Model
from everloop.domain.prompt import ModelReply, Prompt
from everloop.domain.usage import Usage
from everloop.loop.observed_call import Payer, observed_call
from everloop.observe.observer import Observer
from everloop.providers.interface import ModelCall, ignore_deltas
from everloop.providers.models import Models
from everloop.tools.arguments import BadArguments
from everloop.tools.tool import Invocation, Tool

# A local model on a CPU needs minutes to read a full window.
_SUMMARY_SECONDS = 300
_AGENTIC_ROUNDS = 4
# A long history must not wait for a broken model once for every step.
_MAX_CONSECUTIVE_FAILURES = 3
_LONGEST_WAIT_SECONDS = 60
_SHARE_AFTER_OVERFLOW = 0.6


class _NoSummary(Exception):
    """The model gave no usable summary. The message says why."""


@dataclass(frozen=True, slots=True)
class FoldText:
    """The text of one fold, and the part of the history that it covers."""

    fold_input: FoldInput
    text: str
    by_model: bool = False
    """Whether a model wrote the text. If not, it was extracted from the history without a model."""


class Summariser:
    """Writes the summaries of one fold job. It tracks failures, usage and the window's size across the steps."""

    def __init__(
        self,
        models: Models,
        observer: Observer,
        payer: Payer,
        charge: Callable[[Charge], Awaitable[None]],
        model: str,
        tools: list[Tool],
        can_be_put_off: bool,
    ) -> None:
        """`charge` stores the charge for one call. With `can_be_put_off`, an outage raises, and causes no extract."""
        self.reported_window: int | None = None
        """The size of the model's window, if the provider stated it when it rejected a prompt."""
        self._models = models
        self._observer = observer
        self._charge = charge
        self._can_be_put_off = can_be_put_off
        self._payer = payer
        self._session = payer.session
        self._model = model
        self._tools = {tool.name: tool for tool in tools}
        self._definitions = [tool.definition for tool in tools]
        self._limit_after_overflow: int | None = None
        self._failures = 0
        self._retry_delay = 0.0
        self._usage = Usage()

    def take_usage(self) -> Usage:
        """Return the usage since the last call of this method."""
        usage, self._usage = self._usage, Usage()
        return usage

    async def summarise_oldest(self, fold_input: FoldInput) -> FoldText | None:
        """Summarise as many of the oldest sends as fit in one step, falling back to an extract if the model fails.

        Return None if the model cannot be used at all, or has failed too often.
        """
        while self._failures < _MAX_CONSECUTIVE_FAILURES:
            await asyncio.sleep(self._retry_delay)
            self._retry_delay = 0
            try:
                async with asyncio.timeout(_SUMMARY_SECONDS):
                    model = await self._models.resolve(self._model)
            except (SendFailed, TimeoutError) as failure:
                self._raise_if_put_off(failure)
                self._record_failure(failure)
                return None
            if (max_tokens := self._max_input_tokens(model, fold_input.budget)) < MIN_INPUT_TOKENS:
                self._record_failure(_NoSummary("the budget or its window is too small"))
                return None
            step = fold_input.first_step(max_tokens)
            try:
                await self._summarise(model, step)
            except ContextOverflow:
                continue
            except (SendFailed, TimeoutError, _NoSummary) as failure:
                self._raise_if_put_off(failure)
                self._record_failure(failure)
                # A job of many steps can run into a rate limit by itself, and the provider says how long that lasts.
                if self._retry_delay and step.fold_input.last_seq < fold_input.last_seq:
                    continue
                return FoldText(step.fold_input, await asyncio.to_thread(step.fold_input.text_from_extract))
            self._failures = 0
            return FoldText(step.fold_input, *await asyncio.to_thread(step.result))
        return None

    def _max_input_tokens(self, model: Model, budget: int) -> int:
        """Return how many tokens of history one request may hold."""
        horizon = self._session.horizon
        windows = filter(None, (model.window, horizon.windows.get(model.name), self.reported_window))
        window_limits = [
            max_input_tokens(int(window / max(1, horizon.token_ratio)), self._definitions) for window in windows
        ]
        return min(
            [budget if self._limit_after_overflow is None else self._limit_after_overflow, budget, *window_limits]
        )

    def _raise_if_put_off(self, failure: Exception) -> None:
        # An extract is a worse summary, and it would stay in every prompt long after the outage.
        if self._can_be_put_off and isinstance(failure, SendFailed) and failure.is_outage:
            raise failure

    def _record_failure(self, failure: Exception) -> None:
        self._failures += 1
        cause = str(failure) or "it took too long"
        if isinstance(failure, SendFailed):
            cause, self._retry_delay = failure.message, min(failure.retry_after or 0, _LONGEST_WAIT_SECONDS)
        log.warning("the summariser failed; folding without it", session=self._session.public_id, cause=cause)

    async def _summarise(self, model: Model, step: FoldStep) -> None:
        for prompt in step.prompts(self._definitions):
            size = tokens.of_messages(prompt.messages)
            try:
                async with asyncio.timeout(_SUMMARY_SECONDS):
                    step.record_reply(await self._ask_for_summary(model, prompt))
            except ContextOverflow as overflow:
                # Our estimate may be what is wrong, so the limit shrinks even if the refusal names a window.
                self._limit_after_overflow = int(size * _SHARE_AFTER_OVERFLOW)
                self.reported_window = overflow.window or self.reported_window
                raise

    async def _ask_for_summary(self, model: Model, prompt: Prompt) -> str:
        """Return the model's summary. If it has tools, it may first call them for a few rounds."""
        texts = []
        for round_ in range(1, _AGENTIC_ROUNDS + 1):
            asked = replace(prompt, tools=[]) if round_ == _AGENTIC_ROUNDS else prompt
            reply = await self._call(ModelCall(model, {}, asked, 0, round_))
            if reply.finish != "end_turn":
                raise _NoSummary(f"its reply ended by {reply.finish}")
            texts.append(reply.text.strip())
            if not (asked.tools and reply.calls):
                break
            exchange = [
                Message("assistant", "model", reply.text, None, reply.calls, None, reply.reasoning, reply.origin)
            ]
            for call in reply.calls:
                exchange.append(Message("tool", "tool", (await self._run_tool(call)).text, tool_call_id=call.id))
            prompt.messages.extend(valid_history(exchange))
        # A model may write its summary beside a call, and then only say that it is done.
        if not (text := next(filter(has_required_form, reversed(texts)), max(texts, key=len))):
            raise _NoSummary("its reply was empty")
        return text

    async def _call(self, call: ModelCall) -> ModelReply:
        charges: list[Charge] = []
        try:
            return await observed_call(self._models, self._observer, self._payer, call, ignore_deltas, charges.append)
        finally:
            for charge in charges:
                self._usage += charge
                await self._charge(charge)

    async def _run_tool(self, call: ToolCall) -> Result:
        session, tool = self._session, self._tools.get(call.name)
        try:
            if not (tool and tool.run):
                raise BadArguments(f"The only tool here is {', '.join(self._tools)}.")
            return await tool.run(Invocation(session, session.last_started, call.id, tool.check(call.arguments), None))
        except BadArguments as fault:
            return Result.error(str(fault))
