"""Reads and writes the files of a git directory in the way that git does, so that git may run at the same time."""

import os
import shutil
import stat
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from everloop.domain.errors import Conflict, NotFound, Problem
from everloop.workspace.folder import ConfinedFolder, ResolvedPath
from everloop.workspace.git import data, operations

Stamp = list[int]
"""The parts of a file's status that change whenever it is written or replaced."""

_LOCK_SECONDS = 1
_MAX_BYTES = 256 * 2**20
_WORKTREE_FOLDERS = ("refs/bisect", "refs/rewritten", "refs/worktree", *operations.FOLDERS)


class GitFiles:
    """One repository's files. Only regular files count, and no link leads out of its folders."""

    def __init__(self, git_dir: Path, common_dir: Path, note: Path) -> None:
        """`note` is where to record the temporary file that is in use, so that a crash leaves none behind."""
        self._own, self._common = ConfinedFolder(git_dir), ConfinedFolder(common_dir)
        self._note = note

    def stamps(self) -> dict[str, Stamp]:
        """Return a stamp for each ref, reflog and other file of state."""
        found: dict[str, Stamp] = {}
        # Packed refs come after loose ones, so a ref that `git gc` packs meanwhile is seen in one of the two.
        for top in ("refs", "logs/refs", "logs/HEAD", *_WORKTREE_FOLDERS, *data.TOP_FILES):
            for path, stamp in self.listing(top):
                is_wanted = data.is_state(path) or operations.is_operation_file(path)
                if is_wanted and self._folder(path) is self._folder(top):
                    found[path] = stamp
        return found

    def listing(self, top: str) -> Iterator[tuple[str, Stamp]]:
        """Yield each regular file at or under a path."""
        with suppress(Problem):
            for each in self._folder(top).walk(top, lambda _: True):
                if each.status and stat.S_ISREG(each.status.st_mode) and f"{each.path}/".startswith(f"{top}/"):
                    yield each.path, _stamp(each.status)

    def exists(self, path: str) -> bool:
        with suppress(Problem), self._folder(path).locate(path, follow=False) as resolved:
            return resolved.status is not None
        return False

    @contextmanager
    def open(self, path: str) -> Iterator[BinaryIO]:
        with self._folder(path).locate(path, follow=False) as resolved, resolved.open() as file:
            yield file

    def read(self, path: str) -> bytes | None:
        """Return a file's content, or None if there is no such file."""
        with suppress(NotFound), self.open(path) as file:
            if os.fstat(file.fileno()).st_size > _MAX_BYTES:
                raise Conflict("too_long", f"{path} is over {_MAX_BYTES // 2**20} MB.")
            return file.read(_MAX_BYTES)
        return None

    def replace(self, path: str, content: bytes | None, expected: Stamp | None, modified_ns: int = 0) -> Stamp | None:
        """Write or delete a file under git's lock, and return its new stamp.

        Raise Conflict if the lock stays taken, or if the file's stamp is no longer `expected`.
        """
        with self._temporary(path, f"{path}.lock") as (resolved, file, move):
            current = dict(self.listing(path))
            if current.get(path) != expected:
                raise Conflict("bad_path", f"{path} has just been changed.")
            if content is None:
                os.unlink(resolved.name, dir_fd=resolved.directory)
                return None
            if resolved.is_directory:
                # Git leaves the folder of a deleted branch `a/b`, where a new branch `a` must go.
                os.rmdir(resolved.name, dir_fd=resolved.directory)
            file.write(content)
            file.flush()
            # Git compares the index's time with the files', to find those that changed just as it was written.
            if modified_ns:
                os.utime(file.fileno(), ns=(modified_ns, modified_ns))
            move()
            return _stamp(os.fstat(file.fileno()))

    def write(self, path: str, content: bytes) -> None:
        """Write a file, unless it already has this content."""
        if self.read(path) != content:
            self.replace(path, content, dict(self.listing(path)).get(path))

    def add_object(self, path: str, source: BinaryIO) -> None:
        """Store an object or a pack. One that exists is never replaced."""
        if not self.exists(path):
            with self._temporary(path, f"{path.rpartition('/')[0]}/tmp_obj_{os.getpid()}") as (_, file, move):
                shutil.copyfileobj(source, file)
                os.fchmod(file.fileno(), 0o444)
                move()

    def delete(self, path: str) -> None:
        with suppress(NotFound):
            self._folder(path).delete(path)

    def end_operations(self, deleted: Iterable[str]) -> None:
        """Remove the folder of each operation whose last files are among those that were deleted."""
        for name in {path.partition("/")[0] for path in deleted}.intersection(operations.FOLDERS):
            with suppress(OSError):
                os.rmdir(self._own.root / name)

    def make_folder(self, path: str) -> None:
        with self._folder(path).locate(f"{path}/-", make_parents=True):
            pass

    def recover(self) -> None:
        """Remove the lock that a process held when it died, which would stop the user's own git."""
        with suppress(FileNotFoundError):
            if path := os.fsdecode(self._note.read_bytes()):
                taken_ns = self._note.stat().st_mtime_ns
                # The user may have removed our lock, and a later one is then their git's.
                if any(stamp[2] < taken_ns + 60 * 10**9 for _, stamp in self.listing(path)):
                    self.delete(path)
            self._note.unlink()

    @contextmanager
    def _temporary(self, path: str, temporary: str) -> Iterator[tuple[ResolvedPath, BinaryIO, Callable[[], None]]]:
        """Create a file beside `path`, and yield it with a function that moves it there."""
        folder, name, moved = self._folder(path), temporary.rpartition("/")[2], False
        with (
            folder.locate(path, follow=False, make_parents=True) as resolved,
            os.fdopen(self._create(name, resolved.directory, temporary), "wb") as file,
        ):

            def move() -> None:
                nonlocal moved
                file.flush()
                os.fsync(file.fileno())
                os.rename(name, resolved.name, src_dir_fd=resolved.directory, dst_dir_fd=resolved.directory)
                moved = True

            try:
                if os.geteuid() == 0:
                    owner = folder.root.stat()
                    os.fchown(file.fileno(), owner.st_uid, owner.st_gid)
                yield resolved, file, move
            finally:
                if not moved:
                    os.unlink(name, dir_fd=resolved.directory)
                self._note.unlink(missing_ok=True)

    def _create(self, name: str, directory: int | None, path: str) -> int:
        deadline = time.monotonic() + _LOCK_SECONDS
        while True:
            if not self.exists(path):
                self._note.write_bytes(os.fsencode(path))
                with suppress(FileExistsError):
                    return os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=directory)
                self._note.unlink()
            if time.monotonic() > deadline:
                raise Conflict("bad_path", f"Another git process holds {path}.")
            time.sleep(0.05)

    def _folder(self, path: str) -> ConfinedFolder:
        """Return the folder that holds a path. Linked worktrees share all but a few files."""
        name = path.removesuffix(".lock")
        is_own = name in (*data.TOP_FILES, "logs/HEAD", "info/sparse-checkout")
        is_own = is_own or any(f"{name}/".startswith(f"{folder}/") for folder in _WORKTREE_FOLDERS)
        return self._own if is_own and name not in ("packed-refs", "shallow") else self._common


def _stamp(status: os.stat_result) -> Stamp:
    return [status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]
