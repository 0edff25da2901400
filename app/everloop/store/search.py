"""Full-text search of session logs, ranked by BM25.

A session is indexed when it is searched, so a session that is never searched costs nothing.
"""

import asyncio
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass

from sqlalchemy import ARRAY, JSON, BigInteger, Integer, Text, any_, bindparam, func, literal_column, select
from sqlalchemy.dialects.postgresql import insert

from everloop.context import ranking, terms
from everloop.domain.jsontext import Json
from everloop.domain.message import Message
from everloop.domain.response_size import PAGE_BYTES, free_room, make_room
from everloop.domain.session import Session
from everloop.store import attachments, messages
from everloop.store.database import Executor
from everloop.store.query import Query
from everloop.store.sizes import fitting
from everloop.store.tables import message_terms
from everloop.store.tables import messages as log

RECALL_TOOLS = ("recall", "recall_send", "recall_message")
"""The tools with which a model searches and re-reads the log. Their calls and results are not indexed."""

_BATCH_MESSAGES = 200
# Further repeats of a term add little to a BM25 score, and a large tool result would fill the index with them.
_MAX_TERM_REPEATS = 2
_MAX_QUERY_TERMS = 200
# Indexing holds more copies of a text than a response does.
_INDEXING_OVERHEAD = 2

_Key = tuple[int, int]
"""A session's id and a message's `seq`."""

_columns = message_terms.c
_new_rows = func.json_populate_recordset(
    literal_column(f"NULL::{message_terms.fullname}"), bindparam("rows", type_=JSON)
)
_insert = insert(message_terms).from_select(_columns.keys(), select(*_new_rows.table_valued(*_columns.keys()).c))
_ADD = Query(
    _insert.on_conflict_do_update(
        constraint=message_terms.primary_key,
        set_={name: _insert.excluded[name] for name in ("version", "length", "terms")},
    )
)
_of_sessions = (
    _columns.session_id == any_(bindparam("sessions", type_=ARRAY(BigInteger))),
    _columns.version == terms.VERSION,
)
_INDEX_TOTALS = Query(
    select(_columns.session_id, func.max(_columns.seq), func.count(), func.sum(_columns.length))
    .where(*_of_sessions)
    .group_by(_columns.session_id)
)
_wanted = bindparam("wanted", type_=ARRAY(Integer))
_term = func.unnest(_columns.terms).column_valued("term")
_MATCHES = Query(
    select(
        *_columns["session_id", "seq", "length"],
        func.array(select(_term).where(_term == any_(_wanted)).scalar_subquery()).label("found"),
    ).where(*_of_sessions, _columns.terms.op("&&")(_wanted))
)
_call = func.json_array_elements(log.c.tool_calls).column_valued("call")
_RECALLS = Query(
    select(_call.op("->>")(literal_column("'id'")))
    .select_from(log)
    .where(log.c.session_id == bindparam("session"), log.c.seq == any_(bindparam("seqs", type_=ARRAY(Integer))))
    .where(
        _call.op("->>", return_type=Text)(literal_column("'name'"))
        == any_(bindparam("names", RECALL_TOOLS, ARRAY(Text)))
    )
)


@dataclass(frozen=True, slots=True)
class Hit:
    """A message that a search found, with its session and its score."""

    session: Session
    message: Message
    score: float


