"""What an end user, and the model that talks to them, may do with timers."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.features.access.people import Tenant
from tests.features.timers.test_named_timers import FAR, put
from tests.features.timers.test_new_sessions import run
from tests.features.timers.test_timers import TIMERS, arm, fire
from tests.support.client import Session, ok, problem
from tests.support.model import calls, script, unique
from tests.support.postgres import sql
from tests.support.waiting import until


def session_of(tenant, user="ann", agent="support"):
    return tenant.api.session(session={"agent": agent, "user": user})


def as_user(tenant, session, **terms):
    return Session(tenant.user(scopes=["timers"], **terms), session.id)


def remind(session, note):
    session.send(script(calls("schedule_wakeup", note=note, at=FAR)))
    return json.loads(session.texts("tool")[-1])["id"]


def notes(session):
    session.send(script(calls("list_wakeups")))
    return sorted(wakeup["note"] for wakeup in json.loads(session.texts("tool")[-1]))


def inputs(api, path="/users/ann/timers"):
    return [timer["input"][0]["text"] for timer in api.all(path)]


def test_a_user_reaches_their_own_timers_and_no_hidden_one(tenant):
    tenant.agent(TIMERS)
    first, second = session_of(tenant), session_of(tenant)
    hidden = ok(put(first, "audit", input="hidden", at=FAR), 201)
    ok(put(first, input="public", at=FAR, public=True), 201)
    by_model = remind(second, "model's")
    ann = as_user(tenant, first)
    assert ok(put(ann, "tea", input="own", at=FAR), 201)["created_by"] == "user"
    assert inputs(ann.api) == ["public", "model's", "own"] and inputs(ann.api, f"{ann.path}/timers") == [
        "public",
        "own",
    ]
    assert inputs(tenant.api) == ["hidden", "public", "model's", "own"]

    for path in (f"{ann.path}/timers/audit", f"{ann.path}/timers/{hidden['id']}"):
        for answer in (ann.api.get(path), ann.api.delete(path), ann.api.post(f"{path}/pause")):
            problem(answer, 404, "timer_not_found")
    problem(ann.api.delete("/users/ann/timers/audit"), 404, "timer_not_found")
    problem(put(ann, "audit", at=FAR), 403, "operators_only")
    problem(ann.api.get("/users/bob/timers"), 403, "operators_only")
    for each in (by_model, "tea", "brief"):
        ok(ann.api.delete(f"/users/ann/timers/{each}"), 204)
    assert first.get("/timers")["data"] == [hidden] and second.get("/timers")["data"] == []


def test_the_model_reaches_a_users_timers_where_it_could_recall(tenant):
    tenant.agent(TIMERS)
    tenant.agent(TIMERS, name="office")
    tenant.agent(TIMERS, name="sharing", memory={"shared": True})
    here, other = session_of(tenant), session_of(tenant)
    own, _ = remind(other, "own"), remind(session_of(tenant, agent="sharing"), "shared")
    closed = [remind(session_of(tenant, agent="office"), "office's"), remind(session_of(tenant, "bob"), "bob's")]
    closed.append(arm(other, input="hidden", at=FAR)["id"])
    assert notes(here) == ["own", "shared"]
    here.send(script(*(calls("cancel_wakeup", id=id_) for id_ in (*closed, own))))
    assert [message["is_error"] for message in here.messages("tool")[1:]] == [True, True, True, False]
    assert inputs(tenant.api, "/timers") == ["shared", "office's", "bob's", "hidden"]


@pytest.mark.slow
def test_other_sessions_timers_stay_within_the_token_the_tenant_and_the_user(guarded, tenant):
    for each in (tenant, stranger := Tenant(guarded)):
        each.agent(TIMERS)
    tenant.agent(TIMERS, name="sharing", memory={"shared": True})
    here, nobodys = session_of(tenant), [tenant.api.session(session={"agent": "support"}) for _ in range(2)]
    remind(session_of(tenant), "own")
    remind(session_of(tenant, agent="sharing"), "shared")
    remind(session_of(stranger), "stranger's")
    remind(nobodys[0], "nobody's")
    for terms, expected in (({}, ["own"]), ({"session_id": here.id}, [])):
        ann = as_user(tenant, here, **terms)
        ann.send(script(calls("list_wakeups")))
        assert [wakeup["note"] for wakeup in json.loads(here.texts("tool")[-1])] == inputs(ann.api) == expected
        # The send of a timer that the user set reaches no further than their token did.
        timer = arm(ann, input=script(calls("list_wakeups")), at=FAR)
        here.wait(fire(here, timer)["index"])
        assert [wakeup["note"] for wakeup in json.loads(here.texts("tool")[-1])] == expected
    assert notes(nobodys[1]) == []


@pytest.mark.slow
def test_the_model_is_told_that_a_user_wrote_a_timer(tenant, model):
    tenant.agent()
    session, note = session_of(tenant), unique()
    arm(as_user(tenant, session), input=note, delay_seconds=0)
    assert session.woken(1)["metadata"]["timer_created_by"] == "user"
    assert "The user set this timer" in json.dumps(model.requests(note)[0]["messages"])


@pytest.mark.slow
def test_a_hook_that_screens_users_input_gets_a_users_timer_as_theirs(tenant, model):
    hook = model.answering()
    tenant.agent(hooks=[hook.hook("send.start")])
    session = session_of(tenant)
    for index, author in enumerate((as_user(tenant, session), session), 1):
        arm(author, delay_seconds=0)
        assert session.woken(index)["source"] == "timer"
    assert [body["source"] for body in hook.bodies()] == ["user", "timer"]


@pytest.mark.slow
def test_a_users_timers_have_limits(tenant):
    tenant.agent()
    sessions = [as_user(tenant, session_of(tenant)) for _ in range(4)]
    ann, bound = sessions[0], as_user(tenant, sessions[0], session_id=sessions[0].id)
    problem(put(ann, every_seconds=59), 422, "invalid_request")
    problem(put(ann, at=FAR, input="x" * 4001), 422, "invalid_request")
    problem(put(ann, at=FAR, public=True), 403, "operators_only")
    problem(put(bound, at=FAR, new_session=True), 403, "operators_only")
    with ThreadPoolExecutor(4) as pool:
        statuses = list(pool.map(lambda n: put(sessions[n % 4], f"t{n}", at=FAR).status_code, range(24)))
    assert sorted(statuses) == [201] * 20 + [409] * 4
    ok(put(ann, "t0", every_seconds=9000))
    tenant.set(limits={"sends_per_user_per_minute": 1})
    until(lambda: put(ann, "t0", every_seconds=9000).status_code == 429)


@pytest.mark.slow
def test_a_repeated_put_does_not_lift_a_users_pause_and_a_user_does_not_lift_a_restores(guarded, tenant):
    tenant.agent()
    ann = as_user(tenant, session := session_of(tenant))
    timer = ok(put(session, at=FAR, public=True), 201)
    ok(ann.post("/timers/brief/pause"))
    assert ok(put(session, at=FAR, public=True))["paused_by"] == "user"
    assert not ok(ann.post("/timers/brief/unpause"))["paused"]
    sql(guarded.settings["database_url"], "UPDATE everloop.timers SET paused_by = 'restore' WHERE id = $1", timer["id"])
    assert ok(ann.post("/timers/brief/pause"))["paused_by"] == "restore"
    problem(ann.post("/timers/brief/unpause"), 403, "operators_only")


@pytest.mark.slow
def test_a_name_that_two_sessions_have_deletes_neither(tenant):
    tenant.agent()
    for _ in range(2):
        ok(put(session_of(tenant), at=FAR), 201)
    problem(tenant.api.delete("/users/ann/timers/brief"), 409, "timer_ambiguous")
    problem(tenant.api.delete("/users/ann/timers"), 422, "invalid_request")
    assert len(tenant.api.all("/users/ann/timers", name="brief")) == 2


@pytest.mark.slow
def test_a_user_lists_a_runs_session_only_if_it_has_something_for_them(tenant):
    tenant.agent({"type": "builtin", "name": "ask_user"})
    home, question = session_of(tenant), calls("ask_user", question="Tea?")
    steps = calls("pass_turn"), {"fail": [{"status": 401, "body": {}}]}, question, {"text": "Good morning."}
    timers = [ok(put(home, f"t{n}", input=script(step), at=FAR, new_session=True), 201) for n, step in enumerate(steps)]
    *_, asks, speaks = (run(home, timer) for timer in timers)
    listed = tenant.user().all("/sessions")
    assert [each["id"] for each in listed] == [speaks.id, asks.id, home.id]
    opener = {"session_id": home.id, "timer_id": timers[3]["id"], "timer_name": None, "trigger": None}
    assert listed[0]["opened_by"] == opener


@pytest.mark.slow
def test_a_run_waits_while_its_tenant_is_at_a_limit(guarded):
    tenant = Tenant(guarded, limits={"sends_at_once": 1})
    tenant.agent()
    tenant.agent(name="paused")
    ok(tenant.api.post("/agents/paused/pause"))
    (blocker := session_of(tenant, agent="paused")).start("Hello.")
    home = session_of(tenant)
    timer = arm(home, delay_seconds=0, new_session=True)
    is_held = "SELECT 1 FROM everloop.timers WHERE id = $1 AND held_until IS NOT NULL"
    until(lambda: sql(guarded.settings["database_url"], is_held, timer["id"]))
    problem(home.post(f"/timers/{timer['id']}/fire"), 429, "too_many_sends")
    assert tenant.api.all("/sessions", opened_by=home.id) == []
    blocker.abort(queued=True)
    assert len(until(lambda: tenant.api.all("/sessions", opened_by=home.id), 60)) == 1
