"""Tests a shell across several service processes, and the end of the one that hosts it."""

import signal

import pytest

from tests.support.client import ok
from tests.support.model import calls, script, unique
from tests.support.waiting import until
from tests.workspace.bench import Bench, needs_bubblewrap, running
from tests.workspace.shells.helpers import moved, next_prompt, sleeper, start

pytestmark = [needs_bubblewrap, pytest.mark.slow]


@pytest.fixture
def replica(launch, tmp_path):
    return lambda **settings: launch(workspace="true", data_dir=tmp_path, **settings)


@pytest.mark.parametrize(
    ("ending", "sandbox", "cause"),
    [
        (signal.SIGKILL, "bubblewrap", "crashed"),
        (signal.SIGKILL, "off", "crashed"),
        (signal.SIGTERM, "bubblewrap", "stopped or restarted"),
    ],
)
def test_the_state_outlasts_the_service_and_the_model_is_told_of_its_processes(replica, model, ending, sandbox, cause):
    first = replica(workspace_sandbox=sandbox)
    bench = Bench(first.api)
    bench.bash("mkdir d; cd d; export A=kept")
    start(bench, f"setsid bash -c 'exec -a {(name := unique())} sleep 600' &")
    until(lambda: running(name))
    before = next_prompt(bench, model)
    first.process.send_signal(ending)
    until(lambda: not running(name) and not first.alive)

    bench = moved(bench, replica(workspace_sandbox=sandbox))
    assert cause in str(next_prompt(bench, model))
    assert bench.bash("basename $PWD; echo $A") == "d\nkept"
    after = next_prompt(bench, model)
    assert after[: len(before)] == before and str(after).count("was ended") == 1
    assert start(bench, "true") == 2


def test_another_process_uses_the_same_shell_and_processes(replica):
    first = Bench(replica().api)
    second = moved(first, replica())
    process, name = start(first, "cat"), sleeper(first)
    second.do("bash", command="hello", to_process=process)
    assert second.do("read_process", id=process, wait_seconds=60).startswith("hello\n")
    assert name in second.bash("A=1; cat /proc/[0-9]*/cmdline")
    assert first.bash("echo $A") == "1"

    second.session.start(script(calls("bash", command=f"exec -a {(aborted := unique())} sleep 600")))
    until(lambda: running(aborted))
    second.session.abort()
    until(lambda: not running(aborted))
    assert running(name)
    ok(second.api.delete(second.session.path), 204)
    until(lambda: not running(name))


def test_a_command_whose_host_is_killed_has_an_unknown_outcome(replica):
    host = replica()
    sleeper(first := Bench(host.api))
    second = moved(first, replica())
    command = calls("bash", command=f"exec -a {(name := unique())} sleep 600")
    index = second.session.start(script(command, {"text": "Done."}))["index"]
    until(lambda: running(name))
    host.kill()
    second.session.wait(index)
    assert "outcome is unknown" in second.session.texts("tool")[-1]
    assert second.bash("echo next") == "next"


def test_a_host_that_cannot_be_reached_is_replaced_and_ends_its_processes(replica, model, tmp_path):
    name = sleeper(first := Bench(replica().api))
    # From another machine, a socket on a shared disk leads nowhere.
    (socket,) = tmp_path.glob("workspaces/*/shells/*/*.sock")
    socket.unlink()
    second = moved(first, replica())
    assert "another machine" in str(next_prompt(second, model))
    until(lambda: not running(name))
    assert second.bash("A=1; echo next") == "next" and first.bash("echo $A") == "1"
