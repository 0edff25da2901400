"""The directory of a project, which differs from a session's own in three ways.

`files/` is missing if the files are a folder on the host. `seen/` is in each session's directory, so that it goes with
the session, beside a note `project` for its deletion. `links` records the other names that hidden files have had.
"""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from everloop.domain.errors import Conflict, NotFound, session_deleted
from everloop.domain.project import Project, project_deleted
from everloop.domain.text import clean
from everloop.workspace.directory import WorkspaceDirectory, make_unless_deleted
from everloop.workspace.disk import Size
from everloop.workspace.folder import ConfinedFolder
from everloop.workspace.guarded import GuardedFolder
from everloop.workspace.patterns import exactly
from everloop.workspace.restrictions import PathRules, Scanner


class ProjectDirectory(WorkspaceDirectory):
    """A project's directory, as one of its sessions or its own routes use it."""

    def __init__(
        self,
        project: Project,
        path: Path,
        owner: int | None,
        scanner: Scanner,
        is_deleted: Callable[[], bool],
        disk_cap: Size,
    ) -> None:
        super().__init__(path, owner, is_deleted, disk_cap)
        self.project = project
        self.scanner = scanner
        self.unguarded = ConfinedFolder(scanner.root, path / "stray")
        self.is_bound = bool(project.folder)
        self.has_own_rules = any(not each.startswith("!") for each in (*project.hidden, *project.read_only))
        self.folder = GuardedFolder(scanner, path / "stray", self.is_bound)
        self._is_session_deleted: Callable[[], bool] | None = None
        self._root_id: int | None = None

    def use_from(self, session_path: Path, root_id: int, is_deleted: Callable[[], bool]) -> None:
        """Name the directory of the session that is working in the project, and the id of its root."""
        self.session_path, self._root_id, self._is_session_deleted = session_path, root_id, is_deleted

    def make(self) -> None:
        root = self.folder.root
        if self.project.folder:
            if root.is_symlink() or not root.is_dir():
                raise Conflict("workspace_unusable", f"The project's folder {root} is not on this machine.")
            # Commands run as the folder's owner, since it is not ours to give away.
            self.owner = None if self.owner is None else root.stat().st_uid
        if not self.exists:
            make_unless_deleted(self.path, self._is_deleted, project_deleted(self.project.name))
            (self.path / "drafts").mkdir(exist_ok=True)
            if not self.project.folder:
                root.mkdir(exist_ok=True)
                if self.owner is not None:
                    os.chown(root, self.owner, self.owner)
            (self.path / "lock").touch()
        if self._is_session_deleted and not (seen := self.session_path / "seen").exists():
            make_unless_deleted(self.session_path, self._is_session_deleted, session_deleted())
            with self.draft(json.dumps([self.project.id, self._root_id]).encode()) as note:
                note.replace(self.session_path / "project")
            seen.mkdir(exist_ok=True)

    @contextmanager
    def locked(self) -> Iterator[None]:
        with super().locked():
            # A session that was deleted during the wait must not add a checkpoint, which nothing would remove.
            self.make()
            yield


def leave_project(session_directory: WorkspaceDirectory) -> tuple[int, int] | None:
    """Keep a deleted session from working in its project, if it has done so. Return the project's id and its own."""
    with suppress(FileNotFoundError):
        project_id, session_id = json.loads((session_directory.path / "project").read_bytes())
        with suppress(NotFound):
            ConfinedFolder(session_directory.path).delete("seen")
        return project_id, session_id
    return None


def new_scanner(project: Project, path: Path, own_folders: Sequence[Path]) -> Scanner:
    """Return a scanner for the project whose directory is `path`. The service's own folders are always hidden."""
    root = Path(project.folder) if project.folder else path / "files"
    inside = [exactly(own.relative_to(root).parts) for own in own_folders if own.is_relative_to(root)]
    rules = PathRules((*project.default_hidden, *project.hidden, *inside), tuple(project.read_only))
    return Scanner(root, rules, path / "links")


def check_host_folder(folder: Path, own_folders: Sequence[Path]) -> Path:
    """Return the real path of a folder that a project can work on in place, or raise Conflict."""
    real = Path(os.path.realpath(folder))
    if not os.access(real, os.F_OK) or not real.is_dir():
        reason = "is not a folder"
    elif not os.access(real, os.R_OK | os.X_OK):
        reason = "cannot be read"
    elif real == real.parent:
        reason = "is the whole machine"
    elif any(real.is_relative_to(own) for own in own_folders):
        reason = "holds the service's own data"
    elif clean(str(real)) != str(real):
        reason = "has a path that is not UTF-8"
    else:
        return real
    raise Conflict("bad_path", f"{clean(str(folder))} {reason}, so a project cannot work in it.")
