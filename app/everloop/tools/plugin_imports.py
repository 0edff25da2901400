"""Imports a plugin, and finds what it declares."""

import importlib
import importlib.util
import inspect
import sys
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from everloop.tools.callables import enclosed_by, name_of, own_attributes, place_of
from everloop.tools.plugin_errors import PluginError
from everloop.tools.plugin_types import Declaration, attached_to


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


def declarations_in(names: Mapping[str, Any]) -> Iterator[Declaration]:
    """Yield what the values of a module declare."""
    values = dict(names)
    for name, value in values.items():
        _refuse_hidden_declaration(name, value)
        # `logged = log(refund)` copies the declaration of `refund`, and is not a second one.
        original = values.get(name_of(found.target), value) if (found := attached_to(value)) else value
        if original is value or attached_to(original) is not found or inspect.ismethod(value):
            yield from declarations_of(value)


def declarations_of(value: Any) -> Iterator[Declaration]:
    """Yield what one value declares: itself if it is decorated, the parts of an `Agent`, or an object's methods."""
    if found := attached_to(value):
        yield replace(found, target=value)
    elif hasattr(type(value), "__everloop_declarations__"):
        yield from value.__everloop_declarations__()
    elif type(value).__module__ != "builtins":
        members = {name: member for kind in reversed(type(value).__mro__) for name, member in vars(kind).items()}
        for name, member in members.items():
            function = member.__func__ if type(member) in (staticmethod, classmethod) else member
            if (found := attached_to(function)) and name_of(found.target) == name:
                yield replace(found, target=getattr(value, name))


def _refuse_hidden_declaration(name: str, value: Any) -> None:
    """Raise if a decorator without `functools.wraps` has hidden a declaration, which would otherwise go unnoticed."""
    if type(value) is not FunctionType or attached_to(value):
        return
    for found in filter(None, map(attached_to, enclosed_by(value))):
        if name_of(found.target) == name:
            raise PluginError(
                f"The {found.kind} {found.name} cannot be used: a decorator above @{found.kind} hides it. "
                "Apply @functools.wraps to the function that the decorator returns.",
                place_of(found.target),
            )
