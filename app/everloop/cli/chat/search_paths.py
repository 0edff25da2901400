"""Keeps this process and its children from finding modules and programs in a folder that is not trusted.

This runs before the chat's libraries are imported, so it uses only modules that are loaded already.
"""

import os
import sys
from importlib.util import find_spec
from pathlib import Path

_VARIABLES = ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")
_INSTALLED_IN = Path(__file__).parents[3]


def leave_out(folder: Path) -> None:
    """Take the folder off every search path, apart from the places that Everloop itself runs from."""
    given = {str(Path(entry).absolute()) for entry in os.environ.get("PYTHONPATH", ".").split(os.pathsep)}
    # These entries come before the installed packages, so they must go before `_own_code` looks for one.
    dropped = {"", *(entry for entry in given if not is_outside(folder, entry))} - {str(_INSTALLED_IN)}
    sys.path[:] = [entry for entry in sys.path if entry not in dropped]
    own = _own_code()
    sys.path[:] = [
        entry for entry in sys.path if is_outside(folder, entry) or any(map(Path(entry).is_relative_to, own))
    ]
    for name in _VARIABLES:
        if kept := [entry for entry in os.environ.pop(name, "").split(os.pathsep) if is_outside(folder, entry)]:
            os.environ[name] = os.pathsep.join(kept)


def own_code_inside(folder: Path) -> list[Path]:
    """Return the folder's paths that Everloop itself runs from. A change to one would run outside the sandbox."""
    inside = {path.resolve() for path in _own_code() if path.resolve().is_relative_to(folder)}
    return sorted(path.relative_to(folder) for path in inside if inside.isdisjoint(path.parents))


def is_outside(folder: Path, entry: str) -> bool:
    # A relative or empty entry stands for the working folder. A link in the folder can be pointed anywhere.
    path = Path(entry)
    return path.is_absolute() and not any(step.resolve().is_relative_to(folder) for step in (path, *path.parents))


def _own_code() -> list[Path]:
    client = find_spec("everloop_client")
    assert client and client.origin
    # A checkout keeps its migrations beside the source.
    migrations = [path for path in (_INSTALLED_IN.parent / "alembic",) if path.is_dir()]
    return [Path(sys.prefix), Path(sys.base_prefix), _INSTALLED_IN, Path(client.origin).parents[1], *migrations]
