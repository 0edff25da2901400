"""Compares a workspace's files with the last scan, and stores what has changed.

A command may swap a folder for a link at any moment. Each name is therefore opened in a folder that is already open,
and no link is followed.
"""

import os
import stat
from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

from everloop.domain.errors import Conflict
from everloop.workspace.checkpoints.entry import Entry, Reason, uncovered
from everloop.workspace.checkpoints.store import Store
from everloop.workspace.folder import MAX_DEPTH

DEPENDENCY_FOLDERS = (b"node_modules", b".venv", b"venv")

_CHUNK_BYTES = 2**20
_BLOCK_BYTES = 4096
_MAX_PATH_BYTES = 4096
_SECOND = 10**9
_FOLDER_FLAGS = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


@dataclass(frozen=True, slots=True)
class Limits:
    """How much of a workspace its checkpoints cover."""

    total_bytes: int = 2048 * 2**20
    """The size of all covered files. The history may add as much again."""
    file_bytes: int = 100 * 2**20
    paths: int = 200_000
    dependency_paths: int = 5000
    """How many paths one of the `DEPENDENCY_FOLDERS` may hold."""


@dataclass(frozen=True, slots=True)
class Found:
    """A path that differs from the last scan."""

    path: bytes
    before: Entry | None
    after: Entry | None
    changed_at: int
    """When the path last changed, in nanoseconds. For one that is gone, when its nearest folder did."""


class Scan:
    """One pass over a workspace. It reads only the files whose status has changed."""

    def __init__(
        self, store: Store, limits: Limits, is_protected: Callable[[str, bool], bool], started_at: int
    ) -> None:
        """`started_at` is the present time by the file system's clock, in nanoseconds."""
        self._store = store
        self._limits = limits
        self._is_protected = is_protected
        self._started_at = started_at
        self._unvisited = store.stamps()
        self._paths_left = limits.paths - len(self._unvisited)
        self._bytes_left = limits.total_bytes - store.covered_bytes()
        self._folder_times: dict[bytes, int] = {}
        self._found: list[Found] = []
        self.bytes_read = 0
        """Roughly how much the scan has read, where a path counts as one block at least."""

    def run(self, root: Path) -> list[Found]:
        """Bring the store's picture of the files up to date, and return the differences."""
        if self._enter(None, os.fsencode(root), b"", in_dependencies=False):
            raise Conflict("workspace_too_large", f"Checkpoints cover at most {self._limits.paths:,} paths.")
        for path in self._unvisited:
            folder = path
            while (folder := folder.rpartition(b"/")[0]) not in self._folder_times:
                pass
            self._note(path, None, None, self._folder_times[folder])
        return self._found

    def _enter(self, parent: int | None, name: bytes, path: bytes, in_dependencies: bool) -> Reason | None:
        """Visit all that a folder holds, or else return why it is not covered."""
        folder = os.open(name, _FOLDER_FLAGS, dir_fd=parent)
        try:
            if name in DEPENDENCY_FOLDERS and not in_dependencies:
                in_dependencies = True
                if _holds_more_than(folder, self._limits.dependency_paths):
                    return "too_many_files"
            prefix = path + b"/" if path else b""
            names = [os.fsencode(each) for each in os.listdir(folder)]  # noqa: PTH208
            added = sum(prefix + each not in self._unvisited for each in names)
            if added > max(self._paths_left, 0):
                return "too_many_files"
            self._paths_left -= added
            self._folder_times[path] = os.fstat(folder).st_ctime_ns
            for each in names:
                self._visit(folder, each, prefix + each, in_dependencies)
            return None
        finally:
            os.close(folder)

    def _visit(self, folder: int, name: bytes, path: bytes, in_dependencies: bool) -> None:
        changed_at = self._started_at
        try:
            status = os.lstat(name, dir_fd=folder)
            changed_at = status.st_ctime_ns
            # The change time cannot be set, so it gives away an edit that keeps the size and the modification time.
            stamp = hash((changed_at, status.st_mtime_ns, status.st_size, status.st_ino, status.st_mode))
            is_folder, is_unchanged = stat.S_ISDIR(status.st_mode), self._unvisited.get(path) == stamp
            if is_unchanged and not is_folder:
                del self._unvisited[path]
                return
            if reason := self._reason_to_skip(name, path, is_folder):
                entry = uncovered(reason)
            elif not is_folder:
                entry = self._read(folder, name, path, status)
            elif reason := self._enter(folder, name, path, in_dependencies):
                entry = uncovered(reason)
            elif is_unchanged:
                del self._unvisited[path]
                return
            else:
                entry = Entry("folder", stat.S_IMODE(status.st_mode))
        except FileNotFoundError:
            return
        except OSError:
            entry = uncovered("unreadable")
        self._note(path, entry, stamp if not entry.reason and self._has_settled(status) else None, changed_at)
        self._unvisited.pop(path, None)

    def _reason_to_skip(self, name: bytes, path: bytes, is_folder: bool) -> Reason | None:
        if name.lower() == b".git":
            return "git"
        if self._is_protected(os.fsdecode(path), is_folder):
            return "protected"
        return "too_deep" if path.count(b"/") + 1 >= MAX_DEPTH or len(path) > _MAX_PATH_BYTES else None

    def _read(self, folder: int, name: bytes, path: bytes, status: os.stat_result) -> Entry:
        if stat.S_ISLNK(status.st_mode):
            target = os.readlink(name, dir_fd=folder)
            return Entry("link", size=len(target), chunks=(self._store.put_chunk(target),))
        if not stat.S_ISREG(status.st_mode):
            return uncovered("special")
        earlier = self._store.entry(path)
        growth = status.st_size - (earlier.size if earlier else 0)
        if status.st_size > self._limits.file_bytes or growth > max(self._bytes_left, 0):
            return uncovered("too_large")
        self._bytes_left -= growth
        # Without O_NONBLOCK, a pipe that has just taken the file's place would hold the scan up for good.
        with os.fdopen(os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder), "rb") as file:
            if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                return uncovered("special")
            chunks, size = [], 0
            # A command may still be adding to the file.
            while data := file.read(min(_CHUNK_BYTES, status.st_size - size)):
                chunks.append(self._store.put_chunk(data))
                size += len(data)
        # The set-id bits are left out, so that a restore never makes a program that runs as another user.
        return Entry("file", status.st_mode & 0o777, size, tuple(chunks))

    def _has_settled(self, status: os.stat_result) -> bool:
        """Return whether a later change is sure to alter the status.

        One in the same tick of the file system's clock would not, so a fresh file is read again by the next scan.
        """
        if status.st_ctime_ns % (_SECOND // 100):
            return status.st_ctime_ns < self._started_at - _SECOND // 50
        # Some file systems count in steps of up to two seconds, and have no change time of their own.
        return max(status.st_ctime_ns, status.st_mtime_ns) < self._started_at - 2 * _SECOND

    def _note(self, path: bytes, entry: Entry | None, stamp: int | None, changed_at: int) -> None:
        before = self._store.entry(path)
        self.bytes_read += max(entry.size, _BLOCK_BYTES) if entry and not entry.reason else 0
        if entry != before:
            self._found.append(Found(path, before, entry, changed_at))
        if entry != before or stamp != self._unvisited.get(path):
            self._store.set_entry(path, entry, stamp)


def _holds_more_than(folder: int, count: int) -> bool:
    sizes = (len(folders) + len(files) for _, folders, files, _ in os.fwalk(dir_fd=folder))
    return any(total > count for total in accumulate(sizes))
