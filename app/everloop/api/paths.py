"""Reading a request's path: in the same way wherever the application is mounted, and with its ids kept whole."""

from starlette.types import ASGIApp, Receive, Scope, Send

# A route's pattern stops at a line break, which would make "ann\n" the user "ann".
_ESCAPES = str.maketrans({"%": "%25", "/": "%2F", "\n": "%0A"})


def route_path(scope: Scope) -> str:
    """Return the request's path below the point at which the application is mounted."""
    path: str = scope["path"]
    mount = scope.get("root_path", "")
    return path[len(mount) :] if mount and path.startswith(mount + "/") else path


class KeepIdsWhole:
    """ASGI middleware that escapes each segment of a path under /v1 again. `V1Route` decodes its parameters.

    A server decodes the whole path, so the router would read the `%2F` in `/users/a%2Fbudget` as a separator.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path, as_written = route_path(scope), scope.get("raw_path") or b""
        if path.startswith("/v1/") and (b"%" in as_written or "%" in path):
            segments = (segment.translate(_ESCAPES) for segment in _segments(path, as_written))
            scope["path"] = scope["path"].removesuffix(path) + "/".join(segments)
        await self._app(scope, receive, send)


def _segments(path: str, as_written: bytes) -> list[str]:
    """Split a decoded path only where it was written with a slash. Go from the end, since a prefix may differ."""
    pieces, segments = path.split("/"), list[str]()
    for written in reversed(as_written.upper().split(b"/")):
        if (count := written.count(b"%2F") + 1) >= len(pieces):
            break
        segments.append("/".join(pieces[-count:]))
        del pieces[-count:]
    return pieces + segments[::-1]
