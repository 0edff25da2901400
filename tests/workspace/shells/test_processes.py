"""Tests background processes within one service process."""

import socket
from contextlib import suppress
from itertools import pairwise

import psutil
import pytest

from tests.support.client import ok
from tests.support.model import calls, script, unique
from tests.support.waiting import until
from tests.workspace.bench import WORKSPACE, Bench, needs_bubblewrap, running
from tests.workspace.shells.helpers import SUPERVISOR, next_prompt, sleeper, start

pytestmark = needs_bubblewrap


def count_sandboxes(service):
    """Count the service's children that are sandboxes. It has others too."""
    count = 0
    for child in psutil.Process(service.process.pid).children():
        with suppress(psutil.Error):
            count += any(word.endswith("/bwrap") for word in child.cmdline())
    return count


def in_project(api):
    bench = Bench(api)
    ok(api.post("/projects", json={"name": (name := unique())}), 201)
    bench.session = api.session(WORKSPACE, session={"project": name})
    bench.project = f"/projects/{name}"
    return bench


def test_a_later_send_reaches_a_server_and_stops_it(bench):
    bench.bash("mkdir site; cd site; echo hello > page; PORT=8123")
    server = start(bench, "python3 -m http.server $PORT --bind 127.0.0.1")
    assert bench.do("read_process", id=server, wait_seconds=60).startswith("Serving HTTP")
    fetch = "exec 3<>/dev/tcp/127.0.0.1/$PORT && printf 'GET /page HTTP/1.0\\r\\n\\r\\n' >&3 && tail -1 <&3"
    assert bench.bash(fetch) == "hello"
    stopped = bench.do("stop_process", id=server)
    assert "GET /page" in stopped and "Serving" not in stopped and stopped.endswith("was stopped.]")
    assert "refused" in bench.fail("bash", command=fetch)


def test_what_a_command_leaves_running_becomes_a_process(bench):
    command = "A=kept; echo now; (until [ -e go ]; do sleep 0.02; done; echo later; exit 6) & exit 2"
    left = "[What the command left running goes on as process {}.]".format
    assert bench.fail("bash", command=command) == f"now\n[Exit code 2]\n{left(1)}"
    detach = f"nohup setsid bash -c 'exec -a {(name := unique())} sleep 600' &>/dev/null &"
    assert bench.bash(f"touch go; echo $A; {detach}") == f"kept\n{left(2)}"
    ended = bench.fail("read_process", id=1, until_exit=True)
    assert ended.startswith("later\n[Process 1 ") and ended.endswith("exited with code 6.]")
    until(lambda: running(name))
    bench.do("stop_process", id=2)
    assert not running(name)


@pytest.mark.slow
def test_nothing_is_left_running_past_the_limit_on_processes(bench):
    steps = [calls("bash", command=f"sleep 60{n}", background=True) for n in range(16)]
    leave = f"bash -c 'touch up; exec -a {(name := unique())} sleep 600' & until [ -e up ]; do sleep 0.02; done"
    bench.session.send(script(*steps, calls("bash", command=leave), {"text": "Done."}))
    assert "was stopped. 16 processes are running already" in bench.session.texts("tool")[-1]
    assert not running(name)
    assert "Stop one first" in bench.fail("bash", command="true", background=True)


@pytest.mark.slow
def test_a_sub_agents_processes_end_when_it_and_its_parent_are_idle(workshop):
    session = workshop.api.session(WORKSPACE, {"type": "builtin", "name": "subagents"})
    serve = calls("bash", command=f"exec -a {(name := unique())} sleep 600", background=True)
    wait = calls("bash", command="touch waiting; until [ -e go ]; do sleep 0.02; done")
    session.start(script(calls("spawn_agent", task=script(serve, {"text": "Done."})), wait, {"text": "Done."}))
    until(lambda: workshop.api.get(f"{session.path}/workspace/waiting").is_success and running(name))
    ok(workshop.api.put(f"{session.path}/workspace/go", content=b""), 201)
    until(lambda: not running(name))


