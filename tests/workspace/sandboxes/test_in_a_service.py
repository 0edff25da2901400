import io
import os
import zipfile

import pytest

from tests.support.client import ok, problem
from tests.support.model import unique
from tests.support.service import Service
from tests.support.waiting import until
from tests.workspace.bench import Bench, needs_bubblewrap, new_project, running
from tests.workspace.sandboxes.rig import needs_curl

pytestmark = [pytest.mark.slow, needs_bubblewrap]

# This back end stands for a container, and has a host name of its own. Of the limits, the test needs only one.
PLUGIN = """
import asyncio
from asyncio.subprocess import PIPE

from everloop import SandboxRefused, sandbox_backend

@sandbox_backend("boxed", honours=["limits", "no_network"])
async def boxed(spec):
    if (spec.folder / "closed").exists():
        raise SandboxRefused("the box is closed today")
    system = [word for path in ("/usr", "/bin", "/lib", "/lib64") for word in ("--ro-bind-try", path, path)]
    process = await asyncio.create_subprocess_exec(
        *("bwrap", "--unshare-pid", "--unshare-net", "--unshare-uts", "--die-with-parent", "--hostname", "boxed"),
        *(*system, "--proc", "/proc"),
        *("--dev", "/dev", "--tmpfs", "/tmp", "--bind", spec.folder, "/workspace", "--chdir", "/workspace"),
        *("prlimit", f"--fsize={spec.limits.file_mb * 2**20}", *spec.command),
        stdin=PIPE, stdout=PIPE, stderr=PIPE, env={"PATH": "/usr/bin", **spec.environment},
    )
    try:
        yield process
    finally:
        if process.returncode is None:
            process.kill()
        await process.wait()
"""


@pytest.fixture(scope="module")
def api(postgres, usual_settings, tmp_path_factory):
    """A service with small caps and a list of hosts."""
    caps = {"workspace_disk_mb": 1, "workspace_files": 3, "workspace_processes": 30, "workspace_network": "localhost:1"}
    own = {"workspace": "true", "data_dir": tmp_path_factory.mktemp("data"), **caps}
    with Service(database_url=postgres.new_database(), **usual_settings, **own) as service:
        yield service.api
        assert "Traceback" not in service.output


def in_project(api, files, **rules):
    return Bench(api, files, new_project(api, **rules))


def test_a_plugin_runs_a_sessions_shell_and_is_refused_what_it_does_not_honour(launch, tmp_path):
    (tmp_path / "boxes.py").write_text(PLUGIN)
    settings = {"plugins": tmp_path / "boxes.py", "workspace_sandbox": "boxed", "workspace_disk_mb": 1}
    api = launch(workspace="true", data_dir=tmp_path / "data", **settings).api
    bench = Bench(api)
    bench.bash("WHERE=$(uname -n)")
    assert bench.bash("echo $WHERE $PWD | tee a") == "boxed /workspace" and bench.get("a") == b"boxed /workspace\n"
    bench.do("bash", command=f"exec -a {(name := unique())} sleep 200", background=True)
    until(lambda: running(name))
    assert "EVERLOOP_WORKSPACE_DISK_MB" in bench.fail("bash", command="head -c 2M /dev/urandom > big; sleep 200")
    until(lambda: not running(name))
    assert bench.bash("rm big; ls") == "a"
    assert "the box is closed today" in Bench(api, {"closed": b""}).fail("bash", command="true")
    assert "'boxed' cannot hide paths" in in_project(api, {".env": b"secret"}).fail("bash", command="cat .env")


def test_without_a_sandbox_a_projects_own_rules_refuse_commands(launch, tmp_path):
    api = launch(workspace="true", workspace_sandbox="off", data_dir=tmp_path).api
    assert in_project(api, {".env": b"secret"}).bash("echo ran") == "ran"
    refusal = in_project(api, {"kept": b"text"}, read_only=["kept"]).fail("bash", command="rm kept")
    assert "'off' cannot keep paths read-only" in refusal


def test_a_fork_loop_is_stopped_with_the_reason_and_spares_another_session(api):
    bench, other = Bench(api), Bench(api)
    other.do("bash", command=f"exec -a {(name := unique())} sleep 200", background=True)
    until(lambda: running(name))
    stopped = bench.fail("bash", command="for n in {1..60}; do sleep 200 & done; wait")
    assert "limit of 30 processes and threads (EVERLOOP_WORKSPACE_PROCESSES)" in stopped
    assert bench.bash("echo again").endswith("again") and other.bash("echo fine") == "fine" and running(name)


@needs_curl
def test_the_model_is_told_which_host_was_refused(api):
    bench = Bench(api)
    refusal = "[other.example is not among the hosts that the operator lists in EVERLOOP_WORKSPACE_NETWORK.]"
    assert refusal in bench.fail("bash", command="curl -s https://other.example")
    assert bench.bash("echo next") == "next"


def test_a_shell_that_deletes_what_passed_the_cap_gets_its_usual_limit_back(api):
    bench = Bench(api)
    assert "EVERLOOP_WORKSPACE_DISK_MB" in bench.fail("bash", command="head -c 2M /dev/urandom > big; sleep 200")
    assert bench.bash("rm big; ulimit -f").endswith("1024")
    assert bench.bash("ulimit -f").endswith("1048576")


def test_uploads_and_file_tools_are_held_to_the_cap_and_can_make_room(api):
    bench = Bench(api, {"big": os.urandom(2**20 - 16384), "a": b"one\n"})
    assert "EVERLOOP_WORKSPACE_DISK_MB" in problem(bench.put("more", b"x" * 20000), 409, "workspace_full")["detail"]
    assert "EVERLOOP_WORKSPACE_DISK_MB" in bench.fail("write_file", path="more", content="x" * 20000)
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as packing:
        packing.writestr("packed", "x" * 20000)
    problem(bench.api.post(f"{bench.url()}-archive", content=archive.getvalue()), 409, "workspace_full")
    bench.do("write_file", path="b", content="two\n")
    assert "EVERLOOP_WORKSPACE_FILES" in bench.fail("write_file", path="c", content="")
    bench.do("edit_file", path="b", old_string="two", new_string="three")
    bench.do("apply_patch", patch="*** Delete File: b")
    bench.do("write_file", path="c", content="")
    ok(bench.api.delete(bench.url("big")), 204)
    ok(bench.put("more", b"x" * 20000), 201)
    assert list(bench.listed()) == ["a", "c", "more"]
