"""Event sinks, and the built-in events file."""

import json
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from everloop.domain.secrets import MASK
from everloop.observe.jsonl import JsonlFile
from everloop.observe.sinks import MAX_QUEUED_CHARS
from tests.observe.conftest import exporting_to
from tests.observe.readings import Scrape, json_lines
from tests.observe.receiver import Receiver
from tests.support.client import ok
from tests.support.model import calls, script
from tests.support.waiting import until


def sunk(path, session):
    def read():
        found = [e for e in json_lines(path.read_text() if path.exists() else "") if e["session_id"] == session.id]
        return found if found and found[-1]["type"] == "send.completed" else None

    return until(read)


@pytest.mark.slow
@pytest.mark.parametrize("file", ["plugin.jsonl", "events/all.jsonl"])
def test_a_sink_gets_each_stored_event_as_a_stream_shows_it(observed, folder, file):
    session = observed.api.session({"type": "python", "name": "add"}, session={"user": "ann"})
    session.send(script(calls("add", a=1, b=2), {"text": "Three."}))
    streamed = [frame.data for frame in session.events() if frame.type != "text.delta"]
    events = sunk(folder / file, session)
    assert [{key: event[key] for key in data} for event, data in zip(events, streamed, strict=True)] == streamed
    assert [(e["number"], e["tenant"], e["user"]) for e in events] == [(n, "default", "ann") for n in range(1, 8)]


@pytest.mark.slow
def test_a_sink_gets_no_secret_and_the_session_keeps_them(observed, folder, model):
    key = "sk-" + "a1B2" * 8
    session = observed.api.session(model.endpoint(reply=f"Your key is {key}").tool())
    send = session.send(script(calls("act", password="hunter2", cardNumber="4242-4242")), metadata={"token": "t0p"})
    events = sunk(folder / "events/all.jsonl", session)
    assert not [secret for secret in (key, "hunter2", "4242-4242", "t0p") if secret in json.dumps(events)]
    assert (events[-1]["send"]["usage"], events[-1]["send"]["metadata"]) == (send["usage"], {"token": MASK})
    assert key in session.texts("tool")[0]


@pytest.mark.slow
def test_broken_sinks_a_hung_collector_and_a_hung_webhook_hold_up_no_send(launch, tmp_path):
    """None of them ever answers, so a send that waited for one would never end."""
    (tmp_path / "file").touch()
    with Receiver(hangs=True) as collector, Receiver(hangs=True) as target:
        service = launch(
            plugins="tests.observe.sinks",
            SINK_FILE=tmp_path / "plugin.jsonl",
            events_file=tmp_path / "file" / "events.jsonl",
            sink_queue=20,
            webhook_timeout_seconds=300,
            OTEL_EXPORTER_OTLP_TIMEOUT=300,
            OTEL_BSP_MAX_QUEUE_SIZE=4,
            OTEL_BSP_MAX_EXPORT_BATCH_SIZE=2,
            **exporting_to(collector),
        )
        ok(service.api.post("/webhooks", json={"url": target.url}), 201)
        session = service.api.session()
        session.send("Hello.")
        until(lambda: collector.posts and target.posts)
        assert [session.send("Again.")["status"] for _ in range(20)] == ["completed"] * 20
        for name, outcome in (
            ("raises", "failed"),
            ("exits", "failed"),
            ("events-file", "failed"),
            ("blocks", "dropped"),
        ):
            until(lambda: Scrape(service)("sink_events_total", sink=name, outcome=outcome))  # noqa: B023
        until(lambda: Scrape(service)("sink_events_total", sink="copy_out", outcome="written"))
        assert service.stop() == 0
    assert service.output.count("a sink fails") == 3 and "hunter2" not in service.output


@pytest.mark.slow
def test_what_waits_for_a_hung_sink_is_bounded_by_size_whatever_makes_it_large(launch, tmp_path):
    service = launch(plugins="tests.observe.sinks", SINK_FILE=tmp_path / "plugin.jsonl")
    session, notes = service.api.session(), "x" * (MAX_QUEUED_CHARS // 6)
    session.send("Hello.")
    until(lambda: Scrape(service)("sink_events_total", sink="copy_out", outcome="written"))
    for _ in range(4):
        session.send("Again.", metadata={"notes": notes})
    assert Scrape(service)("sink_events_total", sink="blocks", outcome="dropped")


def test_the_file_rotates_by_size_and_keeps_the_newest(tmp_path):
    write = JsonlFile(tmp_path / "events.jsonl", max_bytes=100, keep=2)
    write([{"n": n, "text": "\u2028"} for n in range(10, 50)])
    files = [tmp_path / name for name in ("events.jsonl.2", "events.jsonl.1", "events.jsonl")]
    assert [json.loads(line)["n"] for file in files for line in file.read_text().splitlines()] == list(range(38, 50))
    assert {(file.stat().st_size, stat.S_IMODE(file.stat().st_mode)) for file in files} == {(100, 0o600)}
    assert not (tmp_path / "events.jsonl.3").exists()


def test_writers_that_share_a_file_lose_nothing_as_it_rotates(tmp_path):
    def write(n):
        JsonlFile(tmp_path / "events", max_bytes=200, keep=30)([{"n": n}])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(300)))
    assert sorted(e["n"] for file in tmp_path.iterdir() for e in json_lines(file.read_text())) == list(range(300))
