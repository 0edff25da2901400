import asyncio
import os
import re
import subprocess
import sys

import pytest

from everloop.workspace.sandboxes.process_tree import NICENESS, ProcessTree
from tests.support.service import ROOT
from tests.workspace.bench import needs_bubblewrap
from tests.workspace.sandboxes.rig import Rig, needs_curl

pytestmark = needs_bubblewrap
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="the tests are running as an ordinary user")

# This makes threads, which are cheaper than processes and count the same. It stops by itself at 400.
FILL = """python3 -Sc "
import _thread, sys, time
_thread.stack_size(65536)
for count in range(400):
    try: _thread.start_new_thread(time.sleep, (200,))
    except RuntimeError: break
print(count, flush=True)
sys.stdin.read()
"
"""


async def fill_two_sandboxes(rig):
    """Return how many threads each of two sandboxes can make while both are running."""
    async with rig.started(FILL) as first, rig.started(f"read; {FILL}") as second:
        made = int(await first.stdout.readline())
        second.stdin.write(b"\n")
        return made, int(await second.stdout.readline())


@pytest.fixture
def unwatched(monkeypatch):
    monkeypatch.setattr(ProcessTree, "check", lambda _: None)


def test_the_kernel_holds_each_sandbox_to_its_own_number_of_processes(tmp_path, unwatched):
    first, second = asyncio.run(fill_two_sandboxes(Rig(tmp_path, processes=40)))
    assert 35 < first == second < 40


@needs_root
def test_in_a_folder_of_roots_the_kernel_holds_processes_and_devices_stay_as_they_are(tmp_path, unwatched):
    rig = Rig(tmp_path, processes=40)
    os.chown(rig.root, 0, 0)
    seen = rig.run("touch a; echo > /dev/null; grep CapEff /proc/self/status; chmod --reference=/dev/null /dev/null")
    assert "0000000000000000" in seen and "Read-only" in seen and (rig.root / "a").stat().st_uid == 0
    if tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) >= (6, 14):
        first, second = asyncio.run(fill_two_sandboxes(rig))
        assert 40 < first == second < 340


@needs_root
def test_in_a_folder_of_roots_nothing_of_the_kernel_or_the_system_is_writable(tmp_path):
    rig = Rig(tmp_path)
    os.chown(rig.root, 0, 0)
    paths = "/proc/sys/kernel/core_pattern /proc/sys/vm/swappiness /proc/sysrq-trigger /etc/passwd /etc /usr /dev /"
    assert rig.run(f"id -u > /dev/stdout | cat; find {paths} -maxdepth 0 -writable 2>/dev/null") == "0"


@needs_root
def test_under_a_root_service_commands_run_as_the_folders_owner(tmp_path):
    rig = Rig(tmp_path)
    os.chown(rig.root, 4321, 4322)
    assert rig.run("touch a; id -u; grep -c 'Cap[EPA].*:.0*$' /proc/self/status").split() == ["4321", "3"]
    assert ((rig.root / "a").stat().st_uid, (rig.root / "a").stat().st_gid) == (4321, 4322)


def test_a_sandbox_that_reaches_the_process_limit_is_stopped_with_the_reason(tmp_path):
    assert "limit of 40 processes and threads (EVERLOOP_WORKSPACE_PROCESSES)" in Rig(tmp_path, processes=40).run(FILL)


def test_a_command_has_a_low_priority_and_is_put_back_on_its_cores(tmp_path):
    cores = ",".join(map(str, os.sched_getaffinity(0)))
    script = f"nproc; nice; taskset -c {cores} bash -c 'until [ $(nproc) = 1 ]; do sleep 0.05; done; echo back'"
    assert Rig(tmp_path, cpus=1).run(script).split() == ["1", str(min(os.nice(0) + NICENESS, 19)), "back"]


@pytest.mark.slow
def test_a_command_that_starts_its_own_session_gets_a_low_priority_too(tmp_path):
    if not os.access("/proc/self/autogroup", os.F_OK):
        pytest.skip("this kernel does not schedule sessions as groups")
    script = "setsid -w bash -c 'until grep -v \"nice 0\" /proc/self/autogroup; do sleep 0.05; done'"
    assert Rig(tmp_path).run(script).endswith(f"nice {min(os.nice(0) + NICENESS, 19)}")


AS_A_USER = """
import asyncio, concurrent.futures.thread, encodings.idna, os, pathlib, tempfile
from everloop.workspace.sandboxes.process_tree import ProcessTree
from tests.workspace.sandboxes.rig import Rig
from tests.workspace.sandboxes.test_caps import FILL, fill_two_sandboxes

with tempfile.TemporaryDirectory(dir="/tmp") as folder:
    os.chown(folder, 4321, 4321), os.chdir(folder)
    rig = Rig(pathlib.Path(folder), processes=40, cpus=1, disk_mb=1, network="listed.example")
    os.system("chown -R 4321:4321 ."), os.setgroups([]), os.setgid(4321), os.setuid(4321)
    rig.run("mkdir d; echo secret > d/.env; touch d/config")
    print(rig.run("id -u; nproc; cat d/.env; rm d/config; mv d e", hidden=["d/.env"], read_only=["d/config"]))
    print(rig.run("curl -s http://other.example"), rig.run(FILL), rig.run("head -c 2M /dev/urandom > big; read"))
    ProcessTree.check = lambda _: None
    print(*asyncio.run(fill_two_sandboxes(rig)))
"""


@pytest.mark.slow
@needs_root
@needs_curl
def test_the_caps_and_protections_also_hold_for_an_ordinary_user():
    run = subprocess.run([sys.executable, "-c", AS_A_USER], cwd=ROOT, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert run.stdout.startswith("4321\n1\n") and "secret" not in run.stdout and run.stdout.count("busy") == 2
    for setting in ("NETWORK", "PROCESSES", "DISK_MB"):
        assert f"EVERLOOP_WORKSPACE_{setting}" in run.stdout
    first, second = map(int, run.stdout.split()[-2:])
    assert 35 < first == second < 40
