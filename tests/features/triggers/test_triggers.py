"""Triggers: a signed delivery becomes one event, in the session that its payload chooses."""

import json
from base64 import b64encode

import httpx
import pytest

from everloop.domain.secrets import MASK
from tests.features.access.people import Tenant
from tests.features.access.test_nothing_left import traces
from tests.features.triggers.senders import SECRET, SIGNERS, Sender, slack_event
from tests.inbox.feeds import Feed, listed
from tests.support.client import Session, ok, problem
from tests.support.model import calls, script, unique
from tests.support.postgres import sql
from tests.support.waiting import until

OTHER_SECRET = "whsec_" + b64encode(b"another secret of the tests").decode()


def outcomes(sender):
    return [delivery["code"] or delivery["status"] for delivery in sender.deliveries()]


def test_a_delivery_becomes_an_event_in_a_new_session_and_is_answered_before_the_model(tenant, model):
    made = {"user": "{{ payload.by }}", "title": "Order {{ payload.order }}", "metadata": {"n": "{{ payload.order }}"}}
    sender = Sender(tenant, input="{{ payload.text }}", **made)
    text = script({"text": "It has shipped.", "hold": [gate := unique(), 1]})
    answer = ok(sender.post({"order": 7, "by": "ann", "text": text}, "msg_1"))
    assert answer == {"status": "accepted", "session_id": "order-7", "send_index": 1}
    model.release(gate)

    send = (session := Session(tenant.api, "order-7")).wait()
    assert (send["source"], send["metadata"]) == ("event", {"trigger": "orders", "sender_id": "msg_1"})
    expected = {"agent": "support", "user": "ann", "title": "Order 7", "metadata": {"n": "7"}}
    assert expected.items() <= session.get().items()
    assert Session(tenant.user(), "order-7").texts() == ["It has shipped."]
    assert (answer | {"sender_id": "msg_1"}).items() <= sender.deliveries()[0].items()
    assert ok(sender.post({"order": 7, "by": "ann", "text": "More."}))["send_index"] == 2


def test_a_new_session_gets_the_triggers_time_zone(tenant):
    sender = Sender(tenant, timezone="{{ payload.zone }}")
    problem(sender.post({"order": 1, "zone": "Atlantis"}), 422, "invalid_request")
    assert "timezone" in (reason := sender.deliveries()[0]["reason"]) and "Atlantis" not in reason
    # Only a session that is created needs the zone.
    for payload in ({"order": 1, "zone": "asia/tokyo"}, {"order": 1, "zone": "Atlantis"}, {"order": 2}):
        ok(sender.post(payload))
    assert sender.put(timezone="europe/oslo")["timezone"] == "Europe/Oslo"
    ok(sender.post({"order": 3}))
    zones = [Session(tenant.api, f"order-{order}").get()["timezone"] for order in (1, 2, 3)]
    assert zones == ["Asia/Tokyo", None, "Europe/Oslo"]
    refused = tenant.api.put(sender.path, json=sender.spec | {"timezone": "Atlantis"})
    assert "no IANA time zone" in problem(refused, 422, "invalid_request")["detail"]


def test_a_user_learns_of_a_triggers_session_only_once_it_has_something_for_them(tenant):
    sender, ann = Sender(tenant, user="ann", input="{{ payload.text }}"), tenant.user()
    ok(sender.post({"order": 1, "text": script(calls("pass_turn"))}))
    session = Session(tenant.api, "order-1")
    assert session.wait()["silent"]
    assert (ann.all("/sessions"), Feed(ann, "ann").events()) == ([], [])
    assert [each["opened_by"]["trigger"] for each in tenant.api.all("/sessions")] == ["orders"]

    ok(sender.post({"order": 1, "text": script({"text": "It has shipped."})}))
    session.wait(2)
    for sessions in (ann.all("/sessions"), listed(Feed(ann, "ann").events()).values()):
        assert [(each["id"], each["unread"]) for each in sessions] == [("order-1", 1)]


