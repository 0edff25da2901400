"""A run: one process's claim on a session, with the session's state in memory and the commits that store it.

Each step stages its changes, and a commit writes everything that is staged. An *effect* is slow or irreversible work,
such as a model call or a tool. The run commits before every effect, so one call's result and the next call's start are
written together.

If another writer has changed the session, the run reloads the state and applies the staged changes again. A change must
therefore look things up in the state that it is given.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from everloop.bus.draft import Draft
from everloop.domain.agent import AgentSpec
from everloop.domain.budget import Budget
from everloop.domain.charge import Charge
from everloop.domain.errors import DatabaseUnavailable, SendFailed
from everloop.domain.message import Message
from everloop.domain.parking import ParkingPolicy
from everloop.domain.send import Notice, Send, StopReason
from everloop.domain.state import SessionState, StateChange
from everloop.domain.step import Step, next_step
from everloop.domain.tenant import GrantRules
from everloop.hooks.points import Point, PointAction, SendContext
from everloop.loop.active_send import ActiveSend
from everloop.loop.agent import Agent
from everloop.loop.agent_catalog import AgentCatalog
from everloop.loop.committer import Committer, NoSession
from everloop.loop.ledger import Ledger
from everloop.loop.policies.chain import PolicyChain
from everloop.loop.profiles import profile_of
from everloop.loop.prompt.compactor import Compactor
from everloop.loop.prompt.window_cache import WindowCache
from everloop.providers.interface import OnDelta
from everloop.providers.models import Models
from everloop.settings import DEMO_MODEL
from everloop.store import sessions
from everloop.store import state as stored
from everloop.store.database import Transaction, retry_on_outage
from everloop.store.tenants import TenantStore
from everloop.store.user_budgets import UserBudgets
from everloop.tools.tool import Tool
from everloop.tools.tool_set import RoundInfo
from everloop.tools.toolbox import Toolbox

LockedChange = Callable[[Transaction, SessionState], Awaitable[None]]
"""A change that needs the database, and so runs inside the transaction that holds the session's lock."""


class Fenced(Exception):
    """The run has lost its claim: the session was deleted, or taken over by another run."""


class Interrupted(Exception):
    """An abort or a shutdown cancelled an effect."""


class LimitReached(Exception):
    """One of the send's limits was reached in the middle of a round, so the round has to end."""

    def __init__(self, reason: StopReason = "budget") -> None:
        self.reason = reason


@dataclass(frozen=True, slots=True)
class Retries:
    """How many times a failed model call is retried, and the first delay, which doubles with each retry."""

    times: int
    first_seconds: float


@dataclass(frozen=True, slots=True)
class Runtime:
    """The dependencies that all the runs of a process share. `build_runtime` wires them together."""

    committer: Committer
    agents: AgentCatalog
    models: Models
    toolbox: Toolbox
    policies: PolicyChain
    compactor: Compactor
    ledger: Ledger
    retries: Retries
    parking: ParkingPolicy
    tenants: TenantStore
    budgets: UserBudgets
    media_budget: Budget
    delegate: Callable[["Run", tuple[str, ...], Transaction, SessionState], Awaitable[None]]
    """Creates the child sessions that will do the work of the calls with these ids."""
    defer: Callable[["Run", Transaction, SessionState], Awaitable[None]]
    """Moves the current send's open calls to a background task, and ends the send."""
    pools: tuple[str, ...]
    """The pools whose sends this process runs."""

    @property
    def grant_rules(self) -> GrantRules:
        """The rules by which `Grants.missing` decides which grants a spec needs."""
        return GrantRules((self.models.default, DEMO_MODEL), self.toolbox.missing_grants)


@dataclass(frozen=True, slots=True)
class _StagedCharge:
    """The one kind of staged change that is never discarded, because the provider bills the call regardless."""

    charge: Charge

    def __call__(self, state: SessionState) -> None:
        state.charge(self.charge)


