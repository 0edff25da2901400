"""Lists, uploads, downloads and deletes a workspace's files for the HTTP API. Every function here blocks.

Only operators can call these, so a project's hidden and read-only paths do not apply.
"""

import os
import stat
from base64 import b64decode, urlsafe_b64encode
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice
from typing import BinaryIO, Literal

from everloop.domain.errors import BadRequest, Conflict
from everloop.domain.page import Page, Paging
from everloop.domain.text import clean
from everloop.workspace.directory import WorkspaceDirectory
from everloop.workspace.folder import Parts

FileKind = Literal["file", "link", "other"]

_KINDS: dict[int, FileKind] = {stat.S_IFREG: "file", stat.S_IFLNK: "link"}
_YEAR_9000 = 221_845_392_000


@dataclass(frozen=True, slots=True)
class FileInfo:
    """A file's metadata, as the API lists it."""

    path: str
    type: FileKind
    size: int
    executable: bool
    modified_at: datetime

    @classmethod
    def of(cls, path: str, status: os.stat_result) -> "FileInfo":
        kind = _KINDS.get(stat.S_IFMT(status.st_mode), "other")
        # A command can set a modification time that `datetime` cannot represent.
        modified = datetime.fromtimestamp(min(max(status.st_mtime, 0), _YEAR_9000), UTC)
        return cls(clean(path), kind, status.st_size, kind == "file" and bool(status.st_mode & 0o100), modified)


def list_files(workspace: WorkspaceDirectory, path: str, paging: Paging) -> Page[FileInfo]:
    """Return one page of the files under `path`, at any depth and in order of path. Folders are not listed."""
    after, reverse = _decode_cursor(paging.cursor), paging.order == "desc"

    def is_past_cursor(parts: Parts) -> bool:
        return not after or (parts < after if reverse else parts > after)

    if not path and not workspace.exists:
        return Page([], None)
    resolved_paths = workspace.unguarded.walk(
        path, lambda parts: is_past_cursor(parts) or after[: len(parts)] == parts, reverse
    )
    files = (
        (resolved.path, resolved.status)
        for resolved in resolved_paths
        if resolved.status and not resolved.is_directory and is_past_cursor(resolved.parts)
    )
    found = list(islice(files, paging.limit + 1))
    cursor = urlsafe_b64encode(os.fsencode(f"/{found[-2][0]}")).decode() if len(found) > paging.limit else None
    return Page([FileInfo.of(*file) for file in found[: paging.limit]], cursor)


def upload(workspace: WorkspaceDirectory, path: str, data: bytes, executable: bool | None) -> tuple[FileInfo, bool]:
    """Create or replace a file. Return its metadata, and True if it is new. `executable=None` keeps its mode."""
    with workspace.locked():
        with workspace.unguarded.locate(path) as resolved:
            if resolved.is_directory or resolved.name == "." or path.endswith("/"):
                raise Conflict("not_a_file", f"{path or '.'} names a folder, not a file.")
        mode = resolved.status.st_mode & 0o777 if resolved.status else 0o644
        if executable is not None:
            mode = mode | 0o111 if executable else mode & ~0o111
        workspace.disk.reserve({resolved.path: len(data)})
        with workspace.draft(data, mode) as draft:
            status = draft.stat()
            workspace.unguarded.put(draft, resolved.path)
    return FileInfo.of(resolved.path, status), resolved.status is None


def open_for_download(workspace: WorkspaceDirectory, path: str) -> tuple[BinaryIO, int]:
    """Open a file for download. Return the file, which the caller must close, and its size."""
    with workspace.unguarded.locate(path) as resolved:
        file = resolved.open()
    return file, os.fstat(file.fileno()).st_size


def delete(workspace: WorkspaceDirectory, path: str) -> None:
    with workspace.locked():
        workspace.unguarded.delete(path)


def _decode_cursor(cursor: str | None) -> Parts:
    """Return the path of the last file on the previous page, or an empty tuple if there is no cursor."""
    if not cursor:
        return ()
    try:
        path = os.fsdecode(b64decode(cursor, b"-_", validate=True))
    except ValueError:
        path = ""
    if not path.startswith("/"):
        raise BadRequest("invalid_cursor", "The cursor is not a next_cursor of this list. Start without one.")
    return tuple(path[1:].split("/"))
