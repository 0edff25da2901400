"""A user's budget counts all that is done for them, and stops it."""

from datetime import UTC, date, datetime, timedelta, timezone

import pytest

from everloop.domain.user_budget import days_so_far, end_of
from tests.features.access.conftest import CONFIG
from tests.features.access.people import ADMIN_KEY, Tenant
from tests.features.access.test_limits import refused
from tests.features.access.test_visibility import chats
from tests.support.client import Api, Session, ok, problem
from tests.support.model import calls, script, unique
from tests.support.postgres import sql
from tests.support.waiting import until
from tests.workflows.runs import says, sequence

BUDGET = "/users/ann/budget"
# Any one call costs more than this.
LITTLE = 0.001


@pytest.fixture(autouse=True)
def not_at_midnight():
    """A budget that reset in the middle of a test would fail it."""
    until(lambda: end_of("day", at := datetime.now(UTC)) - at > timedelta(seconds=60), seconds=70)


@pytest.fixture
def tenant(guarded):
    tenant = Tenant(guarded, grants={"models": ["priced"]})
    tenant.agent(model="priced")
    return tenant


def give(tenant, max_cost, period="day"):
    return ok(tenant.api.put(BUDGET, json={"max_cost": max_cost, "period": period}))


def session_of(tenant, user="ann"):
    return tenant.api.session(session={"agent": "support", "user": user})


def charges(tenant):
    return tenant.api.all("/usage/charges", user="ann")


def move_spending_back(tenant, days):
    moved = "UPDATE everloop.daily_usage SET day = day - $2::int WHERE tenant_id = $1"
    sql(tenant.service.settings["database_url"], moved, tenant.id, days)


def test_a_user_who_has_spent_the_default_is_refused_in_any_session_and_others_are_not(tenant):
    tenant.set(limits={"user_budget": {"max_cost": LITTLE, "period": "day"}})
    ann, first = tenant.user(), session_of(tenant)
    cost = first.send("Hello.")["usage"]["cost"]
    ok(ann.delete(first.path), 204)

    answer = ann.session().post("/sends", input="More.")
    assert 0 < refused(answer, "user_budget") <= 86400
    assert "resets at" in answer.text and "$" not in answer.text and str(LITTLE) not in answer.text
    refused(session_of(tenant).post("/sends", input="From an operator."), "user_budget")
    refused(tenant.api.post("/workflows/runs", json={"spec": {"root": says("Hi.")}, "user": "ann"}), "user_budget")
    budget = ok(tenant.user(read_only=True).get(BUDGET))
    assert budget == ok(tenant.api.get(BUDGET))
    assert (budget["source"], budget["spent"], budget["remaining"]) == ("tenant", pytest.approx(cost), 0)
    assert datetime.fromisoformat(budget["resets_at"]) == end_of("day", datetime.now(UTC))
    for user in ("bob", None):
        session_of(tenant, user).assert_still_works()
    move_spending_back(tenant, days=1)
    ann.session().assert_still_works()


def test_a_users_own_budget_takes_the_place_of_the_default_until_it_is_deleted(guarded, tenant):
    session, ann = session_of(tenant), tenant.user()
    session.assert_still_works()
    # Costs are hidden from an end user who has no budget.
    assert {name for name, value in ok(ann.get(BUDGET)).items() if value is not None} == {"user"}

    assert give(tenant, LITTLE, "month")["spent"] > LITTLE
    assert 0 < refused(session.post("/sends", input="More."), "user_budget") <= 31 * 86400
    assert ok(Tenant(guarded).api.get(BUDGET))["source"] is None
    problem(tenant.user("bob").get(BUDGET), 403, "operators_only")
    tenant.set(limits={"user_budget": {"max_cost": 0, "period": "day"}})
    for max_cost in (1000, None):
        assert give(tenant, max_cost)["source"] == "user"
        session.assert_still_works()
    ok(tenant.api.delete(BUDGET), 204)
    refused(session.post("/sends", input="More."), "user_budget")


@pytest.mark.parametrize(
    ("body", "field"),
    [({"max_cost": -1, "period": "day"}, "max_cost"), ({"max_cost": 1, "period": "week"}, "period"), ({}, "max_cost")],
)
def test_a_budget_that_makes_no_sense_is_refused(tenant, body, field):
    assert field in problem(tenant.api.put(BUDGET, json=body), 422, "invalid_request")["detail"]


