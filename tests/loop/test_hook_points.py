import re
import sys

import pytest

from tests.support.client import replies
from tests.support.model import calls, script
from tests.support.service import Service
from tests.support.waiting import until

ACT_THEN_SAY = {"text": "On it.", **calls("act", n=2)}, {"text": "Done."}


@pytest.fixture(scope="module")
def hooked(postgres, usual_settings):
    program = [sys.executable, "-m", "tests.support.hooked"]
    with Service(program=program, database_url=postgres.new_database(), **usual_settings) as service:
        yield service


def session_with(hooked, *tools, **actions):
    return hooked.api.session(*tools, session={"metadata": {k.replace("_", "."): v for k, v in actions.items()}})


def fired(hooked, session):
    return re.findall(rf"hook {session.id} (\S+)", hooked.output)


def test_the_points_fire_in_order(hooked, model):
    session = session_with(hooked, model.endpoint().tool())
    session.send(script(*ACT_THEN_SAY))
    until(lambda: "send.end" in fired(hooked, session))
    ask = ["round.start", "model.before", "model.after", "message.append"]
    assert fired(hooked, session) == [
        *("send.start", "message.append", *ask, "tool.before", "tool.after", "message.append", "round.end"),
        *(*ask, "round.end", "send.finishing", "send.end"),
    ]


@pytest.mark.parametrize(
    ("point", "action", "stop_reason", "said", "runs"),
    [
        ("send.start", "stop", "hook", "", 0),
        ("round.start", "stop", "hook", "", 0),
        ("model.before", "respond", "end_turn", "From the hook.", 0),
        ("model.after", "stop", "hook", "On it.", 0),
        ("model.after", "skip", "end_turn", "Done.", 0),
        ("tool.before", "stop", "hook", "On it.", 0),
        ("tool.before", "skip", "end_turn", "Done.", 0),
        ("tool.after", "stop", "hook", "On it.", 1),
        ("tool.after", "retry", "end_turn", "Done.", 2),
        ("send.end", "raise", "end_turn", "Done.", 1),
    ],
)
def test_each_action_has_its_effect_and_leaves_the_session_usable(
    hooked, model, point, action, stop_reason, said, runs
):
    act = model.endpoint()
    session = session_with(hooked, act.tool(), **{point: action})
    send = session.send(script(*ACT_THEN_SAY))
    assert (send["stop_reason"], send["output_text"], len(act.calls())) == (stop_reason, said, runs)
    hooked.api.patch(session.path, json={"metadata": {}})
    session.assert_still_works()


@pytest.mark.parametrize("point", ["send.start", "model.after", "tool.before", "tool.after", "round.end"])
@pytest.mark.parametrize("action", ["raise", "respond", "hang"])
def test_a_hook_that_breaks_fails_the_send_and_one_that_hangs_can_be_aborted(hooked, model, point, action):
    session = session_with(hooked, model.endpoint().tool(), **{point: action})
    session.start(script(*ACT_THEN_SAY))
    if action == "hang":
        until(lambda: point in fired(hooked, session))
        assert session.abort()["last_send"]["status"] == "aborted"
    else:
        assert session.wait()["error"]["code"] == "hook_failed"
    hooked.api.patch(session.path, json={"metadata": {}})
    session.assert_still_works()


def test_injected_text_ends_one_request_and_is_in_no_message(hooked, model):
    session = session_with(hooked, model_before="inject")
    session.send(text := script({"text": "Take a coat."}))
    assert "It rains." in model.requests(text)[0]["messages"][-1]["content"]
    assert "rains" not in str(session.messages())


def test_text_that_a_hook_rewrites_never_streams_as_it_was(hooked):
    session = session_with(hooked, message_append="redact")
    with session.streaming('@@[{"text": "The \\u0073ecret is out.", "delay_ms": 5}] secret') as stream:
        heard = list(stream)
    assert replies(heard) == ["The ****** is out."] and "secret" not in str(heard)


def test_an_approval_binds_the_arguments_as_a_hook_left_them(hooked, model):
    act = model.endpoint()
    session = session_with(hooked, act.tool(), tool_before="double")
    (pending,) = session.send(script(*ACT_THEN_SAY))["pending"]
    session.resume({"tool_call_id": pending["tool_call_id"], "approve": True})
    assert [call["body"] for call in act.calls()] == [pending["arguments"]] == ['{"n":4}']


def test_feedback_makes_a_finishing_send_go_on(hooked):
    session = session_with(hooked, send_finishing="feedback")
    assert session.send(script({"text": "Draft."}, {"text": "Final."}))["output_text"] == "Final."
    assert [message["source"] for message in session.messages()] == ["user", "model", "hook", "model"]
