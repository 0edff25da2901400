"""Throwaway databases for the test kit, in a Postgres server that holds nothing else."""

import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import asyncpg
from sqlalchemy import exists, func, or_, select

from everloop.store.database import Executor
from everloop.store.query import Query
from everloop.store.tables import sessions, signals, timers

_IS_BUSY = Query(
    select(
        or_(
            exists().where(sessions.c.worker.is_not(None) | (sessions.c.due_at <= func.now())),
            exists().select_from(signals),
            exists().where(
                timers.c.paused_by.is_(None), func.greatest(timers.c.next_at, timers.c.held_until) <= func.now()
            ),
        )
    )
)


class ScratchServer:
    """The server at the URL of an embedded Postgres."""

    def __init__(self, url: str) -> None:
        self._url = url
        self.template_url = self._url_of("template1")
        """The database of which every new one is a copy."""

    @asynccontextmanager
    async def database(self) -> AsyncIterator[str]:
        """Create a database, and yield its URL. It is dropped when the block ends."""
        name = f"test_{secrets.token_hex(8)}"
        connection = await asyncpg.connect(self._url)
        try:
            await connection.execute(f"CREATE DATABASE {name}")
            yield self._url_of(name)
            await connection.execute(f"DROP DATABASE {name} WITH (FORCE)")
        finally:
            await connection.close()

    def _url_of(self, name: str) -> str:
        return self._url.replace("/postgres?", f"/{name}?", 1)


async def is_busy(db: Executor) -> bool:
    """Return whether any work is running or due. Work that waits for a person or for a later time is not."""
    ((busy,),) = await db.all(_IS_BUSY)
    return bool(busy)
