"""The FastAPI application: its routers, its error handlers and its middleware."""

from collections.abc import Iterable
from copy import copy
from functools import cache, partial
from importlib.metadata import version

from fastapi import APIRouter, FastAPI
from fastapi_offline import FastAPIOffline
from starlette.datastructures import State
from starlette.types import ASGIApp

from everloop.api.auth import Authenticate, AuthMiddleware
from everloop.api.body import arrival_budget, body_budget
from everloop.api.cors import allow_origins
from everloop.api.loopback import LoopbackOnly
from everloop.api.openapi import document
from everloop.api.paths import KeepIdsWhole
from everloop.api.problems import CODES, ErrorCodes, handle_errors
from everloop.api.routes import agents, approvals, console, events, health, metrics, sends, sessions, set_aside
from everloop.api.stream_guard import StreamGuard
from everloop.settings import Settings

PROBE_ROUTERS = (health.router, metrics.router)
"""The only routers of a worker process that serves no API."""
# Routers are tried in order, so the busiest come first.
CORE_ROUTERS = (
    sends.router,
    sessions.router,
    events.router,
    agents.router,
    approvals.router,
    set_aside.router,
    *PROBE_ROUTERS,
    console.router,
)


def create_api(routers: Iterable[APIRouter], error_codes: Iterable[ErrorCodes] = ()) -> FastAPI:
    """Make the application from its routers. It can describe itself, and `with_services` makes it ready to serve."""
    api = FastAPIOffline(
        title="Everloop",
        summary="Durable agent sessions over REST and SSE.",
        version=version("everloop"),
        redoc_url=None,
        static_url="/docs/static",
        # Traces and metrics are our own, and FastAPI would look for a global provider on every request.
        telemetry={"tracing": False, "metrics": False, "logs": False},
        separate_input_output_schemas=True,
    )
    for router in routers:
        api.include_router(router)
    handle_errors(api)
    api.openapi = cache(partial(document, api, [CODES, *error_codes]))  # type: ignore[method-assign]
    return api


def with_services(
    api: FastAPI, services: dict[type, object], authenticate: Authenticate, loopback_only: bool, settings: Settings
) -> ASGIApp:
    """Return a copy of the application that has the services that its routes depend on, and its middleware."""
    api = copy(api)
    api.state, api.user_middleware = State(), []
    api.state.services = services
    api.state.body_budget, api.state.arrival_budget = body_budget(), arrival_budget()
    api.add_middleware(KeepIdsWhole)
    api.add_middleware(StreamGuard, stall_seconds=settings.stream_stall_seconds)
    api.add_middleware(AuthMiddleware, authenticate=authenticate)
    if loopback_only:
        api.add_middleware(LoopbackOnly, origins=settings.cors_origins)
    return allow_origins(api, settings.cors_origins)
