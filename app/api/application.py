from functools import cache, partial
from importlib.metadata import version

from fastapi import FastAPI

from app.api.gate import Gate
from app.api.openapi import document
from app.api.problems import handle_errors
from app.api.routes import (
    agents,
    children,
    context,
    entries,
    events,
    files,
    health,
    histories,
    on_call,
    oversight,
    sends,
    sessions,
    timers,
    usage,
    workflows,
    workspace,
)
from app.services import Services

_ROUTES = (
    sends,
    sessions,
    events,
    timers,
    context,
    entries,
    histories,
    files,
    workspace,
    children,
    workflows,
    oversight,
    usage,
    agents,
    on_call,
    health,
)


def create_app(services: Services | None = None, api_key: str | None = None) -> FastAPI:
    """With no services, the app can only describe itself."""
    app = FastAPI(
        title="Everloop",
        summary="Durable agent sessions over REST and SSE.",
        version=version("everloop"),
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
        separate_input_output_schemas=True,
    )
    app.state.services = services
    for module in _ROUTES:
        app.include_router(module.routes)
    handle_errors(app)
    app.add_middleware(Gate, api_key=api_key)
    app.openapi = cache(partial(document, app))  # type: ignore[method-assign]
    return app
