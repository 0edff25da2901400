import pytest

from tests.features.timers.test_named_timers import put
from tests.features.timers.test_timers import arm, fire
from tests.support.client import Session, ok, problem
from tests.support.model import calls, script, unique
from tests.support.waiting import until


def run(home, timer):
    """Fire a timer, and return the session that it opened once its send has stopped."""
    opened = Session(home.api, fire(home, timer)["session_id"])
    opened.wait()
    return opened


def test_each_run_opens_a_session_like_the_timers_own(api):
    same = {"user": unique(), "timezone": "Asia/Tokyo", "instructions": "Be brief.", "metadata": {"plan": "pro"}}
    home = api.session({"type": "python", "name": "add"}, session=same)
    brief = script(calls("add", a=1, b=2), {"text": "Good morning."})
    timer = ok(put(home, input=brief, delay_seconds=0, every_seconds=9000, new_session=True), 201)
    first = Session(api, until(lambda: home.get("/timers/brief")["last_session"]))
    assert (first.wait()["source"], first.texts("tool"), first.texts()[-1]) == ("timer", ["3"], "Good morning.")
    shown = first.get()
    assert {name: shown[name] for name in same} == same
    opener = {"session_id": home.id, "timer_id": timer["id"], "timer_name": "brief", "trigger": None}
    assert shown["opened_by"] == opener
    second = run(home, timer)
    assert {each["id"] for each in api.all("/sessions", opened_by=home.id)} == {first.id, second.id}
    assert home.get()["last_send"] is None
    ok(api.delete(home.path), 204)
    second.assert_still_works()


def test_a_run_that_passes_is_listed_only_under_its_timer(api):
    home = api.session(session={"user": (user := unique())})
    opened = run(home, arm(home, input=script(calls("pass_turn")), every_seconds=9000, new_session=True))
    assert [each["id"] for each in api.all("/sessions", user=user)] == [home.id]
    assert [each["id"] for each in api.all("/sessions", opened_by=home.id)] == [opened.id]
    opened.send("Hello?")
    assert [each["id"] for each in api.all("/sessions", user=user)] == [opened.id, home.id]


@pytest.mark.slow
def test_no_session_is_opened_while_the_last_run_is_still_queued(api):
    ok(api.put(f"/agents/{(agent := unique())}", json={}))
    ok(api.post(f"/agents/{agent}/pause"))
    home = api.session(session={"agent": agent})
    timer = arm(home, every_seconds=9000, new_session=True)
    first, second = fire(home, timer), fire(home, timer)
    assert (first["status"], second["session_id"]) == ("queued", first["session_id"])
    ok(api.post(f"/agents/{agent}/unpause"))
    assert Session(api, first["session_id"]).wait()["status"] == "completed"
    assert run(home, timer).id != first["session_id"]


@pytest.mark.slow
def test_only_a_timers_latest_runs_go_on_waiting_for_an_approval(api, model):
    tool = model.endpoint()
    home = api.session(tool.tool(approval=True))
    timer, other = (arm(home, input=script(calls("act")), every_seconds=9000, new_session=True) for _ in range(2))
    of_other, runs = run(home, other), [run(home, timer) for _ in range(7)]
    assert [each.wait()["status"] for each in (of_other, *runs)] == ["waiting", *["aborted"] * 2, *["waiting"] * 5]
    assert not runs[0].get()["pending"] and not tool.calls()
    runs[0].assert_still_works()


@pytest.mark.slow
def test_a_repeated_request_to_fire_opens_one_session(api):
    home = api.session()
    timer = arm(home, every_seconds=9000, new_session=True)
    answers = [ok(home.post(f"/timers/{timer['id']}/fire", {"Idempotency-Key": "once"}), 202) for _ in range(2)]
    assert [each["id"] for each in api.all("/sessions", opened_by=home.id)] * 2 == [a["session_id"] for a in answers]


@pytest.mark.slow
def test_a_run_gets_the_uploads_that_its_input_names(api, model):
    home, text = api.session(), unique()
    upload = ok(api.post(f"{home.path}/files", params={"filename": "a.txt"}, content=text), 201)
    parts = [{"type": "text", "text": "Read it."}, {"type": "file", "file": {"file_id": upload["id"]}}]
    run(home, arm(home, input=parts, every_seconds=9000, new_session=True))
    assert model.requests(text)


@pytest.mark.slow
def test_a_sub_agents_session_opens_no_others(api):
    parent = api.session({"type": "builtin", "name": "subagents"})
    parent.send(script(calls("spawn_agent", task="Hi.")))
    problem(parent.children()[0].post("/timers", input="x", delay_seconds=9, new_session=True), 422, "invalid_request")


@pytest.mark.slow
def test_each_run_has_exactly_one_session_across_a_crash(launch):
    service = launch()
    homes = [service.api.session() for _ in range(30)]
    for home in homes:
        arm(home, delay_seconds=0, jitter_seconds=2, new_session=True)
    until(lambda: service.api.all("/sends", source="timer"))
    service.kill()
    api = launch().api
    until(lambda: not api.all("/timers"))
    until(lambda: len(api.all("/sends", status="completed")) == len(homes), 60)
    opened = [each for each in api.all("/sessions") if each["opened_by"]]
    assert sorted(each["opened_by"]["session_id"] for each in opened) == sorted(home.id for home in homes)
    assert {each["last_send"]["index"] for each in opened} == {1}
