"""The errors that the client raises. All are subclasses of `EverloopError`."""

import math
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

import httpx2

from everloop_client.types import Problem, Send

UNEXPECTED_RESPONSE = "unexpected_response"


class EverloopError(Exception):
    """The base of the client's errors."""

    code: str
    """A stable code that programs may branch on."""
    idempotency_key: str | None = None
    """The key of the call that failed. Repeating the call with it can never make the change twice."""


class InvalidArgument(EverloopError, ValueError):
    """The client refused an argument, and made no request."""

    code = "invalid_argument"


class Unreachable(EverloopError):
    """The connection failed, and the client's patience has run out. The request may have taken effect."""

    code = "unreachable"


class ApiError(EverloopError):
    """The service answered with an error. If something else answered, the code is `unexpected_response`."""

    def __init__(self, problem: Problem, retry_after: float | None = None) -> None:
        super().__init__(problem, retry_after)
        self.problem = problem
        self.status, self.code, self.detail = problem["status"], problem["code"], problem["detail"]
        self.retry_after = retry_after
        """How many seconds the service asked the caller to wait, if it did."""

    def __str__(self) -> str:
        return f"{self.detail} ({self.status} {self.code})"


class BadRequest(ApiError):
    """400: the request could not be read."""


class Unauthorized(ApiError):
    """401: the key or token is missing, wrong, revoked or expired."""


class Forbidden(ApiError):
    """403: this caller may not do that."""


class NotFound(ApiError):
    """404: there is no such thing, or this caller cannot see it."""


class Conflict(ApiError):
    """409: the request does not fit the present state, as when the session waits for an answer."""


class PreconditionFailed(ApiError):
    """412: `if_match` or `if_none_match` does not hold, so nothing was changed."""


class InvalidRequest(ApiError):
    """413 or 422: the request is too large, or a field is wrong. `problem["errors"]` names the fields."""


class RateLimited(ApiError):
    """429: a limit was reached, and it outlasts the client's patience."""


class ServerError(ApiError):
    """5xx: the service failed, or stayed unavailable. The request may have taken effect."""


class SendError(EverloopError):
    """A send ended without completing."""

    def __init__(self, send: Send) -> None:
        super().__init__(send)
        self.send = send
        error = send["error"]
        self.code = error["code"] if error else send["status"]
        self.detail = error["message"] if error else send["abort_reason"] or "No reason was given."
        self.retryable = bool(error and error["retryable"])

    def __str__(self) -> str:
        return f"Send {self.send['index']} of session {self.send['session_id']} ended with `{self.code}`: {self.detail}"


class SendFailed(SendError):
    """The send failed. `resume` continues it from its last stored step."""


class SendAborted(SendError):
    """The send was aborted."""


_BY_STATUS = {
    400: BadRequest,
    401: Unauthorized,
    403: Forbidden,
    404: NotFound,
    409: Conflict,
    412: PreconditionFailed,
    413: InvalidRequest,
    422: InvalidRequest,
    429: RateLimited,
}


def checked(send: Send) -> Send:
    """Return the send, or raise if it has ended in any other way than by completing."""
    if send["status"] == "aborted":
        raise SendAborted(send)
    if send["status"] == "failed" or (send["ended_at"] and send["status"] != "completed"):
        raise SendFailed(send)
    return send


def error_of(response: httpx2.Response) -> ApiError:
    """Make the error for a response that is not what was asked for. Its body must have been read."""
    status, problem = response.status_code, _problem_in(response)
    # A proxy's 404 does not say that a session is gone, so it must not be a `NotFound`.
    kind = ServerError if status >= 500 else _BY_STATUS.get(status, ApiError) if problem or status == 429 else ApiError
    origin = response.url.copy_with(userinfo=b"", raw_path=b"")
    unexpected = Problem(
        type="about:blank",
        title=response.reason_phrase,
        status=status,
        code=UNEXPECTED_RESPONSE,
        detail=f"{origin} answered {status} {response.reason_phrase}, and not as Everloop does.",
    )
    return kind(problem or unexpected, _seconds_to_wait(response.headers.get("retry-after", "")))


def _problem_in(response: httpx2.Response) -> Problem | None:
    if not response.headers.get("content-type", "").startswith("application/problem+json"):
        return None
    try:
        body: Any = response.json()
    except ValueError:
        return None
    problem: Problem = body
    return problem if isinstance(body, dict) and {"status", "code", "detail"} <= body.keys() else None


def _seconds_to_wait(header: str) -> float | None:
    """Read a `Retry-After`, which is a number of seconds or a date."""
    try:
        seconds = float(header)
    except ValueError:
        try:
            seconds = (parsedate_to_datetime(header) - datetime.now(UTC)).total_seconds()
        except (TypeError, ValueError):
            return None
    return max(seconds, 0) if math.isfinite(seconds) else None
