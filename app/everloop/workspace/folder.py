"""File access that is confined to one folder, whatever the path or its symbolic links say.

A command may rearrange the folder at any moment, so it is unsafe to check a path and then open it. Instead, each step
opens one name in a directory that is already open, and links are followed by this module, never by the kernel.
"""

import errno
import os
import secrets
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO
from unicodedata import normalize

from everloop.domain.errors import Conflict, Forbidden, NotFound, Problem

MOUNT = "/workspace"
"""The path at which a sandboxed command sees its workspace."""
MAX_DEPTH = 64

_MAX_LINKS = 40
_MAX_PATH = 4096
_STRAY_SUFFIX = ".everloop-draft"
_DIRECTORY_FLAGS = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW

Parts = tuple[str, ...]
"""A path relative to the workspace's root, as a tuple of names."""


@dataclass(frozen=True, slots=True)
class ResolvedPath:
    """A path that has been resolved inside the folder. There may be no file at it yet."""

    parts: Parts
    """The names that lead here from the root, with links resolved."""
    directory: int | None
    """A descriptor of the parent directory, or None if the parent does not exist."""
    name: str
    status: os.stat_result | None
    """The result of `lstat`, or None if nothing exists at this path."""

    @property
    def path(self) -> str:
        return "/".join(self.parts)

    @property
    def is_directory(self) -> bool:
        return self.status is not None and stat.S_ISDIR(self.status.st_mode)

    def open(self) -> BinaryIO:
        """Open the file for reading. Raise Conflict if it is not a regular file."""
        if self.status is None:
            raise FileNotFoundError
        # Without O_NONBLOCK, opening a FIFO waits for a writer.
        descriptor = os.open(self.name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=self.directory)
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            os.close(descriptor)
            kind = "a folder" if self.is_directory else "a pipe, socket or device"
            raise Conflict("not_a_file", f"{self.path or '.'} is {kind}, not a file.")
        return os.fdopen(descriptor, "rb")


