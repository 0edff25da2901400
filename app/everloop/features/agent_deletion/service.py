"""Deleting an agent, and ending the work that it leaves."""

import asyncio
from contextlib import suppress
from functools import partial

from everloop.domain.caller import Caller
from everloop.domain.precondition import Precondition
from everloop.domain.set_aside import Item
from everloop.features.agent_deletion import queries
from everloop.loop.committer import NoSession
from everloop.loop.profiles import profile_of
from everloop.services.aborts import AbortService
from everloop.services.agents import AgentService
from everloop.services.session_writer import LockedSession, SessionWriter
from everloop.services.set_aside import SetAsideService
from everloop.store import inline_agents
from everloop.store import state as stored

_REASON = "its agent was deleted"


class AgentDeletionService:
    """Deletes agents. One that was paused stays paused, so that deleting it never starts what the pause held back."""

    def __init__(
        self, writer: SessionWriter, agents: AgentService, aborts: AbortService, set_aside: SetAsideService
    ) -> None:
        self._writer, self._db = writer, writer.db
        self._agents = agents
        self._aborts = aborts
        self._held, self._replaced = set_aside.worklist(queries.JOB), set_aside.worklist(inline_agents.JOB)

    async def delete(self, caller: Caller, name: str, condition: Precondition) -> None:
        """Delete an agent and abort its queued sends. If it was paused, also stop its started sends and its timers."""
        agent_id, was_paused = await self._agents.delete(caller, name, condition)
        if was_paused:
            await queries.pause_timers_of_agent(self._db, caller.tenant_id, agent_id)
        found = await queries.sessions_with_work(self._db, caller.tenant_id, agent_id)
        for start in range(0, len(found), queries.BATCH):
            batch = found[start : start + queries.BATCH]
            await asyncio.gather(*(self._abort_work(session_id, agent_id, was_paused) for session_id in batch))

    async def abort_held_sends(self) -> bool:
        """Abort the sends that have come to wait for a deleted agent to be unpaused. Return True if more may wait."""
        held = await queries.held_sessions(self._db, self._held.skip)
        return await self._held.work_through(held, self._abort_held) and len(held) == queries.BATCH

    async def drop_replaced(self) -> bool:
        """Drop what is no longer needed of inline agents that were replaced in mid-send. Return True if more may be."""
        found = await inline_agents.sessions_with_settled_uses(self._db, self._replaced.skip)
        return await self._replaced.work_through(found, self._drop_replaced) and len(found) == inline_agents.BATCH

    async def _abort_held(self, held: Item) -> None:
        async with self._writer.lock_by(partial(stored.lock_if_free, session_id=held.session_id)) as locked:
            if locked.session.agent_id == int(held.name):
                await queries.pause_timers_of_session(locked.tx, held.session_id)
                await _abort_queue(locked)

    async def _drop_replaced(self, settled: Item) -> None:
        async with self._db.transaction() as tx:
            await inline_agents.end_settled_uses(tx, settled.session_id)

    async def _abort_work(self, session_id: int, agent_id: int, even_started: bool) -> None:
        with suppress(NoSession):
            async with self._writer.lock_by(partial(stored.lock, session_id=session_id)) as locked:
                session, send = locked.session, locked.state.send
                # A workflow run that came through the API, and its waits, name `default` but do not run it.
                is_agents_own = bool(inline_agents.agents_above(session)) or profile_of(session).runs_agent
                started = send if even_started and is_agents_own and send and send.agent_id == agent_id else None
                if started:
                    locked.state.requeue_steers(started)
                    locked.abort_current(_REASON)
                if session.agent_id == agent_id:
                    await _abort_queue(locked)
            if started:
                await self._aborts.wait_for_abort(session, started.index)


async def _abort_queue(locked: LockedSession) -> None:
    for send in await locked.queued_sends():
        locked.state.abort_queued(send, _REASON)
    locked.session.held = False
