"""A tool's context has the send's metadata, and reads and writes entries for as long as the call is its to run."""

import json

import pytest

from tests.support.model import calls, script, unique
from tests.support.postgres import sql
from tests.support.waiting import until
from tests.tools.python.test_progress import python


def entries(session):
    return {entry["path"]: entry for entry in session.get("/entries")["data"]}


def test_plain_and_async_tools_share_entries_with_the_model_and_the_api(api, model):
    session = api.session(python("count"), python("acount"), python("jot"))
    steps = calls("count"), calls("acount"), calls("count"), calls("jot", body="Prefers oolong.")
    session.send(text := script(*steps))
    assert session.texts("tool") == ['["1"]', '["2"]', '["3"]', "null"]
    assert {path: entry["author"] for path, entry in entries(session).items()} == {"count": "tool", "note": "tool"}
    notices = [m["content"] for m in model.requests(text)[-1]["messages"] if "<notice" in str(m["content"])]
    assert "Prefers oolong." in str(notices[-1])


def test_a_users_entries_outlast_the_session_and_are_not_another_users(api):
    ann, bob = unique(), unique()
    sessions = [api.session(python("count"), session={"user": user}) for user in (ann, ann, bob, None)]
    for session in sessions:
        session.send(script(calls("count", scope="user")))
    *counts, (refusal,) = (session.texts("tool") for session in sessions)
    assert counts == [['["1"]'], ['["2"]'], ['["1"]']] and "has no user" in refusal


def test_a_wrong_use_of_entries_is_an_error_that_says_what_to_do(api):
    session = api.session(python("jot"))
    session.send(script(calls("jot", body="a", forget_to_await=True), calls("jot", body="a", times=50_001)))
    blocking, too_long = session.texts("tool")
    assert "await context.entries.awrite" in blocking and "at most 50000" in too_long and not entries(session)


@pytest.mark.parametrize("background", [False, True])
def test_a_tool_gets_copies_of_the_sessions_and_the_sends_metadata(api, background):
    session = api.session(python("labels", background=background), session={"metadata": {"plan": "pro"}})
    send = session.send(script(calls("labels")), metadata={"ticket": 7})
    until(lambda: entries(session))
    assert json.loads(entries(session)["labels"]["body"]) == [{"plan": "pro"}, {"ticket": 7}]
    assert (session.get()["metadata"], send["metadata"]) == ({"plan": "pro"}, {"ticket": 7})


@pytest.mark.parametrize("ending", ["timeout", "abort", "takeover"])
def test_a_call_that_is_over_cannot_change_entries(api, service, tmp_path, ending):
    session = api.session(python("write_late", timeout_seconds=1 if ending == "timeout" else 60))
    session.start(script(calls("write_late", gate=str(gate := tmp_path / "gate"))))
    until(lambda: entries(session))
    if ending == "takeover":
        # This is what another process's claim does. The tool's own process has yet to hear of it.
        sql(
            service.settings["database_url"],
            f"UPDATE everloop.sessions SET epoch = epoch + 1 WHERE public_id = '{session.id}'",
        )
    else:
        if ending == "abort":
            session.abort()
        session.wait()
    gate.touch()
    until(lambda: (outcome := gate.with_suffix(".outcome")).exists() and outcome.read_text())
    assert gate.with_suffix(".outcome").read_text().count("can no longer write entries") == 2
    assert list(entries(session)) == ["early"]


def test_an_async_tool_cannot_write_while_its_timeout_cancels_it(api):
    session = api.session(python("write_when_cancelled", timeout_seconds=0.05))
    session.send(script(calls("write_when_cancelled")))
    assert "timed out" in session.texts("tool")[0] and not entries(session)
