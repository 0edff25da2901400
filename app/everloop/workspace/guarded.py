"""A project's folder as a model gets it: hidden paths cannot be reached, and read-only ones cannot be changed."""

from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path

from everloop.domain.errors import Forbidden
from everloop.workspace.folder import ConfinedFolder, Parts, ResolvedPath
from everloop.workspace.git.protected import why_protected
from everloop.workspace.patterns import Patterns, compiled, folded
from everloop.workspace.restrictions import Restrictions, Scanner


class GuardedFolder(ConfinedFolder):
    """Applies a project's rules. It looks for links to restricted files once, so make a new one for each operation."""

    def __init__(self, scanner: Scanner, stray_note: Path | None = None, is_bound: bool = False) -> None:
        """If the folder is a person's own, what their git would run is read-only too."""
        super().__init__(scanner.root, stray_note)
        self.scanner = scanner
        self._is_bound = is_bound

    def is_hidden(self, parts: Parts, is_folder: bool = False) -> bool:
        return self._hidden.covers(parts, is_folder)

    def is_read_only(self, parts: Parts, is_folder: bool = False) -> bool:
        return self._read_only.covers(parts, is_folder)

    def require_writable(self, resolved: ResolvedPath) -> None:
        if self.is_read_only(resolved.parts, resolved.is_directory):
            raise Forbidden("path_read_only", f"{resolved.path} is read-only in this project.")
        if self._is_bound and (reason := why_protected(self.root, resolved.path)):
            raise Forbidden("path_read_only", reason)
        if resolved.is_directory and any(each.has_any_below(resolved.path) for each in (self._hidden, self._read_only)):
            raise Forbidden("path_read_only", f"{resolved.path} holds files that are hidden or read-only.")

    def walk(self, path: str, should_enter: Callable[[Parts], bool], reverse: bool = False) -> Iterator[ResolvedPath]:
        found = super().walk(path, lambda parts: not self.is_hidden(parts, True) and should_enter(parts), reverse)
        return (resolved for resolved in found if not self.is_hidden(resolved.parts, resolved.is_directory))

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
    def _hidden(self) -> "_Paths":
        return _Paths(compiled(self.scanner.rules.hidden), self._restrictions.hidden)

    @cached_property
    def _read_only(self) -> "_Paths":
        return _Paths(compiled(self.scanner.rules.read_only), self._restrictions.read_only)


class _Paths:
    """The paths that patterns match or a scan has found, and everything below them."""

    def __init__(self, patterns: Patterns, found: tuple[str, ...]) -> None:
        self._patterns = patterns
        self._found = set(map(folded, found))
        self._folders: dict[Parts, bool] = {(): False}

    def covers(self, parts: Parts, is_folder: bool) -> bool:
        if not (parts and self._patterns):
            return False
        if (above := parts[:-1]) not in self._folders:
            self._folders[above] = self.covers(above, True)
        return (
            self._folders[above] or self._patterns.matches(parts, is_folder) or folded("/".join(parts)) in self._found
        )

    def has_any_below(self, folder: str) -> bool:
        return any(path.startswith(folded(f"{folder}/")) for path in self._found)
