"""Statements are written in SQLAlchemy Core, compiled once, and run straight on asyncpg.

That costs a third of the CPU of running them through an engine.
"""

import asyncio
import secrets
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any, Generic, TypeAlias, TypeVar
from urllib.parse import parse_qsl, urlencode

import asyncpg
from pydantic import TypeAdapter
from pydantic_core import from_json
from sqlalchemy import ClauseElement, literal_column, select
from sqlalchemy.dialects.postgresql.asyncpg import PGDialect_asyncpg
from sqlalchemy.sql.compiler import SQLCompiler

from app.domain.errors import DatabaseUnavailable, Invalid, describe
from app.domain.jsontext import dump
from app.store.vault import Vault

T = TypeVar("T")
Row: TypeAlias = asyncpg.Record
Connection: TypeAlias = "asyncpg.Connection[Row]"

APPLICATION = "everloop"
STALL_SHARE = 0.75
"""Of the lease: a process frozen inside a transaction must lose its row locks before it loses its lease."""

_DIALECT = PGDialect_asyncpg()  # type: ignore[no-untyped-call]
_CONNECT_SECONDS = 10
_RETRY_SECONDS = 0.25
_STATEMENT_SECONDS = 60
# Hosts print these in their URLs. asyncpg would pass them to the server, which refuses them.
_CLIENT_OPTIONS = ("channel_binding", "connect_timeout", "pgbouncer", "connection_limit", "pool_timeout", "schema")
_OUTAGES = (
    OSError,
    asyncpg.PostgresConnectionError,
    asyncpg.OperatorInterventionError,
    asyncpg.InsufficientResourcesError,
    asyncpg.IdleInTransactionSessionTimeoutError,
    asyncpg.ReadOnlySQLTransactionError,
    asyncpg.InternalClientError,
)
_SIGNS_OF_A_POOLER = (asyncpg.DuplicatePreparedStatementError, asyncpg.InvalidSQLStatementNameError)


class Query:
    def __init__(self, statement: ClauseElement) -> None:
        compiled = statement.compile(dialect=_DIALECT)
        assert isinstance(compiled, SQLCompiler)
        self.sql = str(compiled)
        self._order = compiled.positiontup or []
        self._constants = {
            name: bind.effective_value for bind, name in compiled.bind_names.items() if not bind.required
        }

    def arguments(self, given: dict[str, Any]) -> list[Any]:
        return [given[name] if name in given else self._constants[name] for name in self._order]


class Rows(Generic[T]):
    """Turns rows into a dataclass, by column name."""

    def __init__(self, type_: type[T]) -> None:
        self._validate = TypeAdapter(type_).validate_python

    def __call__(self, row: Row | dict[str, Any]) -> T:
        return self._validate(dict(row))


class Executor(ABC):
    """Runs queries: each in a transaction of its own, or all in one."""

    vault: Vault

    @abstractmethod
    async def all(self, query: Query, /, **given: Any) -> list[Row]: ...

    async def first(self, query: Query, /, **given: Any) -> Row | None:
        return next(iter(await self.all(query, **given)), None)


class Transaction(Executor):
    def __init__(self, connection: Connection, vault: Vault) -> None:
        self.vault = vault
        self.after_commit: list[Callable[[], None]] = []
        self._connection = connection

    async def all(self, query: Query, /, **given: Any) -> list[Row]:
        with outages():
            return await self._connection.fetch(query.sql, *query.arguments(given))


class _PooledConnection(asyncpg.Connection):
    async def prepare(self, query: str, *, name: str | None = None, **options: Any) -> Any:
        """Migrations prepare by name. asyncpg counts from 1 in every process, and a pooler's clients share names."""
        return await super().prepare(query, name=name or f"everloop_{secrets.token_hex(8)}", **options)


