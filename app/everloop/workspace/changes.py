"""Plans a model's changes to files in memory, then writes either all of them or none."""

import stat
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from everloop.domain.errors import Conflict, Problem
from everloop.workspace.directory import SeenFiles, WorkspaceDirectory
from everloop.workspace.encodings import check_one_encoding
from everloop.workspace.folder import MAX_DEPTH, ResolvedPath
from everloop.workspace.journal import File, Folder
from everloop.workspace.near_misses import missing_file
from everloop.workspace.patches.file_patch import FilePatch
from everloop.workspace.patches.hunks import apply_hunks
from everloop.workspace.patches.parsing import parse_patch
from everloop.workspace.replacing import replace_once
from everloop.workspace.text import Text, diff, is_binary, to_plain

MAX_FILE_BYTES = 4 * 2**20
_MAX_TOTAL_BYTES = 8 * MAX_FILE_BYTES
_MAX_LINES = 200_000
# Locating a hunk may scan its whole file, so this limits the work that one patch can cause.
_MAX_LINES_SCANNED = 20_000_000


@dataclass(frozen=True, slots=True)
class FileVersion:
    """The content and permission bits of a file."""

    text: Text
    mode: int = 0o644


@dataclass(slots=True)
class FileChange:
    """One file before and after the changes. None means that the file does not exist."""

    path: str
    before: FileVersion | None
    after: FileVersion | None

    def rewrite(self, version: FileVersion, text: Text) -> None:
        """Make the file `version` with a new text."""
        check_one_encoding(self.path, version.text, text)
        self.after = replace(version, text=text)


