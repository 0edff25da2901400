"""Changing a session from outside its run, as a request or a job does.

If the change gives the session work to do, and this process has room, the work starts here without being queued.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial

from everloop.domain.caller import Caller
from everloop.domain.clock import now
from everloop.domain.errors import Conflict, NotFound, TooManyRequests
from everloop.domain.priority import lane_of
from everloop.domain.send import OnOutage, Send
from everloop.domain.session import Session
from everloop.domain.state import SessionState
from everloop.domain.step import Defer, next_step
from everloop.domain.user_budget import BUDGET_SPENT
from everloop.loop import lifecycle
from everloop.loop.agent import Agent
from everloop.loop.committer import Lock, NoSession
from everloop.loop.run import Runtime
from everloop.loop.runner import Runner, Slot
from everloop.services.quotas import Quotas, limit_user_rate
from everloop.store import agents, lanes, sends, sessions
from everloop.store import state as stored
from everloop.store.database import Executor, Transaction


@dataclass(slots=True)
class LockedSession:
    """A session under its row lock. Changes to `state` are committed when the lock's block ends."""

    writer: "SessionWriter"
    tx: Transaction
    state: SessionState
    slot: Slot
    """Holds the runs that this transaction has claimed. They start once it has committed."""

    @property
    def session(self) -> Session:
        return self.state.session

    async def agent(self) -> Agent:
        """Return the agent version that a new send would use."""
        return await self.writer.agents.for_next_send(self.tx, self.session)

    async def queued_sends(self) -> list[Send]:
        """Return the queued sends in the order they will run, including changes that are not committed yet."""
        by_index = {send.index: send for send in await sends.queued(self.tx, self.session.id)} | self.state.writes.sends
        return sorted((s for s in by_index.values() if s.status == "queued"), key=lambda send: send.queue_position)

    async def get_send(self, index: int) -> Send | None:
        """Return one of the session's sends, including changes that are not committed yet."""
        if self.state.send and self.state.send.index == index:
            return self.state.send
        return self.state.writes.sends.get(index) or await sends.get(self.tx, self.session.id, index)

    def require_conversation(self) -> None:
        """Raise `Conflict` if the session takes no input, because it is temporary, a task or part of a workflow."""
        if self.session.keep_seconds is not None and (self.session.epoch or self.session.queued):
            raise Conflict("temporary_session", "This session will be deleted, and takes no more input. Start another.")
        if (lineage := self.session.lineage) and (lineage.kind != "agent" or lineage.node):
            raise Conflict("child_session", "This session is a task or part of a workflow, and takes no input.")

    def claim_child(self, child: SessionState) -> None:
        """Run a new child here if this is the only process. Otherwise it stays queued, so that processes share work."""
        if self.writer.bus.is_alone and self._can_claim(child.session):
            self.writer.runner.claim(self.slot, child)

    def claim_if_room(self) -> bool:
        """Run the session in this process if it has room. Return True if it does."""
        if possible := self._can_claim(self.session):
            self.writer.runner.claim(self.slot, self.state)
        return possible

    def _can_claim(self, session: Session) -> bool:
        return not self.state.may_be_restored and self.writer.runner.can_claim(session)

    async def submit(self, send: Send) -> None:
        """Start a send that was just accepted, or else queue it."""
        is_next = self.state.send is None and (
            self.session.queued == 1 or (send.urgent and (await self.queued_sends())[0] is send)
        )
        if (
            is_next
            and not self.session.worker
            and (agent := await self.writer.agents.for_next_send_unless_paused(self.tx, self.state))
        ):
            self.session.pool = agent.pool
            if self.claim_if_room():
                return await lifecycle.start(self.tx, self.state, send, agent)
        self.state.queue(send)
        if next_step(self.state) == Defer():
            self.claim_if_room()

    async def resume_failed(self, send: Send, on_outage: OnOutage, to_latest: bool = False) -> None:
        """Make a failed send runnable again. With `to_latest`, move it to its agent's latest version."""
        if send.source == "parent":
            detail = "This send's parent has already continued without it. For a workflow, resume the run."
            raise Conflict("child_session", detail)
        if to_latest:
            await self.move_to_latest(send)
        if send.agent_version:
            agent = await self.writer.agents.version(self.tx, self.session, send.agent_id, send.agent_version)
            self.session.pool = agent.pool
        self.state.set_on_outage(send, on_outage)
        self.state.resume(send)

    async def move_to_latest(self, send: Send) -> None:
        """Move a send that has no open calls to the latest version of the session's agent."""
        session = self.session
        latest = await agents.latest_version(self.tx, session.agent_id)
        agent = await self.writer.agents.version(self.tx, session, session.agent_id, latest)
        lifecycle.move_to_version(send, session, agent)
        session.pool = agent.pool

    async def abort_for_parent(self, reason: str) -> None:
        """Abort or drop the sends that this session's parent asked for."""
        if self.state.send and self.state.send.source == "parent":
            self.abort_current(reason)
        for queued in await self.queued_sends() if self.session.queued else ():
            if queued.source == "parent":
                self.state.abort_queued(queued, reason)

    def abort_current(self, reason: str) -> None:
        """Ask the session's worker to abort the current send, or abort it here if no worker has the session."""
        self.state.request_abort(reason)
        if not self.session.worker:
            self.state.abort()


