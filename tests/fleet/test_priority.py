"""A person's send goes ahead of background work: at a provider's limit, at a process's capacity and among claims."""

import re

import pytest

from tests.features.access.people import ADMIN_KEY, Tenant
from tests.support.client import ok
from tests.support.model import calls, script, unique
from tests.support.postgres import sql
from tests.support.waiting import until
from tests.workflows.runs import Run, does

pytestmark = pytest.mark.slow

SUBAGENTS = {"type": "builtin", "name": "subagents"}
REFUSED = {"status": 401, "body": {"error": {"message": "no"}}}


@pytest.fixture
def narrow(launch, model, tmp_path):
    """Start a service whose provider allows this many calls at once."""

    def start(limit, **settings):
        config = tmp_path / "everloop.toml"
        config.write_text(f'[providers.narrow]\nbase_url = "{model.url}/v1"\nmax_concurrent_calls = {limit}\n')
        return launch(config=config, model="narrow/scripted", **settings)

    return start


@pytest.fixture(params=["postgres", "temporal"])
def engine(request):
    return request.getfixturevalue("temporal").settings if request.param == "temporal" else {}


def held(gate, **step):
    return {"text": "Done.", "hold": [gate, 0], **step}


def by_timer(api, input_, *tools):
    """Return a session in which a timer has made a send."""
    ok((session := api.session(*tools)).post("/timers", input=input_, delay_seconds=0), 201)
    until(lambda: session.get()["last_send"])
    return session


def by_person(api, input_):
    (session := api.session()).start(input_)
    return session


def statuses(sessions):
    return {session.wait()["status"] for session in sessions}


def order_of_calls(model, label):
    """Return the word that follows the label in each input, in the order that the model was called."""
    return [re.findall(rf"{label} (\w+)", str(request))[0] for request in model.requests(label)]


def test_a_person_and_their_sub_agent_are_answered_while_timers_wait_for_the_provider(narrow, model):
    api, gate = narrow(5).api, unique()
    timers = [by_timer(api, script(held(gate))) for _ in range(8)]
    until(lambda: len(model.requests(gate)) == 4)
    person = api.session(SUBAGENTS)
    assert person.send(script(calls("spawn_agent", task="Look.")))["status"] == "completed"
    assert statuses(person.children()) == {"completed"} and len(model.requests(gate)) == 4
    model.release(gate)
    assert statuses(timers) == {"completed"}


def test_each_kind_of_background_work_leaves_the_last_call_to_people(narrow, model):
    api, gate, label = narrow(2).api, unique(), unique()
    failed, parked, tasked = api.session(), api.session(), api.session(SUBAGENTS)
    failed.send(script({"text": "Back.", "fail": [REFUSED]}))
    timer = by_timer(api, script(held(gate)))
    until(lambda: model.requests(gate))

    assert ok(api.post("/sends/resume", json={"filter": {}}))["resumed"]
    parked.start(script({"text": "Back.", "fail": [{"status": 503, "headers": {"retry-after": "0"}}] * 4}))
    until(lambda: (send := parked.get("/sends/1"))["parked"] and send["phase"] == "model")
    tasked.send(script(calls("spawn_agent", task=label, background=True)))
    run = Run(api, does({"text": "Done."}))
    api.session().assert_still_works()
    waiting = [failed, parked, *tasked.children()]
    assert {session.get("/sends/1")["status"] for session in waiting} == {"running"}
    assert ok(api.get(f"/workflows/runs/{run.id}"))["status"] == "running"
    model.release(gate)
    assert statuses([timer, *waiting]) == {"completed"} and run.wait()["status"] == "completed"


def test_a_person_who_queues_behind_a_timers_send_takes_it_and_its_sub_agent_along(narrow, model):
    api, gate, pause = narrow(2).api, unique(), model.endpoint(hold=1)
    child = script(calls("act"), {"text": "Found."})
    parent = by_timer(api, script(calls("spawn_agent", task=child)), SUBAGENTS, pause.tool())
    pause.wait_for_call()
    by_timer(api, script(held(gate)))
    until(lambda: model.requests(gate))
    pause.release()
    for session in (parent, by_timer(api, "Tick.")):
        assert session.send("Hello.")["status"] == "completed"
    model.release(gate)


