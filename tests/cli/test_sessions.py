"""`everloop sessions`: list, show, resume and abort."""

import json
import socket
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

from tests.loop.children.test_deferral import deferred
from tests.support.model import calls, script, unique

GUARDED = {"type": "python", "name": "guarded"}


@pytest.mark.slow
def test_list_and_show_say_what_a_session_waits_for(api, run):
    user = unique()
    waiting, idle = (api.session(GUARDED, session={"user": user}) for _ in range(2))
    [call] = waiting.send(script({"text": "May I?", **calls("guarded")}))["pending"]
    table = run("sessions", "list", "--user", user).stdout.splitlines()
    assert [row.split()[:2] for row in table] == [["ID", "STATUS"], [waiting.id, "waiting"], [idle.id, "idle"]]
    listed = json.loads(run("sessions", "list", "--user", user, "--status", "Waiting", "--json").stdout)
    assert listed == [waiting.get()]
    shown = run("sessions", "show", waiting.id).stdout
    assert "\nMay I?\n" in shown and f"Approval {call['tool_call_id']}" in shown


@pytest.mark.slow
def test_resume_approves_only_what_it_is_told_to(api, run):
    session = api.session(GUARDED)
    [call] = session.send(script(calls("guarded"), calls("guarded"), {"text": "Done."}))["pending"]
    bare = run("sessions", "resume", session.id)
    assert bare.returncode == 1 and "waits for answers to call_" in bare.stderr and "--approve" in bare.stderr
    approved = run("sessions", "resume", session.id, "--approve", call["tool_call_id"], "--json")
    [call] = json.loads(approved.stdout)["pending"]
    denied = run("sessions", "resume", session.id, "--deny", call["tool_call_id"], "--reason", "Once is enough")
    assert (approved.returncode, denied.returncode, denied.stdout) == (3, 0, "Done.\n")
    assert session.texts("tool")[0] == "done" and "Once is enough" in session.texts("tool")[1]


@pytest.mark.slow
def test_resume_prints_the_reply_that_follows_a_deferred_call(api, run):
    session = api.session(GUARDED)
    [call] = deferred(session, calls("guarded"))
    done = run("sessions", "resume", session.id, "--approve", call["tool_call_id"])
    assert session.wait(3)["output_text"] in done.stdout and done.returncode == 0


@pytest.mark.slow
def test_resume_runs_an_interrupted_call_again_only_with_rerun(api, model, run):
    pay, again = model.endpoint(drop=1), model.answering(action="continue", retry=True)
    session = api.session(pay.tool(), hooks=[again.hook("tool.error")])
    call = session.send(script(calls("act")))["pending"][0]["tool_call_id"]
    assert run("sessions", "resume", session.id, "--approve", call).returncode == 1 and len(pay.calls()) == 1
    assert run("sessions", "resume", session.id, "--rerun", f"{call}=1").returncode == 0 and len(pay.calls()) == 2


def test_resume_answers_a_client_tool_with_all_that_follows_the_first_equals_sign(api, run):
    session = api.session({"type": "client", "name": "pick", "description": "Pick one."})
    [call] = session.send(script(calls("pick"), {"text": "Picked."}))["pending"]
    done = run("sessions", "resume", session.id, "--answer", f"{call['tool_call_id']}=a=b")
    assert (done.returncode, done.stdout, session.texts("tool")) == (0, "Picked.\n", ["a=b"])


@pytest.mark.slow
def test_resume_continues_a_failed_send_and_abort_ends_a_running_one(api, run):
    session = api.session()
    assert session.send(script({"fail": [{"status": 401}], "text": "Back."}))["status"] == "failed"
    assert run("sessions", "resume", session.id).stdout == "Back.\n"
    session.start(script({"words": 9, "hold": [unique(), 2]}))
    last = json.loads(run("sessions", "abort", session.id, "--reason", "enough", "--json").stdout)["last_send"]
    assert (last["status"], last["abort_reason"]) == ("aborted", "enough")


@pytest.mark.slow
def test_each_refusal_is_one_line_that_names_its_cause(run):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        down = run("sessions", "list", url=f"127.0.0.1:{closed.getsockname()[1]}")
    for done, cause in (
        (down, "everloop serve"),
        (run("sessions", "show", "nobody"), "nobody"),
        (run("sessions", "abort", "../sends"), "cannot be used as the session id"),
    ):
        assert done.returncode == 1 and cause in done.stderr and done.stderr.count("\n") == 1, done.stderr


@pytest.mark.slow
def test_the_key_is_sent_as_a_header_and_never_shown(run):
    heard = []

    class Locked(BaseHTTPRequestHandler):
        def do_GET(self):
            heard.append((self.path, self.headers["Authorization"]))
            self.send_error(401)

    with HTTPServer(("127.0.0.1", 0), Locked) as server:
        Thread(target=server.handle_request, daemon=True).start()
        done = run("sessions", "show", "a", url=f"http://127.0.0.1:{server.server_port}/v1/", api_key="hunter2\r\n")
    assert heard == [("/v1/sessions/a", "Bearer hunter2")]
    assert "EVERLOOP_API_KEY" in done.stderr and "hunter2" not in done.stderr


@pytest.mark.slow
def test_help_loads_neither_the_server_nor_the_settings_nor_an_http_library():
    loaded = subprocess.check_output(
        [sys.executable, "-c", "import sys, everloop.cli.main; print(*sys.modules)"], text=True
    )
    assert not {"httpx2", "fastapi", "sqlalchemy", "pydantic", "everloop.cli.chat.conversation"} & set(loaded.split())
