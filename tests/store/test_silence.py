"""Connections that go silent are replaced, and statements that are only slow are left alone."""

import asyncio
from contextlib import ExitStack

import asyncpg
import pytest
from sqlalchemy import Integer, Text, bindparam, func, literal_column, select

from everloop.domain.errors import DatabaseUnavailable
from everloop.store.database import Database
from everloop.store.query import Query
from everloop.store.url import split_hosts
from tests.proxies.servers import pgbouncer
from tests.support.client import ok, problem, replies, take_until
from tests.support.model import calls, script, unique, words
from tests.support.postgres import sql
from tests.support.service import everloop
from tests.support.tcp_proxy import TcpProxy
from tests.support.waiting import until

pytestmark = pytest.mark.slow

LEASE = 2
PID = Query(select(func.pg_backend_pid()))
SLEEP = Query(select(func.pg_sleep(literal_column(str(LEASE)))))
LOCK = Query(select(func.pg_advisory_xact_lock(literal_column("7"))))
UPLOAD = Query(select(func.length(bindparam("text", type_=Text))))
DOWNLOAD = Query(select(func.repeat("x", bindparam("size", type_=Integer))))


@pytest.fixture(params=["direct", "pooled", "pooled without the setting"])
def run(request, database):
    """Runs `scenario(db, network)`. Its time limit is far below the timeout of a statement."""

    async def in_time(scenario, network):
        is_pooled = request.param == "pooled"
        async with asyncio.timeout(30), Database(network.url, 10, LEASE, pooled=is_pooled) as db:
            await scenario(db, network)

    with ExitStack() as stack:
        mode = "transaction" if request.param == "pooled" else "session"
        url = database if request.param == "direct" else stack.enter_context(pgbouncer(database, mode=mode, size=10))
        yield lambda scenario: asyncio.run(in_time(scenario, stack.enter_context(TcpProxy(url))))


def test_a_read_goes_on_when_every_old_connection_is_silent(run):
    async def scenario(db, network):
        await asyncio.gather(db.for_leases.all(PID), *(db.all(PID) for _ in range(6)))
        network.silence()
        await asyncio.gather(db.for_leases.all(PID), db.all(PID))
        async with db.transaction() as tx:
            assert await tx.all(PID)

    run(scenario)


def test_one_silent_transaction_is_ended_at_both_ends_and_a_slow_statement_is_not(run):
    async def scenario(db, network):
        slow = asyncio.create_task(db.all(SLEEP))
        with pytest.raises(DatabaseUnavailable, match="silent"):
            async with db.transaction() as tx:
                await tx.all(Query(select(func.set_config("idle_in_transaction_session_timeout", "0", True))))
                await tx.all(LOCK)
                network.silence_at(b"pg_backend_pid() AS pg_backend_pid_1")
                await tx.all(PID)
        await db.all(LOCK)
        await slow

    run(scenario)


def test_an_outage_ends_although_no_new_connection_is_needed(run):
    async def scenario(db, network):
        with pytest.raises(DatabaseUnavailable, match="silent"):
            async with db.transaction() as tx:
                network.silence_at(b"pg_backend_pid() AS pg_backend_pid_1")
                await tx.all(PID)
        assert db.is_down
        await asyncio.to_thread(until, lambda: not db.is_down)

    run(scenario)


def test_a_statement_that_is_slow_or_waits_for_a_lock_or_the_network_is_left_alone(run, database):
    async def patiently(db, query, **parameters):
        # Unlike a lone read, a statement in a transaction is never tried again.
        async with db.transaction(snapshot=True) as tx:
            return (await tx.first(query, **parameters))[0]

    async def scenario(db, network):
        holder, size = await asyncpg.connect(database), 2_000_000
        await holder.execute("SELECT pg_advisory_lock(7)")
        network.pause_seconds = 0.75 * LEASE / (size / 2**14)
        waiting = asyncio.create_task(patiently(db, LOCK))
        _, length, text = await asyncio.gather(
            patiently(db, SLEEP), patiently(db, UPLOAD, text="x" * size), patiently(db, DOWNLOAD, size=size)
        )
        await holder.close()
        await waiting
        assert length == len(text) == size

    run(scenario)


