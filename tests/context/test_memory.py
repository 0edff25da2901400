"""Entries, memory providers and lessons."""

import pytest

from everloop.context.lessons import extract_lessons
from everloop.domain.message import Message, ToolCall
from tests.support.client import ok, problem
from tests.support.model import calls, script, unique, untimed
from tests.support.waiting import until

MEMORY = {"type": "builtin", "name": "memory"}


def entries(session):
    return {entry["path"]: entry for entry in session.api.all(f"{session.path}/entries", limit=3)}


def tail(session, text="Hello."):
    send = session.send(f"{script({'text': 'Hi.'})} {text}")
    messages = untimed(session.prompt(send["index"])["request"]["messages"])
    return "\n".join(m["content"] for m in messages if m["role"] == "user" and m["content"].startswith("<notice"))


def use(session, *steps):
    before = len(session.messages("tool"))
    session.send(script(*(calls(f"memory_{name}", **arguments) for name, arguments in steps)))
    return [("error: " if m["is_error"] else "") + m["text"] for m in session.messages("tool")[before:]]


def test_the_model_writes_reads_edits_moves_and_deletes_entries(api):
    session = api.session(MEMORY)
    use(
        session,
        ("write", {"path": "trip/plan", "body": "one\r\ntwo\r\nthree"}),
        ("write", {"path": "pet", "body": "A cat."}),
    )
    assert use(
        session,
        ("edit", {"path": "trip/plan", "old": "two", "new": "2"}),
        ("read", {"path": "trip/plan", "first_line": 2, "last_line": 3}),
        ("read", {"path": "trip/*"}),
        ("read", {"query": "cats"}),
        ("edit", {"path": "trip/plan", "old": "e", "new": ""}),
        ("move", {"path": "pet", "to": "trip/plan"}),
        ("move", {"path": "pet", "to": "pets/cat"}),
        ("delete", {"path": "trip/plan"}),
        ("write", {"path": "x", "body": "x", "scope": "user"}),
    ) == [
        "Edited.",
        "2\r\nthree",
        "trip/plan (note), full: one 2 three",
        "pet (note), full: A cat.",
        "error: The old text occurs 3 times in trip/plan. It must occur exactly once.",
        "error: There is already an entry at trip/plan.",
        "Moved.",
        "Deleted.",
        "error: scope: this session has no user, so it has no user scope",
    ]
    assert entries(session)["pets/cat"]["author"] == "model"


@pytest.mark.slow
def test_entries_are_shown_at_their_fidelity_and_never_in_the_log(api):
    session = api.session(MEMORY)
    assert tail(session) == ""
    for level in ("full", "summary", "index", "archive"):
        ok(
            session.post("/entries", path=f"at-{level}", body=f"body-{level}", summary=f"gist-{level}", fidelity=level),
            201,
        )
    text = tail(session)
    assert all(part in text for part in ("body-full", "gist-summary", "at-index", "of 4000 tokens"))
    assert not any(part in text for part in ("body-summary", "gist-index", "archive"))
    assert "body-full" not in str(session.messages())
    assert "at-archive" in use(session, ("read", {"query": "body-archive"}))[0]
    use(session, ("fidelity", {"path": "at-archive", "fidelity": "full"}))
    assert "body-archive" in tail(session)


@pytest.mark.slow
def test_over_budget_the_oldest_unpinned_are_demoted_and_none_deleted(api):
    session = api.session(context={"entries_tokens": 500})
    for n in range(6):
        ok(session.post("/entries", path=f"e{n}", body=f"text{n} " * 70, pinned=n == 0), 201)
    assert len(tail(session)) // 4 <= 500
    assert [entry["fidelity"] for entry in entries(session).values()] == ["full"] + ["summary"] * 3 + ["full"] * 2
    assert entries(session)["e0"]["fidelity"] == "full" and entries(session)["e3"]["body"] == "text3 " * 70


