"""Notices, within a lease, the connections that lead to a read-only server or that have gone silent.

A timeout cannot tell a silent connection from a slow statement, and TCP keepalives cannot see past a proxy. So the
monitor asks the server, on a connection of its own, whether it is working on each statement that is overdue.
"""

import asyncio
import time
from collections.abc import Awaitable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TypeVar

import asyncpg

from everloop.domain.errors import DatabaseUnavailable
from everloop.domain.log import log
from everloop.store.connection import APPLICATION_NAME, CONNECTION_ERRORS, Connection, Progress
from everloop.store.connector import Connector

T = TypeVar("T")

_SILENT = "the connection went silent"
_SLOWEST_BYTES_PER_SECOND = 500_000
_BACKENDS = """
    unnest($1::integer[], $2::text[]) WITH ORDINALITY AS asked (pid, tag, number)
    LEFT JOIN pg_stat_activity AS backend ON backend.datname = current_database() AND backend.usename = current_user
        AND CASE asked.tag WHEN '' THEN backend.pid = asked.pid ELSE starts_with(backend.query, asked.tag) END
"""
# A server that does not track activities shows no tags, so a statement that is not found may be running.
_ACTIVITY = f"""
    SELECT bool_or(backend.pid IS NOT NULL AND wait_event_type IS DISTINCT FROM 'Client'
                   OR asked.tag <> '' AND NOT current_setting('track_activities')::boolean) AS is_working,
           bool_or(wait_event = 'ClientWrite') AS is_sending, max(state_change) AS changed_at
    FROM {_BACKENDS} GROUP BY number ORDER BY number
"""
_END_TRANSACTIONS = f"""
    SELECT pg_terminate_backend(backend.pid) FROM {_BACKENDS}
    WHERE xact_start IS NOT NULL AND wait_event_type = 'Client'
"""


def check_interval(lease_seconds: float) -> float:
    """Return the seconds between checks. Finding a silent connection takes three to five of them."""
    return min(max(lease_seconds / 10, 0.2), 2)


@dataclass(slots=True)
class _Watch:
    """What the checks so far have seen of one connection."""

    progress: Progress = field(default_factory=Progress)
    moved_at: float = 0
    sent_before: int = 0
    """At most how many bytes were sent before the current statement."""

    def update(self, progress: Progress, longest_seconds: float) -> bool:
        """Note the progress, and return whether it has stood still for longer than the statement's size explains."""
        if progress.answered_at != self.progress.answered_at:
            self.sent_before = self.progress.sent_bytes
        if progress != self.progress:
            self.progress, self.moved_at = progress, time.monotonic()
            return False
        # A proxy may take in a large statement at once and pass it on slowly, which neither end can see.
        seconds = (progress.sent_bytes - self.sent_before) / _SLOWEST_BYTES_PER_SECOND
        return time.monotonic() - self.moved_at > min(seconds, longest_seconds)


class Monitor:
    """Checks a process's connections at an interval. Each check also sets the process's clock by the database's."""

    def __init__(self, connector: Connector, lease_seconds: float) -> None:
        self._connector = connector
        self._lease_seconds = lease_seconds
        self._seconds = check_interval(lease_seconds)
        self._own: Connection | None = None
        self._watches: dict[Connection, _Watch] = {}
        self._suspects: dict[Connection, object] = {}
        """The connections that the server was not working for at the last check, and when their backends last moved."""

    async def run(self) -> None:
        """Check until cancelled."""
        try:
            while True:
                await asyncio.sleep(self._seconds)
                try:
                    with suppress(DatabaseUnavailable, *CONNECTION_ERRORS):
                        await self._check()
                except Exception:
                    log.exception("the check of the database's connections failed")
        finally:
            if self._own:
                self._own.terminate()

    async def _check(self) -> None:
        overdue = self._find_overdue()
        own = await self._working_connection(overdue)
        overdue = [each for each in overdue if self._has_not_moved(each)]
        earlier, self._suspects = self._suspects, {}
        if not overdue:
            return
        activities = await self._promptly(own.fetch(_ACTIVITY, *_identify(overdue)))
        self._suspects = {
            each: activity["changed_at"]
            for each, activity in zip(overdue, activities, strict=True)
            if self._has_not_moved(each) and not _is_served(each, activity)
        }
        # One sighting is not enough, since the statement or its answer may be on its way.
        if silent := [each for each in earlier.keys() & self._suspects.keys() if earlier[each] == self._suspects[each]]:
            try:
                # The server may never hear that they are closed, and would keep their locks.
                await self._promptly(own.fetch(_END_TRANSACTIONS, *_identify(silent)))
            finally:
                self._connector.drop([*silent, *(each for each in self._idle() if each is not own)], _SILENT)

    def _find_overdue(self) -> list[Connection]:
        """Return the connections that have waited since the last check with no progress."""
        self._watches = {each: self._watches.get(each) or _Watch() for each in self._connector.connections}
        still = [each for each, watch in self._watches.items() if watch.update(each.progress(), self._lease_seconds)]
        return [each for each in still if each.is_waiting]

    def _has_not_moved(self, connection: Connection) -> bool:
        return not connection.is_closed() and connection.progress() == self._watches[connection].progress

    def _idle(self) -> list[Connection]:
        """Return the connections that nothing depends on. What silenced one connection has probably silenced them."""
        return [each for each in self._connector.connections if not (each.is_waiting or each.is_in_transaction())]

    async def _working_connection(self, overdue: list[Connection]) -> Connection:
        """Check the server on the monitor's own connection, and replace that connection if it fails."""
        if self._own and not self._own.is_closed():
            try:
                await self._promptly(self._connector.check(self._own))
            except TimeoutError:
                self._connector.drop(self._idle(), _SILENT)
            if not self._own.is_closed():
                return self._own
        try:
            async with asyncio.timeout(self._lease_seconds):
                self._own = await self._connector.connect(name=f"{APPLICATION_NAME} monitor")
        except (DatabaseUnavailable, TimeoutError):
            self._give_up_if_unreachable(overdue)
            raise
        return self._own

    def _give_up_if_unreachable(self, overdue: list[Connection]) -> None:
        """Fail the statements that wait, if nothing at all has been heard from the server for a whole lease."""
        heard_at = max([self._connector.answered_at, *(each.answered_at for each in self._connector.connections)])
        if time.monotonic() - max(heard_at, self._own.answered_at if self._own else 0) >= self._lease_seconds:
            self._connector.drop(filter(self._has_not_moved, overdue), "the server does not answer")

    async def _promptly(self, answer: Awaitable[T]) -> T:
        """Wait for a quick statement on the monitor's own connection. If it is slow, close that and raise."""
        task = asyncio.ensure_future(answer)
        try:
            # After a pause of this process, one timer could expire before an answer that has arrived is read.
            for _ in range(2):
                if (await asyncio.wait([task], timeout=self._seconds))[0]:
                    return task.result()
            raise TimeoutError
        finally:
            if task.cancel() and self._own:
                self._own.terminate()


def _identify(connections: list[Connection]) -> tuple[list[int], list[str]]:
    """Return the parameters of `_BACKENDS`. A pooler makes up a pid, which need not fit an integer."""
    return [0 if each.tag else each.get_server_pid() for each in connections], [each.tag for each in connections]


def _is_served(connection: Connection, activity: asyncpg.Record) -> bool:
    """Return whether the server is working for a connection, or sending it a result that may be arriving unseen."""
    return bool(activity["is_working"] or (activity["is_sending"] and not connection.progress().received_bytes))
