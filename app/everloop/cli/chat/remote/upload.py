"""Finds what has changed in the user's folder since the service last had it, and packs that."""

import os
import tarfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path

from everloop.cli.chat.remote.files import MAX_FILE_BYTES, Content, Secrets, TooLarge, read
from everloop.cli.errors import CommandError
from everloop.domain.text import clean
from everloop.workspace.folder import ConfinedFolder

_MAX_BYTES = 400 * 2**20
_MAX_FILES = 90_000


@dataclass(slots=True)
class Upload:
    archive: bytes = b""
    packed: dict[str, str] = field(default_factory=dict)
    """The fingerprint of each path in the archive."""
    gone: list[str] = field(default_factory=list)
    """The shared paths that the user has deleted."""
    withheld: dict[str, str] = field(default_factory=dict)
    """Why each path that git does not ignore is left out."""


def prepare(root: Path, paths: list[str], shared: Mapping[str, str], secrets: Secrets) -> Upload:
    """Pack those of `paths` that differ from their fingerprints in `shared`."""
    if len(paths) > _MAX_FILES:
        raise _too_much(root, f"{_MAX_FILES:,} files")
    upload, folder, buffer, size, present = Upload(), ConfinedFolder(root), BytesIO(), 0, set()
    with tarfile.open(fileobj=buffer, mode="w:gz", compresslevel=3) as archive:
        for path in paths:
            if isinstance(content := _content_or_reason(folder, path, secrets), str):
                upload.withheld[clean(path)] = content
            elif content:
                present.add(path)
                if (fingerprint := content.fingerprint) == shared.get(path):
                    continue
                if (size := size + len(content.data)) > _MAX_BYTES:
                    raise _too_much(root, f"{_MAX_BYTES // 2**20} MB")
                upload.packed[path] = fingerprint
                _add(archive, path, content)
    upload.archive = buffer.getvalue()
    # A file that is only ignored by now may be one that the agent's commands still need.
    upload.gone = [path for path in shared if path not in present and _is_gone(root / path)]
    return upload


def _content_or_reason(folder: ConfinedFolder, path: str, secrets: Secrets) -> Content | str | None:
    if secrets.covers(path):
        return "may hold secrets"
    if clean(path) != path:
        return "its name is not UTF-8"
    try:
        return read(folder, path, MAX_FILE_BYTES)
    except TooLarge:
        return f"over {MAX_FILE_BYTES // 2**20} MB"
    except PermissionError:
        return "unreadable"


def _is_gone(path: Path) -> bool:
    return (
        not os.path.lexists(path) or (path.is_dir() and not path.is_symlink()) or path.parent.resolve() != path.parent
    )


def _add(archive: tarfile.TarFile, path: str, content: Content) -> None:
    entry = tarfile.TarInfo(path)
    if content.is_link:
        entry.type, entry.linkname = tarfile.SYMTYPE, os.fsdecode(content.data)
    else:
        entry.size, entry.mode = len(content.data), 0o755 if content.mode & 0o100 else 0o644
    archive.addfile(entry, None if content.is_link else BytesIO(content.data))


def _too_much(root: Path, limit: str) -> CommandError:
    return CommandError(f"{root} has over {limit} to upload. List what is not source in .gitignore, or work locally.")
