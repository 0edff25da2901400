"""The floor: the commands whose effect undo cannot repair, which ask for an approval in every mode."""

import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import islice, takewhile

from everloop.domain import offload
from everloop.domain.errors import Problem
from everloop.workspace.commands.script import Command, Script, resolve
from everloop.workspace.commands.words import UNKNOWN, has_option, program, split_options
from everloop.workspace.commands.wrappers import GIT_OPTIONS_WITH_VALUE, skip_options
from everloop.workspace.folder import ConfinedFolder, Parts

CHANGES_GIT = "removes, moves or overwrites a repository's history in .git"
_FORCES_PUSH = "overwrites or deletes history on a remote"
_PRUNES = "discards the records from which git recovers lost work"
_DROPS_WORK = "deletes a stash or a branch, whose work may be nowhere else"
_PUBLISHES = "publishes or withdraws a release"

_RELEASES = {
    **dict.fromkeys(("npm", "pnpm", "bun"), ("publish", "unpublish")),
    **dict.fromkeys(("uv", "poetry", "hatch", "flit", "pdm", "rye", "deno", "jsr", "lerna"), ("publish",)),
    **dict.fromkeys(("docker", "podman", "helm", "nuget"), ("push",)),
    "yarn": ("publish", "npm publish"),
    "cargo": ("publish", "yank"),
    "gem": ("push", "yank"),
    "twine": ("upload",),
    "maturin": ("publish", "upload"),
    "dotnet": ("nuget push",),
    "gh": ("release create", "release delete", "repo delete"),
}
_RELEASE_OPTIONS_WITH_VALUE = (
    *("--prefix", "--registry", "--workspace", "--filter", "-F", "-C", "--cwd", "--dir"),
    *("--directory", "--project", "--context", "--config", "-R", "--repo"),
)
_BUILD_GOALS = {"mvn": "deploy", "mvnw": "deploy", "gradle": "publish", "gradlew": "publish"}
_OPTIONS_WITH_VALUE = {"sed": ("-e", "--expression", "-f", "--file"), "rsync": ("--exclude", "--include", "--filter")}
_MAX_ENTRIES = 20_000
# These hold no history. The sandbox and the file tools protect those of them that git would run.
_SETTINGS = ("hooks", "info", "config", "config.worktree", "description", "commondir")


def irreparable_effect(script: Script) -> str | None:
    """Return what the script does that undo cannot repair. It completes the sentence "The command …"."""
    if script.is_past_limit:
        return f"{script.doubt}, and may do anything"
    paths = _Paths(script)
    for command in script.commands + script.strays:
        offload.checkpoint()
        name, arguments = program(command.words[0]), command.words[1:]
        if name.startswith("git-"):
            name, arguments = "git", [name.removeprefix("git-"), *arguments]
        if effect := _git_effect(arguments) if name == "git" else _release_effect(name, arguments):
            return effect
        if any(paths.harms(command, name)):
            return CHANGES_GIT
    return CHANGES_GIT if any(map(paths.is_history, script.overwritten)) else None


def removed_trees(script: Script) -> list[str]:
    """Return the folders and globs in the workspace that the script removes with all that is in them."""
    paths = []
    for command in script.commands + script.strays:
        offload.checkpoint()
        if program(command.words[0]) == "rm":
            options, operands = split_options(command.words[1:])
            if has_option(options, "-r", "-R", "--recursive"):
                paths += [resolve(command.folder, operand) for operand in operands if UNKNOWN not in operand]
    return [path for path in dict.fromkeys(paths) if path.startswith(f"{script.root}/")]


def removes_repository(script: Script, tree: str, folder: ConfinedFolder) -> bool:
    """Return whether one of `removed_trees` is a repository of its own, or holds one directly. This reads the disk.

    Deeper ones do not count, since build tools keep their clones of dependencies there.
    """
    names = tree.removeprefix(f"{script.root}/").split("/")
    start = "/".join(takewhile(lambda name: not re.search(r"[*?\[]", name), names))
    paths = _Paths(script)

    def should_enter(parts: Parts) -> bool:
        return len(parts) <= len(names) + 1 and paths.holds("/".join(names[: len(parts)]), "/".join(parts))

    with suppress(Problem):
        for found in islice(folder.walk(start, should_enter), _MAX_ENTRIES):
            if found.name == ".git" and paths.holds("/".join(names), found.path):
                return True
    return False


