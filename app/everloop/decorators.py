"""The decorators with which a plugin declares its tools, hooks, lifespans, sinks, providers and sandboxes.

Each decorator attaches a `Declaration` to its target and returns the target, which can still be called as usual.
The service builds its own objects from the declarations when it loads the plugin, in `tools/plugins.py`.
"""

import inspect
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterable
from typing import Any, TypeVar, cast, get_args, overload

from everloop.declared.options import Approval
from everloop.hooks.events import Action
from everloop.tools.callables import layers, name_of
from everloop.tools.plugin_types import Declaration, MemoryProvider, OnCrash, checked_name
from everloop.workspace.sandboxes.backend import Part, SandboxProcess, SandboxSpec

H = TypeVar("H", bound=Callable[..., Action | Awaitable[Action | None] | None])
F = TypeVar("F", bound=Callable[..., Any])
S = TypeVar("S", bound=Callable[..., object])
P = TypeVar("P", bound=Callable[..., AsyncGenerator[Any, None]])
B = TypeVar("B", bound=Callable[[SandboxSpec], AsyncIterator[SandboxProcess]])
M = TypeVar("M", bound=type[MemoryProvider])


@overload
def tool(function: F, /) -> F: ...


@overload
def tool(
    *,
    name: str | None = None,
    read_only: bool = False,
    approval: bool | Approval = False,
    background: bool = False,
    public: bool | None = None,
    on_crash: OnCrash | None = None,
    timeout_seconds: float = 300,
    project: Callable[[Any, str], str] | None = None,
) -> Callable[[F], F]: ...


def tool(
    function: F | None = None,
    /,
    *,
    name: str | None = None,
    read_only: bool = False,
    approval: bool | Approval = False,
    background: bool = False,
    public: bool | None = None,
    on_crash: OnCrash | None = None,
    timeout_seconds: float = 300,
    project: Callable[[Any, str], str] | None = None,
) -> F | Callable[[F], F]:
    """Declare a callable as a tool. An agent lists it, or `{"type": "python", "name": ...}`, in its `tools`.

    The function's docstring becomes the tool's description, and its annotations become the schema of the arguments.
    It may return text, anything that can be written as JSON, an `Image`, or a list of text and images. If it raises
    an exception, the model gets an error result, whose text end users see only for a `PublicError`. A plain `def`
    runs in a thread. What a generator yields is progress, and its result is its return value, or else its last yield.

    Args:
        name: The name that the model calls. The default is the function's name.
        read_only: The tool changes nothing, so its calls may run in parallel and may be repeated after a crash.
        approval: Each call waits until a person approves it. A dict gives its settings, as in `{"by": "user"}`.
        background: A call returns a task id at once, and its result wakes the session later.
        public: End users see the calls and their results. By default the agent's `public_tools` decides.
        on_crash: What happens to a call that was running when its process died.
        timeout_seconds: How long a call may run before the model gets an error result.
        project: A function that takes an old call's arguments and result, and returns a short text that replaces
            the result in later prompts.
    """
    if on_crash not in (None, *get_args(OnCrash)):
        raise ValueError(f"on_crash is one of {', '.join(get_args(OnCrash))}, not {on_crash!r}")
    if not (isinstance(timeout_seconds, int | float) and timeout_seconds > 0):
        raise ValueError(f"timeout_seconds is a number above 0, not {timeout_seconds!r}")
    flags = {"read_only": read_only, "background": background, "public": public}
    for option, value in flags.items():
        if value not in (True, False, None):
            raise ValueError(f"{option} is True or False, not {value!r}")
    if not (isinstance(approval, dict) or approval in (True, False, None)):
        raise ValueError(f"approval is True, False or a dict of settings, not {approval!r}")
    options = dict(flags, approval=approval, on_crash=on_crash, timeout_seconds=timeout_seconds, project=project)

    def declare(target: F) -> F:
        return cast(F, Declaration("tool", checked_name(name or name_of(target), "tool"), target, options).attach())

    if isinstance(function, str):
        raise ValueError(f"Give a tool's name by keyword, as in @tool(name={function!r})")
    return declare if function is None else declare(function)


def hook(function: H, /) -> H:
    """Declare a callable as a hook. An agent lists it, or `{"name": ...}`, in its `hooks`.

    The function takes one event, whose annotated type (such as `ToolBefore`) says at which point it runs, and anything
    that a `@lifespan` provides. It may change the event in place, and may return `Stop`, `Skip` or `Respond`. A plain
    `def` runs in a thread.
    """
    return cast(H, Declaration("hook", checked_name(name_of(function), "hook"), function).attach())


def lifespan(function: F, /) -> F:
    """Declare a generator that opens a shared thing when a process starts, yields it, and closes it when that stops.

        @lifespan
        async def shop() -> AsyncIterator[Shop]:
            async with Shop.connect() as opened:
                yield opened

    A tool, a hook or another lifespan gets the thing by having a parameter of its type, which the model never sees.
    """
    return cast(F, Declaration("lifespan", name_of(function), function).attach())


def sink(function: S, /) -> S:
    """Declare a function that receives every event that this process stores, in batches and with secrets masked.

    The function runs in a thread of its own, and an `async def` runs on that thread's event loop. If it raises an
    exception, that batch is dropped.
    """
    return cast(S, Declaration("sink", name_of(function), function).attach())


def memory_provider(name: str) -> Callable[[M], M]:
    """Declare a class as a `MemoryProvider`. An agent uses it by setting `"memory_provider": name`.

    The service creates one instance of the class, with no arguments, when it loads the plugin.
    """

    def declare(target: M) -> M:
        return cast(M, Declaration("memory_provider", name, target).attach())

    return declare


def provider(name: str, *, profile: str | dict[str, Any] | None = None) -> Callable[[P], P]:
    """Declare an async generator as the provider of every model whose name starts with `name/`.

    The generator takes the body of a Chat Completions request, and yields text or that API's chunks. An exception
    with a `status_code` attribute is treated as an HTTP error with that status. `profile` takes the same values as
    in `everloop.toml`, and can choose another wire format. A second parameter, if there is one, gets a
    `ProviderContext`.
    """
    checked_name(name, "provider")

    def declare(function: P) -> P:
        if not any(map(inspect.isasyncgenfunction, layers(function))):
            raise ValueError(f"{name}: a provider is an `async def` that takes a request and yields its reply")
        return cast(P, Declaration("provider", name, function, {"profile": profile or {}}).attach())

    return declare


def sandbox_backend(name: str, *, honours: Iterable[Part]) -> Callable[[B], B]:
    """Declare an async generator as the sandbox that `EVERLOOP_WORKSPACE_SANDBOX=name` chooses.

    The generator takes a `SandboxSpec`, starts its command with pipes for stdin and stdout, and yields the process.
    When it is resumed, it stops the process and everything that it started. `honours` lists the parts of a
    description that it carries out, and a description with any other part is refused. It may also raise
    `SandboxRefused`.
    """
    if checked_name(name, "sandbox") != name.lower() or name in ("bubblewrap", "off"):
        raise ValueError(f"{name!r} cannot name a sandbox: use lower case, and neither bubblewrap nor off")
    parts = frozenset(honours)
    if not parts <= set(get_args(Part)):
        raise ValueError(f"honours is a list of some of {', '.join(get_args(Part))}, not {honours!r}")

    def declare(function: B) -> B:
        if not any(map(inspect.isasyncgenfunction, layers(function))):
            raise ValueError(f"{name}: a sandbox is an `async def` that takes a SandboxSpec and yields a process")
        return cast(B, Declaration("sandbox_backend", name, function, {"honours": parts}).attach())

    return declare
