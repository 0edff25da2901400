"""A project whose files are a folder on the host, which only code in the service's process can ask for."""

import asyncio
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from everloop.domain.caller import DEFAULT_TENANT, Caller
from everloop.domain.errors import Conflict
from everloop.features.projects.service import ProjectService
from everloop.server.database import database_address, open_database
from everloop.settings import Settings
from everloop.store.tenants import TenantStore
from everloop.workspace.project_directory import new_scanner
from everloop.workspace.sandboxes import mounts
from everloop.workspace.workspaces import Workspaces
from tests.support.client import ok, problem
from tests.support.service import SECRET_KEY
from tests.workspace.archives import tar_of
from tests.workspace.bench import Bench, needs_bubblewrap
from tests.workspace.test_git import Agent

OWNERS = [os.geteuid(), *[4321] * (os.geteuid() == 0)]


@pytest.fixture
def bind(workshop, shared):
    """Binds a folder from this process, so that the service is another one that finds the project in the database."""
    database = {"database_url": workshop.settings["database_url"], "secret_key": SECRET_KEY}
    settings = Settings(**database, data_dir=shared / "data", workspace=True)

    async def run(folder, name=None):
        with database_address(settings) as address:
            async with open_database(settings, address) as db:
                service = ProjectService(SimpleNamespace(db=db, tenants=TenantStore(db)), Workspaces(settings))
                return await service.bind(Caller(DEFAULT_TENANT, "test"), folder, name)

    return lambda *arguments: asyncio.run(run(*arguments))


@pytest.fixture
def folder(shared):
    """A private folder, on another file system than the service's data if the machine has one in memory."""
    with tempfile.TemporaryDirectory(dir="/dev/shm" if Path("/dev/shm").is_dir() else None) as parent:
        (made := Path(parent, "my code")).mkdir(0o700)
        yield made


@needs_bubblewrap
@pytest.mark.parametrize("owner", OWNERS)
def test_a_folder_is_worked_on_in_place_and_outlasts_its_project(workshop, bind, folder, owner):
    (folder / "a.py").write_text("one\n")
    (folder / ".env").write_text("KEY=secret")
    for path in (folder, *folder.iterdir()):
        os.chown(path, owner, -1)
    project = bind(folder).name
    bench = Bench(workshop.api, project=project)
    bench.do("read_file", path="a.py")
    bench.do("edit_file", path="a.py", old_string="one", new_string="two")
    bench.do("write_file", path="src/b.py", content="b\n")
    ok(bench.api.post(f"{bench.url()}-archive", content=tar_of({"lib/c.py": b"c\n"})))
    assert bench.bash("cat .env 2> /dev/null; cat a.py src/b.py lib/c.py | tee src/all") == "two\nb\nc"

    assert workshop.api.delete(bench.session.path).status_code == 204
    assert workshop.api.delete(f"/projects/{project}").status_code == 204
    left = {str(path.relative_to(folder)): path.stat().st_uid for path in (folder, *folder.rglob("*"))}
    assert left == dict.fromkeys((".", ".env", "a.py", "lib", "lib/c.py", "src", "src/all", "src/b.py"), owner)


@pytest.mark.slow
def test_a_folder_has_one_project_and_is_not_made_again_once_it_has_gone(workshop, bind, folder, shared):
    (alias := folder.parent / "alias").symlink_to(folder)
    project = bind(folder)
    assert bind(alias) == project
    with pytest.raises(Conflict, match="already a project"):
        bind(folder.parent, project.name)
    for path, reason in [
        (folder / "none", "not a folder"),
        (shared / "data", "own data"),
        (Path("/"), "whole machine"),
    ]:
        with pytest.raises(Conflict, match=reason):
            bind(path)

    folder.rmdir()
    problem(workshop.api.put(f"/projects/{project.name}/workspace/a", content=b""), 409, "workspace_unusable")
    assert "is not on this machine" in Bench(workshop.api, project=project.name).fail("read_file", path="a")
    assert not folder.exists()


@needs_bubblewrap
@pytest.mark.parametrize("place", ["under the system", "under a shared path", "a shared path"])
def test_a_folder_keeps_its_secrets_under_its_path_on_the_host(tmp_path, monkeypatch, place):
    (folder := tmp_path / "src/app").mkdir(parents=True)
    (folder / ".env").write_text("secret\n")
    (folder / "a.py").write_text("code\n")
    if place == "under the system":
        monkeypatch.setattr(mounts, "_SYSTEM", (*mounts._SYSTEM, str(folder.parent)))
    shared = {"under a shared path": [str(folder.parent)], "a shared path": [str(folder)]}.get(place, [])
    agent = Agent(tmp_path / "data", folder, workspace_read_only=shared)
    assert agent.run(f"cat .env {folder}/.env {folder}/a.py 2> /dev/null") == "code"


def test_the_services_own_data_is_hidden_inside_a_folder(tmp_path):
    (data := tmp_path / "home/.local/[data]").mkdir(parents=True)
    project = SimpleNamespace(folder=str(tmp_path / "home"), default_hidden=(), hidden=["!*"], read_only=[])
    assert new_scanner(project, data / "project", [data]).scan().hidden == (".local/[data]",)


OPEN_WORKSPACE = """
import sys
from pathlib import Path
from everloop.workspace.directory import WorkspaceDirectory
from everloop.workspace.folder import ConfinedFolder

workspace = WorkspaceDirectory(Path(sys.argv[1]), None)
workspace.folder = workspace.unguarded = ConfinedFolder(Path(sys.argv[2]), workspace.path / "stray")
"""
DIE_IN_AN_UPLOAD = """
import io, os
from everloop.workspace.unpacking import Placement, unpack

def die_before_the_last(event, arguments):
    if event == "os.rename" and arguments[1] == "last" and (arguments[2] != -1 or not is_apart):
        os.kill(os.getpid(), 9)

is_apart = workspace.path.stat().st_dev != workspace.folder.root.stat().st_dev
sys.addaudithook(die_before_the_last)
unpack(workspace, io.BytesIO(sys.stdin.buffer.read()), Placement())
"""


@pytest.mark.slow
def test_a_kill_in_an_upload_leaves_nothing_in_the_folder_once_it_is_used_again(tmp_path, folder):
    def run(code, archive=b""):
        return subprocess.run([sys.executable, "-c", OPEN_WORKSPACE + code, tmp_path, folder], input=archive).returncode

    (folder / ".env").write_text("old")
    assert run(DIE_IN_AN_UPLOAD, tar_of({".env": b"new", "added/file": b"", "last": b""})) == -9
    assert (folder / ".env").read_text() == "new"
    assert run("workspace.settle()") == 0
    assert {path.name: path.read_text() for path in folder.iterdir()} == {".env": "old"}