async def search(
    db: Executor, sessions: Sequence[Session], query: str, limit: int, max_bytes: int | None = None
) -> AsyncIterator[Hit]:
    """Yield up to `limit` messages of these sessions that match the query or are near a match, best first.

    New messages are indexed first. Those of superseded and quiet sends are left out. Hits are read a page at a time. A
    caller that keeps them gives `max_bytes`, which the hits then fit in, unless the first alone is larger.
    """
    by_id = {session.id: session for session in sessions}
    indexed = {row[0]: row[1] for row in await db.all(_INDEX_TOTALS, sessions=list(by_id))}
    for session in sessions:
        await _index_new_messages(db, session, indexed.get(session.id, 0))
    totals = await db.all(_INDEX_TOTALS, sessions=list(by_id))
    documents, length = sum(row[2] for row in totals), sum(row[3] for row in totals)
    rows = await db.all(_MATCHES, sessions=list(by_id), wanted=terms.of_query(query)[:_MAX_QUERY_TERMS])
    matches = {(row["session_id"], row["seq"]): (row["length"], row["found"]) for row in rows}
    scores = ranking.with_neighbours(ranking.bm25_scores(matches, documents, length / max(documents, 1)))
    # Ties go to the later message, which is more likely to be up to date.
    ranked = sorted(scores, key=lambda key: (scores[key], key), reverse=True)
    kept = 0
    while ranked and limit:
        sizes = await _sizes(db, ranked[: limit * 2])
        count, size = fitting(sizes, PAGE_BYTES)
        batch, ranked = ranked[:count], ranked[count:]
        if max_bytes and kept and kept + sizes[0] > max_bytes:
            return
        await make_room(max(size, kept))
        found = {
            (session_id, message.seq): message
            for session_id, seqs in _by_session(batch).items()
            for message in await messages.by_seqs(db, session_id, seqs)
            if not (message.superseded or message.quiet) and (message.text or (session_id, message.seq) in matches)
        }
        for key, size in [(key, size) for key, size in zip(batch, sizes, strict=False) if key in found][:limit]:
            if max_bytes and kept and kept + size > max_bytes:
                return
            kept, limit = kept + size, limit - 1
            yield Hit(by_id[key[0]], found.pop(key), scores[key])


def _by_session(keys: list[_Key]) -> dict[int, list[int]]:
    return {session_id: [seq for id_, seq in keys if id_ == session_id] for session_id in {key[0] for key in keys}}


async def _sizes(db: Executor, keys: list[_Key]) -> list[int]:
    found = {id_: await messages.sizes(db, id_, seqs) for id_, seqs in _by_session(keys).items()}
    return [found[session_id].get(seq, 0) for session_id, seq in keys]


async def _index_new_messages(db: Executor, session: Session, last_indexed_seq: int) -> None:
    # A quiet send that may yet say something is at the log's end, so the index never moves past it.
    while last_indexed_seq < session.last_seq and (
        seqs := await messages.next_in_conversation(db, session.id, last_indexed_seq, _BATCH_MESSAGES)
    ):
        count, size = fitting(await _sizes(db, [(session.id, seq) for seq in seqs]), PAGE_BYTES)
        await make_room(size * _INDEXING_OVERHEAD)
        seqs = seqs[:count]
        batch = await attachments.expand_attachments(db, session.id, await messages.by_seqs(db, session.id, seqs))
        # Results of the recall tools are not indexed, since they repeat the log. A result is recognised by its call,
        # which may be in the previous batch.
        calls = await db.all(
            _RECALLS, session=session.id, seqs=[*range(seqs[0] - _BATCH_MESSAGES // 10, seqs[0]), *seqs]
        )
        recalls = {row[0] for row in calls}
        await db.all(_ADD, rows=await asyncio.to_thread(_index_rows, session.id, batch, recalls))
        last_indexed_seq = seqs[-1]
    free_room()


def _index_rows(session_id: int, batch: list[Message], recalls: set[str]) -> list[Json]:
    rows = []
    for message in batch:
        calls = [
            f"{call.name} {terms.readable(call.arguments)}"
            for call in message.tool_calls or ()
            if call.id not in recalls
        ]
        text = "" if message.tool_call_id in recalls else " ".join([terms.readable(message.text), *calls])
        found = terms.counted(text)
        kept = [term for term, count in found.items() for _ in range(min(count, _MAX_TERM_REPEATS))]
        rows.append(
            {
                "session_id": session_id,
                "seq": message.seq,
                "version": terms.VERSION,
                "length": found.total(),
                "terms": kept,
            }
        )
    return rows
