"""A tool attaches a file to the reply: when it is stored, what the model is told, and the limits."""

import json

import pytest

from everloop import File, ToolContext
from tests.features.files.reports import REPORT, SLOW_REPORT, TABLE, asks_for_report, download, names
from tests.support.client import ok
from tests.support.model import calls, script
from tests.support.postgres import sql
from tests.support.waiting import until


def stored_files(api, session):
    return ok(api.get(f"{session.path}/export"))["files"]


def test_the_send_its_reply_and_their_events_list_a_file_that_the_model_only_hears_of(api, model):
    session, asked = api.session(REPORT), asks_for_report()
    send = session.send(asked)
    [file] = send["files"]
    assert file == {
        "id": file["id"],
        "session_id": session.id,
        "filename": "report.csv",
        "media_type": "text/csv",
        "size": len(TABLE),
        "url": f"/v1/sessions/{session.id}/files/{file['id']}",
    }
    assert download(api, file).content == TABLE
    assert [message["files"] for message in session.messages()] == [[], [], [], [file]]
    events = session.events()
    assert [frame.data["send"]["files"] for frame in events if "send" in frame.data][-2:] == [[], [file]]
    assert [frame.data["message"]["files"] for frame in events if "message" in frame.data][-1] == [file]

    assert session.texts("tool") == [
        '{"rows":1}\n<attached to your reply, for the user to download: report.csv, 17 bytes>'
    ]
    assert "tea,3" not in json.dumps(model.requests(asked))
    assert session.send(script({"text": "Anything else?"}))["files"] == []


def test_a_call_that_fails_attaches_nothing(api):
    session = api.session(REPORT)
    assert session.send(asks_for_report(fail=True))["files"] == stored_files(api, session) == []


def test_a_private_tools_file_is_not_stored_and_the_model_is_told(api):
    session = api.session(REPORT | {"private": True})
    send = session.send(asks_for_report())
    assert send["files"] == stored_files(api, session) == []
    assert [warning["code"] for warning in send["warnings"]] == ["file_not_attached"]
    assert session.texts("tool") == ['{"rows":1}\n<not attached: the tool is private>']


@pytest.mark.parametrize(
    ("point", "answer", "is_kept"),
    [
        ("tool.after", {}, True),
        ("tool.after", {"output": "Redacted."}, False),
        ("tool.after", {"is_error": True}, False),
        ("tool.after", {"action": "stop"}, False),
        ("tool.after", {"output": 1, "no_such_field": 1}, False),
        ("tool.after", {"retry": True}, True),
    ],
)
def test_a_file_goes_with_a_result_only_if_the_hooks_leave_that_alone(api, model, point, answer, is_kept):
    guard = model.answering(**answer)
    session = api.session(REPORT, hooks=[guard.hook(point)])
    session.start(asks_for_report())
    send = session.wait()
    assert len(send["files"]) == len(stored_files(api, session)) == is_kept
    assert any("<attached" in text for text in session.texts("tool")) == is_kept
    assert guard.bodies()[0]["files"] == [{"filename": "report.csv", "media_type": "text/csv", "size": len(TABLE)}]


def test_an_aborted_send_keeps_the_files_of_its_finished_calls_in_a_message(api, model):
    gate = model.endpoint(hold=1)
    session = api.session(REPORT, SLOW_REPORT)
    session.start(
        script(calls("make_report", name="done.csv"), {"text": "One more.", **calls("fetch_report", url=gate.url)})
    )
    gate.wait_for_call()
    session.abort()
    send, last = session.wait(), session.messages()[-1]
    gate.release()
    assert (send["status"], send["output_text"], names(send)) == ("aborted", "One more.", ["done.csv"])
    assert (last["role"], last["text"], last["files"]) == ("assistant", "", send["files"])
    session.assert_still_works()


def test_a_wake_up_that_attaches_a_file_and_passes_is_not_silent(api):
    session = api.session(REPORT | {"read_only": True})
    send = session.send(script(calls("make_report"), calls("pass_turn")), source="event")
    assert (send["stop_reason"], send["silent"]) == ("passed", False)
    assert names(session.messages()[-1]) == ["report.csv"]


def test_a_failed_send_keeps_its_file_and_the_reply_after_a_resume_carries_it(api):
    session = api.session(REPORT)
    session.start(script(calls("make_report"), {"text": "Here it is.", "fail": [{"status": 401}]}))
    failed = session.wait()
    assert (failed["status"], names(failed)) == ("failed", ["report.csv"])
    assert session.resume()["files"] == failed["files"] == session.messages()[-1]["files"]


