"""Whatever a summariser answers, the model forgets nothing that the earlier summary held."""

import json
import re

import pytest

from everloop.context import tokens
from everloop.context.folds import FoldInput
from everloop.context.summary import FORM, Summary, has_required_form
from everloop.domain.context import Projection
from tests.support.client import ok
from tests.support.model import Model, calls, chunk, script, undated, unique, words
from tests.support.service import Service
from tests.support.waiting import until

ALLERGY = "The user is allergic to peanuts."
PLAIN = f"{words(40)}{ALLERGY} {words(40)}".strip()
FORMED = f"Facts: {PLAIN}\nDone: A table is booked.\nOpen: The menu."
OTHER = f"Facts: The user likes jazz. {words(30)}\nDone: Tickets are bought.\nOpen: Nothing."


def ending(text, finish):
    return {"raw": [chunk({"content": text}), chunk(finish=finish), "data: [DONE]\n\n"]}


FAILURES = {
    "output cap": ending(OTHER, "length"),
    "content filter": ending(OTHER, "content_filter"),
    "empty": {"text": " "},
    "error": {"status": 500},
    "refusal": {"text": "I can't help with that."},
    "refusal in Chinese": {"text": "抱歉。我无法协助处理这个请求。"},
    "long refusal": {"text": "Es tut mir leid, aber dabei kann ich nicht helfen. " * 20},
    "refusal in the form": {"text": "Facts: I can't say.\nDone: No.\nOpen: No."},
    "the form itself": {"text": FORM},
    "stump": {"text": OTHER.partition("Open")[0]},
    "too long": {"text": OTHER + words(600)},
}


@pytest.fixture(scope="module")
def own_model():
    with Model() as model:
        yield model


@pytest.fixture(scope="module")
def api(own_model, postgres, usual_settings):
    settings = usual_settings | {"OPENAI_BASE_URL": f"{own_model.url}/v1"}
    with Service(database_url=postgres.migrated_database(), **settings) as service:
        yield service.api


def summarise_as(model, step):
    model.http.post("/_script", json={"plain": step})


def turns(count, tag="", padding=40):
    for n in range(count):
        yield {"role": "user", "content": f"asked-{n}; {tag} {words(padding)}"}
        yield {"role": "assistant", "content": f"answered-{n}; {words(padding)}"}


def folds(session):
    return session.api.all(f"{session.path}/folds")


def fold_in_prompt(session, count=50, **about):
    """Bring more history than the budget holds, and return the first message of the next prompt."""
    session.add_history(*turns(count, **about))
    send = session.send(script({"text": "Yes."}))
    assert send["output_text"] == "Yes."
    return session.prompt(send["index"])["request"]["messages"][0]["content"]


def records(model, tag):
    return [r["messages"][1]["content"] for r in model.requests(tag) if r["messages"][0]["role"] == "system"]


@pytest.mark.slow
@pytest.mark.parametrize("failure", FAILURES)
def test_a_summary_stays_whole_through_failed_folds_until_a_good_one_replaces_it(api, own_model, failure):
    session = api.session(context={"budget_tokens": 4000, "mode": "verbatim"})
    summarise_as(own_model, {"text": FORMED})
    assert FORMED in fold_in_prompt(session)
    good = len(folds(session))
    summarise_as(own_model, FAILURES[failure])
    for _ in range(3):
        assert FORMED in fold_in_prompt(session)
    failed = folds(session)[good + 1 :]
    assert len(failed) >= 2 and {fold["strategy"] for fold in failed} == {"extractive"}
    assert all(len(fold["text"]) <= 4000 * 0.08 * 4 for fold in failed)
    summarise_as(own_model, {"text": OTHER})
    shown = fold_in_prompt(session)
    assert OTHER in shown and ALLERGY not in shown and folds(session)[-1]["strategy"] == "summary"


@pytest.mark.slow
def test_a_send_that_needs_a_summary_waits_out_an_outage_instead_of_making_an_extract(api, own_model):
    session = api.session(context={"budget_tokens": 4000, "mode": "verbatim"})
    session.add_history(*turns(50))
    summarise_as(own_model, {"status": 503})
    index = session.start(script({"text": "Yes."}))["index"]
    until(lambda: session.get(f"/sends/{index}")["parked"])
    summarise_as(own_model, {"text": FORMED})
    assert session.wait(index)["output_text"] == "Yes."
    assert {fold["strategy"] for fold in folds(session)} == {"summary"}


@pytest.mark.slow
def test_a_summary_in_plain_prose_is_kept_and_outlasts_refusals(api, own_model):
    session = api.session(context={"budget_tokens": 4000, "mode": "verbatim"})
    summarise_as(own_model, {"text": PLAIN})
    assert PLAIN in fold_in_prompt(session) and folds(session)[0]["strategy"] == "summary"
    for n in range(6):
        summarise_as(own_model, {"text": f"I won't, for reason {n}. " * 5})
        shown = fold_in_prompt(session)
        assert PLAIN in shown and f"reason {n}" in shown


