"""Moving history in and out of sessions: appending a transcript, exporting, importing and forking."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass

from everloop.domain.budget import Share
from everloop.domain.caller import Caller, IdempotencyKey
from everloop.domain.errors import Conflict, Invalid
from everloop.domain.send import Notice, Options, Send
from everloop.domain.session import Session
from everloop.features.histories import forks, queries, rendering, warnings
from everloop.features.histories.batches import Batches
from everloop.features.histories.contents import Contents
from everloop.features.histories.restoring import restore
from everloop.features.histories.spool import NeedsLargeTurn, Spool, copy_budget
from everloop.features.histories.transcript import ChatMessage, add_arrivals, split_into_sends
from everloop.features.histories.warnings import NamedSecret
from everloop.features.histories.workspaces import LEFT_OUT, WorkspaceCopier
from everloop.services.agents import AgentService
from everloop.services.session_writer import SessionWriter, session_not_found
from everloop.services.sessions import new_id
from everloop.store import erasure, idempotency, sends, sessions
from everloop.store.errors import reject_unstorable_values
from everloop.workspace.workspaces import Workspaces


@dataclass(frozen=True, slots=True)
class Copy:
    """A session that an import or a fork has made, and how it differs from its original."""

    session: Session
    warnings: list[Notice]
    missing_secrets: list[NamedSecret]


class HistoryService:
    """Copies history into and out of sessions. An export, an import and a fork all go through `Contents`."""

    def __init__(self, writer: SessionWriter, agents: AgentService, workspaces: Workspaces) -> None:
        self._writer = writer
        self._db = writer.db
        self._agents = agents
        self._workspaces = WorkspaceCopier(workspaces, writer.tenants, writer.db)
        self._turns = copy_budget()

    def new_spool(self, caller: Caller) -> Spool:
        """Return the spool for one export, import or fork. The caller must close it."""
        return Spool(Share(self._turns, caller))

    async def append(
        self,
        caller: Caller,
        public_id: str,
        transcript: Sequence[ChatMessage],
        key: IdempotencyKey | None,
        client_ids: Sequence[str | None] = (),
    ) -> None:
        """Append a transcript to an idle session as completed sends. `client_ids` has one id for each user message."""
        caller.require_operator("bring history to a session")
        ids = iter(client_ids)
        conversation = [message for message in transcript if message.role not in ("system", "developer")]
        logs = await asyncio.to_thread(split_into_sends, conversation)
        async with self._writer.lock(caller, public_id) as locked:
            session = locked.session
            if await idempotency.reserve_or_get_outcome(locked.tx, key):
                return
            locked.require_conversation()
            if session.status != "idle":
                code = "session_waiting" if session.status == "waiting" else "session_busy"
                raise Conflict(code, "History can be added to an idle session only. Wait for its send, or abort it.")
            if _take_instructions(session, transcript):
                await sessions.edit(locked.tx, session)
            if session.worker:
                locked.state.evict_owner("history added")
            agent = await locked.agent()
            version = agent.version
            if agent.spec.context.timestamps:
                add_arrivals(logs, session.timezone)
            batches = Batches(locked.tx, locked.state)
            for log in logs:
                send = Send(public_id, session.last_send + 1, "user", session.agent_id, 0, status="completed")
                send.agent, send.agent_version, send.ending = session.agent, version, "end_turn"
                times = [message.created_at for message in log]
                send.created_at, send.started_at, send.ended_at = min(times), min(times), max(times)
                send.rounds = sum(message.role == "assistant" for message in log)
                input_ids = [next(ids, None) for message in log if message.role == "user"]
                send.options = Options(client_id=input_ids[0] if input_ids else None)
                with locked.state.restoring_send(send):
                    for message in log:
                        await batches.before_adding(len(message.text))
                        locked.state.restore_message(message)
            await idempotency.record(locked.tx, key, session.id, True)

    async def export(self, caller: Caller, spool: Spool, public_id: str, with_workspace: bool) -> AsyncIterator[bytes]:
        """Read the session, and return its export in chunks. A slow reader of those holds no database connection."""
        _, contents = await self._read(caller, spool, public_id, with_workspace, is_for_fork=False)
        return rendering.render(contents)

    async def import_(
        self,
        caller: Caller,
        contents: Contents,
        public_id: str | None,
        key: IdempotencyKey | None,
        with_workspace: bool,
        project_name: str | None,
    ) -> Copy:
        """Create a session from an export. Its id is the one asked for, else the export's if free, else a new one."""
        archive = contents.head
        if archive.workspace and not with_workspace:
            archive.workspace = []
            archive.warnings.append(LEFT_OUT)
        project = await self._workspaces.project_to_join(caller, archive, project_name)
        limits = (await self._writer.tenants.spec(caller.tenant_id)).limits
        async with self._workspaces.writing(caller, archive) as give_workspace, self._db.transaction() as tx:
            if not (copy_id := await idempotency.reserve_or_get_outcome(tx, key)):
                bindings = [
                    await self._agents.bind_imported(tx, caller, agent, f"agents.{n}.spec.")
                    for n, agent in enumerate(archive.agents)
                ]
                ids = [public_id] if public_id else [archive.session.id, new_id()]
                with reject_unstorable_values("body"):
                    session = await restore(self._writer, tx, caller, contents, bindings, ids, limits, project)
                await idempotency.record(tx, key, session.id, copy_id := session.public_id)
                await give_workspace(session)
        return await self._describe(caller, copy_id, contents)

    async def fork(
        self,
        caller: Caller,
        public_id: str,
        index: int | None,
        fork_id: str | None,
        key: IdempotencyKey | None,
        with_workspace: bool = True,
    ) -> Copy:
        """Copy a session up to and including send `index`. With no index, that is the last send that started."""
        caller.require_operator("fork a session")
        limits = (await self._writer.tenants.spec(caller.tenant_id)).limits
        with closing(self.new_spool(caller)) as spool:
            original, contents = await self._read(caller, spool, public_id, with_workspace, is_for_fork=True)
            contents = await forks.truncate(contents, original.last_started if index is None else index)
            archive = contents.head
            project = await self._workspaces.project_to_share(caller, archive, original) if with_workspace else None
            async with self._workspaces.writing(caller, archive) as give_workspace, self._db.transaction() as tx:
                if not (copy_id := await idempotency.reserve_or_get_outcome(tx, key)):
                    binding = await self._agents.bind_forked(tx, caller, original, archive.agents[0])
                    session = await restore(
                        self._writer, tx, caller, contents, [binding], [fork_id or new_id()], limits, project
                    )
                    # A fork must not outlive an erasure. This comes last, so that a deletion need not wait long.
                    await erasure.hold_session(tx, original.id)
                    await idempotency.record(tx, key, session.id, copy_id := session.public_id)
                    await give_workspace(session)
            return await self._describe(caller, copy_id, contents)

    async def _describe(self, caller: Caller, public_id: str, contents: Contents) -> Copy:
        session, archive = await self._writer.get_session(caller, public_id), contents.head
        # A send that can still go on keeps its own agent, which the session may since have left.
        in_use = {(session.agent_id, session.pinned_version): archive.agents[archive.session.agent]}
        last = await sends.get(self._db, session.id, session.last_started)
        archived = contents.last_started
        if last and archived and last.index == archived.index and last.status in ("waiting", "failed"):
            in_use[last.agent_id, last.agent_version] = archive.agents[archived.agent]
        missing = {
            NamedSecret.of(secret, agent.spec): None
            for version, agent in in_use.items()
            for secret in await self._agents.missing_secrets(self._db, *version)
        }
        return Copy(session, list(warnings.of_copy(contents, session, list(missing))), list(missing))

    async def _read(
        self, caller: Caller, spool: Spool, public_id: str, with_workspace: bool, is_for_fork: bool
    ) -> tuple[Session, Contents]:
        """Read a session from one snapshot. It is taken to be small until it proves otherwise."""
        await spool.begin(is_large=False)
        while True:
            with suppress(NeedsLargeTurn):
                async with self._db.transaction(snapshot=True) as tx:
                    if not (session := await sessions.find(tx, caller.tenant_id, public_id)):
                        raise session_not_found(public_id)
                    contents = await queries.read(tx, session, spool, is_for_fork)
                await self._workspaces.read_into(contents, caller, session, with_workspace)
                return session, contents
            await spool.begin(is_large=True)


def _take_instructions(session: Session, transcript: Sequence[ChatMessage]) -> bool:
    """Make a transcript's opening system messages the session's instructions. Return True if that changed them.

    A prompt has one system message, so only a transcript that opens a session can bring its own.
    """
    system = [n for n, message in enumerate(transcript) if message.role in ("system", "developer")]
    text = "\n\n".join(transcript[n].text for n in system)
    if not system or text == session.instructions:
        return False
    if system[-1] >= len(system) or session.last_send or session.instructions is not None:
        advice = "a system message can only open a session that has no instructions; leave it out"
        raise Invalid((f"messages.{system[-1]}", advice))
    session.instructions = text
    return True
