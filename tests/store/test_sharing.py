"""Requests that wait or are slow take no connection that other sessions, tenants, runs or leases need."""

import asyncio
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager

import httpx
import pytest
from sqlalchemy import func, select

from everloop.domain.errors import DatabaseUnavailable
from everloop.domain.party import Party, working_for
from everloop.store import lock_queues
from everloop.store.database import Database
from everloop.store.pool_shares import MAX_STALL_SECONDS, PoolShares
from everloop.store.query import Query
from tests.features.access.people import ADMIN_KEY, Tenant
from tests.support.client import ok, problem
from tests.support.model import calls, script
from tests.support.postgres import Connection, sql
from tests.support.waiting import until

BLOCKED = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
PID = Query(select(func.pg_backend_pid()))


@contextmanager
def locked(database, *sessions):
    """Hold the sessions' locks, as another replica might."""
    with Connection(database) as holder:
        holder("BEGIN")
        holder("SELECT 1 FROM everloop.sessions WHERE public_id = ANY($1) FOR NO KEY UPDATE", [s.id for s in sessions])
        yield holder


def rename(session):
    return session.api.patch(session.path, json={"title": "Renamed"})


@pytest.mark.slow
@pytest.mark.parametrize("locked_count", [1, 12])
def test_requests_for_locked_sessions_hold_up_no_other_session(launch, database, model, locked_count):
    api, pay = launch(lease_seconds=60).api, model.endpoint(reply="paid")
    stuck, free, brief = [api.session() for _ in range(locked_count)], api.session(pay.tool()), api.session()
    with ThreadPoolExecutor(40) as pool, locked(database, *stuck) as holder:
        renames = [pool.submit(rename, stuck[number % locked_count]) for number in range(36)]
        until(lambda: sql(database, BLOCKED))
        with locked(database, brief):
            waiting = pool.submit(rename, brief)
            assert free.send(script(calls("act"), {"text": "Done."}))["output_text"] == "Done."
        ok(waiting.result())
        assert len(api.all("/sessions")) == locked_count + 2
        assert len(sql(database, BLOCKED)) == min(locked_count, 2)
        holder("COMMIT")
        assert {each.result().status_code for each in renames} == {200}


@pytest.mark.slow
def test_past_a_bound_requests_for_a_locked_session_are_refused(launch, database):
    session, extra = launch().api.session(), 5
    count = lock_queues.MAX_WAITING_REQUESTS + extra
    with ThreadPoolExecutor(count) as pool, locked(database, session):
        answers = [each.result() for each in as_completed([pool.submit(rename, session) for _ in range(count)])]
    details = [problem(answer, 503, "session_locked")["detail"] for answer in answers]
    assert all("other requests are waiting" in detail for detail in details[:extra])
    assert all("10 seconds" in detail for detail in details[extra:]) and answers[0].headers["retry-after"]
    assert session.get()["title"] is None
    ok(rename(session))


@pytest.mark.slow
def test_a_lease_that_is_running_out_waits_its_turn_for_the_sessions_lock(launch, database, model):
    owner, pay = launch(), model.endpoint(hold=1, reply="paid")
    session = owner.api.session(pay.tool())
    session.start(script(calls("act")))
    pay.wait_for_call()
    with locked(database, session) as holder:
        ((due_at,),) = holder("SELECT due_at FROM everloop.sessions")
        until(lambda: sql(database, BLOCKED))
        holder("COMMIT")
        until(lambda: holder("SELECT due_at FROM everloop.sessions") != [(due_at,)])
    pay.release()
    assert session.wait()["status"] == "completed" and session.texts("tool") == ["paid"]


@pytest.mark.slow
def test_one_tenants_slow_queries_leave_room_for_others_and_for_its_own_runs(launch, database, model):
    service, pay = launch(api_key=ADMIN_KEY, outbound_allow="127.0.0.1"), model.endpoint(hold=1, reply="paid")
    greedy, other = Tenant(service), Tenant(service)
    running, sessions = greedy.api.session(pay.tool()), [greedy.api.session() for _ in range(30)]
    running.start(script(calls("act"), {"text": "Done."}))
    pay.wait_for_call()
    with ThreadPoolExecutor(30) as pool, Connection(database) as holder:
        holder("BEGIN")
        holder("LOCK everloop.hook_events")
        slow = [pool.submit(session.audit) for session in sessions]
        until(lambda: len(sql(database, BLOCKED)) >= 5)
        assert other.api.all("/sessions") == []
        other.api.session().assert_still_works()
        ok(httpx.get(f"{service.url}/readyz"))
        due = "SELECT max(due_at) FROM everloop.sessions"
        before = sql(database, due)
        until(lambda: sql(database, due) > before)
        pay.release()
        until(lambda: sql(database, "SELECT count(*) FROM everloop.sends WHERE status = 'completed'") == [(2,)])
        holder("COMMIT")
        assert [each.result() for each in slow] == [[]] * 30
    assert running.texts("tool") == ["paid"]


