"""The keywords with which a caller of `send` or `stream` offers to answer pending calls."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any, TypedDict

from everloop_client.types import Answer, Pending, ResumeFields, SendFields

Decision = bool | Answer | None


class Handlers(TypedDict, total=False):
    client_tools: Mapping[str, Callable[..., Any]] | Iterable[Callable[..., Any]] | None
    """The functions that run the agent's client tools. Each gets a call's arguments as keywords."""
    on_approval: Callable[[Pending], Decision | Awaitable[Decision]] | None
    """Returns True, False, what `approve` or `deny` makes, or None to leave the call waiting."""
    on_question: Callable[[Pending], Any] | None
    """Returns the answer to the model's question, what `deny` makes, or None to leave it waiting."""


class SendOptions(SendFields, Handlers):
    """The keywords of a send."""


class ResumeOptions(ResumeFields, Handlers):
    """The keywords of a resume."""


def split(options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Separate the handlers that were given from the fields of the request."""
    names = Handlers.__annotations__
    handlers = {name: value for name, value in options.items() if name in names and value is not None}
    return handlers, {name: value for name, value in options.items() if name not in names}
