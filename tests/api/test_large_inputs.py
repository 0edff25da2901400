"""Inputs that would multiply in memory or in events are refused, or are handled at a cost that follows their size."""

import json
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier, Event

import pytest

from tests.features.files.test_uploads import upload
from tests.loop.children.test_subagents import SUBAGENTS
from tests.support.client import ok, problem, take_until
from tests.support.media import png
from tests.support.model import calls, script, unique, untimed
from tests.workflows.runs import Run, foreach

MB = 2**20


def test_a_body_that_gives_a_key_two_values_is_refused(api):
    for body in ('{"title": "a", "title": "b"}', '{"metadata": {"dry_run": true, "dry_run": 1}}'):
        assert "two different values" in problem(api.post("/sessions", content=body), 422, "invalid_request")["detail"]
    assert ok(api.post("/sessions", content='{"title": "a", "title": "a"}'), 201)["title"] == "a"


def test_a_large_body_is_validated_as_a_small_one_is(api):
    small, large = (
        problem(api.post("/sessions", json={"title": 1, "metadata": {"a": [0] * count}}), 422, "invalid_request")
        for count in (1, 10_000)
    )
    assert large["errors"] == small["errors"]


@pytest.mark.slow
def test_large_bodies_that_come_together_take_turns(api):
    session, body = api.session(), json.dumps({"title": "x" * 15 * MB})
    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(lambda _: api.patch(session.path, content=body).status_code, range(6))) == {422}


@pytest.mark.slow
def test_an_upload_that_comes_slowly_keeps_no_other_large_body_waiting(api):
    session, data, others_are_done = api.session(), png(8, 8) + bytes(19 * MB), Event()
    half_is_sent = Barrier(3)

    def slowly():
        yield data[: 10 * MB]
        half_is_sent.wait(30)
        others_are_done.wait(30)
        yield data[10 * MB :]

    with ThreadPoolExecutor(2) as pool:
        uploads = [pool.submit(api.post, f"{session.path}/files", content=slowly()) for _ in range(2)]
        half_is_sent.wait(30)
        session.add_history({"role": "user", "content": "x" * MB})
        assert not any(each.done() for each in uploads)
        others_are_done.set()
        for each in uploads:
            assert api.get(f"{session.path}/files/{ok(each.result(), 201)['id']}").content == data


def test_an_input_has_at_most_a_thousand_attachments(api):
    session = api.session()
    part = upload(session, "a.txt", b"note")
    assert "1,000 files" in problem(session.post("/sends", input=[part] * 1001), 422, "invalid_request")["detail"]
    assert session.send([part] * 1000)["status"] == "completed"


@pytest.mark.slow
def test_the_oldest_media_leaves_a_prompt_that_would_hold_too_much(api, model):
    session = api.session()
    part = upload(session, "a.png", png(8, 8) + bytes(17 * MB))
    session.send([part])
    marker = unique()
    assert session.send([part, {"type": "text", "text": marker}])["status"] == "completed"
    first, second = (str(m["content"]) for m in untimed(model.requests(marker)[0]["messages"]) if m["role"] == "user")
    assert "not shown: one prompt holds at most 32 MB" in first and len(second) > 17 * MB


@pytest.mark.parametrize(
    ("root", "limit"),
    [
        ({"type": "agent", "input": "{{input}}" * 500}, "4,000,000 characters"),
        pytest.param(
            foreach([0] * 500, {"type": "agent", "input": "{{input}}" * 12}, max_concurrency=500),
            "32,000,000 characters",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_a_workflow_cannot_multiply_its_input_without_limit(api, root, limit):
    error = Run(api, root, "x" * 300_000).wait()["error"]
    assert error["code"] == "too_large" and limit in error["message"]


def test_a_shortened_entry_is_recalled_by_its_latest_text(api, model):
    user = unique("user")

    def keep(path, body):
        entry = {"path": path, "body": body, "summary": "A note.", "scope": "user", "fidelity": "archive"}
        assert api.session(session={"user": user}).post("/entries", **entry).is_success

    def prompt_for(text):
        api.session({"type": "builtin", "name": "memory"}, session={"user": user}).send(text := f"{text} {unique()}")
        return str(model.requests(text)[0]["messages"])

    keep("pet", "The parrot is called Iago.")
    keep("car", "The car is a Saab.")
    assert "Iago" in (prompt := prompt_for("Parrots?")) and "Saab" not in prompt
    keep("pet", "The ferret is called Pan.")
    assert "called Pan" not in prompt_for("Parrots?") and "called Pan" in prompt_for("Ferrets?")


@pytest.mark.slow
@pytest.mark.parametrize("in_child", [False, True])
def test_answering_many_calls_one_at_a_time_does_not_list_them_all_each_time(api, model, in_child):
    act = model.endpoint()
    session = api.session(act.tool(approval=True), SUBAGENTS)
    text = script({"tools": [{"name": "act", "args": {"n": n}} for n in range(60)]}, {"text": "Done."})
    session.send(script(calls("spawn_agent", task=text), {"text": "Done."}) if in_child else text)
    owner = session.children()[0] if in_child else session
    ids = [call["tool_call_id"] for call in owner.get()["pending"]]
    with session.listening(after="now") as live:
        for position, id_ in enumerate(ids[:-1], 1):
            left = [call["tool_call_id"] for call in session.approve({"tool_call_id": id_})["pending"]]
            assert left == ids[position:][: 20 if in_child else None]
            if position == 3:
                (replayed,) = (event for event in owner.events() if event.type == "send.waiting")
                assert len(replayed.data["send"]["pending"]) == 57
        assert session.approve({"tool_call_id": ids[-1]})["status"] == "completed"
        events = take_until(live, "send.completed")
    lists = [len((event.data.get("send") or event.data).get("pending", ())) for event in events]
    assert [length for length in lists if length > 20] == [32]
    assert sum(event.type == "call.answered" for event in events) == 38 and len(act.calls()) == 60
