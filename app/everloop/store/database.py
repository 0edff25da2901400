"""Runs queries on Postgres, each by itself or together in a transaction."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

from everloop.domain.errors import DatabaseUnavailable
from everloop.store.connection import Connection, ConnectionDropped
from everloop.store.connector import Connector
from everloop.store.encryption import SecretCipher
from everloop.store.errors import translate_outages
from everloop.store.lock_queues import LockQueues, LockWait, MustQueue
from everloop.store.monitor import Monitor, check_interval
from everloop.store.pool import BorrowedConnection, Pool, fetch_rows
from everloop.store.query import COMMIT_SECONDS, Query, Row
from everloop.store.url import has_pgbouncer_flag

T = TypeVar("T")
MAX_STALL_FRACTION = 0.75
"""How long a transaction may stall, as a fraction of the lease.

A process that freezes inside a transaction must lose its row locks before it loses its lease.
"""
_RETRY_SECONDS = 0.25
_CHECKS_TO_RECOVER = 5
_STATEMENT_SECONDS = 60


class Executor(ABC):
    """Something that runs queries: a `Database`, where each commits by itself, or a `Transaction`."""

    cipher: SecretCipher
    """The cipher for the secrets that queries store and read."""

    @abstractmethod
    async def all(self, query: Query, /, **parameters: Any) -> list[Row]:
        """Run a query with these bind parameters, and return its rows."""

    async def first(self, query: Query, /, **parameters: Any) -> Row | None:
        """Run a query, and return its first row or None."""
        rows = await self.all(query, **parameters)
        return rows[0] if rows else None


@dataclass(slots=True)
class FirstWrite:
    """A statement that is to be committed together with the first write of some work."""

    run: Callable[[Executor], Awaitable[None]]
    has_committed: bool = False
    is_over: bool = False
    """Whether the work has ended. A task that it started may live on, and still see this object."""


_first_write = ContextVar[FirstWrite | None]("first_write", default=None)


@contextmanager
def with_first_write(run: Callable[[Executor], Awaitable[None]]) -> Iterator[FirstWrite]:
    """Call `run` at the end of the block's first transaction that writes. If it raises, that transaction is undone."""
    token = _first_write.set(first_write := FirstWrite(run))
    try:
        yield first_write
    finally:
        first_write.is_over = True
        _first_write.reset(token)


def _awaited_first_write(query: Query) -> FirstWrite | None:
    """Return the `FirstWrite` that must be committed with this query, if there is one."""
    awaited = _first_write.get()
    return awaited if awaited and not (awaited.has_committed or awaited.is_over) and query.writes else None


class Transaction(Executor):
    """An open transaction, which `Database.transaction` provides."""

    def __init__(self, connection: BorrowedConnection, cipher: SecretCipher) -> None:
        self.cipher = cipher
        self.after_commit: list[Callable[[], None]] = []
        """Functions to call once the transaction has committed."""
        self.first_write: FirstWrite | None = None
        self.lock_wait: LockWait | None = None
        """Set while the transaction takes its first lock, when it can still be started again."""
        self._connection = connection

    async def all(self, query: Query, /, **parameters: Any) -> list[Row]:
        self.first_write = self.first_write or _awaited_first_write(query)
        return await fetch_rows(self._connection, query, parameters)


class _Reserved(Executor):
    """Runs queries on a connection that is no part of the shared pool."""

    def __init__(self, pool: Pool, cipher: SecretCipher) -> None:
        self.cipher = cipher
        self._pool = pool

    async def all(self, query: Query, /, **parameters: Any) -> list[Row]:
        return await self._pool.fetch(query, parameters)


