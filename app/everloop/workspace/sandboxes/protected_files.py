"""Watches the files that a running sandbox protects."""

import os
from collections.abc import Callable
from contextlib import suppress

from everloop.workspace.sandboxes.backend import SandboxSpec

# O_PATH holds a file without opening what it stands for, which may be a device. Only Linux has it.
_OPEN_FLAGS = getattr(os, "O_PATH", os.O_RDONLY | os.O_NONBLOCK)


class ProtectedFiles:
    """Notices when a hidden or read-only path is saved under a new inode, as editors and git do.

    That removes the mount which protected it. The files are held open, so that their inodes are not used again.
    """

    def __init__(self, spec: SandboxSpec, outdated: Callable[[], str | None]) -> None:
        self.outdated = outdated
        """Returns a reason if another path needs protection by now. It is too slow to poll."""
        self._folder = spec.folder
        self._descriptors: dict[str, int] = {}
        for path in {*spec.hidden, *spec.read_only}:
            with suppress(OSError):
                self._descriptors[path] = os.open(spec.folder / path, _OPEN_FLAGS)

    def replaced(self) -> str | None:
        """Return a path that no longer leads to the same file."""
        for path, descriptor in self._descriptors.items():
            with suppress(OSError):
                if os.path.samestat(os.fstat(descriptor), (self._folder / path).stat()):
                    continue
            return path
        return None

    def close(self) -> None:
        while self._descriptors:
            os.close(self._descriptors.popitem()[1])
