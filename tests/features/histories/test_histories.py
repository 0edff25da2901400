import pytest

from tests.support.client import Session, ok, problem, replies
from tests.support.model import calls, script, unique, untimed

GUARDED = {"type": "python", "name": "guarded"}


def user(text):
    return {"role": "user", "content": text}


def asks(*ids):
    return {
        "role": "assistant",
        "tool_calls": [{"id": id_, "function": {"name": "f", "arguments": "{}"}} for id_ in ids],
    }


def result(id_, text):
    return {"role": "tool", "tool_call_id": id_, "content": text}


def test_history_is_stored_as_it_came_and_repaired_in_the_prompt_only(api, model):
    session, tag = api.session(), unique()
    history = [
        *(
            {"role": "assistant", "content": "Welcome."},
            user(tag),
            asks("a", "b"),
            result("b", "bee"),
            result("x", "stray"),
        ),
        *(asks("a"), result("a", "second a"), user("Thanks."), {"role": "assistant", "content": None}),
    ]
    assert session.add_history({"role": "system", "content": "Be kind."}, *history)["status"] == "idle"
    assert model.requests(tag) == []
    assert [(m["role"], m["text"]) for m in session.messages()] == [
        (m["role"], m.get("content") or "") for m in history
    ]
    assert [send["status"] for send in session.get("/sends")["data"]] == ["completed"] * 3
    assert [frame.data["message"] for frame in session.events() if "message" in frame.data] == session.messages()
    assert session.send("Go on.")["index"] == 4
    messages = model.requests(tag)[0]["messages"]
    assert messages[0]["content"] == "Be kind."
    assert [m["content"] for m in messages if m["role"] == "tool"] == ["<no result was recorded>", "bee", "second a"]


def test_a_result_that_came_after_an_interjection_is_still_paired(api):
    session = api.session()
    session.add_history(user("Go."), asks("a"), user("Hurry."), result("a", "done"))
    session.send("And?")
    shown = untimed(session.prompt(2)["request"]["messages"])
    assert [m["content"] for m in shown] == ["Go.", None, "done", "Hurry.", "And?"]


def test_an_export_masks_a_key_in_a_url(api):
    session = api.session({"type": "http", "name": "t", "url": "http://127.0.0.1/?page=2&api_key=hunter2"})
    assert session.get("/export")["agents"][0]["spec"]["tools"][0]["url"].endswith("?page=2&api_key=********")


def test_history_needs_an_idle_session_and_is_added_whole_or_not_at_all(api):
    session, key = api.session(GUARDED), {"Idempotency-Key": "k"}
    for bad, named in (({"role": "robot"}, "messages.1.role"), ({"role": "system", "content": "Late."}, "messages.1")):
        assert named in problem(session.post("/messages", messages=[user("a"), bad]), 422, "invalid_request")["detail"]
    for _ in range(2):
        ok(session.post("/messages", key, messages=[user("Once.")]), 201)
    assert session.texts() == ["Once."]
    session.send(script(calls("guarded")))
    problem(session.post("/messages", messages=[user("a")]), 409, "session_waiting")


def fork(session, **body):
    return Session(session.api, ok(session.post("/fork", **body), 201)["id"])


def test_a_fork_has_the_history_up_to_a_send_and_goes_its_own_way(api, model):
    act = model.endpoint()
    session = api.session(act.tool(headers={"Authorization": "kept"}), context={"budget_tokens": 1000})
    ok(session.post("/entries", path="early", body="x"), 201)
    for n in range(20):
        session.send(f"input-{n} " + "words " * 80)
    ok(session.post("/entries", path="late", body="x"), 201)
    ok(session.post("/timers", input="tick", delay_seconds=999), 201)
    forked, log = fork(session, send_index=12), session.messages()
    ok(api.delete(session.path), 204)
    assert forked.messages() == log[:24] and forked.get("/timers")["data"] == []
    assert [entry["path"] for entry in forked.get("/entries")["data"]] == ["early"]
    assert forked.send(script(calls("act")))["index"] == 13
    assert act.calls()[0]["headers"]["authorization"] == "kept"
    assert "fold" in forked.sources(13) and "input-12" not in str(forked.prompt(13))
    problem(forked.post("/fork", send_index=99), 404, "send_not_found")


def test_a_fork_of_a_waiting_send_has_no_approval_and_one_of_a_superseded_send_restores_its_branch(api):
    session = api.session(GUARDED)
    session.send("one")
    session.send("two")
    session.send(script(calls("guarded")), after_send=1)
    forked = fork(session)
    assert (forked.get()["status"], session.get()["status"]) == ("idle", "waiting")
    assert forked.texts("tool")[0].startswith("<aborted") and "two" not in forked.texts()
    forked.assert_still_works()
    assert fork(session, send_index=2).texts("user") == ["one", "two"]


