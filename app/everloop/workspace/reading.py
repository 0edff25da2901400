"""Formats a workspace's files for the model to read, within size limits."""

import os

from everloop.domain.errors import Conflict, Problem
from everloop.workspace.changes import MAX_FILE_BYTES
from everloop.workspace.directory import SeenFiles, WorkspaceDirectory
from everloop.workspace.encodings import is_in_another_encoding
from everloop.workspace.near_misses import missing_file
from everloop.workspace.text import Text, is_binary

# A page must be shorter than `context.spill_chars`, because a prompt shows only part of a longer tool result.
PAGE_CHARS = 15_000
PAGE_LINES = 2000

_ENCODING_NOTICE = "\n[The file is not in UTF-8, so only its ASCII is shown rightly, and only that can be edited.]"
_RECENT_READS = 4
_MIN_CHARS_PER_FILE = 300
_TRUNCATION_NOTICE = "\n[… read_file gives the rest]"


def read_file(workspace: WorkspaceDirectory, session_id: int, path: str, first: int, count: int) -> str:
    """Return up to `count` numbered lines from line `first`, and record that the session has read the file."""
    with workspace.locked():
        with workspace.folder.locate(path) as resolved:
            if not resolved.status:
                raise missing_file(workspace.folder, path)
            with resolved.open() as file:
                data, size = file.read(MAX_FILE_BYTES), os.fstat(file.fileno()).st_size
        if is_binary(data):
            raise Conflict("not_text", f"{path} is binary, or text in UTF-16, and has {size} bytes. Try bash.")
        size_notice = f"\n[The file has {size} bytes. Use grep or bash for what lies past the first {MAX_FILE_BYTES}.]"
        size_notice = size_notice if size > MAX_FILE_BYTES else ""
        try:
            page = Text.of(data).numbered_page(first, count, PAGE_CHARS) if data else "[The file is empty.]"
        except Conflict as past_end:
            raise Conflict(past_end.code, size_notice.strip() or past_end.detail) from None
        seen = SeenFiles(workspace, session_id)
        seen.record(resolved.path, data, edited=False)
        seen.save()
    return page + (size_notice or _ENCODING_NOTICE * is_in_another_encoding(Text.of(data)))


def files_in_use(workspace: WorkspaceDirectory, session_id: int, max_chars: int) -> str:
    """Return the current text of the files that the session edited or recently read, sharing `max_chars` among them.

    The `slice` context mode adds this text to each prompt.
    """
    seen = SeenFiles(workspace, session_id)
    edited = seen.paths(edited=True)
    files: dict[str, str] = {}
    for path in edited + seen.paths(edited=False)[:_RECENT_READS]:
        if len(files) >= max(1, max_chars // _MIN_CHARS_PER_FILE):
            break
        try:
            with workspace.folder.locate(path) as resolved, resolved.open() as file:
                data = file.read(max_chars * 4)
        except Problem:
            continue
        if not is_binary(data):
            files[path] = f"==> {path}{' (edited)' * (path in edited)} <==\n{Text.of(data).plain}".removesuffix("\n")
    # The shortest files come first, so that the unused part of their share goes to the longer ones.
    chars_left = max_chars
    for done, path in enumerate(sorted(files, key=lambda path: len(files[path]))):
        if len(files[path]) > (share := chars_left // (len(files) - done) - 1):
            files[path] = files[path][: max(0, share - len(_TRUNCATION_NOTICE))] + _TRUNCATION_NOTICE
        chars_left -= len(files[path]) + 1
    return "\n".join(files.values())[:max_chars]
