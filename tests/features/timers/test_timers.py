import json
from datetime import UTC, datetime

import pytest

from tests.support.client import ok, problem, take_until
from tests.support.model import calls, script, unique
from tests.support.postgres import sql
from tests.support.waiting import until

TIMERS = {"type": "builtin", "name": "timers"}


def arm(session, headers=None, **timer):
    return ok(session.post("/timers", headers, **{"input": "tick"} | timer), 201)


def fire(session, timer):
    return ok(session.post(f"/timers/{timer['id']}/fire"), 202)


def test_a_timer_wakes_an_idle_session_with_input_tagged_as_not_from_the_user(api, model):
    session, note = api.session(), unique()
    with session.listening() as stream:
        arm(session, input=note, delay_seconds=0.1)
        assert take_until(stream, "send.completed")[-1].data["send"]["source"] == "timer"
    assert [(m["text"], m["source"]) for m in session.messages("user")] == [(note, "timer")]
    assert "not from the user" in model.requests(note)[0]["messages"][1]["content"]
    assert session.get("/timers")["data"] == []


def test_only_a_timers_send_may_pass_its_turn(api):
    session = api.session()
    fire(session, arm(session, input=script(calls("pass_turn")), at="2999-01-01T00:00:00Z"))
    passed = session.wait()
    assert (passed["stop_reason"], passed["output_text"], passed["rounds"]) == ("passed", "", 1) and passed["silent"]
    session.send(script(calls("pass_turn")))
    assert [message["is_error"] for message in session.messages("tool")] == [False, True]


@pytest.mark.slow
def test_an_interval_repeats_until_it_is_deleted(api):
    session = api.session()
    timer = arm(session, every_seconds=0.2)
    until(lambda: len(session.get("/sends")["data"]) >= 3)
    ok(api.delete(f"{session.path}/timers/{timer['id']}"), 204)
    problem(session.post(f"/timers/{timer['id']}/fire"), 404, "timer_not_found")


def test_missed_slots_collapse_into_one(api, service):
    session = api.session()
    timer = arm(session, every_seconds=3600)
    back_ten_slots = "UPDATE everloop.timers SET next_at = next_at - interval '10 hours' WHERE id = $1"
    sql(service.settings["database_url"], back_ten_slots, timer["id"])
    until(lambda: session.get()["last_send"])
    assert session.get("/timers")["data"][0]["next_at"] == timer["next_at"]
    assert len(session.get("/sends")["data"]) == 1


def test_a_timer_queues_behind_a_waiting_send_and_adds_no_second(api):
    session = api.session({"type": "python", "name": "guarded"})
    session.send(script(calls("guarded")))
    timer = arm(session, cron="0 0 1 1 *", timezone="Asia/Tokyo")
    assert timer["next_at"].endswith("-12-31T15:00:00Z")
    assert [(send["index"], send["status"]) for send in (fire(session, timer), fire(session, timer))] == [
        (2, "queued")
    ] * 2
    session.abort()
    assert session.wait(2)["status"] == "completed"
    assert session.get("/timers")["data"][0]["next_at"] == timer["next_at"]


def test_user_input_cancels_only_the_timers_that_ask_for_it(api):
    session = api.session()
    nudge, kept = arm(session, delay_seconds=999, cancel_on_user_input=True), arm(session, every_seconds=999)
    fire(session, kept)
    assert [timer["id"] for timer in session.get("/timers")["data"]] == [nudge["id"], kept["id"]]
    session.send("I am back.")
    assert [timer["id"] for timer in session.get("/timers")["data"]] == [kept["id"]]


def test_a_repeat_with_the_same_key_is_one_timer(api):
    session = api.session()
    first, second = (arm(session, delay_seconds=999, headers={"Idempotency-Key": "k"}) for _ in range(2))
    assert [first] == [second] == session.get("/timers")["data"]


