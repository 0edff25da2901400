"""The one shape that every kind of tool takes."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property

from app.domain.agent import Approval, OnCrash
from app.domain.call import PendingKind, Result
from app.domain.jsontext import Json
from app.domain.prompt import ToolOffer
from app.domain.session import Session
from app.tools.arguments import ArgumentCheck


@dataclass(frozen=True, slots=True)
class Invocation:
    session: Session
    send_index: int
    call_id: str
    """The same on every attempt of a call."""
    arguments: Json
    approved_by: str | None


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: Json
    run: Callable[[Invocation], Awaitable[Result]] | None = None
    waits_as: PendingKind | None = None
    """In place of `run`, for a tool whose result comes from a person or a client."""
    read_only: bool = False
    approval: Approval | None = None
    on_crash: OnCrash | None = None
    timeout_seconds: float = 300
    group: str | None = None
    """The built-in set that it belongs to."""

    @property
    def crash_policy(self) -> OnCrash:
        return self.on_crash or ("retry" if self.read_only else "report")

    @cached_property
    def offer(self) -> ToolOffer:
        return ToolOffer(self.name, self.description, self.parameters)

    @cached_property
    def check(self) -> ArgumentCheck:
        return ArgumentCheck(self.parameters)