@pytest.mark.slow
@pytest.mark.parametrize("failure", ["refusal", "output cap"])
def test_the_extract_stands_in_when_there_is_no_earlier_summary(api, own_model, failure):
    session = api.session(context={"budget_tokens": 4000, "mode": "verbatim"})
    summarise_as(own_model, FAILURES[failure])
    session.add_history({"role": "user", "content": ALLERGY}, {"role": "assistant", "content": "Noted."})
    assert all(ALLERGY in fold_in_prompt(session) for _ in range(3))


@pytest.mark.slow
def test_a_summary_that_was_cut_off_is_billed_and_its_calls_do_not_run(api, own_model):
    fold_model = unique("cut")
    call = {"index": 0, "id": "c", "function": {"name": "memory_write", "arguments": '{"path": "a", "body": "b"}'}}
    summarise_as(own_model, {"raw": [chunk({"tool_calls": [call]}), chunk(finish="content_filter")]})
    session = api.session(context={"budget_tokens": 4000, "fold_strategy": "agentic", "fold_model": fold_model})
    fold_in_prompt(session)
    assert session.get("/entries")["data"] == []
    billed = {row["key"]: row["input_tokens"] for row in ok(api.get("/usage", params={"group_by": "model"}))["data"]}
    assert billed[fold_model] == sum(fold["usage"]["input_tokens"] for fold in folds(session)) > 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("context", "count"),
    [({}, 2000), ({"mode": "verbatim"}, 400), ({"fold_model": "tiny-2k"}, 400)],
    ids=["auto", "verbatim", "small fold model"],
)
def test_the_summariser_reads_every_send_that_a_fold_of_an_import_claims(api, own_model, context, count):
    summarise_as(own_model, {"text": FORMED})
    session, tag = api.session(context=context), unique()
    assert FORMED in fold_in_prompt(session, count, tag=tag)
    made, read = folds(session), "".join(records(own_model, tag))
    claimed = set(range(made[-1]["through_send"]))
    assert len(claimed) > count - 40 and {fold["strategy"] for fold in made} == {"summary"}
    for said in ("asked", "answered"):
        assert {int(n) for n in re.findall(rf"{said}-(\d+);", read)} == claimed
    assert len(records(own_model, tag)) <= len(made) + 1
    spent = sum(fold["usage"]["input_tokens"] for fold in made) + session.prompt(count + 1)["usage"]["input_tokens"]
    assert session.get("/sends/" + str(count + 1))["usage"]["input_tokens"] == spent


@pytest.mark.slow
def test_a_send_larger_than_the_window_of_the_fold_model_is_read_in_pages(api, own_model):
    summarise_as(own_model, {"text": FORMED})
    session, tag = api.session(context={"budget_tokens": 6000, "fold_model": "tiny-1k"}), unique()
    parts = [f"{tag}-{n};" for n in range(600)]
    session.add_history({"role": "user", "content": " ".join(parts)}, {"role": "assistant", "content": "Read."})
    assert FORMED in fold_in_prompt(session)
    accepted = "".join(json.dumps(r) for r in own_model.requests(tag) if len(json.dumps(r)) <= 4096)
    assert all(part in accepted for part in parts) and folds(session)[0]["strategy"] == "summary"


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["auto", "verbatim"])
def test_an_ordinary_fold_is_one_model_call(api, own_model, mode):
    summarise_as(own_model, {"text": FORMED})
    begun, tag = own_model.answering(), unique()
    session = api.session(context={"budget_tokens": 4000, "mode": mode}, hooks=[begun.hook("fold.before")])
    while len(folds(session)) < 3:
        session.send(f"{script({'words': 200})} {tag}")
    aims = [body["through_send"] for body in begun.bodies()]
    assert [fold["through_send"] for fold in folds(session)[:3]] == aims[:3]
    assert sum("[#1] user" in undated(record) for record in records(own_model, tag)) == 1


@pytest.mark.slow
def test_a_broken_summariser_is_not_asked_for_every_step(api, own_model):
    summarise_as(own_model, {"status": 500})
    session, tag = api.session(context={"budget_tokens": 2000}), unique()
    assert "asked-0;" in fold_in_prompt(session, 400, tag=tag)
    assert len(records(own_model, tag)) == 3 and folds(session)[-1]["through_send"] > 390


@pytest.mark.slow
def test_a_fold_in_steps_stops_asking_the_model_at_the_limit_of_its_send(api, own_model):
    summarise_as(own_model, {"text": FORMED})
    session = api.session(context={"budget_tokens": 4000}, limits={"max_total_tokens": 5000})
    assert FORMED in fold_in_prompt(session, 400)
    assert [fold["strategy"] for fold in folds(session)] == ["summary", "summary", "extractive"]