class Database(Executor):
    """A process's connections to Postgres. Enter it with `async with` before running queries."""

    def __init__(
        self,
        url: str,
        pool_size: int,
        lease_seconds: float,
        cipher: SecretCipher | None = None,
        pooled: bool = False,
        listen_url: str | None = None,
    ) -> None:
        """Set `pooled` if `url` leads to a pooler in transaction mode, such as PgBouncer."""
        self.cipher = cipher or SecretCipher()
        self.url = url
        pooled = pooled or has_pgbouncer_flag(url)
        self.listen_url = listen_url or (None if pooled else url)
        self.check_seconds = check_interval(lease_seconds)
        """How often a connection that only listens should be used, so that the monitor can notice its silence."""
        self._connector = Connector(url, pooled, self.check_seconds)
        self._monitor = Monitor(self._connector, lease_seconds)
        self._pool_size = pool_size
        self._lock_queues = LockQueues(pool_size)
        self._begin = (
            "BEGIN ISOLATION LEVEL READ COMMITTED; "
            f"SET LOCAL idle_in_transaction_session_timeout = {int(lease_seconds * MAX_STALL_FRACTION * 1000)}"
        )

    async def __aenter__(self) -> "Database":
        self._pool, self._lease_pool = Pool(self.connect, self._pool_size), Pool(self.connect, 1)
        self.for_leases: Executor = _Reserved(self._lease_pool, self.cipher)
        """A connection that no request, run or other job can take. Its statements must never wait for a row."""
        await self._pool.open()
        await self._lease_pool.open()
        self._monitoring = asyncio.create_task(self._monitor.run())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._monitoring.cancel()
        self._pool.close()
        self._lease_pool.close()
        await asyncio.wait([self._monitoring])

    @property
    def disk_full_at(self) -> float | None:
        """When a write last failed because the server's disk was full, by the monotonic clock."""
        return self._pool.disk_full_at

    @property
    def is_down(self) -> bool:
        """Whether an outage is under way, as far as this process knows."""
        return self._connector.is_down

    @property
    def has_just_recovered(self) -> bool:
        """Whether an outage ended so recently that other processes may not have renewed their leases yet.

        It is also true while commits are stuck behind a synchronous standby.
        """
        recovered_at = self._connector.recovered_at
        return recovered_at is not None and time.monotonic() - recovered_at < _CHECKS_TO_RECOVER * self.check_seconds

    async def connect(self, url: str | None = None, statement_seconds: float | None = _STATEMENT_SECONDS) -> Connection:
        """Open a connection outside the pool. The caller must close it.

        After a failover the monitor may close it too, even while it is idle outside a transaction.
        """
        return await self._connector.connect(url, statement_seconds)

    async def all(self, query: Query, /, **parameters: Any) -> list[Row]:
        if _awaited_first_write(query):
            async with self.transaction() as tx:
                return await tx.all(query, **parameters)
        return await self._pool.fetch(query, parameters)

    @asynccontextmanager
    async def transaction(self, snapshot: bool = False) -> AsyncIterator[Transaction]:
        """Run a block in one transaction, which commits unless the block raises.

        With `snapshot`, the transaction is read-only and sees every table as it was at one moment.
        """
        begin = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY" if snapshot else self._begin
        for may_retry in (True, False):
            async with self._pool.borrow(on_failure="ROLLBACK") as connection:
                try:
                    with translate_outages():
                        await connection.execute(begin)
                except ConnectionDropped:
                    if may_retry:
                        continue
                    raise
                yield (tx := Transaction(connection, self.cipher))
                if tx.first_write:
                    await tx.first_write.run(tx)
                with translate_outages():
                    await connection.execute("COMMIT", timeout=COMMIT_SECONDS)
                if tx.first_write:
                    tx.first_write.has_committed = True
                break
        for action in tx.after_commit:
            action()

    @asynccontextmanager
    async def locking(self, lock: Callable[[Transaction], Awaitable[T]]) -> AsyncIterator[tuple[Transaction, T]]:
        """Run a block in a transaction that begins by locking a session, and yield what `lock` returned.

        While others wait for the same session this holds no connection, so `lock` may be called more than once.
        """
        wait = LockWait(self._lock_queues)
        try:
            while True:
                try:
                    async with self.transaction() as tx:
                        tx.lock_wait = wait
                        locked = await lock(tx)
                        tx.lock_wait = None
                        wait.leave()
                        yield tx, locked
                    return
                except MustQueue:
                    pass
                await wait.queue()
        finally:
            wait.leave()


async def retry_on_outage(action: Callable[[], Awaitable[T]]) -> T:
    """Call `action` again and again until the database is reachable, and return its result.

    There is no limit, because a running send that gave up would lose a reply or a tool's result.
    """
    while True:
        try:
            return await action()
        except DatabaseUnavailable:
            await asyncio.sleep(_RETRY_SECONDS)
