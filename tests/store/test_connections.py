"""The connection pool: its size, and what it does with connections that fail or are idle."""

import asyncio

import asyncpg
import pytest
from sqlalchemy import func, literal_column, select

from everloop.domain.errors import DatabaseUnavailable
from everloop.store.database import Database
from everloop.store.query import Query

PID = Query(select(func.pg_backend_pid()))
SLEEP = Query(select(func.pg_sleep(literal_column("600"))))
FAULT = Query(select(literal_column("1 / 0")))
OTHERS = "FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'everloop'"


@pytest.fixture
def with_pool(database):
    """Runs `scenario(db, ask)`, where `ask` gives one value through a connection outside the pool."""

    async def run(scenario, size):
        outside = await asyncpg.connect(database)
        async with asyncio.timeout(60), Database(database, size, lease_seconds=60) as db:
            await scenario(db, outside.fetchval)
        await outside.close()

    return lambda scenario, size=1: asyncio.run(run(scenario, size))


async def pid(db):
    return (await db.first(PID))[0]


async def until_count(ask, count, condition="true"):
    while await ask(f"SELECT count(*) {OTHERS} AND {condition}") != count:  # noqa: ASYNC110
        await asyncio.sleep(0.01)


async def alone(db, query):
    await db.all(query)


async def in_transaction(db, query):
    async with db.transaction() as tx:
        await tx.all(query)


@pytest.mark.slow
def test_any_number_of_queries_share_the_connections_that_one_party_may_hold(with_pool):
    async def scenario(db, ask):
        assert len(set(await asyncio.gather(*(pid(db) for _ in range(50))))) == 9

    with_pool(scenario, size=10)


@pytest.mark.slow
@pytest.mark.parametrize("run", [alone, in_transaction])
def test_a_connection_is_clean_after_a_failed_or_cancelled_statement(with_pool, run):
    async def scenario(db, ask):
        first = await pid(db)
        with pytest.raises(asyncpg.DivisionByZeroError):
            await run(db, FAULT)
        sleeper, waiter = (asyncio.create_task(run(db, SLEEP)) for _ in range(2))
        await until_count(ask, 1, "wait_event = 'PgSleep'")
        waiter.cancel()
        sleeper.cancel()
        await asyncio.wait([sleeper, waiter])
        assert await ask(f"SELECT state {OTHERS}") == "idle" and await pid(db) == first

    with_pool(scenario)


@pytest.mark.slow
@pytest.mark.parametrize("run", [alone, in_transaction])
def test_a_connection_that_is_cut_or_cancelled_twice_is_replaced(with_pool, run):
    async def cancel_twice(task):
        task.cancel()
        await asyncio.sleep(0)
        task.cancel()

    async def scenario(db, ask):
        for end, error in (
            (lambda _: ask(f"SELECT pg_terminate_backend(pid) {OTHERS}"), DatabaseUnavailable),
            (cancel_twice, asyncio.CancelledError),
        ):
            first, sleeper = await pid(db), asyncio.create_task(run(db, SLEEP))
            await until_count(ask, 1, "wait_event = 'PgSleep'")
            await end(sleeper)
            with pytest.raises(error):
                await sleeper
            assert await pid(db) != first

    with_pool(scenario)


def test_idle_connections_are_closed(with_pool, monkeypatch):
    async def scenario(db, ask):
        used = set(await asyncio.gather(*(pid(db) for _ in range(3))))
        await until_count(ask, 0)
        assert await pid(db) not in used

    monkeypatch.setattr("everloop.store.pool.IDLE_SECONDS", 0.05)
    with_pool(scenario, size=3)