class SessionWriter:
    """Finds and locks sessions for the services, and holds the parts of the runtime that they share."""

    def __init__(self, runtime: Runtime, runner: Runner, quotas: Quotas) -> None:
        self.committer = runtime.committer
        self.db = runtime.committer.db
        self.bus = runtime.committer.bus
        self.agents = runtime.agents
        self.models = runtime.models
        self.grant_rules = runtime.grant_rules
        self.tenants = runtime.tenants
        self.budgets = runtime.budgets
        self.runner = runner
        self.quotas = quotas

    @asynccontextmanager
    async def lock(self, caller: Caller, public_id: str) -> AsyncIterator[LockedSession]:
        """Lock a session that the caller may see, and commit its changes at the end. Raise `NotFound` for any other."""
        try:
            async with self.lock_by(partial(_lock_accessible, caller, public_id)) as locked:
                lane_before = lane_of(locked.session)
                yield locked
                has_become_live = (lane_before, lane_of(locked.session)) == ("background", "live")
                if has_become_live and any(call.state == "awaiting" for call in locked.state.calls.values()):
                    await lanes.promote_descendants(locked.tx, locked.session.id)
        except NoSession:
            raise session_not_found(public_id) from None

    @asynccontextmanager
    async def lock_by(self, lock: Lock) -> AsyncIterator[LockedSession]:
        """Lock the session that the `lock` query selects, with no check of access.

        Raise `NoSession` if it selects none.
        """
        with self.runner.slot() as slot:
            async with self.committer.locked(lock) as (tx, state):
                yield LockedSession(self, tx, state, slot)

    async def limit_rate(self, caller: Caller, resource: str, per_send: int = 1) -> None:
        """Raise `TooManyRequests` if an end user is creating this kind of resource too fast."""
        if caller.user:
            limits = (await self.tenants.spec(caller.tenant_id)).limits
            await limit_user_rate(self.db, caller, limits, resource, per_send)

    async def require_budget(self, tx: Transaction, session: Session) -> None:
        """Raise `TooManyRequests` if the session's user has spent their budget."""
        if (status := await self.budgets.if_spent(session.tenant_id, session.user_id, tx)) and status.resets_at:
            raise TooManyRequests(BUDGET_SPENT, status.refusal, (status.resets_at - now()).total_seconds())

    async def get_session(self, caller: Caller, public_id: str) -> Session:
        """Read a session that the caller may see, without locking it. Raise `NotFound` for any other."""
        for id_ in caller.session_ids(public_id):
            if (session := await sessions.find(self.db, caller.tenant_id, id_)) and caller.can_access(session):
                return session
        raise session_not_found(public_id)


async def _lock_accessible(caller: Caller, public_id: str, tx: Transaction) -> SessionState | None:
    for id_ in caller.session_ids(public_id):
        if (state := await stored.lock_by_public_id(tx, caller.tenant_id, id_)) and caller.can_access(state.session):
            return state
    return None


async def require_send(db: Executor, session: Session, index: int) -> Send:
    """Read one of a session's sends, or raise `NotFound`."""
    if send := await sends.get(db, session.id, index):
        return send
    raise NotFound("send_not_found", f"Session {session.public_id} has no send {index}. It has {session.last_send}.")


def session_not_found(public_id: str) -> NotFound:
    return NotFound("session_not_found", f"There is no session {public_id[:128]!r}. POST /v1/sessions creates one.")
