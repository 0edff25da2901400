"""Patches that the real git and diff write."""

import os
import subprocess

import pytest

from tests.workspace.changing import changed, write_tree

pytestmark = pytest.mark.slow

LONG = b"".join(b"line %d\n" % number for number in range(40))
BEFORE = {
    "src/long.txt": LONG,
    "b/with space.md": b"- one\n- \n-- \n",
    "café.txt": b"no newline",
    "windows.txt": b"\xef\xbb\xbfone\r\ntwo\r\n",
    "endings.txt": b"one\r\ntwo\r\n",
    "progress.log": b"10%\r20%\ndone\n",
    "old name.txt": LONG.upper(),
    "gone.txt": b"bye\n",
}
AFTER = {
    "src/long.txt": b"first\n" + LONG.replace(b"line 20\n", b"").replace(b"line 39", b"last"),
    "src/copy.txt": LONG + b"more\n",
    "b/with space.md": b"- one\n-- \n",
    "café.txt": b"a newline\n",
    "windows.txt": b"\xef\xbb\xbf1\r\ntwo\r\n3\r\n",
    "endings.txt": b"one\ntwo\n",
    "progress.log": b"10%\r20%\r30%\ndone\n",
    "new/name.txt": LONG.upper(),
    "a/added.bat": b"echo\r\n\r\nexit",
}
MESSAGE = "Change things\n\n- a list\n+ and more\n@@ of it"


def run(folder, command):
    identity = {f"GIT_{role}_{part}": "t" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}
    environment = {"PATH": os.environ["PATH"], "LC_ALL": "C.UTF-8", "MESSAGE": MESSAGE, **identity}
    return subprocess.run(command, shell=True, cwd=folder, env=environment, stdout=subprocess.PIPE).stdout.decode()


@pytest.fixture(scope="module")
def trees(tmp_path_factory):
    """A folder with the two trees, and a repository that goes from one to the other in two commits."""
    folder = tmp_path_factory.mktemp("trees")
    for name, files in {"before": BEFORE, "between": BEFORE | {"gone.txt": b"bye now\n"}, "after": AFTER}.items():
        write_tree(folder / name, files)
        run(folder, f'git init -q && git --work-tree={name} add -A && git commit -qm "$MESSAGE"')
    return folder


@pytest.mark.parametrize(
    "command",
    [
        "git diff @~2 @",
        "git diff -U0 --no-renames @~2 @",
        "git diff -C --stat -p @~2 @",
        "git diff --no-prefix @~2 @",
        "git diff --src-prefix=i/ --dst-prefix=w/ @~2 @",
        "git -c core.quotePath=false -c diff.suppressBlankEmpty diff --color @~2 @",
        "git format-patch --stdout -C -2",
        "git format-patch --stdout --signature=Thanks -2",
        "git log -p --reverse -2",
        "git diff --no-index before after",
        "diff -ruN before after",
        "TZ=EST5 diff -rcN before after",
    ],
)
def test_a_patch_gives_every_byte_of_the_tree_that_it_was_made_from(tmp_path, trees, command):
    assert changed(tmp_path, BEFORE, "patch", run(trees, command)) == AFTER


@pytest.mark.parametrize(
    "pair",
    [
        ({"x": b"file\n"}, {"x/y/z": b"folder\n", "x/empty": b""}),
        ({"x": LONG}, {"x/y": LONG}),
        ({"x": LONG}, {"x/y": b"new\n", "z": LONG}),
    ],
)
@pytest.mark.parametrize("direction", [1, -1])
def test_a_file_becomes_a_folder_and_a_folder_a_file(tmp_path, pair, direction):
    before, after = pair[::direction]
    for name, files in {"before": before, "after": after}.items():
        write_tree(tmp_path / name, files)
        run(tmp_path, f"git init -q && git --work-tree={name} add -A && git commit -qm {name}")
    assert changed(tmp_path / "workspace", before, "patch", run(tmp_path, "git diff @~ @")) == after


@pytest.mark.parametrize(
    ("old", "new", "meant"),
    [
        ("m.py", "m.py.new", "m.py"),
        ("m.py.orig", "m.py", "m.py"),
        ("m.py", "fixed.py", "m.py"),
        ("lib.orig/m.py", "lib/m.py", "lib/m.py"),
        ("lib/m.py", "lib.new/m.py", "lib/m.py"),
    ],
)
def test_a_diff_of_two_files_changes_the_one_that_is_here_and_moves_nothing(tmp_path, old, new, meant):
    write_tree(tmp_path / "made", {old: b"old\n", new: b"new\n"})
    patch = run(tmp_path / "made", f"diff -u {old} {new}")
    assert changed(tmp_path / "workspace", {meant: b"old\n"}, "patch", patch) == {meant: b"new\n"}
