"""The plugin API. Name a module that uses it in `EVERLOOP_PLUGINS`."""

from collections.abc import Callable
from typing import Any, TypeVar, get_args, overload

from app.domain.agent import Approval, OnCrash
from app.tools.plugins import MARK, MemoryContext, MemoryProvider, NamedMemory
from app.tools.python import ToolContext, guarded_projector, python_tool

__all__ = ["MemoryContext", "MemoryProvider", "ToolContext", "memory_provider", "tool"]

F = TypeVar("F", bound=Callable[..., Any])
M = TypeVar("M", bound=type[MemoryProvider])


@overload
def tool(function: F, /) -> F: ...


@overload
def tool(
    *,
    name: str | None = None,
    read_only: bool = False,
    approval: bool = False,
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
    approval: bool = False,
    on_crash: OnCrash | None = None,
    timeout_seconds: float = 300,
    project: Callable[[Any, str], str] | None = None,
) -> F | Callable[[F], F]:
    """Offer a function to agents as `{"type": "python", "name": ...}`.

    Its docstring is the description, and its annotations give the schema. It returns text or anything that
    can be written as JSON; an exception becomes an error result. A plain `def` runs in a thread.
    `project` makes the short form of an old call from its arguments and its result.
    """
    if on_crash not in (None, *get_args(OnCrash)):
        raise ValueError(f"on_crash is one of {', '.join(get_args(OnCrash))}, not {on_crash!r}")

    def mark(target: F) -> F:
        made = python_tool(
            target,
            name,
            read_only=read_only,
            approval=Approval() if approval else None,
            on_crash=on_crash,
            timeout_seconds=timeout_seconds,
            project=project and guarded_projector(project),
        )
        setattr(target, MARK, made)
        return target

    return mark(function) if function else mark


def memory_provider(name: str) -> Callable[[M], M]:
    """Offer a class to agents as `"memory_provider": name`. One instance is made, with no arguments."""

    def mark(target: M) -> M:
        setattr(target, MARK, NamedMemory(name, target()))
        return target

    return mark
