"""What Postgres reads does not grow with the number of silent sends."""

import asyncio

import pytest
from sqlalchemy import text

from everloop.bus.local import Bus
from everloop.context.projection import Projector
from everloop.domain.context import Plan
from everloop.domain.event import Cursor, Event
from everloop.domain.page import Paging
from everloop.services.streams import SessionStream
from everloop.store import messages, search, sends, sessions, windows
from everloop.store.database import Database
from everloop.store.query import Query
from tests.features.silence.wake_ups import tell
from tests.support.client import ok
from tests.support.postgres import sql

SILENT_IN_A_ROW = 2000
ROWS_READ = Query(
    text(
        "SELECT sum(pg_stat_get_xact_tuples_returned(oid))::integer FROM pg_class "
        "WHERE relnamespace = 'everloop'::regnamespace AND relname ~ '^(sends|messages|events)'"
    )
)


def with_long_silences(archive):
    """Repeat an export's two sends as: spoken, many silent ones, spoken, many silent ones."""
    (spoken, silent), copies, seq = archive["sends"], [], 0
    for index, send in enumerate([spoken, *[silent] * SILENT_IN_A_ROW] * 2, 1):
        log = []
        for message in send["messages"]:
            calls = [call | {"id": f"call_{index}"} for call in message["tool_calls"] or ()] or None
            answers = message["tool_call_id"] and f"call_{index}"
            log.append(message | {"seq": (seq := seq + 1), "tool_calls": calls, "tool_call_id": answers})
        copies.append(send | {"index": index, "messages": log})
    return archive | {"sends": copies, "rounds": []}


async def replay(db, session):
    stream = SessionStream(db, Bus(), session, Cursor()).replaying()
    return [item async for batch in stream.batches(follow=False) for _, item in batch if isinstance(item, Event)]


async def window(db, session, projected):
    plan = Plan(session.last_seq, projected=projected)
    loaded = (await windows.load(db, session.id, session.last_send + 1, plan, Projector())).window
    return loaded.messages + loaded.projections


async def page(read):
    return (await read).data


async def hits(db, session):
    return [hit async for hit in search.search(db, [session], "walrus", 10) if "walrus" in hit.message.text]


READS = {
    "window": (lambda db, s: window(db, s, 0), 4),
    "projections": (lambda db, s: window(db, s, s.last_seq), 2),
    "messages": (lambda db, s: page(messages.page(db, s.id, range(s.last_seq + 1), Paging())), 4),
    "newest messages": (
        lambda db, s: page(messages.page(db, s.id, range(s.last_seq + 1), Paging(order="desc"))),
        4,
    ),
    "sends": (lambda db, s: page(sends.session_page(db, s.id, False, False, Paging())), 2),
    "last send": (lambda db, s: sends.last_of(db, [s.id], with_quiet=False), 1),
    "events": (replay, 8),
    "search": (hits, 2),
}


@pytest.mark.slow
def test_prompts_pages_and_replays_do_not_read_the_rows_of_silent_sends(launch, database):
    api = launch().api
    session = api.session()
    session.add_history({"role": "user", "content": "A walrus."}, {"role": "assistant", "content": "So it is."})
    tell(session)
    copy = ok(api.post("/sessions/import", json=with_long_silences(session.get("/export"))), 201)
    sql(database, "ANALYZE")

    async def rows_read():
        counts = {}
        async with Database(database, 1, 60) as db, db.transaction() as tx:
            stored = await sessions.find(tx, "default", copy["id"])
            for name, (read, expected) in READS.items():
                before = (await tx.first(ROWS_READ))[0]
                assert len(await read(tx, stored)) == expected, name
                counts[name] = (await tx.first(ROWS_READ))[0] - before
        return counts

    counts = asyncio.run(rows_read())
    # A replay reads a page of events before it meets each run, whatever the run's length.
    assert all(0 < count < SILENT_IN_A_ROW for count in counts.values()), str(counts)
