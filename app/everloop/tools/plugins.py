"""Loads plugins, and builds the tools, hooks and providers that they declare."""

import inspect
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from os import PathLike, fspath
from types import ModuleType
from typing import Any, get_args

from everloop.config import validate_profile
from everloop.domain.errors import SetupError
from everloop.domain.hook import PointName
from everloop.domain.jsontext import Json
from everloop.tools.callables import Place, is_generator, name_of, place_of
from everloop.tools.parameters import Parameters, Unusable, bare_type
from everloop.tools.plugin_calls import call_plugin
from everloop.tools.plugin_declarations import declarations_in, declarations_of, refuse_methods_without_object
from everloop.tools.plugin_errors import PluginError
from everloop.tools.plugin_imports import import_plugin
from everloop.tools.plugin_types import Declaration, MemoryProvider, ProviderContext
from everloop.tools.python import python_tool
from everloop.tools.shared import SharedThings
from everloop.tools.tool import Tool
from everloop.workspace.sandboxes.backend import Backend


@dataclass(frozen=True, slots=True)
class PluginMemory:
    """A memory provider, with the name by which an agent's spec chooses it."""

    name: str
    provider: MemoryProvider


@dataclass(frozen=True, slots=True)
class PluginHook:
    """A function declared with `@hook`, and the point at which it runs."""

    name: str
    point: PointName
    function: Callable[[Any], Awaitable[Any]]
    """Takes an event, and calls the plugin's function with it and with the shared things that it asks for."""


@dataclass(frozen=True, slots=True)
class PluginSink:
    """A function declared with `@sink`, which receives batches of stored events."""

    name: str
    function: Callable[[list[Json]], Any]


@dataclass(frozen=True, slots=True)
class PluginProvider:
    """An async generator declared with `@provider`, which answers model requests."""

    name: str
    function: Callable[[Json, ProviderContext | None], AsyncGenerator[Any, None]]
    profile: Json
    """What the provider's models accept, in the form of a `profile` in `everloop.toml`."""


@dataclass(frozen=True, slots=True)
class Plugins:
    """Everything that the loaded plugins declare, by name."""

    tools: dict[str, Tool] = field(default_factory=dict)
    memories: dict[str, PluginMemory] = field(default_factory=dict)
    hooks: dict[str, PluginHook] = field(default_factory=dict)
    sinks: dict[str, PluginSink] = field(default_factory=dict)
    providers: dict[str, PluginProvider] = field(default_factory=dict)
    sandboxes: dict[str, Backend] = field(default_factory=dict)
    agents: dict[str, Any] = field(default_factory=dict)
    """Each is an `Agent`."""
    shared: SharedThings = field(default_factory=SharedThings)

    def add(self, declaration: Declaration) -> None:
        """Build the object that a declaration describes, and register it under its name."""
        name, target, options = declaration.name, declaration.target, declaration.options
        match declaration.kind:
            case "tool":
                self.tools[name] = python_tool(target, name, self.shared, **options)
            case "memory_provider":
                self.memories[name] = PluginMemory(name, target())
            case "hook":
                self.hooks[name] = _hook(target, name, self.shared)
            case "sink":
                self.sinks[name] = _sink(target, name)
            case "provider":
                takes_context = len(inspect.signature(target).parameters) > 1
                function = target if takes_context else lambda request, _: target(request)
                self.providers[name] = PluginProvider(name, function, validate_profile(options["profile"]))
            case "sandbox_backend":
                self.sandboxes[name] = Backend(name, asynccontextmanager(target), options["honours"])
            case "agent":
                self.agents[name] = target


