"""Makes the virtual environment and the Node of a person's own folder work in the sandbox.

The folder is not trusted, so what it names outside itself is shared only if that is plainly a Python installation.
"""

import os
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from everloop.workspace.folder import MOUNT
from everloop.workspace.git.config import read_text
from everloop.workspace.sandboxes.backend import SandboxMount
from everloop.workspace.sandboxes.mounts import private_under

_VIRTUAL_ENVIRONMENTS = (".venv", "venv")
_SPECIAL = ("/proc", "/dev", "/sys", "/run", MOUNT)
_MAX_STAND_IN_LINKS = 200
_BASICS_FOLDER = "/run/everloop/bin"
# These often run without approval, so a file of the same name in the folder must not take their place.
_BASICS = ("bash", "sh", "env", "git", "ls", "cat", "head", "tail", "wc", "grep", "rg", "find", "diff", "sort", "sed")


@dataclass(slots=True)
class Toolchain:
    """What a sandbox needs besides the system's programs."""

    mounts: list[SandboxMount] = field(default_factory=list)
    links: dict[str, str] = field(default_factory=dict)
    """The target of each symbolic link to make."""
    first: list[str] = field(default_factory=list)
    """The folders that come first on `PATH`."""
    last: list[str] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    stand_in: Path | None = None
    """A folder inside a mount. No link can replace it, so it is covered with an empty one that takes links."""

    def arguments(self) -> Iterator[str]:
        """Yield bubblewrap's arguments for the links."""
        yield from ("--tmpfs", str(self.stand_in)) if self.stand_in else ()
        for path, target in self.links.items():
            for parent in reversed(Path(path).parents[:-1]):
                yield from ("--dir", str(parent))
            yield from ("--symlink", target, path)
        yield from ("--remount-ro", str(self.stand_in)) if self.stand_in else ()


def find_toolchain(folder: Path, mounted: Sequence[SandboxMount], private: Sequence[Path]) -> Toolchain:
    """Return the toolchain of a folder on the host, for a sandbox that has these mounts already. This blocks."""
    existing = [name for name in _VIRTUAL_ENVIRONMENTS if os.path.isfile(folder / name / "pyvenv.cfg")]  # noqa: PTH113
    venv = existing[0] if existing else _VIRTUAL_ENVIRONMENTS[0]
    found = Toolchain(first=[_BASICS_FOLDER, f"{MOUNT}/{venv}/bin"], last=[f"{MOUNT}/node_modules/.bin"])
    for name in _BASICS:
        if program := shutil.which(name, path="/usr/local/bin:/usr/bin:/bin"):
            found.links[f"{_BASICS_FOLDER}/{name}"] = program
    wanted = []
    if existing:
        found.variables["VIRTUAL_ENV"] = f"{MOUNT}/{venv}"
        wanted += [prefix / name for prefix in _pythons(folder / venv) for name in ("bin", "lib", "include")]
    if node := _node():
        wanted += [node / "bin", node / "lib" / "node_modules"]
    taken = [Path(mount.target) for mount in mounted]
    for path in wanted:
        if not any(map(path.is_relative_to, taken)) and _is_shareable(path, folder, private):
            found.mounts.append(SandboxMount(path.resolve(), str(path), hidden=private_under(path, private)))
            taken.append(path)
    if node and node / "bin" in taken:
        found.first.append(str(node / "bin"))
    # Installed scripts and editable packages name the folder by its path on the host.
    if not any(folder.is_relative_to(path) or path.is_relative_to(folder) for path in (*taken, *map(Path, _SPECIAL))):
        found.links |= {} if folder == Path("/tmp") else {str(folder): MOUNT}
    elif any(Path(mount.target, path) == folder for mount in mounted for path in mount.hidden):
        found.stand_in = folder
        found.links |= {str(path): f"{MOUNT}/{path.name}" for path in sorted(folder.iterdir())[:_MAX_STAND_IN_LINKS]}
    return found


def _pythons(venv: Path) -> Iterator[Path]:
    """Yield the installation that a virtual environment was made from, by the name that it uses and by its real one."""
    lines = (line.partition("=") for line in read_text(venv / "pyvenv.cfg").splitlines())
    homes = [Path(value.strip()) for name, _, value in lines if name.strip() == "home" and "\0" not in value]
    for home in (*homes[:1], Path(os.path.realpath(venv / "bin" / "python")).parent):
        if any(os.path.isfile(home.parent / f"lib/python3.{minor}/os.py") for minor in range(30)):  # noqa: PTH113
            yield home.parent


def _node() -> Path | None:
    """Return the installation of the `node` on the service's own `PATH`, as a version manager lays one out."""
    prefix = Path(program).resolve().parents[1] if (program := shutil.which("node")) else None
    return prefix if prefix and (prefix / "include" / "node").is_dir() else None


def _is_shareable(path: Path, folder: Path, private: Sequence[Path]) -> bool:
    if not path.is_absolute() or ".." in path.parts or os.path.islink(path) or not os.path.isdir(path):  # noqa: PTH112, PTH114
        return False
    # A link on the way could be changed between this check and the mount, if it is in the folder.
    steps = [each for step in (path, *path.parents) for each in (step, step.resolve())]
    closed = (folder, *private, *map(Path, _SPECIAL))
    return not folder.is_relative_to(path.resolve()) and not any(s.is_relative_to(c) for s in steps for c in closed)