@pytest.mark.slow
@pytest.mark.parametrize("stop", ["abort", "crash"])
def test_the_steps_of_a_fold_survive(launch, own_model, stop):
    summarise_as(own_model, {"text": FORMED})
    service, tag, held = launch(OPENAI_BASE_URL=f"{own_model.url}/v1"), unique(), unique()
    after = own_model.endpoint("hook", reply="{}", hold=1)
    session = service.api.session(context={"budget_tokens": 4000}, hooks=[after.hook("fold.after")])
    session.add_history(*turns(200, tag))
    session.start(script({"text": "Yes."}))
    after.wait_for_call()
    summarise_as(own_model, {"text": FORMED, "hold": [held, 2]})
    after.release()
    until(lambda: len(records(own_model, tag)) == 2)
    if stop == "abort":
        session.abort()
        assert session.wait(201)["usage"]["input_tokens"] > folds(session)[0]["usage"]["input_tokens"] * 1.5
        own_model.release(held)
        session.assert_still_works()
    else:
        service.kill()
        own_model.release(held)
        service.start()
        assert session.wait(201)["output_text"] == "Yes."
    read = "".join(records(own_model, tag))
    assert read.count("asked-0;") == 1 and all(f"asked-{n};" in read for n in range(190))


@pytest.mark.slow
def test_an_answer_beside_a_call_is_in_the_projection_and_in_what_the_summariser_reads(api, own_model):
    summarise_as(own_model, {"text": FORMED})
    session, tag = api.session({"type": "python", "name": "add"}, context={"budget_tokens": 4000}), unique()
    own_model.http.post("/_script", json={"input": tag, "steps": [
        calls("add", a=1, b=2) | {"text": "The gate is on the left."},
        calls("add", a=2, b=2) | {"words": 200},
        {"text": "Done."},
    ]})  # fmt: skip
    session.send(tag)
    lines = session.get("/projections")["data"][0]["text"].split("\n")
    assert lines[1] == "assistant: The gate is on the left." and lines[3].endswith("[recall_message 4]")
    fold_in_prompt(session)
    assert "The gate is on the left." in records(own_model, tag)[0]


@pytest.mark.slow
def test_an_answer_beside_a_call_is_in_the_folded_rounds(api):
    steps = [calls("add", a=n, b=1) | {"text": "The gate is on the left." * (n == 0)} for n in range(40)]
    demo = {"model": "demo", "model_settings": {"script": [*steps, {"text": "Done."}]}, "limits": {"max_rounds": 50}}
    session = api.session({"type": "python", "name": "add"}, context={"budget_tokens": 1000}, **demo)
    session.send("Count.")
    assert (
        'this send">\nassistant: The gate is on the left.' in session.prompt(1, 41)["request"]["messages"][2]["content"]
    )


@pytest.mark.parametrize(
    "reply",
    [
        "**Facts:** Ann\n\n**Done:**\n- Booked\n\n**Open:** None",
        "Here it is.\n## Facts\nAnn\n## Done\nBooked\n## Open\nNone",
        "1. FACTS: Ann\r\n2. DONE: Booked\r\n3. OPEN: None",
        "Facts\uff1a安\nDone\uff1a订了\nOpen\uff1a无",
    ],
)
def test_the_form_may_be_dressed_in_markdown(reply):
    assert has_required_form(reply)


def sends(count, text="Hello."):
    return [Projection(n, 1, n, n, f"[#{n}] user: {text}") for n in range(1, count + 1)]


def test_a_summary_stays_whole_when_the_budget_falls_or_it_quotes_the_lines_of_an_extract():
    written = f"{FORMED}\n[#3] quoted\nUnchecked note: quoted\nIdentifiers, latest first: and a last word"
    fold_input = FoldInput(Summary(), sends(300), 24_000)
    text = fold_input.text_from_summary(written)
    for _ in range(3):
        text = FoldInput(Summary.parse(text), sends(300), 1000).text_from_extract("No.")
    assert " ".join(text.split()).startswith(" ".join(written.split()))


@pytest.mark.slow
def test_an_earlier_fold_too_large_for_the_summariser_is_read_in_pages():
    step = FoldInput(Summary.parse("事实 " * 2000 + ALLERGY), sends(3), 24_000).first_step(1000)
    read = []
    for prompt in step.prompts([]):
        assert tokens.of_messages(prompt.messages) <= 1000
        read.append(prompt.messages[0].text)
        step.record_reply(OTHER)
    assert "".join(read).count("事实") == 2000 and ALLERGY in "".join(read) and step.result() == (OTHER, True)
