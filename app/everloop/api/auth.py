"""Authentication: finding out who is calling."""

import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from urllib.parse import unquote

from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Receive, Scope, Send

from everloop.api.paths import route_path
from everloop.api.problems import respond
from everloop.domain.caller import Caller
from everloop.domain.errors import DatabaseUnavailable, Forbidden, NotReady, Problem, Unauthorized
from everloop.domain.party import Party, working_for

DOWNLOADS_PREFIX = "/v1/downloads/"
"""The start of a link to one file, which its signature opens."""
INBOUND_PREFIX = "/inbound/"
"""The start of a trigger's URL. A request to one proves who sent it by its signature."""

_OPEN_PATHS = ("/", "/healthz", "/readyz", "/docs", "/openapi.json")
_OPEN_PREFIXES = ("/console/", "/docs/static/", DOWNLOADS_PREFIX, INBOUND_PREFIX)
_RECHECK_SECONDS = 1


Authenticate = Callable[[HTTPConnection], Awaitable[Caller]]
"""Returns who is making a request, or raises `Unauthorized`.

Unless the caller is the admin, it is called again during a long response.
"""


async def authenticate_bearer(
    find_caller: Callable[[str, str | None], Awaitable[Caller]], connection: HTTPConnection
) -> Caller:
    """Authenticate by the `Authorization` header, or else by `?token=`. This is the service's own `Authenticate`.

    `find_caller` takes the secret, and the tenant that the `Everloop-Tenant` header names.
    """
    secret, url_token = bearer_secret(connection), _token_in_query(connection.scope["query_string"])
    caller = await find_caller(secret, connection.headers.get("everloop-tenant"))
    if url_token and secret == url_token and not (caller.user and caller.user.read_only):
        raise Unauthorized("unauthorized", "URLs end up in logs, so only a read-only token works in one.")
    return caller


def bearer_secret(connection: HTTPConnection) -> str:
    """Return the secret in the `Authorization` header or else in `?token=`, or "" if there is none."""
    scheme, _, credentials = connection.headers.get("authorization", "").partition(" ")
    in_header = credentials.strip() if scheme.lower() == "bearer" else ""
    return in_header or _token_in_query(connection.scope["query_string"]) or ""


def is_open_path(path: str) -> bool:
    """Return whether a path needs no key, because it holds no data or its requests are signed."""
    return path in _OPEN_PATHS or path.startswith(_OPEN_PREFIXES)


class AccessCheck:
    """Authenticates a caller again during a long response, at most once a second, to notice a revoked key or token."""

    def __init__(self, authenticate: Callable[[], Awaitable[Caller]]) -> None:
        self._authenticate = authenticate
        self._checked_at = time.monotonic()

    async def refusal(self) -> Unauthorized | None:
        """Return the error that the caller would get now, if a check is due and the caller fails it."""
        if time.monotonic() - self._checked_at <= _RECHECK_SECONDS:
            return None
        try:
            # An outage revokes nobody, so the response goes on.
            with suppress(DatabaseUnavailable, NotReady):
                await self._authenticate()
        except Unauthorized as error:
            return error
        finally:
            self._checked_at = time.monotonic()
        return None


class AuthMiddleware:
    """ASGI middleware that authenticates each request, and puts its `caller` and an `access_check` in the scope."""

    def __init__(self, app: ASGIApp, authenticate: Authenticate) -> None:
        self._app = app
        self._authenticate = authenticate

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # Postgres cannot store or compare a NUL character.
        scope["path"] = scope["path"].replace("\x00", "\ufffd")
        scope["query_string"] = scope["query_string"].replace(b"%00", b"%EF%BF%BD")
        authenticate = partial(self._authenticate, HTTPConnection(dict(scope)))
        # Only that copy keeps a token in the query, so that no later code can log it.
        scope["query_string"] = without_token(scope["query_string"])
        path = route_path(scope)
        tenant_id = None
        if not is_open_path(path):
            try:
                with working_for(Party(is_request=True)):
                    caller = scope["caller"] = await authenticate()
                if not (path.startswith("/v1/") or caller.is_admin):
                    raise Forbidden("admin_only", "This route needs the admin key, EVERLOOP_API_KEY.")
            except Problem as problem:
                return await respond(problem, path)(scope, receive, send)
            # The admin's key cannot be revoked while the process runs.
            scope["access_check"] = None if caller.is_admin else AccessCheck(authenticate)
            tenant_id = caller.tenant_id
        elif path.startswith(DOWNLOADS_PREFIX):
            # This only says whose share of memory the download uses. The route checks the link.
            scope["link_holder"] = Caller(path.removeprefix(DOWNLOADS_PREFIX).partition("/")[0], "link")
        with working_for(Party(tenant_id, is_request=True)):
            await self._app(scope, receive, send)


def _token_in_query(query: bytes) -> str | None:
    pairs = query.split(b"&")
    return next((unquote(pair.removeprefix(b"token=")) for pair in pairs if pair.startswith(b"token=")), None)


def without_token(query: bytes) -> bytes:
    """Return a query string without its `token`, which must not reach a log."""
    return b"&".join(pair for pair in query.split(b"&") if not pair.startswith(b"token="))