class Run:
    """One claim of a session by this process. It lasts, over any number of sends, until the session is released."""

    def __init__(self, runtime: Runtime, state: SessionState) -> None:
        self.runtime = runtime
        self.state = state
        self.session_id = state.session.id
        self.epoch = state.session.epoch
        self.profile = profile_of(state.session)
        self.started_at = time.monotonic()
        self.draft: Draft | None = None
        """The reply that is being streamed."""
        self.draining = False
        """The process is shutting down, so the run finishes its current step and then hands the session over."""
        self.must_stop = False
        """The time allowed for draining is over, so the run hands the session over at once."""
        self.effect_timeout: asyncio.Timeout | None = None
        """The timeout of the running model call, tool or hook. An abort sets it to zero."""
        self._active: ActiveSend | None = None
        self._topic = runtime.committer.bus.topic(self.session_id)
        self._staged: list[StateChange] = []
        self._aborted_send = 0

    @property
    def holds_session(self) -> bool:
        return self.state.session.worker is not None

    @property
    def has_staged(self) -> bool:
        return bool(self._staged)

    # The current send

    @property
    def active(self) -> ActiveSend:
        """The send that `open_send` loaded last."""
        assert self._active
        return self._active

    @property
    def agent(self) -> Agent:
        return self.active.agent

    @property
    def context(self) -> SendContext:
        """The current send as tools and hooks see it. A background task appears as the parent's send."""
        active, session, send = self.active, self.state.session, self.state.current
        if active.acting_for and session.lineage:
            send, session = replace(send, index=session.lineage.send_index), active.acting_for
        return SendContext(
            session, active.agent.spec, self.stage, send, active.tools, self._read_send_messages, active.scratch
        )

    @property
    def offered_tools(self) -> dict[str, Tool]:
        """The tools that the model was offered in the latest round."""
        withheld = self.state.current.marks.withheld
        return {name: tool for name, tool in self.active.tools.items() if name not in withheld}

    def tool(self, name: str) -> Tool | None:
        """Find a tool by name. Those of `Toolbox.standing_tools` can be called even if they were not offered."""
        if tool := self.active.tools.get(name):
            return tool
        return next((tool for tool in self.standing_tools if tool.name == name), None)

    @property
    def standing_tools(self) -> list[Tool]:
        """The tools that every agent has, without those that the current send leaves out."""
        options, tools = self.state.current.options, self.runtime.toolbox.standing_tools(self.state.session)
        return [tool for tool in tools if not options.excludes(tool.name, tool.group)]

    async def open_send(self) -> None:
        """Load whatever the current send needs for its next step and does not have yet."""
        if not (send := self.state.send):
            return
        if not (self._active and self._active.matches(send)):
            self._active = await retry_on_outage(partial(self._load_active_send, send))
        active = self._active
        if send.status != "running" or send.abort_reason or self.must_stop:
            return
        if not active.grants_checked:
            # A grant may have been revoked since the agent was stored.
            await self.check_grants(active.agent.spec)
            active.grants_checked = True
        if active.agent.discoveries:
            await self._discover_tools(send)

    async def check_grants(self, spec: AgentSpec) -> None:
        """Fail the send if the spec uses anything that the tenant has not been granted."""
        tenant = await retry_on_outage(partial(self.runtime.tenants.spec, self.state.session.tenant_id))
        if missing_grant := next(tenant.grants.missing(spec, self.runtime.grant_rules), None):
            raise SendFailed("auth", f"The admin has not granted this tenant {missing_grant}.")

    async def _load_active_send(self, send: Send) -> ActiveSend:
        db, session = self.runtime.committer.db, self.state.session
        assert send.agent_version
        agent = await self.runtime.agents.version(db, session, send.agent_id, send.agent_version)
        parent = (
            await sessions.get(db, session.parent_id) if self.profile.acts_for_parent and session.parent_id else None
        )
        return ActiveSend(send, agent, WindowCache(db, agent, send.index, self.state.last_appended), parent)

    async def _discover_tools(self, send: Send) -> None:
        # Open calls belong to the last round. Otherwise the next round is due, unless the send is ending.
        round_ = send.rounds if self.state.calls or send.ending else send.rounds + 1
        if not self.active.discovered.stale_sets(round_):
            return
        async with self.effect():
            context = self.context
            tools, warnings = await self.active.discovered.refresh(
                RoundInfo(context.session, context.send.index, round_)
            )
        for warning in warnings:
            self.stage(partial(SessionState.warn, warning=warning))
        self.active.use_discovered(self.state.current, tools)

    async def _read_send_messages(self) -> list[Message]:
        """Return the current send's messages, including those that are staged but not yet committed."""
        staged = self.state.writes.messages
        window = await retry_on_outage(partial(self.active.window_cache.load, self.state.session, len(staged)))
        return window.running + staged

    # Drafts

    def begin_draft(self) -> OnDelta:
        """Start a new draft, and return the callback that appends streamed text to it."""
        session, send = self.state.session, self.state.current
        self.draft = Draft(
            session.attempt, session.last_event, send.index, send.rounds + 1, self.agent.spec.public_reasoning
        )
        return partial(self.runtime.committer.bus.write, self._topic, self.draft)

    def take_draft(self) -> Message | None:
        """End the draft, and return it as a partial message. Return None if nothing was streamed."""
        draft, self.draft = self.draft, None
        if not (draft and draft.length):
            return None
        text, reasoning = draft.channels["text"].since(0), draft.channels["reasoning"].since(0)
        return Message(
            "assistant", "model", text, reasoning=reasoning or None, partial=True, public=draft.public_reasoning
        )

    # Commits

    def stage(self, change: StateChange) -> None:
        """Apply a change to the state in memory, and include it in the next commit."""
        change(self.state)
        self._staged.append(change)

    def charge(self, charge: Charge) -> None:
        """Stage the charge for a model call."""
        self.stage(_StagedCharge(charge))

    def store_remaining_charges(self) -> None:
        """Give the ledger the charges that the run has ended without committing."""
        charges = [change.charge for change in self._staged if isinstance(change, _StagedCharge)]
        self.runtime.ledger.add_alone(charges, self.started_at)

    def stage_step(self, step: Step, change: StateChange) -> None:
        """Stage a change that applies only if `step` is still next. A steer, an abort or a new send may come first."""
        self.stage(lambda state: change(state) if next_step(state) == step else None)

    async def commit(self) -> None:
        """Write the staged changes: in one statement if nobody else has written, and otherwise under the lock."""
        if not self._staged:
            return
        self.state.renew_lease()
        appended = self.state.writes.messages
        try:
            committed = await self.runtime.committer.commit_if_unchanged(self.state)
        except DatabaseUnavailable:
            committed = False
        if not committed:
            # `renew_lease` has already given this commit its number.
            return await self._commit_under_lock(self.state.session.owner_commits)
        self._staged.clear()
        if appended and self._active:
            self._active.window_cache.add(appended)

    async def refresh(self, under_lock: LockedChange | None = None) -> None:
        """Lock and reload the session, apply the staged changes and then `under_lock`, and commit."""
        await self._commit_under_lock(self.state.session.owner_commits + 1, under_lock)

    async def discard_and_fail(self, error: Notice) -> None:
        """Discard the staged changes and fail the stored send. After a bug, the state in memory cannot be trusted."""

        async def fail(_: Transaction, state: SessionState) -> None:
            state.evict_and_fail(error)

        self._staged = [change for change in self._staged if isinstance(change, _StagedCharge)]
        await self.refresh(fail)

    async def _commit_under_lock(self, number: int, under_lock: LockedChange | None = None) -> None:
        """Reload the session under its lock, reapply the staged changes, and commit. Raise `Fenced` if it is lost.

        `number` is the value that the session's `owner_commits` has once this commit is stored.
        """

        async def attempt() -> SessionState:
            async with self.runtime.committer.locked(partial(stored.lock, session_id=self.session_id)) as (tx, state):
                if state.session.epoch != self.epoch:
                    raise Fenced
                # If the connection was lost, the last attempt may have been committed, and must not be applied twice.
                if state.session.owner_commits < number and state.session.worker:
                    for change in self._staged:
                        change(state)
                    if under_lock:
                        await under_lock(tx, state)
                    state.renew_lease()
            return state

        try:
            self.state = await retry_on_outage(attempt)
        except NoSession:
            raise Fenced from None
        self._staged.clear()

    # Effects

    def effect(self, deadline: float | None = None) -> "Effect":
        """Return an `Effect`. At `deadline`, a time on the event loop's clock, it raises `LimitReached`."""
        return Effect(self, deadline)

    async def fire(self, point: Point) -> PointAction | None:
        """Run the agent's hooks for this point. If any of them may take time, run them as an effect."""
        hooks = self.agent.hooks
        if not hooks.may_wait(point):
            return await hooks.fire(point)
        async with self.effect():
            return await hooks.fire(point)

    def abort(self, send_index: int) -> None:
        """Interrupt the work of a send whose abort has been stored."""
        self._aborted_send = send_index
        if self.state.send and self.state.send.index == send_index:
            self._interrupt()

    def stop_now(self) -> None:
        """Interrupt the running effect, and make the run hand its session over."""
        self.draining = self.must_stop = True
        self._interrupt()

    @property
    def is_interrupted(self) -> bool:
        """Whether the current send has been aborted, or a shutdown has told the run to stop at once."""
        send = self.state.send
        return bool(self.must_stop or (send and (send.abort_reason or send.index == self._aborted_send)))

    def _interrupt(self) -> None:
        if self.effect_timeout and not self.effect_timeout.expired():
            self.effect_timeout.reschedule(0)


class Effect:
    """A context manager around slow work, such as a model call or a tool.

    Entering it commits the staged changes. Only the code inside it can be interrupted by an abort or a shutdown.
    """

    def __init__(self, run: Run, deadline: float | None) -> None:
        self._run = run
        self._timeout = asyncio.timeout_at(deadline)

    async def __aenter__(self) -> None:
        await self._run.commit()
        if self._run.is_interrupted:
            raise Interrupted
        self._run.effect_timeout = await self._timeout.__aenter__()

    async def __aexit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        self._run.effect_timeout = None
        try:
            await self._timeout.__aexit__(kind, error, traceback)
        except TimeoutError:
            raise (Interrupted if self._run.is_interrupted else LimitReached) from None
