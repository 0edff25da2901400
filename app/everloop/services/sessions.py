"""Creating, reading, changing and deleting sessions."""

import secrets
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import TypedDict

from everloop.domain import unread
from everloop.domain.agent import AgentSpec
from everloop.domain.call import Pending
from everloop.domain.caller import Caller, IdempotencyKey, private_id
from everloop.domain.child_reports import signals_for_parent
from everloop.domain.errors import Conflict, Invalid
from everloop.domain.event import Cursor, cursor_tag
from everloop.domain.jsontext import Json, dump
from everloop.domain.lineage import Signal
from everloop.domain.merge_patch import merge_patch
from everloop.domain.message import Message
from everloop.domain.page import Page, Paging
from everloop.domain.send import Send
from everloop.domain.session import Session, SessionFilter
from everloop.domain.silence import end_of_history
from everloop.domain.user_events import SessionSummary
from everloop.services.agents import AgentService
from everloop.services.deletion import DeletionCleanup
from everloop.services.session_writer import LockedSession, SessionWriter
from everloop.services.workspace_access import require_workspace
from everloop.store import children, erasure, idempotency, messages, outcomes, projects, sends, sessions, signals
from everloop.store.database import Executor, Transaction
from everloop.workspace.workspaces import Workspaces

# Patches add up, so they may not build more than one request could hold.
MAX_METADATA_BYTES = 20 * 2**20


@dataclass(frozen=True, slots=True)
class SessionOverview:
    """A session with its last send and its pending calls, including those of its descendants."""

    session: Session
    last_send: Send | None
    pending: list[Pending]


class SessionEdits(TypedDict, total=False):
    """The fields of a session that a request changes. A missing key keeps its value."""

    title: str | None
    timezone: str | None
    metadata: Json | None
    """A JSON Merge Patch. None clears the metadata."""
    agent: str | AgentSpec
    instructions: str | None
    replace_instructions: bool
    read_through: int