def test_a_process_is_written_to_and_each_read_gives_only_what_is_new(bench):
    process = start(bench, "cat; echo end; exit 4")
    for line in ("one", "é $(two)"):
        bench.do("bash", command=line, to_process=process)
        assert bench.do("read_process", id=process, wait_seconds=60).startswith(f"{line}\n[Process 1 ")
    assert "has been running" in bench.do("read_process")
    bench.do("bash", command="^D", to_process=process)
    ending = '[Process 1 ("cat; echo end; exit 4") exited with code 4.]'
    assert bench.fail("read_process", id=process, until_exit=True) == f"end\n{ending}"
    assert bench.fail("read_process", id=process) == ending
    assert "it has ended" in bench.fail("bash", command="more", to_process=process)
    assert "There is no process 7" in bench.fail("stop_process", id=7)


@pytest.mark.slow
def test_unread_output_keeps_only_its_ends(bench):
    text = bench.do("read_process", id=start(bench, "seq 100000"), until_exit=True)
    assert text.startswith("1\n2\n") and "[… 584895 bytes cut …]" in text and "\n100000\n[Process" in text


@pytest.mark.slow
def test_a_process_that_does_not_read_its_input_blocks_nothing(bench):
    sleeper(bench)
    until(lambda: "not reading its input" in bench.call("bash", command="x" * 25_000, to_process=1)["text"], 120)
    assert bench.bash("echo next") == "next"


@pytest.mark.slow
def test_a_stop_ends_detached_processes_that_ignore_signals(bench):
    process = start(bench, f"setsid bash -c \"trap '' TERM; exec -a {(name := unique())} sleep 600\" &")
    until(lambda: running(name))
    bench.do("stop_process", id=process)
    assert not running(name)


@pytest.mark.slow
def test_a_timeout_an_abort_and_a_stray_signal_leave_background_processes_alone(bench):
    kept, aborted = sleeper(bench), unique()
    assert "timed out" in bench.fail("bash", command="sleep 600", timeout_seconds=0.1)
    index = bench.session.start(script(calls("bash", command=f"exec -a {aborted} sleep 600")))["index"]
    until(lambda: running(aborted))
    bench.session.abort()
    bench.session.wait(index)
    until(lambda: not running(aborted))
    bench.bash(f"kill $PPID {SUPERVISOR}")
    assert running(kept) and "has been running" in bench.do("read_process", id=1)


def test_the_model_is_told_once_that_a_process_ended_and_the_request_only_grows(bench, model, root_of):
    root = root_of(bench)
    start(bench, "until [ -e go ]; do sleep 0.02; done; exit 5")
    prompts = [next_prompt(bench, model)]
    (root / "go").touch()
    until(lambda: prompts.append(next_prompt(bench, model)) or "exited with code 5" in str(prompts[-1]))
    prompts += [next_prompt(bench, model), next_prompt(bench, model)]
    assert str(prompts[-1]).count("exited with code 5") == 1
    assert all(later[: len(earlier)] == earlier for earlier, later in pairwise(prompts))


@pytest.mark.slow
def test_a_cap_that_ends_a_process_is_told_even_if_the_first_telling_fails(bench, model):
    name = sleeper(bench)
    hog = "for n in 1 2 3; do python3 -c 'import time; b = b\"x\" * 90000000; time.sleep(30)' & done; wait"
    refusal = {"fail": [{"status": 400, "body": {"error": {"message": "no"}}}] * 9}
    assert bench.session.send(script(calls("bash", command=hog), refusal))["status"] == "failed"
    assert not running(name)
    assert str(next_prompt(bench, model)).count("was ended: it used over 200 MB") == 1
    assert bench.bash("echo next") == "next"


def test_writing_to_a_process_needs_approval_and_reading_does_not(workshop):
    session = workshop.api.session(WORKSPACE, permissions="edit", allow=["cat", "echo *"])
    steps = calls("bash", command="cat", background=True), calls("read_process", id=1)
    send = session.send(script(*steps, calls("bash", command="echo hi", to_process=1), {"text": "Done."}))
    assert [call["preview"] for call in send["pending"]] == ['# Input for process 1 ("cat")\necho hi']


def test_deleting_the_session_ends_its_processes(bench, root_of):
    root, name = root_of(bench), sleeper(bench)
    ok(bench.api.delete(bench.session.path), 204)
    until(lambda: not running(name))
    assert not root.parent.exists()


