"""Creating, reading, changing and deleting sessions."""

import secrets
from copy import deepcopy
from dataclasses import dataclass
from typing import TypedDict

from app.domain.agent import AgentSpec
from app.domain.call import Pending
from app.domain.caller import Caller, IdempotencyKey
from app.domain.errors import Conflict
from app.domain.event import Cursor, cursor_tag
from app.domain.jsontext import Json
from app.domain.lineage import Signal
from app.domain.message import Message
from app.domain.page import Page, Paging
from app.domain.reports import signals_up
from app.domain.send import Send
from app.domain.session import Session, SessionFilter
from app.domain.state import SessionState
from app.services.agents import Agents
from app.services.desk import Desk
from app.store import children, idempotency, messages, sends, sessions, signals
from app.workspace.workspaces import Workspaces


@dataclass(frozen=True, slots=True)
class Overview:
    session: Session
    last_send: Send | None
    pending: list[Pending]


class Edits(TypedDict, total=False):
    title: str | None
    metadata: Json
    agent: str | AgentSpec


class Sessions:
    def __init__(self, desk: Desk, agents: Agents, workspaces: Workspaces) -> None:
        self._workspaces = workspaces
        self._desk = desk
        self._db = desk.db
        self._agents = agents

    async def create(
        self,
        caller: Caller,
        key: IdempotencyKey | None,
        *,
        public_id: str | None,
        agent: str | AgentSpec,
        instructions: str | None,
        title: str | None,
        user: str | None,
        metadata: Json,
    ) -> Overview:
        async with self._db.transaction() as tx:
            if first := await idempotency.first_outcome(tx, key):
                session = await sessions.get(tx, first)
            else:
                binding = await self._agents.bind(tx, caller, agent)
                session = await sessions.create(
                    tx,
                    tenant_id=caller.tenant_id,
                    public_id=public_id or new_id(),
                    agent_id=binding.agent_id,
                    agent=binding.name,
                    pinned_version=binding.pinned_version,
                    instructions=instructions,
                    user_id=user,
                    metadata=metadata,
                    title=title,
                )
            if session is None:
                raise exists(public_id)
            await idempotency.record(tx, key, session.id, session.id)
        return (await self.overviews([session]))[0]

    async def get(self, caller: Caller, public_id: str) -> Overview:
        return (await self.overviews([await self._desk.session(caller, public_id)]))[0]

    async def page(self, caller: Caller, wanted: SessionFilter, paging: Paging) -> Page[Overview]:
        page = await sessions.page(self._db, caller.tenant_id, wanted, paging)
        return Page(await self.overviews(page.data), page.next_cursor)

    async def edit(self, caller: Caller, public_id: str, edits: Edits) -> Overview:
        async with self._desk.change(caller, public_id) as change:
            session = change.session
            session.title = edits.get("title", session.title)
            session.metadata = edits.get("metadata", session.metadata)
            if "agent" in edits:
                change.require_conversation()
                binding = await self._agents.bind(change.tx, caller, edits["agent"])
                session.agent_id, session.agent = binding.agent_id, binding.name
                # An approval was for a tool of the old agent, whatever the new one calls by that name.
                session.pinned_version, session.remembered = binding.pinned_version, {}
            await sessions.edit(change.tx, session)
        return (await self.overviews([session]))[0]

    async def delete(self, caller: Caller, public_id: str) -> None:
        async with self._desk.change(caller, public_id) as change:
            session, tx = change.session, change.tx
            if session.has_children:
                await children.set_detached_free(tx, session)
            stopped = [session, *await children.unfinished(tx, session)]
            if session.parent_id and change.state.send:
                await signals.add(tx, _last_word(change.state))
            await sessions.delete(tx, session)
        for gone in stopped:
            if gone.current_send:
                self._desk.bus.announce_abort(gone.id, gone.current_send)
            self._desk.bus.note_stored(gone.id, None)
        if session.parent_id:
            self._desk.bus.announce_signals()
        else:
            await self._workspaces.remove(session)

    async def forget_approvals(self, caller: Caller, public_id: str) -> None:
        async with self._desk.change(caller, public_id) as change:
            change.session.remembered = {}

    async def messages(
        self, caller: Caller, public_id: str, with_superseded: bool, paging: Paging
    ) -> tuple[Page[Message], str]:
        """A page, and the cursor from which events carry on where the log stood."""
        session = await self._desk.session(caller, public_id)
        page = await messages.page(self._db, session.id, session.last_seq, with_superseded, paging)
        return page, Cursor.at_end(session).id(cursor_tag(session))

    async def overviews(self, found: list[Session]) -> list[Overview]:
        last = await sends.last_of(self._db, [session.id for session in found if session.last_send])
        waiting = await sends.current_of(self._db, [session.id for session in found if session.status == "waiting"])
        own = {key: [call for call in send.pending if not call.child_id] for key, send in waiting.items()}
        below = await children.pending(self._db, found)
        return [Overview(s, last.get(s.id), own.get(s.id, []) + below[s.id]) for s in found]


def _last_word(state: SessionState) -> list[Signal]:
    """A parent must not wait for a child that is gone."""
    doomed = deepcopy(state)
    doomed.request_abort("it was deleted")
    doomed.abort()
    return signals_up(doomed.session, doomed.writes.events)


def new_id() -> str:
    return f"ses_{secrets.token_hex(12)}"


def exists(public_id: str | None) -> Conflict:
    return Conflict("session_exists", f"There is already a session {public_id}. Use it, or give another id.")
