"""A remote service's patch is not trusted."""

import pytest

from everloop.cli.chat.git import blank_git
from everloop.cli.chat.remote.files import Secrets
from everloop.cli.chat.remote.patching import Patcher, Refused
from tests.cli.folders.conftest import contents, git, write


def new_file(path, text="x", mode="100644", named=None):
    head = f"diff --git a/{named or path} b/{named or path}\nnew file mode {mode}\n"
    return f"{head}--- /dev/null\n+++ b/{path}\n@@ -0,0 +1 @@\n+{text}\n\\ No newline at end of file\n"


def link(path, target):
    return new_file(path, target, "120000")


@pytest.fixture
def changes(folder, tmp_path):
    def work_out(patch):
        (tmp_path / "stage").mkdir()
        with blank_git(folder, tmp_path) as blank:
            shared = {"app.py", "notes.txt", "out"}
            patcher = Patcher(folder, blank, tmp_path / "stage", shared, Secrets(folder, tmp_path / "links"))
            return patcher.changes([patcher.parse(patch.encode())])

    return work_out


@pytest.mark.parametrize(
    "patch",
    [
        new_file(".git/hooks/pre-commit"),
        new_file("sub/.GIT/config"),
        new_file("hooks/pre-commit"),
        new_file("bare/HEAD") + new_file("bare/objects/x") + new_file("bare/refs/x"),
        new_file("../beside"),
        new_file("out/through"),
        new_file(".envrc"),
        new_file("unseen.txt"),
        new_file(".git/config", named="harmless"),
        link("up", ".."),
        link("root", "/etc"),
        link("inner", ".git/config"),
        link("onward", "out/x"),
        link("here", ".") + link("above", "here/.."),
        link("door", "sub") + new_file("door/x"),
        "diff --git a/.env b/copy\ncopy from .env\ncopy to copy\n",
        new_file("cut").replace("+1 @@", "+1,5 @@"),
    ],
    ids=lambda patch: patch.split("\n")[0][13:40],
)
def test_a_patch_that_reaches_beyond_the_projects_files_is_refused(changes, folder, tmp_path, patch):
    write(folder, {".env": "KEY=1\n", "unseen.txt": "mine\n"})
    (tmp_path / "outside").mkdir()
    (folder / "out").symlink_to(tmp_path / "outside")
    git(folder, "config", "core.hooksPath", "hooks")
    before = contents(folder)
    with pytest.raises(Refused):
        changes(new_file("fine.txt") + patch)
    assert (
        contents(folder) == before and not (tmp_path / "beside").exists() and not any((tmp_path / "outside").iterdir())
    )


def test_a_patch_may_add_programs_and_inner_links_and_its_ignored_files_are_left_out(changes):
    found = changes(new_file("bin/run", mode="100755") + link("bin/app", "../app.py") + new_file("debug.log"))
    assert {path: change.after.fingerprint.partition(":")[0] for path, change in found.items()} == {
        "bin/run": "program",
        "bin/app": "link",
    }
