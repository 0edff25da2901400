"""Stores a session's contents as a new session."""

from dataclasses import replace

from everloop.domain.archive import Archive, ArchivedMessage, ArchivedSend
from everloop.domain.arrival import Arrival
from everloop.domain.caller import Caller
from everloop.domain.content import dump_parts
from everloop.domain.entry import Entry
from everloop.domain.file import Upload
from everloop.domain.instructions import as_replacing
from everloop.domain.message import Message
from everloop.domain.pool import DEFAULT_POOL
from everloop.domain.project import Project
from everloop.domain.send import InboxItem, Send
from everloop.domain.session import Session
from everloop.domain.state import SessionState
from everloop.domain.tenant import TenantLimits
from everloop.domain.timer import Timer
from everloop.features.histories.batches import Batches
from everloop.features.histories.contents import Contents
from everloop.features.histories.open_work import calls_for_copy
from everloop.features.timers import queries as timers
from everloop.loop import lifecycle
from everloop.services.quotas import require_file_storage
from everloop.services.session_writer import SessionWriter
from everloop.services.sessions import session_exists_error
from everloop.store import files, inline_agents, memory_identities, sessions
from everloop.store.agents import AgentBinding
from everloop.store.database import Transaction
from everloop.store.entries import EntryStore


async def restore(
    writer: SessionWriter,
    tx: Transaction,
    caller: Caller,
    contents: Contents,
    bindings: list[AgentBinding],
    ids: list[str],
    limits: TenantLimits,
    project: Project | None,
) -> Session:
    """Store the contents under the first of `ids` that is free. No other transaction sees the session until the end.

    `bindings` has the stored agent for each position in `agents` that the contents refer to.
    """
    head = contents.head
    session = await _create(tx, caller, head, bindings[head.session.agent], ids, project)
    await inline_agents.keep_for_past_sends(tx, session, (binding.agent_id for binding in bindings))
    state = SessionState(session)
    batches = Batches(tx, state)
    for unknown in head.unknown_outcomes:
        await batches.before_adding(0)
        state.restore_unknown_outcomes([unknown])
    last_started = await _restore_sends(contents, bindings, state, batches)
    await _restore_context(contents, state, batches)
    session.usage = head.session.usage
    # Hooks apply only to a send that can still go on. Those of an ended send must not run a second time.
    if (send := last_started) and send.agent_version and send.status in ("waiting", "failed"):
        agent = await writer.agents.stored(tx, send.agent_id, send.agent_version)
        send.marks = lifecycle.with_hook_marks(send.marks, agent) if agent else send.marks
        state.writes.sends[send.index] = send
    await writer.committer.write(tx, state)

    owners = await _entry_owners(tx, head, bindings) if contents.entries else {}
    async for entry, _ in contents.entries:
        fields = entry.model_dump()
        fields.update(agent=owners.get(entry.agent or "", entry.agent), summary=entry.summary or "")
        await EntryStore.of(writer.db, session).store(tx, Entry(**fields))
    async for file, _ in contents.files:
        await files.add(tx, session.id, Upload(**dict(file)))
    if contents.files:
        await require_file_storage(tx, caller.tenant_id, limits, 0)
    async for timer, _ in contents.timers:
        fields = {name: value for name, value in timer if name != "paused"}
        fields.update(input=dump_parts(timer.input), at=timer.at and timer.at.isoformat(), paused_by="import")
        await timers.add(tx, session, Timer(**fields))
    return session


async def _restore_sends(
    contents: Contents, bindings: list[AgentBinding], state: SessionState, batches: Batches
) -> Send | None:
    """Add the sends with their messages, and return the last that started."""
    head, messages, last_started = contents.head, aiter(contents.messages), None
    open_calls = calls_for_copy(head.open_calls, contents.last_started)
    async for (archived, message_count, _), size in contents.sends:
        await batches.before_adding(size)
        send = _restored_send(archived, bindings[archived.agent], head)
        calls = [] if archived.ended_at else [call for call in open_calls if call.send_index == archived.index]
        with state.restoring_send(send, calls):
            for _ in range(message_count):
                message, size = await anext(messages)
                await batches.before_adding(size)
                state.restore_message(_restored_message(message))
        last_started = send if send.started_at else last_started
        if state.send:
            state.session.pool = head.agents[archived.agent].spec.pool or DEFAULT_POOL
    return last_started