class ConfinedFolder:
    """Finds, writes, deletes and lists files under `root`, and refuses any path that leads outside it."""

    def __init__(self, root: Path, stray_note: Path | None = None, exact_names: bool = False) -> None:
        """`put` writes to `stray_note` the path of any temporary file that it has to make inside the folder.

        With `exact_names`, a name does not also find one that spells its accents differently.
        """
        self.root = root
        self._exact_names = exact_names
        self._stray_note = stray_note

    def is_hidden(self, parts: Parts, is_folder: bool = False) -> bool:
        """Return whether a project's rules keep this path from a model. Only a `GuardedFolder` has rules."""
        return False

    def is_read_only(self, parts: Parts, is_folder: bool = False) -> bool:
        return False

    def require_writable(self, resolved: ResolvedPath) -> None:
        """Raise Forbidden if a project's rules keep a model from changing or removing this path."""

    @contextmanager
    def locate(self, path: str, follow: bool = True, make_parents: bool = False) -> Iterator[ResolvedPath]:
        """Resolve a path, and keep its parent directory open until the block ends.

        With `follow=False`, a link at the end of the path is returned itself. An OSError, including one raised inside
        the block, becomes NotFound or Conflict.
        """
        if len(path) > _MAX_PATH:
            raise Conflict("bad_path", f"A path may have at most {_MAX_PATH} characters.")
        try:
            with ExitStack() as opened:
                yield self._resolve(path, follow, make_parents, opened)
        except FileNotFoundError:
            raise NotFound("file_not_found", f"The workspace has no {path}.") from None
        except OSError as error:
            raise Conflict("bad_path", f"{path}: {error.strerror}.") from None

    def put(self, draft: Path, path: str) -> None:
        """Move the temporary file `draft` to `path` atomically, creating any missing parent folders."""
        with self.locate(path) as resolved:
            self.require_writable(resolved)
        with self.locate(path, make_parents=True) as resolved:
            self._chown_to_owner(draft, resolved.status)
            try:
                os.rename(draft, resolved.name, dst_dir_fd=resolved.directory)
            except OSError as error:
                if error.errno != errno.EXDEV:
                    raise
                self._put_copy(draft, resolved)
                draft.unlink()

    def remove_stray(self) -> None:
        """Delete the temporary file that `put` left in the folder, if its process died."""
        if self._stray_note and self._stray_note.exists():
            with suppress(Problem):
                if (path := os.fsdecode(self._stray_note.read_bytes())).endswith(_STRAY_SUFFIX):
                    self.remove_one(path)
            self._stray_note.unlink()

    def delete(self, path: str) -> None:
        """Delete a file or a whole folder. For a link, delete the link and not its target."""
        with self.locate(path, follow=False) as resolved:
            if not resolved.parts:
                raise Conflict("bad_path", "Name a file or folder inside the workspace.")
            if resolved.status is None:
                raise FileNotFoundError
            self.require_writable(resolved)
            if resolved.is_directory:
                _delete_tree(resolved.directory, resolved.name)
            else:
                os.unlink(resolved.name, dir_fd=resolved.directory)

    def remove_one(self, path: str) -> None:
        """Remove a file, a link or an empty folder."""
        with self.locate(path, follow=False) as resolved:
            self.require_writable(resolved)
            (os.rmdir if resolved.is_directory else os.unlink)(resolved.name, dir_fd=resolved.directory)

    def make_one(self, path: str, link_target: str | None) -> None:
        """Make a link, or else a folder if there is none. The parent folder must exist."""
        with self.locate(path, follow=False) as resolved:
            if resolved.directory is None:
                raise FileNotFoundError
            if link_target is None and resolved.is_directory:
                return
            self.require_writable(resolved)
            if link_target is not None:
                os.symlink(link_target, resolved.name, dir_fd=resolved.directory)
            else:
                os.mkdir(resolved.name, dir_fd=resolved.directory)
            if os.geteuid() == 0:
                owner = self.root.stat()
                os.chown(resolved.name, owner.st_uid, owner.st_gid, dir_fd=resolved.directory, follow_symlinks=False)

    def sync(self, path: str, mode: int | None) -> None:
        """Flush a folder's list of names to the disk, and set its mode if one is given."""
        with self.locate(path, follow=False) as resolved, _open_directory(resolved.directory, resolved.name) as folder:
            if mode is not None:
                os.fchmod(folder, mode)
            os.fsync(folder)

    def walk(self, path: str, should_enter: Callable[[Parts], bool], reverse: bool = False) -> Iterator[ResolvedPath]:
        """Yield everything under a folder in order of name, or only the file if `path` names one.

        `should_enter` decides which subfolders are entered, and links never are. Open each file before asking for
        the next, since moving on may close its directory.
        """
        with self.locate(path) as top:
            if top.status is None:
                raise FileNotFoundError
            yield from _walk_tree(top, should_enter, reverse) if top.is_directory else (top,)

    def _put_copy(self, draft: Path, resolved: ResolvedPath) -> None:
        """Replace a file atomically with a draft that is on another file system, by way of a copy beside it."""
        name = f".{secrets.token_hex(8)}{_STRAY_SUFFIX}"
        if self._stray_note:
            self._stray_note.write_bytes(os.fsencode("/".join((*resolved.parts[:-1], name))))
        try:
            descriptor = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=resolved.directory)
            with os.fdopen(descriptor, "wb") as copy, draft.open("rb") as source:
                shutil.copyfileobj(source, copy)
                copy.flush()
                self._chown_to_owner(descriptor, resolved.status)
                os.fchmod(descriptor, stat.S_IMODE(draft.stat().st_mode))
                os.fsync(descriptor)
            os.rename(name, resolved.name, src_dir_fd=resolved.directory, dst_dir_fd=resolved.directory)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(name, dir_fd=resolved.directory)
            if self._stray_note:
                self._stray_note.unlink(missing_ok=True)

    def _require_visible(self, parts: Parts, is_folder: bool) -> None:
        """Raise Forbidden for a hidden path. Every step of every path passes through here."""

    def _resolve(self, path: str, follow: bool, make_parents: bool, opened: ExitStack) -> ResolvedPath:
        """Follow the path one name at a time. `opened` closes the descriptors of the directories on the way."""

        def open_directory(name: str | Path, parent: int | None) -> int:
            opened.callback(os.close, descriptor := os.open(name, _DIRECTORY_FLAGS, dir_fd=parent))
            return descriptor

        root = open_directory(self.root, None)
        ancestors: list[tuple[str, int | None]] = []
        remaining, links_followed = self._split_reversed(path, path), 0
        while remaining:
            name = remaining.pop()
            if name == "..":
                if not ancestors:
                    raise _outside_error(path)
                ancestors.pop()
                continue
            if len(ancestors) >= MAX_DEPTH or links_followed > _MAX_LINKS:
                raise Conflict("bad_path", f"{path} is over {MAX_DEPTH} folders deep, or its links form a loop.")
            directory = ancestors[-1][1] if ancestors else root
            name, status = (name, None) if directory is None else _look_up(directory, name, self._exact_names)
            is_folder = bool(remaining or (status and stat.S_ISDIR(status.st_mode)))
            self._require_visible((*(step for step, _ in ancestors), name), is_folder)
            if status and stat.S_ISLNK(status.st_mode) and (remaining or follow):
                target = os.readlink(name, dir_fd=directory)
                remaining += self._split_reversed(target, path)
                ancestors = [] if target.startswith("/") else ancestors
                links_followed += 1
            elif not remaining:
                return ResolvedPath((*(step for step, _ in ancestors), name), directory, name, status)
            elif status:
                ancestors.append((name, open_directory(name, directory)))
            elif make_parents:
                with suppress(FileExistsError):
                    os.mkdir(name, dir_fd=directory)
                ancestors.append((name, made := open_directory(name, directory)))
                self._chown_to_owner(made)
            else:
                ancestors.append((name, None))
        directory = ancestors[-1][1] if ancestors else root
        status = None if directory is None else os.fstat(directory)
        return ResolvedPath(tuple(step for step, _ in ancestors), directory, ".", status)

    def _split_reversed(self, path: str, requested_path: str) -> list[str]:
        """Split a path into names, last first, so that they can be popped in order.

        An absolute path is accepted if it starts with the workspace's location, either in the sandbox or on the host,
        since the model copies such paths from a command's output.
        """
        if path.startswith("/"):
            base = next((base for base in (str(self.root), MOUNT) if f"{path}/".startswith(f"{base}/")), None)
            if base is None:
                raise _outside_error(requested_path)
            path = path.removeprefix(base)
        return [step for step in reversed(path.split("/")) if step not in ("", ".")]

    def _chown_to_owner(self, created: Path | int, replaced: os.stat_result | None = None) -> None:
        """Give a new file to the owner of the one that it replaces, or else to the folder's owner.

        When the service is root, commands run as that user and need access.
        """
        if os.geteuid() == 0:
            owner = replaced or self.root.stat()
            os.chown(created, owner.st_uid, owner.st_gid)


