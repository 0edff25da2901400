"""Says which of a repository's own files are plain data, and so may leave a sandbox or a workspace."""

import os
import re
from collections.abc import Callable, Iterable

from everloop.workspace.git import config, index
from everloop.workspace.git.repositories import is_dot_git, is_git_dir

TOP_FILES = (
    *("index", "packed-refs", "shallow", "ORIG_HEAD", "MERGE_HEAD", "MERGE_MODE", "MERGE_MSG", "SQUASH_MSG"),
    *("CHERRY_PICK_HEAD", "REVERT_HEAD", "HEAD"),
)
"""The data files at the top of a git directory. A rebase's list of steps is not among them, as it can hold `exec`."""
OBJECT = re.compile(r"objects/([0-9a-f]{2}/[0-9a-f]{38,62}|pack/pack-[0-9a-f]{40,64}\.(pack|idx|rev|promisor))")

_REF_NAME = r"refs(/(?!\.)[^\x00-\x20\x7f/~^:?*\[\\]+(?<!\.lock))+"
_REF_OR_LOG = re.compile(rf"(logs/)?{_REF_NAME}|logs/HEAD")
_REF_CONTENT = re.compile(rf"([0-9a-f]{{40}}|[0-9a-f]{{64}}|ref: {_REF_NAME})\n?".encode())


def is_state(path: str) -> bool:
    """Return whether a path in a git directory is a ref, a reflog, the index or the like."""
    return path in TOP_FILES or bool(_REF_OR_LOG.fullmatch(path))


def is_well_formed(path: str, content: bytes) -> bool:
    """Return False for a ref that git could not read. With such a HEAD, it would look for another repository."""
    return bool(_REF_CONTENT.fullmatch(content)) or not (path == "HEAD" or path.startswith("refs/"))


class ExportFilter:
    """Strips the repositories in an archive down to their data, so that git runs nothing in the unpacked folder."""

    def __init__(self, paths: Iterable[str], read: Callable[[str], bytes]) -> None:
        """`paths` are all the paths in the archive, and `read` returns a regular file's content, or else nothing."""
        self._read = read
        # Letter case is ignored, because the file system that the archive is unpacked on may ignore it.
        entries: dict[tuple[str, ...], set[str]] = {}
        for path in paths:
            parts = tuple(path.lower().split("/"))
            for depth, name in enumerate(parts):
                entries.setdefault(parts[:depth], set()).add(name)
        self._bare = {folder for folder, names in entries.items() if is_git_dir(names)}

    def keeps(self, path: str, kind: str) -> bool:
        """Return whether to include a `file`, `folder` or `link`. Pass a file's content through `content` too."""
        if (inner := self._inside_git_dir(path)) is None:
            return True
        if kind == "folder":
            return inner.partition("/")[0] in ("", "objects", "refs", "logs")
        is_data = is_state(inner) or bool(OBJECT.fullmatch(inner)) or inner in ("config", "info/exclude")
        return kind == "file" and is_data

    def rewrites(self, path: str) -> bool:
        """Return whether `content` may change this file. Any other file can be streamed as it is."""
        return self._inside_git_dir(path) in ("config", "index")

    def content(self, path: str, data: bytes) -> bytes | None:
        """Return what to store for a file that is kept, or None to leave it out after all."""
        match self._inside_git_dir(path):
            case "config":
                return config.data_only(data)
            case "index":
                settings = config.parse(
                    os.fsdecode(config.data_only(self._read(path.removesuffix("index") + "config")))
                )
                return data if index.is_safe(data, config.hash_bytes(settings)) else None
        return data

    def _inside_git_dir(self, path: str) -> str | None:
        """Return the path relative to the outermost git directory that holds it, or None if none does."""
        parts, lowered = path.split("/"), tuple(path.lower().split("/"))
        for depth in range(len(parts) + 1):
            if lowered[:depth] in self._bare or (depth and is_dot_git(parts[depth - 1])):
                return "/".join(parts[depth:])
        return None
