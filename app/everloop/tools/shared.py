"""The things that `@lifespan` functions open once for a process, and that tools and hooks get by their types."""

import asyncio
import inspect
import sys
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    AsyncExitStack,
    asynccontextmanager,
    contextmanager,
)
from dataclasses import dataclass, field
from types import FunctionType, NoneType
from typing import Any, TypeVar, cast, get_args, get_origin

from everloop.domain.log import log
from everloop.tools.callables import is_generator, layers, name_of, own_attributes, place_of
from everloop.tools.parameters import Parameters, Unusable, bare_type
from everloop.tools.plugin_calls import in_thread
from everloop.tools.plugin_errors import PluginError
from everloop.tools.plugin_types import attached_to

T = TypeVar("T")

CLOSE_SECONDS = 10
# A lifespan that provided a type from one of these would take every such argument away from the model.
_MODULES_OF_PLAIN_TYPES = ("builtins", "collections.abc", "datetime", "decimal", "pathlib", "types", "typing", "uuid")


@dataclass(eq=False)
class _Lifespan:
    function: Callable[..., Any]
    parameters: Parameters
    provides: Any
    """The type of what it yields, or None if it only starts and stops something."""
    needs: dict[str, Any] = field(default_factory=dict)
    """The type that each of its parameters gets."""

    @classmethod
    def of(cls, function: Callable[..., Any]) -> "_Lifespan":
        try:
            if not is_generator(function):
                raise Unusable("it never yields. Open the thing, `yield` it, and then close it")
            parameters = Parameters(function)
            return cls(function, parameters, _yielded_type(parameters.return_type()))
        except Unusable as fault:
            raise _refusal(function, str(fault)) from None


