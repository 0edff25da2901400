"""Does the slow part of a start ahead of time, in a process that will fork services."""

import gc
from collections.abc import Iterable
from importlib import import_module

from everloop.store.query import Query

# A service imports these only when it migrates, listens or first calls a model.
_LATE_IMPORTS = (
    "alembic.command",
    "anyio._backends._asyncio",
    "genai_prices.data",
    "httpcore2",
    "openai",
    "sqlalchemy.ext.asyncio",
    "uvicorn.protocols.http.httptools_impl",
)


def preload(modules: Iterable[str]) -> None:
    """Import these modules and those that most services need, and compile the SQL queries."""
    gc.disable()
    for module in (*modules, *_LATE_IMPORTS):
        import_module(module)
    for value in gc.get_objects():
        if type(value) is Query:
            _ = value.sql
    # A garbage collection in a child would write to, and so copy, every page that it shares with this process.
    gc.freeze()
    gc.enable()
