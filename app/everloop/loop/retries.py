"""Recovers from failed model calls within a send.

A *retry* repeats a request after a delay. When that does not help, *fallback* models are tried in turn. If they fail
too, and the cause is an outage, `loop/parking.py` takes over.
"""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from everloop.domain.errors import RETRYABLE_CODES, AdjustableRequestError, ProviderOutage, SendFailed
from everloop.domain.model import Model
from everloop.hooks.points import ModelRetryPoint, StopAction
from everloop.loop.parking import note_reply
from everloop.loop.run import LimitReached, Run

# Retries are quick only until the provider's timeouts and `Retry-After` have added up to this.
_PATIENCE_SECONDS_BEFORE_PARKING, _PATIENCE_SECONDS_BEFORE_FAILING = 5, 30
_LONGEST_DELAY_SECONDS = 60

T = TypeVar("T")


class Backoff:
    """Counts the retries of one request on one model, and waits before each of them."""

    def __init__(self, run: Run, deadline: float | None, model_name: str) -> None:
        self._model_name = model_name
        self._run = run
        self._deadline = deadline
        self._retries = 0
        may_park = run.runtime.parking.may_park(run.state.current)
        self._patience: float = _PATIENCE_SECONDS_BEFORE_PARKING if may_park else _PATIENCE_SECONDS_BEFORE_FAILING
        self._attempt_began = time.monotonic()

    def take_retry(self) -> bool:
        """Use up one retry without waiting. Return False if none is left."""
        if self._retries >= self._run.runtime.retries.times:
            return False
        self._retries += 1
        return True

    async def wait_or_raise(self, failure: SendFailed) -> None:
        """Wait before the next attempt. Raise the failure if it is permanent, or if no retry or no time is left."""
        timed_out_after = time.monotonic() - self._attempt_began if failure.code == "timeout" else 0
        self._patience -= timed_out_after + (failure.retry_after or 0)
        # A parked send gets one attempt in its turn, or the retries would multiply the load on a provider that is out.
        if failure.is_outage and self._run.state.current.parked:
            raise failure
        if failure.code not in RETRYABLE_CODES or self._patience < 0 or not self.take_retry():
            raise failure
        delay = self._run.runtime.retries.first_seconds * 2 ** (self._retries - 1) * random.uniform(0.5, 1.5)
        if failure.retry_after is not None:
            # The provider's own delay gets jitter too, or all the sends that were given it would return together.
            delay = failure.retry_after + min(delay, 1) / 4
        delay = min(delay, _LONGEST_DELAY_SECONDS)
        if self._deadline and asyncio.get_running_loop().time() + delay >= self._deadline:
            # Waiting past the deadline would complete the send with no reply, and then nothing could continue it.
            raise failure
        await _before_next_attempt(self._run, self._deadline, failure, self._model_name, delay)
        self._attempt_began = time.monotonic()

    async def before_correction(self, rejection: SendFailed) -> None:
        """Check the limits and announce the next attempt, which has a changed request and so needs no delay."""
        await _before_next_attempt(self._run, self._deadline, rejection, self._model_name)


async def first_answer(
    run: Run, names: list[str], deadline: float | None, ask: Callable[[Model, Backoff], Awaitable[T]]
) -> T:
    """Ask these models in turn, and return the answer of the first that does not fail."""
    failures: list[SendFailed] = []
    usage_before = run.state.current.usage
    for name in dict.fromkeys(names):
        if failures:
            await _before_next_attempt(run, deadline, failures[-1], name)
        backoff = Backoff(run, deadline, name)
        try:
            answer = await ask(await _resolve(run, name, deadline, backoff), backoff)
        except SendFailed as failure:
            failures.append(failure)
        else:
            await note_reply(run)
            return answer
    # A send waits for whichever model may come back first, even if the last one has failed for good.
    relevant = failures if run.runtime.parking.may_park(run.state.current) else failures[-1:]
    if outages := [failure for failure in relevant if failure.is_outage]:
        soonest = min(outages, key=lambda outage: outage.retry_after or 0)
        raise ProviderOutage(soonest, names[0], was_billed=run.state.current.usage != usage_before)
    raise failures[-1]


async def check_limits(run: Run) -> None:
    """Raise `LimitReached` if the send may make no further model call."""
    if isinstance(action := await run.fire(ModelRetryPoint(run.context)), StopAction):
        raise LimitReached(action.reason)


def with_first_remedy(model: Model, rejection: AdjustableRequestError) -> Model:
    """Apply the first of the rejection's suggested changes that alters the model's profile. Raise if none does."""
    for changes in rejection.remedies:
        if (adjusted := model.adjusted(changes)).profile != model.profile:
            return adjusted
    raise rejection


def reset_draft(run: Run, reason: str) -> None:
    if draft := run.take_draft():
        run.stage(lambda state: state.reset_draft(reason, draft))


async def _resolve(run: Run, name: str, deadline: float | None, backoff: Backoff) -> Model:
    while not (model := run.runtime.models.resolve_cached(name)):
        try:
            async with run.effect(deadline):
                return await run.runtime.models.resolve(name)
        except SendFailed as failure:
            await backoff.wait_or_raise(failure)
    return model


async def _before_next_attempt(
    run: Run, deadline: float | None, failure: SendFailed, model_name: str, delay: float = 0
) -> None:
    """Check the limits again, since the failed attempt may have been billed. Then announce the next one and wait."""
    reset_draft(run, "retry")
    await check_limits(run)
    data = {"reason": failure.code, "model": model_name, "delay_seconds": round(delay, 2)}
    run.stage(lambda state: state.emit_event("model.retrying", data))
    async with run.effect(deadline):
        await asyncio.sleep(delay)