@pytest.mark.slow
def test_a_crash_neither_loses_nor_doubles_a_file(launch, model, database):
    first, gate = launch(), model.endpoint(hold=1)
    session = first.api.session(REPORT, SLOW_REPORT)
    steps = calls("make_report", name="before.csv"), calls("fetch_report", url=gate.url), {"text": "Here."}
    session.start(script(*steps))
    gate.wait_for_call()
    first.kill()
    session = session.through(launch())
    gate.wait_for_call(2)
    gate.release()
    send = session.wait()
    assert names(send) == names(session.messages()[-1]) == ["before.csv", "report.csv"]
    assert len(sql(database, "SELECT id FROM everloop.files")) == 2


@pytest.mark.slow
def test_past_a_limit_the_model_is_told_and_the_earlier_files_stay(api):
    session, large = api.session(REPORT), 20 * 2**20
    steps = [calls("make_report", name=f"{n}.bin", size=size) for n, size in enumerate([large + 1, large, large])]
    send = session.send(script(*steps, {"text": "Here."}))
    too_large, _, too_much = session.texts("tool")
    assert "0.bin is too large to attach: a file may have at most 20 MB" in too_large
    assert too_much.endswith("<not attached: 2.bin: a reply may have at most 100 files, with 32 MB in all>")
    assert names(send) == ["1.bin"]
    assert len(download(api, send["files"][0]).content) == large

    many = session.send(script(calls("make_report", count=100), calls("make_report"), {"text": "Here."}))
    assert (len(many["files"]), many["warnings"][0]["code"]) == (100, "file_not_attached")


@pytest.mark.parametrize(
    ("given", "name", "in_header"),
    [
        ('Résumé "final".html', 'Résumé "final".html', "R%C3%A9sum%C3%A9%20%22final%22.html"),
        ("../a\\b\r\nSet-Cookie: c=d.svg", "_a_b Set-Cookie: c=d.svg", "_a_b%20Set-Cookie%3A%20c%3Dd.svg"),
    ],
)
def test_a_name_stays_text_and_a_page_is_only_ever_saved(api, given, name, in_header):
    [file] = api.session(REPORT).send(asks_for_report(name=given))["files"]
    headers = download(api, file).headers
    assert file["filename"] == name
    assert headers["content-disposition"] == f"attachment; filename*=UTF-8''{in_header}"
    assert (headers["x-content-type-options"], headers["content-security-policy"]) == ("nosniff", "sandbox")


def test_a_unit_test_reads_what_a_tool_attached():
    context = ToolContext()
    context.attach("notes.txt", "Zoë")
    context.attach("..", b"", "Application/PDF; version=2")
    assert context.files == [File("notes.txt", "Zoë".encode(), "text/plain"), File("file", b"", "application/pdf")]
    assert File("a" * 300 + ".pdf", b"").filename == "a" * 251 + ".pdf"
    with pytest.raises(ValueError, match="'csv' is not a media type"):
        context.attach("a.csv", b"", "csv")
    with pytest.raises(TypeError, match="Give a name and then bytes"):
        context.attach(b"data", "a.csv")


def test_a_webhook_lists_the_files(api, model):
    target, session = model.endpoint("receiver"), api.session(REPORT)
    webhook = ok(api.post("/webhooks", json={"url": target.url, "events": ["send.completed"]}), 201)
    try:
        send = session.send(asks_for_report())
        [body] = until(lambda: [body for body in target.bodies() if body["session_id"] == session.id])
    finally:
        api.delete(f"/webhooks/{webhook['id']}")
    assert body["send"]["files"] == send["files"] != []


def test_a_fork_and_an_import_have_their_own_copies_which_outlive_the_original(api):
    session = api.session(REPORT)
    session.send(asks_for_report(name="first.csv"))
    session.send(asks_for_report(name="second.csv"))
    fork = ok(session.post("/fork", send_index=1), 201)["id"]
    imported = ok(api.post("/sessions/import", json=ok(api.get(f"{session.path}/export"))), 201)["id"]
    original = session.get("/sends/1")["files"][0]
    ok(api.delete(session.path), 204)
    assert download(api, original).status_code == 404

    for copy, expected in ((fork, ["first.csv"]), (imported, ["first.csv", "second.csv"])):
        files = [file for message in api.all(f"/sessions/{copy}/messages") for file in message["files"]]
        assert files == [file for send in api.all(f"/sessions/{copy}/sends", order="asc") for file in send["files"]]
        assert [file["filename"] for file in ok(api.get(f"/sessions/{copy}/export"))["files"]] == expected
        assert [download(api, file).content for file in files] == [TABLE] * len(expected)
