import os
import shutil
import subprocess
import sys

import psutil
import pytest

from tests.support.client import ok
from tests.support.model import calls, script, unique
from tests.support.service import ROOT
from tests.support.waiting import until
from tests.workspace.bench import Bench, needs_bubblewrap, running


def tree(name, detach="setsid"):
    """Return a command that makes three processes: a child, an orphan that ignores signals, and the shell itself."""
    stubborn = f"trap '' TERM HUP; exec -a {name} sleep 200"
    return f'(exec -a {name} sleep 200) & ({detach} bash -c "{stubborn}" &); echo begun; exec -a {name} sleep 200'


def start_tree(bench, **options):
    bench.session.start(script(calls("bash", command=tree(name := unique(), **options))))
    until(lambda: len(running(name)) == 3)
    return name


def path_with(folder, bwrap=None):
    for name in ("bash", "sleep", "env"):
        (folder / name).symlink_to(shutil.which(name))
    if bwrap:
        (folder / "bwrap").write_text(bwrap)
        (folder / "bwrap").chmod(0o755)
    return folder


@needs_bubblewrap
def test_an_agent_fixes_a_failing_python_test(bench):
    test = "import unittest, m\nclass T(unittest.TestCase):\n    def test(self): self.assertEqual(m.N, 2)\n"
    bench.do("write_file", path="test_m.py", content=test)
    bench.do("write_file", path="m/__init__.py", content="N = 1\n")
    assert bench.fail("bash", command="python3 -m unittest").endswith("FAILED (failures=1)\n[Exit code 1]")
    bench.do("edit_file", path="m/__init__.py", old_string="1", new_string="2")
    assert bench.bash("python3 -m unittest").endswith("OK")
    bench.bash("echo '# more' >> m/__init__.py; touch m/other")
    assert "has changed since" in bench.fail("edit_file", path="m/__init__.py", old_string="2", new_string="3")


@pytest.mark.slow
@needs_bubblewrap
def test_a_command_has_an_ordinary_shell(bench):
    command = "cat; echo é; echo b > /dev/stderr; sleep 0 & wait; cat <(echo c) > $(mktemp); printf 'd\\0\\xff'"
    assert bench.bash(command) == "é\nb\nd\ufffd\ufffd"
    assert bench.fail("bash", command="exit 3") == "[Exit code 3]"
    assert bench.bash("yes | head -1") == "y"


@pytest.mark.slow
@needs_bubblewrap
def test_a_timeout_ends_the_whole_tree_and_keeps_the_output(bench):
    bench.session.start(script(calls("bash", command=tree(name := unique()), timeout_seconds=3)))
    bench.session.wait()
    assert bench.session.texts("tool") == [
        "begun\n[The command and all that it started were stopped: it timed out after 3 seconds.]"
    ]
    until(lambda: not running(name))


@pytest.mark.slow
@needs_bubblewrap
def test_an_abort_ends_the_whole_tree(bench):
    name = start_tree(bench)
    bench.session.abort()
    until(lambda: not running(name))


@needs_bubblewrap
def test_deleting_the_session_ends_the_whole_tree_and_takes_the_workspace(bench, root_of):
    root, name = root_of(bench), start_tree(bench)
    ok(bench.api.delete(bench.session.path), 204)
    until(lambda: not running(name))
    assert not root.parent.exists()


@pytest.mark.slow
@needs_bubblewrap
def test_a_kill_of_the_service_ends_the_whole_tree_and_a_replica_knows_what_was_read(launch, tmp_path):
    first = launch(workspace="true", data_dir=tmp_path)
    bench = Bench(first.api, {"a": b"old\n"})
    bench.do("read_file", path="a")
    name = start_tree(bench)
    first.kill()
    until(lambda: not running(name))
    second = launch(workspace="true", data_dir=tmp_path / "other", workspace_dir=tmp_path / "workspaces")
    bench.api, bench.session = second.api, bench.session.through(second)
    bench.session.wait(2)
    assert "outcome is unknown" in bench.session.texts("tool")[-1]
    bench.do("edit_file", path="a", old_string="old", new_string="new")
    assert bench.get("a") == b"new\n"