@pytest.mark.parametrize("scheme", SIGNERS)
def test_each_scheme_takes_a_signed_delivery_once_and_no_forged_one(tenant, scheme):
    sender, payload = Sender(tenant, scheme=scheme), {"order": 1, "id": "evt_1", "event_id": "Ev1"}
    problem(sender.post(payload, secret=OTHER_SECRET), 401, "invalid_signature")
    assert ok(sender.post(payload, "msg_1"))["status"] == "accepted"
    # GitHub does not sign its id, so a replay may bring another. The others sign each retry afresh.
    copy = (payload, "msg_2") if scheme == "github" else (payload | {"pending_webhooks": 2}, "msg_1")
    assert ok(sender.post(*copy, age=30))["status"] == "duplicate"
    assert ok(sender.post({"order": 1, "id": "evt_2", "event_id": "Ev2"}))["send_index"] == 2
    assert outcomes(sender) == ["invalid_signature", "accepted", "duplicate", "accepted"]


@pytest.mark.parametrize("scheme", ["standard", "slack", "stripe"])
def test_a_delivery_that_was_signed_at_another_time_is_refused(tenant, scheme):
    sender = Sender(tenant, scheme=scheme)
    for age in (3600, -3600):
        problem(sender.post({"order": 1}, age=age), 401, "stale_delivery")


def test_a_payload_cannot_choose_a_session_that_the_trigger_would_not_have_made(tenant, guarded):
    tenant.agent(name="other")
    tenant.api.session(session={"id": "order-bobs", "agent": "support", "user": "bob"})
    tenant.api.session(session={"id": "order-others", "agent": "other", "user": "ann"})
    tenant.api.session(session={"id": "order-anns", "agent": "support", "user": "ann"})
    (stranger := Tenant(guarded)).api.session(session={"id": "order-strangers"})
    sender = Sender(tenant, user="ann")
    for order in ("bobs", "others"):
        problem(sender.post({"order": order}), 409, "session_mismatch")
    for order in ("anns", "strangers", "../anns", "anns\x00"):
        ok(sender.post({"order": order}, headers={"Everloop-Tenant": stranger.id}))
    assert stranger.api.all("/sends") == []
    assert len({send["session_id"] for send in tenant.api.all("/sends")}) == 4


def test_the_operator_sees_why_a_delivery_was_ignored_or_refused(tenant):
    filters = {"only": {"headers.X-GitHub-Event": ["issues"]}, "ignore": {"payload.draft": ["true"]}}
    sender, issues = Sender(tenant, scheme="github", **filters), {"X-GitHub-Event": "issues"}
    assert ok(sender.post({"zen": "Hi"}, headers={"X-GitHub-Event": "ping"}))["status"] == "ignored"
    assert ok(sender.post({"order": 1, "draft": True}, headers=issues))["status"] == "ignored"
    problem(sender.post({"draft": False}, headers=issues), 422, "invalid_request")
    problem(sender.post("payload=%7B%7D", headers=issues), 400, "invalid_json")
    problem(sender.post({"order": 1, "text": "x" * 2**20}, headers=issues), 413, "body_too_large")
    causes = ["headers.X-GitHub-Event", "payload.draft", "{{ payload.order }}", "application/json", "1 MB"]
    assert all(cause in each["reason"] for cause, each in zip(causes, sender.deliveries(), strict=True))
    assert len(sender.deliveries(status="refused")) == 3 and tenant.api.all("/sessions") == []


def test_a_large_payload_is_cut_short(tenant):
    ok(Sender(tenant).post({"order": 1, "text": "word " * 100_000}))
    (session := Session(tenant.api, "order-1")).wait()
    [text] = session.texts("user")
    assert text.startswith('{"order":1') and text[32_000:] == "… (cut short)"


