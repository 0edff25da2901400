"""Refuses the changes that another site's page asks for, since a browser sends the host's cookies along with them.

Browsers set `Sec-Fetch-Site` and `Origin` themselves, and no page can forge them, so clients need no CSRF token.
"""

from collections.abc import Collection

from starlette.requests import Request

from everloop.domain.errors import Forbidden

_SAFE_METHODS = ("GET", "HEAD", "OPTIONS")


def refuse_cross_site(request: Request, trusted_origins: Collection[str]) -> None:
    """Raise `Forbidden` if a page that is neither the host's nor trusted has made a request that changes something."""
    origin = request.headers.get("origin")
    if request.method in _SAFE_METHODS or origin in trusted_origins:
        return
    if site := request.headers.get("sec-fetch-site"):
        is_own = site in ("same-origin", "none")
    else:
        # Browsers leave that header out on plain HTTP. A request with neither header is not a browser's.
        is_own = origin is None or origin.partition("://")[2].lower() == request.headers.get("host", "").lower()
    if not is_own:
        raise Forbidden("foreign_origin", "A page of another origin made this request. List it in `trusted_origins`.")