@pytest.mark.slow
def test_no_later_command_sees_a_hidden_file_that_is_created_or_replaced(workshop, shared, model):
    bench = in_project(workshop.api)
    bench.bash(f"touch {bench.session.id}; A=kept")
    (mark,) = (shared / "data/workspaces").glob(f"*/files/{bench.session.id}")
    for secret in ("created-secret", "replaced-secret"):
        name = sleeper(bench)
        mark.with_name("new").write_text(secret)
        mark.with_name("new").replace(mark.with_name(".env"))
        assert bench.bash("cat .env 2>/dev/null; echo $A") == "kept"
        assert not running(name)
    assert str(next_prompt(bench, model)).count("hidden or read-only") == 2


@pytest.mark.slow
def test_a_command_that_makes_a_hidden_file_is_told_what_follows(workshop, model):
    sleeper(bench := in_project(workshop.api))
    warning = bench.bash("echo A=1 > .env")
    assert 'make ".env" hidden' in warning and "next command restarts the sandbox" in warning
    assert bench.bash("echo next") == "next"
    assert 'restart when ".env" became hidden' in str(next_prompt(bench, model))


@pytest.mark.slow
def test_changing_a_projects_rules_or_deleting_it_ends_its_processes(workshop):
    bench = in_project(workshop.api)
    name = sleeper(bench)
    ok(bench.api.patch(bench.project, json={"read_only": ["docs"]}))
    until(lambda: not running(name))
    name = sleeper(bench)
    ok(bench.api.delete(bench.project), 204)
    until(lambda: not running(name))
    bench.session.assert_still_works()


@pytest.mark.slow
def test_sandboxes_are_bounded_and_an_idle_session_holds_none(launch, tmp_path, model):
    service = launch(workspace="true", data_dir=tmp_path, workspace_shells=2)
    benches = [Bench(service.api) for _ in range(3)]
    benches[0].bash("true")
    until(lambda: not count_sandboxes(service))
    names = [sleeper(bench) for bench in benches]
    assert [bool(running(name)) for name in names] == [False, True, True]
    assert count_sandboxes(service) == 2
    assert "limit on sandboxes" in str(next_prompt(benches[0], model))


@pytest.mark.slow
def test_tmp_outlasts_a_send_and_the_model_is_told_once_when_it_is_lost(launch, tmp_path):
    service = launch(workspace="true", data_dir=tmp_path, workspace_shells=2)
    bench, others = Bench(service.api), [Bench(service.api) for _ in range(2)]
    bench.bash("echo kept > ~/note")
    others[0].bash("true")
    # The sandbox that was used later has been closed, so this one has had its turn.
    until(lambda: count_sandboxes(service) < 2)
    assert bench.bash("cat /tmp/note") == "kept"
    for other in others:
        sleeper(other)
    assert bench.bash("ls /tmp; echo none").startswith("none\n[/tmp and ~ were emptied")
    assert bench.bash("echo next") == "next"


@pytest.mark.slow
def test_a_result_names_a_host_that_the_sandbox_refused(launch, tmp_path):
    bench = Bench(launch(workspace="true", data_dir=tmp_path, workspace_network="packages.test").api)
    with socket.create_server(("127.0.0.1", 0)) as unlisted:
        url = f"http://127.0.0.1:{unlisted.getsockname()[1]}"
        fetch = f"no_proxy= NO_PROXY= python3 -c 'import urllib.request as r; r.urlopen(\"{url}\")' 2>/dev/null"
        assert "127.0.0.1" in bench.fail("bash", command=fetch).splitlines()[0]
        assert "127.0.0.1" in bench.fail("read_process", id=start(bench, fetch), until_exit=True).split("[Process")[0]


@pytest.mark.slow
def test_processes_end_after_the_idle_time(launch, tmp_path, model):
    service = launch(workspace="true", data_dir=tmp_path, workspace_idle_seconds=0.5)
    start(bench := Bench(service.api), "sleep 600")
    until(lambda: "was ended: the shell was not used for 0.5 seconds" in str(next_prompt(bench, model)))
    until(lambda: not count_sandboxes(service))
