"""`everloop chat`, on a terminal and through pipes."""

import json
import select
import socket
import socketserver
from contextlib import contextmanager, suppress
from threading import Thread
from urllib.parse import urlsplit

import pytest

from tests.support.client import ok
from tests.support.model import calls, chunk, script, unique, words
from tests.support.postgres import Connection, sql
from tests.support.waiting import until

GUARDED = {"type": "python", "name": "guarded"}
ESCAPES = "a\x1b]0;title\x07b\x1b[2Jc\x9b31md\re\x08f\u202eg"


@contextmanager
def relay(url):
    """Yield the URL of a proxy to the service, and a function that cuts every connection through it."""
    target, open_ = urlsplit(url), []

    def serve(near, *_):
        open_.append(near)
        with socket.create_connection((target.hostname, target.port)) as far, suppress(OSError):
            while data := (source := select.select([near, far], [], [])[0][0]).recv(65536):
                (far if source is near else near).sendall(data)

    def cut():
        for connection in list(open_):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), serve) as server:
        Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}", cut
        finally:
            server.shutdown()
            cut()


def test_a_reply_streams_and_is_shown_once_across_a_drop(api, service, model, chat):
    with relay(service.url) as (url, cut):
        terminal = chat(api.session(), url)
        terminal.wait_for("> ")
        terminal.type(script({"words": 30, "hold": [gate := unique(), 11]}) + "\n")
        terminal.wait_for("w9 ")
        cut()
        terminal.wait_for("Rejoining")
        model.release(gate)
        terminal.wait_for("w29 \r\n> ")
    assert [terminal.output.count(f"w{n} ") for n in range(30)] == [1] * 30


@pytest.mark.slow
def test_a_person_is_told_that_the_reply_waits_for_the_provider_and_stops_it(api, chat):
    terminal = chat(api.session())
    terminal.wait_for("> ")
    terminal.type(script({"status": 503, "headers": {"retry-after": 600}}) + "\n")
    terminal.wait_for("Waiting for the provider, server")
    terminal.interrupt()
    terminal.wait_for("Stopped")


@pytest.mark.slow
def test_a_person_approves_stops_a_reply_sees_a_timer_and_leaves(api, chat):
    terminal = chat(session := api.session(GUARDED))
    terminal.wait_for("> ")
    terminal.type(script(calls("guarded"), {"words": 30, "hold": [unique(), 4]}) + "\n")
    terminal.wait_for("Approve?")
    terminal.type("Y\n")
    terminal.wait_for("w2 ")
    terminal.interrupt()
    terminal.wait_for("[Stopped")
    terminal.wait_for("> ")
    assert session.texts("tool") == ["done"] and session.wait()["status"] == "aborted"
    ok(session.post("/timers", input=script({"text": "Time is up."}), delay_seconds=0), 201)
    terminal.wait_for("Time is up.\r\n> ")
    terminal.type("\x04")
    terminal.wait_for(f"everloop chat --session {session.id}")
    assert terminal.process.wait(30) == 0


@pytest.mark.slow
def test_ctrl_c_before_the_one_message_is_accepted_is_a_failure(service, api, chat):
    session, database = api.session(), service.settings["database_url"]
    with Connection(database) as holder:
        holder("BEGIN")
        ((pid,),) = holder("SELECT pg_backend_pid() FROM everloop.sessions WHERE public_id = $1 FOR UPDATE", session.id)
        terminal = chat(session, arguments=["Hello."])
        until(lambda: sql(database, f"SELECT 1 FROM pg_stat_activity WHERE {pid} = ANY(pg_blocking_pids(pid))"), 60)
        terminal.interrupt()
        terminal.wait_for(f"everloop chat --session {session.id}")
        assert terminal.process.wait(30) == 1


@pytest.mark.slow
def test_no_text_can_drive_the_terminal(api, model, chat, run):
    session = api.session(model.endpoint(reply=ESCAPES).tool(), session={"title": ESCAPES, "user": (user := unique())})
    terminal = chat(session)
    terminal.wait_for("> ")
    # An escape sequence may be split between deltas.
    reply = [chunk({"reasoning_content": ESCAPES}), *(chunk({"content": c}) for c in ESCAPES), chunk(finish="stop")]
    session.send(script(calls("act"), {"raw": reply}) + f" {ESCAPES}")
    terminal.wait_for("u202eg\r\n> ")
    listed, shown = run("sessions", "list", "--user", user), run("sessions", "show", session.id)
    as_json = run("sessions", "show", session.id, "--json").stdout
    for output in (terminal.output, listed.stdout, shown.stdout, as_json):
        assert "\\u001b[2J" in output
        assert not [raw for raw in ("\x1b]", "\x1b[2J", "\x07", "\x9b", "\x08", "\u202e") if raw in output]
    assert json.loads(as_json)["title"] == ESCAPES


