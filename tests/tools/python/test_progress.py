"""What a generator yields is streamed as `tool.progress` events."""

import asyncio
import json
from types import SimpleNamespace

import pytest

from everloop.domain.call import Result
from everloop.tools import progress
from tests.features.access.people import ADMIN_KEY, Tenant
from tests.protocols.test_chats import NEW, chunks
from tests.protocols.test_unasked import chat_on
from tests.support.client import ok, take_until
from tests.support.model import calls, script, unique
from tests.support.service import everloop
from tests.support.waiting import until


def python(name, **policy):
    return {"type": "python", "name": name, **policy}


def progress_in(events):
    return [frame.data for frame in events if frame.type == "tool.progress"]


@pytest.mark.parametrize("name", ["pack", "apack"])
def test_yields_are_streamed_while_the_call_runs_and_only_its_result_reaches_the_model(api, model, tmp_path, name):
    session, gate = api.session(python(name)), tmp_path / "gate"
    with session.streaming(text := script(calls(name, gate=str(gate)))) as stream:
        events = take_until(stream, "tool.progress")
        gate.touch()
        events += stream
    (result,) = session.messages("tool")
    reported = progress_in(events)
    assert [(each["text"], each["data"]) for each in reported] == [
        ("Packing", None),
        ('{"boxes":1}', {"boxes": 1}),
        ('{"boxes":2}', {"boxes": 2}),
    ]
    assert {(each["tool_call_id"], each["name"]) for each in reported} == {(result["tool_call_id"], name)}
    assert result["text"] == "Packed" and "Packing" not in json.dumps(model.requests(text))
    assert progress_in(session.events()) == reported


def test_a_background_tasks_progress_is_in_its_parents_stream_under_the_parents_call(api, tmp_path):
    session = api.session(python("pack", background=True))
    session.send(script(calls("pack", gate=str(gate := tmp_path / "gate"))))
    until(lambda: progress_in(session.events()))
    (first,), (receipt,) = progress_in(session.events()), session.messages("tool")
    assert (first["text"], first["tool_call_id"]) == ("Packing", receipt["tool_call_id"])
    gate.touch()
    until(lambda: len(progress_in(session.events())) == 3)


def test_a_chat_front_end_gets_progress_as_transient_data(api, tmp_path):
    ok(api.put("/agents/packer", json={"tools": [python("pack")]}))
    text = script(calls("pack", gate=str(tmp_path)))
    body = {"id": unique(), "messages": [{"id": "1", "role": "user", "parts": [{"type": "text", "text": text}]}]}
    lines = api.post("/ai-sdk/packer", json=body).text.splitlines()
    chunks = [json.loads(line[6:]) for line in lines if "tool.progress" in line]
    assert [(chunk["type"], chunk["data"]["text"]) for chunk in chunks][:1] == [("data-event", "Packing")]


def test_an_ag_ui_front_end_gets_progress_between_a_call_and_its_result(api, tmp_path):
    events = chunks(chat_on(api, python("pack")).ag_ui(NEW | {"content": script(calls("pack", gate=str(tmp_path)))}))
    kinds = [event["value"]["text"] if event.get("name") == "tool.progress" else event["type"] for event in events]
    between = kinds[kinds.index("TOOL_CALL_END") + 1 : kinds.index("TOOL_CALL_RESULT")]
    assert between == ["Packing", '{"boxes":1}', '{"boxes":2}']


@pytest.mark.slow
def test_the_terminal_shows_progress_apart_from_the_reply(api, service, tmp_path):
    session, text = api.session(python("pack")), script(calls("pack", gate=str(tmp_path)))
    done = everloop("chat", "--session", session.id, "--url", service.url, text, api_key=ADMIN_KEY)
    assert "… Packing" in done.stderr and "Packing" not in done.stdout


def test_a_flood_of_yields_makes_few_small_events_that_end_with_the_latest(api):
    session = api.session(python("chatter"))
    session.send(script(calls("chatter")))
    texts = [each["text"] for each in progress_in(session.events())]
    assert len(texts) < 100 and set(map(len, texts)) == {progress.MAX_CHARS}
    assert texts[0].startswith("0 ") and texts[-1].startswith("9999 ") and session.texts("tool") == ["Done"]


def test_a_call_that_yields_for_an_hour_stores_a_few_hundred_events(monkeypatch):
    clock, sent = SimpleNamespace(now=0), []

    async def tick(seconds):
        if (now := clock.now + seconds) > 3600:
            raise TimeoutError
        clock.now = now
        call.add(Result("working"), is_json=False)

    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(progress, "asyncio", SimpleNamespace(sleep=tick))
    call = progress.Progress(progress.ProgressListener(sent.append))
    with pytest.raises(TimeoutError):
        asyncio.run(call.keep_sending())
    assert 250 < len(sent) < 350


@pytest.mark.parametrize("ending", ["abort", "timeout"])
def test_an_abort_or_a_timeout_closes_the_generator_and_ends_its_progress(api, tmp_path, ending):
    session = api.session(python("endless", timeout_seconds=0.3 if ending == "timeout" else 60))
    with session.streaming(script(calls("endless", closed=str(closed := tmp_path / "closed")))) as stream:
        if ending == "abort":
            take_until(stream, "tool.progress")
            session.abort()
        list(stream)
    until(closed.exists)
    events = session.events()
    result_at = next(n for n, frame in enumerate(events) if frame.data.get("message", {}).get("role") == "tool")
    assert not progress_in(events[result_at:]) and "outcome is unknown" in session.texts("tool")[0]


@pytest.mark.parametrize(
    ("policy", "user_sees", "sink_gets"),
    [({}, 0, "Packing"), ({"public": True}, 3, "Packing"), ({"public": True, "private": True}, 0, "<private>")],
)
def test_end_users_and_sinks_see_progress_only_if_they_may_see_the_call(
    service, tmp_path, policy, user_sees, sink_gets
):
    tenant = Tenant(service, grants={"plugins": ["*"]})
    tenant.agent(python("pack", **policy))
    session = tenant.user().session(session={"agent": "support"})
    with session.streaming(script(calls("pack", gate=str(tmp_path)))) as stream:
        assert len(progress_in(stream)) == len(progress_in(session.events())) == user_sees
    assert len(progress_in(session.through(tenant).events())) == 3
    until(lambda: service.output.count(f"sink: {session.id} ") == 3)
    assert f"sink: {session.id} {sink_gets}" in service.output


def test_a_result_that_a_hook_rewrites_is_never_stored_as_progress(api):
    session = api.session(python("look_up"), hooks=[{"name": "mask"}])
    session.send(script(calls("look_up")))
    assert [each["text"] for each in progress_in(session.events())] == ["Looking"]
    assert session.texts("tool") == ["The PIN is ****."]


@pytest.mark.slow
def test_progress_crosses_from_a_worker_to_another_process(launch, tmp_path):
    plugins = "tests.tools.python.plugin"
    api, _ = launch("serve", "--no-worker", plugins=plugins).api, launch("worker", plugins=plugins)
    with api.session(python("pack")).streaming(script(calls("pack", gate=str(gate := tmp_path / "gate")))) as stream:
        assert take_until(stream, "tool.progress")[-1].data["text"] == "Packing"
        gate.touch()
        assert len(progress_in(stream)) == 2
