"""A project's folder as a model gets it: hidden paths cannot be reached, and read-only ones cannot be changed."""

from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path

from everloop.domain.errors import Forbidden
from everloop.workspace.folder import ConfinedFolder, Parts, ResolvedPath
from everloop.workspace.git.protected import why_protected
from everloop.workspace.patterns import compiled, folded
from everloop.workspace.restrictions import Restrictions, Scanner


class GuardedFolder(ConfinedFolder):
    """Applies a project's rules. It looks for links to restricted files once, so make a new one for each operation."""

    def __init__(self, scanner: Scanner, stray_note: Path | None = None, is_bound: bool = False) -> None:
        """If the folder is a person's own, what their git would run is read-only too."""
        super().__init__(scanner.root, stray_note)
        self.scanner = scanner
        self._is_bound = is_bound
        self._hidden, self._read_only = compiled(scanner.rules.hidden), compiled(scanner.rules.read_only)

    def is_hidden(self, parts: Parts, is_folder: bool = False) -> bool:
        return self._hidden.covers(parts, is_folder) or _is_within(parts, self._hidden_now)

    def is_read_only(self, parts: Parts, is_folder: bool = False) -> bool:
        return self._read_only.covers(parts, is_folder) or _is_within(parts, self._read_only_now)

    def require_writable(self, resolved: ResolvedPath) -> None:
        if self.is_read_only(resolved.parts, resolved.is_directory):
            raise Forbidden("path_read_only", f"{resolved.path} is read-only in this project.")
        if self._is_bound and (reason := why_protected(self.root, resolved.path)):
            raise Forbidden("path_read_only", reason)
        inside = folded(f"{resolved.path}/")
        if resolved.is_directory and any(path.startswith(inside) for path in self._hidden_now | self._read_only_now):
            raise Forbidden("path_read_only", f"{resolved.path} holds files that are hidden or read-only.")

    def walk(self, path: str, should_enter: Callable[[Parts], bool], reverse: bool = False) -> Iterator[ResolvedPath]:
        def hides(parts: Parts, is_folder: bool) -> bool:
            # The folders above have been checked on the way down.
            return self._hidden.matches(parts, is_folder) or folded("/".join(parts)) in self._hidden_now

        found = super().walk(path, lambda parts: not hides(parts, True) and should_enter(parts), reverse)
        return (resolved for resolved in found if not hides(resolved.parts, resolved.is_directory))

    def _require_visible(self, parts: Parts, is_folder: bool) -> None:
        if self.is_hidden(parts, is_folder):
            raise Forbidden(
                "path_hidden",
                f"{'/'.join(parts)} is hidden in this project, so it cannot be read or changed. "
                "If you need something from it, ask the user.",
            )

    @cached_property
    def _restrictions(self) -> Restrictions:
        return self.scanner.scan()

    @cached_property
    def _hidden_now(self) -> set[str]:
        return set(map(folded, self._restrictions.hidden))

    @cached_property
    def _read_only_now(self) -> set[str]:
        return set(map(folded, self._restrictions.read_only))


def _is_within(parts: Parts, paths: set[str]) -> bool:
    return any(folded("/".join(parts[:n])) in paths for n in range(1, len(parts) + 1))
