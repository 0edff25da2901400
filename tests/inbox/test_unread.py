"""A session's `unread`, `read_through` and `last_reply_at`."""

import pytest

from tests.inbox.feeds import Feed, mark, wake
from tests.support.client import Session, kinds, ok, problem
from tests.support.model import calls, script, unique
from tests.support.waiting import until

BY_USER = {"by": "user"}


@pytest.fixture
def feed(api):
    return Feed(api)


def marks(view):
    return view["unread"], view["read_through"]


def test_replies_are_unread_until_they_are_marked(feed):
    session, other = feed.session(), feed.session()
    assert (marks(session.get()), session.get()["last_reply_at"]) == ((0, 0), None)
    session.send("One.")
    wake(session, script({"text": "Two."}))
    wake(session, script(calls("pass_turn")))
    assert marks(session.get()) == (2, 0)
    assert session.get()["last_reply_at"] == next(m for m in session.messages() if m["text"] == "Two.")["created_at"]
    for unread, expected in ((True, session), (False, other)):
        assert [each["id"] for each in feed.api.all("/sessions", user=feed.user, unread=unread)] == [expected.id]

    assert marks(mark(session, 1)) == (1, 1)
    assert marks(mark(session, 10**12)) == (0, 3)
    session.send("Four.")
    assert marks(mark(session, 1)) == (1, 3)
    for bad in (-1, None, "all"):
        problem(feed.api.patch(session.path, json={"read_through": bad}), 422, "invalid_request")


def test_a_send_is_unread_when_it_asks_and_again_when_it_replies(feed, model):
    session = feed.session(model.endpoint("pay").tool(approval=BY_USER))
    both = {"tools": [{"name": "pay", "args": {"to": name}} for name in ("a", "b")]}
    first, second = session.send(script(both, {"text": "Paid."}))["pending"]
    assert marks(session.get()) == (1, 0) and marks(mark(session, 1)) == (0, 1)
    session.approve(first)
    assert marks(session.get()) == (0, 1)
    session.approve(second)
    assert marks(session.get()) == (1, 1) and marks(mark(session, 1)) == (0, 1)


def test_what_only_an_operator_can_answer_is_not_unread(feed, model):
    session = feed.session(model.endpoint("pay").tool(approval=True))
    assert session.send(script(calls("pay")))["status"] == "waiting"
    assert session.get()["unread"] == 0


def test_a_mark_does_not_cover_an_earlier_send_that_replies_later(feed, model):
    session, gates = feed.session(), (unique(), unique())
    session.start(script({"text": "Never.", "hold": [gates[0], 0]}))
    session.start(script({"text": "Late.", "hold": [gates[1], 0]}))
    session.send(script({"text": "Urgent."}), on_busy="interrupt")
    assert marks(mark(session, 3)) == (0, 3)
    for gate in gates:
        model.release(gate)
    session.wait(2)
    assert marks(session.get()) == (1, 3) and marks(mark(session, 2)) == (0, 3)


def test_a_superseded_reply_is_no_longer_unread(feed):
    session = feed.session()
    for text in ("One.", "Two.", "Three."):
        session.send(text)
    session.send("Two, again.", after_send=1)
    assert session.get()["unread"] == 2 and marks(mark(session, 3)) == (1, 3)


def test_copies_and_added_history_start_as_read(feed):
    original = feed.session()
    original.add_history({"role": "user", "content": "Hello."}, {"role": "assistant", "content": "Hi."})
    assert marks(original.get()) == (0, 1)
    original.send("More.")
    for response in (original.post("/fork"), feed.api.post("/sessions/import", json=original.get("/export"))):
        copy = Session(feed.api, ok(response, 201)["id"])
        assert (marks(copy.get()), copy.get()["last_reply_at"]) == ((0, 2), original.get()["last_reply_at"])
        copy.send("And more.")
        assert marks(copy.get()) == (1, 2)


@pytest.mark.slow
def test_a_request_of_background_work_makes_its_send_unread(feed, model):
    look = model.endpoint("look", hold=1)
    tools = {"type": "builtin", "name": "subagents"}, look.tool(), model.endpoint("pay").tool(approval=BY_USER)
    session = feed.session(*tools)
    task = script(calls("look"), calls("pay"))
    session.send(script(calls("spawn_agent", task=task, background=True), {"text": "On it."}))
    assert marks(mark(session, 1)) == (0, 1)
    look.release()
    until(lambda: session.get()["unread"] == 1)
    assert session.get()["pending"] and feed.events()[-1].data["session"]["unread"] == 1


@pytest.mark.slow
def test_a_request_that_was_read_stays_read_when_its_send_is_deferred(feed, model):
    session = feed.session(model.endpoint("pay").tool(approval=BY_USER))
    wake(session, script(calls("pay")))
    assert marks(session.get()) == (1, 0) and marks(mark(session, 1)) == (0, 1)
    session.send("Good morning.")
    until(lambda: "child.waiting" in kinds(session.events()))
    assert marks(session.get()) == (1, 1)
