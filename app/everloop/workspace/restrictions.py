"""Finds the paths that a project's patterns cover at this moment, and the other names of its hidden files.

Every command and every file tool needs this, so a folder is listed again only if its status has changed.
"""

import json
import os
import stat
import time
from array import array
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from everloop.domain.errors import Conflict, Problem
from everloop.workspace.folder import MAX_DEPTH, ConfinedFolder, Parts
from everloop.workspace.patterns import compiled

# Some file systems keep times to two seconds, so a folder can change again within that time and look the same.
_COARSEST_SECONDS = 2


@dataclass(frozen=True, slots=True)
class PathRules:
    """The patterns of the paths that a model may not see, and of those that it may not change."""

    hidden: tuple[str, ...] = ()
    read_only: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Restrictions:
    """The files and folders that a sandbox must cover. No path is a link, and no list has a path below another."""

    hidden: tuple[str, ...] = ()
    read_only: tuple[str, ...] = ()


@dataclass(slots=True)
class _Listing:
    """What matters of one folder's entries."""

    stamp: tuple[int, ...]
    first_seen: float
    """When the folder was first seen with this stamp."""
    is_settled: bool = False
    """Whether any later change to the folder is sure to change its stamp."""
    folders: list[tuple[str, bool]] = field(default_factory=list)
    """The name of each subfolder, and whether it is hidden."""
    hidden: list[str] = field(default_factory=list)
    hidden_links: list[str] = field(default_factory=list)
    read_only: list[str] = field(default_factory=list)
    read_only_links: list[str] = field(default_factory=list)
    hidden_inodes: "array[int]" = field(default_factory=lambda: array("Q"))
    other_inodes: "array[int]" = field(default_factory=lambda: array("Q"))


@dataclass(slots=True)
class _Found:
    """What one scan has found so far."""

    logged: set[tuple[str, str]]
    """What earlier scans have logged."""
    hidden: set[Parts] = field(default_factory=set)
    read_only: set[Parts] = field(default_factory=set)
    aliased: dict[int, str] = field(default_factory=dict)
    """For the inode of each file that no pattern hides, the hidden path that it is another name for."""
    listings: dict[tuple[Parts, bool], _Listing] = field(default_factory=dict)


