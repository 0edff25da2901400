"""One stream for all of a user's sessions."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.inbox.feeds import Feed, listed, mark, stored, wake
from tests.support.client import Session, kinds, ok, problem, take_until
from tests.support.model import calls, script, unique
from tests.support.postgres import Connection, sql
from tests.support.waiting import until

ADD = {"type": "python", "name": "add"}
AN_ENTRY = """
INSERT INTO everloop.feed_entries (tenant_id, user_id, after_event, last_event, change, public_session_id)
VALUES ('default', $1, 0, 0, 'deleted', $2)
"""


@pytest.fixture
def feed(api):
    return Feed(api)


def test_a_page_keeps_its_list_and_its_conversations_live_with_one_stream(feed):
    old, gone = feed.session(ADD), feed.session()
    old.send("Before the page opened.")
    page = ok(feed.api.get("/sessions", params={"user": feed.user}))
    new = feed.session()
    with feed.listening(after=page["event_cursor"]) as stream:
        new.send(script({"text": "Hello."}))
        old.send(script(calls("add", a=1, b=2), {"text": "Three."}))
        ok(feed.api.patch(new.path, json={"title": "Greetings"}))
        mark(old, 1)
        ok(feed.api.delete(gone.path), 204)
        events = take_until(stream, "session.deleted")

    shown = listed(events, page["data"])
    assert shown.keys() == {old.id, new.id} and events[0].type == "session.created"
    for session in (old, new):
        assert shown[session.id].items() <= session.get().items()
    assert (shown[old.id]["unread"], shown[new.id]["title"]) == (1, "Greetings")
    assert stored(events, new) == stored(new.events(), new)
    assert stored(events, old) == stored(old.events("/sends/2/events"), old)


def test_a_stream_rejoins_after_any_of_its_events(feed):
    for session in (feed.session(), feed.session()):
        session.send("Hello.")
    events = feed.events()
    assert len({frame.id for frame in events}) == len(events) > 10
    for n, frame in enumerate(events):
        assert feed.events(frame.id) == events[n + 1 :]
    assert feed.events("now") == feed.events(feed.cursor()) == []


def test_a_transaction_that_began_first_and_commits_last_is_not_skipped_and_blocks_nobody(service, feed):
    session = feed.session()
    with Connection(service.settings["database_url"]) as run:
        run("BEGIN")
        run(AN_ENTRY, feed.user, "slow")
        session.send("This overtakes it.")
        before = feed.events()
        run("COMMIT")
    assert "send.completed" in kinds(before)
    assert [frame.data for frame in feed.events(before[-1].id)] == [{"type": "session.deleted", "session_id": "slow"}]


def test_a_wake_up_is_held_back_until_it_speaks_and_a_silent_one_for_good(feed, model):
    look = model.endpoint("look", hold=1)
    session = feed.session(look.tool(read_only=True))
    cursor = feed.cursor()
    assert wake(session, script(calls("pass_turn")))["silent"]
    ok(session.post("/timers", input=script(calls("look"), {"text": "It rains."}), delay_seconds=0.01), 201)
    look.wait_for_call()
    assert feed.events(cursor) == []

    session.start("Meanwhile.")
    look.release()
    session.wait(3)
    events = feed.events(cursor)
    assert events[0].type == "send.queued"
    for index in (2, 3):
        own = [data for data in stored(events, session) if data["send_index"] == index]
        assert own == stored(session.events(f"/sends/{index}/events"), session)
    assert {data["send_index"] for data in stored(events, session)} == {2, 3}
    assert listed(events)[session.id].items() >= {"unread": 2, "status": "idle"}.items()


@pytest.mark.slow
def test_a_session_that_a_timer_opens_is_listed_only_if_it_speaks(feed):
    owner = feed.session()
    cursor = feed.cursor()
    for step in (calls("pass_turn"), {"text": "Your brief."}):
        ok(owner.post("/timers", input=script(step), delay_seconds=0.01, new_session=True), 201)
    until(lambda: [each["status"] for each in feed.api.all("/sessions", opened_by=owner.id)] == ["idle", "idle"])
    [shown] = listed(events := feed.events(cursor)).values()
    assert (shown["preview"], shown["unread"]) == ("Your brief.", 1)
    assert {frame.data["session_id"] for frame in events} == {shown["id"]}
    changes = [kind for kind in kinds(events) if kind.startswith("session.")]
    assert changes[0] == "session.created" and "session.created" not in changes[1:]


def test_children_and_temporary_sessions_are_left_out(feed):
    session = feed.session({"type": "builtin", "name": "subagents"})
    session.send(script(calls("spawn_agent", task="Look into it."), {"text": "Done."}))
    body = {"model": "default", "input": "Hello.", "store": False, "user": feed.user}
    ok(feed.api.post("/responses", json=body))
    events = feed.events()
    assert "child.ended" in kinds(events) and {frame.data["session_id"] for frame in events} == {session.id}


def test_a_copy_is_listed_but_its_history_is_no_news(feed):
    (original := feed.session()).send(script({"text": "Hello."}))
    cursor = feed.cursor()
    fork = Session(feed.api, ok(original.post("/fork"), 201)["id"])
    events = feed.events(cursor)
    assert kinds(events) == ["session.created", "session.updated"]
    assert listed(events)[fork.id].items() <= fork.get().items()


@pytest.mark.parametrize("user", ["a/b", "a/events", "é ?#%2F", "https://login.example/|7"])
def test_a_users_id_may_hold_anything(api, user):
    feed = Feed(api, f"{unique()}{user}")
    session = feed.session()
    assert list(listed(feed.events())) == [session.id]


def test_a_cursor_that_is_not_this_users_or_has_expired_is_refused(feed):
    (session := feed.session()).send("Hello.")
    tag, position, _ = feed.cursor().split("-")
    others = [Feed(feed.api).cursor(), session.events()[0].id, "7", f"{tag}-{int(position) * 2}-0"]
    for cursor in others:
        assert (
            "not a cursor"
            in problem(feed.api.get(feed.path, params={"after": cursor}), 400, "invalid_cursor")["detail"]
        )
    old = f"{tag}-{int(position) - 31 * 86400 * 10**6}-0"
    assert "30 days" in problem(feed.api.get(feed.path, params={"after": old}), 400, "invalid_cursor")["detail"]
    assert ok(feed.api.get("/sessions", params={"limit": 1}))["event_cursor"] is None


@pytest.mark.slow
def test_a_large_event_and_a_long_backlog_arrive_whole(feed):
    session = feed.session()
    session.send(script({"text": "x" * 300_000}))
    for _ in range(60):
        session.send("Hello.")
    assert stored(feed.events(), session) == stored(session.events(), session)


@pytest.mark.slow
def test_an_entry_that_no_process_announced_still_arrives(service, feed):
    with feed.listening() as stream:
        feed.session()
        next(stream)
        sql(service.settings["database_url"], AN_ENTRY, feed.user, "unannounced")
        assert next(stream).data["session_id"] == "unannounced"


@pytest.mark.slow
def test_nothing_is_skipped_or_repeated_while_two_processes_commit_at_once_and_the_readers_is_killed(launch):
    one, other, reader = launch(), launch(), launch("serve", "--no-worker")
    feed = Feed(one.api)
    sessions = [feed.session(ADD).through(service) for service in (one, other) * 4]

    def talk(session):
        for n in range(4):
            session.send(script(calls("add", a=n, b=1), {"text": "Done."}))

    with ThreadPoolExecutor(len(sessions)) as pool:
        with Feed(reader.api, feed.user).listening() as stream:
            talks = [pool.submit(talk, session) for session in sessions]
            seen = take_until(stream, "send.completed")
            reader.kill()
        while kinds(seen).count("send.completed") < 4 * len(sessions):
            with Feed((one, other)[len(seen) % 2].api, feed.user).listening(seen[-1].id) as stream:
                seen += take_until(stream, "send.completed")
        for each in talks:
            each.result()
    seen += feed.events(seen[-1].id)
    assert seen == feed.events()
    for session in sessions:
        assert stored(seen, session) == stored(session.events(), session)


@pytest.mark.slow
def test_old_entries_and_idle_feeds_are_deleted(launch, database):
    idle, active = Feed((first := launch()).api), Feed(first.api)
    for feed in (idle, active):
        feed.session()
    month = 32 * 86400 * 10**6
    sql(database, "UPDATE everloop.feed_entries SET position = position - $1", month)
    sql(database, "UPDATE everloop.feeds SET last_position = last_position - $1", month)
    recent = active.session()
    launch()
    until(lambda: len(sql(database, "SELECT 1 FROM everloop.feeds")) == 1)
    assert [row[0] for row in sql(database, "SELECT user_id FROM everloop.feed_entries")] == [active.user]
    assert list(listed(active.events())) == [recent.id] and idle.events(idle.cursor()) == []
