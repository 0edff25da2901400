"""Tests that every kind of link between processes must pass."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager
from types import SimpleNamespace

import pytest

from everloop import engines
from everloop.bus.relay import RelayedBus
from everloop.settings import Settings
from everloop.store.database import Database
from tests.support.client import replies, take_until
from tests.support.model import script, unique, words
from tests.support.postgres import sql
from tests.support.waiting import until

pytestmark = pytest.mark.slow

OURS = "FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'everloop'"


class Medium:
    def __init__(self, database, valkey):
        self.database, self.valkey = database, valkey
        self.settings = valkey.settings if valkey else {}

    def cut_connections(self):
        if self.valkey:
            self.valkey.crash_and_restart()
        else:
            sql(self.database, f"SELECT pg_terminate_backend(pid, 5000) {OURS}")

    @asynccontextmanager
    async def link(self):
        async with AsyncExitStack() as stack:
            db = await stack.enter_async_context(Database(self.database, 2, 15))
            yield await engines.create_channel(Settings(**self.settings), db, stack)

    @asynccontextmanager
    async def listener(self):
        """Open a link with a queue of the messages that it receives. The queue gets None whenever the link connects."""
        heard = asyncio.Queue()
        async with self.link() as link, running(link.listen(heard.put_nowait, lambda: heard.put_nowait(None))):
            assert await heard.get() is None
            yield link, heard


@asynccontextmanager
async def running(work):
    task = asyncio.create_task(work)
    try:
        async with asyncio.timeout(60):
            yield
    finally:
        assert task.cancel(), task.result()
        await asyncio.wait([task])


@pytest.fixture(params=["postgres", "valkey"])
def medium(request, database):
    return Medium(database, request.getfixturevalue("valkey") if request.param == "valkey" else None)


def test_every_listener_hears_a_senders_payloads_whole_and_in_order(medium):
    async def scenario():
        async with medium.listener() as (link, own), medium.listener() as (_, other):
            payloads = [*map(str, range(200)), "🙂" * (link.max_bytes // 4), "\"\\'\r\n"]
            assert await link.send(payloads[:100]) and await link.send(payloads[100:])
            for heard in (own, other):
                assert [await heard.get() for _ in payloads] == payloads

    asyncio.run(scenario())


def test_a_link_whose_connections_are_cut_says_when_it_hears_again(medium):
    async def scenario():
        async with medium.listener() as (link, heard):
            assert await link.send(["before"]) and await heard.get() == "before"
            await asyncio.to_thread(medium.cut_connections)
            assert await heard.get() is None
            assert await link.send(["after"]) and await heard.get() == "after"

    asyncio.run(scenario())


def test_a_bus_ignores_what_is_no_note_and_greets_until_a_greeting_goes_out(medium):
    async def scenario():
        async with medium.listener() as (stranger, heard), medium.link() as link:
            send, outage = link.send, [False]
            link.send = lambda payloads: asyncio.sleep(0, outage.pop()) if outage else send(payloads)
            async with running((bus := RelayedBus(link)).run()):
                assert "hello" in await heard.get()
                await stranger.send(["not JSON", "7", "[]", '["other", ["work"]]'])
                await bus.work_available.wait()

    asyncio.run(scenario())


def test_live_text_reaches_another_process_exactly_through_a_cut(medium, launch, model):
    front, _ = (
        each.ready()
        for each in [launch(*role, wait=False, **medium.settings) for role in (["serve", "--no-worker"], ["worker"])]
    )
    session, gate, long_text = front.api.session(), unique(), '"\x01é🙂 ' * 4000
    with session.streaming(script({"text": long_text, "hold": [gate, 3001]})) as stream:
        heard = take_until(stream, "text.delta")
        session.start(script({"words": 9, "hold": ["never", 4]}), on_busy="steer")
        with session.listening("/sends/1/events") as joined:
            assert long_text.startswith(replies(take_until(joined, "text.delta"))[0])
        model.release(gate)
        heard += take_until(stream, "message.created") + take_until(stream, "text.delta")
    medium.cut_connections()
    with session.listening("/sends/1/events") as stream:
        late = take_until(stream, "message.created") + take_until(stream, "message.created")
        late += take_until(stream, "text.delta")
        session.abort()
        late += stream
    assert replies(late) == session.texts("assistant") == [long_text, words(3)]
    assert replies(heard + session.events(after=heard[-1].id)) == [long_text, words(3)]


def test_with_valkey_down_or_frozen_sends_still_complete_and_live_text_returns_with_it(valkey, launch, model, database):
    valkey.kill()
    roles = (["serve", "--no-worker"], ["worker"])
    front, worker = (each.ready() for each in [launch(*role, wait=False, **valkey.settings) for role in roles])
    session = front.api.session()
    with session.streaming(script({"words": 5})) as stream:
        assert replies(stream) == [words(5)]
    until(lambda: "waiting for Valkey" in worker.output)

    valkey.start()
    with session.streaming(script({"words": 5, "hold": [gate := unique(), 3]})) as stream:
        heard = take_until(stream, "text.delta")
        valkey.freeze()
        model.release(gate)
        assert replies([*heard, *stream]) == [words(5)]
    assert worker.stop() == 0 and "Traceback" not in worker.output + front.output
    assert not sql(database, f"SELECT 1 {OURS} AND (query LIKE '%pg_notify%' OR query = 'SELECT 1')")


def test_two_services_on_one_valkey_never_hear_each_other(postgres, database, valkey):
    ours, theirs = Medium(database, valkey), Medium(postgres.new_database(), valkey)

    async def scenario():
        async with ours.listener() as (our_link, heard), theirs.link() as their_link:
            assert await their_link.send(["theirs"]) and await our_link.send(["ours"])
            assert await heard.get() == "ours"

    asyncio.run(scenario())


def test_a_feeds_subscriber_is_woken_by_another_process(medium):
    async def scenario():
        async with medium.link() as one, medium.link() as other:
            writer, reader = RelayedBus(one), RelayedBus(other)
            ann, bob = (reader.feeds.open("default", user) for user in ("ann", "bob"))
            async with running(writer.run()), running(reader.run()):
                await asyncio.to_thread(until, lambda: not (writer.is_alone or reader.is_alone))
                writer.announce_feed(SimpleNamespace(tenant_id="default", user_id="ann", is_conversation=True))
                await ann.woken.wait()
                assert not bob.woken.is_set()

    asyncio.run(scenario())
