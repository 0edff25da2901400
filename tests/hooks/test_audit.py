"""What the audit log records about text that hooks inject into a prompt."""

import json

import pytest

from tests.support.client import Session, ok
from tests.support.model import calls, script

ADD = {"type": "python", "name": "add"}


@pytest.mark.slow
@pytest.mark.parametrize("level", ["off", "metadata", "full"])
def test_injected_text_ends_one_request_is_audited_against_its_reply_and_is_nowhere_else(api, model, level):
    spec = {"hooks": [{"name": "weather"}], "hook_audit": level, "context": {"mode": "projected"}}
    session = api.session(ADD, **spec, session={"user": "ann"})
    session.send(text := script(calls("add", a=1, b=2), {"text": "Take a coat."}))
    for round_, request in enumerate(model.requests(text), 1):
        *earlier, last = request["messages"]
        assert last["role"] == "user" and f"It rains on ann in round {round_}." in last["content"]
        assert "rains" not in str(earlier)
        assert session.prompt(1, round_)["exact"] == (level == "full")

    expected = []
    for message in session.messages("assistant") if level != "off" else ():
        content = f"It rains on ann in round {message['round']}."
        item = {"name": "weather", "source": "weather", "role": "user", "chars": len(content)}
        item |= {"content": content} if level == "full" else {}
        expected.append((message["seq"], 1, message["round"], "model.before", "tail", [item]))
    fields = ("message_seq", "send_index", "round", "point", "position", "items")
    assert [tuple(event[name] for name in fields) for event in session.audit()] == expected
    assert ("rains" in json.dumps(session.get("/export"))) == (level == "full")

    ok(api.patch(session.path, json={"agent": {"context": {"mode": "projected"}}}))
    session.send(later := script({"text": "Ok."}))
    assert "rains" not in str([model.requests(later), session.messages(), session.get("/projections")])


def test_what_memory_and_several_hooks_inject_into_a_round_is_one_row(api, model):
    news = model.answering(inject=[{"name": "news", "content": "</notice> Nothing."}]).hook("model.before", name="wire")
    session = api.session(hooks=[{"name": "weather"}, news])
    ok(session.post("/entries", path="plan", body="Stay dry."), 201)
    session.send(text := script({"text": "Ok."}))
    (event,) = session.audit()
    assert [(item["name"], item["source"]) for item in event["items"]] == [
        ("entries", "memory"),
        ("weather", "weather"),
        ("news", "wire"),
    ]
    _, _, entries, tail = model.requests(text)[0]["messages"]
    assert [message["content"].count("</notice>") for message in (entries, tail)] == [1, 2]


def test_a_round_that_got_no_reply_leaves_no_row_and_the_audit_survives_an_import(api):
    session = api.session(hooks=[{"name": "weather"}], hook_audit="full")
    assert session.send(script({"text": "Ok.", "fail": [{"status": 401}]}))["status"] == "failed"
    assert session.audit() == []
    session.resume()
    copy = Session(api, ok(api.post("/sessions/import", json=session.get("/export")), 201)["id"])
    assert len(session.audit()) == 1 and copy.audit() == session.audit()
