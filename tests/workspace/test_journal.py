"""Changes to many paths, in a process that is killed before each of its system calls in turn."""

import os
import signal
import stat
import subprocess
import sys
from itertools import count

import pytest

from everloop.domain.errors import Problem
from everloop.workspace.directory import WorkspaceDirectory
from everloop.workspace.journal import File, Folder, Link

BEFORE = {
    "edited": File(b"old\r\n", 0o755),
    "deleted": File(b"gone"),
    "file-to-folder": File(b"was a file"),
    "folder-to-link": Folder(0o750),
    "folder-to-link/inner": File(b"inner"),
    "link-to-folder": Link("kept"),
    "link": Link("edited"),
    "kept/same": File(b"same"),
}
CHANGES = {
    "edited": File(b"new\n", 0o600),
    "deleted": None,
    "file-to-folder": Folder(),
    "file-to-folder/inner": File(b"inner"),
    "folder-to-link": Link("kept"),
    "folder-to-link/inner": None,
    "link-to-folder": Folder(0o700),
    "link-to-folder/same": File(b"another"),
    "link": Link("deleted"),
    "new/deep/\udcff": File(b"\0"),
}
# Each fork dies before its nth change to the disk, which it learns of from Python's audit events.
_DIE_AT_EACH_STEP = """
import os, signal, sys
from pathlib import Path
from everloop.workspace.directory import WorkspaceDirectory
from everloop.workspace.journal import File, Folder, Link

changes = eval(sys.argv[1])
for line in sys.stdin:
    steps_left, work, path = line.split(maxsplit=2)
    steps_left = int(steps_left)
    if not (child := os.fork()):
        def count_down(event, _):
            global steps_left
            if event in ("os.rename", "os.remove", "os.rmdir", "os.mkdir", "os.symlink", "os.chmod"):
                if (steps_left := steps_left - 1) < 0:
                    os.kill(os.getpid(), signal.SIGKILL)
        workspace = WorkspaceDirectory(Path(path.strip()), None)
        sys.addaudithook(count_down)
        with workspace.locked():
            work == "apply" and workspace.journal.apply(changes)
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
"""


def tree(workspace):
    def describe(path):
        mode = path.lstat().st_mode
        return mode, str(path.readlink()) if stat.S_ISLNK(mode) else stat.S_ISREG(mode) and path.read_bytes()

    root = workspace.folder.root
    paths = [root / folder / name for folder, folders, files in os.walk(root) for name in folders + files]
    return {str(path.relative_to(root)): describe(path) for path in paths}


def filled(path, *steps):
    workspace = WorkspaceDirectory(path, None)
    with workspace.locked():
        for contents in steps:
            workspace.journal.apply(contents)
    return workspace


@pytest.fixture(scope="module")
def dies():
    command = [sys.executable, "-c", _DIE_AT_EACH_STEP, repr(CHANGES)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def run(workspace, work, step):
            print(step, work, workspace.path, file=process.stdin, flush=True)
            status = int(process.stdout.readline())
            assert status in (0, -signal.SIGKILL)
            return bool(status)

        yield run


def half_changed(path, dies):
    """Return a workspace whose process died with `edited` changed and the last new file still missing."""
    for step in count():
        workspace = filled(path / str(step), BEFORE)
        assert dies(workspace, "apply", step)
        if (workspace.folder.root / "new").exists():
            return workspace, step


def test_each_kind_of_path_can_replace_each_other_kind(tmp_path):
    assert tree(filled(tmp_path, BEFORE, CHANGES)) == {
        "edited": (0o100600, b"new\n"),
        "file-to-folder": (0o40755, False),
        "file-to-folder/inner": (0o100644, b"inner"),
        "folder-to-link": (0o120777, "kept"),
        "link-to-folder": (0o40700, False),
        "link-to-folder/same": (0o100644, b"another"),
        "link": (0o120777, "deleted"),
        "kept": (0o40755, False),
        "kept/same": (0o100644, b"same"),
        "new": (0o40755, False),
        "new/deep": (0o40755, False),
        "new/deep/\udcff": (0o100644, b"\0"),
    }


@pytest.mark.slow
def test_a_crash_at_any_step_leaves_all_the_changes_or_none(tmp_path, dies):
    before, after = tree(filled(tmp_path / "before", BEFORE)), tree(filled(tmp_path / "after", BEFORE, CHANGES))
    torn = 0
    for step in count():
        died = dies(workspace := filled(tmp_path / str(step), BEFORE), "apply", step)
        torn += tree(workspace) not in (before, after)
        workspace.settle()
        assert tree(workspace) in (before, after), step
        assert not workspace.journal.is_open
        if not died:
            break
    assert tree(workspace) == after
    assert torn > 10


@pytest.mark.slow
def test_a_roll_back_that_crashes_is_finished_later(tmp_path, dies):
    before, (_, crash) = tree(filled(tmp_path / "before", BEFORE)), half_changed(tmp_path / "search", dies)
    for step in count():
        dies(workspace := filled(tmp_path / str(step), BEFORE), "apply", crash)
        died = dies(workspace, "lock", step)
        workspace.settle()
        assert tree(workspace) == before, step
        if not died:
            break
    assert step > 10


@pytest.mark.slow
def test_a_roll_back_keeps_what_a_person_changed_after_the_crash(tmp_path, dies):
    workspace, _ = half_changed(tmp_path, dies)
    (workspace.folder.root / "edited").write_bytes(b"mine")
    (workspace.folder.root / "new/notes").write_bytes(b"mine too")
    workspace.settle()
    files = {path: content for path, (_, content) in tree(workspace).items()}
    assert (files["edited"], files["new/notes"], files["deleted"]) == (b"mine", b"mine too", b"gone")


@pytest.mark.parametrize("failing", [{"kept": None}, {"kept/same/below": File(b"")}, {"link/below": File(b"")}])
def test_a_change_that_fails_takes_the_others_with_it(tmp_path, failing):
    before = tree(workspace := filled(tmp_path, BEFORE))
    with pytest.raises(Problem), workspace.locked():
        workspace.journal.apply({"a/new": File(b"new"), "edited": File(b"new"), "link-to-folder": None} | failing)
    assert tree(workspace) == before
    assert not workspace.journal.is_open
