"""Has a model judge a finishing send by its agent's `verify.rubric`.

The judge's calls are charged, limited, retried and parked as those of a round are. Only a verdict that was read as a
pass lets the send end normally.
"""

import asyncio
from dataclasses import dataclass
from functools import partial

from everloop.context import budget, judging, tokens
from everloop.domain import offload
from everloop.domain.errors import AdjustableRequestError, ContextOverflow, SendFailed
from everloop.domain.model import Model
from everloop.domain.prompt import ModelReply, Prompt
from everloop.domain.state import SessionState
from everloop.domain.text import shorten
from everloop.hooks.points import SendFinishingPoint
from everloop.loop.model_choice import settings_of
from everloop.loop.observed_call import Payer, observed_call
from everloop.loop.policies import limits, verify
from everloop.loop.policies.output import find_json_answer
from everloop.loop.retries import Backoff, check_limits, first_answer, with_first_remedy
from everloop.loop.run import LimitReached, Run
from everloop.providers.interface import ModelCall, ignore_deltas
from everloop.settings import DEMO_MODEL
from everloop.store.database import retry_on_outage

_MAX_UNREADABLE = 2
_MAX_CORRECTIONS = 6
_SHARE_AFTER_OVERFLOW = 0.5


@dataclass(frozen=True, slots=True)
class _Verdict:
    passed: bool
    reasons: str


async def judge_work(run: Run, point: SendFinishingPoint) -> None:
    """If the point asks for a judge, get a verdict. Give the model the reasons for a failure as feedback."""
    spec = run.agent.spec
    if not (point.needs_judge and spec.verify and spec.verify.rubric) or point.feedback:
        return
    # An author who names a judge has not agreed to the agent's fallback models as judges.
    own_models = [spec.model or run.runtime.models.default, *spec.fallback_models]
    names, deadline = [spec.verify.model] if spec.verify.model else own_models, limits.deadline_of(run.context)
    try:
        await check_limits(run)
        verdict = await first_answer(run, names, deadline, partial(_ask, run, spec.verify.rubric, deadline))
    except LimitReached as limit:
        run.stage(partial(SessionState.stop, reason=limit.reason))
        verdict = None
    run.stage(SessionState.unpark)
    if verdict and not verdict.passed:
        await verify.reject(point, f"A judge compared it with this rubric: {spec.verify.rubric}", verdict.reasons)


async def _ask(run: Run, rubric: str, deadline: float | None, model: Model, backoff: Backoff) -> _Verdict:
    """Get one model's verdict. Raise `SendFailed` if it gives none."""
    max_tokens, unreadable, corrections = _room(run, model, rubric), 0, 0
    while True:
        prompt = await _prompt(run, rubric, model, max_tokens)
        try:
            reply = await _call(run, model, prompt, deadline)
        except (ContextOverflow, AdjustableRequestError) as rejection:
            if (corrections := corrections + 1) > _MAX_CORRECTIONS:
                raise
            if isinstance(rejection, ContextOverflow):
                max_tokens = int(tokens.of_prompt(prompt) * _SHARE_AFTER_OVERFLOW)
            else:
                model = with_first_remedy(model, rejection)
            await backoff.before_correction(rejection)
        except SendFailed as failure:
            await backoff.wait_or_raise(failure)
        else:
            run.runtime.models.learn(model)
            if verdict := await offload.run(_verdict_in, reply):
                return verdict
            said = f"The judge {model.name} gave no readable verdict: {shorten(reply.text, 200)!r}"
            if (unreadable := unreadable + 1) == _MAX_UNREADABLE:
                raise SendFailed("invalid_output", said)
            await backoff.before_correction(SendFailed("invalid_output", said))


def _room(run: Run, model: Model, rubric: str) -> int:
    """Return the most tokens for the judge's prompt: the agent's context budget, within the judge's own window."""
    horizon = run.state.session.horizon
    window = min(filter(None, (model.window, horizon.windows.get(model.name))), default=None)
    wanted = max(run.agent.spec.context.budget, judging.MIN_EVIDENCE_TOKENS) + tokens.of_text(rubric)
    # The session's ratio was learned from another model, so it may only make the prompt smaller.
    return budget.prompt_limits(wanted, window, max(1, horizon.token_ratio), model.output_limit({}), 0, 0).budget


async def _prompt(run: Run, rubric: str, model: Model, max_tokens: int) -> Prompt:
    async with run.effect():
        window = await retry_on_outage(partial(run.active.window_cache.load, run.state.session))
        prompt = await asyncio.to_thread(judging.prompt_for, rubric, window, max_tokens)
    if not prompt:
        raise SendFailed("context_overflow", f"The rubric leaves no room for the work in the window of {model.name}.")
    return prompt


async def _call(run: Run, model: Model, prompt: Prompt, deadline: float | None) -> ModelReply:
    runtime = run.runtime
    async with run.effect(deadline):
        session, send = run.state.session, run.state.current
        cost_limit = await limits.cost_limit_of(runtime.tenants, runtime.budgets, session, run.agent)
        payer = Payer(session, send, send.index, cost_limit, purpose="judge")
        # The agent's settings, such as a stop sequence, could break a verdict. The demo model's hold its script.
        settings = settings_of(run.agent.spec, send.options) if model.provider == DEMO_MODEL else {}
        call = ModelCall(model, settings, prompt, send.index, send.rounds)
        return await observed_call(runtime.models, runtime.committer.observer, payer, call, ignore_deltas, run.charge)


def _verdict_in(reply: ModelReply) -> _Verdict | None:
    found = find_json_answer(reply.text, judging.VERDICT_SCHEMA) if reply.finish == "end_turn" else None
    match found:
        case ({"pass": bool(passed)} as answer,):
            reasons = answer.get("reasons") or "The judge gave no reasons."
            return _Verdict(passed, "\n".join(map(str, reasons)) if isinstance(reasons, list) else str(reasons))
    return None