def test_statements_fail_while_nothing_answers_and_work_again_afterwards(database):
    async def scenario(network):
        async with asyncio.timeout(30), Database(network.url, 10, LEASE) as db:
            with pytest.raises(DatabaseUnavailable, match="does not answer"):
                async with db.transaction() as tx:
                    network.is_black_hole = True
                    network.silence()
                    await tx.all(PID)
            # This attempt to connect hangs for good, and a later one has to overtake it.
            reading = asyncio.create_task(db.all(PID))
            await asyncio.sleep(0.1)
            network.is_black_hole = False
            assert await reading

    with TcpProxy(database) as network:
        asyncio.run(scenario(network))


def test_live_text_and_a_running_call_outlast_the_silence_of_every_connection(launch, database, model):
    with TcpProxy(database) as network:
        settings, pay, gate = {"database_url": network.url, "lease_seconds": 5}, model.endpoint(hold=1), unique()
        front, worker = launch("serve", "--no-worker", **settings), launch("worker", **settings)
        session = front.api.session(pay.tool())
        session.start(script(calls("act"), {"text": "Done."}))
        pay.wait_for_call()
        network.silence()
        pay.release()
        assert session.wait()["output_text"] == "Done." and len(pay.calls()) == 1
        with session.streaming(script({"words": 6, "hold": [gate, 3]})) as stream:
            # Only a notification can bring the text of a reply that is not yet stored.
            heard = take_until(stream, "text.delta")
            model.release(gate)
            assert replies([*heard, *stream]) == [words(6)]
        assert "went silent" in worker.output and "taking over" not in worker.output


def test_a_runs_commit_whose_answer_never_comes_is_not_made_twice(launch, database, model):
    with TcpProxy(database) as network:
        act = model.endpoint()
        session = launch(database_url=network.url, lease_seconds=5).api.session(act.tool())
        network.silence_at(b'"role":"assistant"')
        session.start(script(calls("act"), {"text": "Done."}))
        assert session.wait()["output_text"] == "Done." and network.has_met_marker
        assert [message["role"] for message in session.messages()] == ["user", "assistant", "tool", "assistant"]
        assert len(act.calls()) == 1


def test_a_requests_commit_whose_answer_never_comes_is_found_by_its_repeat(launch, database):
    with TcpProxy(database) as network:
        session = launch("serve", "--no-worker", database_url=network.url).api.session()
        network.silence_at(b"COMMIT\0")
        key, body = {"Idempotency-Key": "once"}, {"input": "Hello", "background": True}
        problem(session.post("/sends", key, **body), 503, "database_unavailable")
        until(lambda: sql(database, "SELECT 1 FROM everloop.sends"))
        assert ok(session.post("/sends", key, **body), 202)["index"] == session.get()["last_send"]["index"] == 1


def test_a_migration_whose_connection_goes_silent_fails_and_can_be_repeated(postgres):
    with TcpProxy(postgres.new_database()) as network:
        network.silence_at(b"CREATE SCHEMA")
        failed = everloop("migrate", database_url=network.url, lease_seconds=LEASE)
        assert failed.returncode != 0 and "Traceback" not in failed.stderr and network.has_met_marker
        assert everloop("migrate", database_url=network.url).returncode == 0


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("//u:p%40@a:1,[::1]:2/db?x=1", ["//u:p%40@a:1/db?x=1", "//u:p%40@[::1]:2/db?x=1"]),
        ("///db?host=a,b&port=1,2", ["///db?host=a&port=1", "///db?host=b&port=2"]),
        ("//u@/db?host=a,b&port=1", ["//u@/db?host=a&port=1", "//u@/db?host=b&port=1"]),
        ("///db?host=/run", ["///db?host=/run"]),
    ],
)
def test_each_way_to_list_hosts_is_understood(url, expected):
    assert split_hosts(f"postgresql:{url}") == [f"postgresql:{each}" for each in expected]
