"""One bad item is set aside, and its job goes on with the others."""

import asyncio
import time
from types import SimpleNamespace

import pytest

from everloop.domain.errors import DatabaseUnavailable
from everloop.domain.page import Paging
from everloop.domain.set_aside import Item
from everloop.loop.committer import NoSession
from everloop.observe.masking import Masker
from everloop.observe.metrics import Metrics
from everloop.services.set_aside import SetAsideService
from everloop.store.database import Database
from tests.features.access.people import ADMIN_KEY, Tenant
from tests.features.webhooks.test_webhooks import Hook
from tests.observe.readings import Scrape
from tests.observe.receiver import Receiver
from tests.support.client import ok, problem
from tests.support.model import calls, script
from tests.support.postgres import Connection, sql
from tests.support.waiting import until

pytestmark = pytest.mark.slow

SUBAGENTS = {"type": "builtin", "name": "subagents"}
UNREADABLE = """UPDATE everloop.sessions SET horizon = '"broken"' WHERE public_id = ANY($1)"""
READABLE = "UPDATE everloop.sessions SET horizon = '{}' WHERE public_id = ANY($1)"


def set_aside(api, count=1, **params):
    return until(lambda: len(found := api.all("/set-aside", limit=1000, **params)) == count and found)


def arm(session, **timer):
    return ok(session.post("/timers", **{"input": "Tick.", "delay_seconds": 9000} | timer), 201)["id"]


def make_due(database):
    sql(database, "UPDATE everloop.timers SET next_at = created_at")


def test_a_hundred_signals_that_cannot_be_delivered_stop_no_sub_agent_and_log_little(launch, database):
    service = launch()
    api, targets = service.api, [service.api.session() for _ in range(100)]
    sql(
        database,
        "INSERT INTO everloop.signals (target, tenant_id, report) SELECT id, tenant_id, '7' FROM everloop.sessions",
    )
    set_aside(api, 100, job="signals")
    service.crash_and_restart()
    assert api.session(SUBAGENTS).send(script(calls("spawn_agent", task="Hi")))["status"] == "completed"
    until(lambda: min(item["failures"] for item in set_aside(api, 100)) > 1)
    scrape = Scrape(service)
    assert scrape("set_aside_items") == 100 and scrape("item_failures_total", job_name="signals") > 0
    assert service.output.count("an item was set aside") == 2 and len(service.output) < 20_000
    assert ok(api.get(f"{service.url}/readyz")) == {"status": "ok"}

    ok(api.delete(targets[0].path), 204)
    assert targets[0].id not in {item["session_id"] for item in set_aside(api, 99)}


def test_a_timer_whose_agent_cannot_be_read_delays_no_other_and_fires_once_it_is_mended(launch, database):
    front = launch("serve", "--no-worker", api_key=ADMIN_KEY)
    tenant, api = Tenant(front), front.api
    bad, good = tenant.api.session(instructions="Doomed."), tenant.api.session()
    timer, _ = arm(bad), arm(good)
    [(agent, spec)] = sql(
        database, "SELECT agent_id, spec FROM everloop.agent_versions WHERE spec::text LIKE '%Doomed%'"
    )
    store = "UPDATE everloop.agent_versions SET spec = $2 WHERE agent_id = $1"
    sql(database, store, agent, '{"tools": 7}')
    make_due(database)
    launch("worker")
    assert good.woken(1)["status"] == "completed"
    [item] = set_aside(api, tenant=tenant.id)
    assert (item["job"], item["session_id"], item["name"]) == ("timers", bad.id, timer) and "tools" in item["error"]

    sql(database, "UPDATE everloop.set_aside_items SET retry_at = now() + interval '1 hour'")
    sql(database, store, agent, spec)
    ok(api.post(f"/set-aside/{item['id']}/retry"), 202)
    assert bad.woken(1)["status"] == "completed"
    until(lambda: not api.all("/set-aside"))
    problem(api.post(f"/set-aside/{item['id']}/retry"), 404, "item_not_found")


def test_a_session_that_cannot_be_loaded_keeps_no_other_from_its_worker(launch, database):
    api = launch("serve", "--no-worker").api
    bad, good = api.session(), api.session()
    bad.start("Hello")
    good.start("Hello")
    sql(database, UNREADABLE, [bad.id])
    launch("worker", max_running_sends=1)
    assert good.wait()["status"] == "completed"
    assert set_aside(api, job="claims")[0]["session_id"] == bad.id
    sql(database, READABLE, [bad.id])
    assert bad.wait()["status"] == "completed"


def test_a_session_that_cannot_be_deleted_keeps_no_other_past_its_retention_or_its_users_erasure(launch, database):
    api = launch("serve", "--no-worker").api
    bad, old, hers = api.session(session={"user": "ann"}), api.session(), api.session(session={"user": "ann"})
    sql(database, UNREADABLE, [bad.id])
    problem(api.delete("/users/ann"), 500, "internal")
    problem(api.get(hers.path), 404, "session_not_found")

    sql(database, "UPDATE everloop.sessions SET active_at = active_at - interval '2 days'")
    launch("worker", retention_days=1)
    until(lambda: api.get(old.path).status_code == 404)
    assert set_aside(api, job="retention")[0]["session_id"] == bad.id


