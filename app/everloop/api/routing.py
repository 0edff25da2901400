"""What the routers under /v1 have in common."""

from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from typing import Annotated, Any
from urllib.parse import unquote

from fastapi import APIRouter, Path, Request, Response, params
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from starlette.routing import Match
from starlette.types import Scope

from everloop.api import idempotency, preconditions
from everloop.api.authorization import AuthorizedRoute
from everloop.api.body import BufferedRequest, holding_room, is_large, with_json_body, with_no_body, with_raw_body
from everloop.api.problems import documented
from everloop.api.query import QueryRules
from everloop.domain import offload
from everloop.domain.errors import (
    BadRequest,
    DatabaseUnavailable,
    Forbidden,
    Invalid,
    TooLarge,
    TooManyRequests,
    Unauthorized,
)
from everloop.domain.fields import MAX_INDEX
from everloop.domain.response_size import make_room, try_to_make_room

Index = Annotated[int, Path(ge=0, le=MAX_INDEX)]
UserId = Annotated[str, Path(min_length=1, max_length=256)]


class V1Route(AuthorizedRoute):
    """A route that refuses whatever it does not declare, in a query or a body, and honours `Idempotency-Key`.

    A body is JSON. A route that reads its own bytes says so by describing a `requestBody` in its `openapi_extra`.
    """

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        """Match a path as `KeepIdsWhole` left it, and decode the parameters."""
        match, found = super().matches(scope)
        if match is not Match.NONE:
            for name in self.param_convertors:
                found["path_params"][name] = unquote(found["path_params"][name])
        return match, found

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = partial(self._handle_validated, super().get_route_handler())
        rules, with_body = QueryRules(self), self._body_reader()
        handle_keyed = None if self.methods == {"GET"} else idempotency.KeyedHandler(self, with_body, handle)
        unread_conditions = preconditions.unread_by(self)

        async def check_and_handle(request: Request) -> Response:
            rules.check(request.query_params)
            if handle_keyed:
                preconditions.refuse(request, unread_conditions)
            with holding_room(request):
                if handle_keyed and idempotency.HEADER in request.headers:
                    return await handle_keyed(request)
                request = await with_body(request)
                return await (handle(request) if handle_keyed else _read_within_budget(handle, request))

        return check_and_handle

    async def _handle_validated(self, handle: Callable[[Request], Awaitable[Response]], request: Request) -> Response:
        """Validate a large body in a thread. FastAPI would do so on the event loop, but it accepts a ready model."""
        if self.body_field and is_large(body := await request.body()):
            value, errors = await offload.in_thread(self.body_field.validate, await request.json(), loc=("body",))
            if errors:
                raise RequestValidationError(errors)
            request = BufferedRequest(request, body, value)
        return await handle(request)

    def _body_reader(self) -> Callable[[Request], Awaitable[Request]]:
        if self.body_field:
            return with_json_body
        return with_raw_body if "requestBody" in (self.openapi_extra or {}) else with_no_body


async def _read_within_budget(handle: Callable[[Request], Awaitable[Response]], request: Request) -> Response:
    """Answer a GET. If the budget has no room for the response, let go of it, wait for room, and read it again."""
    response = await handle(request)
    if try_to_make_room(size := len(getattr(response, "body", b""))):
        return response
    del response
    await make_room(size)
    return await handle(request)


def v1_router(tag: str, *dependencies: params.Depends) -> APIRouter:
    """Make a router whose routes are closed to end users unless they say otherwise with `allow`."""
    errors = documented(BadRequest, Unauthorized, Forbidden, TooLarge, Invalid, TooManyRequests, DatabaseUnavailable)
    return APIRouter(
        prefix="/v1",
        tags=[tag],
        route_class=V1Route,
        dependencies=dependencies,
        responses=errors,
        generate_unique_id_function=operation_id,
    )


def operation_id(route: APIRoute) -> str:
    """Name an OpenAPI operation after its function, so that generated clients get readable methods."""
    return route.name
