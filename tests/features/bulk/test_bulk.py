from datetime import UTC, datetime

import pytest

from tests.support.client import ok, problem
from tests.support.model import calls, script, unique

DOWN = {"text": "Back.", "fail": [{"status": 401, "body": {"error": {"message": "bad key"}}}]}


@pytest.fixture
def agent(api):
    ok(api.put(f"/agents/{(name := unique())}", json={"tools": [{"type": "python", "name": "guarded"}]}))
    return name


def ids(sends):
    return {send["session_id"] for send in sends}


def test_failed_sends_are_found_and_resumed_in_bulk(api, agent):
    *failed, moved_on, waiting = (api.session(session={"agent": agent}) for _ in range(6))
    for session in (*failed, moved_on):
        session.send(script(DOWN))
    moved_on.send("later")
    waiting.send(script(calls("guarded")))
    assert ids(api.all("/sends", agent=agent, error_code="auth", limit=2)) == {s.id for s in (*failed, moved_on)}

    for dry_run in (True, False):
        assert {session.get("/sends/1")["status"] for session in failed} == {"failed"}
        report = ok(api.post("/sends/resume", json={"filter": {"agent": agent}, "dry_run": dry_run}))
        assert ids(report["resumed"]) == {session.id for session in failed}
        assert report["skipped"] == [
            {"tenant": "default", "session_id": moved_on.id, "index": 1, "reason": "send_superseded"}
        ]
    assert {session.wait()["output_text"] for session in failed} == {"Back."}
    report = ok(api.post("/sends/resume", json={"filter": {"agent": agent, "status": "waiting"}}))
    assert [skipped["reason"] for skipped in report["skipped"]] == ["not_failed"]


@pytest.mark.slow
def test_bulk_abort_ends_running_waiting_and_queued_sends(api, agent):
    running, waiting, done = (api.session(session={"agent": agent}) for _ in range(3))
    running.start(script({"words": 3, "hold": ["never", 2]}))
    running.start("queued")
    waiting.send(script(calls("guarded")))
    done.send("hello")
    for dry_run in (True, False):
        assert len(ok(api.post("/sends/abort", json={"filter": {"agent": agent}, "dry_run": dry_run}))["aborted"]) == 3
    assert sorted(send["status"] for send in api.all("/sends", agent=agent)) == ["aborted"] * 3 + ["completed"]
    assert "queued" not in running.texts("user")


def test_a_bulk_abort_whose_body_was_lost_aborts_nothing(api, agent):
    waiting = api.session(session={"agent": agent})
    waiting.send(script(calls("guarded")))
    assert "give a filter" in ok(api.post("/sends/abort"), 422)["detail"]
    assert waiting.get()["status"] == "waiting"


def test_sends_are_filtered_by_time_source_and_lack_of_progress(api, agent):
    early, stalled = (api.session(session={"agent": agent}) for _ in range(2))
    early.send("hello")
    between = datetime.now(UTC).isoformat()
    stalled.start(script({"words": 3, "hold": ["never", 2]}))
    for wanted, sessions in (
        ({"until": between}, {early.id}),
        ({"since": between}, {stalled.id}),
        ({"stalled_seconds": 0}, {stalled.id}),
        ({"stalled_seconds": 600}, set()),
        ({"source": "timer"}, set()),
    ):
        assert ids(api.all("/sends", agent=agent, **wanted)) == sessions


def test_pending_lists_every_waiting_call_by_kind(api):
    session = api.session({"type": "python", "name": "guarded"}, {"type": "client", "name": "pick"})
    session.send(script(calls("pick", "guarded")))

    def mine(**params):
        return [call["name"] for call in api.all("/pending", **params) if call["session_id"] == session.id]

    assert (sorted(mine(limit=1)), mine(kind="approval")) == (["guarded", "pick"], ["guarded"])
    session.abort()
    assert mine() == []


def test_a_dismissed_failure_is_neither_listed_nor_resumed_in_bulk_until_it_fails_again(api):
    ok(api.put(f"/agents/{(name := unique('agent'))}", json={}))
    session = api.session(session={"agent": name})
    session.send(script({"fail": [{"status": 401}] * 2, "text": "Back."}))
    assert ok(session.post("/sends/1/dismiss"))["dismissed"] is True
    assert api.all("/sends", agent=name) == [] and len(api.all("/sends", agent=name, dismissed=True)) == 1
    assert ok(api.post("/sends/resume", json={"filter": {"agent": name}}))["resumed"] == []
    imported = ok(api.post("/sessions/import", json=session.get("/export")), 201)
    assert imported["last_send"]["dismissed"] is True
    session.resume()
    assert [send["status"] for send in api.all("/sends", agent=name)] == ["failed"]
    session.resume()
    problem(session.post("/sends/1/dismiss"), 409, "not_failed")