def test_a_delivery_that_cannot_be_built_keeps_its_retries_and_delays_no_other(launch, database):
    api = launch("serve", "--no-worker").api
    with Receiver() as target:
        hook, bad, good = Hook(api, target), api.session(), api.session()
        for session in (bad, good):
            session.start("Hello")
            session.abort(queued=True)
        sql(database, UNREADABLE, [bad.id])
        launch("worker", webhook_retry_seconds="0")
        until(lambda: set_aside(api, job="webhooks")[0]["failures"] > 1)
        assert [body["session_id"] for body in hook.heard()] == [good.id]
        sql(database, READABLE, [bad.id])
        assert [delivery["status"] for delivery in hook.settled()] == ["delivered"] * 2


def test_timers_that_wait_for_a_lock_delay_no_other_and_a_session_that_stays_locked_is_set_aside(launch, database):
    api = launch().api
    locked, hanging, good = api.session(), api.session(), api.session()
    arm(locked), arm(hanging, delay_seconds=2), arm(locked, delay_seconds=2)
    with Connection(database) as run:
        run("BEGIN")
        run("SELECT 1 FROM everloop.sessions WHERE public_id = $1 FOR UPDATE", locked.id)
        run("SELECT 1 FROM everloop.timers FOR UPDATE")
        arm(good, delay_seconds=2)
        assert good.woken(1)["status"] == "completed"
        until(
            lambda: (
                (locked.id, "Its session stays locked.")
                in [(i["session_id"], i["error"]) for i in api.all("/set-aside")]
            )
        )
    assert locked.woken(1)["status"] == hanging.woken(1)["status"] == "completed"


def test_an_item_that_hangs_is_passed_and_then_set_aside_and_errors_are_masked(postgres):
    done = []

    async def work(item):
        match item.name:
            case "hangs":
                await asyncio.Event().wait()
            case "raises":
                raise ValueError("the key is sk-abcdefghijklmnopqrstuvwxyz \x00")
            case "busy":
                raise NoSession
        done.append(item.name)

    async def scenario(url):
        async with Database(url, 2, 60) as db, asyncio.timeout(30):
            service = SetAsideService(db, Metrics().item_failures, Masker())
            worklist = service.worklist("test", timeout_seconds=2)
            await worklist.work_through([Item(0, name, name) for name in ("hangs", "raises", "fine", "busy")], work)
            assert done == ["fine"] and "0/hangs" in worklist.skip
            while "0/hangs" in worklist.skip:  # noqa: ASYNC110
                await asyncio.sleep(0.05)
            return {item.name: item.error for item in (await service.page(None, None, Paging())).data}

    errors = asyncio.run(scenario(postgres.migrated_database()))
    assert errors.keys() == {"hangs", "raises"} and errors["hangs"] == "It did not finish in 2 seconds."
    assert errors["raises"].startswith("ValueError: the key is") and "abcdef" not in errors["raises"]


@pytest.mark.slow
def test_a_pause_of_the_process_sets_no_item_aside(postgres, monkeypatch):
    monkeypatch.setattr("everloop.services.worklist._MAX_BUSY_SECONDS", 2)

    async def work(item):
        await asyncio.sleep(0)
        if item.name == "lost":
            time.sleep(3.5)  # noqa: ASYNC251
            raise DatabaseUnavailable("the server closed the connection")
        await asyncio.sleep(0.01)
        await asyncio.sleep(0.01)
        return item.name

    async def scenario(url):
        async with Database(url, 2, 60) as db:
            service = SetAsideService(db, Metrics().item_failures, Masker())
            worklist = service.worklist("test", timeout_seconds=3)
            results = await asyncio.gather(*(worklist.start(Item(0, name, name), work) for name in ("fine", "lost")))
            return results, (await service.page(None, None, Paging())).data

    assert asyncio.run(scenario(postgres.migrated_database())) == (["fine", None], [])


@pytest.mark.parametrize(("is_paused", "set_aside"), [(True, 0), (False, 1)])
def test_only_failures_that_follow_each_other_closely_add_up(postgres, monkeypatch, is_paused, set_aside):
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr("everloop.services.worklist.time", SimpleNamespace(monotonic=lambda: clock.now))

    async def work(_):
        raise DatabaseUnavailable("the server closed the connection")

    async def scenario(url):
        async with Database(url, 2, 60) as db:
            service = SetAsideService(db, Metrics().item_failures, Masker())
            worklist = service.worklist("test")
            for clock.now in (0, 30) if is_paused else range(12):
                await worklist.start(Item(0, "lost", "lost"), work)
            return (await service.page(None, None, Paging())).data

    assert len(asyncio.run(scenario(postgres.migrated_database()))) == set_aside


def test_an_item_is_not_blamed_for_the_time_that_it_waits_for_a_connection(postgres):
    async def scenario(url):
        async with Database(url, 1, 60) as db:

            async def work(item):
                async with db.transaction():
                    return item.name

            service = SetAsideService(db, Metrics().item_failures, Masker())
            async with db.transaction():
                working = service.worklist("test", timeout_seconds=1).start(Item(0, "patient", "tenant"), work)
                await asyncio.sleep(2.5)
            return await working, (await service.page(None, None, Paging())).data

    assert asyncio.run(scenario(postgres.migrated_database())) == ("patient", [])
