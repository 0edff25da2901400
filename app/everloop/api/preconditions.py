"""The headers of conditional requests: `ETag` on a response, and `If-Match` and `If-None-Match` on a change."""

from typing import Annotated, Protocol, TypeVar

from fastapi import Depends, Header, Request, Response
from fastapi.routing import APIRoute

from everloop.domain.errors import Invalid
from everloop.domain.precondition import Precondition


class _Tagged(Protocol):
    @property
    def etag(self) -> str: ...


T = TypeVar("T", bound=_Tagged)


async def _precondition(
    if_match: Annotated[
        str | None,
        Header(alias="If-Match", description="The `etag` that you read. The change is refused if it is old."),
    ] = None,
    if_none_match: Annotated[
        str | None, Header(alias="If-None-Match", description="With `*`, the change is refused if the thing exists.")
    ] = None,
) -> Precondition:
    return Precondition(if_match, if_none_match)


PreconditionDep = Annotated[Precondition, Depends(_precondition)]


def with_etag(response: Response, found: T) -> T:
    """Put the resource's tag in the response's headers, and return the resource."""
    response.headers["ETag"] = found.etag
    return found


def unread_by(route: APIRoute) -> tuple[str, ...]:
    """Return the conditional headers that a route does not evaluate."""
    is_conditional = any(dependency.call is _precondition for dependency in route.dependant.dependencies)
    return ("If-Unmodified-Since", *(() if is_conditional else ("If-Match", "If-None-Match")))


def refuse(request: Request, headers: tuple[str, ...]) -> None:
    """Raise `Invalid` for any of these headers, since ignoring it would make a change that the caller ruled out."""
    for name in headers:
        if name in request.headers:
            raise Invalid((name, "this route cannot check that condition; leave the header out"))
