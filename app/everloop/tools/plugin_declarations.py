"""Finds what a plugin declares, and refuses a declaration that would otherwise be lost without a word."""

import inspect
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from types import MethodType
from typing import Any

from everloop.tools.callables import functions_within, globals_of, is_class, layers, name_of, place_of
from everloop.tools.plugin_errors import PluginError
from everloop.tools.plugin_types import Declaration, attached_to

_USE_WRAPS = "Remove that decorator, or apply @functools.wraps to the function that it returns"


def declarations_in(names: Mapping[str, Any]) -> Iterator[Declaration]:
    """Yield what the values of a module declare."""
    values = dict(names)
    for name, value in values.items():
        _refuse_if_hidden(name, value)
        # `logged = log(refund)` copies the declaration of `refund`, and is not a second one.
        original = values.get(name_of(found.target), value) if (found := attached_to(value)) else value
        if original is value or attached_to(original) is not found or inspect.ismethod(value):
            yield from declarations_of(value)


def declarations_of(value: Any) -> Iterator[Declaration]:
    """Yield what one value declares: itself if it is decorated, the parts of an `Agent`, or an object's methods."""
    if found := attached_to(value):
        yield replace(found, target=value)
    if hasattr(type(value), "__everloop_declarations__"):
        for listed in value.__everloop_declarations__():
            for function in functions_within(listed.target):
                if function.__globals__.get(function.__name__) is listed.target:
                    _refuse_if_hidden(function.__name__, listed.target, listed)
            if type(listed.target) is MethodType:
                _refuse_if_overridden(type(listed.target.__self__), name_of(listed.target))
            yield listed
    elif type(value).__module__ != "builtins":
        for name, found in _declared_methods(type(value)):
            yield replace(found, target=getattr(value, name))


def refuse_methods_without_object(values: Iterable[Any], declarations: Collection[Declaration]) -> None:
    """Raise if one of these values is a class with a decorated method, and no declaration uses an object of it."""
    loaded = [layer for each in declarations for layer in layers(each.target)]
    owners: list[Any] = [layer.__self__ for layer in loaded if inspect.ismethod(layer)]
    classes = list(filter(is_class, values))
    # A base class is judged by its subclasses, which may have replaced its methods.
    settled = {id(kind) for each in owners for kind in (each if is_class(each) else type(each)).__mro__}
    settled |= {id(base) for kind in classes for base in kind.__mro__[1:]}
    for kind in (kind for kind in classes if id(kind) not in settled):
        for _, found in _declared_methods(kind):
            if not any(layer is found.target for layer in loaded):
                raise _refusal(
                    found,
                    f"it is a method of {kind.__name__}, and no plugin has an instance of that class at its top level. "
                    f"Create one there, or write a function that gets a {kind.__name__} from a @lifespan",
                )


def _declared_methods(kind: type) -> Iterator[tuple[str, Declaration]]:
    members = {name: member for base in reversed(kind.__mro__) for name, member in vars(base).items()}
    for name, member in members.items():
        function = _function_of(member)
        _refuse_if_hidden(name, function)
        _refuse_if_overridden(kind, name)
        if (found := attached_to(function)) and not _is_second_name(name, found, members):
            yield name, found


def _is_second_name(name: str, found: Declaration, members: Mapping[str, Any]) -> bool:
    """Return whether an attribute of a class only refers to another method, or to a function of a module."""
    if (own_name := name_of(found.target)) == name:
        return False
    others = _function_of(members.get(own_name)), *globals_of(found.target).values()
    return any(attached_to(other) is found and type(other) is not MethodType for other in others)


def _function_of(member: Any) -> Any:
    return member.__func__ if type(member) in (staticmethod, classmethod) else member


def _refuse_if_hidden(name: str, value: Any, listed: Declaration | None = None) -> None:
    """Raise if a decorator without `functools.wraps` has taken the place of the function of this name.

    `listed` is the declaration that an `Agent` has made of the value.
    """
    outer = listed or attached_to(value)
    for function in (each for each in functions_within(value) if each.__name__ == name):
        if not attached_to(value) and (inner := attached_to(function)):
            raise _refusal(inner, f"a decorator above @{inner.kind} hides it. {_USE_WRAPS}")
        if outer and outer.name == name_of(outer.target) != name:
            reason = f"its decorator replaces it with {outer.name}. {_USE_WRAPS}"
            raise _refusal(replace(outer, name=name, target=function), reason)


def _refuse_if_overridden(kind: type, name: str) -> None:
    """Raise if a plain method has replaced a decorated one, since options such as `approval` are not inherited."""
    newest, *older = [_function_of(vars(base)[name]) for base in kind.__mro__ if name in vars(base)] or [None]
    if callable(newest) and not attached_to(newest) and (found := next(filter(None, map(attached_to, older)), None)):
        reason = f"{kind.__name__} overrides it with a method that has no @{found.kind}. Add that, with its options"
        raise _refusal(replace(found, target=newest), reason)


def _refusal(found: Declaration, reason: str) -> PluginError:
    return PluginError(f"The {found.kind} {found.name} cannot be used: {reason}.", place_of(found.target))
