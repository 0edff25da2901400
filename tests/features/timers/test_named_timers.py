from datetime import UTC, datetime, timedelta

import pytest

from tests.support.client import Session, ok, problem
from tests.support.model import unique
from tests.support.postgres import sql
from tests.support.waiting import until

FAR = "2800-01-01T09:00:00Z"


def put(session, name="brief", **timer):
    return session.api.put(f"{session.path}/timers/{name}", json={"input": "tick"} | timer)


def test_put_makes_a_timer_and_moves_it_only_if_its_schedule_changes(api):
    session = api.session()
    made = ok(put(session, every_seconds=9000), 201)
    assert made["name"] == "brief" and ok(put(session, every_seconds=9000)) == made
    reworded = ok(put(session, every_seconds=9000, input="tock"))
    assert reworded == made | {"input": [{"type": "text", "text": "tock"}]}
    moved = ok(put(session, made["id"], at=FAR))
    assert (moved["id"], moved["name"], moved["next_at"], moved["every_seconds"]) == (made["id"], "brief", FAR, None)
    assert session.get("/timers")["data"] == [moved]
    problem(put(session, "no name", at=FAR), 422, "invalid_request")


def test_a_name_works_wherever_an_id_does(api):
    session = api.session(session={"user": unique()})
    made = ok(put(session, every_seconds=9000), 201)
    assert session.get("/timers/brief") == made
    assert ok(session.post("/timers/brief/pause"))["paused"] and not ok(session.post("/timers/brief/unpause"))["paused"]
    assert ok(session.post("/timers/brief/fire"), 202)["metadata"] == {"timer_id": made["id"], "timer_name": "brief"}
    ok(api.delete(f"{session.path}/timers/brief"), 204)
    assert session.get("/timers")["data"] == []


@pytest.mark.parametrize("start", [{"delay_seconds": 0}, {"at": "2020-01-01T00:00:00Z"}])
def test_a_repeated_put_does_not_fire_a_one_shot_again(api, start):
    session = api.session()
    made = ok(put(session, **start), 201)
    session.woken(1)
    again = ok(put(session, **start))
    assert (again["id"], again["last_send"], again["paused"]) == (made["id"], 1, False) and again["ended_at"]
    assert session.get("/timers")["data"] == api.all("/timers", session_id=session.id) == []
    problem(session.post("/timers/brief/fire"), 404, "timer_not_found")
    assert ok(put(session, at=FAR), 201)["ended_at"] is None
    assert session.get()["last_send"]["index"] == 1


@pytest.mark.slow
def test_deleting_an_ended_timer_lets_the_same_put_start_it_again(api):
    session = api.session()
    ok(put(session, delay_seconds=0), 201)
    session.woken(1)
    ok(api.delete(f"{session.path}/timers/brief"), 204)
    ok(put(session, delay_seconds=0), 201)
    session.woken(2)


def test_put_pauses_and_unpauses(api):
    session = api.session()
    made = ok(put(session, at=FAR), 201)
    assert ok(put(session, at=FAR, paused=True)) == made | {"paused": True, "paused_by": "api"}
    assert ok(put(session, at=FAR)) == made


@pytest.mark.slow
def test_a_copy_keeps_its_timers_settings_and_a_repeated_put_starts_none_of_them(api):
    session = api.session(session={"timezone": "Asia/Tokyo"})
    settings = {"at": "2800-01-01T09:00", "jitter_seconds": 60, "new_session": True, "public": True}
    made = ok(put(session, **settings), 201)
    ok(put(session, "once", delay_seconds=0), 201)
    session.woken(1)
    export = session.get("/export")
    copy = Session(api, ok(api.post("/sessions/import", params={"id": unique()}, json=export), 201)["id"])
    assert ok(put(copy, **settings)) == made | {"paused": True, "paused_by": "import"}
    assert ok(put(copy, "once", delay_seconds=0))["ended_at"]
    assert ok(put(copy, **settings, paused=False)) == made
    export["timers"][0]["name"] = export["timers"][1]["name"]
    problem(api.post("/sessions/import", params={"id": unique()}, json=export), 422, "invalid_request")


@pytest.mark.slow
def test_a_stored_line_of_six_fields_still_fires_and_can_be_copied(api, service):
    session = api.session()
    timer = ok(put(session, cron="@yearly", paused=True), 201)
    as_stored = "UPDATE everloop.timers SET cron = '15 0 0 1 1 *', next_at = now(), paused_by = NULL WHERE id = $1"
    sql(service.settings["database_url"], as_stored, timer["id"])
    session.woken(1)
    copy = Session(
        api, ok(api.post("/sessions/import", params={"id": unique()}, json=session.get("/export")), 201)["id"]
    )
    assert ok(copy.post("/timers/brief/unpause"))["next_at"].endswith("-01-01T00:00:15Z")


def test_a_timer_follows_its_sessions_time_zone_unless_it_names_one(api):
    session = api.session()

    def times():
        return {timer["name"]: timer["next_at"][5:16] for timer in session.get("/timers")["data"]}

    def move(zone):
        ok(api.patch(session.path, json={"timezone": zone}))

    # The timers are paused, so that the date of the test cannot matter.
    ok(put(session, "own", cron="0 9 15 6 *", timezone="Asia/Kolkata", paused=True), 201)
    assert ok(put(session, "follows", cron="0 9 15 6 *", paused=True), 201)["timezone"] == "UTC"
    assert times() == {"own": "06-15T03:30", "follows": "06-15T09:00"}
    move("Asia/Tokyo")
    ok(put(session, "local", at="2800-01-01T09:00"), 201)
    ok(put(session, "fixed", at="2800-01-01T09:00:00+09:00"), 201)
    fixed = {"own": "06-15T03:30", "fixed": "01-01T00:00"}
    assert times() == fixed | {"follows": "06-15T00:00", "local": "01-01T00:00"}
    move("Asia/Dubai")
    assert ok(put(session, "local", at="2800-01-01T09:00"))["timezone"] == "Asia/Dubai"
    assert times() == fixed | {"follows": "06-15T05:00", "local": "01-01T05:00"}
    move(None)
    assert times() == fixed | {"follows": "06-15T09:00", "local": "01-01T09:00"}


def test_jitter_spreads_timers_after_their_slot_and_a_repeat_keeps_each_time(api):
    session, slot = api.session(), datetime.fromisoformat(FAR)
    made = [ok(put(session, f"t{n}", at=FAR, jitter_seconds=600), 201) for n in range(5)]
    delays = {datetime.fromisoformat(timer["next_at"]) - slot for timer in made}
    assert len(delays) == 5 and all(timedelta() <= delay <= timedelta(seconds=600) for delay in delays)
    assert ok(put(session, "t0", at=FAR, jitter_seconds=600)) == made[0]
    assert ok(put(session, "t0", at=FAR))["next_at"] == FAR


@pytest.mark.slow
def test_a_timer_with_jitter_fires_no_sooner_than_it_says(api):
    session = api.session()
    due = datetime.fromisoformat(ok(put(session, delay_seconds=0, jitter_seconds=1), 201)["next_at"])
    until(lambda: session.get()["last_send"])
    assert (
        due - timedelta(seconds=0.05)
        <= datetime.fromisoformat(session.get("/sends/1")["created_at"])
        <= datetime.now(UTC)
    )
