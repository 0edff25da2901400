"""How each context mode shortens a long conversation, and how the model gets the details back."""

import json

import pytest

from tests.support.client import ok
from tests.support.model import Model, calls, script, undated, unique, untimed
from tests.support.postgres import sql
from tests.support.waiting import until

MODES = ["auto", "verbatim", "projected", "slice"]


def chat(session, count, tag="", words=80):
    for n in range(count):
        assert session.send(f"{script({'words': words})}-{tag}")["error"] is None, n


def folds(session):
    return session.get("/folds")["data"]


def shown(session, index, round_=1):
    return json.dumps(session.prompt(index, round_)["request"]["messages"], ensure_ascii=False)


def recall(session, tool="recall", **arguments):
    session.send(script(calls(tool, **arguments)))
    return session.texts("tool")[-1]


@pytest.mark.slow
def test_auto_is_verbatim_then_projected_then_folded_and_between_batches_only_grows(api, model):
    session, tag = api.session(context={"budget_tokens": 3500}), unique()
    chat(session, 110, tag, words=160)
    stages = [tuple(dict.fromkeys(session.sources(index))) for index in range(1, 111)]
    assert stages[3] == ("verbatim", "current")
    assert stages.index(("tools", "projections", "verbatim", "current")) < stages.index(stages[-1])
    assert "fold" in stages[-1]
    assert folds(session)[0]["strategy"] == "summary"

    requests = [request for request in model.requests(tag) if request["messages"][-1]["content"].startswith("@@")]
    prompts = [json.dumps(request["messages"])[:-1] for request in requests]
    assert len(prompts) == 110 and max(map(len, prompts)) // 4 <= 3500
    records = [first if (first := r["messages"][0]["content"]).startswith("<record") else "" for r in requests]
    between_batches = [n for n in range(109) if records[n + 1] == records[n]]
    assert len(between_batches) > 40 and all(prompts[n + 1].startswith(prompts[n]) for n in between_batches)
    assert "context.folded" in [frame.type for frame in session.events()]


@pytest.mark.slow
def test_the_usage_of_folds_is_counted(api):
    session = api.session(context={"budget_tokens": 1000, "mode": "verbatim"})
    chat(session, 15)

    def spent():
        return sum(item["usage"]["input_tokens"] for item in folds(session)) + sum(
            session.prompt(index)["usage"]["input_tokens"] for index in range(1, 16)
        )

    assert folds(session)[0]["usage"]["input_tokens"] > 0 and session.get("/projections")["data"] == []
    until(lambda: session.get()["usage"]["input_tokens"] >= spent())


@pytest.mark.slow
def test_a_projection_has_the_input_whole_and_points_to_what_it_cut(api, model):
    order = json.dumps({"blurb": "words " * 200, "order_id": "ORD-77123"})
    tools = model.endpoint(reply=order).tool(), {"type": "python", "name": "read_book"}
    session = api.session(*tools, context={"mode": "projected"})
    steps = calls("act", q=1), calls("read_book", per=100), calls("read_book", per=0), {"words": 200}
    session.send(first := script(*steps) + " long" * 300)
    session.start(script({"words": 9, "hold": ["never", 1]}))
    session.abort()
    session.send(script())
    one, two, _ = (projection["text"] for projection in session.get("/projections")["data"])
    asked, looked_up, own, usual, answered = one.split("\n")
    assert undated(asked) == f"[#1] user: {first}" and undated(two).startswith("[#2] user: ")
    assert looked_up.startswith('act({"q": 1}) → ') and "ORD-77123" in looked_up and len(looked_up) < 350
    assert own.endswith("20 pages [recall_message 5]") and "word word" in usual
    assert answered.startswith("assistant: w0 w1") and answered.endswith(" [recall_message 8]") and len(answered) < 340
    assert one in session.prompt(3)["request"]["messages"][0]["content"]
    assert recall(session, "recall_message", seq=3) == order


@pytest.mark.slow
def test_missing_and_stale_projections_are_made_again(api, service):
    session, database = api.session(context={"mode": "projected"}), service.settings["database_url"]
    chat(session, 4)
    before = session.get("/projections")["data"]
    mine = "session_id = (SELECT id FROM everloop.sessions WHERE public_id = $1)"
    sql(database, f"DELETE FROM everloop.projections WHERE {mine} AND send_index = 1", session.id)
    sql(
        database,
        f"UPDATE everloop.projections SET version = 0, text = 'old' WHERE {mine} AND send_index = 2",
        session.id,
    )
    chat(session, 1)
    rows = sql(database, f"SELECT text FROM everloop.projections WHERE {mine} ORDER BY send_index", session.id)
    assert [text for (text,) in rows] == [projection["text"] for projection in before]


@pytest.mark.slow
@pytest.mark.parametrize("mode", MODES)
def test_a_fact_from_the_first_send_comes_back_word_for_word(api, mode):
    session, fact = (
        api.session(context={"mode": mode, "budget_tokens": 1200}),
        "The gate's passphrase is «tulip wagon».",
    )
    session.send("Hello.")
    assert "tools" not in session.prompt(1)["request"]
    session.send(fact)
    chat(session, 50)
    assert mode == "slice" or len(folds(session)) >= 3
    assert "tulip" not in shown(session, 52)
    assert [tool["function"]["name"] for tool in session.prompt(52)["request"]["tools"]] == [
        *("recall", "recall_send", "recall_message", "pass_turn")
    ]
    assert undated(recall(session, query="gate passphrase")).startswith(f"[#2, message 3] user: {fact}")
    assert fact in recall(session, "recall_send", send_index=2)


