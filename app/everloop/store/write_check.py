"""Checks that this process can write to the database, by writing to it."""

import asyncio
import time
from datetime import timedelta

import asyncpg
from sqlalchemy import Text, cast, exists, func, literal, select
from sqlalchemy.dialects.postgresql import insert

from everloop.domain.errors import DatabaseUnavailable, describe_error
from everloop.domain.party import Party, working_for
from everloop.store.database import Database
from everloop.store.query import Query
from everloop.store.restore_marker import IS_INTACT
from everloop.store.tables import Time, facts

TIMEOUT_SECONDS = 3
_DISK_FULL_SECONDS = 10

_NAME = "last_write_check"
# Anyone may ask for a check, so all processes together write at most once a second. A statement that writes no row
# still fails on a read-only server. Nothing is written while a backup is being loaded, which may bring the same row.
_is_recent = exists().where(
    facts.c.name == _NAME, cast(facts.c.value, Time).between(func.now() - timedelta(seconds=1), func.now())
)
_row = select(literal(_NAME, Text), cast(func.now(), Text)).where(~_is_recent, exists().where(IS_INTACT))
_new = insert(facts).from_select(["name", "value"], _row)
_WRITE = Query(_new.on_conflict_do_update(constraint=facts.primary_key, set_={"value": _new.excluded.value}))


class WriteCheck:
    """Runs one check at a time, whose result all who ask meanwhile share."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._running: asyncio.Task[str | None] | None = None

    async def run(self) -> None:
        """Raise `DatabaseUnavailable` unless a write commits in time."""
        # A full disk may still have room for this one row, so the check also goes by the process's real writes.
        if self._db.disk_full_at and time.monotonic() - self._db.disk_full_at < _DISK_FULL_SECONDS:
            raise DatabaseUnavailable("its disk is full")
        if not self._running or self._running.done():
            # The check has a share of the pool to itself, so that a busy process does not look broken.
            with working_for(Party(tenant_id="")):
                self._running = asyncio.create_task(self._write())
        done, _ = await asyncio.wait([self._running], timeout=TIMEOUT_SECONDS)
        if cause := done.pop().result() if done else f"a write has not committed in {TIMEOUT_SECONDS} seconds":
            raise DatabaseUnavailable(cause)

    async def _write(self) -> str | None:
        """Return why the write failed, or None."""
        try:
            await self._db.all(_WRITE)
        except DatabaseUnavailable as outage:
            return outage.cause
        except asyncpg.PostgresError as error:
            return describe_error(error)
        return None