async def _restore_context(contents: Contents, state: SessionState, batches: Batches) -> None:
    """Add the records of hooks and rounds, and what prompts are built from."""
    async for event, size in contents.hook_events:
        await batches.before_adding(size)
        state.record_hook_event(event)
    replaced = await _restore_earlier_instructions(contents, state, batches)
    requested = 0
    async for record, size in contents.rounds:
        await batches.before_adding(size)
        requested = max(requested, min(record.plan.requested, state.session.last_seq))
        if hash_ := replaced.get(record.send_index) or replaced.get(None):
            record.plan.texts.setdefault("added_instructions", hash_)
        state.writes.rounds.append(record)
    async for (hash_, text), size in contents.prompt_texts:
        await batches.before_adding(size)
        state.writes.prompt_texts[hash_] = text
    async for projection, size in contents.projections:
        await batches.before_adding(size)
        state.writes.projections[projection.send_index] = projection
    in_use = last_fold = 0
    async for fold, size in contents.folds:
        await batches.before_adding(size)
        state.writes.folds.append(fold)
        in_use, last_fold = max(in_use, 0 if fold.discarded else fold.number), max(last_fold, fold.number)
    projected = min(contents.head.session.projected_through, state.session.last_seq)
    state.update_horizon(fold=in_use, last_fold=last_fold, projected=projected, requested=requested)


async def _restore_earlier_instructions(
    contents: Contents, state: SessionState, batches: Batches
) -> dict[int | None, str]:
    """In an export from before `replace_instructions`, a send's or else its session's replaced the agent's.

    Store those as prompt texts. Return their hashes by the send's index, with None for the session's.
    """
    hashes: dict[int | None, str] = {}

    async def store(index: int | None, instructions: str | None) -> None:
        if instructions is not None:
            await batches.before_adding(len(instructions))
            hashes[index], text = as_replacing(instructions)
            state.writes.prompt_texts[hashes[index]] = text

    if "replace_instructions" not in contents.head.session.model_fields_set:
        await store(None, contents.head.session.instructions)
        async for (send, _, _), _ in contents.sends:
            await store(send.index, send.options.instructions)
    return hashes


async def _entry_owners(tx: Transaction, head: Archive, bindings: list[AgentBinding]) -> dict[str, str]:
    """Return the memory name of the agent that takes each archived agent's place here, by the archived one's."""
    names = {}
    # The session's own agent comes last, since several versions of one agent may have become separate copies.
    for position in [*range(len(bindings)), head.session.agent]:
        agent = head.agents[position]
        identity = await memory_identities.of_version(tx, bindings[position].agent_id, agent.version)
        names[agent.memory_name] = identity.agent
    return names


async def _create(
    tx: Transaction, caller: Caller, archive: Archive, binding: AgentBinding, ids: list[str], project: Project | None
) -> Session:
    """Create the archive's session under the first of `ids` that is free."""
    given = archive.session
    for public_id in ids:
        if session := await sessions.create(
            tx,
            tenant_id=caller.tenant_id,
            public_id=public_id,
            agent_id=binding.agent_id,
            agent=binding.name,
            pinned_version=binding.pinned_version if given.pinned else None,
            instructions=given.instructions,
            replace_instructions=given.replace_instructions,
            user_id=given.user,
            metadata=given.metadata,
            title=given.title,
            timezone=given.timezone,
            project_id=project.id if project else None,
            project=project.name if project else None,
        ):
            return session
    raise session_exists_error(ids[-1])


def _restored_send(archived: ArchivedSend, binding: AgentBinding, archive: Archive) -> Send:
    copied_fields = {
        name: getattr(archived, name)
        for name in ArchivedSend.model_fields
        if name not in ("agent", "inbox", "messages")
    }
    send = Send("", agent_id=binding.agent_id, first_event=0, agent=binding.name, **copied_fields)
    send.agent_version = archive.agents[archived.agent].version if archived.started_at else None
    send.inbox = [InboxItem(dump_parts(content), archived.source) for content in archived.inbox]
    return send


def _restored_message(message: ArchivedMessage) -> Message:
    arrival = Arrival(**dict(message.arrival)) if message.arrival else None
    return replace(
        Message(**dict(message)), parts=dump_parts(message.parts) if message.parts else None, arrival=arrival
    )