def load_plugins(entries: Iterable[Any]) -> Plugins:
    """Load each entry: a module, its name, the path of its `.py` file, an `Agent` or a decorated callable.

    Raises `PluginError` if a plugin cannot be loaded, or if two declarations of one kind have the same name.
    """
    contents = [_contents(entry) for entry in entries]
    found = _without_repeats(each for _, declarations in contents for each in declarations)
    refuse_methods_without_object((value for values, _ in contents for value in values), found)
    plugins = Plugins()
    plugins.shared.add(each.target for each in found if each.kind == "lifespan")
    for declaration in found:
        with _blaming(declaration):
            plugins.add(declaration)
    plugins.shared.refuse_overlooked()
    return plugins


def _without_repeats(declarations: Iterable[Declaration]) -> list[Declaration]:
    found: dict[tuple[str, Any], Declaration] = {}
    for declaration in declarations:
        # Lifespans are known by their types, so two of them may have one name.
        key = declaration.kind, declaration.target if declaration.kind == "lifespan" else declaration.name
        # One plugin may import another's function, and that is not a second declaration.
        if (first := found.setdefault(key, declaration)).target != declaration.target:
            message = f"This {declaration.kind} uses the name {declaration.name} a second time."
            advice = f"The first is in {_place(first) or 'a library'}."
            if declaration.kind == "tool":
                advice += ' Rename one, as in tool(name="other")(function), and repeat any options that it has.'
            raise PluginError(message, _place(declaration), advice)
    return list(found.values())


def _contents(entry: Any) -> tuple[list[Any], list[Declaration]]:
    """Return the values at the top level of a plugin, and what they declare."""
    is_name = isinstance(entry, str | PathLike)
    label = fspath(entry) if is_name else name_of(entry)
    try:
        value = import_plugin(label) if is_name else entry
        if isinstance(value, ModuleType):
            return list(vars(value).values()), list(declarations_in(vars(value)))
        if not (declarations := list(declarations_of(value))):
            raise PluginError(f"{label} is not a module or an Agent, and has no decorator such as @tool.")
        return [value], declarations
    except SetupError:
        raise
    except (Exception, SystemExit) as error:
        raise PluginError.caused_by(error, f"The plugin {label} could not be loaded") from error


@contextmanager
def _blaming(declaration: Declaration) -> Iterator[None]:
    summary = f"The {declaration.kind.replace('_', ' ')} {declaration.name} cannot be used"
    try:
        yield
    except PluginError:
        raise
    except (Unusable, SetupError) as fault:
        raise PluginError(f"{summary}: {str(fault).rstrip('.')}.", _place(declaration)) from None
    except (Exception, SystemExit) as error:
        raise PluginError.caused_by(error, summary, _place(declaration)) from error


def _place(declaration: Declaration) -> Place | None:
    target = declaration.target
    return Place(str(target.file), target.line) if declaration.kind == "agent" else place_of(target)


def _hook(function: Callable[..., Any], name: str, shared: SharedThings) -> PluginHook:
    _refuse_generator(function)
    parameters = Parameters(function)
    events = [each for each in parameters.open if _point_of(each)]
    if len(events) != 1:
        raise Unusable("a hook takes one event, typed as in `event: ModelBefore`")
    needs = shared.require(parameters, (each for each in parameters.open if each not in events))

    async def call(event: Any) -> Any:
        values = {name: shared.get(kind) for name, kind in needs.items()}
        return await call_plugin(parameters.bind(values | {events[0].name: event}))

    return PluginHook(name, _point_of(events[0]), call)


def _point_of(parameter: inspect.Parameter) -> Any:
    point = getattr(bare_type(parameter.annotation), "point", None)
    return point if point in get_args(PointName) else None


def _sink(function: Callable[..., Any], name: str) -> PluginSink:
    _refuse_generator(function)
    try:
        inspect.signature(function).bind([])
    except TypeError:
        raise Unusable("a sink takes one argument, a list of events") from None
    return PluginSink(name, function)


def _refuse_generator(function: Callable[..., Any]) -> None:
    if is_generator(function):
        raise Unusable("it yields, so calling it would run none of its code. Only tools and lifespans may yield")