class ChangeSet:
    """Collects writes, edits and patches, and touches no file until `commit`.

    An existing file may be changed only if the session has read its current content. Hold `WorkspaceDirectory.locked`
    from the first change until after the commit.
    """

    def __init__(self, workspace: WorkspaceDirectory, seen: SeenFiles) -> None:
        self._workspace = workspace
        self._seen = seen
        self._changes: dict[str, FileChange] = {}
        self._folders: dict[str, Folder | None] = {}
        """The folders that take a deleted file's place, and, as None, those that make way for a new file."""
        self._loaded_bytes = self._lines_scanned = 0

    def write(self, path: str, content: str) -> None:
        """Create a file or replace its content. A replaced file keeps its BOM and line endings."""
        _check_length("The content", content.encode())
        change = self._change_for(path)
        old = change.after or FileVersion(Text(""))
        # The model sees every file with LF endings, so only a CR in the content shows that it wants to set them.
        is_plain = old.text.raw and "\r" not in content
        change.rewrite(old, old.text.with_content(to_plain(content)) if is_plain else Text(content))

    def edit(self, path: str, old: str, new: str) -> None:
        """Replace the only occurrence of `old` in a file with `new`."""
        _check_length("new_string", new.encode())
        version = self._require_existing(change := self._change_for(path))
        change.rewrite(version, replace_once(version.text, old, new))

    def patch(self, patch: str) -> None:
        """Apply a patch in either format that `parse_patch` reads."""
        _check_length("The patch", patch.encode())
        for file in parse_patch(patch, self._exists):
            try:
                self._apply_file_patch(file)
            except Problem as problem:
                raise Conflict(problem.code, f"No file was changed. In {file.path}: {problem.detail}") from None

    def diff(self) -> Iterator[str]:
        """Yield the lines of a unified diff of all the changes."""
        for change in self._effective_changes():
            before, after = change.before, change.after
            if after and after.mode != (before.mode if before else 0o644):
                yield f"mode of {change.path}: {after.mode:o}"
            yield f"--- a/{change.path}" if before else "--- /dev/null"
            yield f"+++ b/{change.path}" if after else "+++ /dev/null"
            yield from diff(before.text if before else Text(""), after.text if after else Text(""))

    def commit(self) -> None:
        """Write all the changes to disk, or raise Conflict and write none."""
        after = {change.path: change.after for change in self._effective_changes()}
        files = {path: File(new.text.data, new.mode) if new else self._folders.get(path) for path, new in after.items()}
        self._workspace.disk.reserve({path: len(new.text.data) if new else None for path, new in after.items()})
        try:
            self._workspace.journal.apply({**self._folders, **files})
        except Problem as problem:
            raise Conflict(problem.code, f"No file was changed. {problem.detail}") from None
        for path, new in after.items():
            self._seen.record(path, new.text.data if new else None, edited=True)
        self._seen.save()

    def _effective_changes(self) -> list[FileChange]:
        return [change for change in self._changes.values() if change.before != change.after]

    def _apply_file_patch(self, file: FilePatch) -> None:
        change = self._change_for(file.path, follow=file.action != "delete" and not file.move_to)
        if file.action == "add":
            _require_absent(change).after = FileVersion(Text(""))
        version = self._require_existing(change)
        if file.action == "delete":
            change.after = None
            return
        passes = 10 + sum(1 + len(hunk.anchors) for hunk in file.hunks)
        self._lines_scanned += passes * version.text.plain.count("\n")
        if self._lines_scanned > _MAX_LINES_SCANNED:
            raise Conflict("bad_patch", "The patch has too many hunks for files this long. Split it.")
        mode = version.mode
        if file.executable is not None:
            mode = mode | (mode & 0o444) >> 2 if file.executable else mode & ~0o111
        if file.move_to:
            change.after = version if file.action == "copy" else None
            change = _require_absent(self._change_for(file.move_to))
        change.rewrite(replace(version, mode=mode), apply_hunks(version.text, file.hunks))

    def _exists(self, path: str) -> bool:
        """Return whether there is a file or folder at the path, after the changes so far."""
        with suppress(Problem), self._workspace.folder.locate(path) as resolved:
            change = self._changes.get(resolved.path)
            return bool(change.after if change else resolved.status)
        return False

    def _require_existing(self, change: FileChange) -> FileVersion:
        if change.after is None:
            raise missing_file(self._workspace.folder, change.path)
        return change.after

    def _change_for(self, path: str, follow: bool = True) -> FileChange:
        """Return the change for a path, and load the file if this is its first use."""
        if change := self._below_deleted_file(PurePosixPath(path)):
            return change
        with self._workspace.folder.locate(path, follow) as resolved:
            self._workspace.folder.require_writable(resolved)
            if resolved.status and stat.S_ISLNK(resolved.status.st_mode):
                raise Conflict("not_a_file", f"{path} is a link. Move or delete it with bash.")
            if resolved.path not in self._changes:
                before = None
                if resolved.status and not (resolved.is_directory and self._remove_if_emptied(resolved.path)):
                    with resolved.open() as file:
                        data = file.read(MAX_FILE_BYTES + 1)
                    self._check_editable(resolved.path, data)
                    before = FileVersion(Text.of(data), resolved.status.st_mode & 0o777)
                elif path.endswith("/") or resolved.name == ".":
                    raise Conflict("not_a_file", f"{path} names a folder, not a file.")
                self._changes[resolved.path] = FileChange(resolved.path, before, before)
            return self._changes[resolved.path]

    def _below_deleted_file(self, path: PurePosixPath) -> FileChange | None:
        """Return the change for a path whose folder is still a file on the disk, if the changes delete that file."""
        above = (self._changes.get(str(parent)) for parent in path.parents[-MAX_DEPTH:])
        deleted = next((change for change in above if change and change.before and not change.after), None)
        if not deleted or ".." in path.parts:
            return None
        self._workspace.folder.require_writable(ResolvedPath(path.parts, None, path.name, None))
        self._folders[deleted.path] = Folder()
        return self._changes.setdefault(str(path), FileChange(str(path), None, None))

    def _remove_if_emptied(self, folder: str) -> bool:
        """Plan to remove a folder and return True, if it has files and the changes delete them all."""
        subfolders, has_files = [], False
        for found in self._workspace.folder.walk(folder, lambda _: True):
            if found.is_directory:
                subfolders.append(found.path)
            elif found.path not in self._changes or self._changes[found.path].after:
                return False
            has_files |= not found.is_directory
        self._folders |= dict.fromkeys(subfolders if has_files else ())
        return has_files

    def _check_editable(self, path: str, data: bytes) -> None:
        """Raise Conflict unless the file is text, is small enough, and has been read as it is now."""
        self._loaded_bytes += len(data)
        if is_binary(data):
            raise Conflict("not_text", f"{path} is binary, or text in UTF-16. Change it with bash.")
        _check_length(path, data)
        if self._loaded_bytes > _MAX_TOTAL_BYTES:
            raise Conflict("bad_patch", f"The patch's files come to over {_MAX_TOTAL_BYTES // 2**20} MB. Split it.")
        if not self._seen.is_current(path, data):
            cause = "has changed since you read it" if path in self._seen else "exists, and you have not read it"
            raise Conflict("not_read", f"{path} {cause}. Call read_file first.")


def _check_length(name: str, data: bytes) -> None:
    if len(data) > MAX_FILE_BYTES or max(data.count(b"\n"), data.count(b"\r")) > _MAX_LINES:
        raise Conflict("too_long", f"{name} is over {MAX_FILE_BYTES // 2**20} MB or {_MAX_LINES} lines. Use bash.")


def _require_absent(change: FileChange) -> FileChange:
    if change.after is not None:
        raise Conflict("file_exists", f"{change.path} already exists.")
    return change