@pytest.fixture
def lived_in(api, model):
    name, act = unique(), model.endpoint(bytes=900)
    secrets = {"headers": {"Authorization": "hunter2"}, "secret": "whsec_aHVudGVyMmh1bnRlcjJodW50ZXIyaHVudGVyMg=="}
    spec = {
        "tools": [act.tool(**secrets), GUARDED, {"type": "builtin", "name": "memory"}],
        "context": {"budget_tokens": 1500},
    }
    ok(api.put(f"/agents/{name}", json=spec))
    session = api.session(session={"agent": name, "user": unique(), "metadata": {"a": 1}, "instructions": "Mine."})
    session.send([{"type": "text", "text": "Look."}, {"type": "image_url", "image_url": {"url": "data:,"}}])
    session.send(script(calls("memory_write", path="p", body="Kept.")), metadata={"b": 2})
    ok(api.put(f"/agents/{name}", json=spec | {"model_settings": {"seed": 1}}))
    for n in range(10):
        session.send(script(calls("act"), {"words": 80}), after_send=7 if n == 8 else None)
    session.send(script({"fail": [{"status": 401, "body": "no"}]}))
    ok(session.post("/timers", input="tick", cron="0 9 1 1 *", timezone="Asia/Tokyo"), 201)
    session.send(script(calls("guarded"), {"text": "Approved."}))
    return session


def everything(session):
    def without(items, *names):
        return [{key: value for key, value in item.items() if key not in names} for item in items]

    sends = session.api.all(f"{session.path}/sends", include_superseded=True)
    # A copy starts as read.
    marks = "unread", "read_through"
    return {
        "session": without([session.get()], "id", "agent", "created_at", "last_active_at", "last_send", *marks),
        "sends": without(sends, "session_id", "agent", "last_progress_at"),
        "messages": session.messages(include_superseded=True),
        "text": replies(session.events()),
        "prompts": [session.prompt(send["index"], n + 1) for send in sends for n in range(send["rounds"])],
        "folds": session.get("/folds")["data"],
        "entries": without(session.get("/entries")["data"], "id", "agent", "etag"),
        "timers": without(session.get("/timers")["data"], "paused", "paused_by"),
    }


@pytest.mark.slow
def test_an_export_holds_no_secrets_and_imports_whole_here_and_elsewhere(lived_in, launch):
    for api in (lived_in.api, launch().api):
        before, export = everything(lived_in), lived_in.get("/export")
        assert before["folds"] and not any(secret in str(export) for secret in ("hunter2", "aHVudGVy"))
        copy = Session(api, ok(api.post("/sessions/import", json=export), 201)["id"])
        assert (copy.id == lived_in.id) == (api is not lived_in.api)
        assert everything(copy) == before
        (pending,) = copy.get()["pending"]
        assert copy.resume({"tool_call_id": pending["tool_call_id"], "approve": True})["output_text"] == "Approved."
        copy.assert_still_works()
    problem(api.post("/sessions/import", params={"id": copy.id}, json=export), 409, "session_exists")


def test_a_send_that_was_running_is_imported_as_aborted(api, model):
    slow = model.endpoint(hold=1)
    session = api.session(slow.tool(on_crash="retry"))
    session.start(script(calls("act")))
    session.start("queued")
    slow.wait_for_call()
    copy = Session(api, ok(api.post("/sessions/import", json=session.get("/export")), 201)["id"])
    assert [send["status"] for send in copy.get("/sends")["data"]] == ["aborted"] * 2
    copy.assert_still_works()
    assert "unknown" in copy.texts("tool")[0] and len(slow.calls()) == 1


@pytest.mark.slow
def test_a_damaged_export_is_refused_by_name_and_leaves_nothing(lived_in, api):
    for path, value, named in (
        (("version",), 2, "version"),
        (("sends", 1, "index"), 1, "nothing occurs twice"),
        (("sends", 1, "messages", 0, "seq"), 1, "seq rises"),
        (("sends", 1, "agent"), 9, "position in agents"),
        (("sends", 1, "status"), "running", "agrees with its ended_at"),
        (("folds",), [], "names a send"),
        (("rounds", 0, "latency_ms"), 10**12, "does not fit"),
        (("rounds", 0, "plan", "last_seq"), 2**40, "out of range"),
        (("timers", 0, "cron"), "never", "cron"),
    ):
        export = place = lived_in.get("/export")
        for step in path[:-1]:
            place = place[step]
        place[path[-1]] = value
        refusal = api.post("/sessions/import", params={"id": "damaged"}, json=export)
        assert named in problem(refusal, 422, "invalid_request")["detail"]
    problem(api.get("/sessions/damaged"), 404, "session_not_found")
