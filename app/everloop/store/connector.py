"""Opens connections to the server that accepts writes, and drops them all when that is no longer the same server."""

import asyncio
import errno
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any

import asyncpg

from everloop.domain import clock
from everloop.domain.errors import DatabaseUnavailable, OutOfFiles
from everloop.domain.log import log
from everloop.store.connection import APPLICATION_NAME, CONNECTION_ERRORS, READ_ONLY, Connection
from everloop.store.url import connect_arguments, explain_connection_error, split_hosts

_IS_READ_ONLY = "current_setting('transaction_read_only')::boolean"
_STANDBY_PATIENCES = 3
# A server with no synchronous standby skips the subquery.
_IS_WAITING_FOR_STANDBY = """
    CASE current_setting('synchronous_standby_names') WHEN '' THEN false ELSE EXISTS (
        SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'SyncRep'
          AND query_start < clock_timestamp() - make_interval(secs => $1)
    ) END
"""
_ABOUT_SERVER = f"""
    SELECT {_IS_READ_ONLY} AS is_read_only, pg_postmaster_start_time() AS started_at, clock_timestamp() AS time,
           pg_backend_pid() AS pid, {_IS_WAITING_FOR_STANDBY} AS is_waiting_for_standby
"""
# The backend that runs this ends itself too, so it has to come last.
_END_READ_ONLY_BACKENDS = f"""
    SELECT pg_terminate_backend(pid) FROM (
        SELECT pid FROM pg_stat_activity
        WHERE {_IS_READ_ONLY} AND datname = current_database() AND usename = current_user
          AND starts_with(application_name, '{APPLICATION_NAME}')
        ORDER BY pid = pg_backend_pid()
    ) AS ours
"""


