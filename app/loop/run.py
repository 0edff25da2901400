"""One claim of a session: its state in memory, and the fenced commits that store it.

Steps stage their changes, and a commit carries all that is staged. One happens before every effect, so a result
and the next start travel together. If someone else wrote in between, the state is read again and the staged
changes are applied to that; so a change looks things up in the state it is given.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from app.bus.draft import Draft
from app.domain.errors import DatabaseUnavailable
from app.domain.message import Message
from app.domain.send import Notice
from app.domain.state import SessionState
from app.hooks.points import Action, Point, Turn
from app.loop.agents import Agent, AgentCatalog
from app.loop.ledger import Ledger, NoSession
from app.loop.step import Step, next_step
from app.providers.models import Models
from app.store import messages
from app.store import state as stored
from app.store.database import Transaction
from app.tools.tool import Tool

T = TypeVar("T")
Change = Callable[[SessionState], object]

_RETRY_SECONDS = 0.25


class Fenced(Exception):
    """The session is no longer this run's."""


class Interrupted(Exception):
    """An abort or a shutdown cut an effect short."""


@dataclass(frozen=True, slots=True)
class Runtime:
    ledger: Ledger
    agents: AgentCatalog
    models: Models


class Run:
    agent: Agent
    tools: dict[str, Tool]

    def __init__(self, runtime: Runtime, state: SessionState) -> None:
        self.runtime = runtime
        self.state = state
        self.session_id = state.session.id
        self.epoch = state.session.epoch
        self.draft: Draft | None = None
        self.leaving = False
        """Set at shutdown: begin nothing new."""
        self.ended_rounds = 0
        self._topic = runtime.ledger.bus.topic(self.session_id)
        self.send_index = 0
        self._log: list[Message] = []
        self._staged: list[Change] = []
        self._effect: asyncio.Timeout | None = None
        self._aborting = 0
        self.out_of_time = False

    @property
    def holds_session(self) -> bool:
        return self.state.session.worker is not None

    @property
    def has_staged(self) -> bool:
        return bool(self._staged)

    @property
    def turn(self) -> Turn:
        return Turn(self.state.session, self.state.current, self.agent.spec)

    async def open_send(self) -> None:
        """Load what the current send needs, once."""
        send = self.state.send
        if send and send.index != self.send_index:
            assert send.agent_version
            read = partial(self.runtime.agents.version, self.runtime.ledger.db, send.agent_id, send.agent_version)
            self.agent = await self.patiently(read)
            self.tools = self.agent.tools_for(send)
            self.ended_rounds = send.rounds - bool(self.state.calls)
            self.send_index = send.index
            if send.options.after_send is not None:
                self._log = []

    async def conversation(self) -> list[Message]:
        """Only after a commit."""
        session = self.state.session
        if (known := self._log[-1].seq if self._log else 0) < session.last_seq:
            self._log += await self.patiently(partial(messages.conversation, self.runtime.ledger.db, session.id, known))
        return self._log

    # Drafts

    def begin_draft(self) -> Callable[[str], None]:
        session, send = self.state.session, self.state.current
        self.draft = Draft(session.attempt, session.last_event, send.index, send.rounds + 1)
        return partial(self.runtime.ledger.bus.write, self._topic, self.draft)

    def take_draft(self) -> str:
        draft, self.draft = self.draft, None
        return draft.since(0) if draft else ""

    # Commits

    def stage(self, change: Change) -> None:
        change(self.state)
        self._staged.append(change)

    def stage_step(self, step: Step, change: Change) -> None:
        """Stage a change that holds only while `step` is next. A steer, an abort or a new send may come first."""
        self.stage(lambda state: next_step(state) == step and change(state))

    async def commit(self) -> None:
        if not self._staged:
            return
        self.state.renew()
        appended = self.state.writes.messages
        try:
            committed = await self.runtime.ledger.commit_if_unchanged(self.state)
        except DatabaseUnavailable:
            committed = False
        if not committed:
            return await self._commit_under_lock(self.state.session.owner_commits)
        self._staged.clear()
        if appended and self._log and appended[0].seq == self._log[-1].seq + 1:
            self._log += appended

    async def refresh(self, under_lock: Callable[[Transaction, SessionState], Awaitable[None]] | None = None) -> None:
        """Commit, and see what others have written."""
        await self._commit_under_lock(self.state.session.owner_commits + 1, under_lock)

    async def give_up(self, error: Notice) -> None:
        """After a fault of our own, when nothing in memory can be trusted: fail the send as it is stored."""

        async def fail(_: Transaction, state: SessionState) -> None:
            state.give_up(error)

        self._staged.clear()
        await self.refresh(fail)

    async def _commit_under_lock(
        self, number: int, extra: Callable[[Transaction, SessionState], Awaitable[None]] | None = None
    ) -> None:
        async def attempt() -> SessionState:
            async with self.runtime.ledger.locked(partial(stored.lock, session_id=self.session_id)) as (tx, state):
                if state.session.epoch != self.epoch:
                    raise Fenced
                # An attempt whose answer was lost may have been committed all the same.
                if state.session.owner_commits < number and state.session.worker:
                    for change in self._staged:
                        change(state)
                    if extra:
                        await extra(tx, state)
                    state.renew()
            return state

        try:
            self.state = await self.patiently(attempt)
        except NoSession:
            raise Fenced from None
        self._staged.clear()

    async def patiently(self, action: Callable[[], Awaitable[T]]) -> T:
        """Wait out a database outage: giving up would throw away a reply or a tool's result."""
        while True:
            try:
                return await action()
            except DatabaseUnavailable:
                await asyncio.sleep(_RETRY_SECONDS)

    # Effects

    @asynccontextmanager
    async def effect(self) -> AsyncIterator[None]:
        """Commit, then do something that takes time. Only this can be interrupted."""
        await self.commit()
        self._raise_if_interrupted()
        try:
            async with asyncio.timeout(None) as self._effect:
                yield
        except TimeoutError:
            self._raise_if_interrupted()
            raise
        finally:
            self._effect = None

    async def fire(self, point: Point) -> Action | None:
        if not self.agent.hooks.may_wait(point):
            return await self.agent.hooks.fire(point)
        async with self.effect():
            return await self.agent.hooks.fire(point)

    def abort(self, send_index: int) -> None:
        self._aborting = send_index
        if self.state.send and self.state.send.index == send_index:
            self._interrupt()

    def cut_short(self) -> None:
        self.leaving = self.out_of_time = True
        self._interrupt()

    def _interrupt(self) -> None:
        if self._effect and not self._effect.expired():
            self._effect.reschedule(0)

    def _raise_if_interrupted(self) -> None:
        send = self.state.send
        if self.out_of_time or (send and (send.abort_reason or send.index == self._aborting)):
            raise Interrupted
