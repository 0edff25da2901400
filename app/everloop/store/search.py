"""Full-text search of session logs, ranked by BM25.

A session is indexed when it is searched, so a session that is never searched costs nothing.
"""

import asyncio
from collections.abc import AsyncIterator, Sequence

from sqlalchemy import ARRAY, JSON, BigInteger, Integer, Table, Text, any_, bindparam, func, literal_column, select
from sqlalchemy.dialects.postgresql import insert

from everloop.context import ranking, terms
from everloop.domain import visibility
from everloop.domain.jsontext import Json
from everloop.domain.message import Message
from everloop.domain.response_size import PAGE_BYTES, free_room, make_room
from everloop.domain.search import Hit
from everloop.domain.session import Session
from everloop.store import attachments, messages
from everloop.store.database import Executor
from everloop.store.query import Query
from everloop.store.sizes import fitting
from everloop.store.tables import dialogue_terms, message_terms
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


class _Index:
    """The statements for one table of terms."""

    def __init__(self, table: Table) -> None:
        columns = table.c
        new = func.json_populate_recordset(literal_column(f"NULL::{table.fullname}"), bindparam("rows", type_=JSON))
        add = insert(table).from_select(columns.keys(), select(*new.table_valued(*columns.keys()).c))
        replaced = {name: add.excluded[name] for name in ("version", "length", "terms")}
        self.add = Query(add.on_conflict_do_update(constraint=table.primary_key, set_=replaced))
        of_sessions = (
            columns.session_id == any_(bindparam("sessions", type_=ARRAY(BigInteger))),
            columns.version == terms.VERSION,
        )
        # A row with no terms in the dialogue's index only marks how far the log has been read.
        documents = func.count().filter(columns.length > 0) if table is dialogue_terms else func.count()
        self.totals = Query(
            select(columns.session_id, func.max(columns.seq), documents, func.sum(columns.length))
            .where(*of_sessions)
            .group_by(columns.session_id)
        )
        wanted, term = bindparam("wanted", type_=ARRAY(Integer)), func.unnest(columns.terms).column_valued("term")
        self.matches = Query(
            select(
                *columns["session_id", "seq", "length"],
                func.array(select(term).where(term == any_(wanted)).scalar_subquery()).label("found"),
            ).where(*of_sessions, columns.terms.op("&&")(wanted))
        )


_WHOLE_LOG, _DIALOGUE = _Index(message_terms), _Index(dialogue_terms)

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


async def search(
    db: Executor,
    sessions: Sequence[Session],
    query: str,
    limit: int,
    max_bytes: int | None = None,
    only_dialogue: bool = False,
) -> AsyncIterator[Hit]:
    """Yield up to `limit` messages of these sessions that match the query or are near a match, best first.

    New messages are indexed first. Those of superseded and quiet sends are left out. Hits are read a page at a time. A
    caller that keeps them gives `max_bytes`, which the hits then fit in, unless the first alone is larger.

    With `only_dialogue`, nothing but the users' inputs and the replies' text is found or has any effect on a score.
    """
    index = _DIALOGUE if only_dialogue else _WHOLE_LOG
    by_id = {session.id: session for session in sessions}
    indexed = {row[0]: row[1] for row in await db.all(index.totals, sessions=list(by_id))}
    for session in sessions:
        await _index_new_messages(db, index, session, indexed.get(session.id, 0))
    totals = await db.all(index.totals, sessions=list(by_id))
    documents, length = sum(row[2] for row in totals), sum(row[3] for row in totals)
    rows = await db.all(index.matches, sessions=list(by_id), wanted=terms.of_query(query)[:_MAX_QUERY_TERMS])
    matches = {(row["session_id"], row["seq"]): (row["length"], row["found"]) for row in rows}
    scores = ranking.bm25_scores(matches, documents, length / max(documents, 1))
    if not only_dialogue:
        scores = ranking.with_neighbours(scores)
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


async def _index_new_messages(db: Executor, index: _Index, session: Session, last_indexed_seq: int) -> None:
    # A quiet send that may yet say something is at the log's end, so the index never moves past it.
    while last_indexed_seq < session.last_seq and (
        seqs := await messages.next_in_conversation(db, session.id, last_indexed_seq, _BATCH_MESSAGES)
    ):
        count, size = fitting(await _sizes(db, [(session.id, seq) for seq in seqs]), PAGE_BYTES)
        await make_room(size * _INDEXING_OVERHEAD)
        seqs = seqs[:count]
        batch = await messages.by_seqs(db, session.id, seqs)
        if index is _DIALOGUE:
            rows = await asyncio.to_thread(_dialogue_rows, session.id, batch, seqs[-1])
        else:
            batch = await attachments.expand_attachments(db, session.id, batch)
            # Results of the recall tools are not indexed, since they repeat the log. A result is recognised by its
            # call, which may be in the previous batch.
            nearby = [*range(seqs[0] - _BATCH_MESSAGES // 10, seqs[0]), *seqs]
            recalls = {row[0] for row in await db.all(_RECALLS, session=session.id, seqs=nearby)}
            rows = await asyncio.to_thread(_index_rows, session.id, batch, recalls)
        await db.all(index.add, rows=rows)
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
        rows.append(_row(session_id, message.seq, text))
    return rows


def _dialogue_rows(session_id: int, batch: list[Message], until: int) -> list[Json]:
    texts = {message.seq: text for message in batch if (text := visibility.dialogue_text(message))}
    return [_row(session_id, seq, terms.readable(text)) for seq, text in ({until: ""} | texts).items()]


def _row(session_id: int, seq: int, text: str) -> Json:
    found = terms.counted(text)
    kept = [term for term, count in found.items() for _ in range(min(count, _MAX_TERM_REPEATS))]
    return {"session_id": session_id, "seq": seq, "version": terms.VERSION, "length": found.total(), "terms": kept}
