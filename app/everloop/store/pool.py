"""The pool of connections, and running one query on a connection that was borrowed from it."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeAlias

import anyio
import asyncpg
import msgspec
from pydantic_core import from_json, to_jsonable_python

from everloop.domain.errors import DatabaseUnavailable, session_deleted
from everloop.domain.party import current_party
from everloop.store.connection import CONNECTION_ERRORS, Connection, ConnectionDropped
from everloop.store.errors import DiskFull, translate_outages
from everloop.store.pool_shares import PoolShares
from everloop.store.query import Query, Row

BorrowedConnection: TypeAlias = "asyncpg.pool.PoolConnectionProxy[Row]"

IDLE_SECONDS = 300.0
"""How long an unused connection stays open."""
# A commit is mostly dataclasses, which msgspec serialises four times as fast as pydantic.
_to_json = msgspec.json.Encoder(enc_hook=to_jsonable_python).encode
_RECOVERY_SECONDS = 10


class Pool:
    """Connections that are opened on demand, and lent out by party."""

    def __init__(self, connect: Callable[[], Coroutine[Any, Any, Connection]], size: int) -> None:
        self.disk_full_at: float | None = None
        self._shares = PoolShares(size)
        self._borrowers: list[asyncio.Task[Any] | None] = []
        self._pool = asyncpg.create_pool(
            connect=lambda *_, **__: connect(),
            init=_set_json_codec,
            reset=_skip_reset,
            min_size=0,
            max_size=size,
            max_inactive_connection_lifetime=IDLE_SECONDS,
        )

    async def open(self) -> None:
        await self._pool

    def close(self) -> None:
        self._pool.terminate()

    async def fetch(self, query: Query, parameters: dict[str, Any]) -> list[Row]:
        """Run a query by itself. One that only reads is run again if this process drops its connection."""
        if not query.writes:
            with suppress(ConnectionDropped):
                async with self.borrow(on_failure="SELECT 1") as connection:
                    return await fetch_rows(connection, query, parameters)
        async with self.borrow(on_failure="SELECT 1") as connection:
            return await fetch_rows(connection, query, parameters)

    @asynccontextmanager
    async def borrow(self, on_failure: str) -> AsyncIterator[BorrowedConnection]:
        """Take a connection from the pool for one block. If the block raises, run the statement `on_failure`."""
        party, task = current_party(), asyncio.current_task()
        await self._shares.acquire(party, is_second=task in self._borrowers)
        self._borrowers.append(task)
        try:
            with translate_outages():
                connection = await self._pool.acquire()
            try:
                yield connection
            except BaseException as error:
                if isinstance(error, DiskFull):
                    self.disk_full_at = time.monotonic()
                # sse-starlette cancels through anyio, which would also cancel this, and leave the query running.
                with anyio.CancelScope(shield=True):
                    await _recover(connection, on_failure)
                raise
            finally:
                # Losing the connection at this point must not hide the block's own result or error.
                with suppress(*CONNECTION_ERRORS):
                    await self._pool.release(connection)
        finally:
            self._borrowers.remove(task)
            self._shares.release(party)


async def _recover(connection: BorrowedConnection, statement: str) -> None:
    """Run `statement` on a connection whose work failed or was cancelled. Close the connection unless that succeeds."""
    is_usable = False
    try:
        with suppress(DatabaseUnavailable, *CONNECTION_ERRORS):
            async with asyncio.timeout(_RECOVERY_SECONDS):
                await connection.execute(statement)
            is_usable = True
    finally:
        if not is_usable:
            # The pool takes a lost connection back by itself, and then any use of it raises.
            with suppress(asyncpg.InterfaceError):
                connection.terminate()


async def _set_json_codec(connection: "asyncpg.Connection[Row]") -> None:
    await connection.set_type_codec("json", schema="pg_catalog", encoder=_encode_json, decoder=from_json)


async def _skip_reset(_connection: "asyncpg.Connection[Row]") -> None:
    """Replace asyncpg's reset query, which costs a round trip. Our statements leave no settings or locks behind."""


async def fetch_rows(connection: BorrowedConnection, query: Query, parameters: dict[str, Any]) -> list[Row]:
    try:
        with translate_outages():
            return await connection.fetch(query.sql, *query.arguments(parameters), timeout=query.timeout_seconds)
    except DiskFull as error:
        # A large read gets the same error when it runs out of shared memory or temporary space, while writes work.
        raise (error if query.writes else DatabaseUnavailable(error.cause)) from None
    except asyncpg.ForeignKeyViolationError as error:
        # This is what stops any work that is still under way from writing to a deleted session.
        if error.as_dict().get("constraint_name", "").endswith("_session_id_fkey"):
            raise session_deleted() from None
        raise


def _encode_json(value: Any) -> str:
    return _to_json(value).decode()
