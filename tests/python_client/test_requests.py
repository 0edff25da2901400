"""Retries, errors, ids, lists and files."""

import io
import json
import pickle
import socket
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import pytest

from everloop_client import (
    ApiError,
    Conflict,
    Everloop,
    InvalidArgument,
    InvalidRequest,
    NotFound,
    PreconditionFailed,
    RateLimited,
    ServerError,
    Unauthorized,
    Unreachable,
)
from tests.support.model import script, unique


def test_what_may_pass_is_retried_under_one_key(connect, canned):
    delays = []
    canned.add(408)
    canned.add_problem(503, "session_locked", Retry_After="0.3")
    canned.add_problem(429, "rate_limited", Retry_After="Thu, 01 Jan 2015 00:00:00 GMT")
    canned.add(502)
    canned.add_json({"id": "s"})
    client = connect(canned.url, on_retry=lambda _, delay: delays.append(delay))
    assert client.create_session() == client.create_session() == {"id": "s"}
    keys = [request.headers["Idempotency-Key"] for request in canned.requests]
    assert len(set(keys[:5])) == 1 and keys[5] != keys[0] and delays[1] >= 0.3


@pytest.mark.parametrize(
    ("status", "code", "headers", "error"),
    [
        (500, "internal", {}, ServerError),
        (502, "auth", {}, ServerError),
        (401, "unauthorized", {}, Unauthorized),
        (409, "session_busy", {}, Conflict),
        (429, "spend_limit", {"Retry_After": "3600"}, RateLimited),
        (418, "teapot", {}, ApiError),
    ],
)
def test_what_will_not_pass_in_time_is_raised_at_once(connect, canned, status, code, headers, error):
    canned.add_problem(status, code, **headers)
    with pytest.raises(ApiError) as raised:
        connect(canned.url).create_session()
    copy = pickle.loads(pickle.dumps(raised.value))
    assert (type(copy), copy.status, copy.code, len(canned.requests)) == (error, status, code, 1)


@pytest.mark.parametrize("status", [200, 302, 404])
def test_another_servers_answer_is_neither_a_success_nor_a_missing_session(connect, canned, status):
    canned.add(status, "<html>", Location=f"{canned.url}/login")
    client = connect(canned.url)
    for request in (lambda: client.delete_session("s"), lambda: client.send("s", "Hello")):
        with pytest.raises(ApiError) as raised:
            request()
        assert (type(raised.value), raised.value.code) == (ApiError, "unexpected_response")
    assert len(canned.requests) == 2


def test_patience_runs_out_and_a_probe_has_none(connect):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        retries, url = [], f"http://me:hunter2@127.0.0.1:{unused.getsockname()[1]}"
        client = connect(url, patience=0.2, on_retry=lambda *retry: retries.append(retry))
        with pytest.raises(Unreachable):
            client.check_ready()
        assert not retries
        with pytest.raises(Unreachable) as raised:
            client.create_session()
    assert retries and raised.value.idempotency_key and "hunter2" not in str(raised.value)


