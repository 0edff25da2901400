"""The job that asks a model for titles. It holds no claim on a session, so no send waits for it."""

import asyncio
import time
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import NamedTuple

from everloop.domain.charge import Charge
from everloop.domain.errors import DatabaseUnavailable, SendFailed
from everloop.domain.log import log
from everloop.domain.session import Session
from everloop.domain.set_aside import Item
from everloop.features.titles import queries, wording
from everloop.features.titles.queries import Claim
from everloop.loop.agent import Agent
from everloop.loop.committer import NoSession
from everloop.loop.observed_call import Payer, observed_call
from everloop.loop.policies import limits, session_limits
from everloop.loop.run import Runtime
from everloop.providers.interface import ModelCall, ignore_deltas
from everloop.services.worklist import Worklist
from everloop.settings import DEMO_MODEL
from everloop.store import sessions
from everloop.store import state as stored

TIMEOUT_SECONDS = 60
_AT_ONCE = 16
_RETRY_DELAYS = timedelta(seconds=10), timedelta(minutes=2), timedelta(minutes=30)
# A crash uses up an attempt too, so a request that causes one cannot do so for ever.
_MAX_ATTEMPTS = len(_RETRY_DELAYS) + 1
# This leaves room for a model that reasons first.
_SETTINGS = {"max_tokens": 1000}


class _Outcome(NamedTuple):
    title: str | None = None
    retry_in: timedelta | None = None


class TitleWriter:
    def __init__(self, runtime: Runtime, worklist: Worklist) -> None:
        self._runtime, self._db = runtime, runtime.committer.db
        self._worklist = worklist
        self._lease = timedelta(seconds=runtime.committer.lease_seconds)
        self._running: set[Item] = set()

    async def write_titles(self) -> None:
        """Start on as many of the requests that are due as this process has room for."""
        if room := _AT_ONCE - len(self._running):
            skip = [*self._worklist.skip, *(item.key for item in self._running)]
            for item in await queries.due(self._db, self._runtime.pools, skip, room):
                self._running.add(item)
                self._worklist.start(item, self._write).add_done_callback(partial(self._on_done, item))

    def _on_done(self, item: Item, _: object) -> None:
        self._running.discard(item)
        self._worklist.wake.set()

    async def _write(self, item: Item) -> None:
        if not (claim := await queries.claim(self._db, item.session_id, self._lease)):
            return
        seen_at, charges = time.monotonic(), list[Charge]()
        try:
            outcome = await self._attempt(claim, charges)
            with suppress(NoSession):
                await self._store(claim, outcome, charges)
                charges.clear()
        finally:
            self._runtime.ledger.add_alone(charges, seen_at)

    async def _attempt(self, claim: Claim, charges: list[Charge]) -> _Outcome:
        session = await sessions.get(self._db, claim.session_id)
        if not (session and session.title_stage == "requested" and claim.attempts <= _MAX_ATTEMPTS):
            return _Outcome()
        renewing = asyncio.create_task(self._keep_renewing(claim))
        try:
            return _Outcome(await self._ask(session, claim, charges))
        except SendFailed as failure:
            retries = failure.is_outage and claim.attempts < _MAX_ATTEMPTS
            log.warning("no title was written", session=session.public_id, cause=failure.message, will_retry=retries)
            return _Outcome(retry_in=_RETRY_DELAYS[claim.attempts - 1] if retries else None)
        finally:
            renewing.cancel()

    async def _keep_renewing(self, claim: Claim) -> None:
        while True:
            await asyncio.sleep(self._lease.total_seconds() / 4)
            with suppress(DatabaseUnavailable):
                await queries.put_off(self._db, claim, self._lease)

    async def _ask(self, session: Session, claim: Claim, charges: list[Charge]) -> str | None:
        """Return the model's title, or None if it may not be asked or gives none. Add what it cost to `charges`."""
        runtime = self._runtime
        agent = await runtime.agents.stored(self._db, claim.agent_id, claim.agent_version)
        if not (agent and (titles := agent.spec.titles) and await self._may_spend(session, agent)):
            return None
        name = titles.model or agent.spec.model or runtime.models.default
        prompt = wording.prompt_for(await queries.conversation(self._db, claim), titles.instructions)
        if not prompt or runtime.models.describe(name).provider == DEMO_MODEL:
            return None
        cost_limit = await limits.cost_limit_of(runtime.tenants, runtime.budgets, session, agent)
        payer, observer = Payer(session, None, None, cost_limit, purpose="title"), runtime.committer.observer
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                call = ModelCall(await runtime.models.resolve(name), dict(_SETTINGS), prompt, 0, 1)
                reply = await observed_call(runtime.models, observer, payer, call, ignore_deltas, charges.append)
        except TimeoutError:
            raise SendFailed("timeout", f"The model took over {TIMEOUT_SECONDS} seconds.") from None
        return None if reply.finish == "content_filter" else wording.title_from(reply.text)

    async def _may_spend(self, session: Session, agent: Agent) -> bool:
        """Return whether the agent still has its grants, and no limit or budget is used up."""
        runtime, tenant_id = self._runtime, session.tenant_id
        return not (
            any((await runtime.tenants.spec(tenant_id)).grants.missing(agent.spec, runtime.grant_rules))
            or await limits.is_daily_limit_reached(self._db, runtime.tenants, tenant_id, agent.id, agent.spec.limits)
            or await session_limits.reached(self._db, session, agent.spec.limits, None)
            or await runtime.budgets.if_spent(tenant_id, session.user_id)
        )

    async def _store(self, claim: Claim, outcome: _Outcome, charges: list[Charge]) -> None:
        """Charge for an attempt, and end its request or put it off. A title that a person set meanwhile stays."""
        async with self._runtime.committer.locked(partial(stored.lock, session_id=claim.session_id)) as (tx, state):
            if outcome.retry_in:
                await queries.put_off(tx, claim, outcome.retry_in)
            elif await queries.finish(tx, claim) and outcome.title and state.session.title_stage == "requested":
                state.session.title, state.writes.edits_summary = outcome.title, True
            for charge in charges:
                state.charge(charge)
