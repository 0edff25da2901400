"""Strips the repositories in an archive down to their data, so that git runs nothing in the unpacked folder."""

import os
from collections.abc import Iterator

from everloop.workspace.folder import Parts
from everloop.workspace.git import config, data, index
from everloop.workspace.git.repositories import is_dot_git, is_git_dir

MAX_REWRITTEN_BYTES = 64 * 2**20


class ExportFilter:
    """Is shown an archive's entries in order of path. It goes by what it has seen, as the files may be changing."""

    def __init__(self) -> None:
        # Letter case is ignored, because the file system that the archive is unpacked on may ignore it.
        self._signs: dict[str, set[str]] = {}
        self._heads: list[Parts] = []
        self._hash_bytes: dict[Parts, int] = {}

    def keeps(self, parts: Parts, is_folder: bool, is_link: bool) -> bool:
        """Return whether to include an entry now. Afterwards, include those of `postponed` too."""
        if (inner := _inside_dot_git(parts)) is None:
            if (name := parts[-1].lower()) == "head" and not is_folder:
                self._heads.append(parts)
                return False
            if name in ("objects", "refs", "commondir"):
                self._signs.setdefault(_folder_of(parts), set()).add(name)
            return True
        if is_link or parts[-len(inner) - 1] != ".git":
            return False
        if is_folder:
            return not inner or inner[0] in ("objects", "refs", "logs") or inner == ("info",)
        path = "/".join(inner)
        return data.is_state(path) or bool(data.OBJECT.fullmatch(path)) or path in ("config", "info/exclude")

    def postponed(self) -> Iterator[Parts]:
        """Yield the other files that are called HEAD, apart from those that would make a bare repository."""
        return (parts for parts in self._heads if not is_git_dir({"head", *self._signs.get(_folder_of(parts), ())}))

    def rewrites(self, parts: Parts) -> bool:
        """Return whether a file that is kept must pass through `rewritten`."""
        return _inside_dot_git(parts) in (("config",), ("index",))

    def rewritten(self, parts: Parts, content: bytes) -> bytes | None:
        """Return what to store for a file, or None to leave it out after all."""
        if parts[-1] == "index":
            return content if index.is_safe(content, self._hash_bytes.get(parts[:-1], 20)) else None
        content = config.data_only(content)
        self._hash_bytes[parts[:-1]] = config.hash_bytes(config.parse(os.fsdecode(content)))
        return content


def _inside_dot_git(parts: Parts) -> Parts | None:
    """Return the rest of a path after its first `.git`, or None if it has none."""
    return next((parts[depth + 1 :] for depth, name in enumerate(parts) if is_dot_git(name)), None)


def _folder_of(parts: Parts) -> str:
    return "/".join(parts[:-1]).lower()
