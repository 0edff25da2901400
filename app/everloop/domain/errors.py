"""The exceptions that all layers of the service share.

Problem                       A request fails with an HTTP status, which is 500 for this class itself.
├── BadRequest                400
├── Unauthorized              401
├── Forbidden                 403
├── NotFound                  404
├── Conflict                  409
├── PreconditionFailed        412
├── TooLarge                  413
├── Invalid                   422
├── TooManyRequests           429
├── TemporaryFolderFailed     500
├── NotReady                  503
└── DatabaseUnavailable       503
    └── SessionLocked
SendFailed                    The send ends as `failed`, and can be resumed.
├── ProviderOutage            The send is parked instead, if it may wait.
├── ContextOverflow           The loop first retries with a smaller prompt.
├── MediaRefused              The loop first retries without the earlier images and files.
└── AdjustableRequestError    The loop first retries with a changed request.
SetupError                    The process cannot start.

The docstrings of `Problem` and its subclasses describe the error responses in the API reference.
"""

from typing import Any, ClassVar, Literal

ErrorCode = Literal[
    "context_overflow",
    "auth",
    "quota",
    "rate_limit",
    "server",
    "timeout",
    "connection",
    "empty_response",
    "invalid_request",
    "invalid_output",
    "hook_failed",
    "crash_loop",
    "user_budget",
    "internal",
]
"""The reasons for which a send can fail."""

RunErrorCode = Literal[
    "incomplete",
    "aborted",
    "tool_failed",
    "outcome_unknown",
    "declined",
    "max_iterations",
    "invalid_reference",
    "budget",
    "too_large",
]
"""The further reasons for which a workflow run can fail."""

OUTAGE_CODES = ("rate_limit", "server", "timeout", "connection")
"""The errors that say the provider is down or overloaded, and that the request is not at fault."""
RETRYABLE_CODES = (*OUTAGE_CODES, "empty_response")
"""The errors after which the same request may succeed, with nothing changed."""


class Problem(Exception):
    """The service failed."""

    status: ClassVar[int] = 500

    def __init__(self, code: str, detail: str, **extra: Any) -> None:
        super().__init__(detail)
        self.code = code
        self.detail = detail
        self.extra = extra


class BadRequest(Problem):
    """The body is not JSON, or a cursor is not one that this route gave out."""

    status = 400


class Unauthorized(Problem):
    """The key is missing or wrong."""

    status = 401


class JwtExpired(Unauthorized):
    """The JWT has expired, and nothing else is wrong with it."""


class Forbidden(Problem):
    """The caller may not do this."""

    status = 403


class NotFound(Problem):
    """The resource does not exist in the caller's tenant."""

    status = 404


class Conflict(Problem):
    """The resource's current state does not allow this."""

    status = 409


class TooLarge(Problem):
    """The body is over the size limit."""

    status = 413


class Invalid(Problem):
    """A field is unknown or has an invalid value."""

    status = 422

    def __init__(self, *field_errors: tuple[str, str]) -> None:
        detail = "; ".join(f"{field}: {message}" for field, message in field_errors)
        errors = [{"field": field, "message": message} for field, message in field_errors]
        super().__init__("invalid_request", detail, errors=errors)
        self.faults = list(field_errors)


class TooManyRequests(Problem):
    """A limit is reached. `Retry-After` says when to try again."""

    status = 429

    def __init__(self, code: str, detail: str, retry_after: float) -> None:
        super().__init__(code, detail)
        self.retry_after = retry_after


class NotReady(Problem):
    """The process cannot do its work."""

    status = 503


class DatabaseUnavailable(Problem):
    """The database cannot be reached, or cannot take the request now."""

    status = 503

    def __init__(self, cause: str) -> None:
        super().__init__("database_unavailable", f"The database cannot be reached ({cause}). Try again shortly.")
        self.cause = cause


class SessionLocked(DatabaseUnavailable):
    """Other changes hold the session for too long. As in an outage, the change was not made and can be tried again."""

    def __init__(self, cause: str) -> None:
        Problem.__init__(self, "session_locked", f"The session is locked: {cause}. Try again shortly.")
        self.cause = cause


class OutOfFiles(DatabaseUnavailable):
    """The process can open no more sockets. As in an outage of the database, work that needs one waits."""

    def __init__(self, reason: str) -> None:
        self.cause = f"this process has too many open files: {reason}; raise `ulimit -Hn`, or add processes"
        Problem.__init__(self, "too_many_open_files", f"The request is refused because {self.cause}.")


class TemporaryFolderFailed(Problem):
    """The folder for large bodies and copies is full, or cannot be written to."""

    def __init__(self, error: OSError) -> None:
        super().__init__("internal", f"The service cannot write to its temporary folder: {error.strerror}.")


class SendFailed(Exception):
    """An error that fails the send, unless a retry or a fallback model succeeds."""

    def __init__(self, code: ErrorCode, message: str, retry_after: float | None = None, lasting: bool = False) -> None:
        super().__init__(code)
        self.code: ErrorCode = code
        self.message = message
        self.retry_after = retry_after
        self.is_outage = code in OUTAGE_CODES and not lasting
        """Whether waiting is likely to help. `lasting` says that it is not, whatever the code."""


class ProviderOutage(SendFailed):
    """The quick retries and the fallback models have run out, and a model's last error was of a passing kind."""

    def __init__(self, cause: SendFailed, model: str, was_billed: bool) -> None:
        super().__init__(cause.code, cause.message, cause.retry_after)
        # The name becomes an index entry, whose size Postgres limits.
        self.model = model[:200]
        self.was_billed = was_billed
        """Whether the failed attempts used tokens, as a reply that breaks off does."""


class ContextOverflow(SendFailed):
    """The prompt is too large for the model's context window."""

    def __init__(self, message: str, window: int | None = None) -> None:
        super().__init__("context_overflow", message)
        self.window = window
        """The size of the window in tokens, if the provider's error gave it."""


class MediaRefused(SendFailed):
    """The provider rejected an image or a file in the prompt."""

    def __init__(self, message: str) -> None:
        super().__init__("invalid_request", message)


class AdjustableRequestError(SendFailed):
    """The provider rejected the request, and its error suggests a change that may make it succeed."""

    def __init__(
        self, message: str, *remedies: dict[str, Any], feedback: str | None = None, code: ErrorCode = "invalid_request"
    ) -> None:
        super().__init__(code, message)
        self.remedies = remedies
        """Possible changes to the model's profile. The retry uses the first one that is not applied yet."""
        self.feedback = feedback
        """Text that tells the model, in the retry, what went wrong."""


class SetupError(Exception):
    """The configuration or the environment is wrong. The message tells the operator what to fix."""


def describe_error(error: BaseException) -> str:
    """Return the exception's class name and message. A group says nothing itself, so its members are described."""
    if isinstance(error, BaseExceptionGroup):
        return "; ".join(dict.fromkeys(map(describe_error, error.exceptions)))
    return f"{type(error).__name__}: {error}" if str(error) else type(error).__name__


def session_deleted() -> NotFound:
    """Return the error for work whose session was deleted while it was under way."""
    return NotFound("session_not_found", "The session has been deleted.")