class Connector:
    """Opens every connection of a process, and keeps track of those that are open."""

    def __init__(self, url: str, pooled: bool, patience_seconds: float) -> None:
        """An attempt to connect that takes longer than `patience_seconds` is joined by another."""
        self.answered_at = time.monotonic()
        """When the server last answered an attempt to connect, even to say that it is full."""
        self.recovered_at: float | None = None
        """When an outage last ended, or commits were last seen to be stuck behind a standby."""
        self.is_down = False
        """Whether an outage has begun, and no connection has been made or passed a check since."""
        self._url = url
        self._pooled = pooled
        self._patience_seconds = patience_seconds
        self._connections: set[Connection] = set()
        self._server_started_at: datetime | None = None
        self._last_good_url: str | None = None

    @property
    def connections(self) -> list[Connection]:
        return [connection for connection in self._connections if not connection.is_closed()]

    async def connect(
        self, url: str | None = None, statement_seconds: float | None = None, name: str = APPLICATION_NAME
    ) -> Connection:
        """Connect to whichever of the URL's hosts accepts writes. Raise `DatabaseUnavailable` if none does."""
        url = url or self._url
        options = {"command_timeout": statement_seconds, "server_settings": {"application_name": name}}
        try:
            urls = sorted(split_hosts(url), key=lambda each: each != self._last_good_url)
            attempts = [partial(self._connect_to, each, options) for each in urls]
            seconds = connect_arguments(url)["timeout"]
            async with asyncio.timeout(seconds):
                connection, good_url, about = await _first_success(
                    attempts, min(self._patience_seconds, seconds / len(urls))
                )
        except (ValueError, OverflowError, DatabaseUnavailable, *CONNECTION_ERRORS) as error:
            if isinstance(error, OSError) and error.errno in (errno.EMFILE, errno.ENFILE):
                raise OutOfFiles("it cannot open another socket") from None
            self.is_down |= url == self._url and not isinstance(error, asyncpg.TooManyConnectionsError)
            if isinstance(error, DatabaseUnavailable):
                raise
            raise DatabaseUnavailable(explain_connection_error(error, url)) from None
        if url == self._url:
            self._last_good_url = good_url
            self._note_server(about["started_at"])
            self._end_outage()
        connection.on_read_only = lambda: self.drop(self.connections, READ_ONLY)
        self._connections = {*self.connections, connection}
        return connection

    async def check(self, connection: Connection) -> None:
        """Drop every connection if this one's server has become read-only, or if a pooler now leads to another."""
        if (about := await self._ask_about_server(connection))["is_read_only"]:
            self.drop(self.connections, READ_ONLY)
            raise DatabaseUnavailable(READ_ONLY)
        self._note_server(about["started_at"])
        # The connections that outlived an outage may be enough, and then no new one is ever made.
        if not connection.is_closed():
            self._end_outage()

    def drop(self, connections: Iterable[Connection], cause: str) -> None:
        """Close these connections at once, and log why."""
        if dropped := [connection for connection in connections if not connection.is_closed()]:
            self.is_down = True
            log.warning("dropped connections to the database", connections=len(dropped), cause=cause)
        for connection in dropped:
            connection.drop(cause)

    def _end_outage(self) -> None:
        if self.is_down:
            self.is_down, self.recovered_at = False, time.monotonic()

    def _note_server(self, started_at: datetime) -> None:
        # A primary that was replaced may go on accepting writes, which nobody else would ever see.
        if self._server_started_at not in (None, started_at):
            self.drop(self.connections, "another server has taken over")
        self._server_started_at = started_at

    async def _connect_to(self, url: str, options: dict[str, Any]) -> "_Opened":
        # asyncpg would judge a server by what it reports at login, which a pooler may repeat from an earlier server.
        options = options | {"target_session_attrs": "any"} | ({"statement_cache_size": 0} if self._pooled else {})
        try:
            connection: Connection = await asyncpg.connect(
                **connect_arguments(url), **options, connection_class=Connection
            )
        except asyncpg.TooManyConnectionsError:
            self.answered_at = time.monotonic()
            raise
        try:
            if self._pooled:
                # The next statement may wait in the pooler's queue, behind statements that are only slow.
                self.answered_at = time.monotonic()
            if (about := await self._ask_about_server(connection))["is_read_only"]:
                await self._empty_pooler(connection)
                raise DatabaseUnavailable(READ_ONLY)
        except BaseException:
            connection.terminate()
            raise
        if about["pid"] != connection.get_server_pid():
            connection.tag_statements()
        return connection, url, about

    async def _ask_about_server(self, connection: Connection) -> asyncpg.Record:
        """Ask which server this is and whether it accepts writes. If it does, set the process's clock by it."""
        asked_at = time.monotonic()
        about: asyncpg.Record = (await connection.fetch(_ABOUT_SERVER, _STANDBY_PATIENCES * self._patience_seconds))[0]
        if about["is_waiting_for_standby"]:
            # No connection fails in this kind of outage, but no lease can be renewed either.
            self.recovered_at = time.monotonic()
        if not about["is_read_only"]:
            clock.follow_database(about["time"], asked_at, time.monotonic())
        return about

    async def _empty_pooler(self, connection: Connection) -> None:
        """End the pooler's own connections to a read-only server, which it would keep although ours are closed."""
        if self._pooled:
            with suppress(*CONNECTION_ERRORS):
                await connection.execute(_END_READ_ONLY_BACKENDS)


_Opened = tuple[Connection, str, asyncpg.Record]


async def _first_success(attempts: Sequence[Callable[[], Awaitable[_Opened]]], seconds: float) -> _Opened:
    """Start the attempts in order, each after the last has failed or taken `seconds`, and return the first to succeed.

    asyncpg would spend its whole timeout on a host that does not answer. While any attempt hangs, they are all made
    again at growing intervals, because a name may have moved or a standby been promoted since.
    """
    pending: set[asyncio.Future[_Opened]] = set()
    try:
        while True:
            errors: list[BaseException] = []
            for attempt in attempts:
                pending.add(asyncio.ensure_future(attempt()))
                if opened := await _next_success(pending, errors, seconds):
                    return opened
            if not pending:
                raise errors[0]
            if opened := await _next_success(pending, errors, seconds):
                return opened
            seconds *= 2
    finally:
        for task in pending:
            task.cancel()
            task.add_done_callback(_close_unwanted)


async def _next_success(
    pending: set[asyncio.Future[_Opened]], errors: list[BaseException], seconds: float
) -> _Opened | None:
    """Wait up to `seconds` for an attempt to end. Move failures to `errors`, and take out and return one success."""
    done, _ = await asyncio.wait(pending, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
    for task in done:
        pending.remove(task)
        if not (error := task.exception()):
            return task.result()
        errors.append(error)
    return None


def _close_unwanted(task: asyncio.Future[_Opened]) -> None:
    if not task.cancelled() and not task.exception():
        task.result()[0].terminate()
