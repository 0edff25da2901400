"""Who may follow a user, and what they are sent."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.features.access.people import Tenant
from tests.inbox.feeds import Feed, listed, mark, stored
from tests.support.client import Api, Session, kinds, ok, problem
from tests.support.model import calls, script, unique
from tests.support.waiting import until


def test_a_user_gets_what_their_sessions_streams_show_and_only_what_their_token_admits(guarded, tenant, model):
    tenant.agent(model.endpoint(reply="Secret").tool())
    tenant.agent(name="billing")
    operator, ann = Feed(tenant.api, "ann"), Feed(tenant.user(), "ann")
    own, second, other_agents = (
        operator.session(session={"agent": name}) for name in ("support", "support", "billing")
    )
    own.send(script(calls("act"), {"text": "Done."}), metadata={"a": "Secret"})
    other_agents.send("Secret")
    Feed(tenant.api, "bob").session(session={"agent": "support"}).send("Secret")
    ok(tenant.api.delete(other_agents.path), 204)

    events = ann.events()
    assert "Secret" not in str(events) and "Secret" in str(operator.events())
    assert {frame.data["session_id"] for frame in events} == {own.id, second.id}
    assert stored(events, own) == stored(Session(ann.api, own.id).events(), own)
    narrow = Feed(tenant.user(session_id=second.id), "ann")
    assert {frame.data["session_id"] for frame in narrow.events()} == {second.id}
    problem(ann.api.get("/users/bob/events"), 403, "operators_only")
    assert Feed(Tenant(guarded).api, "ann").events() == []

    cursor = ok(ann.api.get("/sessions"))["event_cursor"]
    assert mark(Session(ann.api, own.id), 1)["unread"] == 0
    ok(tenant.api.patch(second.path, json={"agent": "billing"}))
    assert kinds(ann.events(cursor)) == ["session.updated", "session.deleted"]
    assert list(listed(ann.events())) == [own.id]


def test_a_read_only_token_follows_from_a_url_and_counts_toward_the_limit(guarded, tenant):
    tenant.set(limits={"streams_per_user": 1})
    tenant.agent()
    Feed(tenant.api, "ann").session(session={"agent": "support"})
    page = Feed(Api(guarded.url), "ann")
    with page.listening(token=tenant.token(read_only=True)) as stream:
        assert next(stream).type == "session.created"
        problem(tenant.user().get(page.path), 429, "too_many_streams")


@pytest.mark.slow
def test_an_idle_stream_ends_when_its_token_expires(tenant):
    tenant.agent()
    with Feed(tenant.user(ttl_seconds=5), "ann").listening() as stream:
        assert list(stream) == []


def test_a_list_that_is_read_during_a_quiet_wake_up_does_not_show_it_running(tenant, model):
    tenant.agent((look := model.endpoint("look", hold=1)).tool(read_only=True))
    session = Feed(tenant.api, "ann").session(session={"agent": "support"})
    session.start(script(calls("look"), calls("pass_turn")), source="event")
    look.wait_for_call()
    session.start(script(calls("pass_turn")), source="event")

    def shown(api):
        found = {status: api.all("/sessions", status=status) for status in ("idle", "running", "waiting")}
        return [(status, each["status"], each["queued"]) for status in found for each in found[status]]

    assert (shown(tenant.api), shown(ann := tenant.user())) == ([("running", "running", 1)], [("idle", "idle", 0)])
    session.start("Hello.")
    assert shown(ann) == [("running", "running", 1)]
    look.release()


@pytest.mark.slow
def test_a_list_and_a_stream_agree_on_the_sessions_that_a_timer_opened(tenant, model):
    tenant.agent(model.endpoint("pay").tool(approval=True), model.endpoint("book").tool(approval={"by": "user"}))
    owner, ann = Feed(tenant.api, "ann").session(session={"agent": "support"}), Feed(tenant.user(), "ann")
    for name in ("pay", "book"):
        steps = script(calls(name), calls("pass_turn"))
        ok(owner.post("/timers", input=steps, delay_seconds=0.01, new_session=True), 201)
    until(lambda: len(tenant.api.all("/sessions", status="waiting")) == 2)
    runs = {each["pending"][0]["name"]: each for each in tenant.api.all("/sessions", status="waiting")}

    def assert_both_have_only_the_users_request():
        in_list = {each["id"] for each in ann.api.all("/sessions")}
        assert in_list == listed(ann.events()).keys() == {owner.id, runs["book"]["id"]}

    assert_both_have_only_the_users_request()
    assert [each["id"] for each in ann.api.all("/sessions", status="waiting")] == [runs["book"]["id"]]
    for run in runs.values():
        Session(tenant.api, run["id"]).approve(run["pending"][0])
    assert_both_have_only_the_users_request()


@pytest.mark.slow
def test_a_stream_ends_with_its_token_while_sessions_that_it_may_not_see_are_busy(tenant):
    tenant.agent()
    hidden = Feed(tenant.api, "ann").session()
    with Feed(tenant.user(ttl_seconds=5), "ann").listening() as stream, ThreadPoolExecutor(1) as pool:
        reading = pool.submit(list, stream)
        until(lambda: ok(tenant.api.patch(hidden.path, json={"title": unique()})) and reading.done())
    assert reading.result() == []
