"""The service works behind PgBouncer in transaction mode."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import literal_column, select

from everloop.domain.errors import DatabaseUnavailable
from everloop.store.database import Database
from everloop.store.query import Query
from tests.inbox.feeds import Feed, listed
from tests.proxies.servers import pgbouncer
from tests.support.client import ok, replies, take_until
from tests.support.model import calls, script, unique, words
from tests.support.waiting import until

pytestmark = pytest.mark.slow


def test_with_both_settings_processes_migrate_converse_and_relay_live_text(launch, postgres, model):
    direct, gate, act = postgres.new_database(), unique(), model.endpoint()
    with pgbouncer(direct) as url:
        settings = {"database_url": url, "database_pooled": True, "database_listen_url": direct, "lease_seconds": 60}
        front, worker = launch("serve", "--no-worker", wait=False, **settings), launch("worker", **settings)
        feed = Feed(api := front.ready().api)

        def converse(_):
            session = feed.session(act.tool(approval=True))
            (pending,) = session.send(script(calls("act"), {"text": "Done."}))["pending"]
            assert session.approve(pending)["output_text"] == "Done."
            ok(session.post("/timers", input="tick", delay_seconds=0.1), 201)
            assert session.woken()["status"] == "completed" and session.get("/search", q="tick")["data"]

        with ThreadPoolExecutor(12) as pool:
            list(pool.map(converse, range(12)))
        assert len(act.calls()) == 12
        assert [each["unread"] for each in listed(feed.events()).values()] == [2] * 12
        with api.session().streaming(script({"words": 6, "hold": [gate, 3]})) as stream:
            heard = take_until(stream, "text.delta")
            model.release(gate)
            assert replies([*heard, *stream]) == [words(6)]
        for output in (front.output, worker.output):
            assert "[warning" not in output and "[error" not in output


def test_with_nowhere_to_listen_it_says_so_and_replies_still_cross(launch, database):
    with pgbouncer(database) as url:
        settings = {"database_url": url, "database_pooled": True, "lease_seconds": 60}
        front, _ = launch("serve", "--no-worker", **settings), launch("worker", **settings)
        with front.api.session().streaming(script({"words": 6})) as stream:
            assert replies(stream) == [words(6)]
        until(lambda: "EVERLOOP_DATABASE_LISTEN_URL" in front.output)


def test_without_the_setting_the_error_names_it(database):
    query = Query(select(literal_column("1")))

    async def use(url):
        async with Database(url, pool_size=2, lease_seconds=60) as db:
            # The second server connection that is met has not prepared the statement.
            async with db.transaction(), db.transaction():
                pass
            for _ in range(10):
                await db.all(query)

    with pgbouncer(database) as url, pytest.raises(DatabaseUnavailable, match="EVERLOOP_DATABASE_POOLED=true"):
        asyncio.run(use(url))


def test_a_listen_url_that_leads_nowhere_stops_the_start(launch, tmp_path):
    service = launch(wait=False, database_listen_url=f"postgres://me:hush@/none?host={tmp_path}")
    assert service.process.wait(60) != 0
    assert "EVERLOOP_DATABASE_LISTEN_URL" in service.output and "hush" not in service.output
