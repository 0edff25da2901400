import os
import socket
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qs, urlsplit

import pytest

from tests.support.client import ok, problem
from tests.support.service import everloop
from tests.workspace.bench import Bench, needs_bubblewrap


@pytest.fixture
def neighbour(workshop, root_of):
    return root_of(Bench(workshop.api, {"diary": b"neighbour-secret\n"}))


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server.getsockname()


def connect(family, address):
    return f'python3 -c "import socket; socket.socket(socket.{family}).connect({address!r})"'


@pytest.mark.slow
def test_no_path_or_link_leads_a_tool_or_route_outside(bench, root_of, neighbour, workshop, shared):
    root = root_of(bench)
    (root / "absolute").symlink_to(neighbour)
    (root / "relative").symlink_to(os.path.relpath(neighbour, root))
    (root / "last").symlink_to(neighbour / "diary")
    (root / "dangling").symlink_to(neighbour / "new")
    ways = ["absolute/diary", "relative/diary", "last", "dangling", "../lock", "/workspace/../lock", "no/../../lock"]
    ways += [f"{neighbour}/diary", f"{shared}/everloop.toml", f"/proc/{workshop.process.pid}/environ"]
    for path in ways:
        problem(bench.api.get(bench.url(path)), 403, "outside_workspace")
        problem(bench.api.get(bench.url(), params={"path": path}), 403, "outside_workspace")
        problem(bench.put(path, b"x"), 403, "outside_workspace")
        for tool, arguments in {
            "read_file": {"path": path},
            "write_file": {"path": path, "content": "x"},
            "edit_file": {"path": path, "old_string": "neighbour", "new_string": "x"},
            "apply_patch": {"patch": f"--- /dev/null\n+++ {path}\n@@\n+x\n"},
            "glob": {"pattern": "*", "path": path},
            "grep": {"pattern": ".", "path": path},
        }.items():
            assert "outside the workspace" in bench.fail(tool, **arguments)
    assert bench.do("grep", pattern="secret") == bench.do("glob", pattern="*/diary") == "Nothing matches."
    problem(bench.api.delete(bench.url("absolute/diary")), 403, "outside_workspace")
    ok(bench.api.delete(bench.url("absolute")), 204)
    assert {path.name: path.read_text() for path in neighbour.iterdir()} == {"diary": "neighbour-secret\n"}


@pytest.mark.slow
@needs_bubblewrap
def test_links_that_stay_inside_work_and_pipes_and_loops_are_refused(bench):
    bench.bash("mkdir d; echo old > d/real; ln -s $PWD/d/real d/link; ln -s d e; ln -s loop loop; mkfifo pipe")
    assert bench.do("read_file", path="e/link") == "1\told"
    bench.do("edit_file", path="d/link", old_string="old", new_string="new")
    assert bench.bash("cat d/real; readlink d/link") == "new\n/workspace/d/real"
    assert "is a link" in bench.fail("apply_patch", patch="*** Delete File: d/link")
    assert "loop" in bench.fail("read_file", path="loop")
    assert "pipe" in bench.fail("read_file", path="pipe") and "pipe" in bench.fail(
        "write_file", path="pipe", content=""
    )
    problem(bench.api.get(bench.url("pipe")), 409, "not_a_file")
    assert bench.do("grep", pattern="new") == "d/real:1:new"


@pytest.mark.slow
@needs_bubblewrap
def test_a_command_that_swaps_a_folder_for_a_link_gets_nothing_in_or_out(bench, neighbour, root_of):
    root = root_of(bench)
    swap = "import ctypes, os\nwhile not os.path.exists('stop'): ctypes.CDLL(None).renameat2(-100, b'd', -100, b'e', 2)"
    bench.bash(f"mkdir d; echo mine > d/diary; ln -s {neighbour} e")
    statuses = []
    with ThreadPoolExecutor() as pool:
        swapping = pool.submit(bench.bash, f'python3 -c "{swap}"')
        try:
            while min(statuses.count(200), statuses.count(403)) < 60 and not swapping.done():
                response = bench.api.get(bench.url("d/diary"))
                assert b"secret" not in response.content
                statuses.append(response.status_code)
                assert bench.put("d/planted", b"x").status_code < 500
        finally:
            (root / "stop").touch()
        swapping.result()
    assert [path.name for path in neighbour.iterdir()] == ["diary"]


@needs_bubblewrap
def test_a_command_sees_nothing_of_the_service_or_of_other_sessions(bench, neighbour, workshop, shared):
    places = f"{neighbour}/diary {shared}/everloop.toml {shared}/data/notes.txt /proc/*/root{neighbour}/diary"
    seen = bench.bash(f"exec 2>/dev/null; env; cat {shared}/manual.txt {places} /proc/*/environ; true")
    assert "for everyone" in seen and "HOME=/tmp" in seen and "cut" not in seen
    assert "secret" not in seen and "EVERLOOP" not in seen and "OPENAI" not in seen
    assert bench.bash(f"ls -A {shared}/data; ls /proc/self/fd").split() == list("0123")
    assert int(bench.bash("ls -d /proc/[0-9]* | wc -l")) < 8
    assert bench.bash("id -u") != "0" and bench.bash("grep -c 'CapEff:.0*$' /proc/self/status") == "1"
    for path in (shared, "/usr", "/etc", "", "/dev"):
        assert "Read-only" in bench.fail("bash", command=f"touch {path}/x")


@pytest.mark.slow
@needs_bubblewrap
def test_a_command_reaches_neither_the_database_nor_any_port(bench, workshop, postgres, listener):
    database = parse_qs(urlsplit(postgres.url).query)["host"][0] + "/.s.PGSQL.5432"
    with socket.socket(socket.AF_UNIX) as from_outside:
        from_outside.connect(database)
    assert "FileNotFoundError" in bench.fail("bash", command=connect("AF_UNIX", database))
    for address in (listener, ("127.0.0.1", urlsplit(workshop.url).port)):
        assert "ConnectionRefusedError" in bench.fail("bash", command=connect("AF_INET", address))


@pytest.mark.slow
@needs_bubblewrap
def test_the_operator_can_grant_the_network(launch, tmp_path, listener):
    service = launch(workspace="true", data_dir=tmp_path, workspace_network="true", api_key="key")
    assert Bench(service.api).bash(connect("AF_INET", listener)) == "[Exit code 0]"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("setting", "cause"),
    [({"workspace_network": "true"}, "needs EVERLOOP_API_KEY"), ({"workspace_read_only": "/"}, "sockets or processes")],
)
def test_a_setting_that_would_undo_the_sandbox_stops_the_start(database, tmp_path, setting, cause):
    run = everloop("worker", workspace="true", data_dir=tmp_path, database_url=database, **setting)
    assert run.returncode == 1 and cause in run.stderr
