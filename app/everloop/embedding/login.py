"""Runs the host's login, which is a FastAPI dependency, just as one of the host's own routes would."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, FastAPI, Request
from fastapi.routing import APIRoute
from starlette.types import Message, Scope

from everloop.embedding.identity import Identity

_FOUND = "everloop.identity"


@dataclass(frozen=True, slots=True)
class Verdict:
    """What the login made of a request."""

    identity: Identity | None
    is_refusal: bool
    """Whether the login raised an exception, which the host has turned into `response`."""
    response: list[Message]

    @property
    def cookies(self) -> list[tuple[bytes, bytes]]:
        """The cookies that the login set, as it may to extend a session."""
        return [header for header in self.response[0]["headers"] if header[0] == b"set-cookie"]


class Login:
    """A route of the host that is never listed. It has the host's overrides and its exception handlers."""

    def __init__(self, host: FastAPI, path: str, caller: Callable[..., Any], dependencies: Sequence[Any] = ()) -> None:
        async def identify(request: Request, identity: Annotated[Any, Depends(caller)]) -> None:
            if not isinstance(identity, Identity | None):
                raise TypeError(f"mount's `caller` returns a User, an Operator or None, not {type(identity).__name__}")
            request.scope[_FOUND] = identity

        self._route = APIRoute(
            path or "/", identify, status_code=204, dependencies=dependencies, dependency_overrides_provider=host
        )

    async def check(self, scope: Scope) -> Verdict:
        """Run the login. Its dependencies have closed when this returns, so that a stream holds none of them open."""
        scope, response = dict(scope), list[Message]()

        async def receive_no_body() -> Message:
            return {"type": "http.request"}

        async def keep(message: Message) -> None:
            response.append(message)

        await self._route.app(scope, receive_no_body, keep)
        is_refusal = _FOUND not in scope or response[0]["status"] >= 300
        return Verdict(None if is_refusal else scope[_FOUND], is_refusal, response)