def test_the_key_is_asked_for_at_each_attempt_and_never_shown_or_given_to_a_proxy(connect, canned, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", canned.url)
    canned.add(503)
    canned.add_json({})
    client = connect(f"{canned.url}/agents/v1/", api_key=iter(["old", "new"]).__next__)
    client.with_options(tenant="acme").get_session("s")
    assert [
        (each.path, each.headers["Authorization"], each.headers["Everloop-Tenant"]) for each in canned.requests
    ] == [("/agents/v1/sessions/s", f"Bearer {key}", "acme") for key in ("old", "new")]
    with pytest.raises(InvalidArgument) as raised:
        client.with_options(api_key="sec\nret").get_session("s")
    assert "sec" not in str(raised.value)


def test_the_environments_key_is_not_sent_in_place_of_a_missing_token(canned, monkeypatch):
    monkeypatch.setenv("EVERLOOP_API_KEY", "hush")
    canned.add_json({})
    for options in ({}, {"api_key": None}):
        with Everloop(canned.url, **options) as client:
            client.get_session("s")
    assert [request.headers["Authorization"] for request in canned.requests] == ["Bearer hush", None]


def test_a_jobs_id_can_be_the_key(client):
    job = uuid4()
    assert client.create_session(idempotency_key=job) == client.create_session(idempotency_key=str(job))


def test_a_stored_workflow_is_run_by_name_and_no_other_route_passes_for_one(client):
    client.put_workflow(name := unique("flow"), {"root": {"type": "agent", "input": script({"text": "Done."})}})
    list(client.stream_run(run := client.create_run(workflow=name)))
    assert (client.get_run(run)["output"], len(client.list_workflow_versions(name).all())) == ("Done.", 1)
    for stray in ("runs", "schema"):
        with pytest.raises(InvalidArgument):
            client.get_workflow(stray)


def test_a_change_from_an_old_copy_is_refused(client):
    agent = client.put_agent(name := unique("agent"), {"instructions": "One"}, if_none_match="*")
    client.put_agent(name, {"instructions": "Two"}, if_match=agent["etag"])
    for condition in ({"if_match": agent["etag"]}, {"if_none_match": "*"}):
        with pytest.raises(PreconditionFailed):
            client.put_agent(name, {"instructions": "Three"}, **condition)
    assert client.get_agent(name)["spec"]["instructions"] == "Two"

    entry = client.put_entry(session := client.create_session(), path="notes", body="One")
    client.update_entry(session, entry, body="Two", if_match=entry["etag"])
    with pytest.raises(PreconditionFailed):
        client.delete_entry(session, entry, if_match=entry["etag"])


def test_an_error_carries_the_problem(client):
    with pytest.raises(InvalidRequest) as raised:
        client.create_session(titel="Hello")
    assert (raised.value.code, raised.value.problem["errors"][0]["field"]) == ("invalid_request", "titel")


def test_an_id_never_leads_to_another_route(client):
    id_ = client.create_session()["id"]
    for stray in (f"{id_}/messages", f"x/../{id_}", "..", ".", "", f"{id_}\n", None, {"index": 1}):
        with pytest.raises(InvalidArgument):
            client.get_session(stray)
    for text in (f"{id_}?limit=1", f"{id_}#", f"{id_}%2Fmessages", "%2E%2E", f"{id_} ", "{index}", "é"):
        with pytest.raises(NotFound, match="session_not_found"):
            client.get_session(text)


def test_a_users_id_may_hold_any_text(client):
    session = client.create_session(user=(user := f"https://id.example/../{unique()}?a=%41#é/credentials/mail"))
    assert [found["id"] for found in client.list_sessions(user=user)] == [session["id"]]
    client.delete_user(user)
    assert client.list_sessions(user=user).all() == []


def test_a_list_is_read_across_its_pages_up_to_its_limit(client):
    session, texts = client.create_session(), [str(n) for n in range(130)]
    client.add_messages(session, messages=[{"role": ("user", "assistant")[int(n) % 2], "content": n} for n in texts])
    assert [message["text"] for message in client.list_messages(session)] == texts
    assert [message["text"] for message in client.list_messages(session, limit=2, order="desc")] == ["129", "128"]
    assert len(client.list_messages(session, limit=5000).all()) == 130
    page = client.list_messages(session, limit=125).page()
    assert page["event_cursor"] and len(client.list_messages(session, cursor=page["next_cursor"]).all()) == 5


def test_files_are_uploaded_from_bytes_paths_and_open_files(client, tmp_path):
    session, data = client.create_session(), "blåbær\r\n".encode()
    (path := tmp_path / "notes & more.txt").write_bytes(data)
    files = [client.upload_file(session, source) for source in (path, data, io.BytesIO(data))]
    assert files[0]["filename"] == path.name and {client.download_file(session, file) for file in files} == {data}
    with pytest.raises(InvalidArgument):
        client.upload_file(session, str(path))


def test_times_are_sent_as_text_and_a_document_goes_back_as_it_came(client):
    session, tomorrow = client.create_session(), datetime.now(UTC) + timedelta(days=1)
    timer = client.create_timer(session, input="Wake up.", at=tomorrow)
    assert len(client.list_all_timers(session_id=session["id"], due_before=tomorrow + timedelta(1)).all()) == 1
    assert client.delete_timer(session, timer) is None
    assert client.import_session(client.export_session(session), id=(id_ := unique()))["id"] == id_


def test_another_protocols_route_answers_whole_or_in_frames(client):
    body = {"model": "default", "messages": [{"role": "user", "content": script({"text": "Hi."})}]}
    assert client.create_chat_completion(body)["choices"][0]["message"]["content"] == "Hi."
    first, *_, last = client.create_chat_completion_stream(body)
    assert json.loads(first)["object"] == "chat.completion.chunk" and last == "[DONE]"