def test_slack_gets_its_challenge_back_and_no_bot_wakes_the_agent(tenant):
    sender = Sender(tenant, scheme="slack", session="slack-{{ payload.event.channel }}")
    check = {"type": "url_verification", "token": "t", "challenge": "echo me"}
    assert ok(sender.post(check)) == {"challenge": "echo me"}
    problem(sender.post(check, secret=OTHER_SECRET), 401, "invalid_signature")
    for event in ({"bot_id": "B1"}, {"subtype": "message_changed", "message": {"bot_id": "B1"}}):
        assert ok(sender.post(slack_event(type="message", **event)))["status"] == "ignored"
    sender.put(only={"payload.event.bot_id": ["B2"]})
    assert [ok(sender.post(slack_event(bot_id=id_)))["status"] for id_ in ("B1", "B2")] == ["ignored", "accepted"]
    (session := Session(tenant.api, "slack-C111")).wait()
    assert "token" not in json.loads(session.texts("user")[0])


@pytest.mark.parametrize("scheme", ["standard", "slack", "github"])
def test_a_delivery_that_a_limit_refused_leaves_nothing_and_can_be_sent_again(tenant, scheme):
    tenant.set(limits={"sends_per_minute": 1})
    first, second = ({"order": order, "event_id": f"Ev{order}"} for order in (1, 2))
    ok((sender := Sender(tenant, scheme=scheme)).post(first, "msg_1"))
    problem(refused := sender.post(second, "msg_2"), 429, "rate_limited")
    assert ok(sender.post(first, "msg_1"))["status"] == "duplicate"
    assert "retry-after" in refused.headers and len(tenant.api.all("/sessions")) == 1
    tenant.set(limits={"sends_per_minute": 100})
    until(lambda: sender.post(second, "msg_2").is_success)
    assert outcomes(sender)[-1] == "accepted"
    assert ok(sender.post(second, "msg_2"))["status"] == "duplicate" and len(tenant.api.all("/sends")) == 2


def test_a_delivery_that_met_a_full_queue_makes_one_event_when_it_is_repeated(tenant, model):
    sender = Sender(tenant, scheme="github", input="{{ payload.text }}")
    ok(sender.post({"order": 1, "text": script({"words": 2, "hold": [gate := unique(), 1]})}))
    (session := Session(tenant.api, "order-1")).wait(1, ("running",))
    for text in "abc":
        ok(sender.post({"order": 1, "text": text}))
    problem(sender.post(late := {"order": 1, "text": "Late."}), 429, "queue_full")
    model.release(gate)
    session.wait(4)
    assert [ok(sender.post(late))["send_index"] for _ in range(2)] == [5, None]


@pytest.mark.slow
def test_a_flood_of_forgeries_fills_no_list_and_keeps_no_delivery_out(tenant, guarded):
    sender = Sender(tenant)
    with httpx.Client(base_url=guarded.url, trust_env=False) as http:
        assert {http.post(sender.inbound, content="{}").status_code for _ in range(60)} == {401}
    ok(sender.post({"order": 1}))
    assert len(sender.deliveries(status="refused")) < 60


def test_a_secret_is_masked_and_kept_and_an_old_one_lasts_as_long_as_asked(tenant, guarded):
    sender = Sender(tenant)

    def valid():
        return [
            secret for secret in (SECRET, OTHER_SECRET) if sender.post({"order": unique()}, secret=secret).is_success
        ]

    assert sender.put()["path"] == sender.inbound and sender.put(secret=MASK)["secret"] == MASK
    assert valid() == [SECRET]
    rotation = {"secret": f" {OTHER_SECRET}\r\n", "keep_old_secret_seconds": 3600}
    assert sender.put(**rotation)["old_secret_expires_at"] == sender.put(**rotation)["old_secret_expires_at"]
    assert valid() == [SECRET, OTHER_SECRET]
    assert "whsec" not in str(tenant.api.all("/triggers")) and traces(guarded, SECRET[6:20]) == set()
    expire = "UPDATE everloop.triggers SET old_secret_expires_at = now() - interval '1 hour' WHERE tenant_id = $1"
    sql(guarded.settings["database_url"], expire, tenant.id)
    assert valid() == [OTHER_SECRET]
    sender.put(secret=SECRET)
    assert valid() == [SECRET]


