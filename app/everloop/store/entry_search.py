"""Searches a user's entries that prompts do not show in full. Their terms are stored, so no body is read to rank it."""

from functools import partial
from itertools import accumulate, groupby

from sqlalchemy import (
    ARRAY,
    JSON,
    Integer,
    Text,
    any_,
    bindparam,
    case,
    func,
    literal_column,
    select,
    update,
)

from everloop.context import ranking, terms
from everloop.domain import offload
from everloop.domain.entry import Entry
from everloop.domain.jsontext import Json
from everloop.store.database import Database
from everloop.store.entries import FIELDS, ORDER, EntryStore, in_scopes, is_visible, read_entry
from everloop.store.query import Query, Row
from everloop.store.tables import entries

_MATCHES_ON_LOOP = 20
_CHARS_INDEXED_AT_ONCE = 500_000

_wanted = bindparam("wanted", type_=ARRAY(Integer))
_term = func.unnest(entries.c.terms).column_valued("term")
_found = func.array(select(_term).where(_term == any_(_wanted)).scalar_subquery())
_UNSEEN = Query(
    select(
        *(column for column in FIELDS if column.name != "body"),
        literal_column("''").label("body"),
        func.octet_length(entries.c.body).label("size"),
        case((entries.c.terms_version == terms.VERSION, func.cardinality(entries.c.terms))).label("length"),
        case((entries.c.terms.op("&&")(_wanted), _found)).label("found"),
    )
    .where(is_visible, entries.c.scope == "user", entries.c.fidelity != "full")
    .order_by(*ORDER)
)
_WITH_IDS = Query(select(*FIELDS).where(is_visible, entries.c.id == any_(bindparam("ids", type_=ARRAY(Text)))))
_indexed = func.json_populate_recordset(
    literal_column(f"NULL::{entries.fullname}"), bindparam("rows", type_=JSON)
).table_valued("id", "updated_at", "terms")
# Whoever holds an entry's lock is changing it, and waiting for them could deadlock.
_unlocked = (
    select(entries.c.id, _indexed.c.terms)
    .where(in_scopes, entries.c.id == _indexed.c.id, entries.c.updated_at == _indexed.c.updated_at)
    .with_for_update(of=entries, skip_locked=True)
    .correlate(None)
    .subquery()
)
_SET_TERMS = Query(
    update(entries)
    .where(in_scopes, entries.c.id == _unlocked.c.id)
    .values(terms=_unlocked.c.terms, terms_version=terms.VERSION)
)


class UnseenEntries:
    """The shortened and hidden entries of a session's user that one agent can see."""

    def __init__(self, db: Database, store: EntryStore, agent: str) -> None:
        self._db = db
        self._scopes = store.keys
        self._keys = store.keys | {"reader": agent}

    async def search(self, query: str, limit: int) -> tuple[list[Entry], list[Entry]]:
        """Return the best matches, and all the entries without their bodies."""
        search = partial(self._db.all, _UNSEEN, **self._keys, wanted=terms.of_query(query))
        rows = await search()
        if unindexed := [row for row in rows if row["length"] is None]:
            await self._index(unindexed)
            rows = await search()
        matches = {row["id"]: (row["length"], row["found"]) for row in rows if row["found"] and row["length"]}
        mean_length = sum(row["length"] or 0 for row in rows) / max(len(rows), 1)
        rank = partial(ranking.bm25_scores, matches, len(rows), mean_length)
        scores = await offload.in_thread(rank) if len(matches) > _MATCHES_ON_LOOP else rank()
        best = sorted(scores, key=lambda id_: -scores[id_])[:limit]
        found = await self._read(best) if best else []
        return sorted(found, key=lambda entry: best.index(entry.id)), [read_entry(row) for row in rows]

    async def _index(self, rows: list[Row]) -> None:
        """Store the search terms of these entries, a batch at a time."""
        totals = accumulate(row["size"] for row in rows)
        for _, batch in groupby(zip(totals, rows, strict=True), lambda pair: pair[0] // _CHARS_INDEXED_AT_ONCE):
            read = await self._read([row["id"] for _, row in batch])
            await self._db.all(_SET_TERMS, **self._scopes, rows=await offload.in_thread(_with_terms, read))

    async def _read(self, ids: list[str]) -> list[Entry]:
        return [read_entry(row) for row in await self._db.all(_WITH_IDS, **self._keys, ids=ids)]


def _with_terms(batch: list[Entry]) -> list[Json]:
    return [{"id": e.id, "updated_at": e.updated_at, "terms": terms.of_text(f"{e.path} {e.body}")} for e in batch]
