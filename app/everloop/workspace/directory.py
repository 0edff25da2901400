"""The directory that stores one workspace on disk. Tools and commands see only `files/`.

files/       the workspace's files
checkpoints/ the history of the files, from which they can be restored
drafts/      files that are still being written
journal/     what is needed to roll back a change to several files, while one is under way
git/         git's settings for sandboxes, and what keeps them from a person's own repository
seen/ID      for each session that uses the workspace, hashes of the files that it has read or written
stray        the path of a temporary file among the files, while there is one
usage        the size of the files when they were first measured, and their latest size
lock         held during reads and edits; its presence shows that the directory is complete
"""

import fcntl
import json
import os
import secrets
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import Protocol, TypeVar

from everloop.domain.errors import Problem, session_deleted
from everloop.domain.session import Session
from everloop.workspace.disk import NO_CAP, DiskUsage, Size
from everloop.workspace.folder import ConfinedFolder
from everloop.workspace.journal import Journal
from everloop.workspace.restrictions import Restrictions, Scanner

T = TypeVar("T")

_MAX_SEEN_FILES = 2000


class WorkspaceDirectory:
    """One workspace's directory. It is created on first use."""

    def __init__(
        self, path: Path, owner: int | None, is_deleted: Callable[[], bool] | None = None, disk_cap: Size = NO_CAP
    ) -> None:
        """`owner` is the id of the user that commands run as, or None if they run as the service's user."""
        self.path = path
        self.session_path = path
        """Where to keep what belongs to the session and its descendants. It is deleted with the root session."""
        self._is_deleted = is_deleted
        self.folder = self.unguarded = ConfinedFolder(path / "files", path / "stray")
        """`folder` applies a project's rules. Nothing that is read through `unguarded` may reach a model."""
        self.owner = owner
        self._disk_cap = disk_cap
        self.scanner: Scanner | None = None
        self.has_own_rules = False
        """Whether somebody has named paths to hide or to keep read-only, beyond the usual secrets."""
        self.is_bound = False
        """Whether the files are a person's own folder on the host."""

    @property
    def exists(self) -> bool:
        return (self.path / "lock").exists()

    @property
    def journal(self) -> Journal:
        return Journal(self.path / "journal", self.folder)

    @property
    def unguarded_journal(self) -> Journal:
        return Journal(self.path / "journal", ConfinedFolder(self.folder.root, self.path / "stray", exact_names=True))

    @property
    def disk(self) -> DiskUsage:
        return DiskUsage(self.path, self.folder.root, self._disk_cap)

    def restrictions(self) -> Restrictions:
        """Return the paths that a sandbox must hide or keep read-only now. Only changed folders are listed again."""
        return self.scanner.scan() if self.scanner else Restrictions()

    def make(self) -> None:
        """Create the directory and its contents, unless they exist."""
        if self.exists:
            return
        make_unless_deleted(self.path, self._is_deleted, session_deleted())
        for name in ("files", "drafts", "seen"):
            (self.path / name).mkdir(exist_ok=True)
        if self.owner is not None:
            os.chown(self.folder.root, self.owner, self.owner)
        (self.path / "lock").touch()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Lock the workspace against other threads and processes, creating it if needed. Commands ignore the lock."""
        self.make()
        with (self.path / "lock").open("r+") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            self.unguarded.remove_stray()
            if self.journal.is_open:
                self.unguarded_journal.roll_back()
            yield

    def settle(self) -> None:
        """Wait for a change to several files that is under way, or roll it back if its process died."""
        if self.journal.is_open or (self.path / "stray").exists():
            with self.locked():
                pass

    @contextmanager
    def draft(self, data: bytes, mode: int = 0o644, durable: bool = True) -> Iterator[Path]:
        """Write a temporary file for the block to move into place. It is deleted if the block leaves it."""
        path = self.path / "drafts" / secrets.token_hex(12)
        try:
            with path.open("xb") as file:
                file.write(data)
                os.fchmod(file.fileno(), mode)
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            yield path
        finally:
            path.unlink(missing_ok=True)


def make_unless_deleted(path: Path, is_deleted: Callable[[], bool] | None, error: Problem) -> None:
    """Create a directory, or raise `error` if what it belongs to has been deleted."""
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    # A deletion commits before it removes the directory, so either it finds this one or this check finds it.
    if is_deleted and is_deleted():
        with suppress(OSError):
            path.rmdir()
        raise error


class InWorkspace(Protocol):
    """Runs blocking work on a session's workspace, in a thread."""

    def __call__(self, session: Session, work: Callable[[WorkspaceDirectory], T], /) -> Awaitable[T]: ...


class SeenFiles:
    """Remembers the files that one session has read or written, so that it cannot overwrite content it has not seen."""

    def __init__(self, workspace: WorkspaceDirectory, session_id: int) -> None:
        self._workspace = workspace
        self._path = workspace.session_path / "seen" / str(session_id)
        self._files: dict[str, tuple[str, bool]] = {}
        """For each path, oldest first: the hash of the content, and whether the session edited the file."""
        # If a power cut damaged the record, the model only has to read its files again.
        with suppress(FileNotFoundError, ValueError):
            self._files = json.loads(self._path.read_bytes())

    def __contains__(self, path: str) -> bool:
        return path in self._files

    def is_current(self, path: str, data: bytes) -> bool:
        """Return True if `data` is the content that the session last saw at this path."""
        return path in self and self._files[path][0] == sha256(data).hexdigest()

    def record(self, path: str, data: bytes | None, edited: bool) -> None:
        """Record the content that the session saw or wrote. None forgets a deleted file. Call `save` afterwards."""
        _, was_edited = self._files.pop(path, ("", False))
        if data is not None:
            self._files[path] = (sha256(data).hexdigest(), edited or was_edited)

    def paths(self, edited: bool) -> list[str]:
        """Return the paths that the session edited, or else those that it only read, newest first."""
        return [path for path, (_, was_edited) in reversed(self._files.items()) if was_edited == edited]

    def save(self) -> None:
        newest = dict(list(self._files.items())[-_MAX_SEEN_FILES:])
        with self._workspace.draft(json.dumps(newest).encode(), durable=False) as draft:
            draft.replace(self._path)