def _outside_error(path: str) -> Forbidden:
    return Forbidden("outside_workspace", f"{path} leads outside the workspace. Give a path relative to its root.")


def _look_up(directory: int, name: str, exact: bool) -> tuple[str, os.stat_result | None]:
    """Return a name as it is stored, and its status. macOS may store an accent decomposed, unlike typed text."""
    for spelling in (name,) if exact else dict.fromkeys((name, normalize("NFC", name), normalize("NFD", name))):
        with suppress(FileNotFoundError):
            return spelling, os.lstat(spelling, dir_fd=directory)
    return name, None


@contextmanager
def _open_directory(parent: int | None, name: str) -> Iterator[int]:
    descriptor = os.open(name, _DIRECTORY_FLAGS, dir_fd=parent)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _list_names(directory: int) -> list[str]:
    with os.scandir(directory) as entries:
        return [entry.name for entry in entries]


def _walk_tree(top: ResolvedPath, should_enter: Callable[[Parts], bool], reverse: bool) -> Iterator[ResolvedPath]:
    """Yield the contents of a folder recursively, skipping anything that vanishes or cannot be opened."""
    with suppress(OSError), _open_directory(top.directory, top.name) as directory:
        for name in sorted(_list_names(directory), reverse=reverse):
            with suppress(OSError):
                yield (resolved := ResolvedPath((*top.parts, name), directory, name, os.lstat(name, dir_fd=directory)))
                if resolved.is_directory and len(resolved.parts) < MAX_DEPTH and should_enter(resolved.parts):
                    yield from _walk_tree(resolved, should_enter, reverse)


def _delete_tree(parent: int | None, name: str) -> None:
    """Delete a folder without recursion.

    Nested folders are moved up to the top before they are emptied, so that no depth exhausts the stack or the
    descriptors.
    """

    def make_writable(directory: int | None, name: str) -> None:
        # A command may have replaced the folder with a link, for which Python raises one of the last two errors.
        with suppress(OSError, NotImplementedError, ValueError):
            os.chmod(name, 0o700, dir_fd=directory, follow_symlinks=False)

    def delete_if_file(directory: int, name: str) -> bool:
        """Delete a file and return True. For a folder, make it writable and return False."""
        with suppress(FileNotFoundError):
            if stat.S_ISDIR(os.lstat(name, dir_fd=directory).st_mode):
                make_writable(directory, name)
                return False
            os.unlink(name, dir_fd=directory)
        return True

    make_writable(parent, name)
    with _open_directory(parent, name) as top:
        while subfolders := [subfolder for subfolder in _list_names(top) if not delete_if_file(top, subfolder)]:
            for subfolder in subfolders:
                with _open_directory(top, subfolder) as directory:
                    for child in _list_names(directory):
                        if not delete_if_file(directory, child):
                            os.rename(child, secrets.token_hex(8), src_dir_fd=directory, dst_dir_fd=top)
                os.rmdir(subfolder, dir_fd=top)
    os.rmdir(name, dir_fd=parent)