class SharedThings:
    """The lifespans of the loaded plugins and, while a process runs, what they have opened."""

    def __init__(self) -> None:
        self._lifespans: list[_Lifespan] = []
        self._from_model: dict[type, str] = {}
        self._opened: dict[Any, Any] = {}
        self._replacements: dict[Any, Any] = {}

    def add(self, functions: Iterable[Callable[..., Any]]) -> None:
        """Add lifespans, which may need each other. Raise `PluginError` for one that could not be opened."""
        added = [self._register(_Lifespan.of(function)) for function in functions]
        for lifespan in added:
            try:
                lifespan.needs = self.require(lifespan.parameters, lifespan.parameters.open)
            except Unusable as fault:
                raise _refusal(lifespan.function, str(fault)) from None
        self._in_order()

    def type_for(self, annotation: Any, parameters: Parameters) -> Any:
        """Return the shared type that a parameter asks for, or None if no lifespan provides it.

        A lifespan that no plugin names is still found, if it is in the module of the function or of the type.
        """
        if _is_plain(wanted := bare_type(annotation)):
            return None
        if not self._providers_of(wanted):
            home = own_attributes(sys.modules.get(getattr(wanted, "__module__", "")))
            nearby = {id(value): value for value in (*parameters.globals.values(), *home.values())}.values()
            self.add([each for each in filter(_is_lifespan, nearby) if _fits(_Lifespan.of(each).provides, wanted)])
        if len(providers := self._providers_of(wanted)) > 1:
            raise Unusable(f"several lifespans provide a {type_name(wanted)}. Give the type with its parameters")
        return providers[0].provides if providers else None

    def require(self, parameters: Parameters, wanted: Iterable[inspect.Parameter]) -> dict[str, Any]:
        """Return the shared type for each of these parameters. One that none fits must have a default."""
        found = {}
        for each in wanted:
            if kind := self.type_for(each.annotation, parameters):
                found[each.name] = kind
            elif each.default is each.empty:
                raise Unusable(f"nothing can be given for its parameter {each.name}: {self.lack_of(each.annotation)}")
        return found

    def lack_of(self, annotation: Any) -> str:
        """Say that no lifespan provides this type, and which types they do provide."""
        provided = ", ".join(type_name(each.provides) for each in self._lifespans if each.provides)
        others = f"They provide: {provided}" if provided else "Declare one in a plugin, with the type that it yields"
        return f"no @lifespan provides {type_name(bare_type(annotation))}. {others}"

    def leave_to_model(self, kinds: Iterable[type], tool_name: str) -> None:
        """Record the classes in a tool's arguments. The model could forge a shared thing of such a class."""
        self._from_model |= dict.fromkeys(kinds, tool_name)
        for lifespan in self._lifespans:
            self._refuse_if_from_model(lifespan)

    def refuse_overlooked(self) -> None:
        """Raise if the model would write a class whose lifespan has been imported, but not where it is looked for."""
        modules = list(sys.modules.values()) if self._from_model else []
        values = (value for module in modules for value in list(own_attributes(module).values()))
        for function in (value for value in values if type(value) is FunctionType and _is_lifespan(value)):
            try:
                self._refuse_if_from_model(_Lifespan.of(function))
            except Unusable as fault:
                raise _refusal(function, str(fault)) from None
            except PluginError:
                # A mistake in a lifespan that nothing uses is no reason to stop the start.
                continue

    def get(self, kind: type[T]) -> T:
        """Return the shared thing of this type."""
        key = self._key(kind)
        try:
            return cast(T, self._replacements[key] if key in self._replacements else self._opened[key])
        except KeyError:
            raise LookupError(f"The shared {type_name(kind)} is not open.") from None

    @contextmanager
    def replaced(self, kind: Any, value: Any) -> Iterator[None]:
        """Give out `value` as the thing of this type. If the process starts meanwhile, its lifespan does not run."""
        key, before = self._key(kind), self._replacements
        self._replacements = before | {key: value}
        try:
            yield
        finally:
            others = {other: each for other, each in self._replacements.items() if other != key}
            self._replacements = others | ({key: before[key]} if key in before else {})

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        """Open every lifespan after those that it needs, and close them in reverse order when the block ends."""
        async with AsyncExitStack() as stack:
            for lifespan in self._in_order():
                if lifespan.provides not in self._replacements:
                    await self._open(lifespan, stack)
            yield

    async def _open(self, lifespan: _Lifespan, stack: AsyncExitStack) -> None:
        function, kind = lifespan.function, lifespan.provides
        call = lifespan.parameters.bind({name: self.get(needed) for name, needed in lifespan.needs.items()})
        try:
            is_async = any(map(inspect.isasyncgenfunction, layers(function)))
            value, close = await (_enter_async(call) if is_async else _enter_in_thread(call))
        except (Exception, SystemExit) as error:
            summary = f"The lifespan {name_of(function)} could not be started"
            raise PluginError.caused_by(error, summary, place_of(function)) from error
        stack.push_async_callback(_close, name_of(function), close)
        if kind:
            self._opened[kind] = value
            stack.callback(self._opened.pop, kind, None)
        elif value is not None:
            example = f"{'Async' * is_async}Iterator[{type(value).__name__}]"
            raise _refusal(function, f"tools get what it yields by its type. Annotate it, as in `-> {example}`")

    def _register(self, lifespan: _Lifespan) -> _Lifespan:
        if lifespan.provides and (first := next((e for e in self._lifespans if e.provides == lifespan.provides), None)):
            other = f"{name_of(first.function)} ({place_of(first.function)})"
            advice = "Keep one, or tell them apart with typing.NewType"
            raise _refusal(lifespan.function, f"{other} provides {type_name(first.provides)} too. {advice}")
        self._refuse_if_from_model(lifespan)
        self._lifespans.append(lifespan)
        return lifespan

    def _refuse_if_from_model(self, lifespan: _Lifespan) -> None:
        shared = get_origin(lifespan.provides) or lifespan.provides
        for kind, tool_name in self._from_model.items():
            is_base = kind in getattr(shared, "__mro__", ()) and not _is_plain(kind)
            if is_base or shared in kind.__mro__:
                raise Unusable(
                    f"the arguments of {tool_name} contain {kind.__name__}, which the model would then supply. "
                    f"Take what {name_of(lifespan.function)} yields in a parameter of its own, "
                    f"typed {type_name(shared)}, and import that lifespan in a plugin"
                )

    def _providers_of(self, wanted: Any) -> list[_Lifespan]:
        exact = [each for each in self._lifespans if each.provides == wanted]
        return exact or [each for each in self._lifespans if _fits(each.provides, wanted)]

    def _key(self, kind: Any) -> Any:
        if not (providers := self._providers_of(kind)):
            raise LookupError(self.lack_of(kind))
        return providers[0].provides

    def _in_order(self) -> list[_Lifespan]:
        """Return the lifespans in the order of their declaration, except that each follows those that it needs."""
        ordered: list[_Lifespan] = []

        def visit(lifespan: _Lifespan, path: list[_Lifespan]) -> None:
            if lifespan in path:
                circle = " needs ".join(name_of(each.function) for each in (*path[path.index(lifespan) :], lifespan))
                raise _refusal(lifespan.function, circle)
            if lifespan not in ordered:
                for kind in lifespan.needs.values():
                    visit(self._providers_of(kind)[0], [*path, lifespan])
                ordered.append(lifespan)

        for lifespan in self._lifespans:
            visit(lifespan, [])
        return ordered