@pytest.mark.parametrize(
    ("at", "days", "next_day", "next_month"),
    [
        (datetime(2028, 2, 29, 23, 59, tzinfo=UTC), 29, date(2028, 3, 1), date(2028, 3, 1)),
        (datetime(2027, 1, 1, tzinfo=UTC), 1, date(2027, 1, 2), date(2027, 2, 1)),
        (datetime(2027, 1, 1, 8, tzinfo=timezone(timedelta(hours=9))), 31, date(2027, 1, 1), date(2027, 1, 1)),
    ],
)
def test_a_period_is_a_utc_day_or_calendar_month(at, days, next_day, next_month):
    assert (end_of("day", at).date(), end_of("month", at).date()) == (next_day, next_month)
    assert len(days_so_far("month", at)) == days and days_so_far("day", at) == [next_day - timedelta(days=1)]


def test_a_long_send_fails_after_the_call_that_spent_the_budget_and_can_be_resumed(tenant, model):
    act = model.endpoint()
    tenant.agent(act.tool(), model="priced", fallback_models=["priced"])
    give(tenant, LITTLE)
    session = tenant.user().session()
    send = session.send(script(calls("act", n=1), calls("act", n=2), {"text": "Done."}))
    assert (send["status"], send["error"]["code"], send["error"]["retryable"]) == ("failed", "user_budget", False)
    assert "resets at" in send["error"]["message"] and len(charges(tenant)) == 1

    give(tenant, 1000)
    assert Session(tenant.api, session.id).resume()["output_text"] == "Done." and len(act.calls()) == 2


def test_children_count_and_make_no_call_once_the_budget_is_spent(tenant, model):
    tenant.agent({"type": "builtin", "name": "subagents"}, model="priced")
    give(tenant, 1000)
    session = session_of(tenant)
    session.send(script(calls("spawn_agent", task="Think.")))
    spent = ok(tenant.api.get(BUDGET))["spent"]
    assert len(charges(tenant)) == 3 and spent == pytest.approx(sum(each["cost"] for each in charges(tenant)))

    give(tenant, spent + LITTLE)
    many = {"tools": [{"name": "spawn_agent", "args": {"task": f"Think of {n}."}} for n in range(4)]}
    assert session.send(script(many))["error"]["code"] == "user_budget" and len(charges(tenant)) == 4


@pytest.mark.slow
def test_a_workflow_stops_at_the_node_after_the_one_that_spent_the_budget(tenant):
    give(tenant, LITTLE)
    root = sequence(*(says(text, agent="support") for text in ("One.", "Two.")))
    path = (
        "/workflows/runs/"
        + ok(tenant.api.post("/workflows/runs", json={"spec": {"root": root}, "user": "ann"}), 202)["id"]
    )
    until(lambda: ok(tenant.api.get(path))["status"] == "failed")
    assert ok(tenant.api.get(path))["error"]["code"] == "user_budget" and len(charges(tenant)) == 1


def test_a_model_with_no_price_is_refused_only_for_a_user_with_a_budget(tenant, model):
    tenant.agent()
    give(tenant, 5)
    error = session_of(tenant).send(text := unique())["error"]
    assert "the user's budget" in error["message"] and "price" in error["message"] and not model.requests(text)
    session_of(tenant, "bob").assert_still_works()


def test_every_chat_protocol_answers_429(guarded, tenant):
    give(tenant, 0)
    ann, session = tenant.user(), session_of(tenant)
    paths = {"send_ui_message": "/ai-sdk/support", "run_agent": "/ag-ui/support"}
    paths |= {"create_chat_completion": "/chat/completions", "create_response": "/responses"}
    for name, path in paths.items():
        answer = ann.post(path, json=chats(session.id, unique())[name][0])
        assert refused(answer, "user_budget") > 0 and "resets at" in answer.text
        assert answer.headers.get("x-should-retry") == ("false" if name.startswith("create") else None)
    assert not charges(tenant)


def test_an_openai_reply_that_the_budget_cuts_short_is_no_server_error(tenant, model):
    tenant.agent(model.endpoint().tool(), model="priced")
    give(tenant, LITTLE)
    body = {"model": "support", "messages": [{"role": "user", "content": script(calls("act"))}]}
    problem(tenant.user().post("/chat/completions", json=body), 424, "user_budget")