@pytest.mark.parametrize(
    ("timer", "named"),
    [
        ({"cron": "61 * * * *"}, "cron: Bad minute"),
        ({"cron": "every day"}, "cron: Wrong number of fields"),
        ({"cron": "0 0 30 2 *"}, "cron: Bad day-of-month"),
        ({"cron": "0 9 * * *", "timezone": "Mars/Olympus"}, "timezone: 'Mars/Olympus'"),
        ({"cron": "0 9 * * *", "timezone": "../etc"}, "timezone"),
        ({"cron": "0 9 * * *", "every_seconds": 60}, "cron already repeats"),
        ({"at": "2999-01-01T09:00:00"}, "at: give an offset or a timezone"),
        ({"at": "2999-01-01", "timezone": "UTC"}, "at: give a time of day"),
        ({"cron": "0 0 9 * * *"}, "six fields, which is ambiguous"),
        ({"delay_seconds": 5, "jitter_seconds": -1}, "jitter_seconds"),
        ({"at": "2999-01-01T09:00:00Z", "delay_seconds": 1}, "give one of"),
        ({}, "give one of"),
        ({"at": 5}, "at: give an RFC 3339 time"),
        ({"delay_seconds": True}, "delay_seconds: give a number"),
        ({"delay_seconds": 5, "timezone": "Asia/Tokyo"}, "timezone applies to cron"),
        ({"delay_seconds": 1e30}, "delay_seconds"),
        ({"every_seconds": 0}, "every_seconds"),
    ],
)
def test_a_bad_schedule_is_refused_by_name(api, timer, named):
    assert named in problem(api.session().post("/timers", input="x", **timer), 422, "invalid_request")["detail"]


def test_the_model_schedules_lists_and_cancels_only_its_own_wakeups(api):
    session = api.session(TIMERS)
    operators = arm(session, delay_seconds=999)
    session.send(
        script(calls("schedule_wakeup", note="stretch", every_seconds=60), calls("list_wakeups"), calls("current_time"))
    )
    scheduled, listed, time = session.texts("tool")
    wakeup = json.loads(scheduled)
    assert json.loads(listed) == [wakeup] and wakeup["note"] == "stretch"
    assert abs(datetime.fromisoformat(time.split()[0]) - datetime.now(UTC)).total_seconds() < 60
    session.send(script(calls("cancel_wakeup", id=operators["id"]), calls("cancel_wakeup", id=wakeup["id"])))
    assert [message["is_error"] for message in session.messages("tool")[3:]] == [True, False]
    assert session.get("/timers")["data"] == [operators]


def test_a_wakeup_cannot_arm_the_next_one_sooner_than_a_minute(api):
    session = api.session(TIMERS)
    woken = fire(
        session, arm(session, input=script(calls("schedule_wakeup", note="n", delay_seconds=0)), delay_seconds=99)
    )
    session.wait()
    gap = datetime.fromisoformat(session.get("/timers")["data"][0]["next_at"]) - datetime.fromisoformat(
        woken["created_at"]
    )
    assert gap.total_seconds() == 60


def test_the_model_may_arm_ten_wakeups_and_none_faster_than_a_minute(api):
    session = api.session(TIMERS)
    refused = {"every_seconds": 59}, {"cron": "* * * * * *"}, {"cron": "bad"}, {"at": "2001-01-01T00:00:00Z"}
    steps = [calls("schedule_wakeup", note="n", **schedule) for schedule in refused]
    session.send(script(*steps, calls(*["schedule_wakeup"] * 11, note="n", delay_seconds=999)))
    assert [message["is_error"] for message in session.messages("tool")] == [True] * 4 + [False] * 10 + [True]
    assert len(session.get("/timers")["data"]) == 10


def test_the_model_sets_and_reads_local_times(api):
    session = api.session(TIMERS, session={"timezone": "Asia/Tokyo"})
    session.send(script(calls("schedule_wakeup", note="n", at="2800-01-01T09:00")))
    assert session.get("/timers")["data"][0]["next_at"] == "2800-01-01T00:00:00Z"
    ok(api.patch(session.path, json={"timezone": "Asia/Dubai"}))
    session.send(script(calls("list_wakeups")))
    scheduled, [listed] = map(json.loads, session.texts("tool"))
    assert (scheduled["next_at"], listed["next_at"]) == ("2800-01-01T09:00:00+09:00", "2800-01-01T09:00:00+04:00")