def test_leases_have_a_connection_when_the_pool_has_none_and_a_holder_gets_a_second(database):
    async def hold(db, tenant_id, begun, end):
        with working_for(Party(tenant_id)):
            async with db.transaction():
                await begun.wait()
                await end.wait()

    async def scenario():
        async with asyncio.timeout(30), Database(database, 2, 60) as db:
            async with db.transaction() as tx:
                assert await db.all(PID) != await tx.all(PID)
            begun, end = asyncio.Barrier(3), asyncio.Event()
            holders = asyncio.gather(*(hold(db, tenant_id, begun, end) for tenant_id in "ab"))
            await begun.wait()
            assert await db.for_leases.all(PID)
            end.set()
            await holders

    asyncio.run(scenario())


async def crowd(shares, party, count=20):
    """Have a party ask for many connections, and return its tasks once those that can be served are."""
    tasks = [asyncio.create_task(shares.acquire(party, is_second=False)) for _ in range(count)]
    await asyncio.sleep(0)
    return tasks


def served(tasks):
    return sum(task.done() for task in tasks)


def test_requests_of_any_number_of_tenants_leave_room_for_runs_and_jobs():
    async def scenario():
        shares = PoolShares(10)
        await shares.acquire(Party("earlier"), is_second=False)
        shares.release(Party("earlier"))
        requests = [await crowd(shares, Party(tenant_id, is_request=True)) for tenant_id in "abcde"]
        assert list(map(served, requests)) == [5, 2, 1, 0, 0]
        assert [served(await crowd(shares, party)) for party in (Party("a"), Party())] == [1, 1]
        for _ in range(2):
            shares.release(Party("a", is_request=True))
        await asyncio.sleep(0)
        assert list(map(served, requests)) == [5, 2, 1, 1, 1]

    asyncio.run(scenario())


def test_a_lone_tenant_gets_most_of_the_pool_and_a_newcomer_still_gets_in():
    async def scenario():
        shares, parties = PoolShares(10), (Party("a", is_request=True), Party("a"), Party("b", is_request=True))
        assert [served(await crowd(shares, party)) for party in parties] == [7, 2, 1]

    asyncio.run(scenario())


def test_a_waiter_that_gives_up_loses_no_connection(monkeypatch):
    async def scenario():
        shares, party = PoolShares(2), Party("a", is_request=True)
        _, early, late = await crowd(shares, party, 3)
        early.cancel()
        shares.release(party)
        late.cancel()
        await asyncio.wait([early, late])
        await shares.acquire(party, is_second=False)
        with pytest.raises(DatabaseUnavailable, match="no connection came free"):
            await shares.acquire(party, is_second=False)
        shares.release(party)
        await shares.acquire(party, is_second=False)

    monkeypatch.setattr("everloop.store.pool_shares.MAX_STALL_SECONDS", 0.05)
    asyncio.run(scenario())


def test_a_burst_waits_for_as_long_as_its_queue_moves_and_is_refused_once_it_stops():
    async def scenario():
        loop, shares, party = asyncio.get_running_loop(), PoolShares(2), Party("a", is_request=True)
        seconds = loop.time()
        loop.time = lambda: seconds

        async def let_pass(more):
            nonlocal seconds
            seconds += more
            for _ in range(5):
                await asyncio.sleep(0)

        burst = await crowd(shares, party, 10)
        for _ in range(7):
            await let_pass(MAX_STALL_SECONDS - 1)
            shares.release(party)
        await let_pass(MAX_STALL_SECONDS - 1)
        assert served(burst) == 8 and not any(each.exception() for each in burst[:8])
        await let_pass(2)
        assert [type(each.exception()) for each in burst[8:]] == [DatabaseUnavailable] * 2

    asyncio.run(scenario())
