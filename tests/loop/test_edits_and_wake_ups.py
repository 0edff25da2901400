"""An edit replaces the user's later sends, and leaves what timers, tasks and events have said or asked since."""

import pytest

from tests.context.test_modes import MODES, chat, folds, shown
from tests.loop.children.test_deferral import copies_of, fire, let_time_pass, new_timer, pending_ids, wake
from tests.loop.children.test_tasks import told
from tests.support.model import calls, script, unique


def test_an_edit_keeps_what_wake_ups_have_said_since(api):
    session = api.session()
    session.send("The mistaken thing.")
    wake(session, {"text": "Take your pills."})
    session.send("More on the mistaken thing.")
    session.send(script({"text": "It shipped."}), source="event")
    session.send("The right thing.", after_send=0)

    assert [send["index"] for send in session.get("/sends")["data"]] == [2, 4, 5]
    assert session.texts("assistant")[:2] == ["Take your pills.", "It shipped."]
    prompt = shown(session, 5)
    assert prompt.index("Take your pills.") < prompt.index("It shipped.") < prompt.index("The right thing.")
    assert "mistaken" not in prompt and "mistaken" in shown(session, 4)
    assert all(session.prompt(index)["exact"] for index in range(1, 6))
    assert [copy.texts() for copy in copies_of(session)] == [session.texts()] * 2


@pytest.mark.slow
@pytest.mark.parametrize("mode", MODES)
def test_an_edit_keeps_a_wake_up_that_had_been_shortened_with_the_replaced_sends(api, mode):
    session = api.session(context={"budget_tokens": 2000, "mode": mode})
    session.send("The mistaken thing.")
    wake(session, {"text": "Your locker is LK-20931."})
    chat(session, 20)
    session.send("The right thing.", after_send=0)
    assert all(fold["discarded"] for fold in folds(session))
    assert "LK-20931" in shown(session, 23) and "mistaken" not in shown(session, 23)
    assert all(session.prompt(index)["exact"] for index in range(1, 24))


@pytest.mark.slow
@pytest.mark.parametrize("on_busy", ["queue", "interrupt"])
def test_a_wake_ups_approval_survives_an_edit(api, model, on_busy):
    act = model.endpoint()
    session = api.session(act.tool(approval=True))
    session.send("The mistaken thing.")
    (asked,) = wake(session, calls("act"))["pending"]
    assert session.send("The right thing.", after_send=0, on_busy=on_busy)["status"] == "completed"
    session.send("The righter thing.", after_send=0, on_busy=on_busy)
    session.approve(asked)
    assert len(act.calls()) == len(told(session)) == 1


@pytest.mark.slow
def test_an_edit_lets_a_running_wake_up_finish(api, model):
    session, gate = api.session(), unique()
    session.send("The mistaken thing.")
    session.start(script({"text": "It has shipped.", "hold": [gate, 1]}), source="event")
    session.start("The right thing.", after_send=0, on_busy="interrupt")
    model.release(gate)
    session.wait(3)
    assert session.texts()[1:3] == ["It has shipped.", "The right thing."]


@pytest.mark.slow
def test_an_edit_replaces_a_wake_up_that_the_user_had_steered(api, model):
    session, gate = api.session(), unique()
    session.start(script({"words": 3, "hold": [gate, 1]}), source="event")
    session.start("The mistaken thing.", on_busy="steer")
    model.release(gate)
    session.wait(1)
    session.send("The right thing.", after_send=0)
    assert session.texts("user") == ["The right thing."]


@pytest.mark.slow
def test_an_edit_cancels_the_calls_of_the_users_own_deferred_send(api, model, service):
    session = api.session(model.endpoint().tool(approval=True))
    session.send(script(calls("act")))
    index = fire(session, new_timer(session))
    let_time_pass(service, session, 300)
    session.wait(index)
    assert len(pending_ids(session)) == 1
    session.send("The right thing.", after_send=0)
    assert session.children()[0].wait(status=["aborted"]) and pending_ids(session) == []


@pytest.mark.slow
def test_a_task_whose_send_was_edited_away_still_reports_and_says_so(api, model):
    act = model.endpoint(hold=1, reply="Done.")
    session = api.session(act.tool(background=True))
    session.send(script(calls("act"), {"text": "Started."}))
    session.send("The right thing.", after_send=0)
    act.release()
    session.woken(3)
    assert "Done." in told(session)[0] and "edited or replaced" in told(session)[0]
