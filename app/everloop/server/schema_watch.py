"""Ends a process whose database is no longer at the revision that its code knows.

A migration waits for the processes that it can see. This covers one that was frozen or cut off at the time, and a
restore of another release's backup.
"""

import asyncio
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from everloop.domain.errors import DatabaseUnavailable
from everloop.domain.log import log
from everloop.store import migrate as migrations
from everloop.store.database import Database

SCHEMA_CHANGED_STATUS = os.EX_CONFIG

_EVERY_SECONDS = 1


def exit_at_once() -> None:
    # A drain would write to tables that it does not know. The sends are taken over, as after a crash.
    os._exit(SCHEMA_CHANGED_STATUS)


@asynccontextmanager
async def watching_schema(db: Database, on_outdated: Callable[[], None]) -> AsyncIterator[None]:
    """Check the revision at an interval, until the block ends. Call `on_outdated` if it is another release's."""
    task = asyncio.create_task(_watch(db, on_outdated))
    try:
        yield
    finally:
        task.cancel()


async def _watch(db: Database, on_outdated: Callable[[], None]) -> None:
    known = migrations.head()
    while True:
        await asyncio.sleep(_EVERY_SECONDS)
        try:
            with suppress(DatabaseUnavailable):
                if (found := await migrations.revision(db)) not in (known, None):
                    log.error("stopping, since the database's schema is another release's", revision=found, known=known)
                    return on_outdated()
        except Exception:
            log.exception("the check of the database's revision failed")
