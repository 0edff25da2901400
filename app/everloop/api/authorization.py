"""Who may call which route. A route that declares nothing is for operators, so a new one is closed to end users."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, TypeVar, cast

from fastapi.routing import APIRoute
from starlette.types import Receive, Scope, Send

from everloop.api.stream_limits import CountsAsStream
from everloop.api.visibility import filtered_for_end_users
from everloop.domain.caller import Caller
from everloop.domain.errors import Forbidden
from everloop.domain.scopes import TokenScope
from everloop.services.open_streams import OpenStreams

F = TypeVar("F", bound=Callable[..., Any])

_DECLARATION = "__allowed__"


class Audience(Enum):
    """The least privileged caller that a route admits. Each value also admits the callers listed above it."""

    ADMIN = auto()
    OPERATORS = auto()
    """Holders of a tenant's key."""
    END_USERS = auto()
    """Holders of a token or a JWT."""
    READERS = auto()
    """End users whose token is read-only."""


@dataclass(frozen=True, slots=True)
class _Declaration:
    audience: Audience = Audience.OPERATORS
    stream: CountsAsStream = CountsAsStream.NEVER
    scope: TokenScope | None = None


def allow(
    audience: Audience, stream: CountsAsStream = CountsAsStream.NEVER, *, scope: TokenScope | None = None
) -> Callable[[F], F]:
    """Declare who may call a route, and whether it counts as a stream. Put it below the router's own decorator.

    With `scope`, the route admits only those end users who were given it.
    """

    def declare(endpoint: F) -> F:
        if audience in (Audience.END_USERS, Audience.READERS):
            endpoint = cast(F, filtered_for_end_users(endpoint))
        setattr(endpoint, _DECLARATION, _Declaration(audience, stream, scope))
        return endpoint

    return declare


class AuthorizedRoute(APIRoute):
    """A route that refuses callers who are outside its audience, or at their limit of open streams.

    These checks are not dependencies, because FastAPI reads the whole body before it runs those.
    """

    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        self._declaration: _Declaration = getattr(endpoint, _DECLARATION, _Declaration())
        if scope := self._declaration.scope:
            options["description"] = f"{inspect.getdoc(endpoint)}\n\nAn end user needs the scope `{scope}`."
            options["openapi_extra"] = (options.get("openapi_extra") or {}) | {"x-end-user-scope": scope}
        super().__init__(path, endpoint, **options)

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["method"] not in (self.methods or ()):
            return await super().handle(scope, receive, send)
        self.authorize(caller := scope["caller"])
        if not self._declaration.stream.applies_to(caller):
            return await super().handle(scope, receive, send)
        async with scope["app"].state.services[OpenStreams].counting(caller):
            await super().handle(scope, receive, send)

    def authorize(self, caller: Caller) -> None:
        """Raise `Forbidden` if the caller is outside the route's audience."""
        audience, scope = self._declaration.audience, self._declaration.scope
        if audience is Audience.ADMIN and not caller.is_admin:
            raise Forbidden("admin_only", "This route needs the admin key, EVERLOOP_API_KEY.")
        if audience is Audience.OPERATORS:
            caller.require_operator("call this route")
        if scope:
            caller.require_scope(scope)
        if audience is Audience.END_USERS and caller.user and caller.user.read_only:
            raise Forbidden("read_only_token", "This token can only read.")
