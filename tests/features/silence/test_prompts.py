"""Silent wake-ups leave nothing in later prompts."""

import json
import re

import pytest

from tests.features.silence.wake_ups import PASS, tell, wake
from tests.support.model import calls, script, unique, words

MEMORY = {"type": "builtin", "name": "memory"}


def next_request(model, session, text):
    """Send an input, and return the request that the model got for it, with its times blanked."""
    session.send(text)
    return re.sub(r"\w+ \d{4}-\d\d-\d\d \d\d:\d\d", "TIME", json.dumps(model.requests(text)[-1]))


def test_72_silent_wake_ups_leave_the_next_request_as_it_would_have_been(api, model):
    look = model.endpoint("look", reply="Nothing new.")
    woken, control = (api.session(look.tool(read_only=True), MEMORY) for _ in range(2))
    for session in (woken, control):
        session.send("Tell me if anything comes in.")
    sends = [wake(woken), wake(woken, calls("look"), PASS), *(tell(woken) for _ in range(70))]
    assert [send["silent"] for send in sends] == [True] * 72
    question = unique()
    assert next_request(model, woken, question) == next_request(model, control, question)
    assert all(woken.prompt(index)["exact"] for index in (1, 2, 3, 73, 74)) and woken.prompt(3, 2)["exact"]


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["auto", "verbatim", "projected", "slice"])
def test_a_silent_wake_up_with_a_large_result_shortens_nothing_for_later_sends(api, model, mode):
    look = model.endpoint("look", bytes=14_000).tool(read_only=True)
    woken, control = (api.session(look, context={"mode": mode, "budget_tokens": 4000}) for _ in range(2))
    for session in (woken, control):
        session.add_history(*[{"role": "user", "content": "Go on."}, {"role": "assistant", "content": words(300)}] * 2)
    assert wake(woken, calls("look"), PASS)["silent"] and woken.prompt(3, 2)["exact"]
    question = unique()
    assert next_request(model, woken, question) == next_request(model, control, question)


@pytest.mark.slow
def test_a_reminder_that_only_a_silent_wake_up_got_is_shown_again(api, model):
    session = api.session(MEMORY)
    session.post("/entries", path="diet", body=(fact := unique())).raise_for_status()
    wake(session)
    assert next_request(model, session, unique()).count(fact) == 1


@pytest.mark.slow
def test_silent_wake_ups_are_never_projected_or_folded(api, model):
    session = api.session(context={"budget_tokens": 600, "fold_strategy": "extractive"})
    assert all(tell(session)["silent"] for _ in range(30))
    assert session.get("/folds")["data"] == session.get("/projections")["data"] == []
    for _ in range(20):
        session.send(script({"words": 60}))
        tell(session)
    folds = session.get("/folds")["data"]
    assert folds and "pass_turn" not in json.dumps([folds, session.get("/projections")])
    assert all(session.prompt(index)["exact"] for index in range(55, 71))


@pytest.mark.slow
def test_neither_recall_nor_search_finds_a_silent_wake_up(api, model):
    session = api.session(model.endpoint("look", reply="A walrus, unseen.").tool(read_only=True))
    session.send("I like the walrus.")
    wake(session, calls("look"), calls("recall_message", seq=5), PASS)
    assert session.texts("tool")[1] == "A walrus, unseen."
    assert {hit["send_index"] for hit in session.get("/search", q="walrus")["data"]} == {1}
    reads = calls("recall", query="walrus"), calls("recall_send", send_index=2), calls("recall_message", seq=5)
    session.send(script(*reads, {"text": "Done."}))
    found, *refused = session.texts("tool")[-3:]
    assert "I like" in found and "unseen" not in found and all("no such" in text for text in refused)
    wake(session, {"text": "A narwhal came."})
    assert 4 in {hit["send_index"] for hit in session.get("/search", q="narwhal")["data"]}
