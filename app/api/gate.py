"""Who gets in. With a key, whoever has it. With none, only this machine, and of its web pages only those listed."""

import hmac
from collections.abc import Collection
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from app.api.problems import respond
from app.domain.caller import DEFAULT_TENANT, Caller
from app.domain.errors import Forbidden, Problem, Unauthorized

_OPEN_PATHS = ("/", "/healthz", "/readyz", "/docs", "/openapi.json")
_OPEN_FOLDER = "/console/"
_ADMIN = Caller(DEFAULT_TENANT, "admin")


class Gate:
    def __init__(self, app: ASGIApp, api_key: str | None, origins: Collection[str] = ()) -> None:
        self._app = app
        self._origins = origins
        self._key = api_key.encode() if api_key else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            headers = Headers(scope=scope)
            if self._key is None:
                _require_local(headers, self._origins)
            elif scope["path"] not in _OPEN_PATHS and not scope["path"].startswith(_OPEN_FOLDER):
                _require_key(headers, self._key)
        except Problem as problem:
            return await respond(problem, scope["path"])(scope, receive, send)
        scope["caller"] = _ADMIN
        scope["path"] = scope["path"].replace("\x00", "\ufffd")
        scope["query_string"] = scope["query_string"].replace(b"%00", b"%EF%BF%BD")
        return await self._app(scope, receive, send)


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def _require_key(headers: Headers, key: bytes) -> None:
    scheme, _, given = headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not hmac.compare_digest(given.strip().encode("latin-1"), key):
        raise Unauthorized("unauthorized", "Send the service's key as `Authorization: Bearer KEY`.")


def _require_local(headers: Headers, origins: Collection[str]) -> None:
    """Host stops a DNS name that was pointed at 127.0.0.1. Origin stops a page's cross-site POST."""
    host = headers.get("host", "")
    try:
        name = urlsplit(f"//{host}").hostname or ""
    except ValueError:
        name = ""
    if not is_loopback(name):
        advice = "Set EVERLOOP_API_KEY to serve other names."
        raise Forbidden("foreign_host", f"With no key, the Host header must name loopback. {advice}")
    own = f"http://{host}".lower()
    if headers.get("origin", own).lower() not in (own, *origins):
        advice = "List the page's origin in EVERLOOP_CORS_ORIGINS."
        raise Forbidden("foreign_origin", f"With no key, an Origin header must be the service's own. {advice}")
