import asyncio
import json
from contextlib import ExitStack
from datetime import timedelta

import pytest
from standardwebhooks import Webhook

from everloop.domain.webhook import MAX_WEBHOOKS
from everloop.features.webhooks import queries as webhooks
from everloop.features.webhooks.sender import AT_ONCE_FOR_EACH
from everloop.store.database import Database
from tests.observe.readings import Scrape
from tests.observe.receiver import Receiver
from tests.support.client import ok, problem
from tests.support.model import calls, script, unique
from tests.support.postgres import sql
from tests.support.service import Service
from tests.support.waiting import until
from tests.workflows.runs import Run, does, foreach, says

GUARDED = {"type": "python", "name": "guarded"}


@pytest.fixture(scope="module")
def service(postgres, usual_settings):
    settings = {"webhook_retry_seconds": "0, 0", "webhook_timeout_seconds": 300}
    with Service(database_url=postgres.new_database(), **usual_settings | settings) as running:
        yield running


class Hook:
    def __init__(self, api, target, **body):
        made = ok(api.post("/webhooks", json={"url": target.url, **body}), 201)
        self.api, self.target, self.id, self.secret = api, target, made["id"], made["secret"]
        self.path = f"/webhooks/{self.id}"

    def log(self, **params):
        return self.api.all(f"{self.path}/deliveries", order="asc", **params)

    def settled(self):
        until(lambda: not self.log(status="pending"))
        return self.log()

    def heard(self):
        return [Webhook(self.secret).verify(body, headers) for _, headers, body in self.target.posts]


@pytest.fixture
def hook(api):
    with ExitStack() as stack:

        def register(*statuses, hangs=False, **body):
            made = Hook(api, stack.enter_context(Receiver(*statuses, hangs=hangs)), **body)
            stack.callback(api.delete, made.path)
            return made

        yield register


def test_each_ending_and_wait_is_delivered_signed_to_those_who_want_it(api, hook):
    everything, failures = hook(), hook(events=["send.failed", "send.failed"])
    session = api.session(GUARDED, session={"user": "ann"})
    waiting = session.send(script(calls("guarded"), {"text": "Déjà fait."}))
    done = session.approve(*waiting["pending"])
    failed = session.send(script({"fail": [{"status": 401}]}))
    session.send(script(calls("guarded")))
    session.abort()
    log = everything.settled()
    assert [(d["type"], d["send_index"]) for d in log] == [
        ("send.waiting", 1), ("send.completed", 1), ("send.failed", 2), ("send.waiting", 3), ("send.aborted", 3)
    ]  # fmt: skip
    assert {(d["status"], d["attempts"], d["response_status"], d["session_id"]) for d in log} == {
        ("delivered", 1, 200, session.id)
    }
    heard = sorted(everything.heard(), key=lambda body: body["number"])
    assert [body["send"] for body in heard[:3]] == [waiting, done, failed]
    assert [(body["id"], body["timestamp"], body["user"]) for body in heard] == [
        (d["id"], d["created_at"], "ann") for d in log
    ]
    failures.settled()
    assert [body["type"] for body in failures.heard()] == ["send.failed"]


@pytest.mark.slow
def test_the_secret_is_shown_once_and_a_deleted_webhook_hears_no_more(api, hook, service):
    gone, kept = hook(), hook()
    shown = [ok(api.get(gone.path)), ok(api.get(kept.path))]
    assert api.all("/webhooks") == shown and "whsec_" not in json.dumps(shown) and gone.secret != kept.secret
    api.session().send("Before.")
    gone.settled()
    ok(api.delete(gone.path), 204)
    api.session().send("After.")
    assert (len(kept.settled()), len(gone.heard())) == (2, 1)
    assert stored(service, gone) == 0
    for response in (api.get(gone.path), api.delete(gone.path), api.get(f"{gone.path}/deliveries")):
        problem(response, 404, "webhook_not_found")


def stored(service, hook):
    count = "SELECT count(*) FROM everloop.webhook_deliveries WHERE webhook_id = $1"
    return sql(service.settings["database_url"], count, hook.id)[0][0]


