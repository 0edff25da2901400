"""Builds bubblewrap's arguments for what a sandbox sees of the machine and of its workspace."""

import os
import stat
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path, PurePosixPath
from typing import Literal

from everloop.domain.errors import Forbidden, SetupError
from everloop.workspace.folder import MOUNT, ConfinedFolder, Parts
from everloop.workspace.sandboxes.backend import SandboxMount, SandboxRefused, SandboxSpec

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64")
# The entries of /etc are listed one by one, because it also holds secrets.
_ETC = (
    *("alternatives", "ld.so.cache", "ld.so.conf", "ld.so.conf.d", "localtime", "os-release", "mime.types"),
    *("passwd", "group", "nsswitch.conf", "hosts", "protocols", "services", "fonts"),
    *("ssl/certs", "ssl/openssl.cnf", "pki/tls/certs", "pki/ca-trust", "ca-certificates"),
)
# These cannot be shared even read-only: a socket still accepts connections, and /proc has every process's environment.
_NEVER_SHARED = ("/proc", "/dev", "/run", "/var/run", "/tmp", MOUNT)
# Bubblewrap takes at most 9,000 arguments, and reads the whole mount table again for each mount.
_MAX_PROTECTED = 1000

_Rule = Literal["pinned", "read_only", "hidden"]


def check_shareable(path: Path, private: Sequence[Path]) -> None:
    """Raise SetupError if a path that the operator wants to share with commands is unsafe to share."""
    real = path.resolve()
    if not path.is_absolute() or not os.access(path, os.F_OK):
        reason = "is not an absolute path that exists"
    elif any(real.is_relative_to(secret) for secret in private):
        reason = "holds the service's own data"
    elif real.is_relative_to("/proc") or any(Path(never).is_relative_to(real) for never in _NEVER_SHARED):
        reason = "would show the machine's sockets or processes; name a folder inside it"
    else:
        return
    raise SetupError(f"EVERLOOP_WORKSPACE_READ_ONLY: {path} {reason}.")


def private_under(folder: Path, private: Iterable[Path]) -> tuple[str, ...]:
    """Return the outermost of the existing private paths that are inside a folder, relative to it."""
    folder = folder.resolve()
    inside = {path.resolve() for path in private if os.access(path, os.F_OK) and folder in path.resolve().parents}
    return tuple(sorted(str(path.relative_to(folder)) for path in inside if inside.isdisjoint(path.parents)))


def system_mounts(network: bool, private: Sequence[Path]) -> list[SandboxMount]:
    """Return the system's programs and the Python that runs the service, without its virtual environment."""
    python = Path(sys.base_prefix)
    own_python = [] if python.is_relative_to("/usr") else [python / "bin", python / "lib", python / "include"]
    etc = [Path("/etc", name) for name in (*_ETC, *["resolv.conf"] * network)]
    paths = [*map(Path, _SYSTEM), *etc, *Path("/etc").glob("java-*"), *own_python]
    existing = (path for path in paths if os.access(path, os.F_OK))
    return [SandboxMount(path, str(path), hidden=private_under(path, private)) for path in existing]


def mount_arguments(mounts: Sequence[SandboxMount]) -> Iterator[str]:
    """Yield the arguments that make the mounts, and then those that hide paths inside them."""
    for folder in sorted({parent for mount in mounts for parent in PurePosixPath(mount.target).parents[:-1]}):
        yield from ("--dir", str(folder))
    for mount in mounts:
        yield from ("--bind" if mount.writable else "--ro-bind", str(mount.source), mount.target)
    for mount in mounts:
        for path in mount.hidden:
            yield from _hiding(f"{mount.target}/{path}", (mount.source / path).is_dir())


def workspace_arguments(spec: SandboxSpec, opened: ExitStack) -> tuple[list[str], list[int]]:
    """Return the arguments that mount the workspace with its protected paths, and the descriptors that they name.

    A path is mounted by descriptor, because another session's command could swap its name for a link to any file of
    the machine. `opened` closes the descriptors.
    """
    folder = ConfinedFolder(spec.folder)
    rules = _rules(folder, spec)
    if len(rules) > _MAX_PROTECTED:
        raise SandboxRefused(f"over {_MAX_PROTECTED} paths are hidden or read-only. Name their folders instead")
    arguments, descriptors = ["--ro-bind" if () in rules else "--bind", str(spec.folder), MOUNT], []
    for parts, rule in sorted(rules.items()):
        above = {rules.get(parts[:length]) for length in range(len(parts))}
        if not parts or "hidden" in above or ("read_only" in above and rule != "hidden"):
            continue
        with folder.locate("/".join(parts), follow=False) as resolved:
            if resolved.parts != parts or not resolved.status or stat.S_ISLNK(resolved.status.st_mode):
                raise SandboxRefused(f"{'/'.join(parts)} changed while the sandbox was starting")
            target = f"{MOUNT}/{resolved.path}"
            if rule == "hidden":
                arguments += _hiding(target, resolved.is_directory)
                continue
            descriptor = os.open(resolved.name, os.O_PATH | os.O_NOFOLLOW, dir_fd=resolved.directory)
        opened.callback(os.close, descriptor)
        descriptors.append(descriptor)
        arguments += ("--bind-fd" if rule == "pinned" else "--ro-bind-fd", str(descriptor), target)
    return arguments, descriptors


def _rules(folder: ConfinedFolder, spec: SandboxSpec) -> dict[Parts, _Rule]:
    """Return the rule for each path that needs a mount. A mount point cannot be renamed, so parents get one too."""
    rules: dict[Parts, _Rule] = {}
    for path in spec.read_only:
        rules |= dict.fromkeys(_target(folder, path), "read_only")
    for path in spec.hidden:
        rules |= dict.fromkeys(filter(None, _target(folder, path)), "hidden")
    parents: dict[Parts, _Rule] = {parts[:length]: "pinned" for parts in rules for length in range(1, len(parts))}
    return parents | rules


def _target(folder: ConfinedFolder, path: str) -> list[Parts]:
    """Return where a path leads, unless nothing is there or a link takes it out of the workspace."""
    try:
        with folder.locate(path) as resolved:
            return [resolved.parts] if resolved.status else []
    except Forbidden:
        return []


def _hiding(target: str, is_folder: bool) -> tuple[str, ...]:
    return ("--tmpfs", target, "--remount-ro", target) if is_folder else ("--ro-bind", "/dev/null", target)
