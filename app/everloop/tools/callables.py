"""Looks through the partials, methods and decorators around a plugin's function. It needs only the standard library."""

import inspect
import linecache
import sys
from collections import deque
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
    if inspect.isclass(target):
        parts = target.__doc__, getattr(vars(target).get("__init__"), "__doc__", None)
        # A dataclass with no docstring is given its signature as one.
        own = [part for part in parts if part and not part.startswith(f"{target.__name__}(")]
        return "\n\n".join(map(inspect.cleandoc, own))
    # A method may inherit its docstring, but what `__call__` would inherit is Python's own.
    return (inspect.getdoc(target) or "") if target.__doc__ or name_of(target) != "__call__" else ""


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


def functions_within(wrapper: Any) -> Iterator[FunctionType]:
    """Yield the functions that a wrapper keeps in its closure or its attributes, and then those that they keep."""
    unvisited, seen = deque([wrapper]), {id(wrapper)}
    while unvisited:
        for value in _kept_by(unvisited.popleft()):
            if callable(value) and id(value) not in seen:
                seen.add(id(value))
                unvisited.append(value)
                if type(value) is FunctionType:
                    yield value


def _kept_by(wrapper: Any) -> Iterator[Any]:
    if type(wrapper) is FunctionType:
        for cell in wrapper.__closure__ or ():
            # A cell may be empty.
            with suppress(ValueError):
                yield cell.cell_contents
    elif type(wrapper) is property:
        yield wrapper.fget
    elif not is_class(wrapper) and (callable(wrapper) or hasattr(type(wrapper), "__get__")):
        yield from list(own_attributes(wrapper).values())


def is_class(value: Any) -> bool:
    """Return what `inspect.isclass` would, without waking a lazy proxy by asking for its `__class__`."""
    return issubclass(type(value), type)


def _hidden_in(function: FunctionType) -> FunctionType | None:
    """Return the function that this one seems to wrap without `functools.wraps`."""
    is_wrapper = function.__code__.co_flags & inspect.CO_VARKEYWORDS
    return next(functions_within(function), None) if is_wrapper else None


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


def is_context_manager(target: Any) -> bool:
    """Return whether the callable is under `@contextmanager` or `@asynccontextmanager`."""
    makers = (layer.__code__.co_qualname.partition(".")[0] for layer in layers(target) if type(layer) is FunctionType)
    return not {"contextmanager", "asynccontextmanager"}.isdisjoint(makers)


def is_async(target: Any) -> bool:
    """Return whether calling the callable only makes a coroutine or an async generator, and so cannot block."""
    while isinstance(target, partial):
        target = target.func
    return any(
        inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)
        for function in (target, type(target).__call__)
    )