@pytest.mark.slow
def test_a_delivery_is_retried_unchanged_then_given_up_and_can_be_sent_again(api, hook, service):
    flaky, down, gone = hook(500, 307), hook(503, 503, 503, 503), hook(410)
    api.session().send("Hello.")
    outcomes = [(d["status"], d["attempts"], d["response_status"]) for h in (flaky, down, gone) for d in h.settled()]
    assert outcomes == [("delivered", 3, 200), ("failed", 3, 503), ("failed", 1, 410)]
    assert len({(path, headers["webhook-id"], body) for path, headers, body in flaky.target.posts}) == 1
    assert Scrape(service)("webhook_attempts_total", outcome="failed") >= 2

    (failed,) = down.log(status="failed")
    assert (failed["error"], failed["next_attempt_at"]) == ("The URL answered 503.", None)
    problem(api.post(f"{flaky.path}/deliveries/{failed['id']}/redeliver"), 404, "delivery_not_found")
    assert ok(api.post(f"{down.path}/deliveries/{failed['id']}/redeliver"), 202)["status"] == "pending"
    assert [(d["status"], d["attempts"], d["error"]) for d in down.settled()] == [("delivered", 5, None)]
    assert {body["id"] for body in down.heard()} == {failed["id"]}


@pytest.mark.slow
def test_a_target_that_hangs_gets_its_share_and_holds_up_no_other(api, hook, service):
    slow, quick, session = hook(hangs=True), hook(), api.session()
    for _ in range(count := AT_ONCE_FOR_EACH + 4):
        session.send("Hello.")
    assert len(quick.settled()) == count == Scrape(service)("undelivered_webhooks")
    assert sum(delivery["attempts"] for delivery in slow.log()) == AT_ONCE_FOR_EACH
    slow.target.open.set()
    assert len(slow.settled()) == len(slow.heard()) == count


@pytest.mark.slow
def test_a_workflow_is_told_of_and_its_leaves_are_not(api, hook):
    told = hook()
    run = Run(api, foreach(["a", "b", "c"], says("{{item}}")))
    run.wait()
    ok(api.put("/agents/careful", json={"tools": [GUARDED]}))
    asking = Run(api, does(calls("guarded"), agent="careful"))
    asking.wait()
    assert [(d["session_id"], d["type"]) for d in told.settled()] == [
        (run.id, "send.completed"),
        (asking.id, "send.waiting"),
    ]


@pytest.mark.slow
def test_a_background_approval_is_told_of_with_the_session_to_answer_in(api, hook, model):
    told, session = hook(), api.session(model.endpoint().tool(approval={"background": True}))
    session.send(script(calls("act")))
    told.settled()
    (asked,) = [body for body in told.heard() if body["type"] == "send.waiting"]
    assert asked["parent"] == session.id
    session.approve(*asked["send"]["pending"])
    session.woken()
    assert [d["session_id"] for d in told.settled() if d["type"] == "send.completed"] == [session.id] * 2


@pytest.mark.slow
def test_copied_history_is_not_told_of_and_deliveries_go_with_their_session(api, hook, service):
    told, session = hook(), api.session()
    session.send("Hello.")
    ok(session.post("/fork", send_index=1), 201)
    session.add_history({"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hi"})
    assert len(told.settled()) == 1
    ok(api.delete(session.path), 204)
    assert stored(service, told) == 0


def test_another_tenants_webhook_is_neither_seen_nor_told(api, hook, service):
    theirs = hook()
    sql(service.settings["database_url"], "UPDATE everloop.webhooks SET tenant_id = 'other' WHERE id = $1", theirs.id)
    api.session().send("Hello.")
    assert stored(service, theirs) == 0 and api.all("/webhooks") == []
    for method, path in (("GET", ""), ("DELETE", ""), ("GET", "/deliveries"), ("POST", "/deliveries/a/redeliver")):
        problem(api.request(method, theirs.path + path), 404, "webhook_not_found")


@pytest.mark.parametrize(
    ("field", "value"),
    [("url", "ftp://127.0.0.1"), ("url", "http://a:b@127.0.0.1"), ("events", []), ("events", ["text.delta"])],
)
def test_a_webhook_that_cannot_work_is_refused(api, model, field, value):
    refusal = problem(api.post("/webhooks", json={"url": model.url, field: value}), 422, "invalid_request")
    assert refusal["detail"].startswith(field)