def test_switching_modes_back_and_forth_loses_nothing(api):
    session = api.session()
    inputs = [f"topic{n} " + "padding " * 30 for n in range(24)]
    for n, text in enumerate(inputs):
        ok(api.patch(session.path, json={"agent": {"context": {"mode": MODES[n // 2 % 4]}}}))
        session.send(text)
    ok(api.patch(session.path, json={"agent": {"context": {"mode": "verbatim"}}}))
    session.send("And now?")
    assert [m["content"] for m in untimed(session.prompt(25)["request"]["messages"])[:-1:2]] == inputs
    assert all(session.prompt(index)["exact"] for index in range(1, 26))


@pytest.mark.slow
def test_an_edit_discards_the_folds_that_cover_what_it_supersedes(api):
    session = api.session(context={"budget_tokens": 1000, "fold_strategy": "extractive"})
    session.send("The first thing.")
    session.send("The mistaken thing.")
    chat(session, 20)
    assert session.send("The right thing.", after_send=1)["error"] is None
    assert folds(session) and all(fold["discarded"] for fold in folds(session))
    assert "first thing" in shown(session, 23) and "mistaken" not in shown(session, 23)
    assert "mistaken thing" not in recall(session, query="mistaken")
    assert "no such" in recall(session, "recall_send", send_index=2)
    assert all(session.prompt(index)["exact"] for index in range(1, 24))


def test_a_failing_summariser_is_replaced_by_an_extract(api):
    session = api.session(context={"budget_tokens": 2000, "mode": "verbatim", "fold_model": "refuses-0k"})
    session.send("My locker is LK-20931.")
    chat(session, 25)
    assert {fold["strategy"] for fold in folds(session)} == {"extractive"}
    assert "LK-20931" in shown(session, 26) and session.sources(26)[1] == "fold"


@pytest.mark.slow
def test_a_crash_in_the_middle_of_a_fold_loses_nothing(launch):
    with Model() as model:
        model.http.post("/_script", json={"plain": {"text": "A summary.", "hold": ["fold", 2]}})
        service = launch(OPENAI_BASE_URL=f"{model.url}/v1")
        session = service.api.session(context={"budget_tokens": 1000})
        history = [{"role": role, "content": f"said {n} " * 40} for n in range(30) for role in ("user", "assistant")]
        session.add_history(*history)
        session.start(script({"text": "Still here."}))
        until(lambda: model.requests("Summarise"))
        service.kill()
        model.release("fold")
        service.start()
        assert session.wait(31)["output_text"] == "Still here."
        assert "A summary." in folds(session)[0]["text"] and session.texts()[:60] == [m["content"] for m in history]
        assert all(len(json.dumps(request)) // 4 < 1200 for request in model.requests("Summarise"))


@pytest.mark.slow
def test_an_agentic_fold_writes_entries_first_and_a_background_fold_delays_no_reply(launch):
    with Model() as model:
        save = {**calls("memory_write", path="facts/pet", body="The cat is Miso."), "text": "A summary."}
        model.http.post("/_script", json={"plain": {**save, "hold": ["fold", 1]}})
        api = launch(OPENAI_BASE_URL=f"{model.url}/v1").api
        session = api.session(context={"budget_tokens": 6000, "mode": "verbatim", "fold_strategy": "agentic"})
        while not model.requests("Summarise"):
            chat(session, 1, words=150)
        chat(session, 1)
        assert folds(session) == []
        model.release("fold")
        assert until(lambda: folds(session))[0]["strategy"] == "agentic"
        assert session.get("/entries")["data"][0]["agent"].startswith("inline:")
        assert "The cat is Miso." in shown(session, session.send(script({"text": "Hi."}))["index"])
        assert model.stats()["rejected"] == 0


@pytest.mark.slow
def test_a_slice_is_a_bounded_working_set_kept_up_by_results_and_notes(api, model):
    look, broken = (
        model.endpoint("look", reply="the room is R-1138"),
        model.endpoint("broken", status=500, reply="boom"),
    )
    strict = {"type": "object", "additionalProperties": False}
    session = api.session(look.tool(parameters=strict), broken.tool(), instructions="Help.", context={"mode": "slice"})
    note = "goal: find the room\nplan: book it\nplan: pay\nrequire: a window\nIt is probably upstairs."
    session.send(script(calls("look", note=note), calls("broken", note="done: pay"), calls("broken")))
    assert look.calls()[0]["body"] == "{}"
    chat(session, 60, words=400)
    request = session.prompt(61)["request"]
    assert [message["role"] for message in untimed(request["messages"])] == ["system", "user", "user"]
    assert "note" in request["tools"][0]["function"]["parameters"]["properties"]
    regions = request["messages"][1]["content"]
    for text in (
        '"goal">\nfind the room',
        '"plan">\nbook it\n<',
        "a window",
        "observed [#1] look({}) → the room is R-1138",
    ):
        assert text in regions
    for text in (
        "claimed [#1] It is probably",
        "broken({}): made 2 times, failed 2",
        "HTTP 500: boom",
        "56 earlier sends",
    ):
        assert text in regions
    assert regions.count("\nassistant: ") == 4 and len(regions) < len(shown(session, 30)) * 1.05
    assert session.prompt(61)["exact"]
