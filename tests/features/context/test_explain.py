import pytest

from tests.support.client import Session, ok, problem
from tests.support.model import calls, script, unique
from tests.support.waiting import until


@pytest.mark.slow
def test_the_explained_prompt_is_what_the_provider_got_for_every_round_after_folds_and_a_restart(launch, model):
    service, tag = launch(), unique()
    tools = [model.endpoint(bytes=2500).tool(), {"type": "builtin", "name": "memory"}]
    spec = {
        "tools": tools,
        "instructions": f"Be {tag}",
        "context": {"budget_tokens": 2000},
        "limits": {"max_rounds": 3},
    }
    ok(service.api.put("/agents/a", json=spec))
    session = service.api.session(session={"agent": "a", "user": "u"})
    for n in range(24):
        steps = [
            calls("act"),
            calls("memory_write", path=f"p{n % 5}", body=f"note {n} " * 40),
            calls("act"),
            calls("act"),
        ]
        options = {10: {"after_send": 8}, 12: {"instructions": f"Now {tag}"}, 14: {"tools": ["act"]}}.get(n, {})
        assert session.send(script(*steps[: n % 5], {"words": 90}), **options)["error"] is None
        if n == 16:
            ok(service.api.put("/agents/a", json=spec | {"model_settings": {"temperature": 1}}))
    service.crash_and_restart()

    sends = service.api.all(f"{session.path}/sends", include_superseded=True)
    explained = [session.prompt(send["index"], n + 1) for send in sends for n in range(send["rounds"])]
    assert [prompt["request"] for prompt in explained] == [
        r for r in model.requests(tag) if tag in r["messages"][0]["content"]
    ]
    assert all(prompt["exact"] for prompt in explained) and len(session.get("/folds")["data"]) >= 2
    for prompt in explained:
        assert 0.8 < sum(block["tokens"] for block in prompt["blocks"]) / prompt["usage"]["input_tokens"] < 1.2


def test_it_says_where_a_prompt_first_differs_from_the_round_before(api):
    session = api.session(instructions="One.")
    for options in ({}, {}, {"instructions": "Two."}):
        session.send("Hello.", **options)
    assert [session.prompt(index)["first_changed_block"] for index in (1, 2, 3)] == [None, 1, 0]
    assert session.sources(3) == ["instructions", "verbatim", "verbatim", "current"]
    problem(api.get(f"{session.path}/sends/1/rounds/2/prompt"), 404, "round_not_found")


def test_a_round_that_failed_keeps_its_prompt_until_a_resume_answers_it(api, model):
    session = api.session(instructions=(tag := unique()))
    session.send(script({"fail": [{"status": 401}], "text": "Back."}), instructions="And this.")
    failed = session.prompt(1)
    assert (failed["request"], failed["exact"], failed["error"]) == (model.requests(tag)[0], True, "auth")
    assert session.get("/sends/1/rounds")["data"] == []
    assert [each["error"] for each in session.get("/sends/1/rounds", include_unanswered=True)["data"]] == ["auth"]
    assert session.resume()["status"] == "completed"
    assert [each["error"] for each in session.get("/sends/1/rounds", include_unanswered=True)["data"]] == [None]


def round_errors(session):
    return [each["error"] for each in session.get("/sends/1/rounds", include_unanswered=True)["data"]]


def test_a_round_has_one_record_after_retries_and_a_fallback(api):
    session = api.session(fallback_models=["scripted-8k"])
    assert session.send(script({"fail": [{"cut": 1}, {"status": 401}], "text": "Back."}))["output_text"] == "Back."
    prompt = session.prompt(1)
    assert (round_errors(session), prompt["model"], prompt["exact"]) == ([None], "scripted-8k", True)


def test_a_parked_round_s_prompt_is_exported_and_replaced_when_the_model_is_back(api):
    session = api.session()
    session.start(script({"fail": [{"status": 503, "headers": {"retry-after": 600}}], "text": "Back."}))
    until(lambda: session.get("/sends/1")["phase"] == "parked")
    imported = Session(api, ok(api.post("/sessions/import", json=session.get("/export")), 201)["id"])
    assert round_errors(session) == round_errors(imported) == ["server"]
    assert imported.prompt(1)["request"] == session.prompt(1)["request"]
    assert session.resume()["status"] == "completed" and round_errors(session) == [None]


def test_an_unanswered_prompt_is_rebuilt_with_the_shortening_that_only_it_had(api, model):
    session = api.session(instructions=(tag := unique()), context={"mode": "projected", "budget_tokens": 5000})
    for _ in range(3):
        session.send(script({"words": 400}))
    session.send(script({"fail": [{"status": 401}]}))
    prompt = session.prompt(4)
    assert prompt["request"] == model.requests(tag)[-1] and "projections" in session.sources(4)
    assert (prompt["limits"]["mode"], prompt["limits"]["budget_tokens"]) == ("projected", 5000)


def test_a_fork_has_the_prompts_of_its_sends_and_no_text_of_later_ones(api):
    session = api.session()
    for text in ("Early.", "Late."):
        session.send("Hello.", instructions=text)
    fork = Session(api, ok(session.post("/fork", send_index=1), 201)["id"])
    assert fork.prompt(1) == session.prompt(1) and "Late." not in str(fork.get("/export"))
