"""Imports a plugin by its name or its path."""

import importlib
import importlib.util
import sys
import zlib
from pathlib import Path
from types import ModuleType

from everloop.tools.callables import own_attributes


def import_plugin(entry: str) -> ModuleType:
    """Import a module by its name, or by the path of its `.py` file.

    A file runs only once and keeps its usual name, so a test or another module that imports it gets the same objects.
    """
    if not entry.endswith(".py"):
        _search_last(Path.cwd())
        return importlib.import_module(entry)
    path = Path(entry).expanduser().resolve(strict=True)
    _search_last(path.parent, Path.cwd())
    for module in list(sys.modules.values()):
        if _is_same_file(own_attributes(module).get("__file__"), path):
            return module
    spec = importlib.util.spec_from_file_location(_module_name(path), path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        sys.modules.pop(spec.name, None)
        raise
    return module


def _search_last(*folders: Path) -> None:
    """Let imports find the modules in these folders. They come last, so that a file in one cannot shadow a library."""
    sys.path += [folder for folder in dict.fromkeys(map(str, folders)) if folder not in sys.path]
    importlib.invalidate_caches()


def _is_same_file(file: object, path: Path) -> bool:
    return isinstance(file, str) and file.endswith(path.name) and Path(file).resolve() == path


def _module_name(path: Path) -> str:
    """Return the name under which `import` finds the file. If that name means another module, make one up."""
    is_free = path.stem.isidentifier() and path.stem not in sys.modules
    if is_free and (usual := importlib.util.find_spec(path.stem)) and _is_same_file(usual.origin, path):
        return path.stem
    return f"everloop_plugin_{zlib.crc32(bytes(path)):08x}"
