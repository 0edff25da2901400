"""Looks through the partials, methods and decorators around a plugin's function. It needs only the standard library."""

import inspect
import linecache
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from types import FunctionType
from typing import Any, NamedTuple

_MAX_LAYERS = 100


class Place(NamedTuple):
    """A line of a source file."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}"


def layers(target: Any) -> Iterator[Any]:
    """Yield a callable, and then each callable that it passes its arguments to, down to the one that a person wrote."""
    for _ in range(_MAX_LAYERS):
        yield target
        if isinstance(target, partial):
            target = target.func
        elif inspect.ismethod(target):
            target = target.__func__
        elif inspect.isclass(target):
            if not inspect.isfunction(target := target.__init__):
                return
        elif hasattr(target, "__wrapped__"):
            target = target.__wrapped__
        elif not (callable(target) and inspect.isfunction(target := type(target).__call__)):
            return


def own_attributes(value: Any) -> Mapping[str, Any]:
    """Return what `vars` would, without waking a lazy module. A proxy may run any code, and raise anything."""
    try:
        attributes: Mapping[str, Any] = object.__getattribute__(value, "__dict__")
    except Exception:  # noqa: BLE001
        return {}
    return attributes


def name_of(target: Any) -> str:
    """Return the name of a function or a class, or of the class of a callable object."""
    while isinstance(target, partial) and not hasattr(target, "__name__"):
        target = target.func
    return getattr(target, "__name__", type(target).__name__)


def docstring_of(target: Any) -> str:
    """Return the docstring that describes a call. For a callable object, that of `__call__` comes first."""
    while isinstance(target, partial) and "__doc__" not in vars(target):
        target = target.func
    if inspect.isfunction(call := type(target).__call__) and call.__doc__ and not hasattr(target, "__name__"):
        target = call
    return inspect.getdoc(target) or ""


def place_of(target: Any) -> Place | None:
    """Return where a callable was defined, or None if it has no source."""
    for layer in reversed(list(layers(target))):
        if inspect.isfunction(layer) and not layer.__code__.co_filename.startswith("<"):
            code = (_hidden_in(layer) or layer).__code__
            return _past_decorators(code.co_filename, code.co_firstlineno)
        if inspect.isclass(layer):
            try:
                return _past_decorators(inspect.getfile(layer), inspect.getsourcelines(layer)[1])
            except (OSError, TypeError):
                return None
    return None


def _past_decorators(file: str, first_line: int) -> Place:
    linecache.checkcache(file)
    lines = linecache.getlines(file)[first_line - 1 :]
    is_decorated = bool(lines) and lines[0].lstrip().startswith("@")
    definitions = (n for n, line in enumerate(lines) if line.lstrip().startswith(("def ", "async def ", "class ")))
    return Place(file, first_line + (next(definitions, 0) if is_decorated else 0))


def enclosed_by(function: FunctionType) -> Iterator[Any]:
    """Yield the values that a function takes from the one around it, as a wrapper takes what it wraps."""
    for cell in function.__closure__ or ():
        # A cell may be empty.
        with suppress(ValueError):
            yield cell.cell_contents


def _hidden_in(function: FunctionType) -> FunctionType | None:
    """Return the function that this one seems to wrap without `functools.wraps`."""
    is_wrapper = function.__code__.co_flags & inspect.CO_VARKEYWORDS
    return next(filter(inspect.isfunction, enclosed_by(function)), None) if is_wrapper else None


def globals_of(target: Any) -> dict[str, Any]:
    """Return the names that a callable's annotations can use."""
    names: dict[str, Any] = {}
    for layer in layers(target):
        if inspect.isclass(layer):
            names = dict(own_attributes(sys.modules.get(layer.__module__)))
        elif inspect.isfunction(layer):
            names = layer.__globals__ | names
    return names


def is_generator(target: Any) -> bool:
    """Return whether the callable is a function that yields, under any number of decorators."""
    return any(inspect.isgeneratorfunction(layer) or inspect.isasyncgenfunction(layer) for layer in layers(target))


def is_async(target: Any) -> bool:
    """Return whether calling the callable only makes a coroutine or an async generator, and so cannot block."""
    while isinstance(target, partial):
        target = target.func
    return any(
        inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)
        for function in (target, type(target).__call__)
    )
