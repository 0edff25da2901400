"""Reading all of a session's rows into a spool, for an export or a fork."""

from collections import Counter
from collections.abc import AsyncIterator, Callable
from typing import Any

from sqlalchemy import Table, bindparam, literal_column, select

from everloop.domain.archive import (
    Archive,
    ArchivedAgent,
    ArchivedEntry,
    ArchivedFile,
    ArchivedMessage,
    ArchivedSend,
    ArchivedSession,
    ArchivedTimer,
)
from everloop.domain.context import Fold, Projection
from everloop.domain.file import Upload
from everloop.domain.hook import HookEvent
from everloop.domain.jsontext import dump
from everloop.domain.outcomes import UnknownOutcome
from everloop.domain.send import Round, Send
from everloop.domain.session import Session
from everloop.features.histories import warnings
from everloop.features.histories.contents import SPOOLED, Contents, SpooledSend
from everloop.features.histories.spool import Spool
from everloop.features.timers.queries import read_timer
from everloop.store import agents, outcomes, state
from everloop.store.cursors import Scan
from everloop.store.database import Transaction
from everloop.store.entries import read_entry
from everloop.store.messages import read_message
from everloop.store.query import Query, Row, RowReader
from everloop.store.sends import read_send
from everloop.store.tables import (
    entries,
    files,
    folds,
    hook_events,
    messages,
    projections,
    prompt_texts,
    rounds,
    sends,
    sessions,
    timers,
    tool_calls,
)


def _scan(table: Table, *order: str) -> Scan:
    owned = select(table).where(table.c.session_id == bindparam("session"))
    return Scan(f"copied_{table.name}", owned.order_by(*table.c[order]))


_read_upload = RowReader(Upload)
_MESSAGES = _scan(messages, "seq")
# This is the order in which they ran. Sends that never started come last.
_SENDS = _scan(sends, "first_seq", "last_seq", "index")
# A child also has the board that it shares with its root.
_ENTRIES = Scan(
    "copied_entries",
    select(entries)
    .where(
        (entries.c.session_id == bindparam("session"))
        | ((entries.c.session_id == bindparam("root")) & (entries.c.scope == "board"))
    )
    .order_by(entries.c.session_id.desc(), *entries.c["path", "scope", "agent"]),
)
_Lists = dict[str, tuple[Scan, Callable[[Row], Any]]]
_FOR_ANY_COPY: _Lists = {
    "folds": (_scan(folds, "number"), RowReader(Fold)),
    "entries": (_ENTRIES, lambda row: ArchivedEntry.model_validate(read_entry(row))),
    "timers": (_scan(timers, "next_at", "id"), lambda row: ArchivedTimer.model_validate(read_timer(row))),
    "files": (_scan(files, "created_at", "id"), lambda row: ArchivedFile.model_validate(_read_upload(row))),
    "rounds": (_scan(rounds, "send_index", "round"), RowReader(Round)),
    "prompt_texts": (_scan(prompt_texts, "hash"), lambda row: (row["hash"], row["text"])),
}
_FOR_EXPORT: _Lists = {
    "projections": (_scan(projections, "send_index"), RowReader(Projection)),
    "hook_events": (_scan(hook_events, "number"), RowReader(HookEvent)),
}
_CALLS_UNDER_WAY = Query(
    select(*tool_calls.c["id", "name", "key", "fingerprint"])
    .join_from(sessions, tool_calls)
    .where(sessions.c.root_id == bindparam("root"), tool_calls.c.state != literal_column("'done'"))
    .where(tool_calls.c.state != "pending", tool_calls.c.fingerprint.is_not(None))
)


async def read(tx: Transaction, session: Session, spool: Spool, is_for_fork: bool) -> Contents:
    """Read a session, leaving out what a fork would drop. The transaction must see one snapshot."""

    def rows(scan: Scan) -> AsyncIterator[tuple[Row, int]]:
        return scan.rows(tx, spool.expect, session=session.id, root=session.root_id)

    contents, counts = Contents(spool), Counter[int]()
    async for row, size in rows(_MESSAGES):
        counts[row["send_index"]] += 1
        await contents.messages.append(ArchivedMessage.model_validate(read_message(row)), size)
    session_agent = session.agent_id, session.pinned_version or await agents.latest_version(tx, session.agent_id)
    positions = {session_agent: 0}
    async for row, size in rows(_SENDS):
        send = read_send({**row, "public_session_id": session.public_id})
        agent = (send.agent_id, send.agent_version) if send.agent_version and not is_for_fork else session_agent
        archived, count = _archived_send(send, positions.setdefault(agent, len(positions))), counts[send.index]
        await contents.add_send(SpooledSend(archived, count, (count and send.last_seq) or 0), size)
    for name, (scan, convert) in (_FOR_ANY_COPY | ({} if is_for_fork else _FOR_EXPORT)).items():
        async for row, size in rows(scan):
            await getattr(contents, name).append(convert(row), size)
    contents.head = await _head(tx, session, [await _agent(tx, spool, *key) for key in positions])
    return contents


async def _agent(tx: Transaction, spool: Spool, agent_id: int, version: int) -> ArchivedAgent:
    agent = ArchivedAgent.model_validate(await agents.get(tx, agent_id, version))
    spool.expect(size := len(dump(agent)))
    spool.keep(size)
    return agent


async def _head(tx: Transaction, session: Session, archived_agents: list[ArchivedAgent]) -> Archive:
    empty: dict[str, Any] = {name: [] for name in SPOOLED} | {"prompt_texts": {}}
    return Archive(
        format="everloop.session",
        version=1,
        session=ArchivedSession(
            id=session.public_id,
            agent=0,
            pinned=session.pinned_version is not None,
            instructions=session.instructions,
            replace_instructions=session.replace_instructions,
            title=session.title,
            timezone=session.timezone,
            user=session.user_id,
            metadata=session.metadata,
            usage=session.usage,
            projected_through=session.horizon.projected,
        ),
        agents=archived_agents,
        open_calls=await state.open_calls(tx, session.id),
        unknown_outcomes=await _unknown_outcomes(tx, session),
        warnings=list(warnings.of_original(session)),
        **empty,
    )


async def _unknown_outcomes(tx: Transaction, session: Session) -> list[UnknownOutcome]:
    """Return the calls whose outcome a copy cannot know. Those include what the session's descendants are running."""
    rows = await tx.all(_CALLS_UNDER_WAY, root=session.id) if session.has_children else []
    under_way = [UnknownOutcome(row["id"], row["name"], row["key"] or row["id"], row["fingerprint"]) for row in rows]
    return list(
        {call.tool_call_id: call for call in under_way + await outcomes.unknown_in_family(tx, session)}.values()
    )


def _archived_send(send: Send, agent: int) -> ArchivedSend:
    converted = {"agent": agent, "inbox": [waiting.content for waiting in send.inbox], "messages": []}
    return ArchivedSend.model_validate(
        {name: getattr(send, name) for name in ArchivedSend.model_fields if name not in converted} | converted
    )