def type_name(kind: Any) -> str:
    return getattr(kind, "__name__", None) or str(kind)


def _is_lifespan(value: Any) -> bool:
    return bool((found := attached_to(value)) and found.kind == "lifespan")


def _refusal(function: Callable[..., Any], reason: str) -> PluginError:
    return PluginError(f"The lifespan {name_of(function)} cannot be used: {reason}.", place_of(function))


def _is_plain(kind: Any) -> bool:
    return getattr(get_origin(kind) or kind, "__module__", "builtins").split("._")[0] in _MODULES_OF_PLAIN_TYPES


def _fits(provided: Any, wanted: Any) -> bool:
    """Return whether the types are the same. One may leave out its parameters, as `Pool` does of `Pool[Row]`."""
    return provided is not None and (provided in (wanted, get_origin(wanted)) or get_origin(provided) == wanted)


def _yielded_type(returned: Any) -> Any:
    wrappers = ("collections.abc", "contextlib")
    if getattr(get_origin(returned), "__module__", None) in wrappers:
        returned = next(iter(get_args(returned)), None)
    if (kind := bare_type(returned)) in (None, NoneType, Any):
        return None
    if _is_plain(kind):
        raise Unusable(
            f"it provides {type_name(kind)}, which is also a type of the model's arguments. "
            "Yield an object of a class of your own, or name the type with typing.NewType"
        )
    return kind


_Close = Callable[[], Awaitable[object]]


async def _enter_async(call: Callable[[], Any]) -> tuple[Any, _Close]:
    made = call()
    manager = made if isinstance(made, AbstractAsyncContextManager) else asynccontextmanager(lambda: made)()
    return await manager.__aenter__(), lambda: manager.__aexit__(None, None, None)


async def _enter_in_thread(call: Callable[[], Any]) -> tuple[Any, _Close]:
    """Run a plain generator in one thread from start to end. Some things must be closed where they were opened."""
    opened: Future[Any] = Future()
    may_close = threading.Event()

    def live() -> None:
        made = call()
        with made if isinstance(made, AbstractContextManager) else contextmanager(lambda: made)() as value:
            opened.set_result(value)
            may_close.wait()

    async def close() -> None:
        may_close.set()
        await ended

    ended = in_thread(live)
    try:
        await asyncio.wait([asyncio.wrap_future(opened), ended], return_when=asyncio.FIRST_COMPLETED)
    except asyncio.CancelledError:
        may_close.set()
        raise
    return (opened if opened.done() else ended).result(), close


async def _close(name: str, close: _Close) -> None:
    """Close one thing. Its generator is never told of an error, so the code after a bare `yield` always runs."""
    try:
        async with asyncio.timeout(CLOSE_SECONDS):
            await close()
    except (Exception, SystemExit) as error:
        log.warning("a lifespan failed to close", lifespan=name, exc_info=error)
