"""Helpers that describe a folder exactly, change one at random, and drive its checkpoints with no service."""

import os
import shutil
import stat
from contextlib import contextmanager
from pathlib import Path

from everloop.domain.clock import now
from everloop.domain.project import Project
from everloop.workspace.checkpoints.claims import new_claim_name
from everloop.workspace.checkpoints.history import History, claims_folder
from everloop.workspace.checkpoints.restore import restore
from everloop.workspace.checkpoints.scan import Limits
from everloop.workspace.checkpoints.store import Label
from everloop.workspace.checkpoints.targets import Target
from everloop.workspace.directory import WorkspaceDirectory
from everloop.workspace.disk import NO_CAP
from everloop.workspace.project_directory import ProjectDirectory, new_scanner

NAMES = ["a", "b", "c d", "-e", 'f"\\\n\t', "caf\u00e9", "cafe\u0301", os.fsdecode(b"\xff\xfe"), "node_modules"]
LINES = [b"one\n", b"two\r\n", b"\n", b"-- three\n", "f\u00fcnf\n".encode(), b"a\rb\x0c\n", b"\\ six\n"]


def tree(root):
    """Return the mode and content of everything under a folder, apart from git's own files."""
    found = {}
    for folder, folders, files in os.walk(root):
        for name in {*folders, *files} - {".git"}:
            mode = (path := Path(folder, name)).lstat().st_mode
            content = path.readlink() if stat.S_ISLNK(mode) else path.read_bytes() if stat.S_ISREG(mode) else None
            found[os.path.relpath(path, root)] = (mode, content)
        folders[:] = set(folders) - {".git"}
    return found


def as_git_sees_it(found):
    return {path: (mode & 0o170100, content) for path, (mode, content) in found.items() if content is not None}


def change_at_random(root, random):
    """Create, edit, replace, remove or change the mode of one path."""
    folders = sorted(path for path, (mode, _) in tree(root).items() if stat.S_ISDIR(mode) and path.count("/") < 2)
    path = root / random.choice(["", *folders]) / random.choice(NAMES)
    action = random.choice(["text", "text", "binary", "folder", "folder", "link", "remove", "mode", "edit", "edit"])
    is_folder, is_file = (not path.is_symlink() and test() for test in (path.is_dir, path.is_file))
    if action == "mode" and (is_file or is_folder):
        return path.chmod(random.choice([0o700, 0o755, 0o2775] if is_folder else [0o600, 0o644, 0o755, 0o751]))
    if action == "edit" and is_file:
        lines = path.read_bytes().splitlines(keepends=True)
        for _ in range(3):
            start = random.randint(0, len(lines))
            lines[start : start + random.randint(0, 2)] = random.choices(LINES, k=random.randint(0, 2))
        return path.write_bytes(b"".join(lines))
    shutil.rmtree(path) if is_folder else path.unlink(missing_ok=True)
    if action == "folder":
        path.mkdir()
    elif action == "link":
        path.symlink_to(random.choice(["a", "../b", "/nowhere", NAMES[-2]]))
    elif action == "binary":
        path.write_bytes(random.randbytes(random.choice([1, 52, 300])))
    elif action != "remove":
        path.write_bytes(b"".join(random.choices(LINES, k=random.choice([0, 1, 40]))) + random.choice([b"", b"end"]))


class Desk:
    """A workspace in which the test plays both the agent of session 1 and the user."""

    def __init__(self, path, **limits):
        self.workspace, self.limits, self.sends = WorkspaceDirectory(path, None), Limits(**limits), 0
        self.workspace.make()
        self.root = self.workspace.folder.root

    def bind(self, folder, hidden=()):
        """Work on a folder of the host from now on, as a project with these rules."""
        project, path = Project(1, "default", "p", list(hidden), [], True, str(folder), now()), self.workspace.path
        self.workspace = ProjectDirectory(project, path, None, new_scanner(project, path, []), lambda: False, NO_CAP)
        self.root = folder

    def history(self):
        return History.locked(self.workspace, self.limits)

    @contextmanager
    def send(self):
        """Run the block as the one tool call of a send."""
        self.sends += 1
        with self.history() as history:
            history.start_send(1, self.sends)
        yield self.root
        (claim := claims_folder(self.workspace) / new_claim_name(1)).touch()
        with self.history() as history:
            history.end_send(Label(1, "end", self.sends))
        claim.unlink(missing_ok=True)

    def restore(self, number, by="send_index", force=False):
        with self.history() as history:
            return restore(history, Label(1, "restore", self.sends), Target(by, number), force)

    @property
    def stored_bytes(self):
        return (self.workspace.path / "checkpoints/store.sqlite").stat().st_size