def test_an_event_over_budget_fails_for_the_operator_to_see_and_the_model_reads_it_later(tenant, model):
    hook = model.endpoint()
    ok(tenant.api.post("/webhooks", json={"url": hook.url, "events": ["send.failed"]}), 201)
    give(tenant, 0)
    session, event = session_of(tenant), unique("shipped")
    assert session.send(event, source="event")["error"]["code"] == "user_budget"
    hook.wait_for_call()
    assert "user_budget" in str(hook.bodies()) and not model.requests(event)

    give(tenant, 1000)
    session.assert_still_works()
    assert model.requests(event)


def make_due(tenant):
    """Bring the tenant's timers to their time, and wait until the scheduler has dealt with each."""
    database, mine = tenant.service.settings["database_url"], "tenant_id = $1 AND ended_at IS NULL"
    sql(database, f"UPDATE everloop.timers SET next_at = now(), held_until = NULL WHERE {mine}", tenant.id)
    due = f"SELECT FROM everloop.timers WHERE {mine} AND greatest(next_at, held_until) <= now()"
    until(lambda: not sql(database, due, tenant.id))


def sends_at_rest(tenant):
    until(lambda: all(send["ended_at"] for send in tenant.api.all("/sends")))
    return sorted(send["error"]["code"] if send["error"] else send["status"] for send in tenant.api.all("/sends"))


@pytest.mark.parametrize("new_session", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_repeating_timer_fails_once_and_works_again_in_the_next_period(tenant, new_session):
    give(tenant, LITTLE)
    ok(session_of(tenant).post("/timers", input="Tick.", every_seconds=9000, new_session=new_session), 201)
    for expected in (["completed"], *[["completed", "user_budget"]] * 2):
        make_due(tenant)
        assert sends_at_rest(tenant) == expected
    assert len(charges(tenant)) == 1

    move_spending_back(tenant, days=1)
    make_due(tenant)
    assert sends_at_rest(tenant) == ["completed", "completed", "user_budget"]


def test_a_reminder_waits_until_there_is_a_budget_again(guarded, tenant):
    give(tenant, 0)
    session = session_of(tenant)
    timer = ok(session.post("/timers", input="Call the bank.", delay_seconds=9000), 201)
    make_due(tenant)
    assert sends_at_rest(tenant) == [] and len(session.get("/timers")["data"]) == 1
    soon = datetime.now(UTC) + timedelta(minutes=1)
    assert [waiting["id"] for waiting in tenant.api.all("/timers", due_before=soon.isoformat())] == [timer["id"]]
    until(lambda: any("budget" in line and timer["id"] in line for line in guarded.output.splitlines()))

    give(tenant, 1000)
    make_due(tenant)
    assert sends_at_rest(tenant) == ["completed"]


@pytest.mark.slow
def test_a_budget_that_is_set_on_one_process_holds_on_another(launch, tmp_path):
    (config := tmp_path / "everloop.toml").write_text(CONFIG)
    first, second = (launch(api_key=ADMIN_KEY, config=config) for _ in range(2))
    tenant = Tenant(first, grants={"models": ["priced"]})
    tenant.agent(model="priced")
    there = Api(second.url, tenant.key["key"])
    ok(there.get(BUDGET))
    give(tenant, LITTLE)
    session = session_of(tenant)
    session.send("Hello.")
    until(lambda: ok(there.get(BUDGET))["source"])
    refused(Session(there, session.id).post("/sends", input="More."), "user_budget")


@pytest.mark.slow
def test_a_summary_counts_and_none_is_made_once_the_budget_is_spent(tenant):
    tenant.agent(model="priced", context={"budget_tokens": 2000})
    history = [
        {"role": role, "content": f"{unique()} " + "word " * 300} for _ in range(30) for role in ("user", "assistant")
    ]
    give(tenant, LITTLE)
    session = session_of(tenant)
    session.add_history(*history)
    assert session.send("Hello.")["error"]["code"] == "user_budget"
    assert [each["source"] for each in charges(tenant)] == ["fold"]
    assert "extractive" not in [fold["strategy"] for fold in tenant.api.all(f"{session.path}/folds")]
