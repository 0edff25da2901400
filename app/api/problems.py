"""Every error leaves as RFC 9457 problem+json."""

from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from app.domain.errors import DatabaseUnavailable, Invalid, Problem, Unauthorized
from app.domain.jsontext import Json, dump

MEDIA_TYPE = "application/problem+json"

_FAULTS_SHOWN = 20
_HEADERS = {Unauthorized.status: {"WWW-Authenticate": "Bearer"}, DatabaseUnavailable.status: {"Retry-After": "1"}}
_ROUTING = {
    404: ("not_found", "There is no such route. /docs lists them."),
    405: ("method_not_allowed", "This route does not take that method."),
}


def respond(problem: Problem) -> Response:
    return _response(problem.status, problem.code, problem.detail, problem.extra, _HEADERS.get(problem.status))


def documented(*problems: type[Problem]) -> dict[int | str, dict[str, Any]]:
    """For a route's `responses`."""
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return {problem.status: {"description": problem.__doc__, "content": content} for problem in problems}


def handle_errors(app: FastAPI) -> None:
    @app.exception_handler(Problem)
    async def problem(_: Request, error: Problem) -> Response:
        return respond(error)

    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> Response:
        return respond(Invalid(*map(_fault, error.errors()[:_FAULTS_SHOWN])))

    @app.exception_handler(HTTPException)
    async def routing(_: Request, error: HTTPException) -> Response:
        code, detail = _ROUTING.get(error.status_code, ("bad_request", error.detail))
        return _response(error.status_code, code, detail, {}, dict(error.headers or {}))

    @app.exception_handler(Exception)
    async def unexpected(_: Request, error: Exception) -> Response:
        return respond(Problem("internal", "The service failed. Its log has the cause."))


def _fault(fault: Json) -> tuple[str, str]:
    place, *path = fault["loc"]
    # In a list of tagged shapes the tag follows the position. It is not a field that the user wrote.
    tags = {
        n + 1
        for n, step in enumerate(path)
        if isinstance(step, int) and path[n - 1] in ("tools", "input", "content", "parts")
    }
    steps = [str(step)[:80] for n, step in enumerate(path) if n not in tags and step not in ("<name>", "<spec>")]
    message = {
        "extra_forbidden": "unknown field",
        "missing": "this field is required",
        "model_attributes_type": "give a JSON object",
    }.get(fault["type"], fault["msg"].removeprefix("Value error, "))
    return ".".join(steps) or place, message[:500]


def _response(status: int, code: str, detail: str, extra: Json, headers: dict[str, str] | None) -> Response:
    body = {"type": "about:blank", "title": HTTPStatus(status).phrase, "status": status, "code": code, "detail": detail}
    return Response(dump(body | extra), status, headers, MEDIA_TYPE)