@pytest.mark.parametrize(
    ("field", "value", "advice"),
    [
        ("session", "{{ payload.id }}", "begin with fixed text"),
        ("session", "a-{{ payload.a }}{{ payload.b }}", "between two placeholders"),
        ("session", "a/{{ payload.a }}", "letters, digits"),
        ("user", "{{ headers.x-user }}", "a placeholder is"),
        ("input", "{{ payload.a", "a placeholder is"),
        ("secret", None, "signing secret"),
        ("secret", "not base64 at all!", "whsec_"),
    ],
)
def test_a_faulty_trigger_is_refused_with_advice(tenant, field, value, advice):
    spec = {"scheme": "standard", "secret": SECRET, "agent": "support", "session": "s", field: value}
    [fault] = problem(tenant.api.put("/triggers/t", json=spec), 422, "invalid_request")["errors"]
    assert fault["field"] == field and advice in fault["message"]


def test_a_repeat_does_not_bring_back_an_erased_user(tenant, guarded):
    user = unique("user")
    shared, own = Sender(tenant, user="{{ payload.order }}"), Sender(tenant, "own", user=user)
    ok(shared.post({"order": user}, "msg_1"))
    ok(tenant.api.delete(f"/users/{user}"), 204)
    assert ok(shared.post({"order": user}, "msg_1"))["status"] == "duplicate"
    problem(own.post({"order": 1}), 404, "trigger_not_found")
    assert traces(guarded, user) == set()


def test_deliveries_are_refused_while_the_agent_is_gone_and_once_the_trigger_is(tenant):
    ok((sender := Sender(tenant)).post({"order": 1}))
    ok(tenant.api.delete("/agents/support"), 204)
    problem(sender.post({"order": 1}, "msg_2"), 404, "agent_not_found")
    problem(tenant.api.put(sender.path, json=sender.spec), 404, "agent_not_found")
    tenant.agent()
    assert ok(sender.post({"order": 2}, "msg_2"))["status"] == "accepted"
    ok(tenant.api.delete(sender.path), 204)
    problem(sender.post({"order": 1}), 404, "trigger_not_found")
    assert Session(tenant.api, "order-2").wait()["status"] == "completed"


def test_one_of_our_own_webhooks_can_feed_a_trigger(tenant, guarded):
    (other := Tenant(guarded)).agent()
    sender = Sender(other, session="about-{{ payload.session_id }}")
    webhook = ok(tenant.api.post("/webhooks", json={"url": guarded.url + sender.inbound}), 201)
    sender.put(secret=webhook["secret"])
    tenant.api.session(session={"id": "s"}).send("Hi")
    until(lambda: sender.deliveries(status="accepted"))
    assert Session(other.api, "about-s").wait()["source"] == "event"


@pytest.mark.slow
def test_old_deliveries_and_receipts_are_pruned_but_not_those_of_github(launch):
    (tenant := Tenant(service := launch(api_key="the-key"))).agent()
    senders = [Sender(tenant, scheme, scheme=scheme) for scheme in ("standard", "github")]
    for sender in senders:
        ok(sender.post({"order": 1}, "msg_1"))
    for table, column in (("receipts", "expires_at"), ("deliveries", "created_at")):
        aged = f"UPDATE everloop.trigger_{table} SET {column} = {column} - interval '32 days'"
        sql(service.settings["database_url"], aged)
    # A process prunes as soon as it starts.
    launch(api_key="the-key")
    until(lambda: not any(sender.deliveries() for sender in senders))
    assert [ok(sender.post({"order": 1}, "msg_1"))["status"] for sender in senders] == ["accepted", "duplicate"]


@pytest.mark.slow
def test_an_unattended_trigger_declines_approvals_and_an_end_user_cannot_ask_for_that(tenant, model):
    tenant.agent(tools=[model.endpoint().tool(approval=True)])
    sender = Sender(tenant, user="ann", input="{{ payload.text }}", unattended=True)
    ok(sender.post({"order": 1, "text": script(calls("act"), {"text": "Not done."})}))
    session = Session(tenant.api, "order-1")
    assert session.wait()["status"] == "completed" and "unattended" in session.texts("tool")[0]
    for option in ({"unattended": True}, {"exclude_tools": ["act"]}):
        assert Session(tenant.user(), "order-1").post("/sends", input="Hi", **option).status_code == 403