def _git_effect(arguments: list[str]) -> str | None:
    if not (rest := skip_options(arguments, GIT_OPTIONS_WITH_VALUE)):
        return None
    settings = " ".join(arguments[: len(arguments) - len(rest)]).lower()
    with_value = ("-o", "--push-option", "--repo", "--receive-pack", "--exec") if rest[0] == "push" else ()
    options, operands = split_options(rest[1:], with_value)
    if {"-n", "--dry-run", "--help"}.intersection(options) and not has_option(options, "--no-dry-run"):
        return None
    match rest[0]:
        case "push" | "send-pack":
            is_forced = has_option(options, "-f", "-d", "--force-with-lease", "--delete", "--mirror", "--prune")
            by_refspec = any(word[0] in "+:" for word in operands if len(word) > 1)
            return _FORCES_PUSH if is_forced or by_refspec or re.search(r"\.push=[+:]|\.mirror\b", settings) else None
        case "reflog" if operands[:1] in (["expire"], ["delete"], ["drop"]):
            return _PRUNES
        case "gc" | "maintenance":
            dates = [option.partition("=")[2] for option in options if has_option([option], "--prune")]
            return _PRUNES if set(dates) - {"", "never"} or "expire" in settings else None
        case "stash" if operands[:1] in (["clear"], ["drop"]):
            return _DROPS_WORK
        case "branch" if "-D" in options or (has_option(options, "-d", "--delete") and _forces(options)):
            return _DROPS_WORK
        case "clean" if _forces(options) > 1:
            # A second `-f` lets it remove nested repositories.
            return CHANGES_GIT
        case "prune" | "filter-branch" | "filter-repo":
            return _PRUNES
    return None


def _forces(options: list[str]) -> int:
    return sum(has_option([option], "-f", "--force") for option in options)


def _release_effect(name: str, arguments: list[str]) -> str | None:
    if {"--dry-run", "--dry-run=true", "--help"}.intersection(arguments):
        return None
    if name in _BUILD_GOALS:
        return _PUBLISHES if _BUILD_GOALS[name] in arguments else None
    if name == "docker" and "--push" in arguments:
        return _PUBLISHES
    with_value = _RELEASE_OPTIONS_WITH_VALUE + (("-w",) if name == "npm" else ())
    operands = [word for word in split_options(arguments, with_value)[1] if word[:1] != "+"]
    action = " ".join(operands[1:] if operands[:1] == ["image"] else operands) + " "
    return _PUBLISHES if any(action.startswith(f"{each} ") for each in _RELEASES.get(name, ())) else None


class _Paths:
    """Decides whether the paths that a script changes belong to a repository's `.git`. A path may be a glob."""

    def __init__(self, script: Script) -> None:
        self._script = script

    def harms(self, command: Command, name: str) -> Iterator[bool]:
        """Yield, for each path that the command removes, moves or overwrites, whether that harms a repository."""
        options, operands = split_options(command.words[1:], _OPTIONS_WITH_VALUE.get(name, ()))
        paths = [resolve(command.folder, operand) for operand in operands if operand]
        if name in ("rm", "unlink", "shred", "trash", "rimraf"):
            yield from (self._is_in_git(path) or self.holds(path, self._script.root) for path in paths)
        elif name == "mv":
            sources = paths if has_option(options, "-t", "--target-directory") else paths[:-1]
            yield from (self._is_in_git(path) or self.holds(path, self._script.root) for path in sources)
            yield from map(self.is_history, paths[-1:])
        elif name in ("cp", "install", "ln", "rsync"):
            yield from map(self.is_history, paths[-1:])
            if name == "rsync" and any(option.startswith("--del") for option in options):
                spares_git = any(".git" in word for word in command.words)
                yield not spares_git and any(self.holds(path, self._script.root) for path in paths[-1:])
        elif name == "truncate" or (name == "tee" and not has_option(options, "-a", "--append")):
            yield from map(self.is_history, paths)
        elif name == "sed" and has_option(options, "-i", "--in-place"):
            has_script = has_option(options, *_OPTIONS_WITH_VALUE["sed"])
            yield from map(self.is_history, paths if has_script else paths[1:])
        elif name == "dd":
            yield from (self.is_history(resolve(command.folder, each[3:])) for each in operands if each[:3] == "of=")

    def is_history(self, path: str) -> bool:
        inside = self._inside_git(path)
        return inside is not None and not (inside and inside[0] in _SETTINGS)

    def _is_in_git(self, path: str) -> bool:
        return self._inside_git(path) is not None

    def _inside_git(self, path: str) -> list[str] | None:
        """Return the names that follow `.git` in the path, or None if it is not in one that matters."""
        is_scratch = path.startswith("/tmp/") and not path.startswith(f"{self._script.root}/")
        # Removing a lock that a killed git left behind is routine.
        if is_scratch or path.endswith(".lock"):
            return None
        offload.checkpoint()
        names = path.lower().split("/")
        return next((names[index + 1 :] for index, name in enumerate(names) if self._names(name, ".git")), None)

    def holds(self, path: str, folder: str) -> bool:
        """Return whether the path is the folder, or one above it."""
        names, wanted = (posixpath.normpath(each).rstrip("/").split("/") for each in (path, folder))
        return len(names) <= len(wanted) and all(map(self._names, names, wanted))

    def _names(self, glob: str, name: str) -> bool:
        if name.startswith(".") and not (glob.startswith(".") or self._script.globs_match_dots):
            return False
        return glob == name or (len(glob) < 256 and fnmatchcase(name, glob.replace("[^", "[!")))