@pytest.mark.slow
def test_user_entries_reach_that_users_other_sessions_and_outlive_them(api):
    user = unique("a/b")
    first, second, strangers = (api.session(MEMORY, session={"user": name}) for name in (user, user, unique()))
    use(
        first,
        ("write", {"path": "diet", "body": "No peanuts.", "scope": "user"}),
        ("write", {"path": "own", "body": "Mine."}),
    )
    ok(api.delete(first.path), 204)
    assert "No peanuts." in tail(second) and "Mine." not in tail(second) and tail(strangers) == ""

    (entry,) = api.all(f"/users/{user}/entries")
    problem(api.delete(f"{strangers.path}/entries/{entry['id']}"), 404, "entry_not_found")
    ok(api.patch(f"{second.path}/entries/{entry['id']}", json={"fidelity": "archive"}))
    assert tail(second) == "" and "No peanuts." in tail(second, "Are peanuts fine?")
    ok(api.delete(f"/users/{user}/entries/{entry['id']}"), 204)
    assert entries(second) == {}


def test_a_sessions_small_budget_demotes_no_user_entry_and_its_export_has_none(api):
    session = api.session(context={"entries_tokens": 200}, session={"user": unique()})
    for n in range(5):
        ok(session.post("/entries", path=f"u{n}", body="allergic " * 12, scope="user"), 201)
    ok(session.post("/entries", path="own", body="word " * 4000), 201)
    assert "allergic" in tail(session) and session.prompt(1)["exact"]
    assert [entry["fidelity"] for entry in entries(session).values()] == ["summary"] + ["full"] * 5
    assert "allergic" not in str(session.get("/export"))


@pytest.mark.slow
def test_a_plugins_memory_is_recalled_once_a_send_and_told_of_its_end(api, model):
    first, second = (
        api.session({"type": "python", "name": "add"}, memory_provider="diary", session={"user": "d"}) for _ in "12"
    )
    first.send(text := script(calls("add", a=1, b=1), {"text": "Noted: blue."}))
    one, two = (request["messages"][-1]["content"] for request in model.requests(text))
    assert one == two and "recall " in one

    def recalled():
        second.send(marker := unique())
        return "Noted: blue." in model.requests(marker)[0]["messages"][-1]["content"]

    until(recalled)
    assert not second.prompt(1)["exact"] and "Noted" not in str(second.messages())


@pytest.mark.slow
def test_a_plugins_memory_is_given_the_reply_to_an_event_and_not_its_input(api, model):
    of_user = {"user": unique("user"), "metadata": {"keep_all": True}}
    first, second = (api.session(memory_provider="diary", session=of_user) for _ in "12")
    first.send(script({"text": "Noted: red."}) + " hush", source="event")

    def recalled():
        second.send(marker := unique())
        return "Noted: red." in (text := str(model.requests(marker)[0])) and text

    assert "hush" not in until(recalled)


def test_a_memory_that_fails_is_only_an_event(api):
    session = api.session(memory_provider="diary", session={"metadata": {"break": True}})
    assert session.send("Hello.")["status"] == "completed"
    until(
        lambda: [f.data["operation"] for f in session.events() if f.type == "memory.failed"] == ["recall", "remember"]
    )


def test_a_failure_and_then_a_success_leave_a_lesson(api, model):
    schema = {"properties": {"day": {"type": "integer"}}}
    session = api.session(MEMORY, model.endpoint().tool(parameters=schema), session={"user": unique()})
    session.send(script(calls("act", day="monday", token="t"), calls("act", day=1, token="t")))
    lesson = entries(session)["lessons/act"]
    assert (lesson["kind"], lesson["scope"]) == ("lesson", "user") and "worked with another day" in lesson["body"]
    assert "monday" not in lesson["body"] and lesson["body"] in tail(session)


@pytest.mark.parametrize(
    "error",
    ["bad key hunter-two", "Bearer hunter", "password=hunter", "token: hunter", "at db://me:hunter@host", "sk-hunter"],
)
def test_a_lesson_holds_no_secret(error):
    failed, worked = ToolCall("login", '{"auth": {"pass": "hunter-two"}}'), ToolCall("login", '{"auth": "hunter3"}')
    send = [Message("assistant", "model", "", tool_calls=[failed, worked])]
    send += [Message("tool", "tool", error, tool_call_id=call.id, is_error=call is failed) for call in (failed, worked)]
    assert "hunter" not in extract_lessons(send)["login"]
