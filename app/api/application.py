from collections.abc import Sequence
from functools import cache, partial
from importlib.metadata import version

from fastapi import FastAPI

from app.api.cors import allow_origins
from app.api.gate import Gate
from app.api.openapi import document
from app.api.problems import handle_errors
from app.api.protocols.ag_ui import routes as ag_ui
from app.api.protocols.ai_sdk import routes as ai_sdk
from app.api.protocols.openai import routes as openai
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


def create_app(services: Services | None = None, api_key: str | None = None, origins: Sequence[str] = ()) -> FastAPI:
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
    for module in (*_ROUTES, ai_sdk, ag_ui, openai):
        app.include_router(module.routes)
    handle_errors(app)
    app.add_middleware(Gate, api_key=api_key, origins=origins)
    app.openapi = cache(partial(document, app))  # type: ignore[method-assign]
    allow_origins(app, origins)
    return app