@pytest.mark.slow
@needs_bubblewrap
def test_long_output_keeps_its_ends_and_endless_output_is_stopped(bench, workshop):
    text = bench.bash("seq 100000")
    assert text.startswith("1\n2\n") and text.endswith("\n100000") and "[… 584895 bytes cut …]" in text
    before = psutil.Process(workshop.process.pid).memory_info().rss
    text = bench.fail("bash", command="yes")
    assert len(text) < 4200 and "printed over 32 MB" in text
    assert psutil.Process(workshop.process.pid).memory_info().rss - before < 16 * 2**20


@pytest.mark.slow
@needs_bubblewrap
@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("python3 -c 'bytearray(300 << 20)'", "MemoryError"),
        ("for n in 1 2 3; do python3 -c 'import time; b = b\"x\" * 90000000; time.sleep(30)' & done; wait", "200 MB"),
        ("head -c 31M /dev/zero > big", "Exit code 153"),
        ("for n in $(seq 9); do head -c 25M /dev/zero > /tmp/$n || exit; done", "No space left"),
    ],
)
def test_a_command_is_held_to_its_caps(bench, command, cause):
    assert cause in bench.fail("bash", command=command)


@pytest.mark.slow
def test_with_no_sandbox_bash_is_refused_with_the_reason(launch, tmp_path):
    bench = Bench(launch(workspace="true", data_dir=tmp_path / "data", PATH=tmp_path).api)
    assert "bubblewrap (bwrap) is not installed" in bench.fail("bash", command=": > ran")
    path_with(tmp_path, bwrap="#!/bin/sh\necho 'bwrap: No permissions to create new namespace' >&2; exit 1")
    refusal = bench.fail("bash", command=": > ran")
    assert "No permissions to create new namespace" in refusal and "EVERLOOP_WORKSPACE_SANDBOX=off" in refusal
    bench.do("write_file", path="a", content="The other tools work.")
    assert list(bench.listed()) == ["a"]


@pytest.mark.slow
def test_the_operator_can_opt_out_of_the_sandbox_by_name(launch, tmp_path):
    service = launch(workspace="true", workspace_sandbox="off", data_dir=tmp_path / "data", PATH=path_with(tmp_path))
    bench = Bench(service.api)
    assert "EVERLOOP" not in bench.bash("env")
    assert bench.do("read_file", path=bench.bash("echo hello > a; echo $PWD/a")) == "1\thello"
    name = start_tree(bench, detach="")
    service.kill()
    until(lambda: not running(name))


AS_A_USER = """
import asyncio, concurrent.futures.thread, os, pathlib, tempfile, types
from everloop.settings import Settings
from everloop.workspace.shells import connection
from everloop.workspace.shells.requests import Run
from everloop.workspace.workspaces import Workspaces

async def main(folder):
    shells = Workspaces(settings.model_copy(update={"data_dir": folder})).shells
    session = types.SimpleNamespace(id=1, workspace_name="one", project_id=None)
    await shells.ask(session, Run("first", "mkdir d; cd d; id -u > a", 30))
    ran = await shells.ask(session, Run("second", "cat a; ls -A /tmp", 30))
    await shells.close()
    print(ran.text, *os.listdir(folder / "workspaces/one/files/d"))

settings = Settings(workspace=True)
connection._source_line()
os.setgroups([]), os.setgid(4321), os.setuid(4321)
with tempfile.TemporaryDirectory(dir="/tmp") as folder:
    os.chdir(folder)
    asyncio.run(main(pathlib.Path(folder)))
"""


@pytest.mark.slow
@needs_bubblewrap
@pytest.mark.skipif(os.geteuid() != 0, reason="the other tests are running as an ordinary user")
def test_the_sandbox_also_works_for_an_ordinary_user():
    run = subprocess.run([sys.executable, "-c", AS_A_USER], cwd=ROOT, capture_output=True, text=True)
    assert run.stdout == "4321 a\n", run.stderr
