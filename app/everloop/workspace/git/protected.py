"""Says which paths of a person's folder an agent must not change, because git would later run or obey them."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from everloop.workspace.git import config
from everloop.workspace.git.repositories import Repository, enclosing, is_dot_git, is_git_dir

_MAX_LINKS = 40
_HOOKS = (
    *("applypatch-msg", "pre-applypatch", "post-applypatch", "pre-commit", "pre-merge-commit", "prepare-commit-msg"),
    *("commit-msg", "post-commit", "pre-rebase", "post-checkout", "post-merge", "pre-push", "reference-transaction"),
    *("pre-auto-gc", "post-rewrite", "sendemail-validate", "post-index-change", "push-to-checkout"),
    *("pre-receive", "update", "proc-receive", "post-receive", "post-update"),
)
# The hooks that these tools install do nothing but run the commands in one of these files.
_HOOK_MANAGERS = {
    ".pre-commit-config": (".pre-commit-config.yaml",),
    "lefthook": tuple(
        f"{folder}lefthook{local}.{kind}"
        for folder in ("", ".", ".config/")
        for local in ("", "-local")
        for kind in ("yml", "yaml", "toml", "json")
    ),
}
_PROGRAM_KEYS = re.compile(
    r"""(alias|pager|filter|credential|hook)\..+ | diff\.external | core\.(fsmonitor|askpass|gitproxy)
    | .+(editor|pager|command|cmd|program|textconv|driver|difffilter|tool\..+\.path)""",
    re.VERBOSE,
)
_WORD = re.compile(r"[\w~@+-]*[./][\w./~@+-]+")


@dataclass(slots=True)
class Protected:
    """The paths in a folder that git runs or reads settings from. All are relative to the folder."""

    present: set[str] = field(default_factory=set)
    """Files and folders, which a read-only mount can protect."""
    absent: set[str] = field(default_factory=set)
    """Paths that git would use if they appeared."""
    links: dict[str, str] = field(default_factory=dict)
    """The links on the way to any of these, with their targets."""

    def covers(self, path: str) -> bool:
        """Return whether changing or removing this path would change a protected one."""
        path = f"{path.lower()}/"
        guarded = (f"{each.lower()}/" for each in (*self.present, *self.absent, *self.links))
        return any(each == "./" or path.startswith(each) or each.startswith(path) for each in guarded)


def protected_paths(root: Path, repositories: Iterable[Repository] | None = None) -> Protected:
    """Return what git would run or obey under `root`, for these repositories or else for those that hold `root`."""
    root, protected = root.resolve(), Protected()
    paths = [path for each in (enclosing(root) if repositories is None else repositories) for path in _used_by(each)]
    for path in dict.fromkeys([*config.load(config.user_files()), *paths]):
        if (real := _resolve(path, root, protected.links)).is_relative_to(root):
            (protected.present if os.path.exists(real) else protected.absent).add(str(real.relative_to(root)))
    return protected


def why_protected(root: Path, path: str) -> str | None:
    """Return why an agent may not write or delete `path` in the person's folder `root`, or None if it may.

    `path` is relative, and its links must already be resolved. Use this for file tools, and before applying a patch.
    """
    root, parts = root.resolve(), Path(path).parts
    folders = [root.joinpath(*parts[:depth]) for depth in range(len(parts))]
    if any(map(is_dot_git, parts)) or any(
        is_git_dir([*_names(folder), name]) for folder, name in zip(folders, parts, strict=True)
    ):
        return f"{path} is one of git's own files, which can make git run programs. Use git commands instead."
    if protected_paths(root, enclosing((root / path).parent)).covers(path):
        return f"{path} is read-only, because git runs it or takes settings from it. Ask the user to change it."
    return None


def new_bare_repository(root: Path, paths: Iterable[str]) -> str | None:
    """Return a folder that these paths would together make a bare repository, which no one of them may do alone."""
    added: dict[Path, set[str]] = {}
    for path in map(Path, paths):
        for each in (path, *path.parents[:-1]):
            added.setdefault(each.parent, set()).add(each.name)
    return next((str(folder) for folder, names in added.items() if is_git_dir([*_names(root / folder), *names])), None)


def _used_by(repository: Repository) -> Iterator[Path]:
    files, top = repository.config_files(), repository.work_tree
    yield from (top / ".git", repository.git_dir, repository.common_dir, *files)
    hook_folders = [repository.common_dir / "hooks"]
    for setting in (setting for settings in files.values() for setting in settings):
        if setting.key == "core.hookspath":
            hook_folders.append(top / os.path.expanduser(setting.value))
        elif setting.key == "init.templatedir" and setting.value:
            yield top / os.path.expanduser(setting.value)
        elif _PROGRAM_KEYS.fullmatch(setting.key):
            named = (top / os.path.expanduser(word) for word in _WORD.findall(setting.value))
            yield from filter(os.path.isfile, named)
    for folder in hook_folders:
        # Husky's hooks are in `.husky/_`, and each runs the file of the same name in `.husky`.
        for each in (folder, folder.parent) if folder.name == "_" else (folder,):
            yield from [each] * (each != top)
            # A hook may be a link to a script in the work tree.
            yield from (each / name for name in _HOOKS if each == top or os.path.islink(each / name))
        yield from _other_names([folder / name for name in _HOOKS], top)
        scripts = "".join(config.read_text(folder / name) for name in _HOOKS)
        yield from (top / name for sign, names in _HOOK_MANAGERS.items() if sign in scripts for name in names)


def _other_names(hooks: list[Path], top: Path) -> Iterator[Path]:
    """Yield the files under `top` that are hard links to these hooks."""
    inodes = {status.st_ino for hook in hooks if os.path.isfile(hook) and (status := hook.stat()).st_nlink > 1}
    for folder, _, names in os.walk(top) if inodes else ():
        for path in (Path(folder, name) for name in names):
            with suppress(OSError):
                yield from [path] * (path.lstat().st_ino in inodes)


def _resolve(path: Path, root: Path, links: dict[str, str]) -> Path:
    """Return the real path, and add the links under `root` that lead to it to `links`."""
    real, remaining, followed = Path("/"), list(reversed(path.absolute().parts)), 0
    while remaining:
        real = real.parent if (name := remaining.pop()) == ".." else real / name
        if followed < _MAX_LINKS and os.path.islink(real):
            target, followed = os.readlink(real), followed + 1
            if real.is_relative_to(root):
                links[str(real.relative_to(root))] = target
            real, remaining = real.parent, remaining + list(reversed(Path(target).parts))
    return real


def _names(folder: Path) -> list[str]:
    with suppress(OSError):
        return os.listdir(folder)
    return []
