"""Prompts that are too large for the model's window."""

import json

import pytest

from tests.support.model import calls, script, unique


def retries(session):
    return [frame.data for frame in session.events() if frame.type == "model.retrying"]


@pytest.mark.slow
def test_200_sends_on_a_small_model_whose_window_nobody_configured(api):
    session = api.session(model="small-8k", instructions="Be brief. " * 300)
    for _ in range(200):
        last = session.start(script({"words": 120}))
    session.wait(last["index"])
    assert {send["status"] for send in api.all(f"{session.path}/sends")} == {"completed"}
    assert len(retries(session)) == 1


@pytest.mark.slow
def test_one_send_of_60_rounds_with_large_results_on_a_32k_model(api, model):
    read = model.endpoint(bytes=20_000)
    session = api.session(read.tool(read_only=True), model="medium-32k", limits={"max_rounds": 70})
    send = session.send(script(*(calls("act", page=n) for n in range(60)), {"text": "Read it all."}))
    assert (send["output_text"], len(read.calls()), retries(session)) == ("Read it all.", 60, [])
    results = [m["content"] for m in session.prompt(1, 61)["request"]["messages"] if m["role"] == "tool"]
    assert len(results) == 60 and results[0].endswith("[recall_message 3]") and len(results[0]) < 330
    assert results[-1].startswith('{"ok"') and results[-1].endswith('x"}') and 16_000 < len(results[-1]) < 16_100
    session.assert_still_works()


def test_a_spilled_result_can_be_read_whole_by_pages(api, model):
    session = api.session(model.endpoint(bytes=17_000).tool())
    session.send(script(calls("act"), *(calls("recall_message", seq=3, offset=n) for n in (0, 6000, 12_000))))
    whole, *pages = session.texts("tool")
    assert "".join(page.partition("\n…more from offset")[0] for page in pages) == whole


@pytest.mark.slow
def test_the_early_rounds_of_a_send_fold_when_pointers_are_not_enough(api):
    steps = [{"tools": [{"name": "add", "args": {"a": n, "b": 1}}]} for n in range(40)]
    demo = {"model": "demo", "model_settings": {"script": [*steps, {"text": "Done."}]}, "limits": {"max_rounds": 50}}
    session = api.session({"type": "python", "name": "add"}, context={"budget_tokens": 1000}, **demo)
    assert session.send("Count.")["output_text"] == "Done."
    last = session.prompt(1, 41)
    assert last["exact"] and "folded_rounds" in session.sources(1, 41)
    assert last["request"]["messages"][1]["content"] == "Count." and last["request"]["messages"][-1]["content"] == "40"


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["auto", "verbatim", "projected", "slice"])
def test_an_input_larger_than_the_window_fails_by_name_and_the_next_send_works(api, mode):
    session = api.session(model="small-8k", context={"mode": mode})
    session.send("Before.")
    error = session.send("Start. " + "huge " * 40_000)["error"]
    assert error["code"] == "context_overflow" and "the input" in error["message"] and "8192" in error["message"]
    assert session.get("/folds")["data"] == []
    session.assert_still_works()
    session.assert_still_works()


def test_instructions_larger_than_the_window_are_named(api):
    error = api.session(model="small-8k", instructions="rule " * 9000).send("Hi.")["error"]
    assert error["code"] == "context_overflow" and "the instructions" in error["message"]


def test_an_input_over_the_budget_but_within_the_window_is_sent_whole_beside_its_history(api):
    session = api.session(context={"budget_tokens": 1000})
    session.send("Before.")
    session.send(large := "large " * 2000)
    assert [m["content"] for m in session.prompt(2)["request"]["messages"]][-1] == large
    assert "Before." in str(session.prompt(2)["request"])


def test_a_refusal_that_names_no_window_is_answered_with_a_smaller_prompt(api, model):
    session = api.session()
    for _ in range(12):
        session.send(script({"words": 400}))
    text = script({"text": "Fits.", "fail": [{"status": 413, "body": ""}] * 2})
    assert session.send(text)["error"] is None
    sizes = [len(json.dumps(request)) for request in model.requests(text) if request["messages"][-1]["content"] == text]
    assert len(sizes) == 3 and sizes == sorted(set(sizes), reverse=True)


@pytest.mark.slow
def test_one_stray_refusal_does_not_cramp_a_session_for_good(api):
    session = api.session(context={"fold_strategy": "extractive"})
    for n in range(36):
        send = session.send(script({"words": 150, "fail": [{"status": 413, "body": ""}] * (n == 6)}))
    assert send["usage"]["input_tokens"] > 3500


@pytest.mark.slow
def test_instructions_that_leave_little_room_leave_the_session_usable(api):
    session = api.session(model="small-8k", instructions="x " * 13_600)
    assert [session.send("hello " * 200)["error"] for _ in range(9)] == [None] * 9


def test_what_cannot_fit_goes_to_a_fallback_model(api):
    session = api.session(model="small-8k", fallback_models=["large-128k"])
    assert session.send("huge " * 20_000 + unique())["status"] == "completed"
    assert session.prompt(1)["model"] == retries(session)[-1]["model"] == "large-128k"


@pytest.mark.slow
def test_estimates_are_corrected_by_what_the_provider_counts(api):
    # Each of these is one byte to our estimate, and six in the request that the scripted model counts.
    session = api.session(context={"budget_tokens": 3000, "mode": "verbatim", "fold_strategy": "extractive"})
    spent = [session.send("\x01" * 100 + "text " * 40)["usage"]["input_tokens"] for _ in range(40)]
    assert 2000 < max(spent) <= 3000
