import asyncio
import os

import pytest

from everloop.domain.errors import Conflict
from everloop.workspace import disk
from everloop.workspace.disk import DiskUsage, DiskWatch, Size
from tests.workspace.bench import needs_bubblewrap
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
    assert rig.run("rm f*; echo done") == rig.run("head -c 500K /dev/urandom > new; echo done") == "done"


@needs_bubblewrap
def test_over_the_cap_a_retry_adds_little_until_files_are_deleted(tmp_path):
    rig = Rig(tmp_path, disk_mb=3)
    for name in ("first", "retry"):
        assert "the workspace grew" in rig.run(f"head -c 5M /dev/urandom > {name}; read")
    assert (rig.root / "retry").stat().st_size <= MB
    assert rig.run("rm first retry; echo done") == rig.run("head -c 2M /dev/urandom > new && echo done") == "done"


@needs_bubblewrap
def test_a_command_can_take_space_only_by_writing_to_it(tmp_path):
    rig = Rig(tmp_path)
    (rig.root / "a").touch()
    (rig.root / "a").chmod(0o666)
    reserve = "import os; os.posix_fallocate(os.open('b', os.O_RDWR | os.O_CREAT), 0, 9000)"
    assert "support" in rig.run(f'fallocate -l 2M a; fallocate --keep-size -l 2M a; python3 -Sc "{reserve}"')
    assert (rig.root / "a").stat().st_blocks == 0 and (rig.root / "b").stat().st_size == 9000


@needs_bubblewrap
def test_what_the_folder_held_at_first_does_not_count(tmp_path):
    rig = Rig(tmp_path, disk_mb=1)
    (rig.root / "old").write_bytes(os.urandom(3 * MB))
    assert rig.run("head -c 600K /dev/urandom > a; ln a b; ln -s /usr c; echo done") == "done"
    assert "the workspace grew" in rig.run("cp a d; read")


def test_what_a_person_adds_to_their_own_folder_does_not_count(tmp_path, monkeypatch):
    monkeypatch.setattr(disk, "_CHEAP_SECONDS", float("inf"))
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