class SessionService:
    """Manages the sessions that a caller may see. Any other session raises `NotFound`."""

    def __init__(self, writer: SessionWriter, agents: AgentService, workspaces: Workspaces) -> None:
        self._cleanup = DeletionCleanup(writer, workspaces)
        self._writer = writer
        self._db = writer.db
        self._agents = agents
        self._workspaces = workspaces
        self.on_timezone_change: list[Callable[[Transaction, Session], Awaitable[None]]] = []
        """What features do in the transaction that gives a session another time zone."""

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
        replace_instructions: bool = False,
        keep_seconds: int | None = None,
        timezone: str | None = None,
        project: str | None = None,
    ) -> SessionOverview:
        """Create a session, with a random id if none is given.

        Raise `Conflict` if the id is taken. An end user's session always belongs to that user. It gets the id that
        their token names, if it names one, and otherwise the private form of the id that they chose.
        """
        if end_user := caller.user:
            if instructions is not None or replace_instructions or metadata or user not in (None, end_user.id):
                caller.require_operator("set a session's instructions, metadata or user")
            if end_user.session_id and public_id not in (None, end_user.session_id):
                caller.require_operator("create a session that their token does not name")
            user, public_id = end_user.id, end_user.session_id or public_id
            await self._writer.limit_rate(caller, "sessions")
        if project:
            caller.require_operator("choose a session's project")
            await require_workspace(self._workspaces, self._writer.tenants, caller)
        agent = await self._agents.with_documents_read(caller, agent)
        is_one_statement = isinstance(agent, str) and not (key or user)
        async with nullcontext(self._db) if is_one_statement else self._db.transaction() as tx:
            await erasure.hold_token(tx, caller)
            if earlier_id := await idempotency.reserve_or_get_outcome(tx, key):
                session = await sessions.get(tx, earlier_id)
            else:
                binding = await self._agents.bind(tx, caller, agent)
                session = await sessions.create(
                    tx,
                    tenant_id=caller.tenant_id,
                    public_id=await _id_to_store(tx, caller, public_id),
                    agent_id=binding.agent_id,
                    agent=binding.name,
                    pinned_version=binding.pinned_version,
                    instructions=instructions,
                    replace_instructions=replace_instructions,
                    user_id=user,
                    metadata=metadata,
                    title=title,
                    keep_seconds=keep_seconds,
                    timezone=timezone,
                    project_id=(await projects.named(tx, caller.tenant_id, project)).id if project else None,
                    project=project,
                )
            if session is None or not caller.can_access(session):
                raise session_exists_error(public_id)
            await idempotency.record(tx, key, session.id, session.id)
        self._writer.bus.announce_feed(session)
        return (await self.overviews(caller, [session]))[0]

    async def get(self, caller: Caller, public_id: str) -> SessionOverview:
        return (await self.overviews(caller, [await self._writer.get_session(caller, public_id)]))[0]

    async def page(self, caller: Caller, wanted: SessionFilter, paging: Paging) -> Page[SessionOverview]:
        """List the caller's sessions that match a filter."""
        if wanted.project is not None:
            caller.require_operator("list the sessions of a project")
        page = await sessions.page(self._db, caller, wanted, paging)
        return Page(await self.overviews(caller, page.data), page.next_cursor)

    async def edit(self, caller: Caller, public_id: str, edits: SessionEdits) -> SessionOverview:
        """Change a session's title, time zone, read mark, metadata, instructions or agent.

        An end user may change only the first three. A change of agent forgets the session's remembered approvals.
        """
        if set(edits) - {"title", "timezone", "read_through"}:
            caller.require_operator("change more of a session than its title, time zone and read_through")
        agent = await self._agents.with_documents_read(caller, edits["agent"]) if "agent" in edits else None
        async with self._writer.lock(caller, public_id) as locked:
            session = locked.session
            before = SessionSummary.of(session)
            if "title" in edits:
                session.title, session.title_stage = edits["title"], None
            if edits.get("timezone", session.timezone) != session.timezone:
                session.timezone = edits["timezone"]
                for follow in self.on_timezone_change:
                    await follow(locked.tx, session)
            if "read_through" in edits:
                unread.mark_read(session, edits["read_through"], await sends.unread_replies(locked.tx, session, ()))
            if "metadata" in edits:
                session.metadata = _patched_metadata(session.metadata, edits["metadata"])
            if "instructions" in edits:
                session.instructions = edits["instructions"]
                # Whoever sets instructions after they were cleared has not asked to replace the agent's.
                session.replace_instructions &= session.instructions is not None
            session.replace_instructions = edits.get("replace_instructions", session.replace_instructions)
            if agent is not None:
                locked.require_conversation()
                binding = await self._agents.bind(locked.tx, caller, agent)
                session.agent_id, session.agent = binding.agent_id, binding.name
                # An approval was for a tool of the old agent, whatever the new one calls by that name.
                session.pinned_version, session.remembered = binding.pinned_version, {}
                session.held = False
            locked.state.writes.edits_summary = SessionSummary.of(session) != before
            locked.state.writes.former_agent = None if session.agent == before.agent else before.agent
            await sessions.edit(locked.tx, session)
        return (await self.overviews(caller, [session]))[0]

    async def delete(
        self, caller: Caller, public_id: str, only_if: Callable[[Executor, int], Awaitable[bool]] | None = None
    ) -> None:
        """Stop a session's work and delete it. `only_if` gets its internal id under its lock, and can call it off."""
        async with self._writer.lock(caller, public_id) as locked:
            session, tx = locked.session, locked.tx
            if only_if and not await only_if(tx, session.id):
                return
            if session.has_children:
                await children.promote_detached_to_roots(tx, session)
            unfinished = await children.unfinished_descendants(tx, session)
            if session.parent_id and session.status != "idle":
                await signals.add(tx, await _signals_of_deletion(locked))
            await outcomes.hand_to_parent(tx, session)
            await sessions.delete(tx, session)
            await self._cleanup.prepare(tx, session)
        await self._cleanup.finish(session, unfinished)

    async def messages(
        self, caller: Caller, public_id: str, with_superseded: bool, with_quiet: bool, paging: Paging
    ) -> tuple[Page[Message], str]:
        """Return a page of messages, and the cursor from which to stream everything that happens after this read.

        `with_superseded` includes the messages that an edit or a regeneration replaced.
        """
        session = await self._writer.get_session(caller, public_id)
        last_seq, cursor = (session.last_seq, Cursor.at_end(session)) if with_quiet else end_of_history(session)
        page = await messages.page(
            self._db,
            session.id,
            range(last_seq + 1),
            paging,
            with_superseded=with_superseded,
            with_quiet=with_quiet,
            with_events=not caller.user,
        )
        return page, cursor.id(cursor_tag(session))

    async def overviews(self, caller: Caller, found: list[Session]) -> list[SessionOverview]:
        """Add to each session its last send and its pending calls."""
        with_sends = [session.id for session in found if session.last_send]
        last_sends = await sends.last_of(self._db, with_sends, with_quiet=not caller.user)
        waiting = await sends.current_of(self._db, [session.id for session in found if session.status == "waiting"])
        own_calls = {key: [call for call in send.pending if not call.child_id] for key, send in waiting.items()}
        descendants_calls = await children.pending_calls_of_descendants(self._db, found)
        return [
            SessionOverview(s, last_sends.get(s.id), own_calls.get(s.id, []) + descendants_calls[s.id]) for s in found
        ]


async def _id_to_store(db: Executor, caller: Caller, chosen: str | None) -> str:
    """Return the id for a new session. An end user cannot take an id that their token does not name."""
    if not (chosen and caller.user and not caller.user.session_id):
        return chosen or new_id()
    # If the id already leads them to a session, it is taken, and must not come to mean a second one.
    found = await sessions.find(db, caller.tenant_id, chosen)
    return chosen if found and caller.can_access(found) else private_id(caller.tenant_id, caller.user.id, chosen)


def _patched_metadata(metadata: Json, patch: Json | None) -> Json:
    merged: Json = merge_patch(metadata, patch) or {}
    if len(dump(merged).encode()) > MAX_METADATA_BYTES:
        raise Invalid(("metadata", f"a session's metadata may be at most {MAX_METADATA_BYTES // 2**20} MB in all"))
    return merged


async def _signals_of_deletion(locked: LockedSession) -> list[Signal]:
    """Return the signals that tell a parent that its deleted child has ended, so that it does not wait for ever."""
    copy = replace(locked, state=deepcopy(locked.state))
    copy.session.worker = None
    await copy.abort_for_parent("it was deleted")
    return signals_for_parent(copy.state, copy.state.writes.events)


def new_id() -> str:
    """Return a random public id for a session."""
    return f"ses_{secrets.token_hex(12)}"


def session_exists_error(public_id: str | None) -> Conflict:
    """Return the error for a session id that is already taken. It may be another user's, so do not advise using it."""
    return Conflict("session_exists", f"There is already a session {public_id}. Give another id.")
