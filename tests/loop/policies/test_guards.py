import pytest

from tests.support.client import problem
from tests.support.model import calls, script
from tests.support.waiting import until


def refused(session):
    return [text.startswith("<refused") for text in session.texts("tool")]


@pytest.mark.parametrize(("behaviour", "policy"), [({"status": 500}, {}), ({}, {"read_only": True}), ({}, {})])
def test_the_fourth_identical_call_is_refused_and_three_refusals_end_the_send_with_a_closing_call(
    api, model, behaviour, policy
):
    act = model.endpoint(**behaviour)
    session = api.session(act.tool(**policy))
    send = session.send(text := script(*[calls("act", n=1)] * 6, {"text": "I am stuck."}))
    assert (send["stop_reason"], send["output_text"], len(act.calls())) == ("stuck", "I am stuck.", 3)
    assert refused(session) == [False] * 3 + [True] * 3 and model.requests(text)[-1]["tool_choice"] == "none"
    assert [event["hook"] for event in session.audit(action="skip")] == ["repetition"] * 3
    session.send(script(calls("act", n=1)))
    assert len(act.calls()) == 4


@pytest.mark.slow
@pytest.mark.parametrize(("length", "is_refused"), [(2, True), (4, True), (5, False)])
def test_a_cycle_of_up_to_four_rounds_is_refused_after_three_turns(api, model, length, is_refused):
    session = api.session(model.endpoint().tool())
    session.send(script(*[calls("act", n=n % length) for n in range(3 * length + 1)]))
    assert refused(session) == [False] * 3 * length + [is_refused]


@pytest.mark.slow
@pytest.mark.parametrize("in_one_round", [False, True])
def test_a_check_that_keeps_failing_between_changes_is_not_refused(api, model, in_one_round):
    session = api.session(model.endpoint("edit").tool(), model.endpoint("test", status=500).tool())
    rounds = [calls("test")] * 3
    for n in range(5):
        pair = [calls("edit", n=n), calls("test")]
        rounds += [{"tools": [step["tools"][0] for step in pair]}] if in_one_round else pair
    assert session.send(script(*rounds))["stop_reason"] == "end_turn" and not any(refused(session))


def test_repeats_are_counted_across_approvals(api, model):
    act = model.endpoint(status=500)
    session = api.session(act.tool(approval=True))
    send = session.send(script(*[calls("act")] * 4))
    while send["pending"]:
        send = session.approve(*send["pending"])
    assert refused(session) == [False, False, False, True]


def test_a_model_that_keeps_calling_a_tool_that_is_not_there_is_stuck_too(api):
    assert api.session().send(script(*[calls("absent")] * 20))["rounds"] == 7


def test_the_guards_can_be_switched_off(api, model):
    session = api.session(model.endpoint().tool(read_only=True), limits={"max_repeats": None})
    session.send(script(*[calls("act")] * 5))
    assert not any(refused(session))


def test_a_gate_that_never_passes_ends_the_send_as_stuck(api, model):
    check = model.endpoint("lint", status=500, reply="line 3: unused")
    session = api.session(check.tool(), verify={"tool": "lint", "arguments": {"all": True}, "max_attempts": 3})
    assert session.send("Tidy up.")["stop_reason"] == "stuck" and check.bodies() == [{"all": True}] * 3
    assert ["line 3: unused" in text for text in session.texts("user")] == [False, True, True]


def test_a_gate_does_not_use_up_the_corrections_of_structured_output(api, model):
    check = model.endpoint("lint", status=500)
    session = api.session(check.tool(), verify={"tool": "lint", "max_attempts": 4}, output_schema={"type": "integer"})
    send = session.send(script(*({"text": text} for text in ("1", "2", "3", "four", "5"))))
    assert (send["stop_reason"], send["output"]) == ("stuck", 5)


@pytest.mark.parametrize(
    ("verify", "named"),
    [({"command": "make"}, "workspace is off"), ({"tool": "absent"}, "one of the agent's"), ({}, "either a command")],
)
def test_a_gate_that_cannot_work_is_refused(api, verify, named):
    assert named in problem(api.post("/sessions", json={"agent": {"verify": verify}}), 422, "invalid_request")["detail"]


@pytest.mark.slow
@pytest.mark.parametrize(("before", "checks"), [((), 0), (("act",), 1)])
def test_a_wake_up_that_says_nothing_is_checked_only_if_it_changed_something(api, model, before, checks):
    check = model.endpoint("lint")
    session = api.session(check.tool(), model.endpoint().tool(), verify={"tool": "lint"})
    text = script(calls(*before, "pass_turn"))
    session.post("/timers", input=text, delay_seconds=0)
    until(lambda: session.get()["last_send"])
    assert session.wait()["stop_reason"] == "passed" and len(check.calls()) == checks
