"""CORS: letting web pages of the listed origins call the service."""

from collections.abc import Sequence

from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp

_EXPOSED = (
    "Content-Disposition",
    "ETag",
    "Everloop-Session",
    "Idempotent-Replayed",
    "Retry-After",
    "X-Request-Id",
    "X-Should-Retry",
    "X-Vercel-AI-UI-Message-Stream",
)


def allow_origins(app: ASGIApp, origins: Sequence[str]) -> ASGIApp:
    """Wrap the whole application, so that a preflight needs no key and a page can read even a 500."""
    if not origins:
        return app
    return CORSMiddleware(
        app,
        allow_origins=origins,
        allow_methods=["*"],
        allow_headers=["*"],
        allow_private_network=True,
        expose_headers=_EXPOSED,
        max_age=7200,
    )