class Scanner:
    """Scans one folder under one set of rules, and remembers what it has listed. Threads may share it."""

    def __init__(self, root: Path, rules: PathRules, link_log: Path) -> None:
        """`link_log` is a file outside the folder, in which the other names of hidden files are recorded."""
        self.root, self.rules, self.link_log = root, rules, link_log
        self._listings: dict[tuple[Parts, bool], _Listing] = {}

    def scan(self) -> Restrictions:
        """Return the restrictions as they are now. This blocks."""
        if not (self.rules.hidden or self.rules.read_only):
            return Restrictions()
        found = _Found(self._logged_links())
        self._visit((), False, found)
        if () in found.hidden:
            raise Conflict("workspace_unusable", "The project's folder cannot be listed. Check its permissions.")
        self._hide_former_aliases(found)
        self._follow_links(found)
        self._find_hard_links(found)
        self._listings = found.listings
        read_only = _outermost(found.read_only - found.hidden, found.hidden | found.read_only)
        return Restrictions(_outermost(found.hidden, found.hidden), read_only)

    def _visit(self, top: Parts, is_hidden: bool, found: _Found) -> None:
        """Add a folder and all below it. A hidden folder is entered too, since its files may have other names."""
        waiting = [(top, is_hidden)]
        while waiting:
            parts, is_hidden = key = waiting.pop()
            if key in found.listings:
                continue
            try:
                listing = self._listing(parts, is_hidden) if len(parts) < MAX_DEPTH else None
            except (FileNotFoundError, NotADirectoryError):
                continue
            except PermissionError:
                listing = None
            if not listing:
                # Nobody knows what it holds, and a command could open it up again.
                found.hidden.add(parts)
                continue
            found.listings[key] = listing
            waiting += [((*parts, name), hides) for name, hides in listing.folders]
            found.hidden.update((*parts, name) for name in listing.hidden)
            found.read_only.update((*parts, name) for name in listing.read_only)

    def _listing(self, parts: Parts, is_hidden: bool) -> _Listing:
        path, now = "/".join((str(self.root), *parts)), time.monotonic()
        # With the dot, this fails for a folder that may be listed but not entered.
        status = os.stat(f"{path}/.")  # noqa: PTH116
        stamp = (status.st_dev, status.st_ino, status.st_mtime_ns, status.st_ctime_ns)
        listing = _Listing(stamp, time.monotonic())
        if (old := self._listings.get((parts, is_hidden))) and old.stamp == stamp:
            if old.is_settled:
                return old
            listing.first_seen, listing.is_settled = old.first_seen, now - old.first_seen > _COARSEST_SECONDS
        hidden, read_only = compiled(self.rules.hidden), compiled(self.rules.read_only)
        with os.scandir(path) as entries:
            for entry in entries:
                name, is_folder = entry.name, entry.is_dir(follow_symlinks=False)
                if entry.is_symlink():
                    # A link may stand for a file or for a folder.
                    if is_hidden or any(hidden.matches((*parts, name), kind) for kind in (False, True)):
                        listing.hidden_links.append(name)
                    elif any(read_only.matches((*parts, name), kind) for kind in (False, True)):
                        listing.read_only_links.append(name)
                    continue
                if hides := not is_hidden and hidden.matches((*parts, name), is_folder):
                    listing.hidden.append(name)
                elif read_only and read_only.matches((*parts, name), is_folder):
                    listing.read_only.append(name)
                if is_folder:
                    listing.folders.append((name, is_hidden or hides))
                else:
                    (listing.hidden_inodes if is_hidden or hides else listing.other_inodes).append(entry.inode())
        return listing

    def _hide_former_aliases(self, found: _Found) -> None:
        """Hide what was once another name of a hidden file.

        A command can delete a hidden symbolic link, and an editor that saves a file parts it from its hard links.
        """
        for hidden_path, alias in found.logged:
            if compiled(self.rules.hidden).covers(tuple(hidden_path.split("/")), True):
                with suppress(Problem), ConfinedFolder(self.root).locate(alias) as former:
                    if former.status and former.path == alias:
                        self._hide_alias(hidden_path, former.parts, former.status, found)

    def _follow_links(self, found: _Found) -> None:
        """Restrict what a restricted link leads to, since that is where its content is."""
        followed: set[tuple[Parts, bool]] = set()
        while unfollowed := found.listings.keys() - followed:
            followed |= unfollowed
            for parts, listing in [(key[0], found.listings[key]) for key in unfollowed]:
                found.read_only.update(target for _, target, _ in self._targets(parts, listing.read_only_links))
                for link, target, status in self._targets(parts, listing.hidden_links):
                    self._hide_alias(link, target, status, found)

    def _hide_alias(self, hidden_path: str, alias: Parts, status: os.stat_result, found: _Found) -> None:
        found.hidden.add(alias)
        if stat.S_ISDIR(status.st_mode):
            self._visit(alias, True, found)
        else:
            found.aliased[status.st_ino] = hidden_path
        if (entry := (hidden_path, "/".join(alias))) not in found.logged:
            with self.link_log.open("a") as log:
                log.write(f"\n{json.dumps(entry)}")

    def _logged_links(self) -> set[tuple[str, str]]:
        """Return each hidden path that has had another name, with that name."""
        logged = set()
        with suppress(FileNotFoundError), self.link_log.open() as log:
            for line in log:
                with suppress(ValueError):
                    link, target = json.loads(line)
                    logged.add((link, target))
        return logged

    def _targets(self, parts: Parts, links: list[str]) -> Iterator[tuple[str, Parts, os.stat_result]]:
        """Yield each link with what it leads to in the workspace, unless that is a folder that holds the link."""
        for link in ("/".join((*parts, name)) for name in links):
            with suppress(Problem), ConfinedFolder(self.root).locate(link) as target:
                if target.status and target.parts != parts[: len(target.parts)]:
                    yield link, target.parts, target.status

    def _find_hard_links(self, found: _Found) -> None:
        listings = [(parts, listing) for (parts, _), listing in found.listings.items()]
        inodes = set(found.aliased).union(*(listing.hidden_inodes for _, listing in listings))
        suspects = [parts for parts, listing in listings if inodes and not inodes.isdisjoint(listing.other_inodes)]
        if not (aliases := [file for parts in suspects for file in self._files_with_hard_links(parts, inodes)]):
            return
        shared, hidden_paths = {inode for _, inode, _ in aliases}, dict(found.aliased)
        for parts in (parts for parts, listing in listings if not shared.isdisjoint(listing.hidden_inodes)):
            for file, inode, _ in self._files_with_hard_links(parts, shared):
                if any(file[:n] in found.hidden for n in range(1, len(file) + 1)):
                    hidden_paths.setdefault(inode, "/".join(file))
        for file, inode, status in aliases:
            if inode in hidden_paths and file not in found.hidden:
                self._hide_alias(hidden_paths[inode], file, status, found)

    def _files_with_hard_links(self, parts: Parts, inodes: set[int]) -> Iterator[tuple[Parts, int, os.stat_result]]:
        """Yield the path, inode and status of each file in a folder that has one of the inodes, and another name."""
        with suppress(FileNotFoundError), os.scandir(self.root.joinpath(*parts)) as entries:
            for entry in (entry for entry in entries if entry.inode() in inodes):
                with suppress(FileNotFoundError):
                    if entry.is_file(follow_symlinks=False) and entry.stat().st_nlink > 1:
                        yield (*parts, entry.name), entry.inode(), entry.stat()


def _outermost(paths: set[Parts], covering: set[Parts]) -> tuple[str, ...]:
    """Return in order the paths that are not below one of `covering`."""
    outermost = (parts for parts in paths if not any(parts[:n] in covering for n in range(1, len(parts))))
    return tuple("/".join(parts) for parts in sorted(outermost))