def test_tenants_take_turns_at_the_provider_and_background_work_gets_every_fifth_call(narrow, model):
    service, gate, label = narrow(1, api_key=ADMIN_KEY), unique(), unique()
    busy, quiet = Tenant(service).api, Tenant(service).api
    first = by_person(busy, script(held(gate)))
    until(lambda: model.requests(gate))
    sessions = [by_timer(busy, f"{label} timer") for _ in range(2)]
    sessions += [by_person(busy, f"{label} busy") for _ in range(8)] + [by_person(quiet, f"{label} quiet")]
    # A request that takes several statements ends after the last send has reached the provider's queue.
    quiet.session().get()
    model.release(gate)
    assert statuses([first, *sessions]) == {"completed"}
    order = order_of_calls(model, label)
    assert order.index("quiet") <= 1 and [n for n, name in enumerate(order) if name == "timer"] == [4, 9]


def test_a_tenants_own_timers_leave_room_in_the_process_for_its_people_and_for_other_tenants(launch, model, engine):
    service, gate = launch(api_key=ADMIN_KEY, max_running_sends=8, **engine), unique()
    busy, quiet = Tenant(service).api, Tenant(service).api
    timers = [by_timer(busy, script(held(gate))) for _ in range(10)]
    until(lambda: len(model.requests(gate)) == 5)
    busy.session().assert_still_works()
    assert statuses([by_timer(quiet, "Tick.")]) == {"completed"}
    model.release(gate)
    assert statuses(timers) == {"completed"}


def test_people_are_claimed_first_and_background_work_is_not_starved(launch, model, engine):
    service, gate, label = launch(max_running_sends=1, **engine), unique(), unique()
    first = by_person(api := service.api, script(held(gate)))
    until(lambda: model.requests(gate))
    sessions = [by_timer(api, f"{label} timer") for _ in range(4)]
    sessions += [by_person(api, f"{label} person") for _ in range(10)]
    model.release(gate)
    assert statuses([first, *sessions]) == {"completed"}
    order = order_of_calls(model, label)
    assert order[:3] == ["person"] * 3 and order[:10].count("timer") == 2
    assert sql(service.settings["database_url"], "SELECT DISTINCT awaited_sends::text FROM everloop.sessions") == [
        ("[]",)
    ]


def test_background_work_keeps_its_turn_while_claims_are_slow(launch, model, database):
    api, label = launch("serve", "--no-worker").api, unique()
    sessions = [by_person(api, f"{label} person") for _ in range(15)]
    timer = api.session()
    timer.start(f"{label} timer")
    sql(database, "UPDATE everloop.sessions SET awaited_sends = '[]' WHERE public_id = $1", timer.id)
    sql(
        database,
        "CREATE FUNCTION slow() RETURNS trigger AS 'BEGIN PERFORM pg_sleep(1); RETURN NEW; END' LANGUAGE plpgsql",
    )
    sql(
        database,
        """CREATE TRIGGER slow BEFORE UPDATE ON everloop.sessions FOR EACH ROW
           WHEN (OLD.worker IS NULL AND NEW.worker IS NOT NULL) EXECUTE FUNCTION slow()""",
    )
    launch()
    assert statuses([*sessions, timer]) == {"completed"}
    assert "timer" in order_of_calls(model, label)[:10]


def test_a_person_who_returns_to_a_parent_takes_its_parked_sub_agent_along(narrow, model):
    api, gate = narrow(2).api, unique()
    child = script({"text": "Found.", "fail": [{"status": 503, "headers": {"retry-after": "600"}}]})
    (parent := api.session(SUBAGENTS)).start(script(calls("spawn_agent", task=child), {"text": "Done."}))
    until(lambda: parent.get("/sends/1")["parked"])
    by_timer(api, script(held(gate)))
    until(lambda: model.requests(gate))
    assert parent.send("Are you back?")["status"] == "completed"
    model.release(gate)