class Database(Executor):
    def __init__(
        self,
        url: str,
        pool_size: int,
        lease_seconds: float,
        vault: Vault | None = None,
        pooled: bool = False,
        listen_url: str | None = None,
    ) -> None:
        """`pooled`: behind `url`, each transaction may get another server connection."""
        self.vault = vault or Vault()
        self.url = url
        self.listen_url = listen_url or (None if pooled else url)
        self._options: dict[str, Any] = {}
        if pooled:
            self._options = {"statement_cache_size": 0, "connection_class": _PooledConnection}
        self._pool = asyncpg.create_pool(
            min_size=0, max_size=pool_size, connect=self.connect, init=_speak_json, reset=_leave_as_is
        )
        self._begin = (
            "BEGIN ISOLATION LEVEL READ COMMITTED; "
            f"SET LOCAL idle_in_transaction_session_timeout = {int(lease_seconds * STALL_SHARE * 1000)}"
        )

    async def __aenter__(self) -> "Database":
        await self._pool
        return self

    async def __aexit__(self, *_: object) -> None:
        self._pool.terminate()

    async def connect(self, *_args: Any, url: str | None = None, **_pool_options: Any) -> Connection:
        """A connection of its own, outside the pool."""
        place, _, options = (url or self.url).partition("?")
        kept = urlencode([(name, value) for name, value in parse_qsl(options) if name not in _CLIENT_OPTIONS])
        try:
            connection: Connection = await asyncpg.connect(
                f"{place}?{kept}",
                timeout=_CONNECT_SECONDS,
                command_timeout=_STATEMENT_SECONDS,
                server_settings={"application_name": APPLICATION},
                **self._options,
            )
        except (ValueError, OverflowError) as error:
            # The parser's message may quote a part of the password.
            cause = "the URL cannot be read; percent-encode any of / ? # @ in its password, and check its options"
            raise DatabaseUnavailable(describe(error) if isinstance(error, OSError) else cause) from None
        except (OSError, asyncpg.PostgresError, asyncpg.InterfaceError) as error:
            raise DatabaseUnavailable(describe(error)) from None
        return connection

    async def all(self, query: Query, /, **given: Any) -> list[Row]:
        with outages():
            return await self._pool.fetch(query.sql, *query.arguments(given))

    @asynccontextmanager
    async def transaction(self, snapshot: bool = False) -> AsyncIterator[Transaction]:
        """With `snapshot`, for reading many tables as of one moment."""
        with outages():
            connection: Any = await self._pool.acquire()
        try:
            with outages():
                await connection.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY" if snapshot else self._begin)
            yield (tx := Transaction(connection, self.vault))
            with outages():
                await connection.execute("COMMIT")
        except BaseException:
            with suppress(DatabaseUnavailable), outages():
                await connection.execute("ROLLBACK")
            raise
        finally:
            with suppress(DatabaseUnavailable), outages():
                await self._pool.release(connection)
        for action in tx.after_commit:
            action()

    async def ping(self) -> None:
        await self.all(_PING)


async def patiently(action: Callable[[], Awaitable[T]]) -> T:
    """Wait out an outage. For a running send, giving up would throw away a reply or a tool's result."""
    while True:
        try:
            return await action()
        except DatabaseUnavailable:
            await asyncio.sleep(_RETRY_SECONDS)


@contextmanager
def outages() -> Iterator[None]:
    try:
        yield
    except _OUTAGES as error:
        raise DatabaseUnavailable(describe(error)) from None
    except _SIGNS_OF_A_POOLER:
        cause = (
            "prepared statements do not last; behind a pooler in transaction mode, set EVERLOOP_DATABASE_POOLED=true"
        )
        raise DatabaseUnavailable(cause) from None
    except asyncpg.InterfaceError as error:
        # A closed connection is an InterfaceError, but so is a value of the wrong type, which is our bug.
        if isinstance(error, ValueError):
            raise
        raise DatabaseUnavailable(describe(error)) from None


@contextmanager
def in_range(field: str) -> Iterator[None]:
    """For rows that come whole from a user."""
    try:
        yield
    except (asyncpg.DataError, asyncpg.ProgramLimitExceededError) as error:
        raise Invalid((field, f"a value does not fit: {error}"[:300])) from None


async def _speak_json(connection: Connection) -> None:
    await connection.set_type_codec("json", schema="pg_catalog", encoder=dump, decoder=from_json)


async def _leave_as_is(connection: Connection) -> None:
    """Nothing here sets connection state, so the pool's reset query would be a wasted round trip."""


_PING = Query(select(literal_column("1")))
