import asyncio
import io
import os
import zipfile

import pytest

from everloop.domain.errors import Conflict
from everloop.workspace import disk
from everloop.workspace.disk import DiskUsage, DiskWatch, Size
from tests.support.client import ok, problem
from tests.workspace.bench import Bench, needs_bubblewrap
from tests.workspace.sandboxes.rig import Rig

MB = 2**20


@needs_bubblewrap
@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("for n in 1 2 3; do head -c 500K /dev/urandom > f$n; done; read", "1 MB (EVERLOOP_WORKSPACE_DISK_MB)"),
        ("touch f{1..30}; read", "20 files (EVERLOOP_WORKSPACE_FILES)"),
    ],
)
def test_a_command_that_passes_the_cap_is_stopped_and_the_next_can_delete(tmp_path, script, cause):
    rig = Rig(tmp_path, disk_mb=1, files=20)
    assert f"the workspace grew by over {cause}" in rig.run(script)
    assert rig.run("ls f1") == "f1"
    assert "the workspace grew" in rig.run("head -c 1100K /dev/urandom > f0; read")
    assert rig.run("rm f*; head -c 500K /dev/urandom > new; echo done") == "done"


@needs_bubblewrap
def test_what_the_folder_held_at_first_does_not_count(tmp_path):
    rig = Rig(tmp_path, disk_mb=1)
    (rig.root / "old").write_bytes(os.urandom(3 * MB))
    assert rig.run("head -c 600K /dev/urandom > a; ln a b; ln -s /usr c; echo done") == "done"
    assert "the workspace grew" in rig.run("cp a d; read")


def test_what_a_person_adds_to_their_own_folder_does_not_count(tmp_path):
    (tmp_path / "service/drafts").mkdir(parents=True)
    (folder := tmp_path / "repository").mkdir()
    usage = DiskUsage(tmp_path / "service", folder, Size(MB, 100))
    DiskWatch(usage)
    (folder / "build").write_bytes(os.urandom(2 * MB))
    assert (watch := DiskWatch(usage)).check(has_run=True, eagerly=True) is None
    (folder / "build").write_bytes(os.urandom(4 * MB))
    assert watch.check(has_run=False, eagerly=True) is watch.check(has_run=True, eagerly=True) is None
    usage.reserve({"small": 1000})
    with pytest.raises(Conflict, match="EVERLOOP_WORKSPACE_DISK_MB"):
        usage.reserve({"large": 2 * MB})
    assert [path.name for path in folder.iterdir()] == ["build"]


@needs_bubblewrap
def test_an_idle_sandbox_and_a_small_write_measure_nothing(tmp_path, monkeypatch):
    rig, measured = Rig(tmp_path), []
    watch = DiskWatch(rig.workspace.disk)
    monkeypatch.setattr(disk, "measure", lambda folders: measured.append(folders) or Size())
    (tmp_path / "elsewhere").write_bytes(os.urandom(MB))
    assert watch.check(has_run=False) is None
    rig.workspace.disk.reserve({"a": 100})
    assert not measured

    async def becomes_idle():
        async with rig.started("read") as sandbox:
            while sandbox.has_run is not False:  # noqa: ASYNC110
                await asyncio.sleep(0.05)

    asyncio.run(becomes_idle())


@pytest.mark.slow
def test_uploads_and_file_tools_are_held_to_the_cap_and_can_make_room(launch, tmp_path):
    service = launch(workspace="true", data_dir=tmp_path, workspace_disk_mb=1, workspace_files=3)
    bench = Bench(service.api, {"big": os.urandom(MB - 16384), "a": b"one\n"})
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
