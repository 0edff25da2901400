"""Every body is JSON, whatever its Content-Type says, so that a bare `curl -d` works."""

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import Request, Response
from fastapi.routing import APIRoute
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect

from app.domain import jsontext
from app.domain.errors import BadRequest, Invalid, TooLarge

MAX_BODY_BYTES = 20 * 2**20


class ParsedRequest(Request):
    def __init__(self, request: Request, body: bytes, value: Any) -> None:
        MutableHeaders(scope=request.scope)["content-type"] = "application/json"
        super().__init__(request.scope, request.receive)
        self._read, self._value = body, value

    async def body(self) -> bytes:
        return self._read

    async def json(self) -> Any:
        return self._value


class JsonRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def parse_first(request: Request) -> Response:
            body = await _read(request)
            # An empty file given to `curl -d @` must not replace an agent with a blank one.
            if not body and request.method == "PUT":
                raise Invalid(("body", "the body is empty; to store nothing on purpose, send {}"))
            body = body or b"{}"
            return await handle(ParsedRequest(request, body, _parse(body)))

        return parse_first


async def _read(request: Request) -> bytes:
    body = bytearray()
    _check_size(int(request.headers.get("content-length", 0)))
    try:
        async for chunk in request.stream():
            body += chunk
            _check_size(len(body))
    except ClientDisconnect:
        raise BadRequest("invalid_json", "The connection closed before the body was whole.") from None
    return bytes(body.strip())


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise TooLarge("body_too_large", f"A body may be at most {MAX_BODY_BYTES // 2**20} MB.")


def _parse(body: bytes) -> Any:
    try:
        return jsontext.parse(body)
    except jsontext.TooDeep as error:
        raise Invalid(("body", str(error))) from None
    except ValueError as error:
        raise BadRequest("invalid_json", f"The body is not valid JSON in UTF-8: {error}.") from None
