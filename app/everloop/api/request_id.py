"""Gives each request an id, which is in its response and in every log line that it causes.

A client may choose the id by sending `X-Request-Id`.
"""

import os
import re
import time
from collections.abc import Awaitable
from urllib.parse import quote

import structlog
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from everloop.api.paths import route_path
from everloop.domain.log import log

_HEADER = b"x-request-id"
_VALID_CLIENT_ID = re.compile(rb"[!-~]{1,200}")
_SESSION_IN_PATH = re.compile(r"/v1/(?:sessions|workflows/runs)/(?!import$)([A-Za-z0-9_-]{1,128})(?:/|$)")
_UNLOGGED_PATHS = ("/healthz", "/readyz", "/metrics")
_MAX_LOGGED_PATH_CHARS = 500


class RequestIdMiddleware:
    """ASGI middleware that assigns the id and logs the request. It is outermost, so a 401 or a 500 has an id too."""

    def __init__(self, app: ASGIApp, logs_requests: bool) -> None:
        self._app = app
        self._logs_requests = logs_requests

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        given = next((value for name, value in scope["headers"] if name == _HEADER), b"")
        request_id = given if _VALID_CLIENT_ID.fullmatch(given) else b"req_" + os.urandom(12).hex().encode()
        path, started, status = route_path(scope), time.monotonic(), None
        session = _SESSION_IN_PATH.match(path)
        # These are never unbound: they end with the request's task, and uvicorn logs a fault after this returns.
        structlog.contextvars.bind_contextvars(request_id=request_id.decode(), session=session and session[1])

        def send_with_id(message: Message) -> Awaitable[None]:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message.get("headers", ()), (_HEADER, request_id)]
            return send(message)

        try:
            await self._app(scope, receive, send_with_id)
        finally:
            if self._logs_requests and path not in _UNLOGGED_PATHS:
                caller = scope.get("caller")
                log.info(
                    "request",
                    method=scope["method"],
                    # The query is left out, as it may hold a token. Quoting keeps control characters out of the log.
                    path=quote(path[:_MAX_LOGGED_PATH_CHARS], safe="/:@"),
                    status=status,
                    seconds=round(time.monotonic() - started, 3),
                    tenant=caller and caller.tenant_id,
                )
