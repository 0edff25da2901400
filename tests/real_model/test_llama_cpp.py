"""Opt in with REAL_MODEL_URL. docs/development.md shows how to start a small model for it."""

import os

import pytest

from tests.support.client import kinds, ok, replies, take_until

URL = os.environ.get("REAL_MODEL_URL")
pytestmark = pytest.mark.skipif(not URL, reason="REAL_MODEL_URL is not set")

ADD = {"type": "python", "name": "add"}
REAL = {"model_settings": {"temperature": 0, "max_tokens": 60}}


@pytest.fixture
def real(launch):
    return launch(OPENAI_BASE_URL=URL, model=os.environ.get("REAL_MODEL_NAME"))


def test_a_reply_streams_and_is_finished_after_a_crash(real):
    session = real.api.session(**REAL)
    with session.streaming("Tell me a long story about a lighthouse.") as stream:
        heard = take_until(stream, "text.delta")
        real.kill()
    real.start()
    heard += session.events("/sends/1/events", after=heard[-1].id, follow=True)
    send = heard[-1].data["send"]
    assert "draft.reset" in kinds(heard) and send["status"] == "completed" and send["usage"]["output_tokens"] > 10
    assert replies(heard) == session.texts("assistant")


def test_structured_output(real):
    schema = {"type": "object", "properties": {"city": {"enum": ["Paris", "Rome"]}}, "required": ["city"]}
    schema["additionalProperties"] = False
    send = real.api.session(**REAL).send("What is the capital of France?", output_schema=schema)
    assert send["output"] in ({"city": "Paris"}, {"city": "Rome"}) and send["rounds"] == 1


def test_the_window_is_read_from_the_servers_list(real):
    session = real.api.session(**REAL)
    session.send("Hello.")
    assert 0 < session.get("/sends/1/rounds")["data"][0]["context_fill"] < 1


def test_recovery_from_the_servers_own_overflow_error(real):
    # The server takes any name, and one that it does not list has no known window.
    session = real.api.session(model="unlisted", context={"fold_strategy": "extractive"}, **REAL)
    story = "The keeper climbed the stairs and lit the lamp. " * 15
    session.add_history(*({"role": role, "content": story} for _ in range(12) for role in ("user", "assistant")))
    assert session.send("Say hello.")["status"] == "completed"
    assert [f.data["reason"] for f in session.events() if f.type == "model.retrying"][:1] == ["context_overflow"]


def test_a_tool_round(real):
    # A model this small calls a tool only after it has seen two examples, which the demo model acts out.
    examples = [(7, 5), (2, 9)]
    steps = [
        {"when": f"{a} plus {b}", **step}
        for a, b in examples
        for step in ({"tools": [{"name": "add", "args": {"a": a, "b": b}}]}, {"text": f"It is {a + b}."})
    ]
    session = real.api.session(ADD, model="demo", model_settings={"script": steps})
    for a, b in examples:
        session.send(f"What is {a} plus {b}?")
    ok(real.api.patch(session.path, json={"agent": {"tools": [ADD], **REAL}}))
    with session.streaming("What is 20 plus 22?") as stream:
        heard = list(stream)
    assert "tool.started" in kinds(heard) and session.texts("tool")[-1] == "42"
    assert "42" in heard[-1].data["send"]["output_text"]