@pytest.mark.slow
def test_a_pipe_gets_only_the_stored_reply(run):
    done = run("chat", script({"fail": [{"cut": 4}], "words": 8}))
    assert (done.returncode, done.stdout) == (0, words(8) + "\n")
    assert "Trying the model again" in done.stderr


CUT = {"raw": [chunk({"content": "Take two"}), chunk(finish="length")]}


@pytest.mark.slow
def test_a_reply_that_was_cut_is_no_success_even_if_a_later_line_is(api, run):
    done = run("chat", script(CUT))
    assert (done.returncode, done.stdout) == (4, "Take two\n") and "Ended early: length" in done.stderr
    assert run("chat", typed=f"{script(CUT)}\nThanks\n").returncode == 4
    session = api.session(GUARDED)
    [call] = session.send(script(calls("guarded"), CUT))["pending"]
    assert run("sessions", "resume", session.id, "--approve", call["tool_call_id"]).returncode == 4


@pytest.mark.slow
def test_lines_from_a_file_are_inputs_and_answers(api, run):
    session = api.session(GUARDED, {"type": "builtin", "name": "ask_user"})
    first = script(calls("guarded"), calls("ask_user", question="Which?", options=["Tea", "Coffee"]), {"text": "Ok"})
    done = run("chat", "--session", session.id, typed=f"\ufeff{first}\r\n\r\nyes, but later\r\n2\r\n\r\nThanks\r\n")
    assert done.returncode == 0, done.stderr
    assert session.texts("user") == [first, "Thanks"]
    assert session.texts("tool") == ["The call was denied and did not run. Reason: yes, but later", "Coffee"]
    assert "\n  Which?\n  1. Tea\n  2. Coffee\n" in done.stderr


@pytest.mark.slow
def test_a_character_that_the_terminal_lacks_is_escaped(run):
    done = run("chat", script({"text": "Done ✓"}), PYTHONIOENCODING="latin-1")
    assert (done.returncode, done.stdout) == (0, "Done \\u2713\n"), done.stderr


@pytest.mark.slow
def test_with_nobody_to_answer_the_send_is_left_waiting_and_can_be_picked_up(api, run):
    session = api.session(GUARDED)
    left = run("chat", script(calls("guarded"), {"text": "Done."}), "--session", session.id, "--json")
    assert left.returncode == 3 and json.loads(left.stdout.splitlines()[-1])["type"] == "send.waiting"
    back = run("chat", "--session", session.id, typed="y\n")
    assert (back.returncode, back.stdout) == (0, "Done.\n")


@pytest.mark.slow
def test_a_call_that_waits_in_the_background_holds_up_no_message(api, run):
    session = api.session(GUARDED | {"approval": {"background": True}})
    session.send(script(calls("guarded"), {"text": "Submitted."}))
    [call] = until(lambda: session.get()["pending"])
    done = run("chat", script({"text": "Meanwhile."}), "--session", session.id)
    assert (done.returncode, done.stdout) == (0, "Meanwhile.\n")
    assert run("sessions", "resume", session.id, "--approve", call["tool_call_id"]).returncode == 0
    until(lambda: [task["result"] for task in session.get("/tasks")["data"]] == [{"text": "done", "is_error": False}])


@pytest.mark.slow
def test_a_paused_agent_is_named_and_a_refused_message_does_not_end_the_chat(api, chat):
    ok(api.put(f"/agents/{(name := unique('agent'))}", json={"tools": [GUARDED | {"approval": {"remember": True}}]}))
    ok(api.post(f"/agents/{name}/pause"))
    terminal = chat(session := api.session(session={"agent": name}))
    terminal.wait_for("> ")
    terminal.type(script({"text": "At last."}) + "\n")
    terminal.wait_for("is paused")
    ok(api.post(f"/agents/{name}/unpause"))
    terminal.wait_for("At last.\r\n> ")
    session.send(script(calls("guarded"), calls("guarded"), {"text": "Both done."}))
    terminal.wait_for("Press Enter")
    terminal.type("Hello?\n")
    terminal.wait_for("/resume")
    terminal.type("\n")
    terminal.wait_for("Approve?")
    terminal.type("always\n")
    terminal.wait_for("Both done.\r\n")
    assert session.get()["remembered_approvals"] == ["guarded"]


def test_commands_report_on_the_session_and_a_mistyped_one_is_not_sent(api, run):
    session = api.session()
    lines = ["/help", "/contxt", "/etc/hosts is what?", "/context", "/cost", "/model demo", "//help me", "/model"]
    done = run("chat", "--session", session.id, typed="\n".join(lines))
    assert session.texts("user") == ["/etc/hosts is what?", "/help me"]
    assert done.returncode == 1 and "Did you mean /context?" in done.stderr
    tokens = ok(api.get(f"{session.path}/sends/1"))["usage"]["input_tokens"]
    for text in ("/undo", f"the last request had {tokens} tokens", f"{tokens} tokens in", "Model: demo\nOn offer"):
        assert text in done.stdout
    assert ok(api.get(f"{session.path}/sends/2/rounds/1/prompt"))["model"] == "demo"
