"""Makes folds: the summaries that replace a session's oldest sends in its prompts.

A fold needs no claim on its session. It is made from a snapshot, and stored only if no other fold and no edit came
first.
"""

import asyncio
import time
from collections.abc import Callable
from functools import partial

from everloop.context.folds import FoldInput
from everloop.context.planner import fold_point
from everloop.domain.context import Fold
from everloop.domain.errors import DatabaseUnavailable, NotFound, SendFailed
from everloop.domain.log import log
from everloop.domain.session import Session
from everloop.domain.state import StateChange
from everloop.domain.usage import Usage
from everloop.hooks.points import FoldAfterPoint, FoldBeforePoint, HookContext, Point, PointAction
from everloop.loop.agent import Agent
from everloop.loop.committer import Committer, NoSession
from everloop.loop.ledger import Ledger
from everloop.loop.observed_call import Payer
from everloop.loop.policies import limits, session_limits
from everloop.loop.prompt.summariser import FoldText, Summariser
from everloop.loop.prompt.window_cache import stored_plan
from everloop.providers.models import Models
from everloop.settings import DEMO_MODEL
from everloop.store import memory_identities, sessions, windows
from everloop.store import state as stored
from everloop.store.tenants import TenantStore
from everloop.store.user_budgets import UserBudgets
from everloop.tools.memory import memory_write_tool

_RETRY_SECONDS = 0.5


class Compactor:
    """Folds a session's history, either in the background after a send or while a round waits for it."""

    def __init__(
        self, committer: Committer, ledger: Ledger, models: Models, tenants: TenantStore, budgets: UserBudgets
    ) -> None:
        self._tenants = tenants
        self._budgets = budgets
        self._committer = committer
        self._ledger = ledger
        self._models = models
        self._tasks: dict[int, asyncio.Task[None]] = {}

    def fold_in_background(self, session_id: int, agent: Agent, budget: int) -> None:
        """Start a fold without waiting for it. If it never finishes, a later send finds that it is still due."""
        if session_id not in self._tasks:
            task = self._tasks[session_id] = asyncio.create_task(self._in_background(session_id, agent, budget))
            task.add_done_callback(lambda _: self._tasks.pop(session_id))

    async def fold_now(self, session_id: int, agent: Agent, budget: int, last_seq: int, waits_for: str | None) -> None:
        """Fold the log up to `last_seq`, or wait for the fold that is already running.

        The fold may not have been stored, so the caller has to reload the session and check again. If the summary's
        provider is out and is the one that `waits_for` names, raise `SendFailed` instead of making an extract.
        """
        try:
            if task := self._tasks.get(session_id):
                await asyncio.wait([task])
            else:
                await self._fold(session_id, agent, budget, last_seq, waits_for)
        except (DatabaseUnavailable, NoSession, NotFound):
            await asyncio.sleep(_RETRY_SECONDS)

    async def close(self) -> None:
        for task in self._tasks.values():
            task.cancel()
        if self._tasks:
            # A cancelled call still has to be charged.
            await asyncio.wait(self._tasks.values(), timeout=1)

    async def _in_background(self, session_id: int, agent: Agent, budget: int) -> None:
        try:
            await self._fold(session_id, agent, budget, None, None)
        except (DatabaseUnavailable, NoSession, NotFound, SendFailed):
            pass
        except Exception:
            log.exception("a fold failed")

    async def _fold(
        self, session_id: int, agent: Agent, budget: int, last_seq: int | None, waits_for: str | None
    ) -> None:
        """Fold up to `last_seq`. With None, this is a background fold, and it chooses its own end point."""
        db, policy, is_awaited = self._committer.db, agent.spec.context, last_seq is not None
        charge = partial(self._ledger.commit, session_id, seen_at=time.monotonic())
        if (session := await sessions.get(db, session_id)) is None:
            return
        # The last send counts as running, since it may still be resumed, so a fold always leaves it out.
        window = (
            await windows.load(db, session_id, session.last_started, stored_plan(session, agent), agent.projector)
        ).window
        last_seq = last_seq or fold_point(window, max(0, policy.keep_unfolded_sends - 1), budget)
        if not last_seq or (window.fold and window.fold.last_seq >= last_seq):
            return
        fold_input = await asyncio.to_thread(FoldInput.from_window, window, last_seq, budget)
        skip = await self._fire(session, agent, FoldBeforePoint, fold_input.last_send, is_awaited)
        if skip and not is_awaited:
            return

        model = policy.fold_model or agent.spec.model or self._models.default
        tools = []
        if policy.fold_strategy == "agentic":
            tools = [memory_write_tool(db, await memory_identities.of_version(db, agent.id, agent.version))]
        cost_limit = await limits.cost_limit_of(self._tenants, self._budgets, session, agent)
        payer = Payer(session, None, session.current_send if is_awaited else None, cost_limit, purpose="fold")
        can_be_put_off = not is_awaited or self._models.describe(model).provider == waits_for
        summariser = Summariser(self._models, self._committer.observer, payer, charge, model, tools, can_be_put_off)
        use_model = (
            not skip and policy.fold_strategy != "extractive" and self._models.describe(model).provider != DEMO_MODEL
        )
        number = session.horizon.last_fold
        # Each step is stored as a fold of its own, so a crash or an abort loses only the step that is under way.
        while fold_input.sends:
            # An extract would lose more than a summary that is made once the user has a budget again.
            if use_model and await self._budgets.if_spent(session.tenant_id, session.user_id):
                return
            if use_model and await session_limits.reached(db, session, agent.spec.limits, agent.root_limits):
                return
            use_model = use_model and not await limits.is_daily_limit_reached(
                db, self._tenants, session.tenant_id, agent.id, agent.spec.limits
            )
            fold_text = await summariser.summarise_oldest(fold_input) if use_model else None
            fold_text = fold_text or FoldText(fold_input, await asyncio.to_thread(fold_input.text_from_extract))
            usage, number = summariser.take_usage(), number + 1
            fold = Fold(
                number=number,
                last_send=fold_text.fold_input.last_send,
                last_seq=fold_text.fold_input.last_seq,
                strategy=policy.fold_strategy if fold_text.by_model else "extractive",
                text=fold_text.text,
                # A summary that failed was billed too, and usage is reported by model.
                model=model if usage != Usage() else None,
                usage=usage,
            )
            async with self._committer.locked(partial(stored.lock, session_id=session_id)) as (_, state):
                if is_current := state.session.horizon.last_fold == number - 1:
                    state.record_fold(fold)
                if summariser.reported_window:
                    state.update_horizon(windows={model: summariser.reported_window} | state.session.horizon.windows)
            if not is_current:
                return
            await self._fire(session, agent, FoldAfterPoint, fold)
            fold_input = fold_input.remaining_after(fold_text.fold_input, fold.text)
            if is_awaited and state.send:
                use_model = use_model and all(
                    remaining > 0 for remaining in limits.remaining_budgets(agent.spec.limits, state.send).values()
                )

    async def _fire(
        self, session: Session, agent: Agent, point: Callable[..., Point], *fields: object
    ) -> PointAction | None:
        """Run the hooks of a fold point, and commit any changes that they staged."""
        changes: list[StateChange] = []
        try:
            return await agent.hooks.fire(point(HookContext(session, agent.spec, changes.append), *fields))
        finally:
            if changes:
                async with self._committer.locked(partial(stored.lock, session_id=session.id)) as (_, state):
                    for change in changes:
                        change(state)
