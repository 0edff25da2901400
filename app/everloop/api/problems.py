"""Turning every error into an RFC 9457 problem+json response, and describing those responses in OpenAPI."""

import math
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any, get_args

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import ConfigDict, Field
from starlette.exceptions import HTTPException

from everloop.api.paths import route_path
from everloop.api.schemas.views import PendingView, View
from everloop.domain.errors import DatabaseUnavailable, ErrorCode, Invalid, Problem, TooManyRequests, Unauthorized
from everloop.domain.jsontext import Json, dump
from everloop.domain.user_budget import BUDGET_SPENT

MEDIA_TYPE = "application/problem+json"
ErrorCodes = Mapping[int, Sequence[str]]
"""The `code` values that a problem of each HTTP status can have."""

CODES: ErrorCodes = {
    400: ("invalid_json", "invalid_cursor", "bad_request"),
    401: ("unauthorized",),
    403: (
        "forwarded_request",
        "foreign_host",
        "foreign_origin",
        "admin_only",
        "operators_only",
        "read_only_token",
        "missing_scope",
        "not_granted",
    ),
    404: (
        "not_found",
        "agent_not_found",
        "session_not_found",
        "send_not_found",
        "approval_not_found",
        "item_not_found",
    ),
    409: (
        "session_exists",
        "session_busy",
        "session_waiting",
        "nothing_to_resume",
        "nothing_to_withdraw",
        "not_failed",
        "send_superseded",
        "idempotency_conflict",
        "idempotency_response_gone",
        "approval_expired",
        "stale_answer",
        "child_session",
        "temporary_session",
    ),
    412: ("precondition_failed",),
    413: ("body_too_large",),
    422: ("invalid_request",),
    429: (
        "queue_full",
        "too_many_sends",
        "rate_limited",
        "spend_limit",
        "user_budget",
        "too_many_streams",
        "too_much_at_once",
    ),
    500: ("internal",),
    502: (*get_args(ErrorCode), "interrupted", "detached"),
    503: ("not_ready", "database_unavailable", "session_locked", "too_many_open_files"),
}
"""The core's error codes, by status. Each feature lists its own."""

_OPENAI_PATHS = ("/v1/chat/completions", "/v1/responses", "/v1/conversations", "/v1/containers", "/v1/models")
_PROTOCOL_PATHS = (*_OPENAI_PATHS, "/v1/ai-sdk/", "/v1/ag-ui/")
_FAULTS_SHOWN = 20
_HEADERS_BY_STATUS = {
    Unauthorized.status: {"WWW-Authenticate": "Bearer"},
    DatabaseUnavailable.status: {"Retry-After": "1"},
}
_ROUTING_ERRORS = {
    404: ("not_found", "There is no such route. /docs lists them."),
    405: ("method_not_allowed", "This route does not take that method."),
}


class FaultView(View):
    """One invalid field of a request."""

    field: str
    message: str


class ProblemView(View):
    """The body of every error response, as RFC 9457 defines it."""

    model_config = ConfigDict(extra="allow", json_schema_serialization_defaults_required=False)

    type: str
    title: str
    status: int
    code: str = Field(description="A stable code that programs may branch on. Each response lists its codes.")
    detail: str
    errors: list[FaultView] | None = Field(None, description="The invalid fields, if the code is `invalid_request`.")
    pending: list[PendingView] | None = Field(
        None, description="The calls that wait, if the code is `session_waiting`."
    )


def respond(problem: Problem, path: str = "") -> Response:
    """Make the response for a problem. On OpenAI's routes it also has the `error` member that their SDKs read."""
    extra, headers = problem.extra, _HEADERS_BY_STATUS.get(problem.status, {})
    if isinstance(problem, TooManyRequests):
        headers = {"Retry-After": str(max(1, math.ceil(problem.retry_after)))}
    if path.startswith(_OPENAI_PATHS):
        # OpenAI's SDKs show only this member. They also retry with no idempotency key, which could send twice.
        extra = extra | openai_error(problem.code, problem.detail, problem.status)
        is_brief = isinstance(problem, TooManyRequests) and problem.code != BUDGET_SPENT
        headers = headers | ({} if is_brief else {"X-Should-Retry": "false"})
    return _response(problem.status, problem.code, problem.detail, extra, headers)


def openai_error(code: str, message: str, status: int) -> Json:
    """Format an error as OpenAI's API does."""
    type_ = "server_error" if status >= 500 else "invalid_request_error"
    return {"error": {"message": message, "type": type_, "code": code, "param": None}}


def documented(*problems: type[Problem]) -> dict[int | str, dict[str, Any]]:
    """Describe these errors for a route's `responses` argument."""
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return {problem.status: {"description": problem.__doc__, "content": content} for problem in problems}


def handle_errors(app: FastAPI) -> None:
    """Register the handlers that answer every exception with a problem."""

    @app.exception_handler(Problem)
    async def problem(request: Request, error: Problem) -> Response:
        return respond(error, route_path(request.scope))

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> Response:
        path = route_path(request.scope)
        tagged = not path.startswith(_PROTOCOL_PATHS)
        return respond(Invalid(*(_fault(fault, tagged) for fault in error.errors()[:_FAULTS_SHOWN])), path)

    @app.exception_handler(HTTPException)
    async def routing(request: Request, error: HTTPException) -> Response:
        code, detail = _ROUTING_ERRORS.get(error.status_code, ("bad_request", error.detail))
        return _response(error.status_code, code, detail, {}, dict(error.headers or {}))

    @app.exception_handler(Exception)
    async def unexpected(request: Request, error: Exception) -> Response:
        return respond(Problem("internal", "The service failed. Its log has the cause."), route_path(request.scope))


def _fault(fault: Json, tagged: bool) -> tuple[str, str]:
    """Turn one of pydantic's validation errors into a field path and a message.

    `tagged` is True if the body's lists hold tagged unions, as those of the core routes do.
    """
    place, *path = fault["loc"]
    # In a list of tagged unions, pydantic puts the tag after the position. The user wrote no such field.
    tags = {
        n + 1
        for n, step in enumerate(path)
        if tagged and isinstance(step, int) and path[n - 1] in ("tools", "input", "content", "parts")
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
