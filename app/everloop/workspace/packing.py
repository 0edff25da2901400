"""Streams a workspace's files as a tar.gz file. Every function here blocks."""

import os
import stat
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import suppress

from everloop.domain.errors import Conflict, NotFound
from everloop.domain.response_size import SMALL_BYTES
from everloop.domain.text import clean
from everloop.workspace.directory import WorkspaceDirectory
from everloop.workspace.folder import MAX_DEPTH, ConfinedFolder, Parts, ResolvedPath
from everloop.workspace.git.export import MAX_REWRITTEN_BYTES, ExportFilter

_GZIP_WBITS = 31


def pack(workspace: WorkspaceDirectory, path: str) -> Iterator[bytes]:
    """Check that all of a folder can be read, and return the chunks of an archive of what it holds."""
    workspace.make()
    folder = workspace.unguarded
    with folder.locate(path) as top:
        if not top.status:
            raise FileNotFoundError
        if not top.is_directory:
            raise Conflict("bad_path", f"{path} is not a folder.")
        _require_readable(top)
    for resolved in folder.walk(path, lambda _: True):
        _require_readable(resolved)
    return _compressed(_tar(folder, path, top.parts))


def _require_readable(resolved: ResolvedPath) -> None:
    """Refuse what a walk would skip, since the archive would then look whole and lack it."""
    assert resolved.status
    if not (resolved.is_directory or stat.S_ISREG(resolved.status.st_mode)):
        return
    needed = os.R_OK | os.X_OK * resolved.is_directory
    is_too_deep = resolved.is_directory and len(resolved.parts) >= MAX_DEPTH
    exists, can_read = (os.access(resolved.name, mode, dir_fd=resolved.directory) for mode in (os.F_OK, needed))
    if is_too_deep or (exists and not can_read):
        reason = "is too deep" if is_too_deep else "cannot be read"
        raise Conflict("workspace_unusable", f"{clean(resolved.path)[:200] or '.'} {reason}, so it cannot be packed.")


def _tar(folder: ConfinedFolder, path: str, top: Parts) -> Iterator[bytes]:
    git = ExportFilter()
    for resolved in folder.walk(path, lambda _: True):
        assert resolved.status
        parts = resolved.parts[len(top) :]
        if git.keeps(parts, resolved.is_directory, stat.S_ISLNK(resolved.status.st_mode)):
            with suppress(FileNotFoundError):
                yield from _entry(resolved, parts, git)
    for parts in git.postponed():
        with suppress(NotFound), folder.locate("/".join((*top, *parts)), follow=False) as resolved:
            if resolved.status:
                yield from _entry(resolved, parts, git)
    yield bytes(2 * tarfile.BLOCKSIZE)


def _entry(resolved: ResolvedPath, parts: Parts, git: ExportFilter) -> Iterator[bytes]:
    """Yield one entry's blocks. Pipes and sockets have no content, and are left out."""
    assert resolved.status
    info = tarfile.TarInfo(name := "/".join(parts))
    info.mode, info.mtime = resolved.status.st_mode & 0o777, max(int(resolved.status.st_mtime), 0)
    if resolved.is_directory:
        info.type = tarfile.DIRTYPE
        yield info.tobuf()
    elif stat.S_ISLNK(resolved.status.st_mode):
        info.type, info.linkname = tarfile.SYMTYPE, os.readlink(resolved.name, dir_fd=resolved.directory)
        yield info.tobuf()
    elif stat.S_ISREG(resolved.status.st_mode) and git.rewrites(parts):
        with resolved.open() as file:
            content = git.rewritten(parts, file.read(MAX_REWRITTEN_BYTES))
        if content is not None:
            info.size = len(content)
            yield info.tobuf() + content + bytes(-info.size % tarfile.BLOCKSIZE)
    elif stat.S_ISREG(resolved.status.st_mode):
        with resolved.open() as file:
            left = info.size = os.fstat(file.fileno()).st_size
            yield info.tobuf()
            while left:
                # The size has been sent, so only a broken download can say that the file is not whole.
                if not (chunk := file.read(min(left, SMALL_BYTES))):
                    raise Conflict("workspace_unusable", f"{clean(name)[:200]} was cut short while it was packed.")
                left -= len(chunk)
                yield chunk
        yield bytes(-info.size % tarfile.BLOCKSIZE)


def _compressed(blocks: Iterator[bytes]) -> Iterator[bytes]:
    compressor = zlib.compressobj(wbits=_GZIP_WBITS)
    for block in blocks:
        if chunk := compressor.compress(block):
            yield chunk
    yield compressor.flush()