@pytest.mark.slow
def test_a_repeated_request_makes_one_webhook_and_a_tenant_has_a_limit(api, model):
    body, key = {"url": model.endpoint().url}, {"Idempotency-Key": unique()}
    first = ok(api.post("/webhooks", json=body, headers=key), 201)
    for _ in range(MAX_WEBHOOKS - 1):
        ok(api.post("/webhooks", json=body), 201)
    assert ok(api.post("/webhooks", json=body, headers=key), 201) == first
    problem(api.post("/webhooks", json=body), 409, "too_many_webhooks")
    for webhook in api.all("/webhooks", limit=5):
        ok(api.delete(f"/webhooks/{webhook['id']}"), 204)


@pytest.mark.slow
def test_replicas_deliver_each_event_once_and_take_over_from_one_that_died(launch):
    with Receiver(hangs=True) as target:
        first = launch(webhook_timeout_seconds=3)
        second, told = launch(wait=False), Hook(first.api, target)
        second.freeze()
        first.api.session().send("Hello.")
        until(lambda: target.posts)
        first.kill()
        target.open.set()
        second.thaw()
        first.start(webhook_timeout_seconds=None)
        second.ready()
        for replica in (first, second) * 10:
            replica.api.session().send("Hello.")
        assert [(d["status"], d["attempts"]) for d in told.settled()] == [("delivered", 2)] + [("delivered", 1)] * 20
        assert len(told.heard()) == 22


@pytest.mark.slow
def test_a_delivery_that_a_stop_cut_short_does_not_wait_for_its_claim_to_expire(launch):
    with Receiver(hangs=True) as target:
        service = launch(lease_seconds=3600)
        told = Hook(service.api, target)
        service.api.session().send("Hello.")
        until(lambda: target.posts)
        service.stop()
        target.open.set()
        service.start()
        assert [(d["status"], d["attempts"]) for d in told.settled()] == [("delivered", 2)]


@pytest.mark.slow
def test_the_guard_and_the_timeout_show_in_the_log_which_is_pruned_by_age(launch, database):
    with Receiver(hangs=True) as target:
        service = launch(api_key="the-key", webhook_retry_seconds="3600", webhook_timeout_seconds=1)
        told, session = Hook(service.api, target), service.api.session()
        session.send("Hello.")
        (refused,) = until(lambda: [d for d in told.log() if d["error"]])
        assert "EVERLOOP_OUTBOUND_ALLOW" in refused["error"] and target.posts == []
        assert refused["status"] == "pending" and refused["next_attempt_at"] > refused["last_attempt_at"]

        service.kill()
        aged = "UPDATE everloop.webhook_deliveries SET created_at = now() - interval '15 days', due_at = NULL"
        sql(database, aged)
        service.start(outbound_allow="127.0.0.1")
        session.send("Again.")
        until(lambda: [d["error"] for d in told.log()] == ["No answer came within 1 seconds."])


@pytest.mark.slow
def test_scarce_room_goes_to_each_webhook_in_turn_and_a_deleted_ones_leftovers_are_pruned(launch, database):
    api = launch("serve", "--no-worker").api

    def register_and_abort(times):
        made = ok(api.post("/webhooks", json={"url": "http://127.0.0.1:9/"}), 201)
        for session in (api.session() for _ in range(times)):
            session.start("Hello.")
            session.abort(queued=True)
        return made["id"]

    async def on_database(act, *arguments):
        async with Database(database, 1, 60) as db:
            return await act(db, *arguments)

    behind, fresh = register_and_abort(3), register_and_abort(1)
    claimed = asyncio.run(on_database(webhooks.claim, 4, AT_ONCE_FOR_EACH, [], 60))
    assert {one.webhook_id for one in claimed} == {behind, fresh}

    sql(database, "DELETE FROM everloop.webhooks WHERE id = $1", behind)
    asyncio.run(on_database(webhooks.prune, timedelta(days=14)))
    assert sql(database, "SELECT webhook_id FROM everloop.webhook_deliveries") == [(fresh,)]
